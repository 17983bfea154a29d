"""One operation on pointers, as a plan of its own that is called at their location.

Pointers, arrays and floats are the plan's inputs, and all else is written into it. So the plan
depends only on the operation, its settings, and the dtypes and shapes of its operands.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from typing import Any

from .._compute import check_tensor
from .._native.remote import Plan, PlanBuilder, Pointer
from .._native.tensor import from_dlpack
from .graph import Graph, Node, Shape
from .value import Value, operand

# How many leading arguments are operands, where it is not one. The rest are settings, like an axis.
_OPERANDS = {"dot": 2, "take": 2, "take_along_axis": 2}
_OPERANDS |= {"where": 3, "clip": 3, "random_uniform": 3, "random_normal": 3}
_NAMED_OPERANDS = {"a", "b", "x", "arr", "arrays", "indices", "min", "max", "a_min", "a_max"}
_NAMED_OPERANDS |= {"low", "high", "loc", "scale"}


@dataclass(frozen=True)
class _Input:
    name: str
    dtype: str
    shape: Shape
    weak: bool = False


@dataclass(frozen=True)
class _Setting:
    """It is compared by its text, which tells 1 from True, and which a slice or a list has too."""

    text: str
    value: object = field(compare=False)


@dataclass(frozen=True)
class _Several:
    kind: type
    parts: tuple[_Form, ...]


_Form = _Input | _Setting | _Several


def _form(x: Any, is_operand: bool, inputs: list[Any]) -> _Form:
    """What the plan depends on in an argument. What it does not is appended to `inputs`."""
    if isinstance(x, tuple | list):
        parts = tuple(_form(part, is_operand, inputs) for part in x)
        return _Several(list if isinstance(x, list) else tuple, parts)
    name = f"x{len(inputs)}"
    if isinstance(x, Pointer):
        check_tensor(x)
        if not is_operand:
            raise TypeError(f"{x.id} cannot be an axis, an extent or another setting; get() it")
        dtype, shape = x._layout()
        inputs.append(x)
        return _Input(name, dtype.name, shape)
    if not is_operand or x is None or x is ... or type(x) in (bool, int, slice):
        return _Setting(repr(x), x)
    if type(x) is float:
        inputs.append(x)
        return _Input(name, "float64", (), weak=True)
    try:
        tensor = from_dlpack(x)
    except TypeError as cause:
        raise TypeError(
            f"a pointer computes with pointers, numbers and tensors, not {type(x).__name__}; "
            "np.array makes a tensor of a list"
        ) from cause
    inputs.append(tensor)
    return _Input(name, tensor.dtype.name, tensor.shape)


def _argument(graph: Graph, form: _Form) -> Any:
    if isinstance(form, _Several):
        return form.kind(_argument(graph, part) for part in form.parts)
    if isinstance(form, _Setting):
        return form.value
    graph.builder.input(form.name, form.dtype, form.shape)
    return Value(Node(graph, form.name, form.dtype, form.shape, form.weak))


def _name(operation: Any) -> str:
    return operation if isinstance(operation, str) else str(operation.__name__)


@functools.lru_cache(maxsize=256)
def _plan(operation: Any, forms: tuple[_Form, ...], named: tuple[tuple[str, _Form], ...]) -> Plan:
    graph = Graph(PlanBuilder(_name(operation).strip("_")))
    arguments = [_argument(graph, form) for form in forms]
    options = {name: _argument(graph, form) for name, form in named}
    if isinstance(operation, str):
        member = getattr(Value, operation)
        operation = member.fget if isinstance(member, property) else member
    node = operand(graph, operation(*arguments, **options))
    assert isinstance(node, Node)
    graph.builder.op("Identity", [node.name], ["output"]).output("output", node.dtype, node.shape)
    return graph.builder.build()


def compute(operation: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Queues a function of NumPy's, or the placeholder's member of that name."""
    name = _name(operation)
    count = 2 if name.startswith("__") else getattr(operation, "nin", _OPERANDS.get(name, 1))
    inputs: list[Any] = []
    forms = tuple(_form(x, at < count, inputs) for at, x in enumerate(arguments))
    named = tuple(
        (key, _form(options[key], key in _NAMED_OPERANDS, inputs)) for key in sorted(options)
    )
    location = next((x.location for x in inputs if isinstance(x, Pointer)), None)
    if location is None:
        raise TypeError(f"a plan cannot trace {name} of these pointers; give it a list of them")
    return location.call(_plan(operation, forms, named), *inputs)
