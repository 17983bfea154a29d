"""Opening, reading and saving distilgpt2 beside safetensors and NumPy; then many members."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from huggingface_hub import hf_hub_download

import dlferry

Job = Callable[[], object]


def measure(jobs: dict[str, Job], rounds: int, before: Job = lambda: None) -> dict[str, float]:
    """Each job's median, in milliseconds. They take turns, so that load hits all alike."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds + 1):
        for name, job in jobs.items():
            before()
            start = time.perf_counter()
            job()
            times[name].append((time.perf_counter() - start) * 1e3)
    return {name: statistics.median(runs[1:]) for name, runs in times.items()}


def report(job: str, times: dict[str, float], target: float = 0) -> None:
    ours = times.pop("dlferry")
    peer = min(times, key=times.__getitem__)
    ratio = times[peer] / ours
    goal = f"{target}{'' if ratio >= target else ', MISSED'}" if target else "None"
    print(f"| {job} | {ours:.2f} | {times[peer]:.2f} ({peer}) | {ratio:.2f} | {goal} |", flush=True)


def read(tensors: Iterable[Any]) -> None:
    """Reads every byte, in the same way whoever made the tensors."""
    for tensor in tensors:
        np.from_dlpack(tensor).reshape(-1).view(np.uint8).max()


def opening(label: str, path: Path) -> None:
    def ours() -> Any:
        return dict(dlferry.open(path))

    loaders: dict[str, Callable[[], Any]] = {
        "dlferry": ours,
        "safetensors, PyTorch": lambda: safetensors.torch.load_file(path),
    }
    numpy = measure({"safetensors, NumPy": lambda: safetensors.numpy.load_file(path)}, 1)
    report(f"open all, {label}", measure(loaders, 21) | numpy, 3)

    def reader(load: Callable[[], Any]) -> Job:
        return lambda: read(load().values())

    readers = {name: reader(load) for name, load in loaders.items()}
    report(f"open and read, {label}", measure(readers, 21), 1)


def model(folder: Path) -> None:
    try:
        published = Path(hf_hub_download("distilbert/distilgpt2", "model.safetensors"))
    except Exception as error:
        print(f"distilgpt2 skipped: it cannot be downloaded: {error}")
        return
    print("| Job | dlferry, ms | Best peer, ms | Times as fast | Target |\n|---|--:|--:|--:|--:|")
    arrays = safetensors.numpy.load_file(published)
    padded, archive, out = (folder / name for name in ("a.safetensors", "a.npz", "b.safetensors"))
    safetensors.numpy.save_file(arrays, padded)
    named: dict[str, Any] = dict(arrays)
    np.savez(archive, **named)
    os.sync()

    # The published file's header is not padded, so both libraries give unaligned views of it.
    opening("as published", published)
    opening("saved again by safetensors", padded)

    readers: dict[str, Job] = {
        "dlferry": lambda: read(dict(dlferry.open(archive)).values()),
        "NumPy": lambda: read(dict(np.load(archive)).values()),
    }
    report("read NumPy's .npz", measure(readers, 7), 2)
    tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
    savers: dict[str, Job] = {
        "dlferry": lambda: dlferry.save(out, arrays, sync=False),
        "safetensors, NumPy": lambda: safetensors.numpy.save_file(arrays, out),
        "safetensors, PyTorch": lambda: safetensors.torch.save_file(tensors, out),
    }
    report("save, `sync=False`", measure(savers, 7, lambda: out.unlink(missing_ok=True)), 1)


MANY = """
import dlferry, sys, time

def resident(key):
    return next(int(line.split()[1]) for line in open("/proc/self/status") if key in line) * 1024

path, count = sys.argv[2], int(sys.argv[3])
tensors = {f"layer.{n}.weight": dlferry.zeros(16) for n in range(count * (sys.argv[1] == "save"))}
before, start = resident("VmRSS"), time.perf_counter()
result = dlferry.save(path, tensors, sync=False) if tensors else dict(dlferry.open(path))
print((time.perf_counter() - start) / count * 1e6, (resident("VmHWM") - before) / count)
"""


def many(folder: Path) -> None:
    """Each figure comes from a new process, whose peak memory is then the job's."""
    print("\n| Per member | µs at 10,000 | at 100,000 | Bytes at 10,000 | at 100,000 |")
    print("|---|--:|--:|--:|--:|")
    for suffix in ("safetensors", "npz", "t7"):
        for job in ("save", "open"):
            figures = []
            for count in (10_000, 100_000):
                path = str(folder / f"{count}.{suffix}")
                command = [sys.executable, "-c", MANY, job, path, str(count)]
                runs = (subprocess.check_output(command).split() for _ in range(3))
                figures.append(min((float(micros), float(size)) for micros, size in runs))
            (few_time, few_size), (all_time, all_size) = figures
            cells = f"{few_time:.1f} | {all_time:.1f} | {few_size:.0f} | {all_size:.0f}"
            print(f"| {job} .{suffix} | {cells} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=sys.argv[1] if sys.argv[1:] else None) as scratch:
        model(Path(scratch))
        many(Path(scratch))
