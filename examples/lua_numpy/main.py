"""NumPy and LuaJIT share arrays in one process. Run it with `make example-lua-numpy`.

The Python package and the Lua binding each have a copy of the library, so a tensor crosses as the
address of a DLPack handle, which the receiver then owns.
"""

from pathlib import Path

import numpy as np
from lupa.luajit21 import LuaRuntime

import dlferry


def main() -> None:
    lua = LuaRuntime()
    script = lua.execute(Path(__file__).with_name("script.lua").read_text())

    array = np.arange(12, dtype=np.float32).reshape(3, 4)
    script.negate_first_row(dlferry.to_address(array[:, ::2]))
    print(f"NumPy sees Lua's writes:\n{array}", flush=True)

    table = np.from_dlpack(dlferry.from_address(script.times_table(3)))
    table[0, 0] = 100
    print(f"NumPy wrote to Lua's tensor:\n{table}", flush=True)
    print(f"Lua sees that: {script.corner()}")


if __name__ == "__main__":
    main()
