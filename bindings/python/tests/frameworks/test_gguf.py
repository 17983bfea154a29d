"""What the gguf package writes, compared bit for bit with what it reads."""

import gguf
import ml_dtypes
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type

import dlferry

pytestmark = pytest.mark.frameworks

DECODED = [
    "Q4_0",
    "Q4_1",
    "Q5_0",
    "Q5_1",
    "Q8_0",
    "Q2_K",
    "Q3_K",
    "Q4_K",
    "Q5_K",
    "Q6_K",
    "IQ4_NL",
    "IQ4_XS",
    "MXFP4",
]
PLAIN = ["F16", "BF16", "F32", "F64", "I8", "I16", "I32", "I64"]


def write(path, tensors, fill=lambda writer: None, **options):
    """A tensor is an array, or its blocks and their type."""
    writer = gguf.GGUFWriter(path, "llama", **options)
    fill(writer)
    for name, tensor in tensors.items():
        data, kind = tensor if isinstance(tensor, tuple) else (tensor, None)
        writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def blocks(kind, *shape):
    """Any bits at all, so that the scales include zeros, subnormals, infinities and NaNs."""
    size = gguf.GGML_QUANT_SIZES[kind][1]
    return np.random.default_rng(kind).integers(0, 256, (*shape[:-1], shape[-1] * size), np.uint8)


def decoded(data, kind):
    with np.errstate(all="ignore"):
        return gguf.dequantize(data, kind)


def assert_same_bits(ours, theirs):
    ours = dlferry.to_numpy(ours) if isinstance(ours, dlferry.Tensor) else ours
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    is_nan = np.isnan(theirs)
    assert np.array_equal(np.isnan(ours), is_nan)
    assert ours[~is_nan].tobytes() == theirs[~is_nan].tobytes()


@pytest.mark.parametrize("name", DECODED)
def test_a_quantised_tensor_is_decoded_bit_for_bit(tmp_path, name):
    kind = Type[name]
    data = blocks(kind, 3, 7, 32768 // gguf.GGML_QUANT_SIZES[kind][0])
    expected = decoded(data, kind)
    path = write(tmp_path / "x.gguf", {"w": (data, kind)})
    with dlferry.open(path) as file, np.errstate(all="ignore"):
        assert (file.encoding("w"), file.describe("w").shape) == (name, expected.shape)
        assert_same_bits(file["w"], expected)
        assert_same_bits(file.read("w", "float16"), expected.astype("float16"))
        turned = np.empty(expected.shape[::-1]).T
        file.read_into({"w": turned})
        assert_same_bits(turned, expected.astype("float64"))
        assert file.raw("w").origin == "mapped"
        assert np.array_equal(file.raw("w"), data)
        dlferry.convert(file, tmp_path / "x.npz", slice=np.s_[1:, 2:5, 3:-9:7])
    assert_same_bits(np.load(tmp_path / "x.npz")["w"], expected[1:, 2:5, 3:-9:7])
    with pytest.raises(dlferry.NeedsCopyError, match="quantised"):
        dlferry.load(path, copy=False)


@pytest.mark.parametrize("name", sorted({kind.name for kind in Type} - {*DECODED, *PLAIN, "Q8_1"}))
def test_any_other_type_has_its_raw_blocks(tmp_path, name):
    data = blocks(Type[name], 2, 3)
    with dlferry.open(write(tmp_path / "x.gguf", {"w": (data, Type[name])})) as file:
        assert file.encoding("w") == name
        assert np.array_equal(file.raw("w"), data)
        assert not file.skipped
        for read in (file.__getitem__, file.read):
            with pytest.raises(TypeError, match=f"{name}, which is not decoded"):
                read("w")


@pytest.mark.parametrize("order", gguf.GGUFEndian)
def test_plain_tensors_and_metadata(tmp_path, order):
    def fill(writer):
        writer.add_custom_alignment(128)
        for kind in [
            "uint8",
            "int8",
            "uint16",
            "int16",
            "uint32",
            "int32",
            "uint64",
            "int64",
            "float32",
            "float64",
        ]:
            getattr(writer, f"add_{kind}")(kind, 100)
        writer.add_float32("epsilon", 1e-5)
        writer.add_bool("flag", True)
        writer.add_array("tokens", ["a", "é", '"\\\n', "\0", "😀"])
        writer.add_array("nested", [[1, 2], [3]])

    grid = np.arange(24).reshape(2, 3, 4)
    tensors = {code: grid.astype(code) for code in ["f2", "f4", "f8", "i1", "i2", "i4", "i8"]}
    path = write(tmp_path / "x.gguf", tensors, fill, endianess=order)
    with dlferry.open(path) as file:
        assert list(file) == list(tensors)
        for name, tensor in tensors.items():
            assert_same_bits(file[name], tensor)
            assert file.encoding(name) is None
        assert (file["f4"].origin == "mapped") == (order == gguf.GGUFEndian.LITTLE)
        assert not file.skipped
        ours = file.metadata
    assert ours.pop("nested") == [[1, 2], [3]]
    fields = gguf.GGUFReader(path).fields.items()
    assert ours == {k: v.contents() for k, v in fields if k[:5] != "GGUF." and k != "nested"}


def test_bfloat16_and_version_2(tmp_path):
    values = np.arange(6).reshape(2, 3).astype(ml_dtypes.bfloat16)
    path = write(tmp_path / "x.gguf", {"w": (values.view(np.uint8), Type.BF16)})
    path.write_bytes(b"GGUF\2" + path.read_bytes()[5:])
    assert gguf.GGUFReader(path).fields["GGUF.version"].contents() == 2
    assert_same_bits(dlferry.load(path, copy=False), values)


@pytest.mark.parametrize("small_first_shard", [False, True])
def test_a_model_in_parts(tmp_path, small_first_shard):
    tensors = {f"t{number}": np.full(3, number, "f4") for number in range(5)}
    write(tmp_path / "m.gguf", tensors, split_max_tensors=2, small_first_shard=small_first_shard)
    first, *_, last = sorted(tmp_path.iterdir())
    for path in (first, tmp_path):
        with dlferry.open(path) as file:
            assert dlferry.diff(file, tensors) == []
            assert file.metadata == {"general.architecture": "llama"}
    with dlferry.open(last) as file:
        assert (list(file), file.skipped[0].name) == (["t4"], "(other parts)")
    last.unlink()
    with pytest.raises(FileNotFoundError, match=last.name):
        dlferry.open(first)


def test_a_real_model(tmp_path, download):
    weights = dlferry.open(download("distilbert/distilgpt2", "model.safetensors")).to_numpy()
    kinds = [Type[name] for name in ["Q4_0", "Q8_0", "Q4_1", "Q5_0", "Q5_1", "MXFP4", "F16"]]
    tensors = {
        name: (gguf.quantize(weight, kind := kinds[at % 7]), kind) if weight.ndim == 2 else weight
        for at, (name, weight) in enumerate(weights.items())
    }
    path = write(tmp_path / "x.gguf", tensors)
    with dlferry.open(path) as file:
        assert list(file) == list(weights)
        for theirs in gguf.GGUFReader(path).tensors:
            # A float tensor is a view, in its own dtype.
            data, kind = theirs.data, theirs.tensor_type
            assert_same_bits(file[theirs.name], data if kind.name in PLAIN else decoded(data, kind))
