"""Looking at a tensor in bounded time. Its pages may be on a disk, where each run is a seek."""

import math
import random

from .._native.tensor import Tensor, concat

_PAGE = 4096
_MOST_ELEMENTS, _MOST_RUNS, _MOST_BYTES = 1 << 22, 1024, 64 << 20
_BLOCKS, _BLOCK_ELEMENTS = 256, 1024


def is_cheap(tensor: Tensor) -> bool:
    """Whether it has few elements, in few and short runs of memory."""
    runs, length = 1, tensor.dtype.itemsize
    for stride, extent in sorted(zip(map(abs, tensor.strides), tensor.shape, strict=True)):
        step = stride * tensor.dtype.itemsize
        if step <= length + _PAGE:
            length += step * (extent - 1)
        else:
            runs *= extent
    return tensor.size <= _MOST_ELEMENTS and runs <= _MOST_RUNS and runs * length <= _MOST_BYTES


def sample(tensor: Tensor) -> Tensor:
    """A copy of blocks from all over it, each close together in memory, and always the same."""
    nearest_first = sorted(range(tensor.ndim), key=lambda at: abs(tensor.strides[at]) or math.inf)
    tensor = tensor.permute(nearest_first)
    block, room = [], _BLOCK_ELEMENTS
    for extent, stride in zip(tensor.shape, tensor.strides, strict=True):
        reach = 16 * _PAGE // max(abs(stride) * tensor.dtype.itemsize, 1)
        block.append(max(1, min(extent, room, reach)))
        room //= block[-1]
    grid = [-(-extent // side) for extent, side in zip(tensor.shape, block, strict=True)]
    total = math.prod(grid)
    # One from each of equal shares. A fixed step could keep meeting the same column.
    shares, draw, parts = min(total, _BLOCKS), random.Random(0).randrange, []
    for share in range(shares):
        number, key = draw(share * total // shares, (share + 1) * total // shares), []
        for blocks, side in zip(grid, block, strict=True):
            number, at = divmod(number, blocks)
            key.append(slice(at * side, (at + 1) * side))
        parts.append(tensor[tuple(key)].T.reshape(-1, copy=None))
    return concat(parts)
