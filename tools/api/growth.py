"""The ways in which a fact may change without breaking a program that relied on it."""

import ast
import re
from collections.abc import Callable
from itertools import zip_longest


def keeps(language: str, old: str, new: str) -> bool:
    """Whether the fact `old` still holds where the fact `new` does."""
    rule = _RULES.get(language)
    return _bound_rose(old, new) or (rule is not None and rule(old, new))


def _bound_rose(old: str, new: str) -> bool:
    """`SUBJECT >= N` is kept by a greater N."""
    before, after = (re.fullmatch(r"(.+) >= (\d+)", fact) for fact in (old, new))
    return bool(before and after and before[1] == after[1] and int(after[2]) >= int(before[2]))


def _requires_less(old: str, new: str) -> bool:
    """`COMMAND requires: WORDS` is kept by some of those words."""
    command, found, before = old.partition(" requires:")
    other, found_too, after = new.partition(" requires:")
    same = bool(found and found_too) and command == other
    return same and set(after.split()) <= set(before.split())


def _cpp_takes_more(old: str, new: str) -> bool:
    """A parameter may gain a default, and one that has a default may be appended."""
    before, after = (re.fullmatch(r"(.*?)\( (?:(.*) )?\)(.*)", fact) for fact in (old, new))
    if not (before and after and before.group(1, 3) == after.group(1, 3)):
        return False
    were, are = (match[2].split("; ") if match[2] else [] for match in (before, after))
    return all(
        now is not None and (" = " in now if was is None else was in (now, now.split(" = ")[0]))
        for was, now in zip_longest(were, are)
    )


def _python_takes_more(old: str, new: str) -> bool:
    """Every call that the old signature accepts binds to the same parameters in the new one."""
    name, found, _ = old.partition("(")
    if not found or not new.startswith(f"{name}("):
        return False
    before, after = (_arguments(fact.removeprefix(name)) for fact in (old, new))
    if (before.vararg and not after.vararg) or (before.kwarg and not after.kwarg):
        return False
    were, are = before.posonlyargs + before.args, after.posonlyargs + after.args
    if len(are) < len(were) or (before.vararg and len(are) > len(were)):
        return False

    old_defaults, new_defaults = _defaults(before), _defaults(after)
    keywords = {parameter.arg for parameter in after.args + after.kwonlyargs}
    became = {was.arg: now.arg for was, now in zip(were, are, strict=False)}
    for parameter in before.args + before.kwonlyargs:
        if became.setdefault(parameter.arg, parameter.arg) != parameter.arg:
            return False
        if parameter.arg not in keywords:
            return False
    if len(set(became.values())) < len(became):
        return False
    for was, default in old_defaults.items():
        # An extension shows `...` for a default that it cannot print.
        if became[was] not in new_defaults or default not in ("...", new_defaults[became[was]]):
            return False
    return all(
        parameter.arg in new_defaults or parameter.arg in became.values()
        for parameter in are + after.kwonlyargs
    )


def _arguments(signature: str) -> ast.arguments:
    function = ast.parse(f"def f{signature}: pass").body[0]
    assert isinstance(function, ast.FunctionDef)
    return function.args


def _defaults(arguments: ast.arguments) -> dict[str, str]:
    positional = reversed(arguments.posonlyargs + arguments.args)
    pairs = [
        *zip(positional, reversed(arguments.defaults), strict=False),
        *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
    ]
    return {parameter.arg: ast.unparse(default) for parameter, default in pairs if default}


_RULES: dict[str, Callable[[str, str], bool]] = {
    "command": _requires_less,
    "cpp": _cpp_takes_more,
    "python": _python_takes_more,
}
