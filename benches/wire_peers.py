"""The far ends of Arrow Flight and gloo, as programs, and the near ends as classes."""

import os
import sys
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from pyarrow import flight

os.environ.update(GLOO_SOCKET_IFNAME="lo", no_grpc_proxy="127.0.0.1")
Array = np.ndarray[Any, Any]
LARGE = 64 << 20
SCHEMA = pa.schema([("x", pa.uint8())])


class Adder(flight.FlightServerBase):  # type: ignore[misc]
    def do_exchange(self, _context: Any, _descriptor: Any, reader: Any, writer: Any) -> None:
        writer.begin(SCHEMA)
        for _, note in reader:
            writer.write_metadata((np.frombuffer(note, "float32") + 1).tobytes())


class FlightStream:
    """One exchange that stays open, on which the other side adds 1."""

    def __init__(self, port: int) -> None:
        self.client = flight.connect(f"grpc://127.0.0.1:{port}")
        self.writer, self.reader = self.client.do_exchange(flight.FlightDescriptor.for_path("x"))
        self.writer.begin(SCHEMA)

    def call(self, x: Array) -> Array:
        self.writer.write_metadata(x.tobytes())
        return np.frombuffer(self.reader.read_chunk().app_metadata, "float32")


class Gloo:
    """Rank 1 keeps a warm buffer of a size that both know. Rank 0 says which way it is to go."""

    def __init__(self, rank: int, path: str) -> None:
        torch.distributed.init_process_group(
            "gloo", store=torch.distributed.FileStore(path, 2), rank=rank, world_size=2
        )
        self.group, self.other = torch.distributed.group.WORLD, 1 - rank
        self.order = np.zeros(1, "uint8")

    def move(self, array: Array, outwards: bool) -> None:
        way = self.group.send if outwards else self.group.recv
        way([torch.from_numpy(array)], self.other, 0).wait()

    def transfer(self, array: Array, outwards: bool) -> None:
        self.order[0] = outwards
        self.move(self.order, True)
        self.move(array, outwards)
        if outwards:
            self.move(self.order, False)

    def serve(self) -> None:
        kept = np.ones(LARGE, "uint8")
        while True:
            self.move(self.order, False)
            self.move(kept, not self.order[0])
            if self.order[0]:
                self.move(self.order, True)


if __name__ == "__main__":
    if sys.argv[1] == "gloo":
        Gloo(1, sys.argv[2]).serve()
    else:
        server = Adder("grpc://127.0.0.1:0")
        print(server.port, flush=True)
        server.serve()
