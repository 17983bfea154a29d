"""dlferry.python beside other Pythons, hosts and frameworks. python*_test.lua have the rest."""

import os
import subprocess
import sys
import sysconfig
import threading
import venv
from pathlib import Path

import numpy as np
import pytest
from lupa.luajit21 import LuaError, LuaRuntime

LUA_TOOLS = Path(os.environ["LUAJIT"]).parents[1]
PRELUDE = 'dlf, py = require("dlferry"), require("dlferry.python")\n'


def run(*command, **variables):
    environment = {**os.environ, "DLFERRY_PYTHON": sys.executable, **variables}
    # The module must not need the wheel.
    environment.pop("PYTHONPATH", None)
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)


def lua(source, **variables):
    return run(os.environ["LUAJIT"], "-e", PRELUDE + source, **variables)


def printed(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def refusal(**variables):
    done = lua("", **variables)
    assert done.returncode == 1
    return done.stderr


def test_the_declarations_are_those_of_the_headers(tmp_path):
    declarations = printed(lua('print(require("dlferry.python_api").DECLARATIONS)'))
    source = tmp_path / "check.c"
    source.write_text(f"#include <Python.h>\n#undef Py_CompileString\n{declarations}")
    printed(run("cc", "-fsyntax-only", "-Werror", "-I", sysconfig.get_path("include"), source))


def test_the_active_environment_is_found(tmp_path):
    folder = tmp_path / "an environment's é"
    venv.create(folder, symlinks=True)
    [packages] = folder.glob("lib/*/site-packages")
    (packages / "only_here.py").write_text("word = 'found'")
    (packages / "noisy.pth").write_text("import sys; print('noise')")
    source = """print(py.import("only_here").word, py.eval("__import__('sys').prefix"))
        print(pcall(py.ref, dlf.zeros({ 1 })))"""
    lines = printed(lua(source, DLFERRY_PYTHON="", PATH=str(folder / "bin"))).splitlines()
    found = lines.index(f"found\t{folder}")
    assert "No module named 'numpy'" in lines[found + 1]


def test_a_module_in_the_working_directory_is_not_run(tmp_path, monkeypatch):
    (tmp_path / "sysconfig.py").write_text("raise SystemExit('it ran')")
    monkeypatch.chdir(tmp_path)
    assert printed(lua("print(py.eval('1'))")) == "1\n"


def test_a_python_that_cannot_be_used_is_an_error_that_says_how_to_name_one(tmp_path):
    assert "set DLFERRY_PYTHON" in refusal(DLFERRY_PYTHON="", PATH=str(tmp_path))
    assert "did not answer as Python does" in refusal(DLFERRY_PYTHON="true")
    assert "'encodings'" in refusal(PYTHONHOME=str(tmp_path))
    assert "cannot load" in refusal(DLFERRY_LIBPYTHON=str(tmp_path / "libpython.so"))
    assert "this Python has no" in refusal(DLFERRY_LIBPYTHON="libm.so.6")
    static = tmp_path / "static"
    static.write_text("#!/bin/sh\nprintf '\\0/bin/python\\0'")
    static.chmod(0o755)
    assert "set DLFERRY_LIBPYTHON" in refusal(DLFERRY_PYTHON=str(static))


def test_a_python_that_fails_to_start_does_not_end_the_process(tmp_path):
    program = tmp_path / "python"
    program.write_text(f'#!/bin/sh\nunset PYTHONHOME\nexec "{sys.executable}" "$@"')
    program.chmod(0o755)
    source = 'print(pcall(require, "dlferry.python"))'
    variables = {"DLFERRY_PYTHON": str(program), "PYTHONHOME": str(tmp_path)}
    assert "did not start here" in printed(run(os.environ["LUAJIT"], "-e", source, **variables))


def test_states_share_one_python_at_once_and_in_turn(tmp_path):
    library = LUA_TOOLS / "lib"
    flags = [f"-I{LUA_TOOLS}/include/luajit-2.1", f"-L{library}", f"-Wl,-rpath,{library}"]
    source, host = Path(__file__).with_name("states.c"), tmp_path / "host"
    printed(run("cc", "-Wall", "-Werror", "-pthread", source, "-o", host, *flags, "-lluajit-5.1"))
    script = """local t = dlf.zeros({ 1 })
        for _ = 1, 2000 do t = py.eval("x + 1", { x = t }) end
        py.exec("globals().setdefault('sums', []).append(int(x[0]))", { x = t })
        assert(py.eval("(lambda s: s.getsignal(s.SIGINT) == s.SIG_DFL)(__import__('signal'))"))
        print(py.eval("sum(sums)"))"""
    assert printed(run(host, 'arg = { [0] = "a.lua" }' + PRELUDE + script)).split()[-2:] == [
        "10000",
        "12000",
    ]


@pytest.fixture
def guest():
    runtime = LuaRuntime()
    runtime.execute(PRELUDE)
    return runtime


def test_a_python_that_is_the_host_is_the_one_used(guest, monkeypatch):
    array = np.zeros(3)
    monkeypatch.setattr(sys, "shared_with_lua", array, raising=False)
    guest.execute('py.eval(py.import("sys").shared_with_lua)[2] = 5; py.shutdown()')
    assert array.tolist() == [0, 5, 0]
    with pytest.raises(LuaError, match="ZeroDivisionError"):
        guest.execute('py.eval("1 / 0")')
    thread = threading.Thread(
        target=guest.execute, args=['py.import("sys").shared_with_lua[0] = 1']
    )
    thread.start()
    thread.join()
    assert array.tolist() == [1, 5, 0]


def test_the_host_can_call_back_into_lua_from_a_hot_loop(guest, monkeypatch):
    callback = guest.eval("function(x) return py.eval('x + 1', { x = x }) end")
    monkeypatch.setattr(sys, "callback", callback, raising=False)
    source = """local callback = py.reval("lambda t, x: __import__('sys').callback(x)")
        local t, total = dlf.zeros({ 1 }), 0
        for at = 1, 5000 do total = total + py.eval(callback(t, at)) end
        return total"""
    assert guest.execute(source) == sum(range(2, 5002))


def test_a_host_exits_cleanly_with_references_and_tensors_alive():
    source = (
        PRELUDE
        + """kept = { py.import("sys"), py.eval(py.import("numpy").ones(3)) }
        py.exec("global array; array = x", { x = dlf.zeros({ 2 }) })"""
    )
    host = f"from lupa.luajit21 import LuaRuntime; lua = LuaRuntime(); lua.execute({source!r})"
    done = run(sys.executable, "-c", host)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.frameworks
def test_pytorch_tensors_come_back_on_their_own_memory():
    source = """py.exec("import torch; x = torch.arange(6.0).reshape(2, 3).T")
        local t = py.eval("x")
        t[{ 1, 2 }] = 30
        print(py.eval("x[0, 1].item()"), t:address() == py.eval("x.data_ptr()"))
        py.exec("x.data = torch.zeros(1); junk = [torch.ones(6) for _ in range(99)]")
        print(t[1], py.eval("torch.ones(1, dtype=torch.bfloat16)"):dtype())
        print(py.eval("torch.from_numpy(x).add_(1)", { x = t }):same_storage(t), t[1])
        py.exec("freed = torch.ones(4)[1:]; freed.untyped_storage().resize_(0)")
        for code, cause in pairs({
          ["torch.ones(1, requires_grad=True)"] = "requires grad",
          ["torch.tensor([1j]).conj()"] = "conjugate",
          ["torch.tensor([1j]).conj().imag"] = "negated",
          ["torch.eye(2).to_sparse()"] = "strided",
          freed = "storage was freed",
        }) do
          local _, message = pcall(py.eval, py.reval(code))
          assert(message:find(cause), message)
        end"""
    expected = ["30\ttrue", "[0 30]\tbfloat16", "true\t[1 31]"]
    assert printed(lua(source)).splitlines() == expected


@pytest.mark.frameworks
def test_immutable_frameworks_give_read_only_tensors_and_never_abort():
    source = """py.exec("import jax.numpy as jnp, tensorflow as tf")
        for _, t in ipairs(py.eval("jnp.arange(2), tf.range(2)")) do print(t, t:is_read_only()) end
        for _, code in ipairs({ "tf.constant('text')", "tf.Variable(1).handle" }) do
          print((select(2, pcall(py.eval, code)):match("cannot share tensors of (%a+)")))
        end"""
    assert printed(lua(source)).splitlines() == ["[0 1]\ttrue"] * 2 + ["string", "resource"]
