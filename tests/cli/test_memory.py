"""`convert`, `stats` and `diff` stream, in every format and layout.

DLFERRY_STREAM_MIB sets the size of the files. What is measured is the peak resident size, which
counts mapped pages of the files as well as the command's own memory.
"""

import json
import os
import shutil
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from harness import COMMAND

pytestmark = pytest.mark.large

MIB = int(os.environ.get("DLFERRY_STREAM_MIB", "192"))
# 150 MiB for 4 GiB, and in proportion below that, apart from what does not depend on the size.
CAP_MIB = 80 + 70 * min(MIB, 4096) // 4096
COLUMNS = 8192
ROWS = (MIB << 20) // 8 // COLUMNS
STEP = 128

# A child's peak starts at its parent's, so a small parent stands between.
MEASURE = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(os.waitstatus_to_exitcode(status), usage.ru_maxrss >> 10, usage.ru_utime + usage.ru_stime)
"""


def bounded(*arguments):
    command = [sys.executable, "-S", "-c", MEASURE, COMMAND, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    *lines, figures = done.stdout.splitlines()
    status, peak, seconds = figures.split()
    print(f"{peak:>4} MiB {float(seconds):5.1f} s of CPU  {' '.join(map(str, arguments))}")
    assert status == "0", done.stdout + done.stderr
    assert int(peak) < CAP_MIB
    return "\n".join(lines)


def write_elements(out, dtype="<f8", transposed=False):
    """Each element is its row's number. Long runs keep deflating quick."""
    rows = np.arange(ROWS).astype(dtype)
    if transposed:
        column = rows.tobytes()
        for _ in range(COLUMNS):
            out.write(column)
    else:
        for start in range(0, ROWS, STEP):
            out.write(rows[start : start + STEP].repeat(COLUMNS).tobytes())


def write_npy(out, dtype="<f8", transposed=False):
    header = {"descr": dtype, "fortran_order": transposed, "shape": (ROWS, COLUMNS)}
    np.lib.format.write_array_header_1_0(out, header)
    write_elements(out, dtype, transposed)


def npz(method, **layout):
    def write(out):
        with (
            zipfile.ZipFile(out, "w", method, compresslevel=1) as archive,
            archive.open("x.npy", "w", force_zip64=True) as member,
        ):
            write_npy(member, **layout)

    return write


def write_unaligned_safetensors(out):
    member = {"dtype": "F64", "shape": [ROWS, COLUMNS], "data_offsets": [0, MIB << 20]}
    header = json.dumps({"x": member}).encode().ljust(201)
    out.write(struct.pack("<Q", len(header)) + header)
    write_elements(out)


def write_transposed_t7(out):
    def start(number, name):
        return struct.pack("<iii3si", 4, number, 3, b"V 1", len(name)) + name

    out.write(start(1, b"torch.DoubleTensor") + struct.pack("<i5q", 2, ROWS, COLUMNS, 1, ROWS, 1))
    out.write(start(2, b"torch.DoubleStorage") + struct.pack("<q", ROWS * COLUMNS))
    write_elements(out, transposed=True)


def write_ascii_t7(out, end=b"\n"):
    start = f"4\n1\n3\nV 1\n18\ntorch.DoubleTensor\n2\n{ROWS} {COLUMNS}\n{COLUMNS} 1\n1\n"
    start += f"4\n2\n3\nV 1\n19\ntorch.DoubleStorage\n{ROWS * COLUMNS}\n"
    out.write(start.encode().replace(b"\n", end))
    for row in range(ROWS):
        out.write(b"%d " % row * COLUMNS)
    out.write(end)


def write_pytorch(out):
    """One transposed tensor, pickled as torch.save does it."""

    def text(word):
        return b"X" + struct.pack("<I", len(word)) + word

    def numbers(*values):
        return b"(" + b"".join(b"\x8a\x08" + struct.pack("<q", n) for n in values) + b"t"

    storage = b"(" + text(b"storage") + b"ctorch\nDoubleStorage\n" + text(b"0") + b"NNtQ"
    layout = b"K\0" + numbers(ROWS, COLUMNS) + numbers(1, ROWS)
    pickle = b"\x80\x02ctorch._utils\n_rebuild_tensor\n(" + storage + layout + b"tR."
    with zipfile.ZipFile(out, "w") as archive:
        archive.writestr("x/data.pkl", pickle)
        with archive.open("x/data/0", "w", force_zip64=True) as member:
            write_elements(member, transposed=True)


def write_gguf(out):
    header = b"GGUF" + struct.pack("<I3Q1sI2QIQ", 3, 1, 0, 1, b"x", 2, COLUMNS, ROWS, 28, 0)
    out.write(header.ljust(96, b"\0"))
    write_elements(out)


# Each input, and the output that it is converted to.
CASES = {
    "plain.npy": (write_npy, ["o.safetensors", "--shard-size", "64MiB"]),
    "swapped.npy": (lambda out: write_npy(out, ">f8"), ["o.t7"]),
    "fortran.npy": (lambda out: write_npy(out, transposed=True), ["o.npz"]),
    "stored.npz": (npz(zipfile.ZIP_STORED), ["o.npy"]),
    "deflated.npz": (npz(zipfile.ZIP_DEFLATED), ["o.npz", "--compress"]),
    "deflated_fortran.npz": (npz(zipfile.ZIP_DEFLATED, transposed=True), ["o.safetensors"]),
    "unaligned.safetensors": (write_unaligned_safetensors, ["o.npy", "--dtype", "float32"]),
    "transposed.t7": (write_transposed_t7, ["o.safetensors"]),
    "transposed.pt": (write_pytorch, ["o.safetensors"]),
    "plain.gguf": (write_gguf, ["o.npy", "--dtype", "float32"]),
    "raw.bin": (write_elements, ["o.npy"]),
    "ascii.t7": (write_ascii_t7, ["o.npy"]),
    "ascii_from_windows.t7": (lambda out: write_ascii_t7(out, b"\r\n"), ["o.npy"]),
}


@pytest.fixture(autouse=True)
def emptied(tmp_path):
    yield
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize("name", CASES)
def test_memory_does_not_grow_with_the_file(name):
    write, target = CASES[name]
    with Path(name).open("wb") as out:
        write(out)
    raw = ["--dtype", "float64", "--shape", f"-1,{COLUMNS}"] if name == "raw.bin" else []
    found = json.loads(bounded("stats", name, "--json", *raw))["tensors"][0]
    assert (found["max"], found["mean"]) == (ROWS - 1, pytest.approx((ROWS - 1) / 2))
    bounded("convert", name, *target, *raw)
    assert bounded("diff", name, target[0], "--ignore-dtype", *raw).startswith("no differences")
    if name == "fortran.npy":
        bounded("diff", name, name)


def test_quantised_files_are_decoded_sliced_and_joined_a_piece_at_a_time():
    rows = (MIB << 20) // 4 // COLUMNS
    header = b"GGUF" + struct.pack("<I3Q1sI2QIQ", 3, 1, 0, 1, b"x", 2, COLUMNS, rows, 8, 0)
    row = (struct.pack("<e", 0.5) + bytes(range(32))) * (COLUMNS // 32)
    with Path("q8.gguf").open("wb") as out:
        out.write(header.ljust(96, b"\0"))
        out.writelines(row for _ in range(rows))
    bounded("convert", "q8.gguf", "q8.gguf", "o.npy", "--concat", "--slice", ":,1::2")
    found = json.loads(bounded("stats", "o.npy", "--json"))["tensors"][0]
    assert (found["shape"], found["mean"]) == ([2 * rows, COLUMNS // 2], 8)
