"""Filling a file in place, and filling tensors from a file that is not mapped."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import dlferry

GRID = np.arange(3 * 500 * 700, dtype="float32").reshape(3, 500, 700)


def test_a_npy_file_appears_when_it_is_committed(tmp_path):
    path = tmp_path / "e.npy"
    with dlferry.create(path, (1000, 8), "float16") as tensor:
        array = np.from_dlpack(tensor)
        array[1:] = 2
        assert not path.exists()
    del array, tensor
    assert np.load(path).sum(axis=1).tolist() == [0] + [16] * 999
    assert os.listdir(tmp_path) == ["e.npy"]


def test_several_tensors_replace_a_sharded_checkpoint(tmp_path):
    path = tmp_path / "m.safetensors"
    dlferry.save(path, {"a": bytes(9), "b": bytes(9)}, shard_bytes=9)
    shapes = {"odd": ((3,), "uint8"), "wide": ((2, 2), "float64"), "none": ((0,), "int32")}
    with dlferry.create(path, shapes, metadata={"by": "me"}) as file:
        assert {tensor.origin for tensor in file.values()} == {"mapped"}
        dlferry.copy(file["wide"], 1.5)
    expected = {"odd": bytes(3), "wide": np.full((2, 2), 1.5), "none": np.zeros(0, "int32")}
    assert dlferry.diff(path, expected) == []
    assert dlferry.open(path).metadata == {"by": "me"}
    assert os.listdir(tmp_path) == ["m.safetensors"]


def test_a_draft_that_is_given_up_leaves_the_old_file(tmp_path):
    path = tmp_path / "e.npy"
    np.save(path, np.ones(2))
    with pytest.raises(ZeroDivisionError), dlferry.create(path, (5,), "uint8") as tensor:
        raise ZeroDivisionError
    assert tensor.tolist() == [0] * 5
    del tensor
    draft = dlferry.create(path, (5,), "uint8")
    draft.abort()
    with pytest.raises(ValueError, match="closed"):
        draft.commit()
    with pytest.raises(FileExistsError):
        dlferry.create(path, (5,), "uint8", overwrite=False)
    with pytest.raises(TypeError, match="npz cannot be filled in place; use npy or safetensors"):
        dlferry.create(tmp_path / "e.npz", (5,), "uint8")
    with pytest.raises(OSError, match="cannot write"):
        dlferry.create(path, (1 << 55,), "uint8")
    assert (np.load(path).tolist(), os.listdir(tmp_path)) == ([1, 1], ["e.npy"])


@pytest.mark.unix("fork")
def test_forked_workers_fill_it_and_only_their_parent_commits(tmp_path):
    code = """if True:
        import dlferry, os, sys
        draft = dlferry.create(sys.argv[1], (2,), "uint8")
        if not os.fork():
            draft.tensor[1] = 7
            try:
                draft.commit()
            except ValueError:
                sys.exit()
        os.wait()
        draft.commit()
    """
    subprocess.run([sys.executable, "-S", "-c", code, tmp_path / "e.npy"], check=True)
    assert np.load(tmp_path / "e.npy").tolist() == [0, 7]


def test_mistaking_map_for_these_leads_to_the_right_call(tmp_path):
    dlferry.map(tmp_path / "bare.npy", "float32", (100,), create=True)
    with pytest.raises(ValueError, match="create makes a real npy file"):
        dlferry.load(tmp_path / "bare.npy")
    np.save(tmp_path / "real.npy", np.zeros((5, 3)))
    with pytest.raises(ValueError, match=r"it is npy, .* open it instead"):
        dlferry.map(tmp_path / "real.npy", "float64", (-1, 3))


WRITERS = {
    "npy": lambda file: np.save(file, GRID),
    "fortran": lambda file: np.save(file, np.asfortranarray(GRID)),
    "swapped": lambda file: np.save(file, GRID.astype(">f4")),
    "npz": lambda file: np.savez(file, GRID),
    "deflated": lambda file: np.savez_compressed(file, np.asfortranarray(GRID)),
    "t7": lambda file: file.write(dlferry.save_bytes(GRID, "t7")),
}


@pytest.mark.parametrize("form", WRITERS)
def test_a_member_is_read_into_any_layout_and_dtype(tmp_path, form):
    with open(path := tmp_path / "grid", "wb") as file:
        WRITERS[form](file)
    with dlferry.open(path, readonly=True) as file:
        (name,) = file
        read = file.read(name)
        assert (read.origin, read.readonly) == ("allocated", False)
        np.testing.assert_array_equal(read, GRID, strict=True)
        np.testing.assert_array_equal(file.read_all("float64")[name], GRID)
        room = np.zeros((700, 3, 1000), "int32")
        file.read_into({name: room.transpose(1, 2, 0)[:, ::-2]})
        np.testing.assert_array_equal(room.transpose(1, 2, 0)[:, ::-2], GRID)
        assert not room[:, :, ::2].any()
        if sys.platform == "linux":
            assert str(path) not in Path("/proc/self/maps").read_text()


def test_reading_all_keeps_the_tree_the_metadata_and_the_integers(tmp_path):
    tree = {"w": [np.ones(2), np.arange(2)], "epoch": 3}
    dlferry.save(tmp_path / "x.npz", tree, metadata={"a": 1})
    read = dlferry.open(tmp_path / "x.npz").read_all("float16")
    assert read.metadata == {"a": 1}
    assert dlferry.diff(read, {**tree, "w": [np.ones(2, "float16"), np.arange(2)]}) == []


@pytest.fixture
def pair(tmp_path):
    dlferry.save(tmp_path / "x.safetensors", {"a": np.full(4, 1.0), "b": np.full(4, 2.0)})
    return dlferry.open(tmp_path / "x.safetensors")


@pytest.mark.parametrize(
    ("bad", "error", "cause"),
    [
        ({"c": np.zeros(4)}, KeyError, 'no member is named "c"'),
        ({"b": np.zeros((1, 4))}, ValueError, r'"b".* \[4\], and its target has \[1, 4\]'),
        ({"b": bytes(4)}, ValueError, "read-only"),
        ({"b": dlferry.zeros(1, "float64").broadcast_to(4)}, ValueError, "overlap|read-only"),
        ({"b": np.zeros(4, ">f8")}, BufferError, "byte order"),
    ],
)
def test_nothing_is_written_unless_all_can_be(pair, bad, error, cause):
    good = np.zeros(4)
    with pytest.raises(error, match=cause):
        pair.read_into({"a": good, **bad})
    assert not good.any()


def test_of_targets_that_overlap_the_later_counts(pair):
    room = np.zeros(6)
    pair.read_into({"b": room[2:], "a": room[:4], "tied to a": room[:4]})
    assert room.tolist() == [1, 1, 1, 1, 2, 2]


@pytest.mark.unix("way to cut a file that is open")
def test_a_file_that_is_cut_meanwhile_is_an_error(tmp_path):
    np.save(tmp_path / "x.npy", GRID)
    file = dlferry.open(tmp_path / "x.npy")
    os.truncate(tmp_path / "x.npy", 1 << 20)
    with pytest.raises(ValueError, match="cut short"):
        file.read("")


def test_raw_bytes_of_a_plain_member(pair):
    assert bytes(pair.raw("b")) == np.full(4, 2.0).tobytes()
