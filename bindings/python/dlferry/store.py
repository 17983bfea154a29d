"""The shared-memory store, and the types that its methods return."""

from ._native.store import Client, Draft, Entry, Event, Stats, Store, Subscription

__all__ = ["Client", "Draft", "Entry", "Event", "Stats", "Store", "Subscription"]
