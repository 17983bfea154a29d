"""Elementwise operations and the matrix product. Each table is keyed by NumPy's names."""

import math
from collections.abc import Callable
from functools import partial

from . import dtypes
from .graph import (
    Node,
    Operand,
    as_node,
    broadcast,
    dtype_of,
    graph_of,
    is_weak,
    result_type,
    widened,
)


def _plain(kind: str, first: Operand, second: Operand) -> Node:
    dtype = result_type(first, second)
    if kind == "Sub" and dtype == "bool":
        raise TypeError("booleans cannot be subtracted; use ^")
    a, b = widened(dtype, first, second)
    return a.op(kind, b).cast(dtype)


def _extreme(kind: str, first: Operand, second: Operand) -> Node:
    dtypes.ordered(result_type(first, second), "a maximum or a minimum")
    return _plain(kind, first, second)


def divide(first: Operand, second: Operand) -> Node:
    dtype = result_type(first, second)
    dtype = dtype if dtype in dtypes.FLOATS else "float64"
    a, b = widened(dtype, first, second)
    return a.op("Div", b).cast(dtype)


def _divide_integers(a: Node, b: Node) -> tuple[Node, Node]:
    # The processor traps on 0, and on -1 under the least integer.
    by_zero, by_minus_one = b.test("Equal", 0), b.test("Equal", -1)
    b = by_zero.op("Or", by_minus_one).pick(1, b)
    truncated, remainder = a.op("Div", b), a.op("Mod", b)
    rounded_up = a.op("Sub", truncated.op("Mul", b)).test("Equal", remainder).op("Not")
    quotient = truncated.op("Sub", rounded_up.cast(a.dtype))
    return by_zero.pick(0, by_minus_one.pick(a.op("Neg"), quotient)), remainder


def _divide_floats(a: Node, b: Node) -> tuple[Node, Node]:
    remainder = a.op("Mod", b, fmod=1)
    quotient = a.op("Sub", remainder).op("Div", b)
    wrong_side = remainder.op("Sign").op("Mul", b.op("Sign")).test("Less", 0)
    quotient = quotient.op("Sub", wrong_side.cast(a.dtype))
    floor = quotient.op("Floor")
    floor = floor.op("Add", quotient.op("Sub", floor).test("Greater", 0.5).cast(a.dtype))
    return (
        b.test("Equal", 0).pick(a.op("Div", b), floor),
        wrong_side.pick(remainder.op("Add", b), remainder),
    )


def _divmod(part: int, first: Operand, second: Operand) -> Node:
    dtype = result_type(first, second)
    dtype = "int8" if dtype == "bool" else dtype
    dtypes.ordered(dtype, "// or %")
    method = _divide_floats if dtype in dtypes.FLOATS else _divide_integers
    return method(*widened(dtype, first, second))[part].cast(dtype)


def _power(base: Operand, exponent: Operand) -> Node:
    dtype = result_type(base, exponent)
    if dtype in dtypes.FLOATS:
        return _plain("Pow", base, exponent)
    # ONNX Runtime raises integers to a power in floating point, which rounds them.
    if dtype_of(base) == "bool":
        raise TypeError("a boolean has no power; convert it to a number first")
    if not isinstance(exponent, int) or exponent < 0:
        raise TypeError(
            "the power of an integer needs a Python integer of at least 0 as its exponent; "
            "convert the base to a float first"
        )
    dtypes.check_fits(exponent, dtype)
    (factor,) = widened(dtype, base)
    result = factor.op("Mul", 0).op("Add", 1)
    for bit in f"{exponent:b}":
        result = result.op("Mul", result)
        if bit == "1":
            result = result.op("Mul", factor)
    return result.cast(dtype)


def _compare(kind: str, first: Operand, second: Operand) -> Node:
    dtype = result_type(first, second)
    if dtype_of(first) not in dtypes.FLOATS and dtype_of(second) not in dtypes.FLOATS:
        # Integers compare by value, even if one does not fit the other's dtype.
        for x in (first, second):
            dtypes.ordered(dtype_of(x), "a comparison")
        if is_weak(first) or is_weak(second):
            dtype = "int64"
    a, b = widened(dtype, first, second)
    return a.test(kind, b)


def _logical(kind: str, *operands: Operand) -> Node:
    first, *others = (as_node(graph_of(*operands), x, "bool") for x in operands)
    return first.op(kind, *others)


def _bitwise(kind: str, *operands: Operand) -> Node:
    dtype = result_type(*operands)
    if dtype == "bool":
        return _logical(kind, *operands)
    if dtype in dtypes.FLOATS:
        raise TypeError(f"&, |, ^ and ~ take booleans and integers, not {dtype}")
    first, *others = widened(dtype, *operands)
    return first.op(f"Bitwise{kind}", *others).cast(dtype)


def _signed(kind: str, x: Node) -> Node:
    if kind == "Abs" and (x.dtype == "bool" or x.dtype in dtypes.UNSIGNED):
        return x
    if x.dtype == "bool":
        raise TypeError("a boolean has no sign; use ~ to invert it")
    if kind == "Sign" and x.dtype in dtypes.UNSIGNED:
        return x.cast("bool").cast(x.dtype)
    return widened(x.dtype, x)[0].op(kind).cast(x.dtype)


