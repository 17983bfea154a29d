"""What the Makefile has, and what of it `make test` runs."""

import os
import re
import subprocess
from functools import cache

from pages import ROOT


@cache
def rules():
    """For each target, its prerequisites and whether it has a recipe."""
    environment = {key: value for key, value in os.environ.items() if not key.startswith("MAKE")}
    database = subprocess.run(
        ["make", "--print-data-base", "--question", "--no-builtin-rules", "Makefile"],
        cwd=ROOT,
        env=environment | {"LC_ALL": "C"},
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    found = {}
    for entry in database.partition("\n# Files\n")[2].split("\n\n"):
        rule = re.search(r"^([^#\s][^:\n]*):([^=\n]*)$", entry, re.MULTILINE)
        if rule and "# Not a target" not in entry:
            found[rule[1]] = (rule[2].replace("|", "").split(), "recipe to execute" in entry)
    return found


def named(command):
    """The targets in a `make` command."""
    words = command.partition("#")[0].split()[1:]
    return [word for word in words if "=" not in word and not word.startswith("-")] or ["all"]


@cache
def below(target):
    return {target}.union(*map(below, rules().get(target, ([], False))[0]))


def is_tested(target):
    if target not in rules():
        return False
    needs, has_recipe = rules()[target]
    return target in below("test") or (not has_recipe and all(map(is_tested, needs)))
