"""Times dlferry.copy beside NumPy, PyTorch, oneDNN, OpenCV, libyuv and memcpy, as Markdown.

Each contender copies the same arrays into the same warm destination, in turns, and its best time
counts. A figure is the speed relative to a one-thread memcpy that moves as many bytes in all.
"""

# ruff: noqa: RUF001 - the tables write shapes with a multiplication sign

import argparse
import ctypes
import math
import os
import statistics
import time
import timeit
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import ml_dtypes
import numpy as np
import torch

import dlferry
import native_peers
from native_peers import Action, Array

View = Callable[[Array], Array]

DTYPES = {
    "u8": "uint8", "i16": "int16", "i32": "int32", "i64": "int64", "bool": "bool",
    "f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64",
    "c64": "complex64", "c128": "complex128", "f8": "float8_e4m3fn",
}  # fmt: skip
M = 1 << 20
# Seconds: the length of a turn, and of a call that is too slow to be worth many.
TURN, SLOW = 0.01, 0.04


def whole(array: Array) -> Array:
    return array


def axes(*order: int) -> View:
    return lambda array: array.transpose(order)


def index(key: Any, *order: int) -> View:
    return lambda array: array[key].transpose(order) if order else array[key]


def spread(*shape: int) -> View:
    """As `np.broadcast_to`, but writable, which PyTorch insists on."""
    strided = np.lib.stride_tricks.as_strided
    return lambda array: strided(array, shape, np.broadcast_to(array, shape).strides)


@dataclass
class Case:
    """A view of a row-major source, copied to a row-major array or to a view of one."""

    name: str
    dtypes: str
    shape: Sequence[int]
    view: View = whole
    dst_shape: Sequence[int] | None = None
    dst_view: View = whole


