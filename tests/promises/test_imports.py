"""Imports run one way, between folders and inside each, and only `sys` knows the system."""

import re
from pathlib import Path

import pytest
from imports import Crate

ROOT = Path(__file__).parents[2]
CRATES = ["src", "bindings/python/src"]
# A part may use those in earlier layers.
LAYERS = [
    {"error", "sync"},
    {"heap", "wait"},
    {"sys"},
    {"device", "watch"},
    {"tensor"},
    {"copy"},
    {"file", "store", "plan", "python"},
    {"remote"},
    {"capi", "cli"},
]
DEPTH = {part: depth for depth, layer in enumerate(LAYERS) for part in layer}
SYSTEM = (
    r"\b(libc|rustix|signal_hook)\b|\bos::|\bSIG[A-Z]{3,4}\b|/proc\b|/dev/|\.(so|dll|dylib)\b"
    r"|\btarget_(os|family)\b|cfg\((unix|windows)\)"
)


def climbs(source):
    for user, used in Crate(source).uses():
        if user and used and user[0] != used[0] and DEPTH[used[0]] >= DEPTH[user[0]]:
            yield f"{'/'.join(user)} uses {used[0]}"


def named_outside(folder, pattern):
    for crate in CRATES:
        for file in sorted((ROOT / crate).rglob("*.rs")):
            found = re.search(pattern, re.sub(r"(?m)^\s*//.*", "", file.read_text()))
            if found and not file.is_relative_to(ROOT / folder):
                yield f"{file.relative_to(ROOT)}: {found[0]}"


def crate_of(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def test_each_part_uses_only_those_below_it():
    assert list(climbs(ROOT / "src")) == []


@pytest.mark.parametrize("crate", CRATES)
def test_no_folder_has_a_circle(crate):
    circles = dict(Crate(ROOT / crate).circles())
    assert not circles, "\n".join(f"{name}/: {' > '.join(c)}" for name, c in circles.items())


def test_only_sys_names_the_operating_system():
    assert list(named_outside("src/sys", SYSTEM)) == []


def test_only_arch_names_an_instruction_set():
    assert list(named_outside("src/copy/arch", r"\btarget_(arch|feature)\b")) == []


def test_each_way_to_import_upwards_is_seen(tmp_path):
    files = dict.fromkeys(
        (f"{part}/mod.rs" for part in ["sys", "tensor", "copy", "file", "store"]), ""
    ) | {
        "lib.rs": "pub use copy::{Needs, copy}; pub use tensor::Tensor;",
        "copy/fine.rs": 'use crate::{Tensor, sys::x}; // crate::file::y\nf("crate::file::y");',
        "file/sideways.rs": "use crate::{tensor::{A as B, C,}, store::{self, D}};",
        "sys/climbs.rs": "use super::super::tensor::Tensor;",
        "tensor/exported.rs": "fn f(needs: crate::Needs) {}",
    }
    assert set(climbs(crate_of(tmp_path, files))) == {
        "file/sideways uses store",
        "sys/climbs uses tensor",
        "tensor/exported uses copy",
    }


def test_each_kind_of_circle_is_seen(tmp_path):
    files = {
        "lib.rs": "pub use exported::a::A;",
        "fine/mod.rs": "mod a; mod b; pub use a::A; pub use b::B;",
        "fine/a.rs": "use super::B;",
        "fine/b.rs": "#[cfg(test)]\nmod tests {\n    use crate::fine::A;\n}",
        "exported/mod.rs": "",
        "exported/a.rs": "use super::b::B;",
        "exported/b.rs": "fn f(a: crate::A) {}",
        "parent/mod.rs": "mod child; fn f() { child::g() }",
        "parent/child.rs": "use super::f;",
        "nested/mod.rs": "",
        "nested/a.rs": "use super::inner::deep;",
        "nested/inner/mod.rs": "",
        "nested/inner/deep.rs": "",
        "nested/inner/other.rs": "use crate::nested::a::*;",
    }
    found = {folder: set(names) for folder, names in Crate(crate_of(tmp_path, files)).circles()}
    assert found == {"exported": {"a", "b"}, "parent": {"mod", "child"}, "nested": {"a", "inner"}}
