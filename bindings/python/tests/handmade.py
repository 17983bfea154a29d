"""DLPack tensors built with ctypes, for devices, versions and faults that no framework here has."""

import ctypes as c
import os
import subprocess
import sys
import sysconfig
import textwrap
from pathlib import Path

DELETER = c.CFUNCTYPE(None, c.c_void_p)
READ_ONLY, IS_COPIED = 1, 2
FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
# Such a Python would start by reserving 1 GiB, which no later limit on the address space restrains.
UNRESERVED = {**os.environ, "MIMALLOC_ARENA_RESERVE": "0"}


class Managed(c.Structure):
    _fields_ = (
        ("major", c.c_uint32),
        ("minor", c.c_uint32),
        ("context", c.c_void_p),
        ("deleter", DELETER),
        ("flags", c.c_uint64),
        ("data", c.c_void_p),
        ("device_type", c.c_int32),
        ("device_id", c.c_int32),
        ("ndim", c.c_int32),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    )


def _api(name, result, *arguments):
    return c.PYFUNCTYPE(result, *arguments)((name, c.pythonapi))


new_capsule = _api("PyCapsule_New", c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)
capsule_name = _api("PyCapsule_GetName", c.c_char_p, c.py_object)
capsule_pointer = _api("PyCapsule_GetPointer", c.c_void_p, c.py_object, c.c_char_p)
VERSIONED = b"dltensor_versioned"


def header(capsule):
    """The struct inside a versioned capsule, which it keeps alive."""
    managed = Managed.from_address(capsule_pointer(capsule, VERSIONED))
    managed.capsule = capsule
    return managed


class Producer:
    """Six int32 values as a 2x3 tensor. It counts its deletions and records what it is asked."""

    # A tensor may outlive the test that made it, and it points into these.
    everyone = []  # noqa: RUF012

    def __init__(self, shape=(2, 3), **fields):
        self.deleted = 0
        self.requests = []
        self.values = (c.c_int32 * 6)(*range(6))
        self.shape = (c.c_int64 * len(shape))(*shape)
        usual = {"major": 1, "device_type": 1, "bits": 32, "lanes": 1, "ndim": len(shape)}
        usual |= {"data": c.addressof(self.values), "deleter": DELETER(self._delete)}
        self.managed = Managed(shape=self.shape, **(usual | fields))
        self.address = c.addressof(self.managed)
        self.everyone.append(self)

    def _delete(self, _):
        self.deleted += 1

    def __dlpack__(self, **request):
        self.requests.append(request)
        return new_capsule(self.address, VERSIONED, None)


def run_python(code):
    """What a fresh interpreter prints. It must exit cleanly and say nothing else."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)], capture_output=True, text=True, timeout=600
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


def store_file(name):
    """Where the store with a plain name is kept."""
    if sys.platform == "win32":
        return Path.home() / ".dlferry" / f"dlferry.{name}"
    usual = "/dev/shm" if sys.platform == "linux" else "/var/tmp"
    return Path(os.environ.get("DLFERRY_TEST_STORES", usual), f"dlferry.{name}")