T, TO_NCHW, TO_NHWC, S = axes(1, 0), axes(0, 3, 1, 2), axes(0, 2, 3, 1), np.s_
CORE = [
    Case("transpose 4096²", "f32", (4096, 4096), T),
    Case("transpose 3001×2999", "f32", (3001, 2999), T),
    Case("transpose 256²", "f32", (256, 256), T),
    Case("transpose 2048²", "f64", (2048, 2048), T),
    Case("transpose 4096²", "f16", (4096, 4096), T),
    Case("transpose 8192²", "u8", (8192, 8192), T),
    Case("NHWC→NCHW 64×224×224×3", "u8", (64, 224, 224, 3), TO_NCHW),
    Case("NCHW→NHWC 64×3×224×224", "u8", (64, 3, 224, 224), TO_NHWC),
    Case("NHWC→NCHW 64×224×224×3", "u8→f32", (64, 224, 224, 3), TO_NCHW),
    Case("NCHW→NHWC 32×64×56×56", "f32", (32, 64, 56, 56), TO_NHWC),
    Case("swap axes 1, 2 of 8×1024×16×64", "f16", (8, 1024, 16, 64), axes(0, 2, 1, 3)),
    Case("reverse the axes of 16⁶", "f32", (16,) * 6, axes(5, 4, 3, 2, 1, 0)),
    Case("every other column of 4096²", "f32", (4096, 4096), index(S[:, ::2])),
    Case("cast 16M", "f32→bf16", (16 * M,)),
    Case("cast 16M", "f32→f16", (16 * M,)),
    Case("cast 16M", "f64→f32", (16 * M,)),
    Case("cast 16M", "f32→f8", (16 * M,)),
    Case("transpose 4096²", "bf16→f32", (4096, 4096), T),
]
PATCHES = axes(0, 2, 4, 1, 3, 5)
OTHERS = [
    Case("audio: split stereo, 4M frames", "i16", (4 * M, 2), T),
    Case("audio: split stereo, 4M frames", "i16→f32", (4 * M, 2), T),
    Case("audio: join 6 channels, 1M frames", "f32", (6, M + 1), T),
    Case("audio: split 8 channels, 1M frames", "i16", (M + 1, 8), T),
    Case("audio: join stereo, 2M frames", "f32→i16", (2, 2 * M + 1), T),
    Case("frame: padded 1080p HWC→CHW", "u8", (1080, 1984, 3), index(S[:, :1920], 2, 0, 1)),
    Case("frame: 1080p BGRA→planar RGB", "u8→f16", (1080, 1920, 4), index(S[..., 2::-1], 2, 0, 1)),
    Case("frame: halve 4K RGB", "u8", (2160, 3840, 3), index(S[::2, ::2])),
    Case("frame: crop 64×256×256×3 to 224²", "u8", (64, 256, 256, 3), index(S[:, 9:233, 9:233])),
    Case("frames: NCHW→NHWC 16×3×512×512", "f32→u8", (16, 3, 512, 512), TO_NHWC),
    Case("points: split 2M×3", "f32", (2_000_003, 3), T),
    Case("points: xyz of 2M×4", "f32", (2_000_003, 4), index(S[:, :3])),
    Case("points: join 3×1M", "f64→f32", (3, 1_000_003), T),
    Case("weights: OIHW→OHWI 512×512×3×3", "f32", (512, 512, 3, 3), TO_NHWC),
    Case("weights: OIHW→HWIO 512×512×3×3", "f32", (512, 512, 3, 3), axes(2, 3, 1, 0)),
    Case("weights: HWIO→OIHW 3×3×512×512", "f16", (3, 3, 512, 512), axes(3, 2, 0, 1)),
    Case("features: NHWC→NCHW 64×14×14×512", "f32", (64, 14, 14, 512), TO_NCHW),
    Case("features: pixel shuffle 8×64×2×2×96²", "f32", (512, 2, 2, 96, 96), axes(0, 3, 1, 4, 2)),
    Case("patches: 16² of 32×3×224×224", "f32", (32, 3, 14, 16, 14, 16), PATCHES),
    Case("patches: 14² of 64×224×224×3", "u8", (64, 16, 14, 16, 14, 3), axes(0, 1, 3, 2, 4, 5)),
    Case("volume: reverse the axes of 155×240×240", "i16", (155, 240, 240), axes(2, 1, 0)),
    Case("volume: reverse the axes of 181×217×181", "f32", (181, 217, 181), axes(2, 1, 0)),
    Case("volume: every other voxel of 256³", "f32", (256,) * 3, index(S[::2, ::2, ::2])),
    Case("transpose 1001×777", "f32", (1001, 777), T),
    Case("transpose 512²", "u8", (512, 512), T),
    Case("transpose 5003×4999", "u8", (5003, 4999), T),
    Case("transpose 1500×1100", "c128", (1500, 1100), T),
    Case("transpose each of 200k 4×4", "f32", (200_000, 4, 4), axes(0, 2, 1)),
    Case("transpose each of 4096 33×31", "f32", (4096, 33, 31), axes(0, 2, 1)),
    Case("into every other column of 2048×4096", "f32", (2048, 2048), whole,
         (2048, 4096), index(S[:, ::2])),
    Case("into the RGB of 1080p RGBA", "u8", (1080, 1920, 3), whole,
         (1080, 1920, 4), index(S[..., :3])),
    Case("into one channel of 1080p RGB", "u8", (1080, 1920), whole,
         (1080, 1920, 3), index(S[..., 1])),
    Case("transpose 2000² into padded rows", "f32", (2000, 2000), T,
         (2000, 2048), index(S[:, 7:2007])),
    Case("fill 16M", "f32", (1,), spread(16 * M)),
    Case("repeat a row 4096 times", "f32", (1024,), spread(4096, 1024)),
    Case("contiguous 16M", "f32", (16 * M,)),
    Case("cast 16M", "f8→bf16", (16 * M,)),
    Case("cast 16M", "bf16→f8", (16 * M,)),
    Case("cast 16M", "f16→bf16", (16 * M,)),
    Case("cast 8M", "i64→i32", (8 * M,)),
    Case("cast 64k", "f32→bf16", (1 << 16,)),
]  # fmt: skip


