"""`convert`: what it writes is read back by NumPy and safetensors."""

import json
import os
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from harness import DATA, refusal, report, run
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

TENSORS = {
    "a.weight": np.asfortranarray(np.random.default_rng(0).standard_normal((600, 500))),
    "a.bias": np.arange(5, dtype=">f4"),
    "ids": np.array([2**40 + 1, 3]),
}


@pytest.fixture(autouse=True)
def model(own_folder):
    np.savez("m.npz", **TENSORS)


def assert_holds(found, expected):
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        assert found[name].dtype.name == array.dtype.name
        assert np.array_equal(found[name], array)


def test_tensors_survive_a_trip_through_every_format():
    run("convert", "m.npz", "m.t7")
    run("convert", "m.t7", "m.safetensors")
    run("convert", "m.safetensors", "again", "--format", "npz", "--compress")
    run("convert", "again", "w.npy", "--only", "*.weight")
    assert_holds(load_file("m.safetensors"), TENSORS)
    assert_holds(dict(np.load("again")), TENSORS)
    assert np.array_equal(np.load("w.npy"), TENSORS["a.weight"])


def test_a_float_dtype_spares_the_integers_beside_floats():
    done = run("convert", "m.npz", "half.safetensors", "--dtype", "bfloat16")
    assert "--cast-all" in done.stderr
    cast = {name: array.astype(ml_dtypes.bfloat16) for name, array in TENSORS.items()}
    assert_holds(load_file("half.safetensors"), cast | {"ids": TENSORS["ids"]})
    run("convert", "m.npz", "all.safetensors", "--dtype", "bfloat16", "--cast-all")
    assert_holds(load_file("all.safetensors"), cast)
    run("convert", "m.npz", "ids.safetensors", "--dtype", "bfloat16", "--only", "ids")
    assert_holds(load_file("ids.safetensors"), {"ids": cast["ids"]})


def test_shards_are_listed_in_an_index():
    done = run("convert", "m.npz", "m.safetensors", "--shard-size", "1MB")
    assert done.stdout.startswith("wrote m.safetensors.index.json: 3 tensors")
    shards = json.loads(Path("m.safetensors.index.json").read_text())["weight_map"]
    assert len(set(shards.values())) > 1
    assert_holds({name: load_file(shard)[name] for name, shard in shards.items()}, TENSORS)
    assert "--force" in refusal("convert", "m.npz", "m.safetensors", "--shard-size", "1MB")


def test_metadata_is_kept_but_not_the_totals_of_an_index():
    run("convert", DATA / "files/checkpoint", "m.safetensors", "--dtype", "float32")
    assert safe_open("m.safetensors", "numpy").metadata() == {"format": "pt"}
    save_file({"x": np.ones(1)}, "x.safetensors", {"step": "7"})
    assert "cannot hold metadata" in run("convert", "x.safetensors", "x.npy").stderr


@pytest.mark.parametrize("size", [65_535, 65_536])
def test_metadata_that_is_too_long_for_an_archive_does_not_block_the_tensors(size):
    metadata = {"notes": "x" * (size - len('{"notes":""}'))}
    save_file({"x": np.ones(1)}, "x.safetensors", metadata)
    note = run("convert", "x.safetensors", "x.npz").stderr
    assert ("more than 65,535 bytes" in note) == (size > 65_535)
    assert report("info", "x.npz")["metadata"] == ({} if note else metadata)
    assert_holds(dict(np.load("x.npz")), {"x": np.ones(1)})


def test_a_nameless_tensor_is_named_after_its_file_or_as_asked():
    np.save("images.npy", np.arange(3))
    run("convert", "images.npy", "a.npz")
    run("convert", "images.npy", "b.npz", "--name", "x")
    assert (list(np.load("a.npz")), list(np.load("b.npz"))) == (["images"], ["x"])


