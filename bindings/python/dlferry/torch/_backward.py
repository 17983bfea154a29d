"""The backward operators that PyTorch neither decomposes nor translates, in forward ones."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

aten = torch.ops.aten


def _per_axis(values: Sequence[int], count: int) -> list[int]:
    return list(values) * (count // len(values))


def _convolution(
    grad: torch.Tensor,
    x: torch.Tensor,
    weight: torch.Tensor,
    bias_sizes: Sequence[int] | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
    wanted: Sequence[bool],
) -> tuple[torch.Tensor | None, ...]:
    kernel = weight.shape[2:]
    stride, padding, dilation = (_per_axis(v, len(kernel)) for v in (stride, padding, dilation))
    zeros = [0] * len(kernel)
    # The input and the output of the plain convolution, whichever way this one runs.
    source, result = (grad, x) if transposed else (x, grad)

    def cropped(tensor: torch.Tensor, sizes: Sequence[int]) -> torch.Tensor:
        return tensor[(..., *map(slice, sizes))]

    of_x = of_weight = of_bias = None
    if wanted[0]:
        # A stride may leave the end of the input unread. Its longest possible end is cut to size.
        ends = zeros if transposed else [step - 1 for step in stride]
        of_x = aten.convolution(
            grad, weight, None, stride, padding, dilation, not transposed, ends, groups
        )
        of_x = cropped(of_x, x.shape[2:])
    if wanted[1]:
        # With the batch as the channels, a convolution sums over it.
        images = source.unflatten(1, (groups, -1)).transpose(0, 2).flatten(1, 2)
        of_weight = aten.convolution(
            images, result.transpose(0, 1), None, dilation, padding, stride, False, zeros, groups
        )
        of_weight = cropped(of_weight.transpose(0, 1), kernel).contiguous()
    if wanted[2]:
        of_bias = grad.sum([0, *range(2, grad.ndim)])
    return of_x, of_weight, of_bias


def _max_pool(grad: torch.Tensor, x: torch.Tensor, *rest: Any, axes: int) -> torch.Tensor:
    """PyTorch's own is only for two axes, and declines under `use_deterministic_algorithms`."""
    zeros, indices = torch.zeros_like(x).flatten(-axes), rest[-1].flatten(-axes)
    return zeros.scatter_add(-1, indices, grad.flatten(-axes)).view(x.shape)


def _unpool(
    grad: torch.Tensor, x: torch.Tensor, pool: Callable[[torch.Tensor, int], torch.Tensor]
) -> torch.Tensor:
    """An average is a matrix along each axis, which pooling the identity's rows gives."""
    # PyTorch computes them now: the ONNX optimizer would, and gets `ceil_mode` wrong.
    with _disable_current_modes():
        rows, columns = (
            pool(torch.eye(int(x.shape[axis]), dtype=x.dtype)[None], axis)[0].to(x.device)
            for axis in (-2, -1)
        )
    return rows @ grad @ columns.T


def _average_pool(
    grad: torch.Tensor,
    x: torch.Tensor,
    kernel: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    ceil_mode: bool,
    count_include_pad: bool,
    divisor: int | None,
) -> torch.Tensor:
    def pool(eye: torch.Tensor, axis: int) -> torch.Tensor:
        size, step, pad = (v[axis % len(v)] for v in (kernel, stride or kernel, padding))
        return aten.avg_pool2d(eye, [1, size], [1, step], [0, pad], ceil_mode, count_include_pad)

    return _unpool(grad, x, pool)


def _adaptive_average_pool(grad: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    def pool(eye: torch.Tensor, axis: int) -> torch.Tensor:
        return aten._adaptive_avg_pool2d(eye, [eye.shape[1], int(grad.shape[axis])])

    return _unpool(grad, x, pool)


DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    aten.convolution_backward.default: _convolution,
    aten.max_pool2d_with_indices_backward.default: partial(_max_pool, axes=2),
    aten.max_pool3d_with_indices_backward.default: partial(_max_pool, axes=3),
    aten.avg_pool2d_backward.default: _average_pool,
    aten._adaptive_avg_pool2d_backward.default: _adaptive_average_pool,
}
