"""docs/limits.md gives the values that the source has."""

import re

import pytest
from pages import ROOT, rows

UNITS = {"": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40, "MB": 10**6}

# How a row starts, a file under src/, and its constants for the row's figures, in order.
LIMITS = [
    ("Axes", "tensor/layout.rs", "MAX_RANK"),
    ("Threads in one copy", "copy/pool.rs", "MOST_HELPERS+1"),
    ("Members of a file", "file/contents.rs", "MAX_MEMBERS"),
    ("Shards", "file/safetensors/index.rs", "MAX_SHARDS"),
    ("A .npy header", "file/npy/mod.rs", "MAX_HEADER"),
    ("A safetensors header", "file/format.rs", "MAX_JSON"),
    ("Metadata in JSON", "file/json.rs", "MAX_KEYS MAX_DEPTH"),
    ("Metadata of an .npz", "file/npz/write.rs", "LONGEST"),
    ("What an .npz member", "file/npz/mod.rs", "MAX_EXCESS"),
    ("Nesting in a .t7", "file/t7/mod.rs", "MAX_DEPTH"),
    ("Paths through a .t7", "file/t7/paths.rs", "EXTRA_PATHS EXTRA_TEXT"),
    ("`capacity`", "store/preamble.rs", "MAX_CAPACITY"),
    ("`max_objects`", "store/preamble.rs", "MAX_OBJECTS"),
    ("`max_clients`", "store/preamble.rs", "MAX_CLIENTS"),
    ("A key", "store/format.rs", "MAX_KEY"),
    ("A store's plain name", "store/place.rs", "MAX_NAME"),
    ("Events", "store/format.rs", "EVENTS"),
    ("A name or a tag", "remote/name.rs", "MAX_NAME_BYTES"),
    ("Tags", "remote/name.rs", "MAX_TAGS"),
    ("A plan,", "remote/plan/mod.rs", "MAX_BYTES+1"),
    ("Inputs of a plan", "remote/plan/ports.rs", "MAX_PORTS"),
    ("Nesting in an ONNX", "remote/plan/external.rs", "MAX_DEPTH"),
]


def value(expression, source):
    """Works out a Rust expression of integers and the file's constants."""

    def definition(name):
        return re.search(rf"const {name[0]}: [^=]+= ([^;]+);", source)[1]

    text = re.sub(r" as \w+", "", expression)
    text = text.replace("u16::MAX", "65535").replace("i32::MAX", "2147483647")
    text = re.sub(r"[A-Z_]+(?=\.len)", definition, text)
    text = re.sub(r'"([^"]*)"\.len\(\)', lambda string: str(len(string[1])), text)
    text = re.sub(r"\b[A-Z][A-Z_]+", lambda name: str(value(definition(name), source)), text)
    return eval(text, {"__builtins__": {}})


@pytest.mark.parametrize(("start", "file", "constants"), LIMITS, ids=[it[0] for it in LIMITS])
def test_limit(start, file, constants):
    (row,) = [row for row in rows(ROOT / "docs/limits.md") if row[0].content.startswith(start)]
    figures = re.findall(r"\b(\d[\d,]*)(?: ([KMGT]iB|MB))?", row[1].content)
    source = (ROOT / "src" / file).read_text(encoding="utf-8")
    assert [int(digits.replace(",", "")) * UNITS[unit] for digits, unit in figures] == [
        value(constant, source) for constant in constants.split()
    ]
