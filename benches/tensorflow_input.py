"""Ways of feeding TensorFlow with batches of images, and where dlferry's time goes.

Every byte of each batch is summed, and the sum is checked. The ways take turns, a pass each.
"""

import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

import dlferry
from dlferry.tensorflow import Ops, dataset, queue

SHAPE = (64, 224, 224, 3)
# Together, several times the size of a processor's cache.
BATCHES = 24
ROUNDS = 5
TARGET = 10
SPEC = tf.TensorSpec(SHAPE, tf.uint8)
AUTOTUNE = tf.data.AUTOTUNE

Source = Callable[[], Iterable[Any]]


def checksum(batch: tf.Tensor) -> tf.Tensor:
    """Sums words, because a sum of single bytes would be slower than any way of loading them."""
    return tf.reduce_sum(tf.bitcast(tf.reshape(batch, [-1, 8]), tf.int64))


def start_producer(data: Any, send: Callable[[int, Any], None]) -> Callable[[], None]:
    """Forks a process that sends all the batches each time that the result is called."""
    context = multiprocessing.get_context("fork")
    request = context.Semaphore(0)

    def serve() -> None:
        while request.acquire():
            for index, batch in enumerate(data):
                send(index, batch)

    context.Process(target=serve, daemon=True).start()
    return request.release


def live_sources(data: Any, store: dlferry.Store) -> dict[str, Source]:
    """Another process sends each batch during the pass. This forks, so it comes first."""
    pipe = multiprocessing.get_context("fork").Queue(4)
    to_pipe = start_producer(data, lambda _, batch: pipe.put(batch))
    to_store = start_producer(data, lambda at, batch: store.put(str(at), batch, timeout=None))
    piped = generated(lambda _: pipe.get())
    queued = queue(store, "", SPEC).take(BATCHES)
    viewed = queue(store, "", SPEC, readonly=True).take(BATCHES)

    def after(request: Callable[[], None], elements: Any) -> Source:
        def source() -> Any:
            iterator = iter(elements)
            request()
            return iterator

        return source

    return {
        "queue, readonly, with a live producer": after(to_store, viewed),
        "queue, with a live producer": after(to_store, queued),
        "multiprocessing.Queue, with a live producer": after(to_pipe, piped),
    }


def generated(load: Callable[[int], Any]) -> Any:
    elements = tf.data.Dataset.from_generator(
        lambda: map(load, range(BATCHES)), output_signature=SPEC
    )
    return elements.prefetch(AUTOTUNE)


def tfrecords(data: Any, folder: Path) -> dict[str, Any]:
    """The usual Example for each image, and two forms with no protobuf to parse."""

    def written(name: str, records: Iterable[bytes]) -> Any:
        with tf.io.TFRecordWriter(str(folder / name)) as writer:
            for record in records:
                writer.write(record)
        return tf.data.TFRecordDataset(str(folder / name))

    def example(image: Any) -> Any:
        feature = tf.train.Feature(bytes_list=tf.train.BytesList(value=[image.tobytes()]))
        features = tf.train.Features(feature={"image": feature})
        return tf.train.Example(features=features).SerializeToString()

    def decode(raw: tf.Tensor) -> tf.Tensor:
        return tf.reshape(tf.io.decode_raw(raw, tf.uint8), SHAPE)

    def parse(examples: tf.Tensor) -> tf.Tensor:
        features = {"image": tf.io.FixedLenFeature([], tf.string)}
        return decode(tf.io.parse_example(examples, features)["image"])

    images = data.reshape(-1, *SHAPE[1:])
    examples = written("examples", map(example, images)).batch(SHAPE[0])
    raw_images = written("images", (image.tobytes() for image in images)).batch(SHAPE[0])
    raw_batches = written("batches", (batch.tobytes() for batch in data))
    forms = {
        "TFRecord, an Example for each image": (examples, parse),
        "TFRecord, raw bytes for each image": (raw_images, decode),
        "TFRecord, raw bytes for each batch": (raw_batches, decode),
    }
    return {
        name: records.map(function, AUTOTUNE).prefetch(AUTOTUNE)
        for name, (records, function) in forms.items()
    }


