-- Puts batches of points in the plane, labelled 1 if they lie inside a circle.
--
--   luajit producer.lua STORE BATCHES

local dlf = require("dlferry")
local ffi = require("ffi")

local ROWS = 256

local store, batches = dlf.store(arg[1]), tonumber(arg[2])

local points, labels = ffi.new("float[?]", ROWS * 2), ffi.new("float[?]", ROWS)
local x = dlf.wrap(points, { ROWS, 2 }, "float32")
local y = dlf.wrap(labels, { ROWS, 1 }, "float32")

for batch = 1, batches do
  for row = 0, ROWS - 1 do
    local a, b = math.random() * 2 - 1, math.random() * 2 - 1
    points[2 * row], points[2 * row + 1] = a, b
    labels[row] = a * a + b * b < 0.6 and 1 or 0
  end
  -- While the store is full, this waits for the trainer.
  store:put("batch/lua/" .. batch, { x = x, y = y }, { timeout = 120 })
end

print(("LuaJIT put %d batches"):format(batches))
