"""Runs `sh` scripts and `console` sessions."""

import re
import subprocess
import uuid

from pages import ROOT
from programs import PATIENCE, run, write

from servers import until


def lines(code):
    """The commands in a script, without comments."""
    joined = code.replace("\\\n", " ")
    return [
        text for line in joined.splitlines() if (text := re.sub(r"(^|\s)#.*", "", line).strip())
    ]


def without_make(code):
    """The other commands. A target could take an hour, so make is only asked to plan it."""
    for line in lines(code):
        if line.split()[0] == "make":
            bash([f"{line} --dry-run"], ROOT)
        else:
            yield line


def bash(commands, folder):
    """Gives both streams, as a terminal shows them."""
    command = ["bash", "-e", "-o", "pipefail", "-c", "\n".join(commands)]
    return run(command, folder, stderr=subprocess.STDOUT)


def worker(sample, folder):
    """A worker never ends by itself, so it is stopped once it serves."""
    log = write(folder / "log", "")
    with subprocess.Popen(["bash", "-c", f"exec 2>log {sample.code}"], cwd=folder) as process:
        try:
            until(lambda: process.poll() is not None or "is serving" in log.read_text())
            process.terminate()
            assert process.wait(PATIENCE) == 0, log.read_text()
        finally:
            process.kill()


def script(sample, folder):
    return bash(list(without_make(sample.code)), folder)


def session(sample, folder):
    """Gives the transcript. Every command must succeed, but `diff` may find a difference."""
    # A store's name is seen by the whole machine, and the reader may have used the page's.
    names = set(re.findall(r"^\$ dlferry store \w+ (\S+)", sample.code, re.MULTILINE))
    suffix = f"-{uuid.uuid4().hex}"
    commands = []
    for number, line in enumerate(prompts := re.findall(r"^\$ (.*)", sample.code, re.MULTILINE)):
        command = re.sub(r"^dlferry store \w+ \S+", rf"\g<0>{suffix}", line)
        excuse = " || test $? = 1" if line.startswith("dlferry diff ") else ""
        commands += [f"echo '$ {number}'", command + excuse]
    try:
        printed = bash(commands, folder).replace(suffix, "")
    finally:
        for name in names:
            subprocess.run(["dlferry", "store", "destroy", name + suffix], capture_output=True)
    return re.sub(r"^\$ (\d+)$", lambda it: f"$ {prompts[int(it[1])]}", printed, flags=re.MULTILINE)
