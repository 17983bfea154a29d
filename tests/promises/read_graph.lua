-- Loads the graph at the path given, and prints what it finds, for test_files.py.

local run = require("dlferry").load(arg[1])

local keys = {}
for key in pairs(run) do
  keys[#keys + 1] = key
end
table.sort(keys)
print(table.concat(keys, " "))
print(run.epoch, run.rate, run.name == "été\0end", run.done)
print(#run.history, run.history[1], run.history[2], run.history[3].nested)
print(rawequal(run.self, run), rawequal(run.same_weights, run.weights))
print(run.labels:dtype(), run.labels)
print(run.weights:dtype(), run.weights:select(1, 1), run.weights:select(1, 2), run.last_column)
run.last_column:fill(0)
print(run.weights:select(1, 2))
