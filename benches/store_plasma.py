"""Arrow Plasma's side of `store.py`, which runs this in an environment that has pyarrow 11.

It prints the seconds for each operation as JSON. Objects are raw buffers, Plasma's fastest path.
"""

from __future__ import annotations

import json
import os
import sys
import time
import warnings
from typing import Any

import numpy as np
from pyarrow import plasma


def measure(client: Any, size: int, count: int, rounds: int) -> dict[str, float]:
    """The best time for a put, and for a get with its release."""
    array = np.ones(size, "uint8")
    put = get = float("inf")
    for _ in range(rounds):
        ids = [plasma.ObjectID.from_random() for _ in range(count)]
        started = time.perf_counter()
        for object_id in ids:
            client.put_raw_buffer(array, object_id)
        middle = time.perf_counter()
        for object_id in ids:
            client.get_buffers([object_id])
        put = min(put, (middle - started) / count)
        get = min(get, (time.perf_counter() - middle) / count)
        client.delete(ids)
    return {"put": put, "get": get}


def main() -> None:
    """Measure each `size:count:rounds` argument on a server of our own."""
    warnings.simplefilter("ignore", DeprecationWarning)
    cases = [[int(part) for part in case.split(":")] for case in sys.argv[1:]]
    # The server logs to the descriptors that it inherits.
    with open(os.devnull, "w") as nowhere:
        errors = os.dup(2)
        os.dup2(nowhere.fileno(), 2)
    try:
        with plasma.start_plasma_store(512 << 20) as (socket, _):
            os.dup2(errors, 2)
            client = plasma.connect(socket)
            print(json.dumps([measure(client, *case) for case in cases]))
            client.disconnect()
    finally:
        os.dup2(errors, 2)


if __name__ == "__main__":
    main()
