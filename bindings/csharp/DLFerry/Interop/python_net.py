"""The Python half of PythonNet.cs. It needs only the standard library, and NumPy for an array.

Nothing here is a .NET object, so what it keeps alive does not depend on either collector seeing the
other's references, and outlasts Python.NET's shutdown.
"""

import ctypes
import itertools
from ctypes import POINTER, c_char_p, c_int, c_int32, c_int64, c_uint64, c_void_p, py_object
from typing import Any

READ_ONLY = 1


class Managed(ctypes.Structure):
    """DLPack's DLManagedTensorVersioned."""

    _fields_ = (
        ("version", c_int32 * 2),
        ("context", c_void_p),
        ("deleter", ctypes.CFUNCTYPE(None, c_void_p)),
        ("flags", c_uint64),
        ("data", c_void_p),
        ("device", c_int32 * 2),
        ("ndim", c_int32),
        ("dtype", c_int32),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class Owner:
    """The base of an array. It owns one of our handles."""

    def __init__(self, handle: int) -> None:
        self.handle = handle
        self.tensor = Managed.from_address(handle)
        self.__array_interface__: dict[str, Any] = {}

    def __del__(self) -> None:
        self.tensor.deleter(self.handle)

    def __reduce__(self) -> str:
        raise TypeError("a copy of an array's owner would free its memory twice")


def to_numpy(handle: int, name: str) -> Any:
    """View a handle's elements, and own it from now on."""
    owner = Owner(handle)
    import numpy

    try:
        dtype = numpy.dtype(name)
    except TypeError:
        raise TypeError(f"NumPy has no {name}; import ml_dtypes, or cast the tensor") from None
    tensor = owner.tensor
    axes = range(tensor.ndim)
    # An empty tensor may have no address, which NumPy would take for no data.
    first = (tensor.data or handle) + tensor.byte_offset
    owner.__array_interface__ = {
        "version": 3,
        "data": (first, bool(tensor.flags & READ_ONLY)),
        "typestr": f"|V{dtype.itemsize}",
        "shape": tuple(tensor.shape[axis] for axis in axes),
        "strides": tuple(tensor.strides[axis] * dtype.itemsize for axis in axes),
    }
    return numpy.asarray(owner).view(dtype)


def function(name: str, result: Any, *parameters: Any) -> Any:
    """Declare a function of Python's own, without changing anyone else's declaration of it."""
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


capsule_name = function("PyCapsule_GetName", c_char_p, py_object)
capsule_pointer = function("PyCapsule_GetPointer", c_void_p, py_object, c_char_p)

# The capsules that .NET's tensors view. None is consumed, so dropping one runs its deleter.
held: dict[int, object] = {}
tokens = itertools.count(1)


def drop(token: int) -> int:
    """Let go of a capsule, if that has not been done."""
    held.pop(token, None)
    return 0


pending_drop = ctypes.PYFUNCTYPE(c_int, c_void_p)(drop)
FUNCTIONS = [
    ctypes.cast(each, c_void_p).value
    for each in (
        ctypes.pythonapi.Py_IsInitialized,
        ctypes.pythonapi.Py_AddPendingCall,
        pending_drop,
    )
]
# .NET may use its tensors while Python ends, and after.
function("Py_IncRef", None, py_object)((held, pending_drop))


def hold(source: Any, answer: int) -> None:
    """Keep an object's capsule, and fill in the `PythonNet.Loan` at `answer`."""
    if not hasattr(source, "__dlpack__"):
        raise TypeError(f"{type(source).__name__} has no __dlpack__, so it cannot be viewed")
    # PyTorch's capsule would not say that the sign is still to be changed.
    if hasattr(source, "is_neg") and source.is_neg():
        raise BufferError("the tensor's negative bit is set; call resolve_neg() first")
    try:
        capsule = source.__dlpack__(max_version=(1, 0), copy=False)
    except TypeError:
        capsule = source.__dlpack__()
    name = capsule_name(capsule)
    if name not in (b"dltensor", b"dltensor_versioned"):
        raise BufferError(f"__dlpack__ gave a capsule named {name!r}")
    address, flags = capsule_pointer(capsule, name), 0
    if name == b"dltensor_versioned":
        managed = Managed.from_address(address)
        if managed.version[0] != 1:
            raise BufferError(f"the tensor is of DLPack {managed.version[0]}; expected 1")
        address, flags = address + Managed.data.offset, managed.flags
    token = next(tokens)
    held[token] = capsule
    (c_void_p * 6).from_address(answer)[:] = [token, address, flags, *FUNCTIONS]
