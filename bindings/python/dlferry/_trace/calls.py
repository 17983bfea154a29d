"""A plan that is called during a trace, and so becomes a part of the traced one."""

from __future__ import annotations

from collections.abc import Sequence

from .._native.remote import Plan, Port
from . import dtypes, shapes
from .graph import Dim, Graph, Node, Operand, as_node, dtype_of


def _number(graph: Graph, x: Operand, port: Port) -> Node:
    """As in any call, a number takes its input's dtype, and an extent of 1 on each axis."""
    dtype = dtype_of(x) if port.dtype is None else port.dtype.name
    if dtype == "bool" or dtype in dtypes.SIGNED or dtype in dtypes.UNSIGNED:
        if isinstance(x, Node):
            fits = dtypes.category(x.dtype) <= dtypes.category(dtype)
        else:
            fits = x in (0, 1) if dtype == "bool" else x % 1 == 0
        if not fits:
            number = f"a traced {x.dtype}" if isinstance(x, Node) else f"the number {x}"
            raise ValueError(f"{number} does not fit the input {port}")
        node = as_node(graph, x, dtype)
    else:
        node = as_node(graph, x, "float64").cast(dtype)
    return shapes.expand_dims(node, range(len(port.shape or ())))


def _checked(x: Node, port: Port, index: int, named: dict[str, Dim]) -> Node:
    """`x`, if it fits `port`. What the port's named axes stand for goes into `named`."""
    dims = ", ".join("?" if dim is None else str(dim) for dim in x.shape)
    refusal = f"inputs[{index}] is {x.dtype}[{dims}], but the plan takes {port}"
    if port.dtype is not None and port.dtype.name != x.dtype:
        raise ValueError(refusal)
    if port.shape is None:
        return x
    if len(port.shape) != x.ndim:
        raise ValueError(refusal)
    unproven = {}
    for axis, (ours, theirs) in enumerate(zip(x.shape, port.shape, strict=True)):
        if isinstance(theirs, str):
            known = named.get(theirs)
            if isinstance(known, int) and isinstance(ours, int) and known != ours:
                raise ValueError(f"{refusal}, and {theirs} is already {known}")
            if known is None or isinstance(ours, int):
                named[theirs] = ours
        elif theirs is not None and not isinstance(ours, int):
            unproven[axis] = theirs
        elif theirs not in (None, ours):
            raise ValueError(refusal)
    if not unproven:
        return x
    # The port is gone once the plan is taken in, so a reshape checks these axes when it runs.
    return shapes.reshape(x, [unproven.get(axis, x.extent(axis)) for axis in range(x.ndim)])


def inline(graph: Graph, plan: Plan, inputs: Sequence[Operand | None]) -> list[Node]:
    signature = plan.signature
    named: dict[str, Dim] = {}
    names = []
    ports = (*signature.inputs, *signature.optional_inputs)
    for index, (x, port) in enumerate(zip(inputs, ports, strict=False)):
        if x is None:
            names.append("")
            continue
        node = x if isinstance(x, Node) and not x.weak else _number(graph, x, port)
        names.append(_checked(node, port, index, named).name)
    outputs = []
    for port in signature.outputs:
        if port.dtype is None or port.shape is None:
            raise TypeError(
                f"the plan {signature.name!r} does not declare the "
                f"{'dtype' if port.dtype is None else 'rank'} of its output {port.name!r}, which a "
                "trace needs; declare it, or take the plan in with PlanBuilder.call"
            )
        # A name that no input has means nothing outside its plan.
        shape = tuple(named.get(dim) if isinstance(dim, str) else dim for dim in port.shape)
        outputs.append(Node(graph, graph.new_name(), port.dtype.name, shape))
    graph.builder.call(plan, names, [node.name for node in outputs])
    return outputs
