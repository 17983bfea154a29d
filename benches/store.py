"""The store from Python, beside memcpy and the queues of multiprocessing."""

from __future__ import annotations

import multiprocessing
import random
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import dlferry

KIB = 1 << 10
MIB = 1 << 20
# The size, the objects in a round, and the rounds.
SMALL = (4 * KIB, 1000, 10)
LARGE = [(MIB, 2, 200), (8 * MIB, 2, 30), (64 * MIB, 2, 8)]


def seconds(work: Callable[[], object]) -> float:
    """How long `work` takes."""
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def best_times(size: int, count: int, rounds: int, format_version: int = 2) -> dict[str, float]:
    """The best times for each object, in memory that this process has used before."""
    array = np.ones(size, "uint8")
    keys = [f"key/{number}" for number in range(count)]
    targets = [np.ones(size, "uint8") for _ in keys]

    def put() -> None:
        for key in keys:
            store.put(key, array)

    def get() -> None:
        for key in keys:
            store.get(key)

    def view() -> None:
        for key in keys:
            store.get(key, readonly=True)

    def remove() -> None:
        for key in keys:
            store.remove(key)

    def memcpy() -> None:
        for target in targets:
            np.copyto(target, array)

    with dlferry.Store(format_version=format_version) as store:
        best = {}
        for steps in (put, get, view, remove), (memcpy,):
            times = [[seconds(step) for step in steps] for _ in range(rounds)]
            for step, column in zip(steps, zip(*times, strict=True), strict=True):
                best[step.__name__] = min(column) / count
    return best


def small_objects() -> None:
    """Small objects by their time. The formats take turns, since a machine's speed drifts."""
    turns = [[best_times(*SMALL, format_version=version) for version in (2, 1)] for _ in range(10)]
    for label, name in ("put", "put"), ("get", "get"), ("read-only get", "view"):
        new, old = (min(each[name] for each in side) * 1e6 for side in zip(*turns, strict=True))
        print(f"4 KiB {label}: {new:.2f} us, in format 1 {old:.2f} us")


def large_puts() -> None:
    """Large objects as a share of memcpy's speed."""
    for case in LARGE:
        found = best_times(*case)
        dlferry.set_threads(1)
        alone = best_times(*case)
        dlferry.set_threads(0)
        print(
            f"{case[0] // MIB} MiB put, as a share of memcpy: "
            f"{found['memcpy'] / found['put']:.2f} (target: 0.85), "
            f"on one thread {alone['memcpy'] / alone['put']:.2f}"
        )


def random_gets() -> None:
    """Read-only gets of random keys. The stores take turns, since a machine's speed drifts."""
    stores = {count: dlferry.Store() for count in (1000, 1_000_000)}
    value = dlferry.zeros(64, "uint8")
    for count, store in stores.items():
        for number in range(count):
            store.put(f"key/{number:07}", value)

    def one_round(count: int) -> float:
        store = stores[count]
        keys = [f"key/{random.randrange(count):07}" for _ in range(10_000)]
        started = time.perf_counter()
        for key in keys:
            store.get(key, readonly=True)
        return (time.perf_counter() - started) / len(keys)

    rounds = [[one_round(count) for count in stores] for _ in range(50)]
    few, many = (statistics.median(column) * 1e6 for column in zip(*rounds, strict=True))
    print(
        f"random read-only get: among 1,000 objects {few:.2f} us, among 1,000,000 {many:.2f} us, "
        f"{many - few:.2f} more (target: at most 0.5)"
    )


class Channel:
    """One key of a store, with a queue's interface."""

    def __init__(self, store: dlferry.Store, key: str, *, readonly: bool) -> None:
        self.store, self.key, self.readonly = store, key, readonly

    def put(self, array: Any) -> None:
        """Send an array."""
        self.store.put(self.key, array)

    def get(self) -> Any:
        """Wait for one."""
        return np.from_dlpack(
            self.store.take(self.key, timeout=None, readonly=self.readonly, kind=dlferry.Tensor)
        )


def hand_over(channel: Any, fresh: Callable[[], Any], trips: int) -> float:
    """The median time from a send until the other process has read a byte of every page.

    `fresh` makes what is sent, off the clock: PyTorch would share a tensor only once.
    """
    replies, reply = multiprocessing.Pipe(duplex=False)

    def receive() -> None:
        for _ in range(trips):
            value = channel.get()
            np.asarray(value)[:: 4 * KIB].sum()
            arrived = time.perf_counter()
            del value
            reply.send(arrived)

    receiver = multiprocessing.get_context("fork").Process(target=receive)
    receiver.start()
    times = []
    for _ in range(trips):
        value = fresh()
        # Long enough for the receiver to be asleep, as it would be between batches.
        time.sleep(0.0005)
        started = time.perf_counter()
        channel.put(value)
        times.append(replies.recv() - started)
    receiver.join()
    return float(statistics.median(times))


def hand_overs(size: int, trips: int) -> None:
    """One size through each transport."""
    import torch

    torch.set_num_threads(1)
    array = np.ones(size, "uint8")
    with dlferry.Store() as store:
        transports = {
            "dlferry": (Channel(store, "x", readonly=False), array.copy),
            "read-only": (Channel(store, "x", readonly=True), array.copy),
            "multiprocessing.Queue": (multiprocessing.Queue(), array.copy),
            "torch.multiprocessing": (
                torch.multiprocessing.Queue(),
                lambda: torch.from_numpy(array.copy()),
            ),
        }
        times = [
            f"{name} {hand_over(channel, fresh, trips) * 1e6:.0f}"
            for name, (channel, fresh) in transports.items()
        ]
    print(f"hand-over of {size // KIB} KiB, us: {', '.join(times)}")


def main() -> None:
    """Print every figure."""
    small_objects()
    large_puts()
    random_gets()
    for size, trips in (4 * KIB, 300), (MIB, 100), (64 * MIB, 7):
        hand_overs(size, trips)


if __name__ == "__main__":
    main()