def test_a_raw_file_converts_with_or_without_a_cast():
    Path("x.bin").write_bytes(bytes(range(7)))
    run("convert", "x.bin", "a.npy", "--dtype", "uint8", "--shape", "2,3", "--offset", "1")
    run("convert", "x.bin", "b.npy", "--raw-dtype", "uint8", "--dtype", "float32")
    expected = {"a": np.arange(1, 7, dtype="u1").reshape(2, 3), "b": np.arange(7, dtype="f4")}
    assert_holds({name: np.load(f"{name}.npy") for name in "ab"}, expected)
    assert "--dtype and --shape" in refusal("convert", "x.bin", "c.npy", "--dtype", "uint8")


def test_only_force_replaces_a_file_and_that_may_be_the_input():
    before = Path("m.npz").read_bytes()
    assert "already exists\nhint: --force" in refusal("convert", "m.npz", "m.npz", "--only", "ids")
    assert Path("m.npz").read_bytes() == before
    run("convert", "m.npz", "m.npz", "--only", "ids", "--force")
    assert_holds(dict(np.load("m.npz")), {"ids": TENSORS["ids"]})


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["out.bin"], "--format"),
        (["out.npy"], "takes one tensor, and there are 3"),
        (["out.npz", "--name", "x"], "--name takes one tensor"),
        (["out.t7", "--dtype", "bfloat16"], "cannot hold"),
        (["out.npz", "--shard-size", "1GB"], "only safetensors"),
        (["out.safetensors", "--compress"], "only npz"),
        (["out.npz", "--only", "ids", "--only", "b.*"], 'no tensor matches --only "b.*"'),
        (["missing/out.npz"], "missing/out.npz"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(arguments, cause):
    assert cause in refusal("convert", "m.npz", *arguments)
    assert os.listdir() == ["m.npz"]


def test_a_damaged_input_leaves_the_old_output_whole():
    damaged = bytearray(Path("m.npz").read_bytes())
    damaged[100_000] ^= 1
    Path("m.npz").write_bytes(damaged)
    Path("out.t7").write_text("old")
    assert "checksum" in refusal("convert", "m.npz", "out.t7", "--force")
    assert (sorted(os.listdir()), Path("out.t7").read_text()) == (["m.npz", "out.t7"], "old")


def test_an_unreadable_member_is_never_dropped_unasked():
    np.savez("m.npz", labels=np.array(["cat"]), x=np.arange(3))
    assert '--exclude "labels"' in refusal("convert", "m.npz", "out.npz")
    run("convert", "m.npz", "out.npz", "--exclude", "labels")
    assert [tensor["name"] for tensor in report("info", "out.npz")["tensors"]] == ["x"]


def test_files_are_joined_sliced_and_written_raw():
    days = [np.arange(12).reshape(3, 4) + day for day in range(3)]
    for day, rows in enumerate(days):
        np.save(f"day{day}.npy", rows)
    names = ["day0.npy", "day1.npy", "day2.npy"]
    assert "the last name is the output" in refusal("convert", *names, "--concat")
    assert "join them with --concat" in refusal("convert", *names, "all.npy")
    done = run("convert", *names, "all.raw", "--concat", "--slice", "None,1:,::-2")
    assert "int64 [3, 2, 2]" in done.stderr
    assert Path("all.raw").read_bytes() == np.stack(days)[:, 1:, ::-2].tobytes()
    run("convert", *names, "all.npz")
    run("convert", "all.npz", "short.npz", "--strip-prefix", "day")
    assert np.load("short.npz").files == ["0", "1", "2"]


def test_a_file_that_was_cut_gives_its_whole_rows_on_request():
    np.save("x.npy", np.arange(12).reshape(4, 3))
    Path("cut.npy").write_bytes(Path("x.npy").read_bytes()[:-1])
    assert "--whole-rows" in refusal("convert", "cut.npy", "out.npy")
    assert "the start of a row" in run("convert", "cut.npy", "out.npy", "--whole-rows").stderr
    assert np.array_equal(np.load("out.npy"), np.load("x.npy")[:3])
