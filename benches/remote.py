"""Calls and transfers on loopback, beside Arrow Flight, gloo and 0.1.0; long chains; a cluster.

`remote.py FOLDER` takes the folder of 0.1.0's package. Servers, workers and peers are processes of
their own. Contenders take turns, and the lowest median of a turn counts.
"""

import argparse
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import redis

import dlferry
import wire_peers

X = np.arange(4, dtype="float32")
add_one = dlferry.plan(inputs=[("float32", (4,))])(lambda x: x + 1)
WORKERS = """
import sys, dlferry
workers = [dlferry.Worker(dlferry.Location(name, sys.argv[1]), threads=1) for name in sys.argv[2:]]
print(flush=True), input()
"""
# It keeps 64 calls in flight, each on an array from here, and prints the calls in a second.
CALLER = """
import collections, itertools, sys, time, dlferry, numpy as np
x, add_one = np.arange(4, dtype="f4"), dlferry.plan(inputs=[("float32", (4,))])(lambda x: x + 1)
url, *names = sys.argv[1:]
plans = itertools.cycle([dlferry.Location(name, url).send(add_one) for name in names])
plain = hasattr(dlferry.Pointer, "run")
flying, start = collections.deque(), time.perf_counter()
for plan in itertools.islice(plans, 4000):
    flying.append(plan(x if plain else plan.location.send(x)))
    if len(flying) == 64:
        assert flying.popleft().get().tolist() == [1, 2, 3, 4]
flying[-1].wait()
print(4000 / (time.perf_counter() - start))
"""


@contextmanager
def running(*command: str, **options: Any) -> Iterator[Any]:
    """Gives the output of a process, which is killed afterwards."""
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, **options) as process:
        try:
            yield process.stdout
        finally:
            process.kill()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def server(*more: str) -> Iterator[str]:
    port = free_port()
    options = ["--bind", "127.0.0.1", "--port", str(port), "--save", "", *more]
    with (
        tempfile.TemporaryDirectory() as folder,
        running("valkey-server", *options, "--dir", folder) as log,
    ):
        if not any("Ready to" in line for line in log):
            raise SystemExit("valkey-server did not start")
        yield f"redis://127.0.0.1:{port}"


@contextmanager
def served(url: str, *names: str, **options: Any) -> Iterator[None]:
    with running(sys.executable, "-c", WORKERS, url, *names, **options) as output:
        output.readline()
        yield


def calls_a_second(url: str, *names: str, **options: Any) -> float:
    with served(url, *names, **options):
        return float(
            subprocess.check_output([sys.executable, "-c", CALLER, url, *names], **options)
        )


