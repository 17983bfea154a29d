"""C# and PyTorch in one process, with .NET started inside Python."""

import ctypes
import gc
import os
from ctypes import c_char_p, c_float, c_int, c_int64, c_void_p

import pytest
import torch
from torch.multiprocessing.reductions import StorageWeakRef

import dlferry

host = ctypes.CDLL(os.environ["INTEROP_PRODUCERS"])
host.dotnet_function.argtypes = [c_char_p] * 3
host.dotnet_function.restype = c_void_p


def csharp(method, result, *parameters):
    assembly = os.fsencode(os.environ["INTEROP_ASSEMBLY"])
    function = host.dotnet_function(assembly, b"Interop.Exports, Interop", method.encode())
    assert function
    return ctypes.CFUNCTYPE(result, *parameters)(function)


def test_a_csharp_array_reaches_torch_at_the_same_address():
    deletions = csharp("Deletions", c_int)
    address = c_void_p()
    handle = csharp("Produce", c_void_p, c_void_p)(ctypes.byref(address))
    tensor = dlferry.to_torch(dlferry.from_address(handle), copy=False)
    gc.collect()
    assert deletions() == 0

    assert tensor.data_ptr() == address.value
    assert (tensor.dtype, tensor.tolist()) == (torch.int32, [[0, 1], [2, 3], [4, 5]])
    tensor[2, 0] = 40
    assert csharp("ProducedAt", c_int, c_int)(4) == 40

    del tensor
    assert deletions() == 1


@pytest.mark.parametrize(
    "view", [lambda t: t, lambda t: t.T[1:, ::2]], ids=["contiguous", "strided with an offset"]
)
def test_a_torch_tensor_reaches_csharp_at_the_same_address(view):
    swap = csharp("Swap", c_float, c_int64, c_int64, c_float)
    tensor = view(torch.arange(12.0).reshape(3, 4))
    storage = StorageWeakRef(tensor.untyped_storage())
    old = tensor[2, 1].item()

    assert csharp("Hold", c_void_p, c_void_p)(dlferry.to_address(tensor)) == tensor.data_ptr()
    assert swap(2, 1, -1.0) == old
    assert tensor[2, 1] == -1.0

    del tensor
    gc.collect()
    assert not storage.expired()
    assert swap(2, 1, 0.0) == -1.0
    csharp("Forget", None)()
    assert storage.expired()
