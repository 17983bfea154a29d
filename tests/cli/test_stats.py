"""`stats`, against NumPy and exact arithmetic."""

import statistics

import ml_dtypes
import numpy as np
import pytest
from harness import output, report
from safetensors.numpy import save_file


def stats(array, *options):
    np.save("x.npy", array)
    return report("stats", "x.npy", *options)["tensors"][0]


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "c8"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_figures_match_numpy_and_leave_out_what_is_not_finite(dtype, order):
    real, imaginary = np.random.default_rng(1).normal(3, 2, (2, 700, 500))
    array = (real + 1j * imaginary if dtype == "c8" else real).astype(dtype, order=order)
    array[0, :5] = np.nan, np.inf, -np.inf, 0, np.nan
    finite = array[np.isfinite(array)]
    finite = abs(finite.astype("c16")) if dtype == "c8" else finite.astype("f8")
    found = stats(array)
    assert (found["nan"], found["inf"], found["zeros"]) == (2, 2, (finite == 0).sum())
    for figure in ("min", "max", "mean", "std"):
        assert found[figure] == pytest.approx(getattr(finite, figure)(), rel=1e-12)
    counts, edges = np.histogram(finite, 10)
    assert found["histogram"]["counts"] == counts.tolist()
    assert found["histogram"]["edges"] == pytest.approx(edges)


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn])
def test_small_floats_are_read_exactly(dtype):
    save_file({"x": np.array([-1.5, 0.25, 448], dtype)}, "x.safetensors")
    found = report("stats", "x.safetensors")["tensors"][0]
    assert (found["min"], found["max"], found["mean"]) == (-1.5, 448, pytest.approx(446.75 / 3))


@pytest.mark.parametrize("bins", [1, 10])
@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        ("u8", [2**64 - 1, 2**64 - 2, 2**64 - 4]),
        ("u8", [0, 2**64 - 1]),
        ("i8", [-(2**63), 2**63 - 1, 1]),
        ("u1", list(range(256))),
    ],
)
def test_integers_stay_exact(dtype, values, bins):
    found = stats(np.array(values, dtype), "--bins", str(bins))
    assert (found["min"], found["max"]) == (min(values), max(values))
    assert found["mean"] == pytest.approx(statistics.mean(values), rel=1e-15)
    assert found["std"] == pytest.approx(statistics.pstdev(values))
    starts = found["histogram"]["edges"][:-1]
    spans = zip(starts, [*starts[1:], 2**64], strict=True)
    counts = [sum(low <= value < high for value in values) for low, high in spans]
    assert found["histogram"]["counts"] == counts
    assert len(counts) <= bins


@pytest.mark.parametrize(
    "values",
    [[1.7e308, 1.7e308, -1.7e308], [5e-324, 1e-323, 2e-320], [1e9 + 0.25, 1e9 + 0.5], [0.1] * 7],
)
def test_extreme_floats_neither_overflow_nor_cancel(values):
    found = stats(np.array(values))
    assert found["mean"] == pytest.approx(statistics.mean(values), rel=1e-12, abs=1e-323)
    assert found["std"] == pytest.approx(statistics.pstdev(values), rel=1e-12, abs=1e-323)
    assert sum(found["histogram"]["counts"]) == len(values)


def test_values_on_the_edges_of_bins_fall_as_in_numpy():
    array = np.arange(31) / 10
    counts = stats(array, "--bins", "30")["histogram"]["counts"]
    assert counts == np.histogram(array, 30)[0].tolist()


@pytest.mark.parametrize("array", [np.zeros((0, 3)), np.zeros(0, "i4"), np.full(3, np.nan)])
def test_a_tensor_with_no_finite_element_has_no_range(array):
    found = stats(array)
    assert [found[key] for key in ("min", "max", "mean", "std", "histogram")] == [None] * 5
    assert found["nan"] == array.size


def test_several_tensors_make_a_table_and_one_a_page():
    np.savez("m.npz", w=np.array([0.5, 1.5, np.nan], "f4"), mask=np.array([True, True, False]))
    assert output("stats", "m.npz", "--bins", "3") == (
        "name  dtype    min  max     mean     std  nan  inf  histogram\n"
        "w     float32  0.5  1.5        1     0.5    1    0  █ █\n"
        "mask  bool       0    1  0.66667  0.4714    0    0  ▄█\n"
    )
    page = output("stats", "m.npz", "mask")
    assert page.startswith("mask: bool [3]\nelements           3\nmin            false\n")
    assert page.endswith(f"from  count\n   0      1  {'█' * 20}\n   1      2  {'█' * 40}\n")


def test_a_transposed_tensor_is_read_in_its_own_order():
    # Reordering this many deflated bytes would need a temporary file.
    array = np.zeros((2048, 1280), "f8", order="F")
    array[1, 2] = 3
    np.savez_compressed("x.npz", x=array)
    found = report("stats", "x.npz", env={"TMPDIR": "missing"})["tensors"][0]
    assert (found["max"], found["zeros"]) == (3, array.size - 1)
