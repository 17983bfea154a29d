"""What makes a pointer compute: each operator and method is one of the tracer's, run remotely.

A pointer stays a handle, so `==`, hashing, truth, `take`, `shape` and `dtype` are not here. Nor is
`len`, which truth would follow. The tracer is imported by the first operation.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import Any

from ._frameworks import to_numpy
from ._native.remote import Pointer

_REFLECTED = "add sub mul truediv floordiv mod pow matmul and or xor"
_WITHOUT_ARGUMENTS = """
    __neg__ __pos__ __invert__ __abs__ abs sqrt exp log log1p tanh ravel flatten
    relu sigmoid silu softplus
"""
_WITH_ARGUMENTS = """
    __lt__ __le__ __gt__ __ge__ __getitem__ astype reshape transpose swapaxes squeeze dot clip
    sum prod cumsum mean var std max min argmax argmin any all random_uniform random_normal
    leaky_relu elu gelu softmax log_softmax
"""


def _compute(operation: object, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    from ._trace.pointers import compute

    return compute(operation, arguments, options)


def _method(name: str) -> Callable[..., Any]:
    def bare(self: Pointer) -> Any:
        return _compute(name, (self,), {})

    def general(self: Pointer, /, *arguments: object, **options: object) -> Any:
        return _compute(name, (self, *arguments), options)

    method = bare if name in _WITHOUT_ARGUMENTS.split() else general
    method.__name__, method.__qualname__ = name, f"Pointer.{name}"
    method.__doc__ = f"Queues a placeholder's `{name}`, and returns a pointer to the result."
    return method


def _boxed(x: object) -> object:
    """A pointer as one element of an array, which NumPy compares by identity."""
    if not isinstance(x, Pointer):
        return x
    box = sys.modules["numpy"].empty((), object)
    box[()] = x
    return box


def check_tensor(pointer: Pointer) -> None:
    if pointer.kind == "plan":
        raise TypeError(f"{pointer.id} is a plan, not a tensor; call it, or fetch() it")
    if pointer.is_bundle:
        raise TypeError(f"{pointer.id} is a bundle, not a tensor; get() it, or send one member")


class PointerMethods:
    def __array__(self: Any, dtype: Any = None, copy: bool | None = None) -> Any:
        """Waits for the tensor, and gets it."""
        check_tensor(self)
        if copy is False:
            raise ValueError(f"{self.id} is at a location, so it cannot be an array without a copy")
        array = to_numpy(self.get())
        return array if dtype is None else array.astype(dtype, copy=False)

    def __array_ufunc__(self: Any, ufunc: Any, method: str, /, *inputs: Any, **options: Any) -> Any:
        numpy = sys.modules["numpy"]
        if method != "__call__":
            raise TypeError(f"a plan cannot trace numpy.{ufunc.__name__}.{method}")
        if options:
            raise TypeError(
                f"a plan cannot trace numpy.{ufunc.__name__} with {', '.join(options)}="
            )
        if ufunc in (numpy.equal, numpy.not_equal) and isinstance(inputs[0], numpy.ndarray):
            # Both `array == pointer` and `pointer == array` arrive so, and must not compute.
            return ufunc(*map(_boxed, inputs))
        return _compute(ufunc, inputs, {})

    def __array_function__(
        self: Any, function: Any, _types: object, arguments: Any, options: Any, /
    ) -> Any:
        if function.__name__ in ("shape", "ndim", "size") and len(arguments) == 1 and not options:
            return getattr(self, function.__name__)
        return _compute(function, arguments, options)


def _ndim(self: Pointer) -> int:
    """The number of axes. It waits only for a result whose plan does not declare that."""
    check_tensor(self)
    return len(self._layout()[1])


def _size(self: Pointer) -> int | None:
    """The number of elements, or None while `shape` is."""
    return None if self.shape is None else math.prod(self.shape)


for _name in (
    *(f"__{side}{name}__" for name in _REFLECTED.split() for side in ("", "r")),
    *_WITHOUT_ARGUMENTS.split(),
    *_WITH_ARGUMENTS.split(),
):
    setattr(PointerMethods, _name, _method(_name))

# What `add_methods` leaves out, since it is not callable.
ATTRIBUTES = {
    "T": property(_method("T")),
    "mT": property(_method("mT")),
    "ndim": property(_ndim),
    "size": property(_size),
    # Python would otherwise iterate by indexing, and queue calls without end.
    "__iter__": None,
}
