"""What torch.save writes, read without PyTorch and compared with what PyTorch reads."""

import argparse
import collections
import dataclasses
import json
import os
import warnings
import zipfile

import numpy as np
import pytest
import torch

import dlferry

pytestmark = pytest.mark.frameworks

FORMS = {
    "zip": {},
    "zip-protocol-5": {"pickle_protocol": 5},
    "older": {"_use_new_zipfile_serialization": False},
    "older-protocol-4": {"_use_new_zipfile_serialization": False, "pickle_protocol": 4},
}
DTYPES = [
    "bool",
    "uint8",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint16",
    "uint32",
    "uint64",
    "float16",
    "bfloat16",
    "float32",
    "float64",
    "complex32",
    "complex64",
    "complex128",
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "float8_e8m0fnu",
    "float4_e2m1fn_x2",
]


@pytest.fixture(params=FORMS)
def save(request, tmp_path):
    def save(value):
        torch.save(value, tmp_path / "x.pt", **FORMS[request.param])
        return tmp_path / "x.pt"

    return save


def bits(tensor):
    return tensor.detach().contiguous().reshape(-1).view(torch.uint8).numpy().tobytes()


def assert_same(ours, theirs):
    if isinstance(theirs, torch.Tensor):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        assert bits(ours) == bits(theirs)
    elif isinstance(theirs, dict):
        assert list(ours) == list(theirs)
        for key in theirs:
            assert_same(ours[key], theirs[key])
    elif isinstance(theirs, list | tuple):
        assert type(ours) is type(theirs)
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    else:
        assert (type(ours), ours) == (type(theirs), theirs)


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = torch.nn.Embedding(10, 4)
        self.body = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4))
        self.head = torch.nn.Linear(4, 10, bias=False)
        self.head.weight = self.embed.weight

    def forward(self, x):
        return self.head(self.body(self.embed(x)))


def test_every_dtype(save):
    noise = torch.randint(0, 256, (3, 32), dtype=torch.uint8)
    with warnings.catch_warnings(action="ignore"):
        tensors = {name: noise.clone().view(getattr(torch, name)) for name in DTYPES}
        tensors["bool"] = noise > 127
        with dlferry.open(save(tensors)) as file:
            assert_same(file.to_torch(), tensors)
            assert_same(file.read_all().to_torch(), tensors)
            assert not file.skipped


def test_views_keep_their_strides_and_share_their_storage(save):
    base = torch.arange(120.0).reshape(4, 5, 6)
    tensors = {
        "base": base,
        "part": base[1:, ::2, 3],
        "turned": base.permute(2, 0, 1),
        "expanded": base[0, 0].expand(3, 6),
        "scalar": base[3, 4, 5],
        "empty": base[:, :0],
    }
    with dlferry.open(save(tensors)) as file:
        for ours in (file.to_torch(), file.read_all().to_torch()):
            assert_same(ours, tensors)
            assert all(
                ours[name].stride() == t.stride() for name, t in tensors.items() if t.numel()
            )
            assert ours["part"].data_ptr() - ours["base"].data_ptr() == 33 * 4
        for name, tensor in tensors.items():
            assert_same(dlferry.to_torch(file.read(name, "float64")), tensor.double())


def test_the_zip_form_is_viewed_and_never_changes(tmp_path):
    torch.save({"w": torch.ones(1000)}, tmp_path / "x.pt")
    before = (tmp_path / "x.pt").read_bytes()
    weight = dlferry.load(tmp_path / "x.pt", copy=False)
    assert weight.origin == "mapped"
    dlferry.to_torch(weight).zero_()
    assert (tmp_path / "x.pt").read_bytes() == before
    with pytest.raises(TypeError, match="checksums"):
        dlferry.open(tmp_path / "x.pt", shared=True)


def test_a_training_checkpoint_resumes(save):
    net = Net()
    optimiser = torch.optim.Adam(net.parameters())
    schedule = torch.optim.lr_scheduler.StepLR(optimiser, 2)
    net(torch.tensor([1, 2, 3])).sum().backward()
    optimiser.step()
    state = {
        "model": net.state_dict(),
        "optimiser": optimiser.state_dict(),
        "schedule": schedule.state_dict(),
        "random": torch.get_rng_state(),
        "epoch": 3,
        "best": float("inf"),
        "note": "é\0",
    }
    with dlferry.open(save(state)) as file:
        assert "optimiser.state.0.exp_avg" in file
        ours = file.to_torch()
    assert_same(ours, state)
    other = Net()
    other.load_state_dict(ours["model"])
    torch.optim.Adam(other.parameters()).load_state_dict(ours["optimiser"])


