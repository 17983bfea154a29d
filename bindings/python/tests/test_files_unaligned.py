"""Members that are not aligned to their element, and what the frameworks make of views of them."""

import io
import json
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import dlferry

DATA = Path(__file__).parents[3] / "tests" / "data"
# Every dtype of safetensors that has more than a byte. The others are aligned anywhere.
WIDE = [f"{sign}int{bits}" for sign in ("", "u") for bits in (16, 32, 64)]
WIDE += ["bfloat16", "float16", "float32", "float64", "complex64"]


def shift(path, by):
    """Pads the header of a safetensors file of ours, whose data was aligned to 64 bytes."""
    data = path.read_bytes()
    (length,) = struct.unpack_from("<Q", data)
    header, rest = data[8 : 8 + length], data[8 + length :]
    path.write_bytes(struct.pack("<Q", length + by) + header + b" " * by + rest)


def archive(array, offset):
    """An .npz file whose one array starts this far past a multiple of 64 bytes."""
    np.save(member := io.BytesIO(), array)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as file:
        file.writestr("x" * (30 + offset) + ".npy", member.getvalue())
    assert buffer.getvalue().index(array.tobytes()) % 64 == offset
    return buffer.getvalue()


def test_by_default_only_safetensors_members_are_unaligned_views(tmp_path):
    array = np.arange(1.0, 7.0)
    (tmp_path / "x.npz").write_bytes(archive(array, 1))
    dlferry.save(tmp_path / "x.safetensors", {"x": array}, sync=False)
    dlferry.save(tmp_path / "model.safetensors", {"x": array}, shard_bytes=1, sync=False)
    index = json.loads((tmp_path / "model.safetensors.index.json").read_text())
    for name in ("x.safetensors", index["weight_map"]["x"]):
        shift(tmp_path / name, 1)
    for path, viewed in [
        (tmp_path / "x.safetensors", True),
        (tmp_path / "model.safetensors", True),
        (tmp_path / "x.npz", False),
        (DATA / "t7" / "root_float.t7", False),
    ]:
        for options, view in [({}, viewed), ({"aligned": True}, False), ({"aligned": False}, True)]:
            for tensor in (dlferry.load(path, **options), *dlferry.open(path, **options).values()):
                unaligned = tensor.data_ptr % np.from_dlpack(tensor).itemsize != 0
                assert (tensor.origin == "mapped", unaligned) == (view, view), (path, options)
                assert tensor.tolist() == dlferry.load(path, copy=True).tolist()


def test_the_default_holds_for_bytes_and_for_shared_writes(tmp_path):
    dlferry.save(path := tmp_path / "x.safetensors", {"x": np.arange(3)}, sync=False)
    shift(path, 1)
    dlferry.load(path, shared=True)[0] = 7
    assert dlferry.load_bytes(path.read_bytes(), copy=False).tolist() == [7, 1, 2]
    with pytest.raises(dlferry.NeedsCopyError, match="not aligned"):
        dlferry.load_bytes(path.read_bytes(), copy=False, aligned=True)


@pytest.mark.parametrize("offset", [8, 16])
def test_a_complex_member_is_aligned_to_both_its_parts_together(tmp_path, offset):
    (tmp_path / "x.npz").write_bytes(archive(np.array([1 + 2j, 3j]), offset))
    tensor = dlferry.load(tmp_path / "x.npz")
    assert (tensor.data_ptr % 16, tensor.origin == "mapped") == (0, offset == 16)
    assert tensor.tolist() == [1 + 2j, 3j]


# Each has `takers`, which share a tensor or copy it, and `results`, which run kernels over it.
FRAMEWORKS = {
    "NumPy": """
takers, shares = [dlferry.to_numpy, np.asarray], lambda x, t: x.ctypes.data == t.data_ptr
takers.append(lambda t: (dlferry.to_numpy if t.dtype == "bfloat16" else np.from_dlpack)(t))
def results(x):
    return [x + x, x @ x, x.sum(0), x.T.copy(), x[[3, 1]], np.abs(x), np.add(x, x, out=x)]
""",
    "PyTorch": """
import torch
takers, shares = [dlferry.to_torch, torch.from_dlpack], lambda x, t: x.data_ptr() == t.data_ptr
def results(x):
    found = [x.clone(), x.T.contiguous(), torch.cat([x, x]), x == x[0], x * x]
    # PyTorch has few kernels for unsigned types.
    if x.dtype.is_signed:
        found += [x + x, x @ x, x.sum(0), x.cumsum(1), x[[3, 1]], x.abs(), x.add_(x)]
    return [y.to(torch.complex128) for y in found]
""",
    "JAX": """
import jax
jax.config.update("jax_enable_x64", True)
takers, shares, results = [dlferry.to_jax], None, lambda x: [x + x]
""",
    "TensorFlow": """
takers, shares, results = [dlferry.to_tensorflow], None, lambda x: [x + x]
""",
}
CHECK = """
for path in sys.argv[1:]:
    for name in dlferry.open(path):
        for take in takers:
            view = dlferry.load(path, name)
            assert view.origin == "mapped" and view.data_ptr % 64
            expected, taken = results(take(view.copy())), take(view)
            assert shares is None or shares(taken, view)
            for pair in zip(results(taken), expected, strict=True):
                assert np.array_equal(*map(np.asarray, pair)), (path, name)
        print(name)
"""


@pytest.mark.frameworks
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_framework_computes_on_every_safetensors_dtype_unaligned(tmp_path, framework):
    # Small whole numbers, so that no result depends on the order of a sum.
    values = dlferry.from_dlpack(np.random.default_rng(0).integers(0, 2, (48, 48)))
    paths = [tmp_path / f"{by}.safetensors" for by in (1, 2, 4)]
    for path in paths:
        dlferry.save(path, {dtype: values.require(dtype=dtype) for dtype in WIDE}, sync=False)
        shift(path, int(path.stem))
    # A fault here is a crash, so it gets a process of its own.
    code = "import dlferry, numpy as np, sys" + FRAMEWORKS[framework] + CHECK
    result = subprocess.run([sys.executable, "-c", code, *paths], capture_output=True, text=True)
    assert (result.returncode, result.stdout.split()) == (0, WIDE * 3), result.stderr
