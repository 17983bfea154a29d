-- The Lua producer. Only the exported handle refers to the array once `produce` has returned.

local dlf = require("dlferry")
local ffi = require("ffi")

local producer = {}
local deleted = 0

local function number(pointer)
  return tonumber(ffi.cast("uintptr_t", pointer))
end

local function export()
  local values = ffi.new("int32_t[6]", 0, 1, 2, 3, 4, 5)
  local t = dlf.wrap(values, { 3, 2 }, "int32", {
    release = function()
      deleted = deleted + 1
    end,
  })
  return number(t:export()), number(values)
end

function producer.produce()
  local handle, address = export()
  collectgarbage()
  collectgarbage()
  return handle, address
end

function producer.deletions()
  collectgarbage()
  dlf.drain()
  return deleted
end

return producer