def test_a_whole_module_has_the_names_of_its_state_dict(save):
    net = Net()
    with dlferry.open(save(net)) as file:
        assert_same({name: dlferry.to_torch(file[name]) for name in file}, dict(net.state_dict()))
        assert file.metadata["body.0.__class__"] == "torch.nn.modules.linear.Linear"
        assert file.unpack()["body"]["0"]["in_features"] == 4


@dataclasses.dataclass(slots=True)
class Slotted:
    weight: torch.Tensor


class AttributeDict(dict):
    pass


Pair = collections.namedtuple("Pair", "first second")


def test_objects_of_unknown_classes_are_their_fields(save):
    one = torch.ones(2)
    path = save(
        {
            "args": argparse.Namespace(lr=0.1, mean=one),
            "slots": Slotted(one),
            "hyper_parameters": AttributeDict(depth=2),
            "pair": Pair(one, 2),
            "keys": {(1, 2): one},
            "facts": [torch.float16, torch.device("cuda", 1), torch.Size([2, 3]), {5}, 1 << 70],
            "parameter": torch.nn.Parameter(one),
        }
    )
    with dlferry.open(path) as file:
        assert file.metadata["args.__class__"] == "argparse.Namespace"
        expected = {
            "args": {"lr": 0.1, "mean": one},
            "slots": {"weight": one},
            "hyper_parameters": {"depth": 2},
            "pair": (one, 2),
            "keys": {"__pairs__": [((1, 2), one)]},
            "facts": ["torch.float16", "cuda:1", (2, 3), [5], hex(1 << 70)],
            "parameter": one,
        }
        assert_same(file.to_torch(), expected)


def test_numpy_arrays_and_scalars(save):
    grid = np.random.default_rng(0).normal(size=(3, 4, 50))
    arrays = {
        "plain": grid,
        "fortran": np.asfortranarray(grid),
        "turned": grid.transpose(1, 0, 2),
        "swapped": grid.astype(">f4"),
        "empty": grid[:0],
        "mask": grid > 0,
        "scalar": np.float32(1.5),
        "count": np.int64(-3),
    }
    with dlferry.open(save({**arrays, "words": np.array(["a", "b"])})) as file:
        for ours in (file.to_numpy(), file.read_all().to_numpy()):
            assert ours.pop("words") is None
            for name, array in arrays.items():
                native = array.astype(array.dtype.newbyteorder("="))
                np.testing.assert_array_equal(ours[name], native, strict=True)
        ((name, cause),) = file.skipped
        assert name == "words"
        assert "string" in cause


def test_numpys_strings_are_strings(save):
    names = np.array(["cat", "é😀", ""])
    with dlferry.open(save({name: name for name in names})) as file:
        assert (file.unpack(), file.skipped) == ({name: name for name in names.tolist()}, [])


def test_what_is_shared_too_often_gives_way_before_a_tensor_does(save):
    state, history = dict(Net().state_dict()), [0.5] * 5000
    with dlferry.open(save({"log": [history] * 100, "best": state, "model": state})) as file:
        ours = file.to_torch()
        assert [name for name, _ in file.skipped] == ["(references)"]
    assert_same([ours["best"], ours["model"], ours["log"][:2]], [state, state, [history, None]])


def test_sparse_and_quantised_tensors_are_their_parts(save):
    dense = torch.eye(3)
    with warnings.catch_warnings(action="ignore"):
        quantised = torch.quantize_per_tensor(dense, 0.5, 2, torch.qint8)
        path = save({"coo": dense.to_sparse(), "csr": dense.to_sparse_csr(), "q": quantised})
    coo, csr, q = dlferry.open(path).to_torch().values()
    assert_same([coo["indices"], coo["size"]], [dense.to_sparse().indices(), (3, 3)])
    assert_same([csr["values"], csr["layout"]], [torch.ones(3), "torch.sparse_csr"])
    assert_same((q["int_repr"].float() - q["zero_point"]) * q["scale"], quantised.dequantize())


def test_what_has_no_tensor_form_is_listed_with_its_cause(save):
    path = save({"meta": torch.empty(2, device="meta"), "conj": torch.tensor([1j]).conj()})
    with dlferry.open(path) as file:
        assert file.unpack() == {"meta": None, "conj": None}
        causes = dict(file.skipped)
    assert "meta device" in causes["meta"]
    assert "resolve_conj" in causes["conj"]


def test_torchscript_gives_its_weights_and_lists_its_code(tmp_path):
    net = Net()
    with warnings.catch_warnings(action="ignore"):
        torch.jit.script(net).save(tmp_path / "x.pt")
    with dlferry.open(tmp_path / "x.pt") as file:
        assert_same({name: dlferry.to_torch(file[name]) for name in file}, dict(net.state_dict()))
        assert any("TorchScript's code" in cause for _, cause in file.skipped)