def in_floats(x: Node, formula: Callable[[Node], Node]) -> Node:
    dtype = dtypes.inexact(x.dtype)
    return formula(widened(dtype, x)[0]).cast(dtype)


def _real(kind: str, x: Node) -> Node:
    return in_floats(x, lambda x: x.op(kind))


def _log1p(x: Node) -> Node:
    # The sum is rounded, and the ratio of what was to be added to what was added undoes that.
    wide = x.cast("float64")
    rounded = wide.op("Add", 1)
    added = rounded.op("Sub", 1)
    corrected = rounded.op("Log").op("Mul", wide.op("Div", added))
    is_itself = added.test("Equal", 0).op("Or", wide.test("Equal", math.inf))
    return is_itself.pick(wide, corrected).cast(dtypes.inexact(x.dtype))


def _whole(kind: str, x: Node) -> Node:
    return _real(kind, x) if dtypes.category(x.dtype) == 2 else x


def _isnan(x: Node) -> Node:
    return widened(dtypes.inexact(x.dtype), x)[0].test("IsNaN")


def _isinf(x: Node) -> Node:
    return widened(dtypes.inexact(x.dtype), x)[0].test("IsInf")


def _square(x: Node) -> Node:
    x = x.cast("int8") if x.dtype == "bool" else x
    return _plain("Mul", x, x)


def where(condition: Operand, yes: Operand, no: Operand) -> Node:
    graph, dtype = graph_of(condition, yes, no), result_type(yes, no)
    a, b = widened(dtype, as_node(graph, yes, dtype), no)
    return as_node(graph, condition, "bool").pick(a, b).cast(dtype)


def _matmul(first: Operand, second: Operand) -> Node:
    dtype = result_type(first, second)
    a, b = widened(dtype, first, second)
    if not a.shape or not b.shape:
        raise ValueError("@ takes no scalars; use *")
    inner = {a.shape[-1], b.shape[-2:][0]}
    if len(inner) == 2 and all(isinstance(dim, int) for dim in inner):
        raise ValueError(f"the shapes {a.shape} and {b.shape} do not fit a matrix product")
    columns = b.shape[-1:] if b.ndim > 1 else ()
    shape = (*broadcast(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], *columns)
    # ONNX Runtime mishandles vectors when an axis is empty, so they go in as matrices.
    added = [axis for axis, x in ((-2, a), (-1, b)) if x.ndim == 1]
    if a.ndim == 1:
        a = a.op("Unsqueeze", a.graph.integers([0]), shape=(1, *a.shape))
    if b.ndim == 1:
        b = b.op("Unsqueeze", a.graph.integers([1]), shape=(*b.shape, 1))
    product = a.op("MatMul", b, shape=shape)
    if added:
        product = product.op("Squeeze", a.graph.integers(added), shape=shape)
    return product.cast(dtype)


BINARY: dict[str, Callable[[Operand, Operand], Node]] = {
    "add": partial(_plain, "Add"),
    "subtract": partial(_plain, "Sub"),
    "multiply": partial(_plain, "Mul"),
    "divide": divide,
    "floor_divide": partial(_divmod, 0),
    "remainder": partial(_divmod, 1),
    "power": _power,
    "matmul": _matmul,
    "maximum": partial(_extreme, "Max"),
    "minimum": partial(_extreme, "Min"),
    "equal": partial(_compare, "Equal"),
    "not_equal": lambda a, b: _compare("Equal", a, b).op("Not"),
    "less": partial(_compare, "Less"),
    "less_equal": partial(_compare, "LessOrEqual"),
    "greater": partial(_compare, "Greater"),
    "greater_equal": partial(_compare, "GreaterOrEqual"),
    "logical_and": partial(_logical, "And"),
    "logical_or": partial(_logical, "Or"),
    "logical_xor": partial(_logical, "Xor"),
    "bitwise_and": partial(_bitwise, "And"),
    "bitwise_or": partial(_bitwise, "Or"),
    "bitwise_xor": partial(_bitwise, "Xor"),
}

UNARY: dict[str, Callable[[Node], Node]] = {
    "negative": partial(_signed, "Neg"),
    "positive": partial(_signed, "Identity"),
    "absolute": partial(_signed, "Abs"),
    "sign": partial(_signed, "Sign"),
    "square": _square,
    "sqrt": partial(_real, "Sqrt"),
    "exp": partial(_real, "Exp"),
    "log": partial(_real, "Log"),
    "log1p": _log1p,
    "sin": partial(_real, "Sin"),
    "cos": partial(_real, "Cos"),
    "tanh": partial(_real, "Tanh"),
    "rint": partial(_real, "Round"),
    "floor": partial(_whole, "Floor"),
    "ceil": partial(_whole, "Ceil"),
    "isnan": _isnan,
    "isinf": _isinf,
    "isfinite": lambda x: _isnan(x).op("Or", _isinf(x)).op("Not"),
    "logical_not": partial(_logical, "Not"),
    "invert": partial(_bitwise, "Not"),
}
