"""`python -m api.command PROGRAM` prints the subcommands, arguments and flags that it lists."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator

FLAG = re.compile(r"(?:(-\w), )?(--[\w-]+)(\.\.\.)?(.*)")


def _entries(page: str, heading: str) -> Iterator[tuple[str, str]]:
    """Each entry under a heading of clap's help: what is typed, and its description."""
    section = re.search(rf"^{heading}:\n((?:(?: .*)?\n)*)", page, re.MULTILINE)
    # A description's later lines are indented further than any entry.
    for entry in re.split(r"^ {2,6}(?=\S)", section[1], flags=re.MULTILINE)[1:] if section else []:
        typed, *description = re.split(r" {2,}|\n", entry)
        yield typed, " ".join(" ".join(description).split())


def _notes(name: str, description: str) -> Iterator[str]:
    """A default of several words is prose, which may be reworded."""
    for kind, value in re.findall(r"\[(default|env): ([^\s\]=]+)=?\]", description):
        yield f"{name}: {kind} {value}"
    for values in re.findall(r"\[possible values: ([^\]]+)\]", description):
        yield from (f"{name}: accepts {value}" for value in values.split(", "))


def facts(program: str, *words: str) -> Iterator[str]:
    """The facts of one subcommand, and of those below it."""
    name = " ".join(["dlferry", *words])
    # The help shows the values of variables that are set.
    environment = {key: value for key, value in os.environ.items() if "DLFERRY" not in key}
    page = subprocess.check_output(
        [program, *words, "-h"], text=True, env={**environment, "COLUMNS": "100", "NO_COLOR": "1"}
    )
    usage = page.partition("Usage: ")[2].partition("\n\n")[0]
    required = re.findall(r"--[\w-]+", usage)
    for position, (typed, description) in enumerate(_entries(page, "Arguments"), 1):
        argument = f"{name} argument {position}"
        required += [f"argument-{position}"] if typed.startswith("<") else []
        yield argument
        yield from [f"{argument}: repeats"] if typed.endswith("...") else []
        yield from _notes(argument, description)
    yield " ".join([f"{name} requires:", *sorted(required)])

    for heading in re.findall(r"^(\w.*):\n +-", page, re.MULTILINE):
        for typed, description in _entries(page, re.escape(heading)):
            if not (flag := FLAG.fullmatch(typed)):
                raise ValueError(f"cannot read {typed!r} in the help of `{name}`")
            short, long, _, value = flag.groups()
            yield f"{name} {long}{re.sub(r'<[^>]*>', 'VALUE', value)}"
            yield from [f"{name} {long}: also {short}"] if short else []
            yield from _notes(f"{name} {long}", description)
    for subcommand, _ in _entries(page, "Commands"):
        if subcommand != "help":
            yield from facts(program, *words, subcommand)


if __name__ == "__main__":
    print(*facts(sys.argv[1]), sep="\n")