def allocate(shape: Sequence[int], short: str, small_pages: bool) -> Array:
    """NumPy asks for huge pages and aligns to 16 bytes; PyTorch does not, and aligns to 64."""
    dtype = np.dtype(getattr(ml_dtypes, DTYPES[short], DTYPES[short]))
    if not small_pages:
        return np.empty(shape, dtype)
    size = math.prod(shape) * dtype.itemsize
    raw: Array = torch.empty(size, dtype=torch.uint8).numpy()
    return raw.view(dtype).reshape(shape)


def to_torch(array: Array) -> torch.Tensor | None:
    """The same memory, unless a stride is negative, which PyTorch cannot express."""
    if min(array.strides) < 0:
        return None
    plain = array.view(f"u{array.itemsize}") if array.dtype.kind == "V" else array
    return torch.from_numpy(plain).view(getattr(torch, array.dtype.name))


def to_dlferry(array: Array) -> Any:
    source: Any = to_torch(array) if array.dtype.kind == "V" else array
    return dlferry.from_dlpack(source)


def race(actions: dict[str, Action], options: argparse.Namespace) -> dict[str, float]:
    """The best time of each action. The first call of a turn may find a cold cache."""
    best, clock = dict.fromkeys(actions, math.inf), time.perf_counter
    for turn in range(options.turns):
        # The last cache takes many calls to warm, which favours whoever comes last.
        for name, action in list(actions.items())[:: -1 if turn % 2 else 1]:
            if 5 * min(best.values()) + SLOW < best[name] < math.inf:
                continue
            end, calls = clock() + TURN, 0
            while calls < 2 or clock() < end:
                start = clock()
                action()
                best[name] = min(best[name], clock() - start)
                calls += 1
    return best


def prepare(case: Case, small_pages: bool) -> tuple[Array, Array]:
    kinds = case.dtypes.split("→")
    base = allocate(case.shape, kinds[0], small_pages)
    values = np.random.default_rng(0).uniform(0, 127, 100_003).astype(base.dtype)
    base.reshape(-1)[:] = np.resize(values, base.size)
    src = case.view(base)
    dst = allocate(case.dst_shape or src.shape, kinds[-1], small_pages)
    dst.view(np.uint8).fill(1)
    return case.dst_view(dst), src


def measure(case: Case, options: argparse.Namespace) -> dict[str, float]:
    dst, src = prepare(case, options.small_pages)
    ours = to_dlferry(dst), to_dlferry(src)
    others = {} if options.alone else native_peers.ways(dst, src)
    ways: dict[str, Action] = {"dlferry": lambda: dlferry.copy(*ours), **others}
    for name, way in ways.items():
        dst[...] = 0
        way()
        # oneDNN's narrowing casts can be a step from NumPy's.
        slack = (1 / 8, 1) if name == "oneDNN" and dst.dtype != src.dtype else (0, 0)
        if not np.allclose(dst, src.astype(dst.dtype), *slack):
            raise SystemExit(f"{case.name}: {name} and NumPy disagree")

    size = (dst.nbytes + src.nbytes) // 2
    to, source = (allocate([size], "u8", options.small_pages) for _ in range(2))
    source.fill(1)
    addresses = to.ctypes.data, source.ctypes.data
    actions: dict[str, Action] = {"memcpy": lambda: ctypes.memmove(*addresses, size), **ways}
    torch_dst, torch_src = to_torch(dst), to_torch(src)
    if not options.alone:
        actions["NumPy"] = lambda: np.copyto(dst, src, casting="unsafe")
        if torch_dst is not None and torch_src is not None:
            actions["PyTorch"] = lambda: torch_dst.copy_(torch_src)
    times = race(actions, options)
    return {name: times["memcpy"] / taken for name, taken in times.items()} | {
        "GB/s": size / times["dlferry"] / 1e9
    }


def row(*cells: object) -> None:
    texts = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("| " + " | ".join(texts) + " |", flush=True)


def heading(*names: str) -> None:
    print()
    row(*names)
    print("|---" * len(names) + "|")


