"""Runs one framework's cells: `python -m matrix.run NAME` prints a line of JSON for each.

The framework is imported once. A forked child runs the cells, and when one kills it, that cell is
reported as a crash and a new child goes on from the next.
"""

import json
import os
import resource
import signal
import sys
import traceback

import pytest

import dlferry

from . import cases
from .peers import PEERS

VIEW, COPY, ABSENT = "view", "copy", "n/a"
WRITABLE, WRONG, CRASH = "writable view", "wrong values", "crash"


def cells(peer):
    """Each (route, dtype, layout), and then each ("check", name, "")."""
    grid = [(dtype, layout) for dtype in peer.dtypes for layout in cases.LAYOUTS]
    yield from (("in", *cell) for cell in grid)
    if peer.function:
        yield from (("to", *cell) for cell in grid)
    for dtype, layout in grid:
        # TensorFlow aborts on each unaligned type, and each abort costs a process.
        if (peer.name, layout) != ("TensorFlow", "unaligned") or dtype == "float32":
            yield "own", dtype, layout
    yield from (("direct", "float32", layout) for layout in cases.LAYOUTS)
    yield from (("check", name, "") for name in dir(peer) if name.startswith("check_"))


def into_dlferry(peer, dtype, layout):
    native = peer.make(dtype, layout)
    if native is None:
        return ABSENT
    try:
        t = dlferry.from_dlpack(native)
    except Exception as error:
        return f"raises {type(error).__name__}"
    found = (t.bitcast("uint8") if dtype == "float4_e2m1fn_x2" else t).to_numpy()
    if t.dtype != dtype or not cases.same(found, cases.array(dtype, layout)):
        return WRONG
    if layout == "read-only" and peer.name != "TensorFlow" and not t.readonly:
        return WRITABLE
    return VIEW if not t.size or t.data_ptr == peer.address(native) else COPY


def out_of_dlferry(peer, take, array):
    try:
        native = take()
    except Exception as error:
        return f"raises {type(error).__name__}"
    if not cases.same(peer.read(native), array):
        return WRONG
    if array.size and peer.address(native) != array.ctypes.data:
        return COPY
    return WRITABLE if not array.flags.writeable and peer.is_writable(native) else VIEW


def run_cell(peer, route, dtype, layout):
    if route == "check":
        getattr(peer, dtype)()
        return "passes"
    if route == "in":
        return into_dlferry(peer, dtype, layout)
    array = cases.array(dtype, layout)
    t = dlferry.from_dlpack(array)
    if dtype == "float4_e2m1fn_x2":
        t = t.bitcast(dtype)
    if route != "to":
        source = t if route == "own" else array
        return out_of_dlferry(peer, lambda: peer.from_dlpack(source), array)
    usual, never, always = (
        out_of_dlferry(peer, lambda copy=copy: peer.convert(t, copy), array)
        for copy in (None, False, True)
    )
    if array.size == 0 and never == "raises NeedsCopyError":
        usual = COPY if usual == VIEW else usual
    assert never == (VIEW if usual == VIEW else "raises NeedsCopyError"), (usual, never)
    assert always == (COPY if array.size else VIEW), always
    return usual


def run_child(peer, pending, pipe):
    peer.start()
    for cell in pending:
        signal.alarm(300)
        try:
            outcome = run_cell(peer, *cell)
        except (Exception, pytest.fail.Exception):
            outcome = f"fails: {traceback.format_exc()}"
        print(json.dumps(outcome), file=pipe, flush=True)


def outcomes(peer, pending):
    """The outcome of each cell, from as many children as it takes."""
    while pending:
        reader, writer = os.pipe()
        if (child := os.fork()) == 0:
            try:
                os.dup2(2, 1)
                run_child(peer, pending, os.fdopen(writer, "w"))
            finally:
                os._exit(0)
        os.close(writer)
        with os.fdopen(reader) as pipe:
            done = [json.loads(line) for line in pipe]
        os.waitpid(child, 0)
        if len(done) < len(pending):
            done.append(CRASH)
        yield from zip(pending, done, strict=False)
        pending = pending[len(done) :]


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    peer = PEERS[sys.argv[1]]
    peer.load()
    for cell, outcome in outcomes(peer, list(cells(peer))):
        print(json.dumps([*cell, outcome]), flush=True)