@pytest.mark.parametrize("device", ["cuda:1", "mps"])
def test_the_device_that_it_was_saved_from_makes_no_difference(save, monkeypatch, device):
    monkeypatch.setattr(torch.serialization, "location_tag", lambda storage: device)
    path = save(torch.arange(3))
    assert device.encode() in path.read_bytes()
    assert dlferry.load(path).tolist() == [0, 1, 2]


class Command:
    def __init__(self, line):
        self.line = line

    def __reduce__(self):
        return os.system, (self.line,)


def test_nothing_is_run(save, tmp_path):
    line = f"touch {tmp_path / 'ran'}"
    with dlferry.open(save({"w": torch.ones(1), "x": Command(line)})) as file:
        assert file.unpack()["x"] == (line,)
        assert file.metadata["x.__class__"].endswith(".system")
    assert not (tmp_path / "ran").exists()


def test_a_checkpoint_that_was_zipped_again_or_has_no_checksums(tmp_path):
    state = dict(Net().state_dict())
    torch.save(state, tmp_path / "x.pt")
    with (
        zipfile.ZipFile(tmp_path / "x.pt") as old,
        zipfile.ZipFile(tmp_path / "deflated.pt", "w", zipfile.ZIP_DEFLATED) as new,
    ):
        for name in old.namelist():
            new.writestr(name, old.read(name))
    torch.serialization.set_crc32_options(False)
    try:
        torch.save(state, tmp_path / "unchecked.pt")
    finally:
        torch.serialization.set_crc32_options(True)
    for name in ("deflated.pt", "unchecked.pt"):
        with dlferry.open(tmp_path / name, verify=True) as file:
            assert_same(file.to_torch(), state)
            assert_same(file.read_all().to_torch(), state)


def test_a_damaged_storage_is_found_by_whatever_reads_it(tmp_path):
    path, weight = tmp_path / "x.pt", torch.ones(3 << 20)
    torch.save({"w": weight, "part": weight[:5]}, path)
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    for read in (
        lambda: dlferry.open(path, verify=True),
        lambda: dlferry.open(path).read("w"),
        lambda: dlferry.open(path).read("part"),
        lambda: dlferry.open(path).read_all("float16"),
        lambda: dlferry.load(path, "w", copy=True),
        lambda: dlferry.convert(path, tmp_path / "x.safetensors"),
    ):
        with pytest.raises(ValueError, match="CRC-32"):
            read()


def test_a_model_is_loaded_in_place(save, tmp_path):
    trained = Net()
    state = trained.state_dict()
    untied = {name: tensor for name, tensor in state.items() if name != "head.weight"}
    dlferry.save(tmp_path / "x.safetensors", untied)
    for path in (save(state), tmp_path / "x.safetensors"):
        net = Net().double()
        dlferry.open(path).read_into(net.state_dict())
        assert_same(dict(net.float().state_dict()), dict(state))
    net = Net()
    dlferry.open(save({"model": state, "epoch": 1})).read_into({"model": net.state_dict()})
    assert_same(dict(net.state_dict()), dict(state))


def save_shards(folder, state, count):
    names, weights = list(state), {}
    for number in range(count):
        shard = f"pytorch_model-{number + 1:05}-of-{count:05}.bin"
        torch.save({name: state[name] for name in names[number::count]}, folder / shard)
        weights |= dict.fromkeys(names[number::count], shard)
    index = {"metadata": {"total_size": 1}, "weight_map": {name: weights[name] for name in names}}
    (folder / "pytorch_model.bin.index.json").write_text(json.dumps(index))


def test_a_real_model_in_each_form(tmp_path, download):
    from safetensors.torch import load_file

    reference = download("distilbert/distilgpt2", "model.safetensors")
    state = load_file(reference)
    for form in ("zip", "older"):
        torch.save(state, tmp_path / "x.pt", **FORMS[form])
        assert_same(dlferry.open(tmp_path / "x.pt").to_torch(), state)
        assert dlferry.diff(tmp_path / "x.pt", reference) == []
    os.remove(tmp_path / "x.pt")
    save_shards(tmp_path, state, 3)
    with dlferry.open(tmp_path, verify=True) as file:
        assert_same(file.read_all().to_torch(), state)
    assert dlferry.convert(tmp_path, tmp_path / "out.safetensors") == []
    assert dlferry.open(tmp_path / "out.safetensors").metadata == {"format": "pt"}
    converted = load_file(tmp_path / "out.safetensors")
    assert_same({name: converted[name] for name in state}, state)
