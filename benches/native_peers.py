"""oneDNN's reorder, libyuv and OpenCV, as actions on NumPy's arrays."""

import contextlib
import ctypes
import os
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import cv2
import numpy as np

Array = np.ndarray[Any, Any]
Action = Callable[[], object]

YUV = ctypes.CDLL("libyuv.so.0")
DNNL = ctypes.CDLL(os.environ["DLFERRY_ONEDNN"])
DNNL_TYPES = {
    "float16": 1,
    "bfloat16": 2,
    "float32": 3,
    "int32": 4,
    "uint8": 6,
    "float8_e4m3fn": 10,
}
DNNL_CPU, DNNL_IN_ORDER, DNNL_SRC, DNNL_DST = 1, 1, 1, 17


def yuv(name: str, planes: list[Array], *rest: int, flips: bool = False) -> Action:
    """libyuv's functions take each plane with its pitch, and then the source's size."""
    height, width = planes[0].shape[:2]
    numbers = [number for plane in planes for number in (plane.ctypes.data, plane.strides[0])]
    function = YUV[name]
    function.argtypes = [ctypes.c_ssize_t] * (len(numbers) + 2 + len(rest))
    return partial(function, *numbers, width, -height if flips else height, *rest)


class Argument(ctypes.Structure):
    _fields_ = (("number", ctypes.c_int), ("memory", ctypes.c_void_p))


def create(kind: str, *arguments: object) -> ctypes.c_void_p:
    made = ctypes.c_void_p()
    if status := DNNL[f"dnnl_{kind}"](ctypes.byref(made), *arguments):
        raise NotImplementedError(f"dnnl_{kind} gave the status {status}")
    return made


@cache
def engine() -> ctypes.c_void_p:
    return create("engine_create", DNNL_CPU, ctypes.c_size_t(0))


def reorder(dst: Array, src: Array) -> Action:
    """Making the primitive is left out of the time."""
    layouts, arguments = [], (Argument * 2)()
    for at, (number, array) in enumerate([(DNNL_SRC, src), (DNNL_DST, dst)]):
        if array.dtype.name not in DNNL_TYPES or min(array.strides) <= 0:
            raise NotImplementedError
        dims, code = ctypes.c_int64 * 12, DNNL_TYPES[array.dtype.name]
        shape, strides = (
            dims(*array.shape),
            dims(*(step // array.itemsize for step in array.strides)),
        )
        layouts += [
            create("memory_desc_create_with_strides", array.ndim, shape, code, strides),
            engine(),
        ]
        arguments[at] = Argument(
            number, create("memory_create", *layouts[-2:], ctypes.c_void_p(array.ctypes.data))
        )
    primitive = create("primitive_create", create("reorder_primitive_desc_create", *layouts, None))
    stream = create("stream_create", engine(), DNNL_IN_ORDER)
    return lambda: (
        DNNL.dnnl_primitive_execute(primitive, stream, 2, arguments),
        DNNL.dnnl_stream_wait(stream),
    )


def each(actions: list[Action]) -> Action:
    return lambda: [action() for action in actions]


def ways(dst: Array, src: Array) -> dict[str, Action]:
    """Those that can make a copy: oneDNN's, and the others' for a transpose or for images."""
    found: dict[str, Action] = {}
    with contextlib.suppress(NotImplementedError):
        found["oneDNN"] = reorder(dst, src)
    if dst.dtype != src.dtype or not dst.flags.c_contiguous:
        return found
    if src.ndim == 2 and src.T.flags.c_contiguous and src.itemsize <= 8:
        same = {1: "u1", 2: "u2", 4: "f4", 8: "f8"}[src.itemsize]
        found["OpenCV"] = partial(cv2.transpose, src.T.view(same), dst.view(same))
        if src.itemsize == 1:
            found["libyuv"] = yuv("TransposePlane", [src.T, dst])
    elif src.ndim == 4 and src.itemsize == 1:
        pairs = list(zip(dst, src, strict=True))
        if src.shape[1] == 3 and src.strides[1] == 1:
            splits = [(frame.transpose(1, 2, 0), list(planes)) for planes, frame in pairs]
            found["OpenCV"] = each([partial(cv2.split, *split) for split in splits])
            found["libyuv"] = each(
                [yuv("SplitRGBPlane", [frame, *planes]) for frame, planes in splits]
            )
        elif src.shape[3] == 3 and src.strides[2] == 1:
            merges = [(list(planes.transpose(2, 0, 1)), frame) for frame, planes in pairs]
            found["OpenCV"] = each([partial(cv2.merge, *merge) for merge in merges])
            found["libyuv"] = each(
                [yuv("MergeRGBPlane", [*planes, frame]) for planes, frame in merges]
            )
    return found
