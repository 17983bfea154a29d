-- Workers, which run a location's calls on a thread of this process.

local ffi = require("ffi")
local args = require("dlferry.args")
local class = require("dlferry.class")
local native = require("dlferry.native")
local wait = require("dlferry.wait")

local C, keeping = native.C, native.keeping

local worker = class({ name = "worker", ctype = "dlf_worker", closed = "freed", close = C.dlf_worker_release })
local Worker, handle = worker.methods, worker.handle

-- Those that have not been asked to stop. Collecting one would stop it at a time that no one chose.
local serving = {}

local OPTIONS = { log = C.DLF_WORKER_LOG, time_limit = true, threads = true, cached_plans = true }

--- Starts a worker on a location's handle.
function worker.start(location, given)
  local options, flags = args.options(given, OPTIONS)
  local raw, box = ffi.new("dlf_worker_options"), worker.box()
  raw.struct_size, raw.flags = ffi.sizeof(raw), flags
  raw.time_limit_ms = args.timeout(options.time_limit, 0, "time_limit")
  raw.threads = args.count(options.threads or 0, "threads", 2 ^ 32 - 1)
  raw.cached_plans = args.count(options.cached_plans or 0, "cached_plans", 2 ^ 32 - 1)
  local started = worker.adopt(box, wait.C.dlf_worker_start(location, raw, box))
  serving[started] = true
  return started
end

--- The name that it has in the errors of its calls.
function Worker:name()
  return keeping(ffi.string(C.dlf_worker_name(handle(self))), self)
end

--- How many calls it has run, failed ones included.
function Worker:calls()
  return keeping(tonumber(C.dlf_worker_calls(handle(self))), self)
end

--- Asks it to stop after its current call, and waits for that.
function Worker:stop(options)
  local raw, timeout = handle(self), wait.timeout(options)
  serving[self] = nil
  return wait.outcome(keeping(wait.C.dlf_worker_stop(raw, timeout), self))
end

return worker
