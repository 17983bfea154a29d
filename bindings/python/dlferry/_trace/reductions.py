"""Reductions, with NumPy's dtypes, and its results for NaN and for empty axes."""

import math
from collections.abc import Sequence
from typing import TypeAlias

from . import dtypes, shapes
from .arithmetic import BINARY, UNARY, divide
from .graph import Node, Operand, Shape, widened

Axes: TypeAlias = int | Sequence[int] | None


def _shape(x: Node, axes: list[int], keepdims: bool) -> Shape:
    kept = (axis for axis in range(x.ndim) if keepdims or axis not in axes)
    return tuple(1 if axis in axes else x.shape[axis] for axis in kept)


def _reduce(kind: str, x: Node, axes: list[int], keepdims: bool) -> Node:
    if not axes:
        return x
    shape = _shape(x, axes, keepdims)
    return x.op(kind, x.graph.integers(axes), shape=shape, keepdims=keepdims)


def _sum_integers(x: Node, axes: list[int], keepdims: bool) -> Node:
    # ONNX Runtime adds integers as float64, which rounds above 2**53. The sums of 16-bit pieces
    # stay below that.
    result, rest = x.graph.number(0, "int64"), x
    for shift in range(0, 64, 16):
        piece = rest.op("BitwiseAnd", 0xFFFF)
        rest = rest.op("Sub", piece).op("Div", 1 << 16)
        result = result.op("Add", _reduce("ReduceSum", piece, axes, keepdims).op("Mul", 1 << shift))
    return result


def total(x: Node, axis: Axes, keepdims: bool) -> Node:
    axes = x.axes(axis)
    if dtypes.category(x.dtype) == 2:
        # Adding float32 in order loses the digits that NumPy's pairwise sum keeps.
        return _reduce("ReduceSum", x.cast("float64"), axes, keepdims).cast(x.dtype)
    dtype = "uint64" if x.dtype in dtypes.UNSIGNED else "int64"
    if x.dtype in ("bool", "int8", "uint8", "int16", "uint16"):
        return _reduce("ReduceSum", x.cast("int64"), axes, keepdims).cast(dtype)
    return _sum_integers(x.cast("int64"), axes, keepdims).cast(dtype)


def product(x: Node, axis: Axes, keepdims: bool) -> Node:
    if dtypes.category(x.dtype) != 2:
        raise TypeError(f"a plan has no exact product of {x.dtype}; convert it to a float first")
    return _reduce("ReduceProd", widened(x.dtype, x)[0], x.axes(axis), keepdims).cast(x.dtype)


def running_total(x: Node, axis: int | None) -> Node:
    if axis is None or not x.ndim:
        x = shapes.reshape(x, [-1])
    dtype = x.dtype
    if dtypes.category(dtype) != 2:
        dtype = "uint64" if dtype in dtypes.UNSIGNED else "int64"
    along = x.graph.number(x.axis(axis or 0), "int64")
    return x.cast(dtypes.working(dtype)).op("CumSum", along).cast(dtype)


def _average_type(x: Node) -> str:
    return x.dtype if dtypes.category(x.dtype) == 2 else "float64"


def mean(x: Node, axis: Axes, keepdims: bool) -> Node:
    count = shapes.count(x, x.axes(axis))
    return divide(total(x.cast("float64"), axis, keepdims), count).cast(_average_type(x))


def spread(x: Node, axis: Axes, keepdims: bool, ddof: float, *, root: bool) -> Node:
    """The variance, or with `root` the standard deviation."""
    wide, count = x.cast("float64"), shapes.count(x, x.axes(axis))
    squares = total(UNARY["square"](wide.op("Sub", mean(wide, axis, True))), axis, keepdims)
    freedom: Operand
    if isinstance(count, Node):
        freedom = BINARY["maximum"](BINARY["subtract"](count, ddof), 0)
    else:
        freedom = max(count - ddof, 0)
    variance = divide(squares, freedom)
    return (variance.op("Sqrt") if root else variance).cast(_average_type(x))


def any_true(x: Node, axis: Axes, keepdims: bool) -> Node:
    return total(x.cast("bool"), axis, keepdims).cast("bool")


def all_true(x: Node, axis: Axes, keepdims: bool) -> Node:
    return any_true(x.cast("bool").op("Not"), axis, keepdims).op("Not")


def _refuse_empty(x: Node, axes: list[int]) -> Node:
    """`x` in its working dtype. ONNX gives an empty axis an extreme, and NumPy raises."""
    x, count = x.cast(dtypes.ordered(x.dtype, "a maximum or a minimum")), shapes.count(x, axes)
    if any(x.shape[axis] == 0 for axis in axes):
        raise ValueError(f"an empty axis of {x.shape} has no maximum or minimum")
    if not isinstance(count, Node):
        return x
    # ONNX has no assertion, so an index that is out of bounds stands in for one.
    one = x.graph.integers([1]).op("Gather", count.test("Equal", 0).cast("int64"), shape=())
    return x.op("Reshape", x.extents().op("Mul", one), shape=x.shape, allowzero=1)


def extreme(kind: str, x: Node, axis: Axes, keepdims: bool) -> Node:
    axes = x.axes(axis)
    wide = _refuse_empty(x, axes)
    result = _reduce(f"Reduce{kind}", wide, axes, keepdims)
    if x.dtype in dtypes.FLOATS:
        result = any_true(wide.test("IsNaN"), axes, keepdims).pick(math.nan, result)
    return result.cast(x.dtype)


def position(kind: str, x: Node, axis: int | None, keepdims: bool) -> Node:
    if axis is None:
        found = position(kind, shapes.reshape(x, [-1]), 0, False)
        return shapes.reshape(found, [1] * x.ndim) if keepdims else found
    at = x.axis(axis)
    wide, shape = _refuse_empty(x, [at]), _shape(x, [at], keepdims)
    found = wide.op(f"Arg{kind}", dtype="int64", shape=shape, axis=at, keepdims=keepdims)
    if x.dtype in dtypes.FLOATS:
        nan = wide.test("IsNaN")
        found = any_true(nan, at, keepdims).pick(position("Max", nan, at, keepdims), found)
    return found


def norm(x: Node, order: float | str | None, axis: Axes, keepdims: bool) -> Node:
    axes = x.axes(axis)
    if len(axes) not in (1, 2) and (axis is not None or order is not None):
        raise ValueError(f"a norm is over one axis or two, not {len(axes)}")
    if len(axes) == 2 and order not in (None, "fro"):
        raise TypeError(f"a plan traces only the Frobenius norm of a matrix, not ord={order!r}")
    if len(axes) == 1 and isinstance(order, str):
        raise ValueError(f"ord is {order!r}, which is no norm of a vector")
    sizes = x.cast("float64").op("Abs")
    if order is None or isinstance(order, str) or order == 2:
        result = total(sizes.op("Mul", sizes), axes, keepdims).op("Sqrt")
    elif math.isinf(order):
        result = extreme("Max" if order > 0 else "Min", sizes, axes, keepdims)
    elif order == 0:
        result = total(sizes.cast("bool"), axes, keepdims)
    elif order == 1:
        result = total(sizes, axes, keepdims)
    else:
        result = total(sizes.op("Pow", order), axes, keepdims).op("Pow", 1 / order)
    return result.cast(_average_type(x))
