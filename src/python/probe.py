"""Prints where this Python's program and its shared library are, each after a NUL.

The library's path is empty if there is none. Any version must be able to run this.
"""

import sys

# With -c, a module in the working directory would pass for one of the standard library.
sys.path[:] = filter(None, sys.path)

import os
import sysconfig

NEEDED = (3, 11)


def library() -> str:
    """Conda's program is linked statically, and says so, but a shared library lies beside it."""
    setting = sysconfig.get_config_var
    version = str(setting("LDVERSION"))
    windows = str(setting("py_version_nodot")) + ("t" if setting("Py_GIL_DISABLED") else "")
    names = [
        str(setting("INSTSONAME")),
        "libpython" + version + ".so.1.0",
        "libpython" + version + ".dylib",
        "python" + windows + ".dll",
    ]
    folders = [setting("LIBDIR"), setting("PYTHONFRAMEWORKPREFIX")]
    folders += [os.path.join(sys.base_prefix, "lib"), sys.base_prefix]
    paths = (os.path.join(folder, name) for folder in folders if folder for name in names)
    return next((path for path in paths if os.path.isfile(path) and not path.endswith(".a")), "")


if sys.version_info < NEEDED:
    sys.exit("it is version " + sys.version.split()[0] + ", and 3.11 or later is needed")
sys.stdout.buffer.write(b"\0" + os.fsencode(sys.executable) + b"\0" + os.fsencode(library()))
