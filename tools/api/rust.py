"""`python -m api.rust JSON` prints the crate's public items, from rustdoc's JSON.

That format is not stable. A form that this does not know is an error, never a fact left out.
"""

import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

# The other automatic traits are unstable, or follow private fields that must stay free to change.
PROMISED_AUTO_TRAITS = {"Send", "Sync"}
UNSTABLE_TRAITS = {"StructuralPartialEq", "TrivialClone"}


def _variant(value: Any) -> tuple[str, Any]:
    """The tag and the content of a Rust enum's value."""
    return (value, None) if isinstance(value, str) else next(iter(value.items()))


def _angled(parts: Iterable[str]) -> str:
    return f"<{text}>" if (text := ", ".join(parts)) else ""


def _path(path: Any) -> str:
    name = str(path["path"]).rpartition("::")[2]
    match _variant(path["args"] or "none"):
        case "none", _:
            return name
        case "parenthesized", call:
            return name + _call(call["inputs"], call["output"])
        case "angle_bracketed", given:
            bound = [f"{c['name']} = {_term(c['binding'])}" for c in given["constraints"]]
            return name + _angled([*map(_term, given["args"]), *bound])
    raise ValueError(f"unknown arguments: {path}")


def _call(inputs: Iterable[Any], output: Any) -> str:
    return f"({', '.join(map(_term, inputs))})" + (f" -> {_term(output)}" if output else "")


def _term(term: Any) -> str:
    """A type, a bound or a generic argument, much as it is written."""
    match _variant(term):
        case "primitive" | "generic" | "lifetime" | "outlives", name:
            return str(name)
        case "type" | "equality", inner:
            return _term(inner)
        case "const", constant:
            return str(constant["expr"])
        case "resolved_path", path:
            return _path(path)
        case "trait_bound", bound:
            return ("?" if bound["modifier"] == "maybe" else "") + _path(bound["trait"])
        case "tuple", parts:
            return _call(parts, None)
        case "slice", element:
            return f"[{_term(element)}]"
        case "array", array:
            return f"[{_term(array['type'])}; {array['len']}]"
        case "borrowed_ref", to:
            lifetime = f"{to['lifetime']} " if to["lifetime"] else ""
            return f"&{lifetime}{'mut ' if to['is_mutable'] else ''}{_term(to['type'])}"
        case "raw_pointer", to:
            return f"*{'mut' if to['is_mutable'] else 'const'} {_term(to['type'])}"
        case "impl_trait", bounds:
            return f"impl {_bounds(bounds)}"
        case "dyn_trait", dynamic:
            return "dyn " + " + ".join(_path(each["trait"]) for each in dynamic["traits"])
        case "qualified_path", path:
            return f"{_term(path['self_type'])}::{path['name']}"
        case "function_pointer", function:
            return _function(function | {"generics": {"params": [], "where_predicates": []}})
    raise ValueError(f"unknown type: {term}")


def _bounds(bounds: Iterable[Any]) -> str:
    return " + ".join(map(_term, bounds))


def _generics(generics: Any) -> str:
    parts = []
    for parameter in generics["params"]:
        detail = parameter["kind"].get("type", {})
        if not detail.get("is_synthetic"):
            parts.append(f"{parameter['name']}: {_bounds(detail.get('bounds', []))}".rstrip(": "))
    for predicate in generics["where_predicates"]:
        bound = predicate["bound_predicate"]
        parts.append(f"{_term(bound['type'])}: {_bounds(bound['bounds'])}")
    return _angled(parts)


def _function(function: Any) -> str:
    signature = function["sig"]
    call = _call((kind for _, kind in signature["inputs"]), signature["output"])
    unsafe = "unsafe " if function["header"]["is_unsafe"] else ""
    return f"{unsafe}fn{_generics(function['generics'])}{call}"


class Crate:
    """The items that can be reached from a crate's root, by the paths that reach them."""

    def __init__(self, document: Any) -> None:
        self._index = document["index"]
        self._root = self._index[str(document["root"])]

    def facts(self) -> Iterator[str]:
        """Every fact of the crate."""
        return self._item(self._root, self._root["name"])

    def _items(self, ids: Iterable[int | None]) -> list[Any]:
        return [self._index[str(id)] for id in ids if id is not None]

    def _children(self, ids: Iterable[int | None], scope: str) -> Iterator[str]:
        for item in self._items(ids):
            if not (use := item["inner"].get("use")):
                yield from self._item(item, f"{scope}::{item['name']}")
            elif use["is_glob"]:
                raise ValueError(f"{scope} exports {use['source']}::*; name each item")
            elif target := self._index.get(str(use["id"])):
                yield from self._item(target, f"{scope}::{use['name']}")
            else:
                yield f"{scope}::{use['name']}: is {use['source']}"

    def _fields(self, item: Any, name: str) -> Iterator[str]:
        """Of a struct or a variant. If users can list them all, there can never be more."""
        match _variant(_variant(item["inner"])[1]["kind"]):
            case "tuple", ids:
                private = None in ids
            case "plain" | "struct", dict(named):
                ids, private = named["fields"], named["has_stripped_fields"]
            case _:
                ids, private = [], False
        if not private and "non_exhaustive" not in item["attrs"]:
            yield f"{name}: has exactly {len(ids)} fields"
        yield from self._children(ids, name)

    def _implementations(self, ids: Iterable[int], name: str) -> Iterator[str]:
        for block in (item["inner"]["impl"] for item in self._items(ids)):
            if not block["trait"]:
                yield from self._children(block["items"], name)
            elif not (block["blanket_impl"] or block["is_negative"]):
                trait = _path(block["trait"])
                promised = trait in PROMISED_AUTO_TRAITS or not block["is_synthetic"]
                if promised and trait not in UNSTABLE_TRAITS:
                    yield f"{name}: impl {trait} for {_term(block['for'])}"

    def _item(self, item: Any, name: str) -> Iterator[str]:
        match _variant(item["inner"]):
            case "module", module:
                yield f"{name}: mod"
                yield from self._children(module["items"], name)
            case "struct", struct:
                yield f"{name}: struct{_generics(struct['generics'])}"
                yield from self._fields(item, name)
                yield from self._implementations(struct["impls"], name)
            case "enum", enum:
                yield f"{name}: enum{_generics(enum['generics'])}"
                if "non_exhaustive" not in item["attrs"]:
                    yield f"{name}: has exactly {len(enum['variants'])} variants"
                yield from self._children(enum["variants"], name)
                yield from self._implementations(enum["impls"], name)
            case "variant", variant:
                number = variant["discriminant"]
                yield f"{name}: variant" + (f" = {number['value']}" if number else "")
                yield from self._fields(item, name) if variant["kind"] != "plain" else []
            case "trait", trait:
                yield f"{name}: trait {_bounds(trait['bounds'])}".rstrip()
                yield from self._children(trait["items"], name)
                yield from self._implementations(trait["implementations"], name)
            case "function", function:
                yield f"{name}: {_function(function)}"
                yield from [f"{name}: const"] if function["header"]["is_const"] else []
            case "struct_field", kind:
                yield f"{name}: {_term(kind)}"
            case "constant" | "assoc_const", constant:
                yield f"{name}: const {_term(constant['type'])}"
            case "type_alias", alias:
                yield f"{name}: type{_generics(alias['generics'])} = {_term(alias['type'])}"
            case kind, _:
                raise ValueError(f"{name} is a {kind}, which has no facts yet")


if __name__ == "__main__":
    print(*Crate(json.loads(Path(sys.argv[1]).read_bytes())).facts(), sep="\n")
