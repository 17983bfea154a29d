-- Making plans: from ONNX files, or from inputs, state and operators.

local ffi = require("ffi")
local args = require("dlferry.args")
local class = require("dlferry.class")
local native = require("dlferry.native")
local plan = require("dlferry.plan")
local tensor = require("dlferry.tensor")

local C, check = native.C, native.check

local builder =
  class({ name = "plan builder", ctype = "dlf_plan_builder", closed = "freed", close = C.dlf_plan_builder_free })
local Builder, handle = builder.methods, builder.handle

local public = {}

--- Reads an ONNX file, with the weights that it keeps beside it.
function public.load_plan(path)
  local box = plan.box()
  return plan.adopt_graph(box, C.dlf_plan_load(args.text(path, "path"), box))
end

--- A plan from the contents of an ONNX file.
function public.plan_from_bytes(bytes)
  if type(bytes) ~= "string" then
    args.refuse(bytes, "bytes", "a string")
  end
  local box = plan.box()
  return plan.adopt_graph(box, C.dlf_plan_from_bytes(bytes, #bytes, box))
end

--- Loads ONNX Runtime now, from `path` or the usual places, and returns its version.
function public.load_runtime(path)
  local version = ffi.new("const char *[1]")
  check(C.dlf_load_runtime(path ~= nil and args.text(path, "path") or nil, version))
  return ffi.string(version[0])
end

--- Starts an empty plan. Each step returns the builder.
function public.plan_builder(name)
  local box = builder.box()
  return builder.adopt(box, C.dlf_plan_builder_create(args.text(name, "name"), box))
end

--- Chooses the version of a domain's operators; without a domain, of the standard ones.
function Builder:opset(version, domain)
  check(C.dlf_plan_builder_opset(handle(self), args.text(domain or "", "domain"), args.integer(version, "version")))
  return self
end

-- The rank, extents and axis names of a shape such as `{"batch", 3}`.
local function axes(shape)
  if type(shape) ~= "table" then
    args.refuse(shape, "shape", "a list of extents and axis names")
  end
  local ndim = args.length(shape, "shape")
  local extents, names = ffi.new("int64_t[?]", ndim), ffi.new("const char *[?]", ndim)
  for at = 1, ndim do
    local axis, name = shape[at], ("shape[%d]"):format(at)
    if type(axis) == "string" then
      extents[at - 1], names[at - 1] = -1, args.text(axis, name)
    else
      extents[at - 1] = args.integer(axis, name)
    end
  end
  return ndim, extents, names
end

--- Adds the next input. An axis that is a name, or -1, takes any extent.
function Builder:input(name, dtype, shape)
  check(C.dlf_plan_builder_input(handle(self), args.text(name, "name"), args.dtype(dtype), axes(shape)), shape)
  return self
end

--- Adds a weight or a constant, which is copied and travels with the plan.
function Builder:state(name, t)
  check(C.dlf_plan_builder_state(handle(self), args.text(name, "name"), tensor.handle(t, "the state")), t)
  return self
end

local function floats(list, name)
  local array = ffi.new("float[?]", args.length(list, name))
  for at = 1, #list do
    if type(list[at]) ~= "number" then
      args.refuse(list[at], ("%s[%d]"):format(name, at), "a number")
    end
    array[at - 1] = list[at]
  end
  return #list, array
end

local function is_whole(list)
  for _, value in ipairs(list) do
    if not args.is_boxed(value) and (type(value) ~= "number" or value % 1 ~= 0) then
      return false
    end
  end
  return true
end

-- An attribute's kind, count and value. Lua has one type of number, so a whole one is an integer
-- unless it is given as `{float = value}`. An element type is `{dtype = name}`.
local function attribute(value, name)
  if tensor.is(value) then
    return C.DLF_ATTRIBUTE_TENSOR, 1, tensor.handle(value, name)
  elseif type(value) == "string" then
    return C.DLF_ATTRIBUTE_TEXT, 1, args.text(value, name)
  elseif type(value) == "boolean" then
    value = value and 1 or 0
  elseif type(value) == "table" and value.dtype ~= nil then
    local code = C.dlf_onnx_element_type(args.dtype(value.dtype))
    value = code ~= 0 and code or args.refuse(value.dtype, name, "a dtype that ONNX has")
  end
  local float = type(value) == "table" and value.float
  value = float or value
  local is_list = type(value) == "table"
  local list = is_list and value or { value }
  if type(rawget(list, 1)) == "string" and not float then
    return C.DLF_ATTRIBUTE_TEXTS, args.texts(list, name)
  elseif is_whole(list) and not float then
    return is_list and C.DLF_ATTRIBUTE_INTS or C.DLF_ATTRIBUTE_INT, args.integers(list, name)
  end
  return is_list and C.DLF_ATTRIBUTE_FLOATS or C.DLF_ATTRIBUTE_FLOAT, floats(list, name)
end

--- Adds an ONNX operator. `inputs` and `outputs` are lists of names, or one name.
function Builder:op(op_type, inputs, outputs, attributes)
  if attributes ~= nil and type(attributes) ~= "table" then
    args.refuse(attributes, "attributes", "a table")
  end
  local names, values = {}, {}
  for name in pairs(attributes or {}) do
    names[#names + 1] = args.text(name, "an attribute's name")
  end
  table.sort(names)
  local raw = ffi.new("dlf_attribute[?]", #names)
  for at, name in ipairs(names) do
    local entry = raw[at - 1]
    entry.kind, entry.count, values[at] = attribute(attributes[name], name)
    entry.name, entry.value = name, values[at]
  end
  inputs, outputs = args.list(inputs), args.list(outputs)
  local input_count, from = args.texts(inputs, "inputs")
  local output_count, to = args.texts(outputs, "outputs")
  op_type = args.text(op_type, "op_type")
  local status = C.dlf_plan_builder_op(handle(self), op_type, input_count, from, output_count, to, #names, raw)
  check(status, inputs, outputs, attributes, values)
  return self
end

--- Adds all that another plan does. `inputs` name the values for its inputs, and `outputs` are new names for its
--- outputs. Each is a list of names, or one name.
function Builder:call(inner, inputs, outputs)
  inputs, outputs = args.list(inputs), args.list(outputs)
  local input_count, from = args.texts(inputs, "inputs")
  local output_count, to = args.texts(outputs, "outputs")
  local status = C.dlf_plan_builder_call(handle(self), plan.handle(inner, "plan"), input_count, from, output_count, to)
  check(status, inner, inputs, outputs)
  return self
end

--- Makes a value the next output. Its dtype, and then its shape, may be given to show in the signature.
function Builder:output(name, dtype, shape)
  local ndim, extents, names = -1, nil, nil
  if shape ~= nil then
    ndim, extents, names = axes(shape)
  end
  dtype = dtype ~= nil and args.dtype(dtype) or 0
  check(C.dlf_plan_builder_output(handle(self), args.text(name, "name"), dtype, ndim, extents, names), shape)
  return self
end

--- The plan so far.
function Builder:build()
  local box = plan.box()
  return plan.adopt_graph(box, C.dlf_plan_builder_build(handle(self), box), self)
end

Builder.free = builder.close

return public
