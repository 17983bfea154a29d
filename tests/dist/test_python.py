"""The wheel, the source package and a git URL, each installed in a new environment."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from user import DIST, PATIENCE, ROOT, TOOLS, VERSION, User, check_licences, documented

SAMPLE = ROOT / "tests/data/files/float32.npy"


def install(user, words, environment):
    """Runs the documented command in a new environment, and gives its site-packages."""
    user.env.update(PIP_NO_INDEX="1", PIP_FIND_LINKS=str(TOOLS / "wheels"), PIP_NO_COMPILE="0")
    user.run('"$1" -m venv --clear "$2"', sys.executable, environment)
    user.add_path(environment / "bin")
    user.run(documented(words) + "pip install numpy")
    return next(environment.glob("lib/python3*/site-packages"))


def check_installed(user, packages, binary):
    user.write_example("python", "main.py")
    user.check_example("python", "python main.py")
    assert user.run("dlferry --version; python -m dlferry --version") == f"dlferry {VERSION}\n" * 2
    check_licences(packages / f"dlferry-{VERSION}.dist-info/licenses", binary)
    source = ROOT / "bindings/python"
    for pattern in ("*.py", "*.pyi", "py.typed"):
        for path in (source / "dlferry").rglob(pattern):
            assert (packages / path.relative_to(source)).read_bytes() == path.read_bytes()
    assert user.dynamic(packages / "dlferry/_native.abi3.so", "SONAME") == []


@pytest.fixture(scope="module")
def with_wheel(tmp_path_factory):
    user = User(tmp_path_factory.mktemp("wheel"))
    user.packages = install(user, ".whl", user.home / "venv")
    return user


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """One path for both builds from source: PyO3 is compiled again for each new interpreter."""
    return tmp_path_factory.mktemp("venv")


def test_the_wheel(with_wheel):
    (wheel,) = DIST.glob("*-abi3-*.whl")
    *tags, platforms = wheel.stem.split("-")
    assert tags == ["dlferry", VERSION, "cp311", "abi3"]
    assert "manylinux_2_17_x86_64" in platforms.split(".")
    check_installed(with_wheel, with_wheel.packages, binary=True)
    with_wheel.check_portable(with_wheel.packages / "dlferry/_native.abi3.so")


def test_the_source_package(builder, environment):
    check_installed(builder, install(builder, "[0-9]*.tar.gz", environment), binary=False)


def test_a_git_url(builder, environment, repository):
    builder.env["DLFERRY"] = str(repository)
    check_installed(builder, install(builder, "git+file", environment), binary=False)


def test_the_command_gives_its_exit_statuses(with_wheel):
    other = ROOT / "tests/data/files/rank8.npy"
    statuses = [
        with_wheel.attempt('dlferry diff "$1" "$2"', SAMPLE, second).returncode
        for second in (SAMPLE, other, "missing.npy")
    ]
    assert statuses == [0, 1, 2]


def test_the_command_takes_a_name_that_is_not_utf8(with_wheel):
    name = os.fsdecode(b"caf\xe9.npy")
    shutil.copy(SAMPLE, with_wheel.work / name)
    assert "float32" in with_wheel.run('dlferry info "$1"', name)


def test_the_command_is_quiet_when_its_reader_has_gone(with_wheel):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        done = subprocess.run(
            ["dlferry", "show", SAMPLE], env=with_wheel.env, stdout=pipe, stderr=subprocess.PIPE
        )
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.fixture
def waiting(with_wheel, tmp_path):
    """The command, started with no standard output, as it waits for a key that never comes."""
    store = tmp_path / "store"
    with_wheel.run('dlferry store create "$1" --capacity 1MiB', store)
    command = 'exec dlferry store get "$0" key out.npy --timeout 10m >&-'
    with subprocess.Popen(
        ["bash", "-c", command, store],
        env=with_wheel.env,
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        # A shell starts its background jobs, and so perhaps these tests, deaf to Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            deadline = time.monotonic() + PATIENCE
            while str(store) not in Path(f"/proc/{process.pid}/maps").read_text():
                assert process.poll() is None, process.stderr.read()
                assert time.monotonic() < deadline
                time.sleep(0.02)
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_command(waiting, number):
    waiting.send_signal(number)
    assert waiting.communicate(timeout=120)[1] == b""
    assert waiting.returncode == -number


def test_no_file_takes_the_place_of_a_closed_stream(waiting):
    assert os.readlink(f"/proc/{waiting.pid}/fd/1") == os.devnull
