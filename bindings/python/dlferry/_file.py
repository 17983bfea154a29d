"""Reading one tensor from a file."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ._native import file
from ._native.tensor import Tensor

if TYPE_CHECKING:
    from _typeshed import StrOrBytesPath

    from ._bundle import Bundle
    from ._native.tensor import TensorLike


def _member(bundle: Bundle, name: str | None, source: str, opener: str) -> Tensor:
    with bundle:
        if name is None:
            if len(bundle) != 1:
                raise ValueError(
                    f"{source} holds {len(bundle)} tensors; name one, or use dlferry.{opener}"
                )
            (name,) = bundle
        return bundle[name]


def load(
    path: StrOrBytesPath,
    name: str | None = None,
    *,
    readonly: bool = False,
    shared: bool = False,
    copy: bool | None = None,
    aligned: bool | None = None,
    verify: bool = False,
    whole_rows: bool = False,
) -> Tensor:
    """The tensor `name` of a file, or its only one. The options are those of `open`."""
    bundle = file.open(
        path,
        readonly=readonly,
        shared=shared,
        copy=copy,
        aligned=aligned,
        verify=verify,
        whole_rows=whole_rows,
    )
    return _member(bundle, name, repr(path), "open")


def load_bytes(
    data: TensorLike,
    /,
    name: str | None = None,
    *,
    readonly: bool = False,
    shared: bool = False,
    copy: bool | None = None,
    aligned: bool | None = None,
    verify: bool = False,
    whole_rows: bool = False,
) -> Tensor:
    """As `load`, from a file's contents. The options are those of `open_bytes`."""
    bundle = file.open_bytes(
        data,
        readonly=readonly,
        shared=shared,
        copy=copy,
        aligned=aligned,
        verify=verify,
        whole_rows=whole_rows,
    )
    return _member(bundle, name, "data", "open_bytes")
