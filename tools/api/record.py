"""Files of facts: one a line, sorted, and named for their language."""

from collections.abc import Iterable
from pathlib import Path

from .growth import keeps


def read(path: Path) -> set[str]:
    """The facts in a file. One that is missing has none."""
    return set(path.read_text(encoding="utf-8").splitlines()) if path.exists() else set()


def compare(record: Path, built: Path) -> tuple[list[str], list[str]]:
    """The recorded facts that no longer hold, and the facts that are not recorded."""
    recorded, facts = read(record), read(built)
    broken = [
        old for old in recorded - facts if not any(keeps(record.stem, old, new) for new in facts)
    ]
    return sorted(broken), sorted(facts - recorded)


def extend(record: Path, facts: Iterable[str]) -> None:
    """Add facts to a record, which keeps all that it has."""
    lines = sorted(read(record).union(facts))
    record.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
