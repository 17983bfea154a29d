"""redis-py's side of the remote benchmark: for each line read, the seconds of a send and a get."""

import sys
import time

import numpy as np
import redis


def main(url: str, size: int) -> None:
    client = redis.Redis.from_url(url)
    array = np.random.default_rng(0).random(size // 4, dtype=np.float32)
    for _ in sys.stdin:
        start = time.perf_counter()
        client.set("peer", array.tobytes())
        sent = time.perf_counter()
        value = client.get("peer")
        assert isinstance(value, bytes)
        got = np.frombuffer(value, dtype=np.float32)
        end = time.perf_counter()
        assert np.array_equal(got, array)
        client.delete("peer")
        del value, got
        print(sent - start, end - sent, flush=True)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
