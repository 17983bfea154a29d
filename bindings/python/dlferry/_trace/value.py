"""The placeholder that a traced function is given: NumPy's array, as far as a plan can follow."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NoReturn

from .._native.tensor import DType, from_dlpack
from . import activations, arithmetic, calls, draws, reductions, shapes
from .arithmetic import BINARY, UNARY, in_floats
from .graph import Graph, Node, Operand, as_node, is_weak
from .reductions import Axes

if TYPE_CHECKING:
    from .._native.remote import Plan
    from .._native.tensor import DTypeLike


def operand(graph: Graph, x: Any) -> Operand:
    """A placeholder's node, a Python number, or any tensor as a constant of the plan."""
    if isinstance(x, Value):
        if x._node.graph is not graph:
            raise ValueError(f"{x!r} belongs to the trace of another plan")
        return x._node
    if type(x) in (bool, int, float):
        number: float = x
        return number
    try:
        tensor = from_dlpack(x)
    except TypeError as cause:
        raise TypeError(
            f"a plan computes with its own values, numbers and tensors, not {type(x).__name__}"
        ) from cause
    return graph.constant(tensor)


def _operands(values: Sequence[object]) -> list[Operand]:
    graph = next(x._node.graph for x in values if isinstance(x, Value))
    return [operand(graph, x) for x in values]


def _apply(name: str, *values: object) -> Value:
    table: dict[str, Callable[..., Node]] = {**UNARY, **BINARY}
    return Value(table[name](*_operands(values)))


def _operator(name: str, reflected: bool = False) -> Callable[..., Value]:
    def method(self: Value, *others: object) -> Value:
        operands = _operands((*others, self) if reflected else (self, *others))
        function: Callable[..., Node] = BINARY[name] if others else UNARY[name]
        # Python's operators on Python's numbers give Python's numbers.
        return Value(replace(function(*operands), weak=all(map(is_weak, operands)), extent_of=None))

    return method


def _operators(name: str) -> tuple[Callable[..., Value], Callable[..., Value]]:
    return _operator(name), _operator(name, reflected=True)


def _unpacked(arguments: tuple[Any, ...]) -> Sequence[Any]:
    """Reads `f(2, 3)` and `f((2, 3))` alike."""
    return arguments[0] if len(arguments) == 1 and isinstance(arguments[0], Sequence) else arguments


def _wrapped(x: Node | int) -> Value | int:
    return Value(x) if isinstance(x, Node) else x


