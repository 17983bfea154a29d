"""Calling the user's function with placeholders, and making outputs of what it returns."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING

from .._native.remote import PlanBuilder
from .._native.tensor import DType, from_dlpack
from .draws import warning_of_constants
from .graph import Dim, Graph, Node, as_node
from .value import Value, operand

if TYPE_CHECKING:
    from .._native.remote import AxesLike
    from .._native.tensor import DTypeLike, TensorLike


def trace(
    function: Callable[..., object],
    inputs: Sequence[tuple[DTypeLike, AxesLike]],
    state: Mapping[str, TensorLike] | None,
    name: str | None,
) -> PlanBuilder:
    graph = Graph(PlanBuilder(name or str(getattr(function, "__name__", "plan"))))
    arguments: list[object] = []
    for label, entry in zip(_names(function, len(inputs), state is not None), inputs, strict=True):
        if not isinstance(entry, tuple | list) or len(entry) != 2:
            raise TypeError(f"the input {label!r} is {entry!r}; expected a (dtype, shape) pair")
        dtype, shape = entry
        graph.builder.input(label, dtype, shape)
        arguments.append(Value(Node(graph, label, DType(dtype).name, tuple(map(_dim, shape)))))
    if state is not None:
        values = {}
        for label, source in state.items():
            tensor = from_dlpack(source)
            graph.builder.state(label, tensor)
            values[label] = Value(Node(graph, label, tensor.dtype.name, tensor.shape))
        arguments.append(MappingProxyType(values))

    with warning_of_constants(function):
        returned = function(*arguments)
    for label, result in _outputs(returned).items():
        node = as_node(graph, operand(graph, result))
        graph.builder.op("Identity", [node.name], [label]).output(label, node.dtype, node.shape)
    return graph.builder


def _dim(dim: int | str | None) -> Dim:
    if dim is None or isinstance(dim, str):
        return dim
    return None if dim == -1 else operator.index(dim)


def _names(function: Callable[..., object], count: int, has_state: bool) -> list[str]:
    signature = inspect.signature(function)
    try:
        bound = signature.bind(*range(count + has_state))
    except TypeError as cause:
        given = f"{count} input(s)" + (", then the state" if has_state else "")
        raise TypeError(f"the function takes {signature}, but is given {given}: {cause}") from None
    names: list[str] = []
    for name, value in bound.arguments.items():
        names += [f"{name}{at}" for at in range(len(value))] if isinstance(value, tuple) else [name]
    return names[:count]


def _outputs(returned: object) -> Mapping[str, object]:
    if returned is None:
        raise TypeError("the function returned None; a plan needs an output")
    if isinstance(returned, Mapping):
        return returned
    if isinstance(returned, tuple | list):
        return {f"output{index}": result for index, result in enumerate(returned)}
    return {"output": returned}
