"""What the tests of the datasets and of the ops share."""

import time

import numpy as np
import tensorflow as tf

import dlferry

DTYPES = [
    *["bool", "float16", "bfloat16", "float32", "float64", "complex64", "complex128"],
    *[f"{sign}int{bits}" for sign in ("", "u") for bits in (2, 4, 8, 16, 32, 64)],
    *["float8_e4m3fn", "float8_e4m3fnuz", "float8_e4m3b11fnuz", "float8_e5m2", "float8_e5m2fnuz"],
    "float4_e2m1fn",
]

# Above the size up to which a copy-on-write get copies.
LARGE = np.arange(256 * 256, dtype="float32").reshape(256, 256)


def sample(shape, dtype):
    values = np.arange(np.prod(shape, dtype=int)) % 3 - (not dtype.startswith("u"))
    return values.astype("float32").astype(tf.as_dtype(dtype).as_numpy_dtype).reshape(shape)


def assert_same(actual, expected):
    actual = np.asarray(actual)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


def put_changeable(store, key, count):
    """Puts zeros, and returns an array over the stored bytes. A write to it shows in views only."""
    with store.create(key, (count,), "float32") as tensor:
        array = dlferry.to_numpy(tensor)
        array[:] = 0
    return array


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def _variable(update):
    def run(fetch):
        variable = tf.Variable(fetch())
        update(variable)
        return variable.read_value()

    return run


def _assigned(fetch):
    variable = tf.Variable(tf.zeros_like(LARGE))
    tf.function(lambda: variable.assign(fetch()), autograph=False)()
    return variable.assign_add(LARGE).read_value()


def _graph(compute):
    return lambda fetch: tf.function(lambda: compute(fetch()), autograph=False)()


def _lone_slice(fetch):
    variable = tf.Variable(fetch()[:128])
    return variable.assign_add(LARGE[:128]).read_value()


_ROW = np.full((1, 256), -1, "float32")
FIRST_ROW_REPLACED = np.concatenate([_ROW, LARGE[1:]])
_SLICES = tf.IndexedSlices(_ROW, [0])

# Code that computes into its input when it can. Each takes a function that fetches LARGE, and is
# paired with its result.
WRITERS = {
    "elementwise": (_graph(lambda x: tf.nn.relu(-x + 1)), np.maximum(1 - LARGE, 0)),
    "reshaped": (_graph(lambda x: -tf.reshape(x, [-1])), -LARGE.ravel()),
    "sliced": (_graph(lambda x: -x[:128]), -LARGE[:128]),
    "split": (_graph(lambda x: -tf.split(x, 2)[1]), -LARGE[128:]),
    "scattered": (
        _graph(lambda x: tf.tensor_scatter_nd_update(x, [[0]], _ROW)),
        FIRST_ROW_REPLACED,
    ),
    "variable added to": (_variable(lambda v: v.assign_add(LARGE)), 2 * LARGE),
    "variable scattered": (_variable(lambda v: v.scatter_update(_SLICES)), FIRST_ROW_REPLACED),
    "variable sliced": (_variable(lambda v: v[:1].assign(_ROW)), FIRST_ROW_REPLACED),
    "variable assigned": (_assigned, 2 * LARGE),
    "variable of a slice": (_lone_slice, 2 * LARGE[:128]),
}


def overwrite_first_row(tensor):
    """This raw op writes into its input, whoever owns it."""
    return tf.raw_ops.InplaceUpdate(x=tensor, i=[0], v=_ROW)
