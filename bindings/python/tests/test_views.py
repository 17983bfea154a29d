"""Views and indexing agree with NumPy's, on generated layouts."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

import dlferry

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=400)
shapes = npst.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=5)
bounds = st.none() | st.integers(-7, 7) | st.sampled_from([-(2**70), -(2**63), 2**63 - 1, 2**70])


@st.composite
def arrays(draw):
    """Distinct values, in a layout that may be permuted, gapped, reversed or broadcast."""
    shape = draw(st.lists(st.sampled_from([1, 1, 2, 2, 3, 4, 4, 6, 6, 0]), max_size=4))
    array = np.arange(math.prod(shape), dtype="int32").reshape(shape)
    array = array[
        (*(slice(None, None, draw(st.sampled_from([1, 1, 1, 2, -1]))) for _ in shape), ...)
    ]
    if draw(st.booleans()):
        array = array.transpose(draw(st.permutations(range(array.ndim))))
    if draw(st.integers(0, 4)) == 0:
        array = np.broadcast_to(array, (2, *array.shape))
    return array


def assert_same_view(t, expected):
    assert (t.shape, t.dtype, t.tolist()) == (expected.shape, expected.dtype, expected.tolist())
    assert t.readonly == (not expected.flags.writeable)
    assert t.is_contiguous == expected.flags.c_contiguous
    if expected.size:
        assert t.data_ptr == expected.ctypes.data
        for extent, ours, theirs in zip(t.shape, t.strides, expected.strides, strict=True):
            assert extent == 1 or ours * expected.itemsize == theirs


def assert_agree(ours, theirs, errors=(IndexError, ValueError)):
    """Both give the same view, or both raise the same kind of error."""
    try:
        expected = theirs()
    except errors as error:
        with pytest.raises(next(kind for kind in errors if isinstance(error, kind))):
            ours()
    else:
        assert_same_view(ours(), expected)


def as_view(key):
    """The key, with an ellipsis so that NumPy gives a view and never a scalar."""
    key = key if isinstance(key, tuple) else (key,)
    return key if ... in key else (*key, ...)


@seeded
@given(arrays(), st.data())
def test_valid_indices(array, data):
    key = data.draw(npst.basic_indices(array.shape, allow_newaxis=True))
    assert_same_view(dlferry.from_dlpack(array)[key], array[as_view(key)])


steps = bounds.filter(lambda step: step != 0)
entries = (
    st.integers(-6, 6) | st.builds(slice, bounds, bounds, steps) | st.sampled_from([None, ...])
)


@seeded
@given(arrays(), st.lists(entries, max_size=5).map(tuple))
def test_any_indices(array, key):
    assert_agree(lambda: dlferry.from_dlpack(array)[key], lambda: array[as_view(key)])


choices = (
    st.lists(st.integers(-3, 3), max_size=3)
    | npst.arrays(st.sampled_from(["int8", "int64"]), (2, 1), elements=st.integers(-1, 1))
    | st.lists(st.booleans(), min_size=1, max_size=2)
)


@settings(seeded, max_examples=1000)
@given(arrays(), st.lists(entries, max_size=3), st.data())
def test_one_list_or_mask_among_the_indices_gives_numpys_copy(array, key, data):
    at = data.draw(st.integers(0, len(key)))
    masks = st.integers(1, 3).flatmap(lambda n: npst.arrays(bool, array.shape[at:][:n] or 1))
    key = (*key[:at], data.draw(choices | masks), *key[at:])
    t = dlferry.from_dlpack(array)
    try:
        expected = array[key]
    except IndexError:
        with pytest.raises(IndexError):
            t[key]
        return
    try:
        chosen = t[key]
    except IndexError:
        # NumPy lets a wrong index pass where it chooses nothing.
        assert expected.size == 0
    else:
        assert (chosen.shape, chosen.tolist()) == (expected.shape, expected.tolist())
        assert chosen.origin == "allocated"


def test_a_list_is_never_assigned_to_and_two_are_refused():
    t = dlferry.from_dlpack(np.arange(12).reshape(6, 2))
    assert t[[1, 5]].tolist() == t[t[:3:2, 1]].tolist() == t[range(1, 6, 4)].tolist()
    assert t[[1, 5]].tolist() == [[2, 3], [10, 11]]
    with pytest.raises(TypeError, match="only be read"):
        t[[1, 5]] = 0
    with pytest.raises(TypeError, match="only one list"):
        t[[1], [1]]


@st.composite
def factorings(draw, size):
    shape = []
    for _ in range(draw(st.integers(0, 4))):
        factor = draw(st.sampled_from([n for n in range(1, (size or 3) + 1) if size % n == 0]))
        shape.append(factor)
        size //= factor
    shape.insert(draw(st.integers(0, len(shape))), draw(st.sampled_from([size, -1])))
    return tuple(shape)


@settings(seeded, max_examples=1000)
@given(arrays(), st.data())
def test_reshape_copies_exactly_where_numpy_does(array, data):
    shape = data.draw(factorings(array.size))
    t = dlferry.from_dlpack(array)
    try:
        expected = array.reshape(shape, copy=False)
    except ValueError:
        with pytest.raises(dlferry.NeedsCopyError):
            t.reshape(shape)
        assert t.reshape(shape, copy=None).origin == "allocated"
    else:
        assert_same_view(t.reshape(shape), expected)
        assert_same_view(t.reshape(*shape, copy=None), expected)
    copied = t.reshape(shape, copy=True)
    assert (copied.origin, copied.tolist()) == ("allocated", array.reshape(shape).tolist())


@seeded
@given(arrays(), shapes)
def test_reshape_to_any_shape(array, shape):
    t = dlferry.from_dlpack(array)
    assert_agree(lambda: t.reshape(shape), lambda: array.reshape(shape, copy=False))


@seeded
@given(arrays(), st.data())
def test_permute_and_transpose(array, data):
    t = dlferry.from_dlpack(array)
    axis = st.integers(-array.ndim - 1, array.ndim)
    axes = data.draw(st.permutations(range(array.ndim)) | st.lists(axis, min_size=1, max_size=4))
    first, second = data.draw(axis), data.draw(axis)
    assert_agree(lambda: t.permute(axes), lambda: array.transpose(axes), (ValueError,))
    assert_agree(
        lambda: t.transpose(first, second), lambda: array.swapaxes(first, second), (ValueError,)
    )
    assert_same_view(t.T, array.T)


@seeded
@given(arrays(), st.data())
def test_broadcast(array, data):
    shape = data.draw(npst.broadcastable_shapes(array.shape, min_side=0, max_dims=6) | shapes)
    t = dlferry.from_dlpack(array)
    assert_agree(lambda: t.broadcast_to(shape), lambda: np.broadcast_to(array, shape))


@seeded
@given(arrays(), st.sampled_from(["uint8", "int16", "uint32", "int64"]))
def test_bitcast(array, dtype):
    assert_agree(lambda: dlferry.from_dlpack(array).bitcast(dtype), lambda: array.view(dtype))


@seeded
@given(arrays(), st.data())
def test_assignment(array, data):
    key = data.draw(npst.basic_indices(array.shape, allow_newaxis=True))
    ours, theirs = dlferry.from_dlpack(array, copy=True), array.copy()
    ours[key] = theirs[key] = -np.asarray(array[key])
    assert ours.tolist() == theirs.tolist()


def test_as_strided_stays_inside_the_storage():
    t = dlferry.from_dlpack(np.arange(5))
    assert t.as_strided((3, 2), (1, 1), 1).tolist() == [[1, 2], [2, 3], [3, 4]]
    with pytest.raises(ValueError, match="outside the storage"):
        t.as_strided((3, 2), (1, 1), 2)


@pytest.mark.parametrize(
    ("key", "error"),
    [
        (True, TypeError),
        (np.True_, TypeError),
        ([0.5], TypeError),
        (np.array([0.5]), TypeError),
        ([2], IndexError),
        ([True], IndexError),
        (1.0, TypeError),
        (slice("a"), TypeError),
        (slice(None, None, 0), ValueError),
        (2**80, IndexError),
        ((None,) * 70, IndexError),
    ],
)
def test_wrong_indices_are_refused(key, error):
    with pytest.raises(error):
        dlferry.zeros((2, 3))[key]


def test_numpy_integers_are_indices_and_extents():
    t = dlferry.zeros(np.array([2, 3]))
    assert t[np.int64(1), np.uint8(1) :].shape == (2,)
    assert t.reshape(np.int32(6)).shape == t.reshape(np.array(6)).shape == (6,)
