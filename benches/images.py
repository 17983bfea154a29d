"""Times the copies of images beside OpenCV and libyuv, and joins beside NumPy and PyTorch.

All run on one thread, into the same warm destination, which is checked. Where a peer has several
ways, its best counts. A figure is the best peer's time over dlferry's.
"""

import argparse
import statistics
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cv2
import numpy as np
import torch

import dlferry
from copies import heading, race, row
from native_peers import Action, Array, yuv

SIZES = {"224²": (224, 224), "720p": (720, 1280), "1080p": (1080, 1920), "4K": (2160, 3840)}
MEAN, STD = np.array([0.485, 0.456, 0.406, 0.5]), np.array([0.229, 0.224, 0.225, 0.25])
# A job's name, its destination, the view that is copied there, and the peers' ways.
Job = tuple[str, Array, Array, dict[str, Action]]


def empty(shape: tuple[int, ...], dtype: str = "uint8") -> Array:
    array: Array = dlferry.zeros(shape, dtype).to_numpy()
    return array


def frame(size: str, channels: int) -> Array:
    image = empty((*SIZES[size], channels))
    image[:] = np.random.default_rng(0).integers(0, 256, image.shape, np.uint8)
    return image


def moves(image: Array) -> Iterator[Job]:
    height, width, channels = image.shape
    cropped = image[height // 8 : -height // 8, width // 8 : -width // 8]
    same, turned, part = empty(image.shape), empty((width, height, channels)), empty(cropped.shape)
    colour, grey = empty((height, width, 3)), empty((height, width))

    def both(opencv: Action, names: str, planes: list[Array], *rest: int) -> dict[str, Action]:
        """`names` are libyuv's functions for 1, 3 and 4 channels."""
        name = names.split()[(1, 3, 4).index(channels)]
        return {"OpenCV": opencv} | ({} if name == "-" else {"libyuv": yuv(name, planes, *rest)})

    def rows(*images: Array, flips: bool = False) -> Action:
        return yuv("CopyPlane", [one.reshape(len(one), -1) for one in images], flips=flips)

    ways: dict[str, Action]
    ways = {"OpenCV": partial(cv2.copyTo, cropped, None, part), "libyuv": rows(cropped, part)}
    yield "crop", part, cropped, ways
    ways = {"OpenCV": partial(cv2.flip, image, 0, same), "libyuv": rows(image, same, flips=True)}
    yield "flip up-down", same, image[::-1], ways
    names = "MirrorPlane RGB24Mirror ARGBMirror"
    ways = both(partial(cv2.flip, image, 1, same), names, [image, same])
    yield "flip left-right", same, image[:, ::-1], ways
    for degrees, code, out in (90, cv2.ROTATE_90_CLOCKWISE, turned), (180, cv2.ROTATE_180, same):
        rotate = partial(cv2.rotate, image, code, out)
        ways = both(rotate, "RotatePlane - ARGBRotate", [image, out], degrees)
        yield f"rotate {degrees}", out, np.rot90(image, -degrees // 90), ways
    ways = both(partial(cv2.transpose, image, turned), "TransposePlane - -", [image, turned])
    yield "transpose", turned, image.transpose(1, 0, 2), ways
    code = {1: cv2.COLOR_GRAY2RGB, 3: cv2.COLOR_BGR2RGB, 4: cv2.COLOR_BGRA2RGB}[channels]
    convert = partial(cv2.cvtColor, image, code, colour)
    ways = both(convert, "- RAWToRGB24 ARGBToRAW", [image, colour])
    yield "to RGB", colour, np.broadcast_to(image[..., 2::-1], colour.shape), ways
    if channels == 1:
        return
    planes = empty((channels, height, width))
    # libyuv calls the four bytes of a pixel B, G, R and A, and takes its planes as R, G, B and A.
    order = [planes[at] for at in ([0, 1, 2] if channels == 3 else [2, 1, 0, 3])]
    split, merge = partial(cv2.split, image, list(planes)), partial(cv2.merge, list(planes), same)
    ways = both(split, "- SplitRGBPlane SplitARGBPlane", [image, *order])
    yield "HWC to CHW", planes, image.transpose(2, 0, 1), ways
    ways = both(merge, "- MergeRGBPlane MergeARGBPlane", [*order, same])
    yield "CHW to HWC", same, planes.transpose(1, 2, 0), ways
    extract = partial(cv2.extractChannel, image, channels - 1, grey)
    yield "last channel", grey, image[..., -1], both(extract, "- - ARGBExtractAlpha", [image, grey])


def lead(out: Array, expected: Array, ways: dict[str, Action], options: Any) -> dict[str, float]:
    """Each peer's time over dlferry's."""
    for name, way in ways.items():
        out[...] = 0
        way()
        if not np.allclose(out, expected, rtol=0, atol=1e-5):
            raise SystemExit(f"{name} gave another result")
    times = race(ways, options)
    ours = times.pop("dlferry")
    if options.verbose:
        print(
            f"    {out.shape}: {ours * 1e6:.1f} µs",
            {name: round(taken * 1e6, 1) for name, taken in times.items()},
        )
    return {name: taken / ours for name, taken in times.items()}


def moving(options: Any) -> None:
    heading("Job", "Channels", *options.sizes)
    gains: dict[tuple[str, int], list[float]] = {}
    for channels in options.channels:
        for size in options.sizes:
            for name, out, view, peers in moves(frame(size, channels)):
                if any(word in name for word in options.match):
                    ours = partial(
                        dlferry.copy, dlferry.from_dlpack(out), dlferry.from_dlpack(view)
                    )
                    found = lead(out, view, {"dlferry": ours, **peers}, options)
                    gains.setdefault((name, channels), []).append(min(found.values()))
    for (name, channels), figures in gains.items():
        row(name, channels, *figures)
    every = [figure for figures in gains.values() for figure in figures]
    print(f"\nGeometric mean {statistics.geometric_mean(every):.2f}, lowest {min(every):.2f}")


def normalise(image: Array, options: Any) -> tuple[float, float, float]:
    """Reversed channels of uint8 to planes of float32, and back."""
    height, width, channels = image.shape
    mean, std = (values[:channels, None, None] for values in (MEAN, STD))
    floats, back = empty((channels, height, width), "float32"), empty(image.shape)
    planes, expected = (
        list(empty(floats.shape)),
        (image[..., ::-1].transpose(2, 0, 1) / 255 - mean) / std,
    )

    def ours(dst: Array, src: Array, scale: Array, shift: Array, **more: bool) -> Action:
        to, source, times, plus = map(dlferry.from_dlpack, (dst, src, scale, shift))
        return partial(dlferry.copy, to, source, scale=times, shift=plus, **more)

    def weigh(pairs: Any, scale: Array, shift: Array, depth: int) -> Callable[[], object]:
        factors = zip(pairs, scale.ravel().tolist(), shift.ravel().tolist(), strict=True)
        calls = [
            partial(cv2.addWeighted, src, a, src, 0, b, dst, depth) for (dst, src), a, b in factors
        ]
        return lambda: [call() for call in calls]

    there, again = (1 / (255 * std), -mean / std), (255 * std, 255 * mean)
    sources, targets = ([image[..., 0]], [back[..., 0]]) if channels == 1 else (planes[::-1],) * 2
    widen = weigh(zip(floats, sources, strict=True), *there, cv2.CV_32F)
    narrow = weigh(zip(targets, floats, strict=True), *again, cv2.CV_8U)
    ways: dict[str, Action] = {
        "dlferry": ours(floats, image[..., ::-1].transpose(2, 0, 1), *there),
        "OpenCV": lambda: (channels > 1 and cv2.split(image, planes), widen()),
    }
    if channels < 4:
        blob = cv2.dnn.Image2BlobParams()
        blob.scalefactor, blob.mean = there[0].ravel().tolist(), (255 * mean).ravel().tolist()
        blob.size, blob.swapRB = (width, height), channels == 3
        ways["blob"] = partial(cv2.dnn.blobFromImageWithParams, image, floats[None], blob)
    forward = lead(floats, expected, ways, options)
    ways = {
        "dlferry": ours(back[..., ::-1].transpose(2, 0, 1), floats, *again, round=True),
        "OpenCV": lambda: (narrow(), channels > 1 and cv2.merge(planes, back)),
    }
    return forward["OpenCV"], forward.get("blob", 0), lead(back, image, ways, options)["OpenCV"]


def normalising(options: Any) -> None:
    heading("Job, and OpenCV's way", "Channels", *options.sizes)
    names = (
        "normalise: `split`, `addWeighted`",
        "normalise: `blobFromImage`",
        "back: `addWeighted`, `merge`",
    )
    for channels in options.channels:
        columns = [normalise(frame(size, channels), options) for size in options.sizes]
        for name, *figures in zip(names, *columns, strict=True):
            if any(figures):
                row(name, channels, *figures)


def best(ways: dict[str, Action]) -> float:
    """As `lead`, for calls that may be too short to time one by one."""
    number = max(1, int(0.002 / timeit.timeit(ways["dlferry"], number=1)))
    rounds = [[timeit.timeit(way, number=number) for way in ways.values()] for _ in range(15)]
    ours, *peers = map(min, zip(*rounds, strict=True))
    return float(min(peers) / ours)


def stacking(count: int, shape: tuple[int, ...]) -> tuple[float, float]:
    arrays = [np.full(shape, at % 256, "uint8") for at in range(count)]
    ours, theirs = list(map(dlferry.from_dlpack, arrays)), list(map(torch.from_numpy, arrays))
    out = empty((count, *shape))
    assert np.array_equal(dlferry.stack(ours, out=out), np.stack(arrays))
    calls: Any = {
        "dlferry": (dlferry.stack, ours),
        "NumPy": (np.stack, arrays),
        "PyTorch": (torch.stack, theirs),
    }
    outs = {"dlferry": dlferry.from_dlpack(out), "NumPy": out, "PyTorch": torch.from_numpy(out)}
    new = best({name: partial(*call) for name, call in calls.items()})
    return new, best({name: partial(*call, out=outs[name]) for name, call in calls.items()})


def gathering(count: int, shape: tuple[int, ...]) -> tuple[float, float]:
    table, order = empty(shape, "float32"), np.random.default_rng(0).integers(0, shape[0], count)
    table.reshape(-1)[:] = np.arange(table.size)
    out = empty((count, *shape[1:]), "float32")
    assert np.array_equal(dlferry.gather(table, order, out=out), table[order])
    ours, theirs = (
        [wrap(a) for a in (table, order, out)] for wrap in (dlferry.from_dlpack, torch.from_numpy)
    )
    new: dict[str, Any] = {
        "dlferry": partial(dlferry.gather, *ours[:2]),
        "NumPy": partial(table.take, order, 0),
        "PyTorch": partial(torch.index_select, theirs[0], 0, theirs[1]),
    }
    # NumPy's default mode would fill `out` through a buffer.
    more = {
        "dlferry": {"out": ours[2]},
        "NumPy": {"out": out, "mode": "clip"},
        "PyTorch": {"out": theirs[2]},
    }
    return best(new), best({name: partial(way, **more[name]) for name, way in new.items()})


def joining() -> None:
    heading("Job", "Into new memory", "With `out=`")
    shape: tuple[int, ...]
    for count, shape in (
        (2, (16,)),
        (32, (64,)),
        (4096, (256,)),
        (64, (84, 84)),
        (8, (224, 224, 3)),
        (128, (224, 224, 3)),
        (8, (1080, 1920, 3)),
    ):
        row(f"stack {count} of {list(shape)} uint8", *stacking(count, shape))
    for count, shape in (
        (4, (100, 8)),
        (100_000, (1000,)),
        (100_000, (4_000_000,)),
        (256, (1_000_000, 16)),
        (100_000, (1_000_000, 16)),
        (4096, (50_000, 768)),
        (64, (500, 3, 224, 224)),
    ):
        row(f"gather {count} of {list(shape)} float32", *gathering(count, shape))


def main() -> None:
    parts = ["move", "normalise", "join"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--channels", nargs="+", type=int, default=[1, 3, 4])
    parser.add_argument("--match", nargs="+", default=[""], help="only moves with such a name")
    parser.add_argument("--turns", type=int, default=6, help="for each contender")
    parser.add_argument("--verbose", action="store_true", help="print the times too")
    options = parser.parse_args()
    for set_threads in cv2.setNumThreads, torch.set_num_threads, dlferry.set_threads:
        set_threads(1)
    print(f"OpenCV {cv2.__version__}, NumPy {np.__version__}, PyTorch {torch.__version__}")
    if "move" in options.parts:
        moving(options)
    if "normalise" in options.parts:
        normalising(options)
    if "join" in options.parts:
        joining()


if __name__ == "__main__":
    main()
