"""redis-py's side of the remote benchmark: prints the median seconds of a send and of a get."""

import statistics
import sys
import time

import numpy as np
import redis


def main(url: str, size: int, repeats: int) -> None:
    client = redis.Redis.from_url(url)
    array = np.random.default_rng(0).random(size // 4, dtype=np.float32)
    sends, gets = [], []
    for _ in range(repeats):
        start = time.perf_counter()
        client.set("peer", array.tobytes())
        sent = time.perf_counter()
        value = client.get("peer")
        assert isinstance(value, bytes)
        got = np.frombuffer(value, dtype=np.float32)
        gets.append(time.perf_counter() - sent)
        sends.append(sent - start)
        assert np.array_equal(got, array)
        client.delete("peer")
    print(statistics.median(sends), statistics.median(gets))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
