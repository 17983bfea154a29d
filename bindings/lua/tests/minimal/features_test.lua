-- The binding on a library that was built without its optional features: `make test-minimal`.

local dlf = require("dlferry")
local support = require("support")

return function(test)
  test("a library without files or remote gives a module without their functions", function()
    support.equal(dlf.zeros({ 2, 3 }):numel(), 6)
    support.equal(dlf.save or dlf.plan_builder or dlf.location, nil)
    support.equal(dlf.appender or dlf.create or dlf.stats, nil)
    support.equal(require("dlferry.bundle").methods.read, nil)
  end)
end
