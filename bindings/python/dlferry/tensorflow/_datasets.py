"""Datasets that need no compiler: Python fetches each object, and DLPack hands it over.

Objects are mapped copy-on-write, because TensorFlow treats a slice of a DLPack tensor as its own
memory and may compute into it. Only the custom ops can prevent that, so `readonly` goes through
them. `Dataset.from_generator` is not used for the tensors, because it defers their release, which
would hold back a producer that waits for room.
"""

from __future__ import annotations

import functools
import itertools
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

import tensorflow as tf

from .._bundle import Bundle
from .._frameworks import to_tensorflow
from .._native.tensor import Tensor, empty
from ..store import Store
from ._arguments import WAIT_STEP, SpecLike, StoreLike, flatten_spec, seconds, unflatten
from ._ops import Ops

_ONE_KEY = tf.TensorSpec([], tf.string)


def dataset(
    store: StoreLike,
    keys: Iterable[str] | Callable[[], Iterable[str]] | tf.data.Dataset,
    spec: SpecLike | None = None,
    *,
    take: bool = False,
    timeout: float | None = 0,
    readonly: bool = False,
) -> tf.data.Dataset:
    """The objects under `keys`, in order: each a tensor, or for a bundle a dict or a tuple.

    `keys` may be a function, which is called for each pass. An iterator is read only once, so a
    pass that finds it used up is an error.

    Without a `spec`, the first object is looked at now, and the others must match it in all but
    their first extent. `take` removes each object as it is read. `timeout` limits the wait for
    each, in seconds. `readonly=True` is faster, and needs the custom ops.
    """
    client = store if isinstance(store, Store) else Store(store)
    limit = seconds(timeout)
    if isinstance(keys, str | bytes):
        raise TypeError(f"keys is one string; pass [{keys!r}]")
    # A queue's end may cut short only those keys whose number is not known.
    ends = not isinstance(keys, Collection | tf.data.Dataset)
    once = _Once(keys, peek=spec is None) if isinstance(keys, Iterator) else None
    names, first = (_generated(once.keys), once.first) if once else _key_dataset(keys, spec is None)
    if spec is None:
        if first is None:
            raise ValueError("there are no keys to infer the elements' type from; pass spec")
        spec = _spec_of(client.get(first, timeout=timeout, readonly=True))
    if readonly:
        ops = Ops(client)
        op = ops.take if take else ops.get
        get = functools.partial(op, spec=spec, timeout=timeout, readonly=True)
        return _map(names, lambda key: get(key), takes=take, ends=ends, once=once)
    reader = _Reader(spec, limit, ends=ends)

    def fetch(key: str, wait: float) -> list[tf.Tensor]:
        if not take:
            return reader.convert(key, client.get(key, timeout=wait))
        # Looking first leaves an object that does not fit the spec in the store.
        reader.check(key, client.get(key, timeout=wait, readonly=True))
        return reader.convert(key, client.take(key, timeout=wait))

    return _map(names, reader.element_function(fetch), takes=take, ends=ends, once=once)


def queue(
    store: StoreLike,
    prefix: str,
    spec: SpecLike,
    *,
    timeout: float | None = None,
    readonly: bool = False,
) -> tf.data.Dataset:
    """The dataset that keeps taking the oldest object whose key starts with `prefix`.

    It finishes when the queue has ended and is empty. `timeout` limits the wait for each object, in
    seconds. `readonly=True` is faster, and needs the custom ops.
    """
    prefixes = tf.data.Dataset.from_tensors(prefix).repeat()
    if readonly:
        take = functools.partial(Ops(store).take_oldest, timeout=timeout, readonly=True)
        return _map(prefixes, lambda prefix: take(prefix, spec)[1], takes=True, ends=True)
    client = store if isinstance(store, Store) else Store(store)
    reader = _Reader(spec, seconds(timeout), ends=True)

    def fetch(prefix: str, wait: float) -> list[tf.Tensor]:
        return reader.convert(*client.take_oldest(prefix, timeout=wait))

    return _map(prefixes, reader.element_function(fetch), takes=True, ends=True)


def _map(
    keys: tf.data.Dataset,
    element: Callable[[tf.Tensor], Any],
    takes: bool,
    ends: bool,
    once: _Once | None = None,
) -> tf.data.Dataset:
    """Each key's element. If it `ends`, an OutOfRange from `element` finishes the dataset."""
    # Only the old `map` allows that. The new one promises an element for each key.
    kind: Any = tf.compat.v1.data.Dataset if ends else tf.data.Dataset
    elements = kind.map(keys, tf.autograph.experimental.do_not_convert(element))
    options = tf.data.Options()
    if takes:
        # What is taken ahead of time is lost if the consumer stops.
        options.experimental_optimization.inject_prefetch = False
        options.experimental_optimization.map_parallelization = False
    # Called so, this also makes an old dataset a new one.
    elements = tf.data.Dataset.with_options(elements, options)
    return (
        elements.concatenate(_generated(once.finish, elements.element_spec)) if once else elements
    )


def _generated(source: Callable[[], Iterable[Any]], spec: SpecLike = _ONE_KEY) -> tf.data.Dataset:
    return tf.data.Dataset.from_generator(source, output_signature=spec)


