"""Random draws: the plan's own, which differ on each call, and NumPy's, which would not."""

import contextlib
import importlib
import pickle
import sys
import warnings
from collections.abc import Iterator, Sequence

from . import dtypes, shapes
from .graph import Node, Operand, as_node, broadcast


def draw(
    kind: str, like: Node, size: Sequence[Node | int] | None, first: Operand, second: Operand
) -> Node:
    """A "Uniform" between two bounds, or a "Normal" of a mean and a standard deviation."""
    if kind == "Normal" and not isinstance(second, Node) and second < 0:
        raise ValueError(f"scale is {second}; expected at least 0")
    dtype = like.dtype if like.dtype in dtypes.FLOATS else "float64"
    working = dtypes.working(dtype)
    if size is not None:
        like = shapes.expand(like.graph.number(0, working), size)
    start, spread = (as_node(like.graph, x, working) for x in (first, second))
    # Elements that shared a draw would not be independent, so a parameter may not widen the shape.
    shape = broadcast(like.shape, start.shape, spread.shape)
    if len(shape) > like.ndim or any(
        ours == 1 and dim != 1 for ours, dim in zip(like.shape, shape, strict=True)
    ):
        raise ValueError(f"the parameters have the shape {shape}, but the draw has {like.shape}")
    if kind == "Uniform":
        spread = spread.op("Sub", start)
    # With no seed here, the core gives it one each time that the plan is loaded.
    unit = like.cast(working).op(f"Random{kind}Like")
    return unit.op("Mul", spread).op("Add", start, shape=like.shape).cast(dtype)


def _numpy_states(function: object) -> list[bytes]:
    """Those of the global generator, and of any among the function's globals and closure."""
    random = importlib.import_module("numpy.random")
    seen = list(getattr(function, "__globals__", {}).values())
    for cell in getattr(function, "__closure__", None) or ():
        with contextlib.suppress(ValueError):  # The cell is still empty.
            seen.append(cell.cell_contents)
    states = [random.get_state(legacy=False)]
    states += [x.get_state(legacy=False) for x in seen if type(x) is random.RandomState]
    states += [x.bit_generator.state for x in seen if type(x) is random.Generator]
    return [pickle.dumps(state) for state in states]


@contextlib.contextmanager
def warning_of_constants(function: object) -> Iterator[None]:
    """Warns if NumPy draws meanwhile, which shows in the state of its generators."""
    before = _numpy_states(function) if sys.modules.get("numpy") else None
    yield
    if before is not None and before != _numpy_states(function):
        warnings.warn(
            "numpy.random drew during the trace, so the plan has that draw as a constant; for a "
            "new one on each call, use a placeholder's random_uniform() or random_normal()",
            RuntimeWarning,
            stacklevel=5,
        )
