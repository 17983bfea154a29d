"""Pickles and GGUF headers that are out to cost more than their bytes.

Each opens in a process of its own, with a cap on its memory and on its processor time.
"""

import os
import struct
import subprocess
import sys
import zipfile

import pytest

from handmade import UNRESERVED

pytestmark = pytest.mark.linux("cap on address space")

OPEN = """
import dlferry, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (400 << 20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
try:
    with dlferry.open(sys.argv[1]) as file:
        file.unpack()
        print("opened", len(file), dict(file.skipped[:3]))
except (ValueError, TypeError) as error:
    print(error)
"""
START = b"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19.\x80\x02M\xe9\x03.N."
MANY = 20_000


def outcome(path):
    command = [sys.executable, "-S", "-c", OPEN, path]
    return subprocess.run(
        command, capture_output=True, text=True, check=True, env=UNRESERVED
    ).stdout


def text(size):
    return b"X" + struct.pack("<I", size) + b"x" * size


# In the memo, `q` puts and `h` gets.
PICKLES = {
    "doubling": (b"C\x01xq\x00" + b"h\x00\x86q\x00" * 55, "(references)"),
    "cycle": (b"]q\x00h\x00a", "(references)"),
    "own-state": (b"cm\nC\n)\x81q\x00h\x00b", "(references)"),
    "repeated-text": (b"(" + text(1 << 20) + b"q\x00" + b"h\x00" * MANY + b"l", "(references)"),
    "repeated-list": (b"((" + b"N" * MANY + b"lq\x00" + b"h\x00" * MANY + b"l", "(references)"),
    "long-paths": (b"}" + text(1 << 20) + b"(" + b"C\x01x" * MANY + b"ls", "limit"),
    "repeated-key": (b"}(" + text(1 << 20) + b"q\x00N" + b"h\x00N" * MANY + b"u", "limit"),
    "repeated-state": (
        b"(}(" + b"".join(b"M%bN" % struct.pack("<H", n) for n in range(MANY)) + b"uq\x00"
        b"cm\nC\nq\x01" + b"h\x01)\x81h\x00b" * MANY + b"l",
        "limit",
    ),
    "deep": (b"N" + b"\x85" * 200_000, "nested deeper than 60"),
    "far-memo": (b"Nr\xff\xff\xff\xff", "opened|memo"),
    "long-string": (b"\x8d" + struct.pack("<Q", 1 << 60), "truncated"),
    "open-marks": (b"(" * 200_000 + b"N", "opened|damaged"),
}


@pytest.mark.parametrize("name", PICKLES)
def test_a_pickle_costs_no_more_than_its_bytes(tmp_path, name):
    pickle, words = PICKLES[name]
    (tmp_path / "x.pt").write_bytes(START + pickle + b".].")
    found = outcome(tmp_path / "x.pt")
    assert any(word in found for word in words.split("|")), found


def test_a_pickle_that_would_inflate_past_the_limit_is_not_inflated(tmp_path):
    with zipfile.ZipFile(tmp_path / "x.pt", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x/data.pkl", os.urandom(3_000_000))
        archive.filelist[0].file_size = 2 << 30
    assert "the limit" in outcome(tmp_path / "x.pt")


def gguf(tensors, keys, rest=b""):
    return b"GGUF" + struct.pack("<IQQ", 3, tensors, keys) + rest


NAME = struct.pack("<Q", 1) + b"x"
HEADERS = {
    "tensors": (gguf(1 << 40, 0), "more than 1000000 members"),
    "keys": (gguf(0, 1 << 40), "the limit is 4000000"),
    "string": (gguf(0, 1, struct.pack("<Q", 1 << 30)), "more than 100000000 bytes"),
    "array": (gguf(0, 1, NAME + struct.pack("<IIQ", 9, 0, 1 << 30)), "more than 100000000 bytes"),
    "nesting": (gguf(0, 1, NAME + b"\x09\0\0\0" + struct.pack("<IQ", 9, 1) * 10_000), "deeper"),
    "axes": (gguf(1, 0, NAME + struct.pack("<I", 1 << 31)), "the limit is 64"),
    "extents": (gguf(1, 0, NAME + struct.pack("<I2QIQ", 2, 1 << 40, 1 << 40, 2, 0)), "overflow"),
    "unknown": (gguf(1, 0, NAME + struct.pack("<IQIQ", 1, 1 << 50, 99, 0)), "which is unknown"),
    "offset": (gguf(1, 0, NAME + struct.pack("<IQIQ", 1, 1, 0, (1 << 64) - 1)), "truncated"),
}


@pytest.mark.parametrize("name", HEADERS)
def test_a_header_past_a_limit_is_refused_at_once(tmp_path, name):
    header, words = HEADERS[name]
    with open(tmp_path / "x.gguf", "wb") as file:
        file.write(header)
        file.truncate(1 << 32)
    assert words in outcome(tmp_path / "x.gguf")
