"""Operations that rearrange elements: reshapes, transposes, indexing and joins."""

import functools
import math
import operator
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from . import dtypes
from .graph import Dim, Node, Operand, as_node, dtype_of, graph_of, result_type

_LAST = 2**63 - 1


def count(x: Node, axes: Iterable[int]) -> Node | int:
    """The product of some extents."""
    extents = [x.extent(axis) for axis in axes]
    result: Node | int = math.prod(extent for extent in extents if isinstance(extent, int))
    for extent in extents:
        if isinstance(extent, Node):
            result = extent if result == 1 else replace(extent.op("Mul", result), weak=True)
    return result


def _vector(x: Node, entries: Sequence[Node | int]) -> Node:
    if all(isinstance(entry, int) for entry in entries):
        return x.graph.integers(entry for entry in entries if isinstance(entry, int))
    for entry in entries:
        if isinstance(entry, Node) and (entry.shape or dtypes.category(entry.dtype) != 1):
            raise TypeError(f"an extent is {entry.dtype}{list(entry.shape)}, not an integer")
    return concatenate([expand_dims(as_node(x.graph, entry, "int64"), 0) for entry in entries], 0)


def reshape(x: Node, target: Sequence[Node | int]) -> Node:
    wanted = [dim.extent_of if isinstance(dim, Node) else dim for dim in target]
    refusal = ValueError(f"the shape {x.shape} cannot be reshaped to {tuple(wanted)}")
    fixed = [dim for dim in wanted if isinstance(dim, int) and dim != -1]
    if wanted.count(-1) > 1 or min(fixed, default=0) < 0 or (-1 in wanted and 0 in fixed):
        raise refusal
    have, need = math.prod(dim for dim in x.shape if isinstance(dim, int)), math.prod(fixed)
    ours = [dim for dim in x.shape if not isinstance(dim, int)]
    theirs = [dim for dim in wanted if not isinstance(dim, int)]
    for dim in list(theirs):
        if dim is not None and dim in ours:
            ours.remove(dim)
            theirs.remove(dim)
    missing: Dim = None
    if not ours and not theirs:
        if have % need if -1 in wanted else have != need:
            raise refusal
        missing = have // need if need else None
    elif len(ours) == 1 and not theirs and have == need:
        missing = ours[0]
    shape = tuple(missing if dim == -1 else dim for dim in wanted)
    return x.op("Reshape", _vector(x, target), shape=shape, allowzero=1)


def expand(x: Node, target: Sequence[Node | int]) -> Node:
    """A scalar, repeated to a shape."""
    shape = tuple(dim.extent_of if isinstance(dim, Node) else dim for dim in target)
    if any(isinstance(dim, int) and dim < 0 for dim in shape):
        raise ValueError(f"the shape is {shape}; extents must be at least 0")
    return x.op("Expand", _vector(x, target), shape=shape)


def transpose(x: Node, axes: Sequence[int] | None) -> Node:
    order = x.axes(axes) if axes is not None else list(reversed(range(x.ndim)))
    if len(order) != x.ndim:
        raise ValueError(f"the axes {axes} do not match the shape {x.shape}")
    if order == sorted(order):
        return x
    return x.op("Transpose", shape=tuple(x.shape[axis] for axis in order), perm=order)


def expand_dims(x: Node, axis: int | Sequence[int]) -> Node:
    axes = x.axes(axis, added=len(axis) if isinstance(axis, Sequence) else 1)
    shape = list(x.shape)
    for at in sorted(axes):
        shape.insert(at, 1)
    return x.op("Unsqueeze", x.graph.integers(axes), shape=tuple(shape)) if axes else x


def squeeze(x: Node, axis: int | Sequence[int] | None) -> Node:
    if axis is None:
        if not all(isinstance(dim, int) for dim in x.shape):
            raise ValueError(f"the shape {x.shape} is dynamic, so squeeze needs an axis")
        axis = [at for at, dim in enumerate(x.shape) if dim == 1]
    axes = x.axes(axis)
    if any(isinstance(x.shape[at], int) and x.shape[at] != 1 for at in axes):
        raise ValueError(f"axis {axis} of the shape {x.shape} is not 1, and cannot be squeezed")
    shape = tuple(dim for at, dim in enumerate(x.shape) if at not in axes)
    return x.op("Squeeze", x.graph.integers(axes), shape=shape) if axes else x


def concatenate(parts: Sequence[Operand], axis: int) -> Node:
    graph = graph_of(*parts)
    nodes = [as_node(graph, part) for part in parts]
    dtype = nodes[0].dtype if len(set(map(dtype_of, nodes))) == 1 else result_type(*nodes)
    first, *others = (node.cast(dtype) for node in nodes)
    at, shapes = first.axis(axis), [node.shape for node in nodes]
    refusal = ValueError(f"the shapes {shapes} cannot be joined along axis {axis}")
    if len(set(map(len, shapes))) > 1:
        raise refusal
    shape: list[Dim] = []
    for index, dims in enumerate(zip(*shapes, strict=True)):
        fixed = [dim for dim in dims if isinstance(dim, int)]
        if index == at:
            shape.append(sum(fixed) if len(fixed) == len(dims) else None)
        elif len(set(fixed)) > 1:
            raise refusal
        else:
            shape.append(fixed[0] if fixed else dims[0])
    return first.op("Concat", *others, shape=tuple(shape), axis=at)


