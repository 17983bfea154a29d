local dlf = require("dlferry")
local ffi = require("ffi")
local native = require("dlferry.native")
local support = require("support")
local wait = require("dlferry.wait")

local equal, raises = support.equal, support.raises

ffi.cdef([[int wait_test_sleep(unsigned microseconds) asm("usleep");]])

return function(test)
  test("attempts that end late count for the time that they took", function()
    local attempts = 0
    local status = wait.repeatedly(300, function()
      attempts = attempts + 1
      ffi.C.wait_test_sleep(310000)
      return native.C.DLF_E_TIMEOUT
    end)
    equal({ status, attempts }, { native.C.DLF_E_TIMEOUT, 1 })
  end)

  test("a long wait's message gives its whole length", function()
    local found, message = dlf.store():get("absent", { timeout = 0.12 })
    assert(found == nil and message:find("absent") and message:find("(0.12 s in all)", 1, true), message)
  end)

  test("what can never fit is refused even with no time limit", function()
    local store = dlf.store(nil, { capacity = 2 ^ 16 })
    raises("can never hold", store.put, store, "large", dlf.zeros({ 2 ^ 17 }), { timeout = math.huge })
  end)

  test("Ctrl-C ends a wait on a store", function()
    local source = [[
      local dlf, ffi = require("dlferry"), require("ffi")
      -- This ends the process if nothing else does.
      ffi.cdef("unsigned alarm(unsigned seconds);")
      ffi.C.alarm(60)
      local store, block = dlf.store(nil, { capacity = 2 ^ 16 }), dlf.zeros({ 40000 }, "uint8")
      store:put("first", block)
      local waits = {
        get = function() store:get("absent", { timeout = math.huge }) end,
        put = function() store:put("second", block, { timeout = math.huge }) end,
      }
      local ok, message = pcall(function(name)
        local _ = io.popen("sleep 0.3; kill -INT $PPID")
        waits[name]()
      end, ...)
      io.write(tostring(ok), " ", message:match("interrupted") or message)
    ]]
    for _, name in ipairs({ "get", "put" }) do
      equal(support.subprocess(source, name), "false interrupted")
    end
  end)
end
