"""The Python half of PythonNet.cs. It needs only the standard library, and NumPy for an array.

Nothing here is a .NET object, so what it keeps alive does not depend on either collector seeing the
other's references, and outlasts Python.NET's shutdown.
"""

import ctypes
import itertools
import sys
from collections import deque
from ctypes import POINTER, c_char_p, c_int, c_int32, c_int64, c_uint64, c_void_p, py_object
from typing import Any

READ_ONLY = 1

# The tokens of the owners that are gone, until .NET has seen them.
ended: deque[int] = deque()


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

    def __init__(self, handle: int, token: int) -> None:
        self.handle = handle
        self.token = token
        # The module's names may be gone before this is.
        self.report = ended.append
        self.tensor = Managed.from_address(handle)
        self.__array_interface__: dict[str, Any] = {}

    def __del__(self) -> None:
        self.tensor.deleter(self.handle)
        self.report(self.token)

    def __reduce__(self) -> str:
        raise TypeError("a copy of an array's owner would free its memory twice")


def take_ended(answer: int) -> None:
    """Write the token of an owner that is gone, or 0, at `answer`."""
    try:
        token = ended.popleft()
    except IndexError:
        token = 0
    c_int64.from_address(answer).value = token


def to_numpy(handle: int, name: str, token: int) -> Any:
    """View a handle's elements, and own it from now on."""
    owner = Owner(handle, token)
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


def exportable(source: Any) -> tuple[Any, int]:
    """Give what to ask for a capsule, and the flags that its producer would leave out."""
    if not hasattr(source, "__dlpack__"):
        raise TypeError(f"{type(source).__name__} has no __dlpack__, so it cannot be viewed")
    torch, masks = sys.modules.get("torch"), sys.modules.get("numpy.ma")
    if masks and isinstance(source, masks.MaskedArray) and masks.is_masked(source):
        raise BufferError("the array has masked elements; pass array.filled(value)")
    if torch and isinstance(source, torch.Tensor):
        if source.requires_grad:
            raise BufferError("the tensor requires grad; pass tensor.detach()")
        # Its capsule would not say that the sign is still to be changed.
        if source.is_neg():
            raise BufferError("the tensor's negative bit is set; call resolve_neg() first")
        is_strided = source.layout == torch.strided
        if is_strided and source.numel() and not source.untyped_storage().size():
            raise BufferError("the tensor has no memory: its storage was freed")
        # A capsule holds a tensor and not its storage, which `x.data = y` replaces.
        return source.detach(), 0
    family = type(source).__module__.partition(".")[0]
    # On any other dtype, TensorFlow ends the process.
    if family == "tensorflow" and not (source.dtype.is_numeric or source.dtype.is_bool):
        raise BufferError(f"TensorFlow cannot share tensors of {source.dtype.name}")
    return source, READ_ONLY if family in ("tensorflow", "jax", "jaxlib") else 0


def hold(source: Any, answer: int) -> None:
    """Keep an object's capsule, and fill in the `PythonNet.Loan` at `answer`."""
    source, flags = exportable(source)
    try:
        capsule = source.__dlpack__(max_version=(1, 0), copy=False)
    except TypeError:
        capsule = source.__dlpack__()
    name = capsule_name(capsule)
    if name not in (b"dltensor", b"dltensor_versioned"):
        raise BufferError(f"__dlpack__ gave a capsule named {name!r}")
    address = capsule_pointer(capsule, name)
    if name == b"dltensor_versioned":
        managed = Managed.from_address(address)
        if managed.version[0] != 1:
            raise BufferError(f"the tensor is of DLPack {managed.version[0]}; expected 1")
        address, flags = address + Managed.data.offset, flags | managed.flags
    token = next(tokens)
    held[token] = capsule
    (c_void_p * 6).from_address(answer)[:] = [token, address, flags, *FUNCTIONS]
