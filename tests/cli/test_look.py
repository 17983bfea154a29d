"""`info` and `show`, on formatted and raw files."""

import io
import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from harness import DATA, output, refusal, report, run
from safetensors.numpy import save_file


def samples():
    for folder in ("files", "t7"):
        for name, expected in json.loads((DATA / folder / "expected.json").read_text()).items():
            members = expected.get("tensors", expected) if folder == "t7" else expected
            yield pytest.param(DATA / folder / name, members, id=name)


@pytest.mark.parametrize(("path", "expected"), list(samples()))
def test_every_sample_is_described_or_refused_for_its_cause(path, expected):
    if "refuse" in expected:
        assert expected["refuse"] in refusal("info", path).replace(str(path), "").lower()
        return
    found = {tensor["name"]: tensor for tensor in report("info", path)["tensors"]}
    assert found.keys() == expected.keys()
    for name, member in expected.items():
        if "refuse" in member:
            assert member["refuse"] in found[name]["error"].lower()
        else:
            assert [found[name][key] for key in ("dtype", "shape")] == [
                member[key] for key in ("dtype", "shape")
            ]
    status = 2 if any("refuse" in member for member in expected.values()) else 0
    for command in (["show"], ["stats"], ["diff", path]):
        run(*command, path, status=status)


def test_info_aligns_columns_by_their_width_on_a_terminal():
    tensors = {"权重": np.zeros((512, 3), "f4"), "bias": np.zeros((), "i1")}
    save_file(tensors, "m.safetensors", {"step": "7"})
    assert output("info", "m.safetensors") == (
        "m.safetensors: safetensors, 2 tensors, 1,537 elements, 6.0 KiB\n\n"
        "name  dtype    shape        size\n"
        "权重  float32  [512, 3]  6.0 KiB\n"
        "bias  int8     []            1 B\n\n"
        "metadata\n"
        "step      7\n"
    )
    described = report("info", "m.safetensors")
    assert (described["bytes"], described["metadata"]) == (6145, {"step": "7"})


def test_an_unreadable_member_does_not_hide_the_others():
    np.savez("m.npz", labels=np.array(["cat"]), x=np.arange(3))
    assert "labels  unreadable: its dtype" in output("info", "m.npz")
    shown = run("show", "m.npz", status=2)
    assert "[0 1 2]" in shown.stdout
    assert 'member "labels"' in shown.stderr


@pytest.mark.parametrize(
    ("options", "names"),
    [
        (["--only", "*.w"], ["a/b.w", "c.w"]),
        (["--only", "**.w", "--exclude", "c*"], ["a/b.w"]),
        (["--only", "?.[bw]"], ["c.w", "c.b"]),
        (["--only", "x[0]", "--only", "y["], ["x[0]", "y["]),
    ],
)
def test_a_filter_is_a_pattern_or_a_plain_name(options, names):
    np.savez("m.npz", **dict.fromkeys(["a/b.w", "c.w", "c.b", "x[0]", "y["], np.zeros(1)))
    assert [tensor["name"] for tensor in report("info", "m.npz", *options)["tensors"]] == names


def test_a_mistyped_name_gets_a_suggestion():
    path = DATA / "files/checkpoint"
    assert 'closest name is "lm_head.weight"' in refusal("show", path, "lm_head.weigth")
    assert 'no tensor matches --only "zz*"' in refusal("info", path, "--only", "zz*")


@pytest.mark.parametrize(
    "index", ["0:2,::4", "-1", "...,0", "1,::-1,2:", "[1, 2, 3]", ":,None,-2:,1", "-2:,1,"]
)
def test_a_slice_means_what_it_means_in_numpy(index):
    array = np.arange(3 * 12 * 14).reshape(3, 12, 14)
    np.savez_compressed("m.npz", x=np.asfortranarray(array))
    wanted = eval(f"array[{index.strip('[]')}]")
    shown = output("show", "m.npz", "x", "--slice", index)
    assert shown.startswith(f"x: int64 {list(wanted.shape)}\n")
    every = output("show", "m.npz", "--slice", index, "--all")
    assert [int(word) for word in every.split()] == wanted.ravel().tolist()


def test_show_prints_a_matrix():
    np.save("x.npy", np.array([[3.14, 0], [-1, np.nan]], "f4"))
    assert output("show", "x.npy") == "float32 [2, 2]\n⎡3.14   0⎤\n⎣  -1 nan⎦\n"


def test_all_elements_read_back_exactly():
    array = np.random.default_rng(0).standard_normal((70, 90)).astype("f4")
    np.save("x.npy", array)
    assert (np.loadtxt(io.StringIO(output("show", "x.npy", "--all")), "f4") == array).all()


def test_packed_elements_can_be_sliced_inside_a_byte():
    Path("x.bin").write_bytes(bytes([0x21, 0x43, 0xF5]))
    values = np.array([1, 2, 3, 4, 5, 15], "u1").view(ml_dtypes.float4_e2m1fn).astype("f4")
    shown = output("show", "x.bin", "--dtype", "float4_e2m1fn", "--slice", "1::2", "--all")
    assert [float(word) for word in shown.split()] == values[1::2].tolist()


@pytest.mark.parametrize(
    ("index", "cause"),
    [("7", "--slice of int64 [3]"), ("::0", "step is 0"), ("a", '"a" is not'), ("1:2:3:4", "step")],
)
def test_a_bad_slice_is_named(index, cause):
    np.save("x.npy", np.arange(3))
    assert cause in refusal("show", "x.npy", "--slice", index)


@pytest.mark.parametrize("shape", ["2,3", "-1,3", "2x3", "(2, -1)"])
def test_a_raw_file_opens_at_any_offset(shape):
    Path("x.bin").write_bytes(b"odd" + np.arange(6, dtype="i2").tobytes())
    raw = ["x.bin", "--dtype", "int16", "--shape", shape, "--offset", "0x3"]
    assert output("show", *raw) == "int16 [2, 3]\n⎡0 1 2⎤\n⎣3 4 5⎦\n"
    assert report("stats", *raw)["tensors"][0]["mean"] == 2.5
    assert report("info", *raw)["format"] == "raw"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "a raw file opens with --dtype"),
        (["--shape", "3"], "also needs --dtype"),
        (["--dtype", "float"], "say float32 or float64"),
        (["--dtype", "f4"], "do not divide"),
        (["--dtype", "f4", "--shape", "9"], "too small"),
        (["--dtype", "u1", "--offset", "1.5KiB"], "offset is 1536"),
        (["--dtype", "u1", "--offset", "2MB"], "offset is 2000000"),
        (["--dtype", "u1", "--offset", "1.5"], "expected a size"),
        (["--dtype", "u1", "--offset", "1é"], "expected a size"),
        (["--dtype", "u1", "--offset", "99999999TB"], "expected a size"),
    ],
)
def test_a_wrong_description_of_a_raw_file_is_named(options, cause):
    Path("x.bin").write_bytes(b"\xaa" * 15)
    assert cause in refusal("info", "x.bin", *options)


def test_an_element_of_two_numbers_is_never_printed_as_one():
    Path("pairs.bin").write_bytes(bytes([0x21, 0x43]))
    assert "float4_e2m1fn_x2" in refusal("show", "pairs.bin", "-a", "--dtype", "float4_e2m1fn_x2")
