"""The arguments that datasets and ops have in common."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, TypeAlias, TypeVar

import tensorflow as tf

from ..store import Store

StoreLike: TypeAlias = Store | str | PathLike[str]
# A TensorSpec, a dtype for a tensor of any shape, or a mapping of those for a bundle.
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


def unflatten(members: Sequence[str], values: Sequence[_T]) -> _T | dict[str, _T]:
    """The reverse of `flatten`."""
    return dict(zip(members, values, strict=True)) if members else values[0]


def flatten_spec(spec: SpecLike) -> tuple[list[str], list[tf.TensorSpec]]:
    """As `flatten`, with a TensorSpec for each value."""
    members, specs = flatten(spec)
    return members, [s if isinstance(s, tf.TensorSpec) else tf.TensorSpec(None, s) for s in specs]
