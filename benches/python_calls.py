"""Nanoseconds per exchange of a small tensor from Python, beside the peers that do the same job."""

import statistics
import subprocess
import sys
import timeit
from typing import Any

import numpy as np
import torch
import tvm_ffi

import dlferry

ROUNDS = 60
CALLS = 5000


def measure(calls: dict[str, tuple[Any, Any]]) -> dict[str, float]:
    """The lower quartile of each call's rounds. They take turns, so that load hits all alike."""
    timers = {
        name: timeit.Timer("f(x)", "f, x = call", globals={"call": call})
        for name, call in calls.items()
    }
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, timer in timers.items():
            times[name].append(timer.timeit(CALLS) / CALLS * 1e9)
    return {name: statistics.quantiles(rounds)[0] for name, rounds in times.items()}


def report(job: str, target: float | None, calls: dict[str, tuple[Any, Any]]) -> None:
    times = measure(calls)
    ratio = times["dlferry"] / min(ns for name, ns in times.items() if name != "dlferry")
    cells = [f"{times[name]:.0f}" if name in times else "" for name in LIBRARIES]
    goal = "" if target is None else f"{target}{'' if ratio <= target else ', MISSED'}"
    print(f"| {job} | {' | '.join(cells)} | {ratio:.2f} | {goal} |", flush=True)


def on_new_tensors(take: Any) -> Any:
    return lambda shape: take(torch.empty(shape))


def import_milliseconds() -> float:
    code = "import time; t = time.perf_counter(); import dlferry; print(time.perf_counter() - t)"
    runs = (subprocess.check_output([sys.executable, "-c", code]) for _ in range(5))
    return min(map(float, runs)) * 1e3


LIBRARIES = {
    "dlferry": dlferry.from_dlpack,
    "NumPy": np.from_dlpack,
    "tvm-ffi": tvm_ffi.from_dlpack,
    "PyTorch": torch.from_dlpack,
}


def main() -> None:
    array = np.ones((3, 2), "float32")
    tensor = torch.ones(3, 2)
    held = {name: take(array) for name, take in LIBRARIES.items()}

    print(f"| ns per call | {' | '.join(LIBRARIES)} | Ratio to the best peer | Target |")
    print("|---|" + "--:|" * (len(LIBRARIES) + 2))
    report("Take a NumPy array", 1.1, {name: (take, array) for name, take in LIBRARIES.items()})
    report("Take a PyTorch tensor", 1.0, {name: (take, tensor) for name, take in LIBRARIES.items()})
    fresh = {name: (on_new_tensors(take), (3, 2)) for name, take in LIBRARIES.items()}
    report("Make a PyTorch tensor and take it", None, fresh)
    report("Give to NumPy", 1.1, {name: (np.from_dlpack, x) for name, x in held.items()})
    report("Give to PyTorch", None, {name: (torch.from_dlpack, x) for name, x in held.items()})
    print(f"\nimport dlferry: {import_milliseconds():.1f} ms")


if __name__ == "__main__":
    main()
