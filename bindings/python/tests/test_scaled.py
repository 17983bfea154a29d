"""Scaled copies, joins and gathers agree with NumPy, bit for bit."""

import subprocess
import sys

import numpy as np
import pytest

import dlferry

MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def frame(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("planar", [False, True])
def test_a_frame_is_normalised_and_comes_back(dtype, planar):
    view = frame(70, 90, 4)[5:-5, :3:-1, 2::-1]
    view, mean, std = (
        (view.transpose(2, 0, 1), MEAN[:, None, None], STD[:, None, None])
        if planar
        else (view, MEAN, STD)
    )
    scale, shift = 1 / (255 * std), -mean / std
    out, back = np.empty(view.shape, dtype), np.empty_like(view)
    dlferry.copy(out, view, scale=scale, shift=shift)
    expected = view.astype("f4") * scale.astype("f4") + shift.astype("f4")
    assert out.tobytes() == expected.astype(dtype).tobytes()
    dlferry.copy(back, out, scale=255 * std, shift=255 * mean, round=True)
    assert np.array_equal(back, view)


@pytest.mark.parametrize(
    "scale", [2, 2.0, np.float32(2), np.int64(2), [2, 2], ((2.0,),), np.array(2)]
)
def test_the_forms_of_a_factor(scale):
    t = dlferry.from_dlpack(np.array([[1, 3]], "uint8"))
    made = t.require(scale=scale)
    assert (made.dtype, made.tolist()) == ("float32", [[2, 6]])


def test_require_always_copies_and_chooses_a_dtype():
    t = dlferry.from_dlpack(np.array([0.5, 1.5, -300], "float16"))
    assert t.require(scale=1).data_ptr != t.data_ptr
    assert t.require(shift=1).dtype == "float16"
    assert t.require(round=True, dtype="int8").tolist() == [0, 2, -128]
    with pytest.raises(dlferry.NeedsCopyError, match="scaled"):
        t.require(scale=1, copy=False)


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize(
    ("ours", "theirs"), [(dlferry.stack, np.stack), (dlferry.concat, np.concatenate)]
)
def test_joins(ours, theirs, axis):
    parts = [frame(4, 4, 3), frame(4, 4, 3)[::-1], frame(3, 4, 4).T]
    expected = theirs(parts, axis)
    assert np.array_equal(ours(iter(parts), axis), expected)
    assert ours(parts, axis, dtype="int16").dtype == "int16"
    out = np.empty(expected.shape[::-1], "float32").T
    assert ours(parts, axis, out=out, scale=0.5, shift=-1) is out
    assert np.array_equal(out, expected * 0.5 - 1)


@pytest.mark.parametrize("row", [(), (3,), (40, 3), (200, 200)])
@pytest.mark.parametrize(
    "indices", [-2, [], range(4), [[0, -7], [6, 6]], np.arange(600, dtype="uint16")[::-2] % 7]
)
def test_gathers(row, indices):
    table, chosen = frame(7, *row), np.array(indices, "int64")
    assert np.array_equal(dlferry.gather(table, indices), table[chosen])
    assert np.array_equal(
        dlferry.gather(table[::-1], indices, shift=0.5), table[::-1][chosen] + 0.5
    )


def test_tensors_in_a_list_keep_their_axes():
    weights = dlferry.from_dlpack(np.array([[1.0, 2], [10, 20]]))
    scales = [dlferry.from_dlpack(np.array([scale])) for scale in (1.0, 0.5)]
    assert weights.require(scale=scales).tolist() == [[1, 2], [5, 10]]
    assert weights.require(scale=[np.float32(2), 3]).tolist() == [[2, 6], [20, 60]]
    assert dlferry.gather(weights, list(np.array([[1], [0]]))).shape == (2, 1, 2)


@pytest.mark.parametrize("shape", [(3000, 8), (5, 700, 300)])
def test_gathers_along_the_last_axis(shape):
    table, order = frame(*shape), np.random.default_rng(1).integers(0, shape[-1], 300)
    out = np.empty((*shape[:-1], 300), "uint8")
    dlferry.gather(table.T, order, out=out.T)
    assert np.array_equal(out, table.take(order, -1))


def test_a_mapped_data_set_is_shuffled_into_a_store(tmp_path):
    data, order = frame(50, 8, 8, 3), np.random.default_rng(1).permutation(50)[:16]
    np.save(tmp_path / "data.npy", data)
    with dlferry.Store(capacity=1 << 20) as store:
        with store.create("batch", (16, 3, 8, 8), "float32") as batch:
            dlferry.gather(
                dlferry.load(tmp_path / "data.npy"), order, out=batch.permute(0, 2, 3, 1), scale=2
            )
        assert np.array_equal(store.get("batch"), data[order].transpose(0, 3, 1, 2) * 2.0)


REFUSED = [
    (lambda out: dlferry.stack([out[0], None], out=out), TypeError, r"parts\[1\]: .* not NoneType"),
    (
        lambda out: dlferry.gather(out, list(np.ones(2, bool)), out=out),
        TypeError,
        "indices: .*mask",
    ),
    (lambda out: dlferry.gather(out, list(np.ones(2)), out=out), TypeError, "not float64"),
    (
        lambda out: dlferry.gather(out.astype(">f8"), [0, 1], out=out),
        BufferError,
        "byte order|endian",
    ),
    (
        lambda out: dlferry.copy(out, out, scale=[1, 2]),
        ValueError,
        r"scale: shape \[2\] cannot be broadcast",
    ),
    (lambda out: dlferry.copy(out, out, shift=[[1], [2, 3]]), ValueError, "one length"),
    (lambda out: dlferry.copy(out, out, scale="2"), TypeError, "str"),
    (lambda out: dlferry.copy(out, out.astype("c8"), scale=2), TypeError, "complex64"),
    (lambda out: dlferry.stack([], out=out), ValueError, "no parts"),
    (
        lambda out: dlferry.stack([frame(3), frame(4)], out=out),
        ValueError,
        r"parts\[1\] has the shape \[4\]",
    ),
    (lambda out: dlferry.stack([frame(3)] * 2, out=out, dtype="int8"), ValueError, "dtype is int8"),
    (lambda out: dlferry.concat([frame(3), out[0]]), ValueError, "give a dtype"),
    (
        lambda out: dlferry.gather(frame(5, 3), [0, -6], out=out),
        IndexError,
        "index -6 is out of range",
    ),
    (lambda out: dlferry.gather(frame(5, 3), [0, 1.0], out=out), TypeError, "float"),
    (lambda out: dlferry.gather(frame(2, 3), [True, False], out=out), TypeError, "bool"),
    (lambda out: dlferry.gather(frame(2, 3), np.ones(2, bool), out=out), TypeError, "bool"),
]


@pytest.mark.parametrize(("call", "error", "words"), REFUSED)
def test_a_refusal_changes_nothing(call, error, words):
    out = np.full((2, 3), 7.0)
    with pytest.raises(error, match=words):
        call(out)
    assert (out == 7).all()


@pytest.mark.large
@pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's peak resident size")
def test_nothing_of_the_tensors_size_is_allocated():
    program = """
import resource, dlferry, numpy as np
frames, out = np.ones((8, 512, 512, 3), "uint8"), np.ones((8, 3, 512, 512), "float32")
pixels, whole, order = out.transpose(0, 2, 3, 1), np.ones((512, 512, 3)), np.ones(out.size, "uint8")
before = resource.getrusage(0).ru_maxrss
dlferry.copy(pixels, frames, scale=[1, 2, 3], shift=whole)
dlferry.copy(out, out, scale=2)
dlferry.stack(frames, out=pixels, scale=2)
dlferry.gather(frames, range(8), out=pixels, scale=2)
dlferry.gather(order, order, out=out.reshape(-1), scale=2)
print(resource.getrusage(0).ru_maxrss - before)
"""
    kib = int(subprocess.check_output([sys.executable, "-c", program]))
    assert kib < 4 << 10


def test_flip_squeeze_and_unsqueeze_are_views():
    array = frame(1, 3, 1, 4)
    t = dlferry.from_dlpack(array)
    pairs = [
        (t.flip(1, -1), np.flip(array, (1, -1))),
        (t.squeeze(), array.squeeze()),
        (t.squeeze(2), array.squeeze(2)),
        (t.unsqueeze(-1), array[..., None]),
    ]
    for ours, theirs in pairs:
        assert (ours.data_ptr, ours.tolist()) == (theirs.ctypes.data, theirs.tolist())
