"""The parts of src/ import each other one way."""

import re
from pathlib import Path

SOURCE = Path(__file__).parents[2] / "src"
# A part may use those in earlier layers. The command is a crate of its own, so rustc confines it.
LAYERS = [{"error"}, {"sys"}, {"tensor"}, {"copy"}, {"file", "store", "remote"}, {"capi"}]
DEPTH = {part: depth for depth, layer in enumerate(LAYERS) for part in layer}


def tokens(text):
    code = re.sub(r"""//.*|'\\?.'|"(?:\\[\s\S]|[^"\\])*\"""", "", text)
    return iter(re.findall(r"\w+|::|\S", code))


def paths(stream, prefix):
    """The paths of the use tree that follows `prefix::`, and the token after it."""
    token = next(stream)
    if token != "{":
        if token == "}":
            return [], token
        after = next(stream)
        return paths(stream, [*prefix, token]) if after == "::" else ([[*prefix, token]], after)
    found, after = [], ","
    while after != "}":
        branch, after = paths(stream, prefix)
        found += branch
        while after not in ",}":
            after = next(stream)
    return found, next(stream)


def paths_from(starts, text):
    stream = tokens(text)
    for token in stream:
        if token in starts and next(stream) == "::":
            yield from paths(stream, [token])[0]


def names_at_the_root(module, text):
    """What a module's paths name in the crate's root, whether through `crate` or `super`."""
    for path in paths_from({"crate", "super"}, text):
        climbed = path.count("super")
        if path[0] == "crate" or climbed == len(module):
            yield path[climbed or 1]


def violations(source):
    exports = paths_from(DEPTH, (source / "lib.rs").read_text())
    part_of = {path[-1]: path[0] for path in exports} | {part: part for part in DEPTH}
    for file in sorted(source.rglob("*.rs")):
        module = [name for name in file.relative_to(source).with_suffix("").parts if name != "mod"]
        if module[0] in ("lib", "bin"):
            continue
        assert module[0] in DEPTH, f"{file} is in no layer"
        for name in names_at_the_root(module, file.read_text()):
            used = part_of.get(name, module[0])
            if used != module[0] and DEPTH[used] >= DEPTH[module[0]]:
                yield f"{file.relative_to(source)} uses {used}"


def test_imports_run_one_way():
    assert list(violations(SOURCE)) == []


def test_each_way_to_import_upwards_is_seen(tmp_path):
    for name, text in {
        "lib.rs": "pub use copy::{Needs, copy}; pub use tensor::Tensor;",
        "copy/fine.rs": 'use crate::{Tensor, sys::x}; // crate::file::y\nf("crate::file::y");',
        "file/sideways.rs": "use crate::{error::{A as B, C,}, store::{self, D}};",
        "sys/climbs.rs": "use super::super::tensor::Tensor;",
        "tensor/exported.rs": "fn f(needs: crate::Needs) {}",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert set(violations(tmp_path)) == {
        "file/sideways.rs uses store",
        "sys/climbs.rs uses tensor",
        "tensor/exported.rs uses copy",
    }