class Value:
    """An array whose elements are not known until the plan runs."""

    __slots__ = ("_node",)

    def __init__(self, node: Node) -> None:
        self._node = node

    def __repr__(self) -> str:
        dims = ", ".join("?" if dim is None else str(dim) for dim in self._node.shape)
        return f"<traced {self._node.dtype}[{dims}]>"

    @property
    def dtype(self) -> DType:
        return DType(self._node.dtype)

    @property
    def ndim(self) -> int:
        return self._node.ndim

    @property
    def shape(self) -> tuple[Value | int, ...]:
        """A dynamic extent is a placeholder too, for arithmetic and for reshapes."""
        return tuple(_wrapped(self._node.extent(axis)) for axis in range(self.ndim))

    @property
    def size(self) -> Value | int:
        return _wrapped(shapes.count(self._node, range(self.ndim)))

    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("subtract")
    __mul__, __rmul__ = _operators("multiply")
    __truediv__, __rtruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__ = _operators("floor_divide")
    __mod__, __rmod__ = _operators("remainder")
    __pow__, __rpow__ = _operators("power")
    __matmul__, __rmatmul__ = _operators("matmul")
    __and__, __rand__ = _operators("bitwise_and")
    __or__, __ror__ = _operators("bitwise_or")
    __xor__, __rxor__ = _operators("bitwise_xor")
    __eq__ = _operator("equal")  # type: ignore[assignment]
    __ne__ = _operator("not_equal")  # type: ignore[assignment]
    __lt__ = _operator("less")
    __le__ = _operator("less_equal")
    __gt__ = _operator("greater")
    __ge__ = _operator("greater_equal")
    __neg__ = _operator("negative")
    __pos__ = _operator("positive")
    __invert__ = _operator("invert")
    __abs__ = abs = _operator("absolute")
    sqrt = _operator("sqrt")
    exp = _operator("exp")
    log = _operator("log")
    log1p = _operator("log1p")
    tanh = _operator("tanh")

    def _in_place(self, *_: object) -> Any:
        if self.ndim == 0:
            # NumPy's scalars do not change either, so Python may rebind the name.
            return NotImplemented
        raise TypeError("a plan cannot change an array in place; write x = x + y, not x += y")

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ifloordiv__ = __imod__ = _in_place
    __ipow__ = __imatmul__ = __iand__ = __ior__ = __ixor__ = _in_place

    def __setitem__(self, key: object, value: object) -> NoReturn:
        raise TypeError("a plan cannot assign to elements; use numpy.where")

    def __bool__(self) -> NoReturn:
        raise TypeError(
            f"{self!r} is not known until the plan runs, so it cannot decide an if, a while, an "
            "and or an or; use numpy.where, & and |"
        )

    def _unknown(self, *_: object, **__: object) -> NoReturn:
        raise TypeError(
            f"{self!r} is not known until the plan runs, so it cannot become a number or an array"
        )

    __int__ = __float__ = __index__ = __array__ = __dlpack__ = item = tolist = _unknown

    def __len__(self) -> int:
        if not self.ndim or not isinstance(extent := self._node.shape[0], int):
            raise TypeError(f"{self!r} has no fixed length; for a dynamic one, use .shape[0]")
        return extent

    def __iter__(self) -> Iterator[Value]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key: object) -> Value:
        entries = [
            x if x is None or x is ... or isinstance(x, slice) else operand(self._node.graph, x)
            for x in (key if isinstance(key, tuple) else (key,))
        ]
        return Value(shapes.index(self._node, entries))

    def take(self, indices: object, axis: int | None = None) -> Value:
        x = self.ravel() if axis is None else self
        return Value(shapes.take(x._node, operand(x._node.graph, indices), axis or 0))

    def astype(self, dtype: DTypeLike) -> Value:
        return Value(self._node.cast(DType(dtype).name))

    def _extents(self, shape: tuple[Any, ...]) -> list[Node | int]:
        target: list[Node | int] = []
        for dim in _unpacked(shape):
            found = operand(self._node.graph, dim) if isinstance(dim, Value) else dim
            target.append(found if isinstance(found, Node) else operator.index(dim))
        return target

    def reshape(self, *shape: Any) -> Value:
        return Value(shapes.reshape(self._node, self._extents(shape)))

    def ravel(self) -> Value:
        return self.reshape(-1)

    flatten = ravel

    def transpose(self, *axes: Any) -> Value:
        order = None if not axes or axes[0] is None else _unpacked(axes)
        return Value(shapes.transpose(self._node, order))

    def swapaxes(self, axis1: int, axis2: int) -> Value:
        order = list(range(self.ndim))
        first, second = self._node.axis(axis1), self._node.axis(axis2)
        order[first], order[second] = second, first
        return self.transpose(order)

    @property
    def T(self) -> Value:
        return self.transpose()

    @property
    def mT(self) -> Value:
        return self.swapaxes(-2, -1)

    def squeeze(self, axis: Axes = None) -> Value:
        return Value(shapes.squeeze(self._node, axis))

    def dot(self, b: object) -> Value:
        return _dot(self, b)

    def clip(self, min: object = None, max: object = None) -> Value:
        result = self if min is None else _apply("maximum", self, min)
        return result if max is None else _apply("minimum", result, max)

    def sum(self, axis: Axes = None, *, keepdims: bool = False) -> Value:
        return Value(reductions.total(self._node, axis, keepdims))

    def prod(self, axis: Axes = None, *, keepdims: bool = False) -> Value:
        return Value(reductions.product(self._node, axis, keepdims))

    def cumsum(self, axis: int | None = None) -> Value:
        return Value(reductions.running_total(self._node, axis))

    def mean(self, axis: Axes = None, *, keepdims: bool = False) -> Value:
        return Value(reductions.mean(self._node, axis, keepdims))

    def var(self, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Value:
        return Value(reductions.spread(self._node, axis, keepdims, ddof, root=False))

    def std(self, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Value:
        return Value(reductions.spread(self._node, axis, keepdims, ddof, root=True))

    def max(self, axis: Axes = None, *, keepdims: bool = False) -> Value:
        return Value(reductions.extreme("Max", self._node, axis, keepdims))

    def min(self, axis: Axes = None, *, keepdims: bool = False) -> Value:
        return Value(reductions.extreme("Min", self._node, axis, keepdims))

    def argmax(self, axis: int | None = None, *, keepdims: bool = False) -> Value:
        return Value(reductions.position("Max", self._node, axis, keepdims))

    def argmin(self, axis: int | None = None, *, keepdims: bool = False) -> Value:
        return Value(reductions.position("Min", self._node, axis, keepdims))

    def any(self, axis: Axes = None, *, keepdims: bool = False) -> Value:
        return Value(reductions.any_true(self._node, axis, keepdims))

    def all(self, axis: Axes = None, *, keepdims: bool = False) -> Value:
        return Value(reductions.all_true(self._node, axis, keepdims))

    def relu(self) -> Value:
        return _apply("maximum", self, 0)

    def leaky_relu(self, negative_slope: float = 0.01) -> Value:
        return Value(in_floats(self._node, lambda x: activations.leaky_relu(x, negative_slope)))

    def elu(self, alpha: float = 1.0) -> Value:
        return Value(in_floats(self._node, lambda x: activations.elu(x, alpha)))

    def gelu(self, approximate: str = "none") -> Value:
        return Value(in_floats(self._node, lambda x: activations.gelu(x, approximate)))

    def sigmoid(self) -> Value:
        return Value(in_floats(self._node, activations.sigmoid))

    def silu(self) -> Value:
        return Value(in_floats(self._node, activations.silu))

    def softplus(self) -> Value:
        return Value(in_floats(self._node, activations.softplus))

    def softmax(self, axis: int = -1) -> Value:
        return Value(in_floats(self._node, lambda x: x.op("Softmax", axis=x.axis(axis))))

    def log_softmax(self, axis: int = -1) -> Value:
        return Value(in_floats(self._node, lambda x: x.op("LogSoftmax", axis=x.axis(axis))))

    def _draw(self, kind: str, first: object, second: object, size: object) -> Value:
        extents = None if size is None else self._extents((size,))
        return Value(draws.draw(kind, self._node, extents, *_operands([self, first, second])[1:]))

    def random_uniform(self, low: object = 0.0, high: object = 1.0, size: object = None) -> Value:
        """New draws on each call, of this shape or `size`, and this dtype if it is a float."""
        return self._draw("Uniform", low, high, size)

    def random_normal(self, loc: object = 0.0, scale: object = 1.0, size: object = None) -> Value:
        """New draws on each call, of this shape or `size`, and this dtype if it is a float."""
        return self._draw("Normal", loc, scale, size)

    def _call_plan(self, plan: Plan, inputs: Sequence[object]) -> Value | tuple[Value, ...]:
        """A plan that is called on this placeholder calls this, with its inputs in order."""
        graph = self._node.graph
        given = [None if x is None else operand(graph, x) for x in inputs]
        outputs = tuple(map(Value, calls.inline(graph, plan, given)))
        return outputs[0] if len(outputs) == 1 else outputs

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: object, **options: object) -> Value:
        name = ufunc.__name__
        if method != "__call__" or (name not in UNARY and name not in BINARY):
            called = name if method == "__call__" else f"{name}.{method}"
            raise TypeError(f"a plan cannot trace numpy.{called}")
        if options:
            raise TypeError(f"a plan cannot trace numpy.{name} with {', '.join(options)}=")
        return _apply(name, *inputs)

    def __array_function__(
        self, function: Any, _types: object, arguments: tuple[Any, ...], options: dict[str, Any]
    ) -> Any:
        name = function.__name__
        if (function.__module__, name) == ("numpy.linalg", "norm"):
            return _norm(*arguments, **options)
        if function.__module__ == "numpy" and name in _FUNCTIONS:
            return _FUNCTIONS[name](*arguments, **options)
        if function.__module__ != "numpy" or name not in _METHODS or not arguments:
            raise TypeError(f"a plan cannot trace {function.__module__}.{name}")
        return getattr(_lifted(self, arguments[0]), name)(*arguments[1:], **options)


def _lifted(beside: Value, x: object) -> Value:
    graph = beside._node.graph
    return Value(as_node(graph, operand(graph, x)))


def _dot(a: object, b: object) -> Value:
    first, second = _operands([a, b])
    if not isinstance(second, Node) or second.ndim not in (1, 2):
        raise TypeError("a plan traces dot only with a vector or a matrix on the right; use @ or *")
    return Value(BINARY["matmul"](first, second))


def _stack(arrays: Sequence[object], axis: int = 0) -> Value:
    beside = next(x for x in arrays if isinstance(x, Value))
    parts = [shapes.expand_dims(_lifted(beside, x)._node, axis) for x in arrays]
    return Value(shapes.concatenate(parts, axis))


def _where(*values: object) -> Value:
    if len(values) != 3:
        raise TypeError("a plan traces numpy.where only with a condition and two values")
    return Value(arithmetic.where(*_operands(values)))


def _norm(
    x: Value, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False
) -> Value:
    return Value(reductions.norm(x._node, ord, axis, keepdims))


def _take_along_axis(arr: object, indices: object, axis: int | None = -1) -> Value:
    beside = next(x for x in (arr, indices) if isinstance(x, Value))
    source, found = (_lifted(beside, x)._node for x in (arr, indices))
    return Value(shapes.take_along_axis(source, found, axis))


def _filled(value: int) -> Callable[..., Value]:
    def fill(a: Value, dtype: DTypeLike = None) -> Value:
        x = a._node
        number = x.graph.number(value, x.dtype if dtype is None else DType(dtype).name)
        return Value(number.op("Expand", x.extents(), shape=x.shape))

    return fill


# NumPy's functions that are the method of the same name.
_METHODS = {"sum", "prod", "mean", "var", "std", "max", "min", "argmax", "argmin", "any", "all"}
_METHODS |= {"ravel", "squeeze", "swapaxes", "take", "astype", "cumsum"}

_FUNCTIONS: dict[str, Callable[..., object]] = {
    "where": _where,
    "dot": _dot,
    "stack": _stack,
    "take_along_axis": _take_along_axis,
    "concatenate": lambda arrays, axis=0: Value(shapes.concatenate(_operands(arrays), axis)),
    "expand_dims": lambda a, axis: Value(shapes.expand_dims(a._node, axis)),
    "reshape": lambda a, shape: a.reshape(shape),
    "transpose": lambda a, axes=None: a.transpose(axes),
    "clip": lambda a, a_min=None, a_max=None, *, min=None, max=None: Value.clip(
        a, min if a_min is None else a_min, max if a_max is None else a_max
    ),
    "zeros_like": _filled(0),
    "ones_like": _filled(1),
    "shape": lambda a: a.shape,
    "ndim": lambda a: a.ndim,
}
