from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

from _typeshed import StrOrBytesPath

from .._bundle import Bundle
from .tensor import DTypeLike, TreeLike

_Format: TypeAlias = Literal["npy", "npz", "safetensors", "t7", "raw"]

def save(
    path: StrOrBytesPath,
    tensors: TreeLike,
    *,
    format: _Format | None = None,
    metadata: Mapping[str, Any] | None = None,
    compress: bool = False,
    sync: bool = True,
    overwrite: bool = True,
    shard_bytes: int | str | None = None,
    dtype: DTypeLike | None = None,
    cast_all: bool = False,
    keep_metadata: Bundle | bool | None = None,
) -> None: ...
def save_bytes(
    tensors: TreeLike,
    format: _Format = "safetensors",
    *,
    metadata: Mapping[str, Any] | None = None,
    compress: bool = False,
    dtype: DTypeLike | None = None,
    cast_all: bool = False,
    keep_metadata: Bundle | bool | None = None,
) -> bytes: ...
