"""The command's work as calls. Its own tests go through the same code in more detail."""

import signal
import threading
from pathlib import Path

import numpy as np
import pytest

import dlferry

GRID = np.arange(24.0).reshape(4, 6)


def test_stats_of_a_tensor_a_path_and_a_bundle(tmp_path):
    values = np.array([0, 1, 2, 5, np.nan, np.inf])
    dlferry.save(tmp_path / "x.npz", {"v": values, "big": np.array([2**63 + 1], "uint64")})
    with dlferry.open(tmp_path / "x.npz") as file:
        for source in [(values,), (tmp_path / "x.npz", "v"), (file, "v")]:
            found = dlferry.stats(*source, bins=2)
            assert (found.elements, found.zeros, found.nan, found.inf) == (6, 1, 1, 1)
            assert (found.min, found.max, found.mean, found.std) == (0, 5, 2, values[:4].std())
            assert (found.edges, found.counts) == ((0, 2.5, 5), (3, 1))
        assert dlferry.stats(file, "big").max == 2**63 + 1
        with pytest.raises(ValueError, match="holds 2 tensors; name one"):
            dlferry.stats(file)
    assert "min=None" in repr(dlferry.stats(values[4:]))


def test_diff_says_what_differs(tmp_path):
    tree = {"w": GRID, "gone": GRID, "epoch": 1}
    dlferry.save(tmp_path / "x.npz", tree, metadata={"k": "v"})
    assert dlferry.diff(tmp_path / "x.npz", tree) == []
    other = {"w": GRID + (GRID > 21) / 4, "epoch": 2}
    found = dlferry.diff(tmp_path / "x.npz", other, metadata=True)
    assert [(it.subject, it.name) for it in found] == [
        ("tensor", "w"),
        ("tensor", "gone"),
        ("tree", 'tree["gone"]'),
        ("tree", 'tree["epoch"]'),
        ("metadata", "k"),
    ]
    assert (found[0].elements, found[0].largest) == (2, 0.25)
    assert dlferry.diff(tree, other, only="w", atol=0.25) == []
    assert len(dlferry.diff(tree, other, first=True)) == 1
    with pytest.raises(ValueError, match='no tensor matches only "gonee"; the closest name is'):
        dlferry.diff(tree, other, only=["gonee"])


def test_what_cannot_be_read_does_not_match(tmp_path):
    np.savez(tmp_path / "x.npz", words=np.array(["a"]))
    (found,) = dlferry.diff(tmp_path / "x.npz", tmp_path / "x.npz")
    assert (found.subject, found.name) == ("unreadable", "words")


def test_convert_gathers_slices_joins_and_writes_raw(tmp_path):
    paths = [tmp_path / "a.npy", tmp_path / "b.npy"]
    np.save(paths[0], GRID)
    np.save(paths[1], np.asfortranarray(-GRID))
    dlferry.convert(paths, tmp_path / "both.npz", dtype="float16")
    assert dlferry.diff(tmp_path / "both.npz", {"a": GRID, "b": -GRID}, ignore_dtype=True) == []
    dlferry.convert(paths, tmp_path / "long.npy", concat=True, slice=np.s_[::-2, 1:])
    assert np.array_equal(
        np.load(tmp_path / "long.npy"), np.vstack([GRID, -GRID])[[3, 1, 7, 5], 1:]
    )
    dlferry.convert([*paths, GRID], tmp_path / "stack.raw", concat=True, slice="None")
    assert (tmp_path / "stack.raw").read_bytes() == np.stack([GRID, -GRID, GRID]).tobytes()


@pytest.mark.parametrize(
    ("inputs", "concat", "cause"),
    [
        ([{"a": GRID}, {"a": GRID}], False, 'both input 1 and input 2 have a tensor named "a"'),
        ([{"a": GRID}, {"b": GRID}], True, "input 1 has a to join, and input 2 has not"),
        ([GRID, GRID.T], True, r"float64 \[4, 6\] in input 1, and float64 \[6, 4\] in input 2"),
        ([GRID, GRID.astype("f4")], True, "float32"),
        ([np.zeros(()), np.zeros(())], True, "first axis"),
        ([], False, "no input"),
    ],
)
def test_what_cannot_be_joined_writes_nothing(tmp_path, inputs, concat, cause):
    with pytest.raises(ValueError, match=cause):
        dlferry.convert(inputs, tmp_path / "x.npz", concat=concat)
    assert not list(tmp_path.iterdir())


