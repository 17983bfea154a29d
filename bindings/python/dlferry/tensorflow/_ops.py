"""The custom ops, which get and put inside a graph without calling Python."""

from __future__ import annotations

import functools
import math
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow as tf

from ..store import Store
from ._arguments import WAIT_STEP, SpecLike, StoreLike, flatten, flatten_spec, seconds, unflatten

_FOREVER = -1


@functools.cache
def _library() -> Any:
    folder = os.environ.get("DLFERRY_TENSORFLOW_OPS") or Path(__file__).parent
    path = Path(folder, f"dlferry_ops-{tf.__version__}.so").absolute()
    if not path.is_file():
        raise FileNotFoundError(
            f"the ops for TensorFlow {tf.__version__} are not at {path}; build them with `make "
            "tensorflow TF_PYTHON=python3`, and set DLFERRY_TENSORFLOW_OPS to their folder"
        )
    library = tf.load_op_library(str(path))
    tf.no_gradient("DlferryGet")
    return library


def _milliseconds(timeout: float) -> tf.Tensor:
    return tf.constant(math.ceil(timeout * 1000) if timeout < 1e15 else _FOREVER, tf.int64)


def _wait(call: Callable[[tf.Tensor], Any], timeout: float) -> Any:
    """Runs `call(timeout_ms)`. Eagerly, it returns to Python often enough to answer Ctrl-C."""
    if timeout <= WAIT_STEP or not tf.executing_eagerly():
        return call(_milliseconds(timeout))
    start = now = time.monotonic()
    while True:
        before, step = now, min(timeout - (now - start), WAIT_STEP)
        try:
            return call(_milliseconds(step))
        except (tf.errors.DeadlineExceededError, tf.errors.ResourceExhaustedError) as error:
            now = time.monotonic()
            # It did not wait, so waiting will not help: the object is larger than the store.
            if now - before < step:
                raise
            if now - start >= timeout:
                message = f"{error.message}, after {timeout:g} s in all"
                raise type(error)(error.node_def, error.op, message) from None


class Ops:
    """A store's get, take and put as TensorFlow ops, for eager code, `tf.function` and `tf.data`.

    It is a client of its own, until it and the functions and datasets that use it are dropped.
    A key is a string or a scalar string tensor. A failure is a `tf.errors.OpError`.
    """

    __module__ = "dlferry.tensorflow"

    def __init__(self, store: StoreLike) -> None:
        name = store.name if isinstance(store, Store) else os.fspath(store)
        with tf.init_scope():
            self._handle = _library().dlferry_open(name)

    def get(
        self,
        key: str | tf.Tensor,
        spec: SpecLike,
        *,
        timeout: float | None = 0,
        readonly: bool = False,
    ) -> Any:
        """The tensor under a key, or the bundle members that `spec` names, in its structure.

        As with `Store.get`, it is copy-on-write, and `readonly=True` is the faster path.
        """
        return self._get(key, spec, timeout, readonly=readonly)[1]

    def take(
        self,
        key: str | tf.Tensor,
        spec: SpecLike,
        *,
        timeout: float | None = 0,
        readonly: bool = False,
    ) -> Any:
        """As `get`, and removes the object if it fits `spec`."""
        return self._get(key, spec, timeout, take=True, readonly=readonly)[1]

    def take_oldest(
        self,
        prefix: str | tf.Tensor,
        spec: SpecLike,
        *,
        timeout: float | None = 0,
        readonly: bool = False,
    ) -> tuple[tf.Tensor, Any]:
        """Takes the oldest object whose key starts with `prefix`, and gives its key and value."""
        return self._get(prefix, spec, timeout, take_oldest=True, readonly=readonly)

    def put(
        self,
        key: str | tf.Tensor,
        value: Any,
        *,
        replace: bool = False,
        evictable: bool = False,
        timeout: float | None = 0,
    ) -> None:
        """Copies a tensor into the store, or a mapping of names to tensors as one bundle."""
        members, values = flatten(value)
        put = functools.partial(
            _library().dlferry_put,
            self._handle,
            key,
            values=[tf.convert_to_tensor(each) for each in values],
            members=members,
            replace=replace,
            evictable=evictable,
        )
        _wait(put, seconds(timeout))

    def _get(
        self, key: str | tf.Tensor, spec: SpecLike, timeout: float | None, **flags: bool
    ) -> tuple[tf.Tensor, Any]:
        members, specs = flatten_spec(spec)
        get = functools.partial(
            _library().dlferry_get,
            self._handle,
            key,
            dtypes=[each.dtype for each in specs],
            shapes=[each.shape for each in specs],
            members=members,
            **flags,
        )
        found, values = _wait(get, seconds(timeout))
        return found, unflatten(spec, iter(values))
