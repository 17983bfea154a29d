-- The plan class: an ONNX graph with its state. Pointers to plans share its signatures and calls.

local ffi = require("ffi")
local args = require("dlferry.args")
local class = require("dlferry.class")
local lifetime = require("dlferry.lifetime")
local native = require("dlferry.native")
local tensor = require("dlferry.tensor")

local C, check, keeping = native.C, native.check, native.keeping

local plan = class({ name = "plan", ctype = "dlf_plan", closed = "freed", close = C.dlf_plan_free })
local Plan, handle = plan.methods, plan.handle

-- A list of what `read` makes of `entry(owner, 0)`, `entry(owner, 1)` and so on, before NULL.
local function list_of(entry, owner, read)
  local list, raw = {}, entry(owner, 0)
  while raw ~= nil do
    list[#list + 1] = read(raw)
    raw = entry(owner, #list)
  end
  return list
end

--- The strings that `entry` gives for a handle.
function plan.strings(entry, owner)
  return list_of(entry, owner, ffi.string)
end

local function read_port(raw)
  local shape = raw.ndim >= 0 and {} or nil
  for axis = 0, raw.ndim - 1 do
    shape[axis + 1] = native.string(raw.dim_names[axis]) or tonumber(raw.shape[axis])
  end
  return { name = ffi.string(raw.name), dtype = raw.dtype ~= 0 and tensor.dtype_name(raw.dtype) or nil, shape = shape }
end

--- A `dlf_signature` as a table, or nil for NULL.
function plan.read_signature(raw)
  return raw ~= nil
      and {
        name = ffi.string(C.dlf_signature_name(raw)),
        text = ffi.string(C.dlf_signature_text(raw)),
        inputs = list_of(C.dlf_signature_input, raw, read_port),
        outputs = list_of(C.dlf_signature_output, raw, read_port),
      }
    or nil
end

--- Calls `invoke(input_count, inputs, output_count, outputs)` on objects of the class `values`, and
--- returns the outputs as `adopt` makes them.
function plan.call(values, adopt, signature, invoke, ...)
  local given, input_count, output_count = { ... }, select("#", ...), tonumber(C.dlf_signature_output_count(signature))
  local inputs, outputs = values.borrowed(input_count), values.array(output_count)
  for at = 1, input_count do
    inputs[at - 1] = values.handle(given[at], ("input %d"):format(at))
  end
  check(invoke(input_count, inputs, output_count, outputs), given)
  local results = {}
  for at = 1, output_count do
    results[at] = adopt(values.box(outputs[at - 1]), C.DLF_OK)
  end
  return unpack(results)
end

--- As `adopt`, for a plan that brings a graph of its own.
function plan.adopt_graph(box, status)
  local object, size = plan.adopt(box, status), ffi.new("size_t[1]")
  C.dlf_plan_bytes(box[0], size)
  lifetime.charge(tonumber(size[0]))
  return object
end

--- `{name, text, inputs, outputs}`, where each input and output is `{name, dtype, shape}`.
function Plan:signature()
  return keeping(plan.read_signature(C.dlf_plan_signature(handle(self))), self)
end

--- The tags that pointers to it inherit, sorted.
function Plan:tags()
  return keeping(plan.strings(C.dlf_plan_tag, handle(self)), self)
end

--- The same graph, with these tags in place of its own.
function Plan:with_tags(...)
  local tags, box = args.list(...), plan.box()
  local count, texts = args.texts(tags, "tags")
  return plan.adopt(box, C.dlf_plan_with_tags(handle(self), count, texts, box), self, tags)
end

--- The contents of an ONNX file.
function Plan:to_bytes()
  local size = ffi.new("size_t[1]")
  local start = C.dlf_plan_bytes(handle(self), size)
  return keeping(ffi.string(start, size[0]), self)
end

--- Runs it in this process, and returns a tensor for each output. Calling the plan does the same.
function Plan:run(...)
  return plan.call(tensor, tensor.adopt_storage, C.dlf_plan_signature(handle(self)), function(...)
    return keeping(C.dlf_plan_run(handle(self), ...), self)
  end, ...)
end

Plan.free = plan.close
plan.metatable.__call = Plan.run

function plan.metatable:__tostring()
  return self._box[0] == nil and "plan (freed)" or self:signature().text
end

return plan
