"""Every test runner fails when it ran nothing, and a download fails unless there is no network."""

import http.server
import os
import shlex
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def run(*command: str | Path, **environment: str) -> tuple[int, str]:
    """The exit status, and both streams."""
    done = subprocess.run(
        command,
        cwd=ROOT,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    return done.returncode, done.stdout


def run_pytest(folder: Path, test: str, **environment: str) -> tuple[int, str]:
    shutil.copy(ROOT / "conftest.py", folder)
    (folder / "test_it.py").write_text(test)
    return run(sys.executable, "-m", "pytest", "-q", folder, **environment)


@pytest.mark.parametrize(("body", "status"), [("", 1), ("RUN(skips);", 0), ("RUN(passes);", 0)])
def test_a_c_program_must_run_a_test(tmp_path: Path, body: str, status: int) -> None:
    (tmp_path / "main.c").write_text(f"""
        #include "check.h"
        void skips(void) {{ skip("a reason"); }}
        void passes(void) {{}}
        int main(void) {{ {body} return finish(); }}
    """)
    compiler = [*shlex.split(os.environ["CC"]), "-D_GNU_SOURCE", "-Iinclude", "-Ictest"]
    assert run(*compiler, tmp_path / "main.c", "-o", tmp_path / "main") == (0, "")
    assert run(tmp_path / "main")[0] == status


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ([], 1),
        (["true"], 1),
        (["echo 0 passed, 0 failed, 1 skipped"], 1),
        (["echo 1 passed, 0 failed, 0 skipped", "true"], 1),
        (["echo 1 passed, 0 failed, 0 skipped; false"], 1),
        (["echo 1 passed, 0 failed, 0 skipped", "echo 0 passed, 0 failed, 1 skipped"], 0),
        (["--examples"], 1),
        (["--examples", "false"], 1),
        (["--examples", "true"], 0),
    ],
)
def test_programs_must_reach_their_closing_line_and_pass(arguments: list[str], status: int) -> None:
    assert run("ctest/run.sh", *arguments)[0] == status


def test_csharp_must_pass_a_test() -> None:
    runner = shlex.split(os.environ["CSHARP_RUNNER"])
    assert run(*runner, "NoSuchTest") == (1, "0 passed, 0 failed, 0 skipped\n")


@pytest.mark.parametrize(
    ("cases", "status"),
    [("", 1), ("test('a', function() support.skip('why') end)", 1), ("test('a', print)", 0)],
)
def test_lua_must_pass_a_test(tmp_path: Path, cases: str, status: int) -> None:
    path = tmp_path / "it_test.lua"
    path.write_text(f"local support = require('support') return function(test) {cases} end")
    found, output = run(os.environ["LUAJIT"], "bindings/lua/tests/run.lua", path, TEST="")
    assert (found, " 0 failed" in output) == (status, True), output


@pytest.mark.parametrize(("body", "status"), [("pytest.skip('why')", 5), ("pass", 0)])
def test_pytest_must_pass_a_test(tmp_path: Path, body: str, status: int) -> None:
    assert run_pytest(tmp_path, f"import pytest\ndef test_it(): {body}")[0] == status


@pytest.mark.parametrize(("wanted", "status"), [("absent", 1), ("fails", 101), ("passes", 0)])
def test_a_filter_on_rust_tests_must_match(tmp_path: Path, wanted: str, status: int) -> None:
    (tmp_path / "it.rs").write_text("#[test] fn passes() {} #[test] fn fails() { panic!() }")
    assert run("rustc", "--test", tmp_path / "it.rs", "--out-dir", tmp_path)[0] == 0
    assert run("tests/runners/some_passed.sh", tmp_path / "it", wanted)[0] == status


@pytest.fixture
def refusing_hub() -> Iterator[str]:
    class Refuse(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self) -> None:
            self.send_error(403)

    with http.server.HTTPServer(("127.0.0.1", 0), Refuse) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.frameworks
@pytest.mark.parametrize(
    ("first", "outcome"),
    [("", "1 failed"), ("socket.getaddrinfo = unresolved", "1 skipped")],
    ids=["refused", "no network"],
)
def test_a_download(tmp_path: Path, refusing_hub: str, first: str, outcome: str) -> None:
    test = f"""if True:
        import socket
        def unresolved(*arguments): raise socket.gaierror
        {first}
        def test_it(download): download("some/model", "weights")
    """
    hub = {"HF_ENDPOINT": refusing_hub, "HF_HOME": str(tmp_path), "no_proxy": "127.0.0.1"}
    assert run_pytest(tmp_path, test, **hub)[1].splitlines()[-1].startswith(outcome)
