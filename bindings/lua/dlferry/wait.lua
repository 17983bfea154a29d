-- The library's functions that may wait, made to answer Ctrl-C.
--
-- LuaJIT's signal handler only sets a hook that raises an error at the next instruction. A callback
-- would raise it across the library's frames, so the library asks the interpreter itself for the
-- hook's count, which is then 1. The call returns, and the hook runs.

local ffi = require("ffi")
local args = require("dlferry.args")
local native = require("dlferry.native")

local C = native.C
local bind, free = C.dlf_cancel_bind, C.dlf_cancel_free

local wait = {}

-- Declarations are global, so this one has a name of our own.
ffi.cdef([[int dlf_lua_hook_count(void *state) asm("lua_gethookcount");]])

-- A state's coroutines share one hook, so any will do, and this one lives as long as the module.
wait.coroutine = coroutine.create(error)
local state = ffi.cast("void *", tonumber(("%p"):format(wait.coroutine)))

-- It stays nil in a host that hides the interpreter's functions.
local flag
local visible, hook_count = pcall(function()
  return ffi.C.dlf_lua_hook_count
end)
if visible then
  local box = ffi.new("dlf_cancel *[1]")
  native.check(C.dlf_cancel_create_polled(hook_count, state, box))
  flag = ffi.gc(box[0], function(raw)
    flag = nil
    free(raw)
  end)
end

-- Binds `ours`, which may be nil, unless the host has bound a flag of its own.
local function rebind(ours)
  local previous = bind(ours)
  if previous ~= nil and previous ~= flag then
    bind(previous)
  end
end

-- Passes on the last `count` of seven arguments. A protected call of a variadic function is not compiled.
local function covered(call, count, a, b, c, d, e, f, g)
  rebind(flag)
  local status = call(select(-count, a, b, c, d, e, f, g))
  rebind(nil)
  return status
end

--- As `native.C`, for the functions that may wait.
wait.C = setmetatable({}, {
  __index = function(functions, name)
    local call = C[name]
    functions[name] = function(...)
      -- A hook that is set already and has raised nothing, such as a debugger's, is no interrupt.
      if not flag or hook_count(state) == 1 then
        return (call(...))
      end
      local ok, status = pcall(covered, call, select("#", ...), select(-7, nil, nil, nil, nil, nil, nil, ...))
      if not ok then
        rebind(nil)
        error(status, 0)
      end
      return status
    end
    return functions[name]
  end,
})

local TIMEOUT_ONLY = { timeout = true }

--- `options.timeout` as a `timeout_ms`. Without one there is no limit.
function wait.timeout(options)
  return args.timeout(args.options(options, TIMEOUT_ONLY).timeout, C.DLF_FOREVER)
end

--- True, or `nil, message` if the status is `missing`, by default a timeout. It raises any other
--- failure.
function wait.outcome(status, missing)
  if status == (missing or C.DLF_E_TIMEOUT) then
    return nil, native.last_error()
  end
  native.check(status)
  return true
end

return wait
