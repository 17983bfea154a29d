"""The `@dlferry.plan` decorator: a function of arrays becomes an ONNX graph.

Each operation has NumPy's values, dtype and shape, or raises. `value` is what the function sees;
`arithmetic`, `activations`, `reductions`, `shapes`, `draws` and `calls` write operators into a
`graph`. `function` traces a whole function, and `pointers` one operation on pointers.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .._native.remote import AxesLike, Plan
    from .._native.tensor import DTypeLike, TensorLike


def plan(
    *,
    inputs: Sequence[tuple[DTypeLike, AxesLike]],
    state: Mapping[str, TensorLike] | None = None,
    tags: Iterable[str] = (),
    name: str | None = None,
) -> Callable[[Callable[..., object]], Plan]:
    """Turns a function into a Plan, by calling it once with placeholders.

    `inputs` has a (dtype, shape) pair for each parameter; a dynamic axis is a name, or None. With
    `state`, the function has one more parameter, which maps the same names to placeholders. It
    returns a value, a tuple of them, or a dict that names them.
    """

    def decorate(function: Callable[..., object]) -> Plan:
        # A program that traces nothing does not pay for importing the tracer.
        from .function import trace

        return trace(function, inputs, state, name).build(tags=tags)

    return decorate