def race(ways: dict[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    """What a way gives is freed outside its time, and a pointer's object is deleted there."""

    def seconds(way: Callable[[], object]) -> float:
        start, made = time.perf_counter(), way()
        taken = time.perf_counter() - start
        if isinstance(made, dlferry.Pointer):
            made.delete()
        return taken

    turns = [
        [statistics.median(seconds(way) for _ in range(repeats)) for way in ways.values()]
        for _ in range(10)
    ]
    return dict(zip(ways, map(min, zip(*turns, strict=True)), strict=True))


def report(job: str, ours: float, peer: str, theirs: float, target: float | None) -> None:
    verdict = (
        "None" if target is None else f"{target}{'' if theirs / ours >= target else ', MISSED'}"
    )
    times = f"{ours * 1e6:,.0f} | {theirs * 1e6:,.0f} ({peer})"
    print(f"| {job} | {times} | {theirs / ours:.2f} | {verdict} |", flush=True)


def small_calls(url: str, released: str) -> None:
    with served(url, "alice"), running(sys.executable, wire_peers.__file__, "flight") as output:
        stream, plan = (
            wire_peers.FlightStream(int(output.readline())),
            dlferry.Location("alice", url).send(add_one),
        )
        ways: dict[str, Any] = {
            "run": lambda: plan.run(X),
            "get": lambda: plan(X).get(),
            "Flight": lambda: stream.call(X),
        }
        assert all(way().tolist() == [1, 2, 3, 4] for way in ways.values())
        times = race(ways, 200)
        stream.writer.close()
    report("A small `run`", times["run"], "Flight", times["Flight"], 0.9)
    report("A small call, and its `get`", times["get"], "Flight", times["Flight"], None)
    builds = os.environ, os.environ | {"PYTHONPATH": released}
    rates = [
        [calls_a_second(url, f"bob {turn} {at}", env=env) for at, env in enumerate(builds)]
        for turn in range(3)
    ]
    ours, theirs = map(max, zip(*rates, strict=True))
    report("Each call, with 64 in flight", 1 / ours, "0.1.0", 1 / theirs, 3)


def transfers(url: str) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        running(sys.executable, wire_peers.__file__, "gloo", f"{folder}/store"),
    ):
        gloo, alice = wire_peers.Gloo(0, str(Path(folder, "store"))), dlferry.Location("alice", url)
        array = np.random.default_rng(0).integers(0, 256, wire_peers.LARGE, np.uint8)
        times = race(
            {"ours": lambda: alice.send(array), "gloo": lambda: gloo.transfer(array, True)}, 3
        )
        report("Send 64 MiB", times["ours"], "gloo", times["gloo"], 0.8)
        sent, out = alice.send(array), np.zeros_like(array)
        assert np.array_equal(sent.get(out=out), array)
        times = race(
            {
                "out": lambda: sent.get(out=out),
                "new": sent.get,
                "gloo": lambda: gloo.transfer(out, False),
            },
            3,
        )
        report("Get 64 MiB with `out=`", times["out"], "gloo", times["gloo"], 1)
        report("Get 64 MiB into new memory", times["new"], "gloo", times["gloo"], None)


def chains(url: str) -> None:
    print("\n| Chained calls | µs to queue each | µs to run each |\n|--:|--:|--:|")
    for length in 20_000, 200_000:
        with dlferry.Location(f"chain {length}", url) as location:
            plan, x, start = location.send(add_one), location.send(X), time.perf_counter()
            for _ in range(length):
                x = plan(x)
            queued = time.perf_counter()
            with served(url, location.name):
                assert x.get(kind=dlferry.Tensor).tolist() == (X + length).tolist()
            times = queued - start, time.perf_counter() - queued
        print(f"| {length:,} |", *(f"{taken / length * 1e6:.0f} |" for taken in times), flush=True)


def cluster(single: str) -> None:
    with ExitStack() as stack:
        buses = [str(free_port()) for _ in range(3)]
        urls = [
            stack.enter_context(server("--cluster-enabled", "yes", "--cluster-port", bus))
            for bus in buses
        ]
        nodes: list[Any] = [redis.Redis.from_url(url) for url in urls]
        for at, node in enumerate(nodes):
            node.execute_command("CLUSTER", "SET-CONFIG-EPOCH", at + 1)
            node.execute_command(
                "CLUSTER", "ADDSLOTSRANGE", at * 16384 // 3, (at + 1) * 16384 // 3 - 1
            )
        for node in nodes[1:]:
            node.execute_command(
                "CLUSTER", "MEET", "127.0.0.1", urls[0].rpartition(":")[2], buses[0]
            )
        while any(
            b"cluster_state:ok" not in node.execute_command("CLUSTER", "INFO") for node in nodes
        ):
            time.sleep(0.1)
        print("\n| Servers | Locations on each | Calls a second | Busiest server's µs a call |")
        print("|--:|---|--:|--:|")
        for count in 1, 3, 30, 90:
            names = [f"site-{at}-of-{count}" for at in range(count)]
            shards = Counter(
                nodes[0].execute_command("CLUSTER", "KEYSLOT", name) * 3 // 16384 for name in names
            )
            for url, watched in (single, [redis.Redis.from_url(single)]), (urls[0], nodes):
                before, rate = list(map(busy, watched)), calls_a_second(url, *names)
                most = max(busy(node) - start for node, start in zip(watched, before, strict=True))
                spread = count if url == single else ", ".join(str(shards[at]) for at in range(3))
                print(f"| {len(watched)} | {spread} | {rate:,.0f} | {most / 4000 * 1e6:.0f} |")


def busy(node: Any) -> float:
    """The seconds of processor that a server has used."""
    times = node.info("cpu")
    return float(times["used_cpu_sys"] + times["used_cpu_user"])


def main() -> None:
    parts = ["calls", "transfers", "chains", "cluster"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("released", help="the folder of 0.1.0's package")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    print("| Job | dlferry, µs | Peer, µs | Times as fast | Target |\n|---|--:|--:|--:|--:|")
    jobs: list[Callable[[str], None]] = [
        lambda url: small_calls(url, options.released),
        transfers,
        chains,
        cluster,
    ]
    for part, job in zip(parts, jobs, strict=True):
        if part in options.parts:
            with server() as url:
                job(url)


if __name__ == "__main__":
    main()
