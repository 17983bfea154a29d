"""The types that users' checkers infer. mypy reads this file, and nothing runs it."""

from typing import assert_type

from dlferry import Bundle, Pointer, Store, Tensor


async def of_a_store(store: Store) -> None:
    assert_type(store.get("k"), Tensor | Bundle)
    assert_type(store["k"], Tensor | Bundle)
    assert_type(store.get("k", kind=Tensor), Tensor)
    assert_type(store.get("k", timeout=1, kind=Bundle), Bundle)
    assert_type(store.take("k", kind=Tensor), Tensor)
    assert_type(await store.get_async("k"), Tensor | Bundle)
    assert_type(await store.take_async("k", kind=Bundle), Bundle)
    assert_type(list(store), list[str])
    store.get("k", kind=dict)  # type: ignore[type-var]


async def of_a_pointer(pointer: Pointer, out: bytearray) -> None:
    assert_type(pointer.get(), Tensor | Bundle)
    assert_type(pointer.get(kind=Tensor), Tensor)
    assert_type(pointer.get(out=out), bytearray)
    assert_type(await pointer.get_async(kind=Bundle), Bundle)


def of_a_bundle(bundle: Bundle) -> None:
    assert_type(bundle.get("k"), Tensor | None)
    assert_type(bundle["k"][[1, 5], ...], Tensor)
