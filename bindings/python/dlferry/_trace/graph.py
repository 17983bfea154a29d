"""The graph that a trace writes, and its values, whose dtype and rank are always known."""

from __future__ import annotations

import functools
import itertools
import operator
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeAlias

from .._native.remote import PlanBuilder
from .._native.tensor import DType, Tensor, from_buffer
from . import dtypes

if TYPE_CHECKING:
    from .._native.remote import AttributeLike

# An extent, or a dynamic axis with or without a name.
Dim: TypeAlias = int | str | None
Shape: TypeAlias = tuple[Dim, ...]


@dataclass(frozen=True)
class Node:
    graph: Graph
    name: str
    dtype: str
    shape: Shape
    # It stands for a Python number, and so takes the dtype of the array that it meets.
    weak: bool = False
    # The name of the dynamic axis whose extent it is.
    extent_of: str | None = None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def op(
        self,
        kind: str,
        /,
        *others: Node | float,
        dtype: str | None = None,
        shape: Shape | None = None,
        **attributes: AttributeLike,
    ) -> Node:
        """Applies an ONNX operator. Numbers take this dtype; by default the inputs broadcast."""
        inputs = [self]
        inputs += [x if isinstance(x, Node) else self.graph.number(x, self.dtype) for x in others]
        if shape is None:
            shape = broadcast(*(node.shape for node in inputs))
        name = self.graph.new_name()
        self.graph.builder.op(kind, [node.name for node in inputs], [name], **attributes)
        return Node(self.graph, name, dtype or self.dtype, shape)

    def test(self, kind: str, *others: Node | float) -> Node:
        return self.op(kind, *others, dtype="bool")

    def pick(self, yes: Node | float, no: Node) -> Node:
        """`yes` where this condition holds, and `no` elsewhere."""
        chosen = yes if isinstance(yes, Node) else self.graph.number(yes, no.dtype)
        return self.op("Where", chosen, no, dtype=no.dtype)

    def cast(self, dtype: str) -> Node:
        if dtype == self.dtype:
            return replace(self, weak=False, extent_of=None)
        return self.op("Cast", dtype=dtype, to=DType(dtype))

    def extents(self) -> Node:
        return self.op("Shape", dtype="int64", shape=(self.ndim,))

    def extent(self, axis: int) -> Node | int:
        dim = self.shape[axis]
        if isinstance(dim, int):
            return dim
        found = self.extents().op("Gather", axis, shape=())
        return replace(found, weak=True, extent_of=dim)

    def axis(self, axis: int, added: int = 0) -> int:
        """Checks an axis of this value once it has `added` more, and counts it from the front."""
        rank, axis = self.ndim + added, operator.index(axis)
        if not -rank <= axis < rank:
            raise ValueError(f"axis {axis} is out of bounds for {rank} dimension(s)")
        return axis % rank

    def axes(self, axes: int | Sequence[int] | None, added: int = 0) -> list[int]:
        if axes is None:
            return list(range(self.ndim))
        found = [
            self.axis(axis, added) for axis in (axes if isinstance(axes, Sequence) else [axes])
        ]
        if len(set(found)) != len(found):
            raise ValueError(f"the axes {axes} repeat one")
        return found


Operand: TypeAlias = Node | float


class Graph:
    def __init__(self, builder: PlanBuilder) -> None:
        self.builder = builder
        self._counter = itertools.count()

    def new_name(self) -> str:
        return f"%{next(self._counter)}"

    def constant(self, tensor: Tensor) -> Node:
        name = self.new_name()
        self.builder.state(name, tensor)
        return Node(self, name, tensor.dtype.name, tensor.shape)

    def number(self, value: float, dtype: str) -> Node:
        if dtype in dtypes.FLOATS or dtype == "bool":
            wide = from_buffer(array("d", [value]), "float64", ())
        else:
            dtypes.check_fits(int(value), dtype)
            wide = from_buffer(array("Q", [int(value) % 2**64]), "uint64", ())
        return self.constant(wide.require(dtype=dtype))

    def integers(self, values: Iterable[int]) -> Node:
        items = array("q", values)
        return self.constant(from_buffer(items, "int64", (len(items),)))


def graph_of(*operands: Operand) -> Graph:
    return next(x.graph for x in operands if isinstance(x, Node))


def is_weak(x: Operand) -> bool:
    return not isinstance(x, Node) or x.weak


def dtype_of(x: Operand) -> str:
    if isinstance(x, Node):
        return x.dtype
    return "bool" if isinstance(x, bool) else "int64" if isinstance(x, int) else "float64"


def as_node(graph: Graph, x: Operand, dtype: str | None = None) -> Node:
    dtype = dtype or dtype_of(x)
    return x.cast(dtype) if isinstance(x, Node) else graph.number(x, dtype)


def result_type(*operands: Operand) -> str:
    """As in NumPy 2, a Python number counts only if no array is of its category or a higher one."""
    types = [dtype_of(x) for x in operands if not is_weak(x)]
    reached = max(map(dtypes.category, types), default=-1)
    types += [dtype for dtype in map(dtype_of, operands) if dtypes.category(dtype) > reached]
    return functools.reduce(dtypes.promote, types)


def widened(dtype: str, *operands: Operand) -> list[Node]:
    """The operands as `dtype`, held in its working dtype."""
    graph = graph_of(*operands)
    return [as_node(graph, x, dtype).cast(dtypes.working(dtype)) for x in operands]


def broadcast(*shapes: Shape) -> Shape:
    result: list[Dim] = []
    for column in itertools.zip_longest(*map(reversed, shapes), fillvalue=1):
        dims = set(column) - {1}
        fixed = {dim for dim in dims if isinstance(dim, int)}
        if len(fixed) > 1:
            raise ValueError(f"the shapes {' and '.join(map(str, shapes))} do not broadcast")
        result.append(fixed.pop() if fixed else None if len(dims) > 1 else next(iter(dims), 1))
    return tuple(reversed(result))
