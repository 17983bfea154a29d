"""The guard on the API must itself fail on what breaks programs, and only on that."""

import subprocess
import sys
from types import ModuleType

import pytest

from api import c, cpp, python
from api.growth import keeps


@pytest.fixture
def guard(tmp_path):
    """Runs `check` or `record` on one language's facts: the status, the output and the record."""
    record, built = tmp_path / "record", tmp_path / "built"
    record.mkdir()
    built.mkdir()

    def run(action, facts, language="c", *options):
        (built / f"{language}.txt").write_text("".join(f"{fact}\n" for fact in facts))
        command = [sys.executable, "-m", "api", action, record, built, *options]
        ran = subprocess.run(command, capture_output=True, text=True)
        assert ran.stderr == ""
        return ran.returncode, ran.stdout, (record / f"{language}.txt").read_text().splitlines()

    return run


RECORDED = ["constant A = 1", "constant V >= 1", "function f: int (int)"]


def test_a_record_is_sorted_and_passes(guard):
    assert guard("record", RECORDED[::-1])[::2] == (0, RECORDED)
    assert guard("check", RECORDED)[:2] == (0, "1 passed, 0 failed, 0 skipped\n")


@pytest.mark.parametrize("action", ["check", "record"])
@pytest.mark.parametrize("instead", [[], ["function f: int (long)"]], ids=["removed", "changed"])
def test_a_lost_fact_fails_by_name_and_cannot_be_recorded_away(guard, action, instead):
    guard("record", RECORDED)
    status, output, record = guard(action, RECORDED[:2] + instead)
    assert (status, record) == (1, RECORDED)
    assert "gone or changed: function f: int (int)\n" in output


@pytest.mark.parametrize(
    ("facts", "new"),
    [
        ([*RECORDED, "constant B = 2"], "constant B = 2"),
        ([RECORDED[0], "constant V >= 2", RECORDED[2]], "constant V >= 2"),
    ],
)
def test_a_new_fact_fails_until_it_is_recorded(guard, facts, new):
    guard("record", RECORDED)
    status, output, record = guard("check", facts)
    assert (status, record) == (1, RECORDED)
    assert f"not recorded: {new}\n" in output
    assert "gone or changed" not in output
    assert guard("record", facts)[::2] == (0, sorted([*RECORDED, new]))
    assert guard("check", facts)[0] == 0
    assert guard("check", RECORDED)[0] == 1


def test_a_language_that_gave_no_facts_fails(guard, tmp_path):
    guard("record", ["dlferry.map: function"], "lua")
    (tmp_path / "built/lua.txt").unlink()
    status, output, _ = guard("record", RECORDED)
    assert status == 1
    assert "gone or changed: dlferry.map: function" in output


def test_a_module_that_was_not_read_excuses_its_own_facts_alone(guard):
    own, other = ["a.b.f()", "a.b: module"], ["a.bc: module"]
    guard("record", own + other, "python")
    assert guard("check", other, "python")[0] == 1
    assert guard("record", other, "python", "--without", "a.b")[::2] == (0, own + other)
    assert guard("check", own, "python", "--without", "a.b")[0] == 1


def holds(language, old, new):
    old, new = set(old), set(new)
    assert old != new
    return all(any(keeps(language, fact, now) for now in new) for fact in old - new)


C_HEADER = """
#define DLF_ABI_VERSION 2
#define DLF_FLAG (1 << 2)
typedef struct options { int struct_size; int flags; } options;
typedef struct fixed { long a; int b; } fixed;
// Later versions may add fields
// at its end.
typedef struct entry { long key; } entry;
int f(const options *given);
"""
CPP_HEADER = """
namespace dlf {
namespace detail { template <class T> struct Base { int inherited(); }; }
struct Options { int a; int b; };
class Thing : public detail::Base<int> { public: int f(int x, int y = 1) const; };
}
"""


def header_holds(tmp_path, language, read, text, old, new):
    header = tmp_path / "header.h"
    assert old in text
    header.write_text(text)
    before = list(read(header))
    header.write_text(text.replace(old, new))
    return holds(language, before, read(header))


@pytest.mark.parametrize(
    ("old", "new", "compatible"),
    [
        ("VERSION 2", "VERSION 10", True),
        ("int flags;", "int flags; long more;", True),
        ("long key;", "long key; long more;", True),
        ("int f(", "int g(void); int f(", True),
        ("VERSION 2", "VERSION 1", False),
        ("1 << 2", "1 << 3", False),
        ("int flags;", "int more; int flags;", False),
        ("int flags;", "unsigned flags;", False),
        ("int b;", "int b; int in_the_padding;", False),
        ("*given", "*given, int more", False),
        ("int f(", "long f(", False),
    ],
)
def test_changes_to_a_c_header(tmp_path, old, new, compatible):
    assert header_holds(tmp_path, "c", c.header_facts, C_HEADER, old, new) == compatible


@pytest.mark.parametrize(
    ("old", "new", "compatible"),
    [
        ("y = 1", "y = 1, int z = 2", True),
        ("int x", "int x = 0", True),
        ("inherited()", "inherited(int more = 0)", True),
        ("int b;", "int b; int c;", True),
        ("int a; int b;", "int b; int a;", False),
        ("y = 1", "y = 2", False),
        ("y = 1", "y", False),
        (", int y = 1", "", False),
        ("inherited()", "inherited(int more)", False),
        (") const", ")", False),
        ("public: int", "private: int", False),
    ],
)
def test_changes_to_a_cpp_header(tmp_path, old, new, compatible):
    assert header_holds(tmp_path, "cpp", cpp.facts, CPP_HEADER, old, new) == compatible


@pytest.mark.parametrize(
    ("old", "new", "compatible"),
    [
        ("a", "a, b=1", True),
        ("a, *, z=0", "a, *, b=1, z=0", True),
        ("a", "a=1", True),
        ("a, /", "renamed", True),
        ("*, a=1", "a=1", True),
        ("a=...", "a=[]", True),
        ("*a", "*rest, b=1, **named", True),
        ("a", "renamed", False),
        ("a", "a, /", False),
        ("a", "*, a", False),
        ("a", "a, b", False),
        ("a", "a, *, b", False),
        ("a, b=1", "a", False),
        ("a, *, b=1", "a", False),
        ("a=1, b=1", "b=1, a=1", False),
        ("a=1", "a=2", False),
        ("a=1", "a", False),
        ("a, /, *, b=1", "b=1", False),
        ("*a", "b=1, *a", False),
        ("a, **named", "a", False),
    ],
)
def test_changes_to_a_python_signature(old, new, compatible):
    def facts(parameters):
        module = ModuleType("module")
        exec(f"__all__ = ['f']\ndef f({parameters}): pass", vars(module))
        return python.facts(module)

    assert holds("python", facts(old), facts(new)) == compatible


def test_a_command_may_require_less_but_not_more():
    less, more = "dlferry worker requires:", "dlferry worker requires: --url"
    assert keeps("command", more, less)
    assert not keeps("command", less, more)
    assert not keeps("command", more, "dlferry show requires:")
