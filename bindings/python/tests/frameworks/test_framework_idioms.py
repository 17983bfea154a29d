"""Our tensors in the frameworks' own functions, and their variables in ours."""

import weakref

import jax.numpy as jnp
import numpy as np
import pytest
import torch
import tvm_ffi

import dlferry

A = np.arange(6, dtype="int32").reshape(2, 3)


@pytest.mark.parametrize(
    "call",
    [
        jnp.asarray,
        jnp.array,
        jnp.zeros_like,
        lambda x: jnp.asarray([x, x]),
        lambda x: jnp.stack([x, x]),
        lambda x: jnp.ones(3) + x,
        lambda x: jnp.asarray(x, "float32"),
    ],
)
@pytest.mark.parametrize("array", [A, A.astype(jnp.bfloat16), A + np.int64(2**40), A[::-1] / 3])
def test_jax_takes_a_tensor_as_it_takes_an_array(call, array):
    ours, theirs = call(dlferry.from_dlpack(array)), call(array)
    assert (ours.dtype, ours.tolist()) == (theirs.dtype, theirs.tolist())


def test_pytorchs_constructors_read_the_values_but_for_asarray():
    t = dlferry.from_dlpack(A.copy())
    for make in (torch.as_tensor, torch.tensor, torch.from_dlpack):
        assert (make(t).dtype, make(t).tolist()) == (torch.int32, A.tolist())
    # The manual warns of this, which is how it treats every buffer.
    assert torch.asarray(t).shape == torch.asarray(memoryview(A.copy())).shape == (6,)
    assert torch.frombuffer(t, dtype=torch.int32).tolist() == A.ravel().tolist()


def test_only_a_writable_get_reaches_pytorch_with_no_copy():
    with dlferry.Store() as store:
        store["x"] = np.zeros(1 << 20, "uint8")
        store.get("x").to_torch(copy=False)
        with pytest.raises(dlferry.NeedsCopyError):
            store.get("x", readonly=True).to_torch(copy=False)
    assert "would copy all of it" in " ".join(dlferry.Store.get.__doc__.split())


def test_a_variable_gives_its_value_of_that_moment():
    import tensorflow as tf

    for make in (tf.Variable, tf.keras.Variable):
        variable = make(A.astype("float32"))
        with dlferry.Store() as store:
            store["one"], store["tree"] = variable, {"weights": [variable]}
            assert store["one"].tolist() == store["tree"]["weights.0"].tolist() == A.tolist()
        view = dlferry.from_dlpack(variable)
        assert view.data_ptr == dlferry.from_dlpack(variable).data_ptr
        variable.assign_add(tf.ones((2, 3)))
        assert view.tolist() == A.tolist()
        with pytest.raises(ValueError, match="read-only"):
            dlferry.copy(variable, 0)
    with pytest.raises(BufferError, match="string"):
        dlferry.from_dlpack(tf.Variable(["text"]))


def test_tvm_ffi_takes_and_returns_our_tensors_through_the_exchange_api(monkeypatch):
    monkeypatch.setattr(dlferry.Tensor, "__dlpack__", None)
    array = A.copy()
    alive, t = weakref.ref(array), dlferry.from_dlpack(array).T
    theirs, back = tvm_ffi.from_dlpack(t), tvm_ffi.get_global_func("testing.echo")(t)
    assert (theirs.data_ptr(), theirs.shape, theirs.strides) == (t.data_ptr, t.shape, t.strides)
    assert (type(back), back.data_ptr, back.tolist()) == (dlferry.Tensor, t.data_ptr, A.T.tolist())
    del array, t, theirs
    assert alive() is not None
    del back
    assert alive() is None
