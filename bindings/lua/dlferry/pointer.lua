-- The pointer class: a reference to one tensor, tree or plan at a location.

local ffi = require("ffi")
local args = require("dlferry.args")
local arguments = require("dlferry.arguments")
local bundle = require("dlferry.bundle")
local class = require("dlferry.class")
local native = require("dlferry.native")
local plan = require("dlferry.plan")
local scaling = require("dlferry.scaling")
local tensor = require("dlferry.tensor")
local wait = require("dlferry.wait")

local C, check, keeping = native.C, native.check, native.keeping

local pointer = class({ name = "pointer", ctype = "dlf_pointer", closed = "freed", close = C.dlf_pointer_free })
local Pointer, handle = pointer.methods, pointer.handle
tensor.warn_of_assignments(pointer, "a remote object cannot be changed")

for name, read in pairs({ id = C.dlf_pointer_id, owner = C.dlf_pointer_owner, location = C.dlf_pointer_location }) do
  Pointer[name] = function(self)
    return keeping(ffi.string(read(handle(self))), self)
  end
end

local KINDS = { [C.DLF_KIND_TENSOR] = "tensor", [C.DLF_KIND_PLAN] = "plan", [C.DLF_KIND_RESULT] = "result" }
local STATES = { [C.DLF_POINTER_PENDING] = "pending", [C.DLF_POINTER_READY] = "ready", [C.DLF_POINTER_FAILED] = "failed" }

--- "tensor", "plan" or "result".
function Pointer:kind()
  return keeping(KINDS[C.dlf_pointer_kind(handle(self))], self)
end

--- Whether it refers to a tree. Its kind is then "tensor", but it has no dtype or shape.
function Pointer:is_bundle()
  return keeping(C.dlf_pointer_is_bundle(handle(self)), self)
end

--- The name of the worker that holds the tensor, or nil if none does.
function Pointer:holder()
  return keeping(native.string(C.dlf_pointer_holder(handle(self))), self)
end

--- The object's tags, sorted.
function Pointer:tags()
  return keeping(plan.strings(C.dlf_pointer_tag, handle(self)), self)
end

--- A tensor's dtype. It is nil for a plan, and for a result until a wait or a get has succeeded.
function Pointer:dtype()
  local dtype = C.dlf_pointer_dtype(handle(self))
  return keeping(dtype ~= 0 and tensor.dtype_name(dtype) or nil, self)
end

--- A tensor's extents; nil wherever its dtype is.
function Pointer:shape()
  local ndim, extents = C.dlf_pointer_ndim(handle(self)), C.dlf_pointer_shape(handle(self))
  local shape = ndim >= 0 and {} or nil
  for axis = 1, ndim do
    shape[axis] = tonumber(extents[axis - 1])
  end
  return keeping(shape, self)
end

--- A plan's signature; nil for a tensor.
function Pointer:signature()
  return keeping(plan.read_signature(C.dlf_pointer_signature(handle(self))), self)
end

--- Whether freeing the pointer deletes the object.
function Pointer:garbage_collect()
  return keeping(C.dlf_pointer_garbage_collect(handle(self)), self)
end

--- Turning this on takes ownership of the object, and turning it off publishes it.
function Pointer:set_garbage_collect(on)
  if type(on) ~= "boolean" then
    args.refuse(on, "garbage_collect", "true or false")
  end
  check(wait.C.dlf_pointer_set_garbage_collect(handle(self), on), self)
end

--- Asks the location whether the object is "pending", "ready" or "failed".
function Pointer:state()
  local out = ffi.new("int32_t[1]")
  check(wait.C.dlf_pointer_state(handle(self), out), self)
  return STATES[out[0]]
end

--- Asks the location for the object's `state`, `error`, `owner`, `published` and `nbytes`.
function Pointer:info()
  local out = ffi.new("dlf_pointer_details *[1]")
  check(wait.C.dlf_pointer_info(handle(self), out), self)
  local raw = ffi.gc(out[0], C.dlf_pointer_details_free)
  return keeping({
    state = STATES[raw.state],
    error = native.string(raw.error),
    owner = ffi.string(raw.owner),
    published = raw.published,
    nbytes = tonumber(raw.nbytes),
  }, raw)
