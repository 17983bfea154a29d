-- The cost of a call from Lua into Python, in microseconds: the best of 30 rounds, which take turns.

local dlf, py = require("dlferry"), require("dlferry.python")

py.exec("import numpy as np\ndef use(x): pass\ndef same(x): return x")
local use, same, t = py.reval("use"), py.reval("same"), dlf.zeros({ 3, 2 }, "float32")

local CASES = {
  { "use(1)", function() use(1) end },
  { "use(t)", function() use(t) end },
  { 'py.eval("use(x)", { x = t })', function() py.eval("use(x)", { x = t }) end },
  { "same(t), for a reference", function() same(t) end },
  { 'py.eval("same(x)", { x = t }), for a tensor', function() py.eval("same(x)", { x = t }) end },
}
local CALLS = 10000

for _ = 1, 30 do
  for _, case in ipairs(CASES) do
    local call, start = case[2], os.clock()
    for _ = 1, CALLS do
      call()
    end
    case.best = math.min(case.best or math.huge, (os.clock() - start) / CALLS * 1e6)
  end
end
for _, case in ipairs(CASES) do
  print(("%-45s %5.1f"):format(case[1], case.best))
end
