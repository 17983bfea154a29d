"""PyTorch tensors whose memory is not their values, and the C exchange API."""

import weakref

import numpy as np
import pytest
import torch

import dlferry
from handmade import run_python


class Subclass(torch.Tensor):
    pass


COMPLEX = torch.tensor([1 + 2j, 3 - 4j])
LAZY = {
    "conjugated": (COMPLEX.conj(), "resolve_conj"),
    "negated": (COMPLEX.conj().imag, "resolve_neg"),
    "negated integers": (torch._neg_view(torch.tensor([1, 2])), "resolve_neg"),
    "negated complex": (torch._neg_view(COMPLEX), "resolve_neg"),
    "leaf": (torch.ones(2, requires_grad=True), "detach"),
    "result": (torch.ones(2, dtype=torch.bfloat16, requires_grad=True) * 2, "detach"),
    "parameter": (torch.nn.Parameter(torch.ones(2)), "detach"),
}
TAKERS = [
    dlferry.from_dlpack,
    dlferry.to_numpy,
    dlferry.to_torch,
    dlferry.to_address,
    lambda x: dlferry.from_dlpack(x, copy=True),
    lambda x: dlferry.from_dlpack(x, copy=False),
    lambda x: dlferry.copy(dlferry.zeros(2, "complex64"), x),
    lambda x: dlferry.copy(x, 0),
]


@pytest.mark.parametrize("kind", LAZY)
def test_lazy_and_tracked_tensors_are_refused_with_the_remedy(kind):
    tensor, remedy = LAZY[kind]
    for take in TAKERS:
        with pytest.raises(BufferError, match=remedy):
            take(tensor)
        with pytest.raises(BufferError):
            take(tensor.as_subclass(Subclass))
    resolved = getattr(tensor, remedy)()
    assert dlferry.from_dlpack(resolved).tolist() == resolved.tolist()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.eye(2).to_sparse(),
        lambda: torch.eye(2).to_sparse_csr(),
        lambda: torch.eye(2).to_mkldnn(),
        lambda: torch.ones(2, device="meta"),
        lambda: torch._efficientzerotensor(2),
        lambda: torch.quantize_per_tensor(torch.ones(2), 0.1, 3, torch.quint8),
        lambda: torch.nested.nested_tensor([torch.ones(2), torch.ones(3)]),
    ],
    ids=["sparse", "csr", "mkldnn", "meta", "zero", "quantized", "nested"],
)
def test_tensors_without_plain_memory_are_refused(make):
    tensor = make()
    with pytest.raises((BufferError, RuntimeError)):
        dlferry.from_dlpack(tensor)


@pytest.mark.parametrize("offset", [0, 5000])
def test_a_tensor_whose_storage_was_freed_is_refused(offset):
    tensor = torch.ones(10_000)[offset:]
    tensor.untyped_storage().resize_(0)
    with pytest.raises(BufferError):
        dlferry.from_dlpack(tensor)


def test_plain_tensors_come_through_the_exchange_api(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "__dlpack__", None)
    for tensor in (torch.ones(2), torch.nn.Parameter(torch.ones(2), requires_grad=False)):
        assert dlferry.from_dlpack(tensor).data_ptr == tensor.data_ptr()


def test_another_librarys_exchange_api_is_used_unless_overridden():
    import tvm_ffi

    array = np.arange(3)
    assert dlferry.from_dlpack(tvm_ffi.from_dlpack(array)).data_ptr == array.ctypes.data

    class Redirected(torch.Tensor):
        def __dlpack__(self, **request):
            return array.__dlpack__(**request)

    assert dlferry.from_dlpack(torch.ones(2).as_subclass(Redirected)).tolist() == [0, 1, 2]


