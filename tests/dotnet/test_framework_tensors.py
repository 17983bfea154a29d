"""What `FromPython` makes of PyTorch's, TensorFlow's and JAX's tensors."""

import jax.numpy as jnp
import pytest
import tensorflow as tf
import torch
from torch.multiprocessing.reductions import StorageWeakRef


def test_a_view_keeps_the_storage_that_pytorch_replaces(tensors):
    x = torch.full([3], 7)
    storage = StorageWeakRef(x.untyped_storage())
    view = tensors.FromPython(x)
    x.data = torch.zeros(3, dtype=x.dtype)
    assert not storage.expired()
    assert view.ToString() == "[7 7 7]"
    torch.from_numpy(view.ToNumPy())[0] = 1
    assert view.ToString() == "[1 7 7]"


def test_what_a_capsule_would_get_wrong_is_refused(tensors):
    freed = torch.ones(3)
    freed.untyped_storage().resize_(0)
    for source, cause in [
        (freed, "storage was freed"),
        (torch.ones(1, requires_grad=True), "requires grad"),
        (torch.tensor([1j]).conj().imag, "negative bit"),
        (tf.constant(["text"]), "cannot share tensors of string"),
    ]:
        with pytest.raises(BufferError, match=cause):
            tensors.FromPython(source)


@pytest.mark.parametrize("make", [tf.constant, jnp.array])
def test_an_immutable_tensor_is_read_only(tensors, make):
    view = tensors.FromPython(make([1, 2]))
    assert (view.ToString(), view.IsReadOnly) == ("[1 2]", True)
