"""Create a conda environment with py-rattler: `rattler_create.py PREFIX SPEC...`."""

from __future__ import annotations

import asyncio
import os
import sys

from rattler import VirtualPackage, install, solve


async def create(prefix: str, specs: list[str]) -> None:
    """Solve against conda-forge for this machine, and link the result into `prefix`."""
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(create(sys.argv[1], sys.argv[2:]))
    # rattler's worker threads can outlive the interpreter and crash it while it finalises.
    os._exit(0)
