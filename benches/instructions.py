"""Instructions for each byte written, with NEON and without: `instructions.py QEMU... PROGRAM`.

qemu logs every instruction that it runs. A copy's count is what a second one adds to a run.
"""

import itertools
import os
import subprocess
import sys

qemu, *command = sys.argv[1:]


def count(isa: str, job: int, times: int) -> int:
    traced = [qemu, "-one-insn-per-tb", "-d", "exec,nochain", *command, str(job), str(times)]
    settings = os.environ | {"DLFERRY_ISA": isa, "DLFERRY_THREADS": "1"}
    with subprocess.Popen(
        traced, env=settings, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as run:
        return sum(line.startswith(b"Trace") for line in run.stderr or ())


print("| Job | Portable | NEON |\n|---|--:|--:|")
for job in itertools.count():
    named = subprocess.run(
        [qemu, *command, str(job), "0"], stdout=subprocess.PIPE, text=True, check=job == 0
    )
    if named.returncode:
        break
    size, name = named.stdout.strip().split(" ", 1)
    portable, neon = (
        (count(isa, job, 2) - count(isa, job, 1)) / int(size) for isa in ("portable", "neon")
    )
    print(f"| {name} | {portable:.2f} | {neon:.2f} |", flush=True)
