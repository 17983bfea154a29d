"""`diff`: its verdicts, its report and its exit statuses."""

from pathlib import Path

import numpy as np
import pytest
from harness import output, refusal, run
from safetensors.numpy import save_file

NAN, INF = float("nan"), float("inf")


def diff(a, b, *options, status):
    np.save("a.npy", a)
    np.save("b.npy", b)
    return output("diff", "a.npy", "b.npy", *options, status=status)


def test_format_layout_and_byte_order_make_no_difference():
    array = np.random.default_rng(0).standard_normal((700, 500))
    np.savez_compressed("a.npz", y=np.arange(3), x=array.astype(">f8", order="F"))
    save_file({"x": array, "y": np.arange(3)}, "b.safetensors")
    assert output("diff", "a.npz", "b.safetensors") == "no differences in 2 tensors\n"


def test_each_kind_of_difference_is_reported():
    array = np.zeros((700, 500), "f4")
    changed = array.copy()
    changed[1, 2], changed[690, 7], changed[0, 0] = 0.25, -3, NAN
    one = np.ones(1, "f4")
    np.savez("a.npz", w=array, same=one, shaped=one, typed=one, old=one)
    np.savez("b.npz", w=changed, same=one, shaped=one[None], typed=one.astype("f2"), new=one)
    assert output("diff", "a.npz", "b.npz", status=1) == (
        "w       3 of 350,000 differ (1 with NaN), by up to 3 at [690, 7]: 0 vs -3\n"
        "shaped  shape [1] vs [1, 1]\n"
        "typed   dtype float32 vs float16; the values match, which --ignore-dtype accepts\n"
        "old     only in a.npz\n"
        "new     only in b.npz\n"
        "differences in 5 of 6 tensors\n"
    )
    assert output("diff", "a.npz", "b.npz", "--quiet", status=1) == ""
    run("diff", "a.npz", "b.npz", "--only", "same", "--only", "typed", "--ignore-dtype")


@pytest.mark.parametrize(
    ("a", "b", "gap"),
    [
        (np.int64(2**53), np.int64(2**53 + 1), 1),
        (np.uint64(2**64 - 1), np.uint64(2**64 - 2), 1),
        (np.int64(-1), np.uint64(2**64 - 1), 2**64),
        (np.int64(-(2**63)), np.int64(2**63 - 1), 2**64 - 1),
        (np.int64(2**53 + 1), np.float64(2**53), 1),
        (np.float32(2**64), np.uint64(2**64 - 1), 1),
    ],
)
def test_integers_compare_exactly(a, b, gap):
    assert f"by up to {gap} at" in diff(a, b, "--ignore-dtype", status=1)
    diff(a, b, "--ignore-dtype", "--atol", str(gap / 2), status=1)
    diff(a, b, "--ignore-dtype", "--atol", str(gap), status=0)


@pytest.mark.parametrize(("atol", "rtol"), [(0, 0), (0.5, 0), (0, 0.5), (0.1, 0.3), (0, 1e308)])
@pytest.mark.parametrize("equal_nan", [True, False])
@pytest.mark.parametrize("dtype", ["f8", "c16"])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_tolerances_mean_what_they_mean_in_numpy(atol, rtol, equal_nan, dtype):
    values = np.array([0, -0.0, 1, 1.4, 2, -1, NAN, -NAN, INF, -INF], dtype)
    if dtype == "c16":
        values = np.append(values, [1j, 1 + 0.3j, complex(1, NAN)])
    a, b = np.meshgrid(values, values)
    close = np.isclose(a, b, rtol, atol, equal_nan) & (np.isinf(a) == np.isinf(b))
    options = ["--atol", str(atol), "--rtol", str(rtol)] + ["--nan-differs"] * (not equal_nan)
    assert diff(a, b, *options, status=1).startswith(f"{(~close).sum()} of {a.size} differ")


def test_a_file_with_nan_matches_itself_unless_asked_otherwise():
    diff([1, NAN], [1, NAN], status=0)
    assert "first at [1]: nan vs nan" in diff([1, NAN], [1, NAN], "--nan-differs", status=1)


def test_values_that_print_alike_get_more_digits():
    found = diff(np.float32(0.1), np.float64(0.1), "--ignore-dtype", status=1)
    assert "0.10000000149011612 vs 0.1\n" in found


def test_a_tensor_with_no_name_pairs_with_a_single_named_one():
    array = np.arange(6, dtype="f4").reshape(2, 3)
    np.savez("m.npz", x=array, y=array + 1)
    np.save("x.npy", array)
    array.tofile("x.bin")
    (array + 1).tofile("y.bin")
    raw = ["--dtype", "float32", "--shape", "2,3"]
    run("diff", "x.npy", "m.npz", "--only", "x")
    run("diff", "x.npy", "m.npz", "--only", "y", status=1)
    run("diff", "x.bin", "x.npy", *raw)
    run("diff", "x.bin", "y.bin", *raw, status=1)


def test_metadata_counts_only_on_request():
    for name, step in (("a", "1"), ("b", "2")):
        save_file({"x": np.ones(1)}, f"{name}.safetensors", {"step": step, "run": "r"})
    run("diff", "a.safetensors", "b.safetensors")
    found = output("diff", "a.safetensors", "b.safetensors", "--metadata", status=1)
    assert found.startswith("metadata step  1 vs 2\n")


def test_trouble_is_neither_a_match_nor_a_difference():
    np.savez("a.npz", x=np.arange(100))
    assert "missing.npz" in refusal("diff", "a.npz", "missing.npz")
    assert "at least 0" in refusal("diff", "a.npz", "a.npz", "--atol", "-1")
    damaged = bytearray(Path("a.npz").read_bytes())
    damaged[500] ^= 1
    Path("b.npz").write_bytes(damaged)
    assert "checksum" in refusal("diff", "a.npz", "b.npz")