def _indices(x: Node, indices: Operand, axis: int) -> Node:
    dim = x.shape[axis]
    if dtypes.category(dtype_of(indices)) != 1:
        raise TypeError(
            f"an index is {dtype_of(indices)}, not an integer; for a mask, use numpy.where"
        )
    if isinstance(indices, int) and isinstance(dim, int) and not -dim <= indices < dim:
        raise IndexError(f"index {indices} is out of bounds for axis {axis} with size {dim}")
    return as_node(x.graph, indices, "int64")


def take(x: Node, indices: Operand, axis: int) -> Node:
    axis = x.axis(axis)
    found = _indices(x, indices, axis)
    shape = (*x.shape[:axis], *found.shape, *x.shape[axis + 1 :])
    return x.op("Gather", found, shape=shape, axis=axis)


def _take_points(x: Node, indices: dict[int, Operand], at: int) -> Node:
    """Indexes several axes by arrays that broadcast. Their shape comes after `at` other axes."""
    found = [_indices(x, entry, axis) for axis, entry in indices.items()]
    try:
        together = functools.reduce(lambda a, b: a.op("Add", b), found)
    except ValueError:
        shapes = " and ".join(str(node.shape) for node in found)
        raise IndexError(f"indices of the shapes {shapes} do not broadcast") from None
    zeros = together.op("Sub", together)
    points = concatenate([expand_dims(node.op("Add", zeros), -1) for node in found], -1)
    x = transpose(x, [*indices, *(axis for axis in range(x.ndim) if axis not in indices)])
    x = x.op("GatherND", points, shape=(*zeros.shape, *x.shape[len(found) :]))
    others = range(zeros.ndim, x.ndim)
    return transpose(x, [*others[:at], *range(zeros.ndim), *others[at:]])


def take_along_axis(x: Node, indices: Node, axis: int | None) -> Node:
    if axis is None:
        x, axis = reshape(x, [-1]), 0
    along = x.axis(axis)
    if indices.ndim != x.ndim:
        raise ValueError(f"the indices {indices.shape} and the array {x.shape} differ in rank")

    def positions(at: int) -> Node:
        extent = as_node(x.graph, x.extent(at), "int64")
        every = x.graph.number(0, "int64").op("Range", extent, 1, shape=(x.shape[at],))
        return expand_dims(every, [other for other in range(x.ndim) if other != at])

    return _take_points(
        x, {at: indices if at == along else positions(at) for at in range(x.ndim)}, 0
    )


def _slice(x: Node, axis: int, entry: "slice[Any, Any, Any]") -> Node:
    start, stop, step = (
        None if bound is None else max(-_LAST, min(operator.index(bound), _LAST))
        for bound in (entry.start, entry.stop, entry.step)
    )
    if step == 0:
        raise ValueError("a slice's step cannot be zero")

    def cut(x: Node, bounds: tuple[int, int, int], dim: Dim) -> Node:
        arguments = (x.graph.integers([value]) for value in (*bounds[:2], axis, bounds[2]))
        return x.op("Slice", *arguments, shape=(*x.shape[:axis], dim, *x.shape[axis + 1 :]))

    dim, step = x.shape[axis], step or 1
    if step < 0:
        # ONNX clamps the bounds of a backward slice unlike Python, so flip and go forward.
        x = cut(x, (-1, -_LAST, -1), dim)
        start, stop, step = (
            None if start is None else ~start,
            None if stop is None else ~stop,
            -step,
        )
    if not start and stop is None and step == 1:
        return x
    extent = len(range(dim)[start:stop:step]) if isinstance(dim, int) else None
    return cut(x, (start or 0, _LAST if stop is None else stop, step), extent)


def index(x: Node, key: Sequence[Any]) -> Node:
    """Integers, arrays of them, slices, None and an ellipsis."""
    places = [at for at, entry in enumerate(key) if isinstance(entry, Node | int)]
    # Beside an array, an integer counts as one too.
    jointly = len(places) > 1 and any(isinstance(entry, Node) and entry.shape for entry in key)
    points: dict[int, Operand] = {}
    spare = x.ndim - sum(entry is not None and entry is not ... for entry in key)
    if spare < 0 or sum(entry is ... for entry in key) > 1:
        raise IndexError(f"too many indices for the shape {x.shape}")
    axis = 0
    for entry in key:
        if entry is ...:
            axis += spare
        elif entry is None:
            x, axis = expand_dims(x, axis), axis + 1
        elif isinstance(entry, slice):
            x, axis = _slice(x, axis, entry), axis + 1
        elif jointly:
            points[axis], axis = entry, axis + 1
        else:
            x, axis = take(x, entry, axis), axis + (entry.ndim if isinstance(entry, Node) else 0)
    if not points:
        return x
    # NumPy leaves the indices' axes in their place if nothing parts them, and else puts them first.
    adjacent = places[-1] - places[0] == len(places) - 1
    return _take_points(x, points, min(points) if adjacent else 0)
