-- Runs every *_test.lua beside this file, or the files given as arguments.
--
-- A test file returns a function that takes `test`, and calls `test(name, body)` for each case.
-- TEST=text runs only the cases whose names contain that text. Only that runs a "(large)" one.
-- USERDATA=1 runs them on tensors that are userdata.

local here = arg[0]:match("^(.*)/") or "."
package.path = ("%s/?.lua;%s/../?.lua;%s"):format(here, here, package.path)

local support = require("support")

if os.getenv("USERDATA") then
  require("dlferry").use_userdata()
end

local files = { unpack(arg) }
if #files == 0 then
  for name in require("system").list(here):gmatch("[^\n]+") do
    files[#files + 1] = name:find("_test%.lua$") and here .. "/" .. name or nil
  end
end

local wanted = os.getenv("TEST") or ""
local passed, failed, skipped = 0, 0, 0

local function trace(problem)
  return support.skip_reason(problem) and problem or debug.traceback(tostring(problem), 2)
end

local function attempt(name, body)
  local ok, problem = xpcall(body, trace)
  support.clean_up()
  if support.skip_reason(problem) then
    skipped = skipped + 1
    print(("skipped: %s (%s)"):format(name, support.skip_reason(problem)))
  elseif not ok then
    failed = failed + 1
    print(("FAILED: %s\n%s"):format(name, problem))
  end
  return ok
end

io.stdout:setvbuf("line")
for _, path in ipairs(files) do
  local topic, cases = path:match("([^/]*)_test%.lua$") or path, {}
  attempt(path, function()
    dofile(path)(function(name, body)
      cases[#cases + 1] = { name = topic .. ": " .. name, body = body }
    end)
  end)
  for _, case in ipairs(cases) do
    local left_out = wanted == "" and case.name:find("(large)", 1, true)
    if not left_out and case.name:find(wanted, 1, true) and attempt(case.name, case.body) then
      passed = passed + 1
    end
  end
end

print(("%d passed, %d failed, %d skipped"):format(passed, failed, skipped))
os.exit(failed == 0 and passed > 0, true)
