-- The binding on a library that was built without its optional features.

local support = require("support")

local MINIMAL = os.getenv("DLFERRY_TEST_MINIMAL")

return function(test)
  test("a library without files or remote gives a module without their functions", function()
    if not MINIMAL then
      support.skip("DLFERRY_TEST_MINIMAL is not set; `make test-lua` sets it")
    end
    local script = support.write(("package.path = %q\n"):format(package.path) .. [[
      local dlf = require("dlferry")
      print(dlf.zeros({ 2, 3 }):numel(), dlf.save, dlf.plan_builder, dlf.location)
    ]])
    support.equal(support.shell("env", "DLFERRY_LIBRARY=" .. MINIMAL, arg[-1], script), "6\tnil\tnil\tnil\n")
  end)
end