def table(cases: list[Case], options: argparse.Namespace) -> None:
    heading("Case", "Dtype", "GB/s", "× memcpy", "Best peer", "× best peer")
    shares, gains = [], []
    for case in cases:
        speeds = measure(case, options)
        rate, share = speeds.pop("GB/s"), speeds.pop("dlferry")
        best = max(speeds.keys() - {"memcpy"}, key=speeds.__getitem__, default="memcpy")
        shares.append(share)
        gains.append(share / speeds[best])
        row(case.name, case.dtypes, f"{rate:.1f}", share, best, gains[-1])
    for name, summary in ("Geometric mean", statistics.geometric_mean), ("Lowest", min):
        row(f"**{name}**", "", "", summary(shares), "", summary(gains))


def fresh_row(case: Case, options: argparse.Namespace) -> None:
    dst, src = prepare(case, options.small_pages)
    ours, theirs, name = to_dlferry(src), to_torch(src), dst.dtype.name
    assert theirs is not None
    dtype, compact = getattr(torch, name), torch.contiguous_format
    times = race(
        {
            "dlferry": lambda: ours.require(contiguous=True, dtype=name),
            "NumPy": lambda: np.ascontiguousarray(src, dst.dtype),
            "PyTorch": theirs.contiguous
            if dtype == theirs.dtype
            else lambda: theirs.to(dtype, memory_format=compact),
        },
        options,
    )
    gain = min(times["NumPy"], times["PyTorch"]) / times["dlferry"]
    row(case.name, case.dtypes, *(taken * 1e3 for taken in times.values()), gain)


def fresh(options: argparse.Namespace) -> None:
    heading("Into new memory, ms", "Dtype", "`require`", "NumPy", "PyTorch", "× best peer")
    for at in (0, 1, 6, 8, 9, 10, 12, 13):
        fresh_row(CORE[at], options)


def tiny() -> None:
    heading("3×2 float32, ns a call", "dlferry", "NumPy", "PyTorch")
    dst = np.zeros((3, 2), "f4")
    for name, src in ("contiguous", np.ones_like(dst)), ("transposed", np.ones((2, 3), "f4").T):
        calls = [
            (dlferry.copy, to_dlferry(dst), to_dlferry(src)),
            (np.copyto, dst, src),
            (torch.Tensor.copy_, to_torch(dst), to_torch(src)),
        ]
        timers = (timeit.Timer("f(a, b)", globals={"f": f, "a": a, "b": b}) for f, a, b in calls)
        row(name, *(round(min(timer.repeat(7, 10_000)) * 1e5) for timer in timers))


def main() -> None:
    parts = ["core", "others", "fresh", "tiny"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--threads", type=int, default=1, help="for both sides; 0 is every core")
    parser.add_argument("--match", nargs="+", default=[""], help="only cases with such a name")
    parser.add_argument("--turns", type=int, default=8, help="for each contender")
    parser.add_argument("--small-pages", action="store_true", help="allocate as PyTorch does")
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    options = parser.parse_args()

    threads = options.threads or len(os.sched_getaffinity(0))
    # oneDNN and PyTorch share one OpenMP library.
    for set_threads in torch.set_num_threads, cv2.setNumThreads, dlferry.set_threads:
        set_threads(threads)
    info = Path("/proc/cpuinfo").read_text().splitlines()
    cpu = next((line.split(": ")[1] for line in info if line.startswith("model name")), "unknown")
    print(
        f"{cpu}, {threads} thread(s), DLFERRY_ISA={os.environ.get('DLFERRY_ISA', '')},",
        f"NumPy {np.__version__}, PyTorch {torch.__version__}",
        f"({torch.backends.cpu.get_cpu_capability()})",
    )
    for part, cases in ("core", CORE), ("others", OTHERS):
        chosen = [c for c in cases if any(m in f"{c.name} {c.dtypes}" for m in options.match)]
        if part in options.parts and chosen:
            table(chosen, options)
    if "fresh" in options.parts:
        fresh(options)
    if "tiny" in options.parts:
        tiny()


if __name__ == "__main__":
    main()
