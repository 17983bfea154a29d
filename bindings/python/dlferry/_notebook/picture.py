"""A tensor that is shaped like an image, as a small PNG."""

import base64
import struct
import zlib

from .._native.jobs import stats
from .._native.tensor import Tensor
from .markup import RULE, note
from .sample import is_cheap

_SIDE, _SMALLEST, _MOST_OBLONG = 256, 16, 8
# PNG's colour type for each number of channels: grey, RGB and RGBA.
_COLOURS = {1: 0, 3: 2, 4: 6}


def _image(tensor: Tensor) -> Tensor | None:
    """A view as rows, columns and channels. Of a batch, it is the first."""
    while tensor.ndim == 4 or (tensor.ndim > 4 and tensor.shape[0] == 1):
        tensor = tensor[0]
    if tensor.ndim == 2:
        tensor = tensor.unsqueeze(2)
    if tensor.ndim != 3 or tensor.dtype.name.startswith("complex"):
        return None
    if tensor.shape[2] not in _COLOURS:
        tensor = tensor.permute(1, 2, 0)
    short, long = sorted(tensor.shape[:2])
    fits = tensor.shape[2] in _COLOURS and short >= _SMALLEST and long <= short * _MOST_OBLONG
    return tensor if fits else None


def _png(pixels: Tensor) -> bytes:
    def chunk(kind: bytes, data: bytes) -> bytes:
        checksum = zlib.crc32(kind + data)
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", checksum)

    height, width, channels = pixels.shape
    header = struct.pack(">IIBBBBB", width, height, 8, _COLOURS[channels], 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + bytes(row) for row in pixels))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    )


def _levels(image: Tensor) -> tuple[Tensor, str]:
    """The image as bytes, and which values are its darkest and its brightest."""
    if image.dtype == "uint8":
        return image, "0 to 255"
    image = image.require(dtype="float64")
    found = stats(image)
    low, high = found.min or 0, found.max or 0
    if low >= 0 and high <= 1:
        low, high = 0, 1
    # The halves cannot overflow.
    scale = 127.5 / ((high / 2 - low / 2) or 1)
    pixels = image.require(dtype="uint8", scale=scale, shift=-low * scale, round=True)
    return pixels, f"{low:.4g} to {high:.4g}"


def picture_html(tensor: Tensor) -> str:
    if (image := _image(tensor)) is None:
        return ""
    height, width, _ = image.shape
    said = [f"first of {batch:,}"] if tensor.ndim > 3 and (batch := tensor.shape[-4]) > 1 else []
    step = -(-max(height, width) // _SIDE)
    if is_cheap(small := image[::step, ::step]):
        said += [f"1 in {step} rows and columns"] * (step > 1)
    else:
        top, left = (max(extent - _SIDE, 0) // 2 for extent in (height, width))
        if not is_cheap(small := image[top : top + _SIDE, left : left + _SIDE]):
            return ""
        said.append(f"the middle {small.shape[0]} by {small.shape[1]}")
    pixels, levels = _levels(small)
    source = f"data:image/png;base64,{base64.b64encode(_png(pixels)).decode()}"
    shown = pixels.shape[1] * max(1, 192 // max(pixels.shape[:2]))
    style = f"display:block;image-rendering:pixelated;border:{RULE};margin:4px 0"
    tag = f'<img alt="The tensor as a picture" width="{shown}" style="{style}" src="{source}">'
    return f"<div>{tag}{note(', '.join([*said, f'values {levels}']).capitalize())}</div>"
