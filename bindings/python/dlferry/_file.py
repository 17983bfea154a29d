"""Reading one tensor from a file."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from ._native import file
from ._native.tensor import Tensor

if TYPE_CHECKING:
    from _typeshed import StrOrBytesPath


def load(
    path: StrOrBytesPath,
    name: str | None = None,
    *,
    readonly: bool = False,
    shared: bool = False,
    copy: Literal[False] | None = None,
) -> Tensor:
    """The tensor `name` of a file, or its only one. The options are those of `open`."""
    with file.open(path, readonly=readonly, shared=shared, copy=copy) as bundle:
        if name is None:
            if len(bundle) != 1:
                raise ValueError(
                    f"{path!r} holds {len(bundle)} tensors; name one, or use dlferry.open"
                )
            (name,) = bundle
        return bundle[name]