@pytest.mark.parametrize("copy", [None, False])
def test_pytorch_is_asked_for_the_default_stream_and_not_left_to_its_own_of_minus_one(copy):
    streams = []

    class Watched(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            if function is torch.Tensor.__dlpack__:
                streams.append(kwargs["stream"])
            return super().__torch_function__(function, types, args, kwargs)

    dlferry.from_dlpack(torch.ones(2).as_subclass(Watched), copy=copy)
    assert streams == [None]


def test_each_side_keeps_the_others_memory_alive():
    array = np.arange(4.0)
    alive = weakref.ref(array)
    t = dlferry.from_dlpack(dlferry.to_torch(array)[1:])
    del array
    t[0] = 7
    assert alive().tolist() == [0, 7, 2, 3]
    del t
    assert alive() is None


@pytest.mark.parametrize("view", [lambda weight: weight, torch.Tensor.detach])
def test_a_view_of_a_parameter_outlives_the_conversion_of_its_module(view):
    array = np.arange(4.0)
    alive, module = weakref.ref(array), torch.nn.Module()
    module.weight = torch.nn.Parameter(torch.from_numpy(array), requires_grad=False)
    t = dlferry.from_dlpack(view(module.weight))
    del array
    module.half()
    assert alive() is not None
    assert t.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("kind", [torch.Tensor, Subclass])
@pytest.mark.parametrize(
    "replace",
    [
        lambda x: setattr(x, "data", torch.ones(4, dtype=x.dtype)),
        lambda x: x.set_(),
        lambda x: x.set_(torch.ones(9, dtype=x.dtype)),
    ],
    ids=["data", "set_()", "set_(other)"],
)
def test_a_view_outlives_the_replacement_of_its_tensors_storage(kind, replace):
    array = np.arange(4.0)
    alive, tensor = weakref.ref(array), torch.from_numpy(array)
    # Unlike `as_subclass`, this makes no view, whose base would keep the storage.
    tensor = torch.Tensor._make_subclass(kind, tensor)
    t = dlferry.from_dlpack(tensor)
    del array
    replace(tensor)
    assert alive() is not None
    assert t.tolist() == [0, 1, 2, 3]
    del t
    assert alive() is None


def test_a_write_does_not_reach_the_tensor_that_a_lazy_clone_shares():
    original = torch.ones(2)
    clone = torch._lazy_clone(original)
    dlferry.copy(clone, 5)
    assert (original.tolist(), clone.tolist()) == ([1, 1], [5, 5])


def test_a_long_chain_of_round_trips_is_freed_without_recursion():
    code = """
        import weakref, numpy as np, torch, dlferry
        array = np.ones(3)
        first, tensor = weakref.ref(array), torch.from_numpy(array)
        del array
        for _ in range(200_000):
            tensor = torch.from_dlpack(dlferry.from_dlpack(tensor))
        print(first() is None, end=" ")
        del tensor
        print(first() is None)
    """
    assert run_python(code) == "False True"


def test_torch_dtypes_and_masks():
    assert dlferry.zeros(1, torch.bfloat16).to_torch().dtype == torch.bfloat16
    with pytest.raises(TypeError, match="PyTorch has no float8_e3m4"):
        dlferry.zeros(1, "float8_e3m4").to_torch()
    t = dlferry.zeros((2, 3))
    assert t[torch.tensor(1)].shape == (3,)
    assert t[torch.tensor([1])].shape == t[torch.tensor([False, True])].shape == (1, 3)
    with pytest.raises(TypeError):
        t[torch.tensor(True)]


def test_a_flag_that_is_set_in_place_is_seen_with_no_python_call():
    tensor, calls = torch.ones(2), []

    class Watch(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            calls.append(function.__name__)
            return function(*args, **(kwargs or {}))

    dlferry.from_dlpack(tensor)
    with Watch():
        dlferry.from_dlpack(tensor)
    assert calls == ["untyped_storage"]
    with pytest.raises(BufferError, match="detach"):
        dlferry.from_dlpack(tensor.requires_grad_())
    torch._C._set_neg(tensor.requires_grad_(False), True)
    with pytest.raises(BufferError, match="resolve_neg"):
        dlferry.from_dlpack(tensor)


def test_writing_to_what_came_from_a_read_only_mapping_is_safe(tmp_path):
    path = tmp_path / "x"
    path.write_bytes(bytes(64))
    code = f"""
        import builtins, dlferry, torch
        for readonly in (True, False):
            t = dlferry.map({str(path)!r}, "float32", readonly=readonly)
            tensor = t.to_torch().add_(1)
            print(tensor.data_ptr() == t.data_ptr, int(tensor.sum()))
        builtins.alive_at_exit = dlferry.from_dlpack(tensor), dlferry.to_torch(bytearray(4))
    """
    assert run_python(code).split() == ["False", "16", "True", "16"]
    assert path.read_bytes() == bytes(64)
