"""Remote tensors and plans, and the types that their methods return."""

import os
from typing import Any

from . import _async, _compute
from ._native.remote import (
    Allowance,
    Info,
    Location,
    Plan,
    PlanBuilder,
    Pointer,
    Port,
    Signature,
    Worker,
    load_runtime,
)
from ._trace import plan

__all__ = [
    "Allowance",
    "Info",
    "Location",
    "Plan",
    "PlanBuilder",
    "Pointer",
    "Port",
    "Signature",
    "Worker",
    "load_runtime",
    "plan",
]

_PICKLE_FORMAT = 1


def _open_pickled(
    version: int, name: str, url: str | None, timeout: float, lease: float
) -> Location:
    """Pickles call this by name. They hold no password, so that comes from the environment."""
    if version != _PICKLE_FORMAT:
        raise ValueError(
            f"the location was pickled in format {version}; "
            f"this dlferry reads format {_PICKLE_FORMAT}"
        )
    if url and (password := os.environ.get("DLFERRY_PASSWORD")):
        from urllib.parse import quote

        url += f"{'&' if '?' in url else '?'}password={quote(password, safe='')}"
    try:
        return Location(name, url, timeout=timeout, lease=lease)
    except PermissionError as error:
        error.add_note("An unpickled location takes its password from DLFERRY_PASSWORD.")
        raise


class _PickledLocation:
    def __reduce__(self: Any) -> tuple[object, ...]:
        return _open_pickled, (_PICKLE_FORMAT, self.name, *self._settings())


class _PickledPointer:
    def __reduce__(self: Any) -> tuple[object, ...]:
        return self.location.pointer, (self.id,)


_async.add_methods(_async.PointerMethods, to=Pointer)
_async.add_methods(_PickledLocation, to=Location)
_async.add_methods(_PickledPointer, to=Pointer)
_async.add_methods(_compute.PointerMethods, to=Pointer)
for _name, _attribute in _compute.ATTRIBUTES.items():
    setattr(Pointer, _name, _attribute)
