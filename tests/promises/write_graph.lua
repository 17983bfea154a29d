-- Saves a Lua object graph at the path given, for write_fixtures.py.

local dlf = require("dlferry")

local weights = dlf.from_table({ { 1, 2, 3 }, { 4, 5, 6 } }, "float32")
local run = {
  epoch = 3,
  rate = 0.25,
  name = "été\0end",
  done = false,
  history = { 10, 20, { nested = true } },
  weights = weights,
  same_weights = weights,
  last_column = weights:select(2, 3),
  labels = dlf.from_table({ -7, 9 }, "int64"),
}
run.self = run
dlf.save(arg[1], run)