def test_convert_warns_of_what_it_leaves_out_and_never_loses_it(tmp_path):
    path = tmp_path / "x.npz"
    dlferry.save(path, {"w": GRID, "epoch": 1}, metadata={"k": "v"})
    with pytest.warns(UserWarning, match="plain values were left out; and 1 more"):
        notes = dlferry.convert(path, tmp_path / "x.npy")
    assert [note.subject for note in notes] == ["tree", "metadata"]
    with pytest.raises(ValueError, match="would replace the input"):
        dlferry.convert(path, path, name="other")
    assert dlferry.convert(path, path, metadata={"more": 2}, compress=True) == []
    assert dlferry.open(path).metadata == {"k": "v", "more": 2}


def test_a_training_checkpoint_gives_its_model(tmp_path):
    folder, out = Path(__file__).parents[3] / "tests/data/checkpoints", tmp_path / "x.safetensors"
    with pytest.warns(UserWarning, match="not every tensor was chosen"):
        dlferry.convert(folder / "training.pt", out, only="model.*", strip_prefix="model.")
    assert dlferry.diff(out, folder / "weights.pt") == []
    with pytest.raises(KeyError, match=r'there is "model\.steps", so give the targets that prefix'):
        dlferry.open(folder / "training.pt").read_into({"steps": np.zeros(())})
    with pytest.raises(ValueError, match="no name starts with strip_prefix"):
        dlferry.convert(out, out, strip_prefix="module.")
    with pytest.raises(
        ValueError, match='without the prefix, two tensors of input 1 are named "a"'
    ):
        dlferry.convert({"a": GRID, "_a": GRID}, out, strip_prefix="_", concat=True)
    with pytest.raises(ValueError, match="no slice or a new axis"):
        dlferry.convert(GRID, out, slice=np.s_[None])


def test_save_casts_keeps_metadata_and_takes_sizes(tmp_path):
    tree = {"w": np.ones(1000), "ids": np.arange(1000), "epoch": 1}
    old, new = tmp_path / "old.safetensors", tmp_path / "new.safetensors"
    dlferry.save(old, tree, dtype="float16", metadata={"a": "1", "b": "1"}, shard_bytes="2kB")
    assert len(list(tmp_path.iterdir())) == 4
    with dlferry.open(old) as file:
        assert [str(tensor.dtype) for tensor in file.values()] == ["float16", "int64"]
        dlferry.save(new, file, keep_metadata=True, metadata={"b": "2"})
        data = dlferry.save_bytes(tree, dtype="float32", cast_all=True, keep_metadata=file)
    assert dlferry.open(new).metadata == {"a": "1", "b": "2"}
    with dlferry.open_bytes(data) as file:
        assert (str(file["ids"].dtype), file.unpack()["epoch"]) == ("float32", 1)
        assert file.metadata == {"a": "1", "b": "1"}
    with pytest.raises(TypeError, match="keep_metadata needs an opened file"):
        dlferry.save(new, tree, keep_metadata=True)
    with pytest.raises(ValueError, match="expected a size"):
        dlferry.save(new, tree, shard_bytes="lots")


@pytest.mark.unix("sparse files")
@pytest.mark.parametrize("job", ["stats", "diff"])
def test_ctrl_c_ends_a_long_job(tmp_path, job):
    path = tmp_path / "x.npy"
    np.lib.format.open_memmap(path, "w+", "uint8", (1 << 38,))
    timer = threading.Timer(0.2, signal.raise_signal, [signal.SIGINT])
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        dlferry.stats(path) if job == "stats" else dlferry.diff(path, path)
    path.unlink()
