"""distilgpt2 as .pt and GGUF beside PyTorch and ggml, on one thread; appending; many members."""

import collections
import ctypes
import gc
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import safetensors.torch
import torch
from huggingface_hub import hf_hub_download

import dlferry
from files import MANY, Job, measure, report

Kind = gguf.GGMLQuantizationType


def write_gguf(path: Path, arrays: dict[str, Any], kind: Any, tokenizer: Any = None) -> None:
    writer = gguf.GGUFWriter(path, "gpt2")
    if tokenizer:
        writer.add_token_list(sorted(tokenizer["vocab"], key=tokenizer["vocab"].get))
        writer.add_token_merges(tokenizer["merges"])
    for name, array in arrays.items():
        own = kind if array.ndim > 1 else Kind.F32
        writer.add_tensor(name, gguf.quantize(array, own), raw_dtype=own)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


class Ggml:
    """ggml's reader of headers, and its decoders over a mapping."""

    class Options(ctypes.Structure):
        _fields_ = (("no_alloc", ctypes.c_bool), ("context", ctypes.c_void_p))

    def __init__(self, library: str) -> None:
        self.library = ctypes.CDLL(library)
        self.library.gguf_init_from_file.restype = ctypes.c_void_p
        self.library.gguf_get_tensor_name.restype = ctypes.c_char_p

    def open(self, path: Path) -> dict[str, tuple[int, Any]]:
        ggml, tensors = self.library, {}
        file = ctypes.c_void_p(ggml.gguf_init_from_file(bytes(path), self.Options(True)))
        data = np.asarray(np.memmap(path, mode="r"))[ggml.gguf_get_data_offset(file) :]
        for at in map(ctypes.c_int64, range(ggml.gguf_get_n_tensors(file))):
            start, size = ggml.gguf_get_tensor_offset(file, at), ggml.gguf_get_tensor_size(file, at)
            name = ggml.gguf_get_tensor_name(file, at).decode()
            tensors[name] = ggml.gguf_get_tensor_type(file, at), data[start : start + size]
        ggml.gguf_free(file)
        return tensors

    def floats(self, kind: int, data: Any) -> Any:
        if kind == Kind.F32:
            return data.view("float32")
        values, size = gguf.GGML_QUANT_SIZES[Kind(kind)]
        out = np.empty(data.size // size * values, "float32")
        decode = getattr(self.library, f"dequantize_row_{Kind(kind).name.lower()}")
        decode(data.ctypes, out.ctypes, ctypes.c_int64(out.size))
        return out


def pytorch(folder: Path, state: dict[str, torch.Tensor]) -> None:
    path, other = folder / "x.pt", folder / "x.safetensors"
    torch.save(collections.OrderedDict(state), path)
    safetensors.torch.save_file(state, other)
    os.sync()
    jobs: dict[str, Job] = {
        "dlferry": lambda: dict(dlferry.open(path)),
        "`torch.load(mmap=True)`": lambda: torch.load(path, mmap=True),
    }
    report("Open a .pt", measure(jobs, 41), 5)
    jobs = {
        "dlferry": lambda: dict(dlferry.open(other)),
        "safetensors": lambda: safetensors.torch.load_file(other),
    }
    report("Open safetensors", measure(jobs, 41), 3)
    jobs = {"dlferry": dlferry.open(path).read_all, "`torch.load`": lambda: torch.load(path)}
    report("Read a .pt without a mapping", measure(jobs, 7))

    def copy_in() -> None:
        for name, tensor in torch.load(path, mmap=True).items():
            state[name].copy_(tensor)

    jobs = {"dlferry": lambda: dlferry.open(path).read_into(state), "mapped, `copy_`": copy_in}
    report("Read a .pt into a model", measure(jobs, 7))


def quantised(path: Path, ggml: Ggml) -> None:
    def stored() -> object:
        file = dlferry.open(path)
        return {name: file.raw(name) for name in file}

    def ours() -> None:
        collections.deque(dlferry.open(path).values(), 0)

    def theirs() -> None:
        collections.deque((ggml.floats(*tensor) for tensor in ggml.open(path).values()), 0)

    for name, tensor in ggml.open(path).items():
        assert np.array_equal(np.ravel(dlferry.load(path, name)), ggml.floats(*tensor))
    opening = measure({"dlferry": stored, "ggml": lambda: ggml.open(path)}, 21)
    report(f"Open GGUF, {path.stem}", opening, 2)
    report(f"Open and decode {path.stem}", measure({"dlferry": ours, "ggml": theirs}, 11), 1.2)


def appending(folder: Path) -> None:
    path, frame = folder / "run.npy", np.ones((1024, 1024), "uint8")

    def ours() -> None:
        with dlferry.appender(path, frame.shape, "uint8") as out:
            for _ in range(256):
                out.append(frame)

    def plain() -> None:
        with open(path, "wb", buffering=0) as out:
            for _ in range(256):
                out.write(frame)

    times = measure({"dlferry": ours, "`write`": plain}, 21, lambda: path.unlink(missing_ok=True))
    report("Append 256 frames of 1 MiB", times, 0.9)


def many(folder: Path) -> None:
    print("\n| Per member | µs at 10,000 | at 100,000 | Bytes at 10,000 | at 100,000 |")
    print("|---|--:|--:|--:|--:|")
    for suffix in ("pt", "gguf"):
        figures = []
        for count in (10_000, 100_000):
            arrays = {f"layer.{n}.weight": np.zeros(16, "float32") for n in range(count)}
            path = folder / f"{count}.{suffix}"
            if suffix == "pt":
                torch.save({name: torch.from_numpy(array) for name, array in arrays.items()}, path)
            else:
                write_gguf(path, arrays, Kind.F32)
            command = [sys.executable, "-c", MANY, "open", str(path), str(count)]
            runs = (subprocess.check_output(command).split() for _ in range(3))
            figures.append(min((float(micros), float(size)) for micros, size in runs))
        (few_time, few_size), (all_time, all_size) = figures
        times, sizes = f"{few_time:.1f} | {all_time:.1f}", f"{few_size:.0f} | {all_size:.0f}"
        print(f"| Open .{suffix} | {times} | {sizes} |")


def main(folder: Path, ggml: Ggml) -> None:
    torch.set_num_threads(1)
    dlferry.set_threads(1)
    # A collection would otherwise walk PyTorch's modules, in whichever job it fell.
    gc.freeze()
    state = safetensors.torch.load_file(
        hf_hub_download("distilbert/distilgpt2", "model.safetensors")
    )
    state = {name: tensor.clone() for name, tensor in state.items()}
    tokenizer = Path(hf_hub_download("distilbert/distilgpt2", "tokenizer.json")).read_text()
    print("| Job | dlferry, ms | Best peer, ms | Times as fast | Target |\n|---|--:|--:|--:|--:|")
    pytorch(folder, state)
    for kind in (Kind.Q8_0, Kind.Q4_0):
        path, arrays = folder / f"{kind.name}.gguf", {k: v.numpy() for k, v in state.items()}
        write_gguf(path, arrays, kind, json.loads(tokenizer)["model"])
        os.sync()
        quantised(path, ggml)
    appending(folder)
    many(folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=sys.argv[1]) as scratch:
        main(Path(scratch), Ggml(sys.argv[2]))
