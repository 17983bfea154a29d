"""The arguments that datasets and ops have in common."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from os import PathLike
from typing import Any, TypeAlias, TypeVar

import tensorflow as tf

from ..store import Store

StoreLike: TypeAlias = Store | str | PathLike[str]
# A TensorSpec, a dtype for a tensor of any shape, or for a bundle, mappings and tuples of those.
SpecLike: TypeAlias = Any

_T = TypeVar("_T")

# TensorFlow neither runs signal handlers during an eager op nor tells Python code of a cancel, so
# there a long wait is made of waits this long.
WAIT_STEP = 0.05


def seconds(timeout: float | None) -> float:
    """A timeout, with infinity for no limit."""
    if timeout is None:
        return math.inf
    if not timeout >= 0:
        raise ValueError(f"timeout is {timeout}; it must be at least 0, or None for no limit")
    return float(timeout)


def flatten(value: _T | Mapping[str, _T]) -> tuple[list[str], list[_T]]:
    """A bundle's names and values, or no names and the one value."""
    if not isinstance(value, Mapping):
        return [], [value]
    if not value:
        raise ValueError("a bundle needs at least one member")
    return list(value), list(value.values())


def _leaves(spec: SpecLike, path: tuple[object, ...]) -> Iterator[tuple[str, SpecLike]]:
    if not isinstance(spec, Mapping | tuple | list):
        yield ".".join(map(str, path)), spec
        return
    for step, inner in spec.items() if isinstance(spec, Mapping) else enumerate(spec):
        yield from _leaves(inner, (*path, step))


def flatten_spec(spec: SpecLike) -> tuple[list[str], list[tf.TensorSpec]]:
    """As `flatten`, with a TensorSpec for each leaf, under the dotted path that a tree gives it."""
    leaves = list(_leaves(spec, ()))
    if not leaves:
        raise ValueError("a bundle needs at least one member")
    members = [path for path, _ in leaves] if isinstance(spec, Mapping | tuple | list) else []
    return members, [
        s if isinstance(s, tf.TensorSpec) else tf.TensorSpec(None, s) for _, s in leaves
    ]


def unflatten(spec: SpecLike, values: Iterator[Any]) -> Any:
    """The values in the structure of `spec`. A list becomes a tuple, as tf.data needs."""
    if isinstance(spec, Mapping):
        return {name: unflatten(inner, values) for name, inner in spec.items()}
    if isinstance(spec, tuple | list):
        return getattr(spec, "_make", tuple)([unflatten(inner, values) for inner in spec])
    return next(values)
