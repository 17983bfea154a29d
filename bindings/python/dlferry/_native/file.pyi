from _typeshed import StrOrBytesPath

from .._bundle import Bundle
from .tensor import DTypeLike, ShapeLike, Tensor, TensorLike

def map(
    path: StrOrBytesPath,
    dtype: DTypeLike = "uint8",
    shape: ShapeLike | None = None,
    *,
    offset: int = 0,
    readonly: bool = False,
    shared: bool = False,
    create: bool = False,
) -> Tensor: ...
def open(
    path: StrOrBytesPath,
    *,
    readonly: bool = False,
    shared: bool = False,
    copy: bool | None = None,
    aligned: bool | None = None,
    verify: bool = False,
    whole_rows: bool = False,
) -> Bundle: ...
def open_bytes(
    data: TensorLike,
    /,
    *,
    readonly: bool = False,
    shared: bool = False,
    copy: bool | None = None,
    aligned: bool | None = None,
    verify: bool = False,
    whole_rows: bool = False,
) -> Bundle: ...
def flush(tensor: Tensor, /) -> None: ...
