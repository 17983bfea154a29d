"""How a notebook shows tensors, bundles and stores. The first one shown imports the rest."""

from __future__ import annotations

from typing import Any


class TensorMethods:
    def _repr_html_(self: Any) -> str:
        from .tensor import tensor_html

        return tensor_html(self)


class BundleMethods:
    def _repr_html_(self: Any) -> str | None:
        from .tables import bundle_html

        return None if self._open is None else bundle_html(self)

    def _ipython_key_completions_(self: Any) -> list[str]:
        return [] if self._open is None else list(self)


class StoreMethods:
    def _repr_html_(self: Any) -> str | None:
        from .tables import store_html

        return None if self._closed else store_html(self)

    def _ipython_key_completions_(self: Any) -> list[str]:
        return [] if self._closed else list(self)
