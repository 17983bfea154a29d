from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeAlias, final

from _typeshed import StrOrBytesPath

from .save import _Format
from .tensor import DTypeLike, TreeLike

_Input: TypeAlias = StrOrBytesPath | TreeLike

@final
class Stats:
    @property
    def elements(self) -> int: ...
    @property
    def zeros(self) -> int: ...
    @property
    def nan(self) -> int: ...
    @property
    def inf(self) -> int: ...
    @property
    def min(self) -> float | None: ...
    @property
    def max(self) -> float | None: ...
    @property
    def mean(self) -> float | None: ...
    @property
    def std(self) -> float | None: ...
    @property
    def edges(self) -> tuple[float, ...]: ...
    @property
    def counts(self) -> tuple[int, ...]: ...

@final
class Finding:
    @property
    def subject(self) -> Literal["tensor", "skipped", "tree", "metadata", "unreadable"]: ...
    @property
    def name(self) -> str: ...
    @property
    def text(self) -> str: ...
    @property
    def elements(self) -> int: ...
    @property
    def largest(self) -> float: ...

def stats(source: _Input, /, name: str | None = None, *, bins: int = 10) -> Stats: ...
def diff(
    a: _Input,
    b: _Input,
    /,
    *,
    atol: float = 0.0,
    rtol: float = 0.0,
    nan_differs: bool = False,
    ignore_dtype: bool = False,
    metadata: bool = False,
    first: bool = False,
    only: str | Iterable[str] | None = None,
    exclude: str | Iterable[str] | None = None,
) -> list[Finding]: ...
def convert(
    inputs: _Input,
    output: StrOrBytesPath,
    /,
    *,
    dtype: DTypeLike | None = None,
    cast_all: bool = False,
    only: str | Iterable[str] | None = None,
    exclude: str | Iterable[str] | None = None,
    slice: object = ...,
    concat: bool = False,
    name: str | None = None,
    strip_prefix: str | None = None,
    format: _Format | None = None,
    metadata: Mapping[str, Any] | None = None,
    compress: bool = False,
    sync: bool = True,
    overwrite: bool = True,
    shard_bytes: int | str | None = None,
) -> list[Finding]: ...
