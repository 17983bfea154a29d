-- The options `scale`, `shift` and `round`, and the tensors that are made for the length of one call.
--
-- Those are freed as soon as the call ends, however it ends: one made from a Torch7 tensor stops its
-- storage from growing.

local ffi = require("ffi")
local args = require("dlferry.args")
local native = require("dlferry.native")
local tables = require("dlferry.tables")
local tensor = require("dlferry.tensor")

local C = native.C
local new_scaling = ffi.typeof("dlf_scaling")

local scaling = {}

--- For `args.options`, which then checks that `round` is a boolean. It adds nothing to the caller's flags.
scaling.OPTIONS = { scale = true, shift = true, round = 0 }

--- Whether the options ask for more than a cast.
function scaling.is_asked(options)
  return options.scale ~= nil or options.shift ~= nil or options.round == true
end

function scaling.is_torch_tensor(value)
  local torch = package.loaded.torch
  return type(value) == "userdata" and type(torch) == "table" and torch.isTensor(value)
end

--- A Torch7 tensor as one of ours, which is added to the list `made`. Any other value is returned as it is.
function scaling.bridged(value, made)
  if scaling.is_torch_tensor(value) then
    value = require("dlferry.torch").from_torch(value)
    made[#made + 1] = value
  end
  return value
end

-- `from_table` takes them for 0 and 1, and so a mask would pass for a list of indices.
local function has_boolean(list)
  for _, entry in ipairs(list) do
    if type(entry) == "boolean" or type(entry) == "table" and has_boolean(entry) then
      return true
    end
  end
  return false
end

--- A tensor of ours or Torch7's, a number, or nested lists, as a tensor of ours. Lua's numbers become
--- `dtype`. A tensor that had to be made is added to the list `made`.
function scaling.operand(value, name, dtype, made)
  if tensor.is(value) then
    return value
  end
  local convert = tables.from_table
  if scaling.is_torch_tensor(value) then
    convert = require("dlferry.torch").from_torch
  elseif type(value) ~= "number" and not args.is_boxed(value) and (type(value) ~= "table" or args.class_of(value)) then
    args.refuse(value, name, "a number, a tensor or a list of numbers")
  end
  local ok, result = pcall(convert, value, dtype)
  if not ok then
    native.fail("%s: %s", name, (tostring(result):gsub("^dlferry: ", "")))
  end
  made[#made + 1] = result
  if type(value) == "table" and has_boolean(value) then
    native.fail("%s has a boolean; it must hold numbers", name)
  end
  return result
end

-- A factor as the two fields that can hold it, and the owner of the second.
local function factor(value, name, default, made)
  if value == nil then
    return default
  elseif type(value) == "number" then
    return value
  end
  local t = scaling.operand(value, name, C.DLF_FLOAT64, made)
  return default, tensor.handle(t, name), t
end

local function run(made, options, action)
  local raw, scales, shifts
  if scaling.is_asked(options) then
    raw = new_scaling()
    raw.struct_size, raw.flags = ffi.sizeof(raw), options.round and C.DLF_SCALING_ROUND or 0
    raw.scale, raw.scales, scales = factor(options.scale, "scale", 1, made)
    raw.shift, raw.shifts, shifts = factor(options.shift, "shift", -0.0, made)
  end
  return native.keeping(action(raw, made), raw, scales, shifts)
end

--- The result of `action(made, ...)`, which must not be nil. The tensors in the list `made` are then freed.
function scaling.with_made(action, ...)
  local made = {}
  local ok, result = pcall(action, made, ...)
  for _, t in ipairs(made) do
    t:free()
  end
  return ok and result or error(result, 0)
end

--- The same for `action(raw, made)`. `raw` is the options' `dlf_scaling`, or nil if they ask for none,
--- and is valid until the action returns.
function scaling.with(options, action)
  return scaling.with_made(run, options, action)
end

return scaling
