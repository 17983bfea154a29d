"""Each direction, dtype and layout, against the real frameworks."""

import functools

import pytest

from matrix import cases, page, run
from matrix.peers import PEERS
from matrix.run import ABSENT, COPY, CRASH, VIEW

results = functools.cache(page.collect)

# The types that a framework has, but cannot exchange through DLPack as ml_dtypes holds them.
UNSHARED = {"JAX": cases.SUB_BYTE, "TensorFlow": [*cases.FLOAT8, *cases.SUB_BYTE]}
# The layouts that a framework cannot make, and those that it cannot safely take.
UNMADE = {
    "PyTorch": ["reversed", "read-only"],
    "JAX": ["unaligned"],
    "TensorFlow": ["unaligned"],
    "PyArrow": ["reversed"],
}
COPIED = {
    "PyTorch": ["reversed", "broadcast", "read-only"],
    "JAX": ["sliced", "reversed", "broadcast", "unaligned"],
    "TensorFlow": ["transposed", "sliced", "reversed", "broadcast", "unaligned", "read-only"],
    "PyArrow": ["reversed"],
}


def row(name, route, layout):
    return {dtype: results(name)[route, dtype, layout] for dtype in PEERS[name].dtypes}


@pytest.mark.parametrize("layout", cases.LAYOUTS)
@pytest.mark.parametrize("name", PEERS)
def test_a_frameworks_tensor_comes_in_as_a_view(name, layout):
    def expected(dtype):
        if layout in UNMADE.get(name, []):
            return ABSENT
        if dtype in UNSHARED.get(name, []) and (name, dtype) != ("JAX", "float4_e2m1fn"):
            return "raises"
        return VIEW

    found = {dtype: page.shown(outcome) for dtype, outcome in row(name, "in", layout).items()}
    assert found == {dtype: expected(dtype) for dtype in found}


@pytest.mark.parametrize("layout", cases.LAYOUTS)
@pytest.mark.parametrize("name", PEERS)
def test_a_tensor_goes_out_with_a_copy_only_where_it_must(name, layout):
    def expected(dtype):
        if (name, dtype, layout) == ("JAX", "float4_e2m1fn", "empty"):
            return VIEW
        misaligned = (name, dtype, layout) == ("PyTorch", "complex128", "unaligned")
        must = misaligned or layout in COPIED.get(name, []) or dtype in UNSHARED.get(name, [])
        return COPY if must else VIEW

    found = row(name, "to" if PEERS[name].function else "own", layout)
    assert found == {dtype: expected(dtype) for dtype in found}


@pytest.mark.parametrize("name", PEERS)
def test_a_frameworks_own_function_misreads_nothing_and_dies_only_of_misalignment(name):
    for (route, dtype, layout), outcome in results(name).items():
        if route == "own":
            fine = outcome in (VIEW, COPY, run.WRITABLE) or outcome.startswith("raises")
            assert fine or (outcome, layout) == (CRASH, "unaligned"), (dtype, layout, outcome)


@pytest.mark.parametrize(
    ("name", "check"),
    [(name, cell[1]) for name in PEERS for cell in run.cells(PEERS[name]) if cell[0] == "check"],
)
def test_framework_specifics(name, check):
    outcome = results(name)["check", check, ""]
    assert outcome == "passes", outcome


def test_a_cell_that_kills_its_process_is_reported_and_the_rest_still_run():
    assert results("PyTorch")["direct", "float32", "reversed"] == CRASH
    assert list(results("PyTorch")) == list(run.cells(PEERS["PyTorch"]))


def test_the_page_shows_these_results():
    generated = page.render({name: results(name) for name in PEERS})
    stored = page.PAGE.read_text(encoding="utf-8")
    assert stored.split(page.VERSIONS)[0] == generated.split(page.VERSIONS)[0], (
        "run `make frameworks-page`"
    )
