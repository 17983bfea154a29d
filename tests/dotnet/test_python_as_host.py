"""Python starts .NET through Python.NET, and has no dlferry of its own."""

import weakref

import numpy as np


def collect_arguments():
    """Python.NET keeps each object that was passed to .NET until its wrapper is collected."""
    from Python.Runtime import Finalizer
    from System import GC

    GC.Collect()
    GC.WaitForPendingFinalizers()
    Finalizer.Instance.Collect()


def test_an_array_is_viewed_for_as_long_as_the_tensor_lives(tensors):
    array = np.arange(6.0)
    alive, address = weakref.ref(array), array.ctypes.data
    tensor = tensors.FromPython(array)
    del array
    collect_arguments()
    assert tensor.Address.ToInt64() == address
    assert tensor.ToString() == "[0 1 2 3 4 5]"
    assert alive() is not None
    tensor.Dispose()
    assert alive() is None


def test_a_tensor_arrives_as_an_array_that_outlives_it(tensors):
    from DLFerry import DType

    tensor = tensors.Zeros(DType.Int32, 2, 3)
    array = tensor.ToNumPy()
    array[1, 2] = 7
    assert type(array) is np.ndarray
    assert "7" in tensor.ToString()
    assert not tensor.AsReadOnly().ToNumPy().flags.writeable
    tensor.Dispose()
    assert array.tolist() == [[0, 0, 0], [0, 0, 7]]