def stored_sources(data: Any, store: dlferry.Store, folder: Path) -> dict[str, Any]:
    """The batches are there before the pass: in the store, in memory or in the page cache."""
    for index, batch in enumerate(data):
        store.put(str(index), batch)
        np.save(folder / f"{index}.npy", batch)
    ops, keys = Ops(store), tf.data.Dataset.from_tensor_slices(store.keys())
    return {
        "dataset, readonly": dataset(store, store.keys(), SPEC, readonly=True),
        "Ops.get": keys.map(lambda key: ops.get(key, SPEC)),
        "dataset": dataset(store, store.keys(), SPEC),
        "from_tensor_slices": tf.data.Dataset.from_tensor_slices(data),
        "np.load": generated(lambda index: np.load(folder / f"{index}.npy")),
        "np.load, mmap_mode": generated(lambda index: np.load(folder / f"{index}.npy", "r")),
        "Store.get in a generator": generated(lambda index: store.get(str(index)).to_numpy()),
        **tfrecords(data, folder),
    }


def constant(elements: Iterable[Any]) -> Source:
    return lambda: elements


def measure(sources: dict[str, Source], expected: int | None) -> dict[str, float]:
    """The median seconds for each batch. With nothing `expected`, the batches are not read."""
    read = tf.function(checksum, input_signature=[SPEC]).get_concrete_function()
    times: dict[str, list[float]] = {name: [] for name in sources}
    for _ in range(1 + ROUNDS):
        for name, source in sources.items():
            # Making an iterator takes milliseconds, once for each epoch, and fetches nothing.
            batches = iter(source())
            start, total = time.perf_counter(), 0
            for batch in batches:
                if expected is not None:
                    total += int(read(batch))
            times[name].append((time.perf_counter() - start) / BATCHES)
            if expected is not None and (total - expected) % 2**64:
                raise RuntimeError(f"{name} gave other bytes than were put")
    return {name: statistics.median(passes[1:]) for name, passes in times.items()}


def profile(store: dlferry.Store, stored: dict[str, Any], expected: int) -> None:
    keys = store.keys()

    def mapped() -> Iterable[Any]:
        return (store.get(key).to_tensorflow() for key in keys)

    ops = Ops(store)
    resident = constant([ops.get(key, SPEC, readonly=True) for key in keys])
    unread: dict[str, Source] = {
        "Store.get": lambda: map(store.get, keys),
        "Store.get and to_tensorflow": mapped,
        "tf.data over the keys alone": constant(tf.data.Dataset.from_tensor_slices(keys)),
        **{name: constant(stored[name]) for name in ("dataset, readonly", "Ops.get", "dataset")},
    }
    read = {"mapped already": resident, "get, map copy-on-write, unmap": mapped}
    print("\nMicroseconds for each batch")
    for name, seconds in measure(unread, None).items():
        print(f"  {'not read: ' + name:48}{seconds * 1e6:8.0f}")
    for name, seconds in measure(read, expected).items():
        print(f"  {'read: ' + name:48}{seconds * 1e6:8.0f}")


def main() -> None:
    data = np.random.default_rng(0).integers(0, 256, (BATCHES, *SHAPE), np.uint8)
    expected = int(data.reshape(-1).view(np.uint64).sum())
    with (
        dlferry.Store(capacity=2 * data.nbytes) as store,
        dlferry.Store(capacity=data[0].nbytes * 9 // 2) as small,
        tempfile.TemporaryDirectory() as folder,
    ):
        live = live_sources(data, small)
        stored = stored_sources(data, store, Path(folder))
        times = measure({name: constant(each) for name, each in stored.items()} | live, expected)
        records = [seconds for name, seconds in times.items() if name.startswith("TFRecord")]
        print(f"{'':46}{'batches/s':>10}  times each form of TFRecord (target {TARGET})")
        for name, seconds in times.items():
            ratios = "".join(f"{record / seconds:8.1f}" for record in records)
            print(f"{name:46}{1 / seconds:10.0f}{ratios}")
        profile(store, stored, expected)


if __name__ == "__main__":
    main()
