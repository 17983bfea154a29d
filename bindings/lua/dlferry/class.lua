-- Lua objects that each own one native handle.
--
-- The handle lives in a one-element array, its box, which is both the output argument of the call
-- that makes it and the thing that is finalized. Closing leaves NULL there, so a repeated close or
-- a late use is caught in any order, even among the finalizers of a closing state.

local ffi = require("ffi")
local args = require("dlferry.args")
local native = require("dlferry.native")

--- Defines a class from its `name` in messages, the handle's `ctype`, the word for being `closed`,
--- and either `close(handle)` or `clear(box)`. The result has:
---   methods, metatable         for the caller to fill
---   dress(fields, metatable)   makes an object of a table; the caller may replace it
---   box()                      a new output argument
---   array(n), borrowed(n)      C arrays of handles, for outputs and for inputs
---   adopt(box, status, ...)    the object, or the call's error; `...` is as for `native.check`
---   is(value)                  whether it is one of these objects
---   handle(object, name)       the borrowed handle of an object that is still open
---   take(object, name)         the same, but the caller becomes its owner
---   close(object)
return function(spec)
  local methods = {}
  local metatable = { __index = methods, _dlferry_class = spec.name }
  local class = { methods = methods, metatable = metatable, dress = setmetatable, box = ffi.typeof(spec.ctype .. " *[1]") }
  class.array, class.borrowed = ffi.typeof(spec.ctype .. " *[?]"), ffi.typeof("const " .. spec.ctype .. " *[?]")

  local clear = spec.clear
    or function(box)
      local handle = box[0]
      if handle ~= nil then
        box[0] = nil
        spec.close(handle)
      end
    end

  function class.adopt(box, status)
    native.check(status)
    return class.dress({ _box = ffi.gc(box, clear) }, metatable)
  end

  function class.is(value)
    return getmetatable(value) == metatable
  end

  local function box_of(object, name)
    if getmetatable(object) ~= metatable then
      args.refuse(object, name or "self", "a " .. spec.name)
    end
    return object._box
  end

  function class.handle(object, name)
    local handle = box_of(object, name)[0]
    if handle == nil then
      native.fail("%s has been %s", name or "the " .. spec.name, spec.closed)
    end
    return handle
  end

  function class.take(object, name)
    local handle = class.handle(object, name)
    ffi.gc(object._box, nil)[0] = nil
    return handle
  end

  function class.close(object)
    clear(ffi.gc(box_of(object), nil))
  end

  return class
end
