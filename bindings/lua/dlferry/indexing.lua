-- Torch7's brackets, `t[i]` and `t[{ i, { first, last } }]`, to read and to write, and its `#t`. A string is
-- never an index: it names a method, or a field that the program has set.

local args = require("dlferry.args")
local native = require("dlferry.native")
local scaling = require("dlferry.scaling")
local tensor = require("dlferry.tensor")

local Tensor, describe = tensor.methods, tensor.describe

local function is_list(value)
  return type(value) == "table" and getmetatable(value) == nil
end

-- Where a range starts along an axis of `size`, counted from 0, and how many positions it has.
local function span(range, size, name)
  local ends = args.length(range, name)
  if ends == 0 then
    return 0, size
  elseif ends > 2 then
    native.fail("%s has %d entries; a range is { first, last }, { only } or {}", name, ends)
  end
  local first = args.position(range[1], size, "the start of " .. name)
  local last = args.position(range[ends], size, "the end of " .. name)
  if last < first then
    native.fail("%s ends at %d, before its start at %d", name, last + 1, first + 1)
  end
  return first, last - first + 1
end

-- The view that a key selects, which has no axes if that is one element.
local function view(t, key)
  if type(key) == "number" or args.is_boxed(key) then
    key = { key }
  elseif not is_list(key) then
    args.refuse(key, "the index", "a number, or a plain list of numbers and ranges")
  end
  local desc, count = describe(t), args.length(key, "the index")
  if count > desc.ndim then
    native.fail("a tensor with %d axes takes at most %d indices, not %d", desc.ndim, desc.ndim, count)
  end
  local shape, strides, offset = {}, {}, 0
  for axis, size in ipairs(desc.shape) do
    local first, extent = 0, size
    if is_list(key[axis]) then
      first, extent = span(key[axis], size, "index " .. axis)
    elseif axis <= count then
      first, extent = args.position(key[axis], size, "index " .. axis), nil
    end
    offset = offset + first * desc.strides[axis]
    if extent then
      shape[#shape + 1], strides[#strides + 1] = extent, desc.strides[axis]
    end
  end
  return Tensor.as_strided(t, shape, strides, offset)
end

-- Whether a key has one position for each axis. Such an element needs no view, and could have none
-- if it starts inside a byte.
local function is_element(t, key)
  local ndim = describe(t).ndim
  if not is_list(key) then
    return ndim == 1 and (type(key) == "number" or args.is_boxed(key))
  end
  for axis = 1, ndim do
    if key[axis] == nil or type(key[axis]) == "table" then
      return false
    end
  end
  return args.length(key, "the index") == ndim
end

local function read(t, key)
  if not is_element(t, key) then
    return view(t, key)
  elseif type(key) == "table" then
    return Tensor.get(t, unpack(key))
  end
  return Tensor.get(t, key)
end

-- Torch7 copies between any two shapes that have as many elements.
local function copy(target, source)
  local shape = target:shape()
  if source:numel() ~= target:numel() or table.concat(source:shape(), " ") == table.concat(shape, " ") then
    return target:copy(source)
  end
  local compact = source:contiguous()
  local shaped = compact:reshape(shape)
  compact:free()
  target:copy(shaped)
  shaped:free()
end

local function write(t, key, value)
  if scaling.is_torch_tensor(value) then
    scaling.with_made(function(made)
      write(t, key, scaling.bridged(value, made))
      return true
    end)
  elseif tensor.is(value) or not is_element(t, key) then
    local target = view(t, key)
    -- Left to the collector, the view would keep a store's object or a mapping alive.
    local ok, message = pcall(tensor.is(value) and copy or Tensor.fill, target, value)
    target:free()
    if not ok then
      error(message, 0)
    end
  elseif type(key) == "table" then
    local arguments = { unpack(key) }
    arguments[#key + 1] = value
    Tensor.set(t, unpack(arguments, 1, #key + 1))
  else
    Tensor.set(t, key, value)
  end
end

-- The fields of each tensor that is a userdata. Its environment holds them, but compiled code cannot read that.
local userdata_fields = setmetatable({}, { __mode = "kv" })

local function fields_of(t)
  return type(t) == "table" and t or userdata_fields[t] or debug.getfenv(t)
end

function tensor.metatable.__index(t, key)
  if type(key) ~= "string" then
    return read(t, key)
  end
  local field = rawget(fields_of(t), key)
  if type(field) == "nil" then
    return Tensor[key]
  end
  return field
end

function tensor.metatable.__newindex(t, key, value)
  if type(key) == "string" then
    rawset(fields_of(t), key, value)
  else
    write(t, key, value)
  end
end

function tensor.metatable.__len(t)
  return Tensor.shape(t)
end

local indexing = {}

--- Makes each later tensor a userdata, as Torch7's are. LuaJIT asks a table for its `#` only if it was built
--- for Lua 5.2, and tensors are tables unless this is called, since programs may rely on their `type`.
function indexing.use_userdata()
  function tensor.dress(fields, metatable)
    local t = newproxy()
    debug.setfenv(t, fields)
    debug.setmetatable(t, metatable)
    userdata_fields[t] = fields
    return t
  end
end

return indexing
