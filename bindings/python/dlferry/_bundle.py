"""Named tensors, from a file or a store."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

from ._native.bundle import Members
from ._native.tensor import DType, Tensor


class MemberInfo:
    """What is known about a bundle's member without reading its data."""

    __module__ = "dlferry"
    __slots__ = ("dtype", "shape", "strides")

    def __init__(self, dtype: DType, shape: tuple[int, ...], strides: tuple[int, ...]) -> None:
        self.dtype = dtype
        self.shape = shape
        self.strides = strides

    def __repr__(self) -> str:
        return f"dlferry.MemberInfo(dtype={self.dtype}, shape={self.shape}, strides={self.strides})"


class Bundle(Mapping[str, Tensor]):
    """A read-only mapping of names to tensors, each fetched when it is asked for.

    The tensors that it gives stay valid after it is closed.
    """

    __module__ = "dlferry"
    __slots__ = ("__weakref__", "_open")

    def __init__(self, members: Members) -> None:
        self._open: Members | None = members

    @property
    def _members(self) -> Members:
        if (members := self._open) is None:
            raise ValueError("the bundle is closed")
        return members

    def __getitem__(self, name: str) -> Tensor:
        if not (members := self._members).contains(name):
            raise KeyError(name)
        return members.get(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._members.names())

    def __len__(self) -> int:
        return self._members.count()

    def __contains__(self, name: object) -> bool:
        return self._members.contains(name)

    # A mapping's own equality would fetch every member, and tensors compare by identity.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def describe(self, name: str) -> MemberInfo:
        """A member's dtype, shape and strides. No data is read."""
        return MemberInfo(*self._members.describe(name))

    @property
    def metadata(self) -> dict[str, Any]:
        """What was stored beside the tensors."""
        import json

        metadata: dict[str, Any] = json.loads(self._members.metadata())
        return metadata

    def close(self) -> None:
        """Lets go of the file or the store object, once the tensors taken from it are gone."""
        self._open = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        if (members := self._open) is None:
            return "<dlferry.Bundle, closed>"
        names = members.names()
        shown = [*map(repr, names[:8]), *(["..."] if len(names) > 8 else [])]
        return f"<dlferry.Bundle of {len(names)}: {', '.join(shown)}>"
