"""A process that reaches the limit of its address space gets MemoryError, and carries on."""

import subprocess
import sys

import pytest

import dlferry
from handmade import UNRESERVED

PROGRAM = """
import pickle, resource, dlferry
small, count = dlferry.zeros((4,)), 40_000
many = {{f"member{{i}}": small for i in range(count)}}
big = dlferry.zeros((30_000_000,), "uint8")

def plan():
    return dlferry.PlanBuilder("p").state("w", big).output("w").build()

def filled():
    store = dlferry.Store()
    for key in many:
        store.put(key, small)
    return store

{setup}
_, hard = resource.getrlimit(resource.RLIMIT_AS)
failures, kept = 0, []
for spare in [6, 9, 14, 22, 36]:
    with open("/proc/self/statm") as sizes:
        used = int(sizes.read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (spare << 20), hard))
    try:
        while True:
            kept.append({call})
    except MemoryError:
        kept.clear()
        failures += 1
    resource.setrlimit(resource.RLIMIT_AS, (hard, hard))
{call}
print(failures)
"""
SAVED = "dlferry.save('x.{0}', many, sync=False)"
CASES = {
    "tensors": ("", "dlferry.zeros((1000,))"),
    "tolist": ("t = dlferry.zeros((100_000,))", "t.tolist()"),
    "builder": ("", "plan()"),
    "plan-load": ("model = bytearray(bytes(plan()))", "dlferry.Plan.load(model)"),
    "plan-pickle": ("p = plan()", "pickle.dumps(p)"),
    "save": ("", "dlferry.save_bytes(many)"),
    "open-safetensors": (SAVED.format("safetensors"), "dlferry.open('x.safetensors')"),
    "open-npz": (SAVED.format("npz"), "dlferry.open('x.npz')"),
    "open-t7": (SAVED.format("t7"), "dlferry.open('x.t7')"),
    "names": ("b = dlferry.open_bytes(dlferry.save_bytes(many))", "list(b)"),
    "keys": ("s = filled()", "s.keys()"),
    "list": ("s = filled()", "s.list()"),
    # Its result is small, so something else fills the memory.
    "stats": ("s = filled(); pins = [s.get(key) for key in many]", "(s.stats(), bytes(500_000))"),
    "bundle": ("s = dlferry.Store(); s.put('b', many)", "s.get('b')"),
    "put-tree": (
        "s = dlferry.Store(); tree = [many]",
        "(s.put('t', tree, replace=True), bytes(8 << 20))",
    ),
    "unpack": ("s = dlferry.Store(); s.put('t', [many, list(many)]); t = s.get('t')", "t.unpack()"),
    "metadata": (
        "s = dlferry.Store(); s.put('t', small, metadata=bytes(10_000_000)); t = s.get('t')",
        "s.metadata(t)",
    ),
    "send": ("at = dlferry.Location('here')", "at.send(small)"),
    "copies": (
        "dlferry.save('x.npz', {'w': dlferry.zeros((50_000,))})",
        "dlferry.open('x.npz', copy=True)['w']",
    ),
    "search": (
        "at = dlferry.Location('here'); all = [at.send(small) for _ in many]",
        "at.search()",
    ),
}
QUICK = {"tensors", "tolist", "builder", "keys"}


@pytest.mark.linux("limit on the address space")
@pytest.mark.parametrize(
    "name",
    [name if name in QUICK else pytest.param(name, marks=pytest.mark.large) for name in CASES],
)
def test_results_that_fill_the_address_space_raise_memory_error(name, tmp_path):
    setup, call = CASES[name]
    program = PROGRAM.format(setup=setup, call=call)
    run = subprocess.run(
        [sys.executable, "-c", program],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        env=UNRESERVED,
        timeout=600,
    )
    assert (run.returncode, run.stdout, run.stderr) == (0, "5\n", "")


def test_a_shape_that_no_memory_could_hold_raises():
    with pytest.raises(MemoryError):
        dlferry.PlanBuilder("p").input("x", "float32", range(1 << 55))
    with pytest.raises((MemoryError, ValueError)):
        dlferry.zeros(range(1 << 55))
