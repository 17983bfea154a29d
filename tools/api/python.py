"""`python -m api.python [MODULE...]` prints the facts of `dlferry`, but for those modules."""

import importlib
import inspect
import pkgutil
import sys
from collections.abc import Callable, Container, Iterator
from types import ModuleType
from typing import Any

# Only the library makes these, though Python would let a user.
NOT_CONSTRUCTED = {"Bundle", "MemberInfo", "Value"}
# What these are for is covered by the constructor, or is no part of a class's interface.
MACHINERY = {"__new__", "__init__", "__class_getitem__", "__subclasshook__", "__init_subclass__"}


class _Unprintable:
    def __repr__(self) -> str:
        return "..."


def _signature(function: Callable[..., Any], *, method: bool = False) -> str:
    """Annotations are left out, since widening one breaks nothing."""
    parameters = list(inspect.signature(function).parameters.values())[method:]
    for position, parameter in enumerate(parameters):
        default = _Unprintable() if parameter.default is ... else parameter.default
        parameters[position] = parameter.replace(annotation=parameter.empty, default=default)
    return str(inspect.Signature(parameters))


def _class(name: str, kind: type) -> Iterator[str]:
    yield f"{name}: class"
    own = [base for base in kind.__mro__ if base.__module__.startswith("dlferry")] or [kind]
    for base in kind.__mro__[1:-1]:
        if not base.__name__.startswith("_"):
            yield f"{name}: derives from {base.__name__}"
    members = {key: value for base in reversed(own) for key, value in vars(base).items()}
    if members.keys() & {"__new__", "__init__"} and kind.__name__ not in NOT_CONSTRUCTED:
        yield f"{name}{_signature(kind)}"
    for key, member in members.items():
        special = key.endswith("__") and key not in MACHINERY
        if key.startswith("_") and not special:
            continue
        if isinstance(member, staticmethod | classmethod):
            yield f"{name}.{key}{_signature(getattr(kind, key))}"
            yield f"{name}.{key}: static"
        elif callable(member):
            yield f"{name}.{key}{_signature(member, method=True)}"
        elif not special:
            yield f"{name}.{key}: attribute"


def _public_modules(package: ModuleType, without: Container[str]) -> Iterator[ModuleType]:
    yield package
    for found in pkgutil.iter_modules(getattr(package, "__path__", [])):
        name = f"{package.__name__}.{found.name}"
        if not found.name.startswith("_") and name not in without:
            yield from _public_modules(importlib.import_module(name), without)


def facts(package: ModuleType, without: Container[str] = ()) -> Iterator[str]:
    """The names in each public module's `__all__`. A class is described where it is first met."""
    met: dict[type, str] = {}
    for module in _public_modules(package, without):
        yield f"{module.__name__}: module"
        for key in module.__all__:
            name, value = f"{module.__name__}.{key}", getattr(module, key)
            if not isinstance(value, type):
                yield f"{name}{_signature(value)}" if callable(value) else f"{name}: attribute"
            elif met.setdefault(value, name) == name:
                yield from _class(name, value)
            else:
                yield f"{name}: is {met[value]}"


if __name__ == "__main__":
    print(*facts(importlib.import_module("dlferry"), sys.argv[1:]), sep="\n")
    # Users never name this class, but every function that they trace calls its methods.
    print(*_class("placeholder", importlib.import_module("dlferry._trace.value").Value), sep="\n")