class _Once:
    """Keys from an iterator. A pass goes on where the last one stopped, unless that was the end."""

    def __init__(self, keys: Iterator[str], peek: bool) -> None:
        seen = list(itertools.islice(keys, int(peek)))
        self.first = seen[0] if seen else None
        self._rest = itertools.chain(seen, keys)
        self._started = self._finished = False

    def keys(self) -> Iterator[str]:
        head = [] if self._finished else list(itertools.islice(self._rest, 1))
        if self._started and not head:
            raise ValueError(
                "the keys are an iterator that an earlier pass used up, so this one would be "
                "empty; pass a list of keys, or the function that makes the iterator"
            )
        self._started = True
        return itertools.chain(head, self._rest)

    def finish(self) -> Iterator[Any]:
        """It follows the last element, since a queue can end before the keys do."""
        self._finished = True
        yield from ()


def _key_dataset(keys: Any, peek: bool) -> tuple[tf.data.Dataset, str | None]:
    """Keys that start again on each pass, as a dataset, and the first of them if `peek`."""
    if isinstance(keys, tf.data.Dataset):
        if not _ONE_KEY.is_compatible_with(keys.element_spec):
            raise TypeError(f"each element of keys must be one string, not {keys.element_spec}")
        first = next(keys.as_numpy_iterator(), None) if peek else None
        return keys, None if first is None else first.decode()
    if isinstance(keys, Collection):
        listed = list(keys)
        names = tf.data.Dataset.from_tensor_slices(tf.constant(listed, tf.string))
        return names, listed[0] if listed else None
    source = keys if callable(keys) and not isinstance(keys, Iterable) else lambda: keys
    return _generated(source), next(itertools.islice(source(), int(peek)), None)


def _is_tuple_of_tensors(tree: object) -> bool:
    return isinstance(tree, tuple) and all(isinstance(item, Tensor) for item in tree)


def _spec_of(value: Tensor | Bundle) -> SpecLike:
    if isinstance(value, Mapping):
        if value and _is_tuple_of_tensors(tree := value.unpack()):
            return tuple(map(_spec_of, tree))
        return {name: _spec_of(member) for name, member in value.items()}
    shape = [None, *value.shape[1:]] if value.ndim else []
    return tf.TensorSpec(shape, value.dtype.name)


class _Reader:
    """Turns objects into the elements that a spec describes."""

    def __init__(self, spec: SpecLike, timeout: float, ends: bool) -> None:
        self._members, self._specs = flatten_spec(spec)
        self._structure = spec
        self._timeout = timeout
        self._ends = ends

    def check(self, key: str, value: Tensor | Bundle) -> list[Tensor]:
        """The tensors that the spec asks for, if they fit it."""
        if isinstance(value, Tensor):
            if self._members:
                raise ValueError(f"{key!r} is a tensor, not a bundle")
            named = [(repr(key), value)]
        elif not self._members:
            raise ValueError(f"{key!r} is a bundle, not a tensor")
        elif missing := [name for name in self._members if name not in value]:
            raise ValueError(f"{key!r} has no member {missing[0]!r}")
        else:
            named = [(f"member {name!r} of {key!r}", value[name]) for name in self._members]
        for (what, tensor), spec in zip(named, self._specs, strict=True):
            if tensor.dtype.name != spec.dtype.name:
                raise ValueError(f"{what} holds {tensor.dtype}, not {spec.dtype.name}")
            if not spec.shape.is_compatible_with(tensor.shape):
                raise ValueError(f"{what} has shape {tensor.shape}, not {spec.shape} as in spec")
        return [tensor for _, tensor in named]

    def convert(self, key: str, value: Tensor | Bundle) -> list[tf.Tensor]:
        """As `check`, for TensorFlow."""
        return [to_tensorflow(tensor) for tensor in self.check(key, value)]

    def element_function(
        self, fetch: Callable[[str, float], list[tf.Tensor]]
    ) -> Callable[[tf.Tensor], Any]:
        """Makes `fetch(key, seconds to wait)` a function that a dataset can map over its keys."""
        with tf.init_scope():
            found = tf.constant(-1, tf.float64)
        dtypes = [spec.dtype for spec in self._specs]

        def attempt(key: tf.Tensor, waited: tf.Tensor) -> list[Any]:
            """The time waited so far, which is -1 once the object is found, and its tensors."""
            before = float(waited)
            left = self._timeout - before
            start = time.monotonic()
            try:
                return [found, *fetch(key.numpy().decode(), min(left, WAIT_STEP))]
            except EOFError as error:
                if not self._ends:
                    raise
                # TensorFlow makes this an OutOfRange, which is what the custom ops give.
                raise StopIteration(str(error)) from None
            except TimeoutError as error:
                total = before + time.monotonic() - start
                if total >= self._timeout:
                    raise TimeoutError(f"{error}, after {self._timeout:g} s in all") from None
                return [total, *(to_tensorflow(empty(0, dtype.name)) for dtype in dtypes)]

        def element(key: tf.Tensor) -> Any:
            def step(waited: tf.Tensor) -> Any:
                return tf.py_function(attempt, [key, waited], [tf.float64, *dtypes])

            # A loop cannot carry the newer dtypes, except inside an Optional.
            def turn(waited: tf.Tensor, _: object = None) -> tuple[tf.Tensor, Any]:
                waited, *tensors = step(waited)
                return waited, tf.experimental.Optional.from_value(tuple(tensors))

            zero = tf.constant(0, tf.float64)
            if self._timeout <= WAIT_STEP:
                _, *tensors = step(zero)
            else:
                # TensorFlow cannot interrupt Python, but it can cancel a loop between two turns.
                _, last = tf.while_loop(lambda waited, _: waited >= 0, turn, turn(zero))
                tensors = last.get_value()
            for tensor, spec in zip(tensors, self._specs, strict=True):
                tensor.set_shape(spec.shape)
            return unflatten(self._structure, iter(tensors))

        return element
