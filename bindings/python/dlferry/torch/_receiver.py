"""The side of the process that iterates: it owns the stores, and takes what its workers put there.

A batch is taken as it is unpickled, so PyTorch's reordering and pinning see an ordinary batch.
"""

import os
import pickle
import shutil
import sys
import tempfile
import uuid
import weakref
from contextlib import suppress
from multiprocessing.util import Finalize
from pathlib import Path
from typing import Any

import torch

from .._native.tensor import Tensor
from ..store import Store

# A store's index, and a key in it.
Place = tuple[int, str]

# What a store raises when it cannot be made, or cannot take an object.
REFUSALS = (OSError, MemoryError, ValueError)

_CAPACITY = 16 << 30 if sys.platform == "linux" else 2 << 30
_SPILL = "dlferry-loader-"

_receivers: "weakref.WeakValueDictionary[str, Receiver]" = weakref.WeakValueDictionary()


def _new_store(name: str | None, folder: str) -> Store:
    """It leaves half of the room to others: the workers' own semaphores need some of /dev/shm."""
    room = shutil.disk_usage(folder).free if os.path.isdir(folder) else 2 * _CAPACITY
    capacity = min(room // 2, _CAPACITY)
    return Store(name, create=True, temporary=True, capacity=capacity, max_clients=2048)


def _new_stores() -> list[Store]:
    """One in shared memory, and one in the temporary folder for what does not fit there."""
    stores = []
    with suppress(*REFUSALS):
        stores.append(_new_store(None, "/dev/shm"))
    with suppress(*REFUSALS):
        folder = tempfile.gettempdir()
        # Opening a temporary store deletes it if all its clients were killed.
        for other in Path(folder).glob(f"{_SPILL}*"):
            with suppress(*REFUSALS):
                Store(other).close()
        stores.append(_new_store(os.path.join(folder, _SPILL + uuid.uuid4().hex), folder))
    return stores


def _destroy(stores: list[Store]) -> None:
    for store in stores:
        with suppress(FileNotFoundError):
            Store.destroy(store.name)
        store.close()


class Receiver:
    """The stores of all a process's loaders. They last while an iterator or a batch uses them."""

    def __init__(self) -> None:
        self.name, self.stores, self._pid = uuid.uuid4().hex, _new_stores(), os.getpid()
        self._budgets = [store.stats().capacity // 4 for store in self.stores]
        # For each store, the size of each object that the user has a view of.
        self._lent: list[dict[str, int]] = [{} for _ in self.stores]
        _receivers[self.name] = self
        # Unlike atexit, this runs when a Process ends too, and never in a forked child.
        Finalize(self, _destroy, (self.stores,), exitpriority=-1)

    @classmethod
    def of_process(cls) -> "Receiver":
        for reference in _receivers.valuerefs():
            if (receiver := reference()) and receiver._pid == os.getpid():
                return receiver
        return cls()

    def take(self, index: int, key: str) -> torch.UntypedStorage:
        """The store's own memory, or a copy once the user keeps much, so the store never fills."""
        store, lent = self.stores[index], self._lent[index]
        # Any thread may drop a batch meanwhile.
        if sum(lent.copy().values()) < self._budgets[index]:
            with suppress(MemoryError):
                view = memoryview(store._take_in_place(key))
                lent[key] = view.nbytes
                weakref.finalize(view, self._returned, index, key)
                return storage_over(view)
        return copied(memoryview(store.take(key, readonly=True, kind=Tensor)))

    def _returned(self, index: int, key: str) -> None:
        del self._lent[index][key]

    def discard(self, prefix: str) -> None:
        """Removes the batches that nobody will ask for."""
        if self._pid == os.getpid():
            for store in self.stores:
                # At exit the store may be closed before the iterator is freed.
                with suppress(ValueError):
                    store.remove_prefix(prefix)


def storage_over(view: memoryview) -> torch.UntypedStorage:
    """It keeps the view for as long as it lives."""
    return torch.frombuffer(view, dtype=torch.uint8).untyped_storage()


def copied(data: bytes | memoryview) -> torch.UntypedStorage:
    if not data:
        return torch.UntypedStorage()
    return torch.UntypedStorage.from_buffer(data, dtype=torch.uint8)


def take_storage(receiver: str, place: Place) -> torch.UntypedStorage:
    return _receivers[receiver].take(*place)


def take_batch(receiver: str, place: Place) -> Any:
    index, key = place
    return pickle.loads(
        memoryview(_receivers[receiver].stores[index].take(key, readonly=True, kind=Tensor))
    )
