from collections.abc import Mapping
from typing import Any, Literal, final

from _typeshed import StrOrBytesPath

from .._bundle import Bundle
from .tensor import DTypeLike, ShapeLike, Tensor

@final
class FileDraft:
    @property
    def tensor(self) -> Tensor: ...
    @property
    def bundle(self) -> Bundle: ...
    def commit(self) -> None: ...
    def abort(self) -> None: ...
    def __enter__(self) -> Any: ...
    def __exit__(self, kind: object, value: object, traceback: object, /) -> None: ...

def create(
    path: StrOrBytesPath,
    shape: ShapeLike | Mapping[str, ShapeLike] | Mapping[str, tuple[ShapeLike, DTypeLike]],
    dtype: DTypeLike | None = None,
    *,
    format: Literal["npy", "safetensors"] | None = None,
    metadata: Mapping[str, Any] | None = None,
    sync: bool = True,
    overwrite: bool = True,
) -> FileDraft: ...