end

--- The object that a call left in its box, or `nil, message` after a timeout.
function pointer.receive(adopt, box, status)
  if status == C.DLF_E_TIMEOUT then
    return nil, native.last_error()
  end
  return adopt(box, status)
end

--- Waits until the object is ready, and raises its call's failure.
function Pointer:wait(options)
  return wait.outcome(keeping(wait.C.dlf_pointer_wait(handle(self), wait.timeout(options)), self))
end

-- A received bundle holds all its members' memory, which getting each makes known to the collector.
local function adopt_bundle(box, status)
  local received = bundle.adopt(box, status)
  for _, member in received:pairs() do
    member:free()
  end
  return received
end

-- `get` gives a copy of the tensor, or a tree's bundle, which stays at its location. `take` deletes it there.
for name, flags in pairs({ get = 0, take = C.DLF_GET_TAKE }) do
  Pointer[name] = function(self, options)
    local box, get, adopt = tensor.box(), wait.C.dlf_pointer_get, tensor.adopt_storage
    if Pointer.is_bundle(self) then
      box, get, adopt = bundle.box(), wait.C.dlf_pointer_get_bundle, adopt_bundle
    end
    return pointer.receive(adopt, box, keeping(get(handle(self), flags, wait.timeout(options), box), self))
  end
end

--- As `get`, into a tensor of its shape with any strides and dtype, which it returns.
function Pointer:get_into(target, options)
  local outcome = scaling.with_made(function(made)
    local raw = tensor.handle(scaling.bridged(target, made), "the target")
    return { wait.outcome(keeping(wait.C.dlf_pointer_get_into(handle(self), raw, wait.timeout(options)), self)) }
  end)
  if outcome[1] then
    return target
  end
  return nil, outcome[2]
end

--- A copy of the plan, which stays at its location.
function Pointer:fetch()
  local box = plan.box()
  return plan.adopt_graph(box, wait.C.dlf_pointer_fetch(handle(self), box), self)
end

--- Deletes the object, whoever owns it.
function Pointer:delete()
  check(wait.C.dlf_pointer_delete(handle(self)), self)
end

local function call(self, list)
  return plan.returned(arguments.with(list, "input", function(count, raw)
    return plan.outputs(pointer, C.dlf_pointer_signature(handle(self)), function(...)
      return keeping(wait.C.dlf_pointer_call_with(handle(self), count, raw, ...), self)
    end)
  end))
end

--- Queues a call of this plan, and returns at once with a pointer for each output. Calling the
--- pointer does the same.
function Pointer:call(...)
  return call(self, arguments.listed(...))
end

--- The same for one table of arguments, whose string keys name inputs.
function Pointer:call_with(given)
  return call(self, arguments.keyed(given))
end

local function run(self, list, timeout)
  local results = arguments.with(list, "input", function(count, raw)
    return plan.outputs(tensor, C.dlf_pointer_signature(handle(self)), function(...)
      return keeping(wait.C.dlf_pointer_run(handle(self), count, raw, timeout, ...), self)
    end)
  end)
  return plan.returned(results, true)
end

--- Calls this plan, and returns a tensor for each output. Nothing is left at the location.
function Pointer:run(...)
  return run(self, arguments.listed(...), C.DLF_FOREVER)
end

--- The same for a table of arguments, as in `call_with`. After a timeout the call is dropped.
function Pointer:run_with(given, options)
  return run(self, arguments.keyed(given), wait.timeout(options))
end

Pointer.free = pointer.close
pointer.metatable.__call = Pointer.call

function pointer.metatable:__tostring()
  return self._box[0] == nil and "pointer (freed)" or ("%s %s at %s"):format(self:kind(), self:id(), self:location())
end

return pointer
