"""`python -m api.cpp HEADER` prints what is public in C++: all of `dlf` but `dlf::detail`."""

import sys
from collections.abc import Iterator
from pathlib import Path

from clang.cindex import AccessSpecifier, Cursor, CursorKind

from .headers import declarations

CLASSES = {
    CursorKind.CLASS_DECL,
    CursorKind.STRUCT_DECL,
    CursorKind.CLASS_TEMPLATE,
    CursorKind.CLASS_TEMPLATE_PARTIAL_SPECIALIZATION,
}
FUNCTIONS = {
    CursorKind.FUNCTION_DECL,
    CursorKind.FUNCTION_TEMPLATE,
    CursorKind.CXX_METHOD,
    CursorKind.CONSTRUCTOR,
    CursorKind.CONVERSION_FUNCTION,
}
HIDDEN = {AccessSpecifier.PRIVATE, AccessSpecifier.PROTECTED}


def _parameter(parameter: Cursor) -> str:
    tokens = [token.spelling for token in parameter.get_tokens()]
    default = f" = {''.join(tokens[tokens.index('=') + 1 :])}" if "=" in tokens else ""
    return f"{parameter.type.spelling}{default}"


def _function(function: Cursor, name: str) -> str:
    parameters = [_parameter(c) for c in function.get_children() if c.kind == CursorKind.PARM_DECL]
    static = " static" if function.is_static_method() else ""
    const = " const" if function.is_const_method() else ""
    # Types have commas and brackets of their own, so the list is set off from them.
    listed = f"( {'; '.join(parameters)} )" if parameters else "( )"
    return f"{name}{listed}{static}{const} -> {function.result_type.spelling}"


def _members(parent: Cursor, scope: str) -> Iterator[str]:
    position = 0
    for cursor in parent.get_children():
        if cursor.access_specifier in HIDDEN:
            continue
        if cursor.kind == CursorKind.FIELD_DECL:
            # Initialisers in braces go by position.
            position += 1
            yield f"{scope}::{cursor.spelling}: {cursor.type.spelling}, field {position}"
        else:
            yield from _facts(cursor, scope)


def _base(base: Cursor, scope: str) -> Iterator[str]:
    if "detail::" not in base.type.spelling:
        yield f"{scope}: derives from {base.type.spelling}"
        return
    # Users cannot name it, but they call what it gives.
    named = [c for c in base.get_children() if c.kind == CursorKind.TEMPLATE_REF]
    yield from _members((named[0] if named else base).get_definition(), scope)


def _facts(cursor: Cursor, scope: str) -> Iterator[str]:
    name, kind = f"{scope}::{cursor.spelling}".removeprefix("::"), cursor.kind
    if kind == CursorKind.NAMESPACE and cursor.spelling != "detail":
        yield from _members(cursor, name)
    elif kind in CLASSES and cursor.is_definition():
        name = f"{scope}::{cursor.displayname}"
        yield f"{name}: class"
        yield from _members(cursor, name)
    elif kind == CursorKind.ENUM_DECL:
        yield f"{name}: enum"
        yield from _members(cursor, name)
    elif kind == CursorKind.ENUM_CONSTANT_DECL:
        yield f"{name} = {cursor.enum_value}"
    elif kind == CursorKind.CXX_BASE_SPECIFIER:
        yield from _base(cursor, scope)
    elif kind == CursorKind.FRIEND_DECL:
        for friend in cursor.get_children():
            if friend.kind in FUNCTIONS:
                yield from _facts(friend, scope)
    elif kind in FUNCTIONS:
        outside = cursor.semantic_parent.kind in CLASSES and cursor != cursor.canonical
        if not outside and not cursor.is_deleted_method():
            yield _function(cursor, name)
    elif kind in (CursorKind.TYPE_ALIAS_DECL, CursorKind.TYPEDEF_DECL):
        yield f"{name} = {cursor.underlying_typedef_type.spelling}"
    elif kind == CursorKind.VAR_DECL:
        yield f"{name}: {cursor.type.spelling}"
    elif kind in (CursorKind.UNEXPOSED_DECL, CursorKind.TYPE_ALIAS_TEMPLATE_DECL):
        yield f"{name}: template"


def facts(header: Path) -> Iterator[str]:
    """Types, their public members, and functions with their parameters' types and defaults."""
    for cursor in declarations(header, "c++", "c++17"):
        if cursor.kind == CursorKind.NAMESPACE:
            yield from _facts(cursor, "")


if __name__ == "__main__":
    print(*facts(Path(sys.argv[1])), sep="\n")
