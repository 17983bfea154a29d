"""Parsing a header with libclang, against the system compiler's own headers."""

import os
import shlex
import subprocess
from pathlib import Path

from clang.cindex import Cursor, Diagnostic, Index, TranslationUnit


def _search_path(language: str) -> list[str]:
    """The libclang package brings no headers, so it borrows the compiler's."""
    command = [*shlex.split(os.environ.get("CC", "cc")), "-x", language, "-E", "-v", "-"]
    environment = {**os.environ, "LC_ALL": "C"}
    log = subprocess.run(
        command, input="", capture_output=True, text=True, check=True, env=environment
    ).stderr
    listing = log.partition("#include <...> search starts here:\n")[2].partition("End of search")[0]
    return [f"-isystem{line.strip()}" for line in listing.splitlines()]


def declarations(header: Path, language: str, standard: str, after: str = "") -> list[Cursor]:
    """The declarations and macros of a header, of those below its folder, and of `after`."""
    header = header.resolve()
    source = str(header.with_name("api-probe"))
    unit = Index.create().parse(
        source,
        ["-x", language, f"-std={standard}", "-fparse-all-comments", *_search_path(language)],
        unsaved_files=[(source, f'#include "{header.name}"\n{after}')],
        options=TranslationUnit.PARSE_DETAILED_PROCESSING_RECORD
        | TranslationUnit.PARSE_SKIP_FUNCTION_BODIES,
    )
    errors = [str(found) for found in unit.diagnostics if found.severity >= Diagnostic.Error]
    if errors:
        raise ValueError("\n".join(errors))
    return [
        cursor
        for cursor in unit.cursor.get_children()
        if cursor.location.file and cursor.location.file.name.startswith(f"{header.parent}/")
    ]
