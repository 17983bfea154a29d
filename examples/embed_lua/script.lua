-- The Lua side of main.cpp: it clears a frame's first column, and returns the sum of each row.

local dlf = require("dlferry")

return function(handle)
  local frame = dlf.import(handle)
  frame[{ {}, 1 }] = 0
  local sums = dlf.zeros({ frame:size(1) }, "int32")
  for row = 1, frame:size(1) do
    for column = 1, frame:size(2) do
      sums[row] = sums[row] + frame[{ row, column }]
    end
  end
  return sums:export()
end
