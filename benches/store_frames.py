"""Frames between two Python processes, through the store and through iceoryx2.

Each process has a core to itself. A frame starts as a NumPy array and arrives as one that is not a
copy, of which the receiver reads a byte of every page. In place, only its first byte is written and
read. The transports take turns, a round each, and a figure is the median of the rounds.
"""

from __future__ import annotations

import ctypes
import multiprocessing
import os
import signal
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import iceoryx2
import numpy as np

import dlferry

PAGE = 4096
DEPTH = 4
ROUNDS = 21
# Either process ends after this many seconds in one round, should the other have died.
PATIENCE = 60
# A listener of iceoryx2 can miss a notice, and its `blocking_wait` then never ends.
NAP = iceoryx2.Duration.from_millis(20)
# A name, the bytes, the frames in a round, and the target.
SIZES = [("4 KiB", PAGE, 500, 1.5), ("1 MiB", 1 << 20, 60, 1.0), ("6 MB", 1080 * 1920 * 3, 20, 1.0)]


class Job(NamedTuple):
    name: str
    polls: bool = False
    in_place: bool = False
    streams: bool = False


JOBS = [
    Job("round trip"),
    Job("round trip, polling", polls=True),
    Job("round trip, in place", in_place=True),
    Job("stream", streams=True),
]


class StoreLink:
    """One direction through a store: a queue for a stream, and otherwise one key."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.store = dlferry.Store(capacity=(DEPTH + 2) * size)
        self.store.start_queue("frames/", DEPTH)

    def send(self, frame: Any, job: Job) -> None:
        if job.streams:
            self.store.put(self.store.new_key("frames/"), frame, timeout=None)
        elif job.in_place:
            with self.store.create("frame", self.size, "uint8") as blank:
                memoryview(blank)[0] = frame[0]
        else:
            self.store.put("frame", frame)

    def receive(self, job: Job) -> Any:
        store = self.store
        if job.streams:
            return np.from_dlpack(store.take_oldest("frames/", timeout=None, readonly=True)[1])
        while job.polls and not len(store):
            pass
        return np.from_dlpack(store.take("frame", timeout=None, readonly=True, kind=dlferry.Tensor))


class IceoryxLink:
    """One direction through iceoryx2. A payload of a fixed size is its fastest from Python."""

    def __init__(self, node: Any, name: str, size: int, *, sends: bool) -> None:
        self.bytes = ctypes.c_uint8 * size
        payload = type("Payload", (ctypes.Structure,), {"_fields_": [("bytes", self.bytes)]})
        service = iceoryx2.ServiceName.new(name)
        frames = (
            node.service_builder(service)
            .publish_subscribe(payload)
            .payload_alignment(iceoryx2.Alignment.new(64))
            .max_publishers(1)
            .max_subscribers(1)
            .history_size(0)
            .subscriber_max_buffer_size(DEPTH)
            .enable_safe_overflow(False)
            .open_or_create()
        )
        events = node.service_builder(service).event().open_or_create()
        self.port = (frames.publisher_builder() if sends else frames.subscriber_builder()).create()
        self.bell = (events.notifier_builder() if sends else events.listener_builder()).create()

    def send(self, frame: Any, job: Job) -> None:
        sample = self.port.loan_uninit()
        blank = self.bytes.from_address(sample.payload_ptr)
        if job.in_place:
            blank[0] = frame[0]
        else:
            memoryview(blank).cast("B")[:] = frame
        sample.assume_init().send()
        if not job.polls:
            self.bell.notify()

    def receive(self, job: Job) -> Any:
        while (sample := self.port.receive()) is None:
            if not job.polls:
                self.bell.timed_wait(NAP)
        memory: Any = self.bytes.from_address(sample.payload_ptr)
        # The array keeps the sample for as long as it lives, as one from the store keeps its pin.
        memory.sample = sample
        return np.frombuffer(memory, np.uint8)


def one_round(out: Any, back: Any, frame: Any, job: Job, count: int, *, leads: bool) -> float:
    """Give the seconds for each round trip, or each frame of a stream, which one frame answers."""
    step = len(frame) if job.in_place else PAGE

    def send(number: int) -> None:
        frame[0] = number & 255
        out.send(frame, job)

    def receive(number: int) -> None:
        if back.receive(job)[::step].tobytes()[0] != number & 255:
            raise RuntimeError("a frame was lost")

    first, second = (send, receive) if leads else (receive, send)
    start = time.perf_counter()
    for number in range(count):
        first(number)
        if not job.streams or number == count - 1:
            second(number)
    return (time.perf_counter() - start) / count


def prefix(folder: Path) -> str:
    """What the names of iceoryx2's files start with, in this run alone."""
    return f"dlferry_{folder.name}_"


def rounds(side: int, stores: list[list[StoreLink]], folder: Path, barrier: Any) -> Iterator[str]:
    """Play one side of every round, and give the lines of the table."""
    os.sched_setaffinity(0, {sorted(os.sched_getaffinity(0))[side]})
    iceoryx2.set_log_level(iceoryx2.LogLevel.Error)
    config = iceoryx2.config.default()
    config.global_cfg.root_path = iceoryx2.Path.new(str(folder))
    config.global_cfg.prefix = iceoryx2.FileName.new(prefix(folder))
    builder = iceoryx2.NodeBuilder.new().signal_handling_mode(iceoryx2.SignalHandlingMode.Disabled)
    node = builder.config(config).create(iceoryx2.ServiceType.Ipc)
    for (name, size, count, target), ours in zip(SIZES, stores, strict=True):
        theirs = [IceoryxLink(node, f"{size}/{way}", size, sends=way == side) for way in (0, 1)]
        both: list[Any] = [ours, theirs]
        frame = np.from_dlpack(dlferry.zeros(size, "uint8"))
        frame[:] = 1
        for job in JOBS:
            times: list[list[float]] = [[], []]
            for _ in range(ROUNDS):
                for links, column in zip(both, times, strict=True):
                    signal.alarm(PATIENCE)
                    barrier.wait()
                    out, back = links[side], links[1 - side]
                    column.append(one_round(out, back, frame, job, count, leads=side == 0))
            we, they = (statistics.median(column) * 1e6 for column in times)
            yield f"{name:6}{job.name:22}{we:9.1f}{they:9.1f}{they / we:7.2f}{target:7.1f}"


def main() -> None:
    """Print every figure."""
    dlferry.set_threads(1)
    fork = multiprocessing.get_context("fork")
    stores = [[StoreLink(size), StoreLink(size)] for _, size, _, _ in SIZES]
    barrier = fork.Barrier(2)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        try:
            other = fork.Process(
                target=lambda: list(rounds(1, stores, folder, barrier)), daemon=True
            )
            other.start()
            print(f"{'us':28}{'dlferry':>9}{'iceoryx2':>9}{'times':>7}{'target':>7}")
            for line in rounds(0, stores, folder, barrier):
                print(line, flush=True)
            other.join()
        finally:
            # iceoryx2 leaves a segment behind for each prefix.
            for path in Path("/dev/shm").glob(f"{prefix(folder)}*"):
                path.unlink()


if __name__ == "__main__":
    main()
