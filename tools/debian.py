"""Unpack packages of Debian 13 into a folder, without root: `debian.py PREFIX PACKAGE...`.

They come from the mirror that this machine's apt uses, and are checked against Debian's keys.
"""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

# Wine 8, in Debian 12, cannot run Rust's standard library or .NET.
RELEASE = "trixie"
KEYS = "/usr/share/keyrings/debian-archive-keyring.gpg"


def mirror() -> str:
    """Return the address of the machine's own mirror of Debian's main archive."""
    listing = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"]
    for address in subprocess.check_output(listing, text=True).split():
        if address.rstrip("/").endswith("/debian"):
            return address
    sys.exit("apt's sources name no mirror of Debian")


def download(folder: Path, packages: list[str]) -> list[Path]:
    """Fetch the packages with an apt that keeps all its state in `folder`, and runs no hooks."""
    source = f"deb [arch=amd64 signed-by={KEYS}] {mirror()} {RELEASE} main\n"
    (folder / "sources.list").write_text(source, encoding="utf-8")
    (folder / "lists").mkdir()
    (folder / "status").touch()
    settings = f"""
        Dir::Etc::SourceList "{folder}/sources.list"; Dir::Etc::SourceParts "-";
        Dir::State::Lists "{folder}/lists"; Dir::State::Status "{folder}/status";
        Dir::Cache "{folder}"; APT::Sandbox::User ""; Acquire::Languages "none";
        #clear APT::Update;
        #clear Acquire::IndexTargets::deb::DEP-11;
    """
    (folder / "apt.conf").write_text(settings, encoding="utf-8")
    apt = ["apt-get", "-qq", "--config-file", str(folder / "apt.conf")]
    subprocess.run([*apt, "--error-on=any", "update"], check=True)
    subprocess.run([*apt, "download", *packages], cwd=folder, check=True)
    return sorted(folder.glob("*.deb"))


def unpack(prefix: Path, packages: list[str]) -> None:
    """Replace `prefix` with the files of these packages."""
    print(f"Installing {packages[0]} into {prefix}", flush=True)
    shutil.rmtree(prefix, ignore_errors=True)
    with tempfile.TemporaryDirectory() as scratch:
        for package in download(Path(scratch), packages):
            subprocess.run(["dpkg-deb", "--extract", package, prefix], check=True)


if __name__ == "__main__":
    try:
        unpack(Path(sys.argv[1]), sys.argv[2:])
    except (subprocess.CalledProcessError, FileNotFoundError) as error:
        sys.exit(f"Could not install {sys.argv[2]}: {error}")
