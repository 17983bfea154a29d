-- Long waits, made of calls that are short enough for Ctrl-C to be seen between them.

local ffi = require("ffi")
local args = require("dlferry.args")
local native = require("dlferry.native")

local C = native.C

local wait = {}

local SLICE_MS, CLOCK_MONOTONIC = 100, 1

-- Declarations are global, so this one has a name of our own.
ffi.cdef([[int dlf_lua_clock(int clock, int64_t *time) asm("clock_gettime");]])
local time = ffi.new("int64_t[2]")

-- A call may end late, so adding up the slices would overrun the timeout.
local function now_ms()
  ffi.C.dlf_lua_clock(CLOCK_MONOTONIC, time)
  return tonumber(time[0]) * 1000 + tonumber(time[1]) / 1e6
end

--- Repeats `attempt(timeout_ms)`, for `timeout_ms` in all, while it times out or, if `for_room`, finds
--- none. Such an attempt must have changed nothing. Returns the last status, and a failure's message.
function wait.repeatedly(timeout_ms, attempt, for_room)
  local before = now_ms()
  local deadline = timeout_ms == C.DLF_FOREVER and math.huge or before + timeout_ms
  local slice = timeout_ms == C.DLF_FOREVER and SLICE_MS or math.min(timeout_ms, SLICE_MS)
  while true do
    local status = attempt(slice)
    if status == C.DLF_OK then
      return status
    end
    local message, after = native.last_error(), now_ms()
    -- No wait makes room for what was refused at once.
    local may_get_room = for_room and status == C.DLF_E_FULL and after - before >= slice / 2
    if status ~= C.DLF_E_TIMEOUT and not may_get_room then
      return status, message
    elseif after >= deadline then
      return status, timeout_ms > SLICE_MS and ("%s (%g s in all)"):format(message, timeout_ms / 1000) or message
    end
    before, slice = after, math.min(math.ceil(deadline - after), SLICE_MS)
  end
end

-- Compiled code does not look for an interrupt.
jit.off(wait.repeatedly)

local TIMEOUT_ONLY = { timeout = true }

--- Waits for `options.timeout` seconds (nil: no limit) in calls of `attempt(timeout_ms)`. Returns
--- true, or `nil, message` on a timeout, and raises any other failure.
function wait.for_call(options, attempt)
  local timeout = args.timeout(args.options(options, TIMEOUT_ONLY).timeout, C.DLF_FOREVER)
  local status, message = wait.repeatedly(timeout, attempt)
  if status == C.DLF_E_TIMEOUT then
    return nil, message
  elseif status ~= C.DLF_OK then
    error(message, 0)
  end
  return true
end

return wait
