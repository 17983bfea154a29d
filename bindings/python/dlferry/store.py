"""The shared-memory store, and the types that its methods return."""

from collections.abc import Iterator
from operator import itemgetter
from typing import Any

from . import _async
from ._async import Versions
from ._native.store import Client, Draft, Entry, Event, Reader, Stats, Store, Subscription

__all__ = [
    "Client",
    "Draft",
    "Entry",
    "Event",
    "Reader",
    "Stats",
    "Store",
    "Subscription",
    "Versions",
]


class _Contents:
    def items(self: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
        """Gets each key that starts with `prefix` in turn, and passes over one that has gone."""
        for key in self.keys(prefix):
            try:
                yield key, self[key]
            except KeyError:
                continue

    def values(self: Any, prefix: str = "") -> Iterator[Any]:
        """As `items`, without the keys."""
        return map(itemgetter(1), self.items(prefix))


_async.add_methods(_Contents, to=Store)
_async.add_methods(_async.StoreMethods, to=Store)
_async.add_methods(_async.StreamMethods, to=Reader)
_async.add_methods(_async.StreamMethods, to=Subscription)
