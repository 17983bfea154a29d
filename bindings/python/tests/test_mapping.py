"""Raw mappings, and bundles over .npy files."""

import os
from collections.abc import Mapping

import numpy as np
import pytest

import dlferry


@pytest.fixture
def raw(tmp_path):
    path = tmp_path / "données 1.bin"
    path.write_bytes(np.arange(12, dtype="int32").tobytes())
    return path


@pytest.fixture
def npy(tmp_path):
    path = tmp_path / "x.npy"
    np.save(path, np.arange(6.0).reshape(2, 3))
    return path


@pytest.mark.parametrize("spelling", [str, os.fsencode, lambda path: path])
def test_map_reads_from_an_offset_to_the_end(raw, spelling):
    t = dlferry.map(spelling(raw), "int32", (-1, 5), offset=8)
    assert t.tolist() == [[2, 3, 4, 5, 6], [7, 8, 9, 10, 11]]
    assert t.origin == "mapped"


def test_map_is_writable_and_private_by_default(raw):
    before = raw.read_bytes()
    t = dlferry.map(raw)
    t[:] = 7
    assert t.tolist() == [7] * 48
    assert raw.read_bytes() == before


def test_readonly_mapping_refuses_writes(raw):
    with pytest.raises(ValueError, match="read-only"):
        dlferry.map(raw, readonly=True)[0] = 1


def test_shared_writes_reach_the_file(raw):
    t = dlferry.map(raw, "int32", shared=True)
    t[1] = 99
    t.flush()
    assert np.fromfile(raw, "int32")[1] == 99


def test_create_makes_a_file_and_never_replaces_one(tmp_path):
    path = tmp_path / "new"
    t = dlferry.map(path, "uint16", (2, 2), create=True)
    t[1] = 5
    dlferry.flush(t)
    with pytest.raises(FileExistsError):
        dlferry.map(path, "uint16", (2, 2), create=True)
    assert np.fromfile(path, "uint16").tolist() == [0, 0, 5, 5]


def test_bad_mappings_raise_builtin_errors(raw, tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        dlferry.map(tmp_path / "absent")
    with pytest.raises(ValueError, match="offset is -1"):
        dlferry.map(raw, offset=-1)
    with pytest.raises(ValueError, match="contradicts"):
        dlferry.map(raw, readonly=True, shared=True)
    with pytest.raises(ValueError):
        dlferry.map(raw, "int32", 13)
    with pytest.raises(TypeError):
        dlferry.map(3)


def test_bundle_is_a_lazy_mapping_whose_tensors_outlive_it(npy):
    with dlferry.open(npy) as bundle:
        assert isinstance(bundle, Mapping)
        assert (len(bundle), list(bundle), bundle.metadata) == (1, [""], {})
        assert "" in bundle
        assert 3 not in bundle
        assert bundle.get("absent") is None
        info = bundle.describe("")
        assert (info.dtype, info.shape, info.strides) == ("float64", (2, 3), (3, 1))
        with pytest.raises(KeyError, match="absent"):
            bundle["absent"]
        t = bundle[""]
    assert t.tolist() == [[0, 1, 2], [3, 4, 5]]
    assert "closed" in repr(bundle)
    with pytest.raises(ValueError, match="closed"):
        bundle[""]


def test_load_gives_the_only_tensor(npy):
    assert not dlferry.load(npy).readonly
    assert dlferry.load(npy, readonly=True).readonly
    dlferry.load(npy, shared=True)[0, 0] = 9
    assert np.load(npy)[0, 0] == 9


def test_a_member_that_needs_a_copy_can_be_refused(tmp_path):
    path = tmp_path / "big.npy"
    np.save(path, np.arange(3, dtype=">i4"))
    assert dlferry.load(path).tolist() == [0, 1, 2]
    with pytest.raises(dlferry.NeedsCopyError):
        dlferry.load(path, copy=False)
