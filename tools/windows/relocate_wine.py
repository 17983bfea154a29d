"""Make Debian's Wine run from the folder that it was unpacked into: `relocate_wine.py PREFIX`.

It brings its own glibc, so the machine's may be older. patchelf must be on PATH.
"""

import subprocess
import sys
from pathlib import Path


def relocate(prefix: Path) -> None:
    """Make the unpacked files find each other, as Debian's install scripts would."""
    programs, libraries = prefix / "usr/lib/wine", prefix / "usr/lib/x86_64-linux-gnu"
    for program in ("wine64", "wineserver64"):
        loader = ["--set-interpreter", f"{libraries}/ld-linux-x86-64.so.2"]
        search = ["--force-rpath", "--set-rpath", str(libraries)]
        subprocess.run(["patchelf", *loader, *search, programs / program], check=True)
    (programs / "wineserver64").replace(programs / "wineserver")
    (prefix / "usr/share/wine/wine").symlink_to(".")
    # Wine loads from its own folder only what bears this mark.
    zlib = bytearray((prefix / "usr/x86_64-w64-mingw32/lib/zlib1.dll").read_bytes())
    zlib[64:96] = b"Wine builtin DLL".ljust(32, b"\0")
    (libraries / "wine/x86_64-windows/zlib1.dll").write_bytes(zlib)


if __name__ == "__main__":
    relocate(Path(sys.argv[1]).resolve())
