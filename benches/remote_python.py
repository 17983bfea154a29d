"""A call and its get from Python, against PING, on a Valkey server and a worker of their own."""

import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import redis

import dlferry

ROUNDS = 10
REPEATS = 200
ONE = np.ones(1, "float32")
WORKER = "import sys, dlferry; dlferry.Worker(dlferry.Location('alice', sys.argv[1])); input()"


@dlferry.plan(inputs=[("float32", (1,))], state={"bias": ONE})
def add_bias(x: Any, state: Any) -> Any:
    return x + state["bias"]


@contextmanager
def running(*command: str) -> Iterator["subprocess.Popen[str]"]:
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def server() -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = ["--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with (
        tempfile.TemporaryDirectory() as folder,
        running("valkey-server", *options, "--dir", folder) as process,
    ):
        if not any("Ready to" in line for line in process.stdout or ()):
            raise SystemExit("valkey-server did not start")
        yield port


def timings(action: Callable[[], object]) -> list[float]:
    seconds = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - start)
    return seconds


def measure(port: int, alice: dlferry.Location) -> list[float]:
    """The median seconds of a bare PING, redis-py's, and a call with its get."""
    plan, x = alice.send(add_bias), alice.send(ONE)
    with (
        socket.create_connection(("127.0.0.1", port)) as bare,
        redis.Redis("127.0.0.1", port) as client,
    ):
        bare.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

        def ping() -> None:
            bare.sendall(b"PING\r\n")
            bare.recv(7)

        def call() -> Any:
            return plan(x).get()

        assert call().tolist() == [2.0]
        samples: list[list[float]] = [[], [], []]
        for _ in range(ROUNDS):
            samples[0] += timings(ping)
            samples[1] += timings(client.ping)
            samples[2] += timings(call)
    return [statistics.median(seconds) for seconds in samples]


def main() -> None:
    with server() as port:
        url = f"redis://127.0.0.1:{port}"
        with running(sys.executable, "-c", WORKER, url), dlferry.Location("alice", url) as alice:
            bare, peer, seconds = measure(port, alice)
    print(f"from Python, PING takes {bare * 1e6:.1f} us, and {peer * 1e6:.1f} us through redis-py")
    verdict = "met" if seconds <= 10 * bare else "MISSED"
    print(
        f"a call of the bias plan and its get: {seconds * 1e6:.0f} us"
        f" | {seconds / bare:.1f}x PING (10x {verdict}) | {seconds / peer:.1f}x redis-py's"
    )


if __name__ == "__main__":
    main()
