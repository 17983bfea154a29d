"""A bundle and a store as tables. No tensor is read, pinned or taken for them."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

from .._bundle import Bundle
from ..store import Entry, Store
from .markup import card, count, note, size, table

T = TypeVar("T")

_ROWS = 40


def _rows(
    head: Sequence[str], items: Sequence[T], row: Callable[[T], Sequence[object]], right: int = -1
) -> str:
    """A table of all the items, or of the first and the last."""
    if len(items) <= _ROWS:
        return table(head, map(row, items), [right]) if items else ""
    gap = [f"… {len(items) - _ROWS:,} more", *[""] * (len(head) - 1)]
    half = _ROWS // 2
    return table(head, [*map(row, items[:half]), gap, *map(row, items[-half:])], [right])


def bundle_html(bundle: Bundle) -> str:
    def member(name: str) -> Sequence[object]:
        try:
            info = bundle.describe(name)
        except (ValueError, TypeError, BufferError, OSError) as error:
            return name, "unreadable", error, ""
        dtype = info.dtype
        nbytes = math.ceil(math.prod(info.shape) * dtype.bits * dtype.lanes / 8)
        encoding = hasattr(bundle._members, "encoding") and bundle.encoding(name)
        return name, f"{dtype}, from {encoding}" if encoding else dtype, info.shape, size(nbytes)

    names, metadata, skipped = list(bundle), list(bundle.metadata.items()), bundle.skipped
    return card(
        "Bundle",
        [count(len(names), "tensor")],
        _rows(("name", "dtype", "shape", "size"), names, member, right=3),
        _rows(("metadata", "value"), metadata, tuple),
        _rows(("skipped", "cause"), skipped, tuple),
    )


def _entry(entry: Entry) -> Sequence[object]:
    states = {"pinned": entry.pinned, "evictable": entry.evictable}
    state = ", ".join(name for name, holds in states.items() if holds)
    if entry.dtype is None:
        return entry.key, "bundle", count(entry.members, "member"), size(entry.nbytes), state
    return entry.key, entry.dtype, entry.shape, size(entry.nbytes), state


def store_html(store: Store) -> str:
    entries, stats = store.list(), store.stats()
    use = f"{size(stats.used_bytes)} of {size(stats.capacity)} used"
    return card(
        "Store",
        [store.name, count(len(entries), "object"), use, count(len(stats.clients), "client")],
        _rows(("key", "dtype", "shape", "size", "state"), entries, _entry, right=3),
        note("Oldest first") if len(entries) > 1 else "",
    )
