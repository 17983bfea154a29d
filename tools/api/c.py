"""`python -m api.c HEADER LIBRARY` prints the facts of the C interface."""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from clang.cindex import Cursor, CursorKind

from .headers import declarations

RISING = {"DLF_ABI_VERSION"}


def _constants(header: Path, macros: list[Cursor]) -> Iterator[str]:
    """Each macro's value, as the compiler evaluates it. An include guard has none."""
    names = [macro.spelling for macro in macros if len(list(macro.get_tokens())) > 1]
    probes = "".join(f"enum {{ probe_{name} = {name} }};\n" for name in names)
    for cursor in declarations(header, "c", "c11", probes):
        for probe in cursor.get_children() if cursor.kind == CursorKind.ENUM_DECL else ():
            name = probe.spelling.removeprefix("probe_")
            yield f"constant {name} {'>=' if name in RISING else '='} {probe.enum_value}"


def _struct(struct: Cursor) -> Iterator[str]:
    name, size = f"struct {struct.spelling}", struct.type.get_size()
    fields = list(struct.type.get_fields())
    # It can grow if the caller states its size, or if only the library ever makes one.
    if fields[0].spelling == "struct_size" or "may add fields" in _comment(struct):
        yield f"{name}: size >= {size}"
    else:
        yield f"{name}: size {size}, {len(fields)} fields"
    for field in fields:
        offset = field.get_field_offsetof() // 8
        yield f"{name}: {field.spelling} at {offset}: {field.type.spelling}"


def _comment(cursor: Cursor) -> str:
    return " ".join((cursor.raw_comment or "").replace("//", " ").split())


def header_facts(header: Path) -> Iterator[str]:
    """Prototypes, types, layouts and constants."""
    cursors = declarations(header, "c", "c11")
    yield from _constants(header, [c for c in cursors if c.kind == CursorKind.MACRO_DEFINITION])
    for cursor in cursors:
        if cursor.kind == CursorKind.FUNCTION_DECL:
            yield f"function {cursor.spelling}: {cursor.type.spelling}"
        elif cursor.kind == CursorKind.TYPEDEF_DECL:
            yield f"typedef {cursor.spelling}: {cursor.underlying_typedef_type.spelling}"
        elif cursor.kind == CursorKind.STRUCT_DECL and cursor.is_definition():
            yield from _struct(cursor)
        elif cursor.kind.is_declaration() and cursor.kind != CursorKind.STRUCT_DECL:
            raise ValueError(f"{cursor.spelling} is a {cursor.kind.name}, which has no facts yet")


def library_facts(library: Path) -> Iterator[str]:
    """What the dynamic linker sees."""

    def lines(*command: str) -> list[list[str]]:
        environment = {**os.environ, "LC_ALL": "C"}
        output = subprocess.check_output([*command, library], text=True, env=environment)
        return [line.split() for line in output.splitlines()]

    yield from (f"soname {words[1]}" for words in lines("objdump", "-p") if words[:1] == ["SONAME"])
    yield from (f"symbol {words[0]}" for words in lines("nm", "-DP", "--defined-only"))


if __name__ == "__main__":
    print(*header_facts(Path(sys.argv[1])), *library_facts(Path(sys.argv[2])), sep="\n")
