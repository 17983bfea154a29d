-- Computing with pointers. Each step queues a call, and returns a pointer to its result.
-- Axes and indices count from 1, or back from -1. A result's extents may not be known yet, but its rank is.

local ffi = require("ffi")
local args = require("dlferry.args")
local arguments = require("dlferry.arguments")
local native = require("dlferry.native")
local pointer = require("dlferry.pointer")
local tree = require("dlferry.tree")
local wait = require("dlferry.wait")

local C = native.C
local Pointer, adopt, handle = pointer.methods, pointer.adopt, pointer.handle

local function combine(operation, left, right)
  local operands = arguments.listed(left, right)
  for at = 1, 2 do
    if operands[at] == nil or type(operands[at]) == "string" or tree.is_table(operands[at]) then
      args.refuse(operands[at], ("operand %d"):format(at), "a pointer, a tensor or a number")
    end
  end
  return arguments.with(operands, "operand", function(_, raw)
    local box = pointer.box()
    return adopt(box, wait.C.dlf_pointer_combine(operation, raw, raw + 1, box))
  end)
end

local OPERATORS =
  { __add = C.DLF_ADD, __sub = C.DLF_SUBTRACT, __mul = C.DLF_MULTIPLY, __div = C.DLF_DIVIDE, __pow = C.DLF_POWER }

for event, operation in pairs(OPERATORS) do
  pointer.metatable[event] = function(left, right)
    return combine(operation, left, right)
  end
end

-- `0 - self` would lose the sign of a zero.
function pointer.metatable:__unm()
  return combine(C.DLF_MULTIPLY, self, -1)
end

--- The matrix product, as NumPy's `@`.
function Pointer:matmul(right)
  return combine(C.DLF_MATMUL, self, right)
end

-- Axes are checked here, since the library's messages would count them from 0.
local function rank_of(self)
  local out = ffi.new("int32_t[1]")
  native.check(wait.C.dlf_pointer_rank(handle(self), out), self)
  return out[0]
end

-- An axis or a list of them, as a count and a C array.
local function chosen_axes(self, given)
  local list, rank, seen = tree.is_table(given) and given or { given }, rank_of(self), {}
  local axes = ffi.new("int32_t[?]", args.strict_length(list, "axes"))
  for at = 1, #list do
    local axis = args.position(list[at], rank, "axis")
    if seen[axis] then
      native.fail("axis %d is named twice", axis + 1)
    end
    axes[at - 1], seen[axis] = axis, true
  end
  return #list, axes
end

local REDUCTIONS = { sum = C.DLF_REDUCE_SUM, mean = C.DLF_REDUCE_MEAN, max = C.DLF_REDUCE_MAX, min = C.DLF_REDUCE_MIN }

-- Each reduces along an axis, a list of them, or all. `options.keep_axes` leaves those with an extent of 1.
for name, reduction in pairs(REDUCTIONS) do
  Pointer[name] = function(self, given, options)
    local _, keep = args.options(options, { keep_axes = 1 })
    local box, count, axes = pointer.box(), 0, nil
    if given ~= nil then
      count, axes = chosen_axes(self, given)
    end
    return adopt(box, wait.C.dlf_pointer_reduce(handle(self), reduction, count, axes, keep ~= 0, box), self, axes)
  end
end

-- The place `offset` after one end of a range, as C counts it. One that falls off its own end of the axis must not
-- come round to the other.
local function bound(value, offset, name)
  value = args.integer(value, name)
  if value < 0 then
    return value + offset < 0 and value + offset or args.EXACT
  end
  return value + offset > 0 and value + offset - 1 or -args.EXACT
end

--- As a tensor's `slice`, into a new object.
function Pointer:slice(axis, first, last, step)
  step = args.integer(step or 1, "step")
  local direction = step >= 0 and 1 or -1
  local start, stop = bound(first or direction, 0, "first"), bound(last or -direction, direction, "last")
  local at, box = args.position(axis, rank_of(self), "axis"), pointer.box()
  return adopt(box, wait.C.dlf_pointer_slice(handle(self), at, start, stop, step, box), self)
end

--- As a tensor's `select`, into a new object.
function Pointer:select(axis, index)
  local at, shape, box = args.position(axis, rank_of(self), "axis"), Pointer.shape(self), pointer.box()
  if shape then
    args.position(index, shape[at + 1], "index")
  elseif args.integer(index, "index") == 0 then
    args.refuse(index, "index", "counted from 1, or back from -1")
  end
  return adopt(box, wait.C.dlf_pointer_select(handle(self), at, bound(index, 0, "index"), box), self)
end

--- As a tensor's `transpose`, into a new object.
function Pointer:transpose(first, second)
  local rank, box = rank_of(self), pointer.box()
  first, second = args.position(first, rank, "axis"), args.position(second, rank, "axis")
  return adopt(box, wait.C.dlf_pointer_transpose(handle(self), first, second, box), self)
end

--- The elements in another dtype, by ONNX's rules.
function Pointer:cast(dtype)
  local box = pointer.box()
  return adopt(box, wait.C.dlf_pointer_cast(handle(self), args.dtype(dtype), box), self)
end

return {}
