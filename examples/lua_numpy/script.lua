-- The Lua side of main.py.

local dlf = require("dlferry")
local ffi = require("ffi")

local script = {}
local kept

function script.negate_first_row(address)
  local t = dlf.import(address)
  print("Lua sees NumPy's even columns:\n" .. tostring(t))
  io.stdout:flush()
  for column = 1, t:size(2) do
    t:set(1, column, -1 - t:get(1, column))
  end
  t:free()
end

function script.times_table(size)
  kept = dlf.empty({ size, size }, "int32")
  for row = 1, size do
    for column = 1, size do
      kept:set(row, column, row * column)
    end
  end
  return tonumber(ffi.cast("uintptr_t", kept:export()))
end

function script.corner()
  return kept:get(1, 1)
end

return script
