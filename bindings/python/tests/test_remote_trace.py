"""A traced plan gives what NumPy gives for the same function, or the trace raises."""

import itertools
import math
import warnings

import numpy as np
import pytest

import dlferry

if "remote" not in dlferry._native.FEATURES:
    pytest.skip("dlferry was built without the remote feature", allow_module_level=True)

INTEGERS = ["int8", "int32", "int64", "uint8", "uint32"]
FLOATS = ["float16", "float32", "float64"]
DTYPES = ["bool", *INTEGERS, *FLOATS]
TOLERANCE = {"float16": 2e-3, "float32": 2e-6, "float64": 1e-13}


def edges(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if dtype in FLOATS:
        return np.array([0, 1, -1, 0.1, 2.5, -7, 30, np.inf, -np.inf, np.nan], dtype)
    info = np.iinfo(dtype)
    return np.array([0, 1, 2, 7, info.max, info.min] + ([-1, -7] if info.min else []), dtype)


def sample(shape, dtype="float32"):
    values = np.random.default_rng(0).uniform(-9, 9, shape)
    if dtype in INTEGERS:
        values = values.astype("int64")
    return values > 0 if dtype == "bool" else values.astype(dtype)


def trace(function, *arrays, dynamic=False):
    inputs = [
        (a.dtype, [f"d{i}{axis}" for axis in range(a.ndim)] if dynamic else a.shape)
        for i, a in enumerate(arrays)
    ]
    return dlferry.plan(inputs=inputs)(function)


def check(function, *arrays, dynamic=False, reference=None, atol=0.0):
    with np.errstate(all="ignore"):
        expected = (reference or function)(*arrays)
    plan = trace(function, *arrays, dynamic=dynamic)
    results = plan(*arrays)
    if not isinstance(expected, tuple | list):
        expected, results = [expected], [results]
    for port, got, wanted in zip(plan.signature.outputs, results, expected, strict=True):
        got, wanted = np.from_dlpack(got), np.asarray(wanted)
        label = f"{port} of {plan.signature}"
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), label
        assert port.dtype == dlferry.DType(wanted.dtype), label
        for declared, extent in zip(port.shape, wanted.shape, strict=True):
            assert declared == extent or (dynamic and not isinstance(declared, int)), label
        if wanted.dtype.kind == "f":
            rtol = TOLERANCE[wanted.dtype.name]
            np.testing.assert_allclose(got, wanted, rtol=rtol, atol=atol * rtol, err_msg=label)
        else:
            np.testing.assert_array_equal(got, wanted, err_msg=label)


@pytest.mark.parametrize("first", DTYPES)
@pytest.mark.parametrize("second", DTYPES)
def test_operators_promote_and_compute_as_numpy_does(first, second):
    def everything(a, b):
        results = [a + b, a * b, a / b, a // b, a % b, np.maximum(a, b), np.minimum(a, b)]
        results += [a == b, a != b, a < b, a <= b, a > b, a >= b, np.logical_xor(a, b)]
        results.append(np.where(a > 0, a, b))
        if first != "bool" or second != "bool":
            results.append(a - b)
        if first not in FLOATS and second not in FLOATS:
            results += [a & b, a | b, a ^ b]
        return results

    check(everything, edges(first)[:, None], edges(second))


def test_every_pair_of_dtypes_promotes_as_in_numpy():
    names = [*DTYPES, "int16", "uint16", "uint64"]
    for first, second in itertools.product(names, names):
        plan = dlferry.plan(inputs=[(first, ()), (second, ())])(lambda a, b: a + b)
        assert plan.signature.outputs[0].dtype.name == np.result_type(first, second).name


@pytest.mark.parametrize("dtype", DTYPES)
def test_python_numbers_adapt_and_numpy_scalars_do_not(dtype):
    def everything(x):
        results = [x + 1, 3 - x, x * 0.1, 2 / x, x / 1000, x // 2, 7 % x, x * True, x**1.5]
        results += [x > 300, x == -1, x <= 0.1, x + np.float64(0.1), np.int16(3) * x]
        return [*results, np.where(x > 0, 1, 0.5), np.clip(x, 1, 5), np.ones_like(x)]

    check(everything, edges(dtype))


@pytest.mark.parametrize("dtype", [*INTEGERS, *FLOATS])
def test_functions_of_one_array(dtype):
    exact = [np.negative, np.positive, abs, np.sign, np.square, np.floor, np.ceil, np.isnan]
    exact += [np.isinf, np.isfinite, np.logical_not, lambda x: x**3, lambda x: x**0]
    check(lambda x: [function(x) for function in exact], edges(dtype))
    smooth = [np.sqrt, np.exp, np.log, np.sin, np.cos, np.tanh, np.rint]
    x = edges(dtype) if dtype in FLOATS else np.array([0, 1, 2, 7], dtype)
    check(lambda x: [function(x) for function in smooth], x, atol=1)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("dtype", DTYPES)
def test_reductions(dtype, dynamic):
    def everything(x):
        results = [x.argmax(), np.argmin(x, axis=1), x.argmax(-1, keepdims=True), x.std(0, ddof=1)]
        for function in (np.sum, np.mean, np.max, np.min, np.any, np.all, np.var):
            results += [function(x), function(x, axis=(0, -1), keepdims=True), function(x, ())]
        return results

    check(everything, sample((2, 3, 4), dtype), dynamic=dynamic, atol=10)


@pytest.mark.parametrize("dtype", FLOATS)
def test_reductions_see_nan_and_infinity(dtype):
    x = np.array(
        [[1, np.nan, 3], [np.nan, 2, np.nan], [4, 5, 6], [-np.inf] * 3, [np.inf] * 3], dtype
    )
    functions = (np.max, np.min, np.argmax, np.argmin, np.sum, np.prod, np.any)
    check(lambda x: [f(x, axis=axis) for f in functions for axis in (0, 1, None)], x)


def test_sums_keep_every_digit():
    big = np.array([[2**62 + 1, -3, 2**53 + 1], [2**63 - 1, 2**63 - 1, -5]])
    check(lambda x: (x.sum(1), x.sum(), x.max(1), x.min(0), x.argmax(), x @ x.T), big)
    check(lambda x: (x.sum(), x.mean()), np.full(1_000_000, 0.1, "float32"))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_empty_axes_reduce_as_in_numpy():
    x = np.zeros((0, 3), "float32")
    functions = (np.sum, np.mean, np.prod, np.any, np.all)
    check(lambda x: [*(f(x, 0) for f in functions), x.max(1), x.T @ x, x[::-1]], x, dynamic=True)
    check(lambda x: (x.T @ x[:, 0], x[:, 0] @ x, x.reshape(3, 0)), x, dynamic=True)
    with pytest.raises(ValueError, match="out of data bounds"):
        trace(lambda x: x.max(0), x, dynamic=True)(x)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "shapes",
    [((3,), (3,)), ((2, 3), (3,)), ((3,), (5, 3, 2)), ((4, 1, 2, 3), (5, 3, 2))],
    ids=str,
)
def test_matrix_products(dtype, shapes):
    check(lambda a, b: a @ b, *(sample(shape, dtype) for shape in shapes), atol=100)


@pytest.mark.parametrize("dynamic", [False, True])
def test_rearranging(dynamic):
    def everything(x):
        return (
            x.reshape(-1, 4),
            x.reshape((x.shape[0], -1)),
            x.reshape(x.shape[0] * x.shape[1], x.shape[2]),
            np.reshape(x, x.shape[::-1]),
            x.flatten(),
            x.T,
            x.mT,
            x.transpose(1, -1, 0),
            np.expand_dims(x, (0, -1)).squeeze(0),
            x[1, ..., None, -1],
            x[:, np.array([[2, 0], [-1, 1]])],
            x[np.int64(1)],
            x.take(5),
            np.concatenate([x, x.astype("int32")], axis=-1),
            np.stack([x, -x], 1),
            x / x.shape[0] ** 0.5 + x.size,
            x[0, 0, 0].reshape(()),
            x.astype("float16").astype("float32"),
            x.astype("int32").astype("float32"),
        )

    check(everything, sample((2, 3, 4)), dynamic=dynamic)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("step", [None, 2, -1, -3])
def test_slices(step, dynamic):
    bounds = [None, -9, -5, -2, 0, 3, 5, 9]
    cuts = [slice(start, stop, step) for start in bounds for stop in bounds]
    check(lambda x: [x[cut] for cut in cuts], np.arange(5), dynamic=dynamic)


def softmax(x, axis):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


ACTIVATIONS = {
    "relu": (lambda x: x.relu(), lambda x: np.maximum(x, 0)),
    "leaky_relu": (lambda x: x.leaky_relu(0.2), lambda x: np.where(x < 0, 0.2 * x, x)),
    "elu": (lambda x: x.elu(), lambda x: np.where(x < 0, np.expm1(x), x)),
    "sigmoid": (lambda x: x.sigmoid(), lambda x: np.exp(-np.logaddexp(0, -x))),
    "silu": (lambda x: x.silu(), lambda x: x / (1 + np.exp(-x))),
    "softplus": (lambda x: x.softplus(), lambda x: np.logaddexp(0, x)),
    "tanh": (lambda x: x.tanh(), np.tanh),
    "softmax": (lambda x: x.softmax(0), lambda x: softmax(x, 0)),
    "log_softmax": (lambda x: x.log_softmax(), lambda x: np.log(softmax(x, -1))),
    "gelu_tanh": (
        lambda x: x.gelu("tanh"),
        lambda x: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
    ),
}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations(name, dtype):
    traced, formula = ACTIVATIONS[name]
    x = np.array([[-200, -20, -1.5, 0], [0.25, 3, 20, 200]], dtype)
    check(traced, x, reference=lambda x: formula(x.astype("float64")).astype(dtype), atol=1)


def test_exact_gelu():
    formula = np.vectorize(lambda x: x / 2 * (1 + math.erf(x / math.sqrt(2))), otypes=["float32"])
    check(lambda x: x.gelu(), sample(50), reference=formula, atol=1)


def test_a_plan_has_named_inputs_outputs_state_and_dynamic_axes():
    weights = sample((3, 2))

    @dlferry.plan(
        inputs=[("float32", ("batch", 3)), (np.float32, ())], state={"w": weights}, tags=["model"]
    )
    def layer(x, scale, state):
        scores = x @ state["w"] * scale
        return {"scores": scores, "best": scores.argmax(1), "same": x, "rows": x.shape[0]}

    original = weights.copy()
    weights[:] = 0
    assert layer.tags == ("model",)
    assert str(layer.signature) == (
        "layer(x: float32[batch, 3], scale: float32[]) -> "
        "(scores: float32[batch, 2], best: int64[batch], same: float32[batch, 3], rows: int64[])"
    )
    for rows in (0, 1, 7):
        x = sample((rows, 3))
        scores, best, same, count = map(np.from_dlpack, layer(x, scale=np.float32(2)))
        np.testing.assert_allclose(scores, x @ original * 2, rtol=1e-5)
        assert best.tolist() == (x @ original).argmax(1).tolist()
        assert (same.tolist(), count) == (x.tolist(), rows)


def add_in_place(x):
    x += 1
    return x


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: x if x.sum() > 0 else -x, TypeError, "cannot decide an if"),
        (lambda x: x if x.shape[0] == 1 else -x, TypeError, "cannot decide an if"),
        (lambda x: max(x.sum(), 0), TypeError, "cannot decide an if"),
        (lambda x: float(x.sum()), TypeError, "cannot become a number"),
        (lambda x: np.asarray(x), TypeError, "cannot become a number or an array"),
        (lambda x: list(x), TypeError, "no fixed length"),
        (add_in_place, TypeError, "in place"),
        (lambda x: x[x > 0], TypeError, "for a mask"),
        (lambda x: x[0, 3], IndexError, "index 3 is out of bounds"),
        (lambda x: x[0, 0, 0], IndexError, "too many indices"),
        (lambda x: x + np.ones(4), ValueError, "do not broadcast"),
        (lambda x: x @ np.ones((4, 2)), ValueError, "do not fit a matrix product"),
        (lambda x: x[0].reshape(2, -1), ValueError, "cannot be reshaped"),
        (lambda x: x.sum(2), ValueError, "axis 2 is out of bounds"),
        (lambda x: x.squeeze(), ValueError, "needs an axis"),
        (lambda x: x.astype("uint8") + 300, OverflowError, "out of bounds for uint8"),
        (lambda x: x.astype("int32") ** -1, TypeError, "power of an integer"),
        (lambda x: x.astype("uint64") > 1, TypeError, "uint64"),
        (lambda x: x.astype("bfloat16") * 2, TypeError, "cannot compute in bfloat16"),
        (lambda x: x & x, TypeError, "booleans and integers"),
        (lambda x: x + "1", TypeError, "not str"),
        (lambda x: np.sort(x), TypeError, "cannot trace numpy.sort"),
        (lambda x: np.arctan(x), TypeError, "cannot trace numpy.arctan"),
        (lambda x: np.add(x, 1, dtype="int8"), TypeError, "with dtype="),
        (lambda x: None, TypeError, "returned None"),
        (lambda x, y: x, TypeError, r"is given 1 input"),
    ],
)
def test_what_a_plan_cannot_mean_is_refused(function, error, message):
    with pytest.raises(error, match=message):
        dlferry.plan(inputs=[("float32", ("batch", 3))])(function)


def test_a_value_cannot_cross_into_another_trace():
    kept = []
    trace(lambda x: kept.append(x) or x, sample(2))
    with pytest.raises(ValueError, match="another plan"):
        trace(lambda x: x + kept[0], sample(2))


@pytest.mark.parametrize("dtype", FLOATS)
def test_log1p_is_accurate_near_zero(dtype):
    small = np.array([1e-30, 1e-17, 3e-16, -1e-9, 1e-7, 1e-4, -0.999, np.finfo(dtype).max], dtype)
    check(lambda x: np.log1p(x), np.concatenate([small, edges(dtype)]))


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("dtype", DTYPES)
def test_running_sums_and_norms(dtype, dynamic):
    def everything(x):
        norm = np.linalg.norm
        results = [x.cumsum(), np.cumsum(x, 1), x.cumsum(axis=-1), x[0, 0, 0].cumsum(), np.log1p(x)]
        results += [norm(x), norm(x, keepdims=True), norm(x[0], "fro"), norm(x[0, 0], 1)]
        results += [norm(x, axis=(2, 0), keepdims=True), x[:, :0].cumsum(1), norm(x[:0], axis=0)]
        return results + [norm(x, order, 1) for order in (None, 0, 1, 2, 3, -1, np.inf, -np.inf)]

    check(everything, sample((2, 3, 4), dtype), dynamic=dynamic, atol=20)


def test_running_sums_keep_every_digit():
    check(lambda x: (x.cumsum(), x.astype("uint64").cumsum()), np.array([2**62 + 1, 2**63 - 1, -3]))


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "float64"])
def test_indexing_by_several_arrays(dtype, dynamic):
    def everything(x, i, j):
        results = [x[i, j], x[:, i, j], x[i, :, j], x[..., i, j], x[1:, i, ::-1, j], x[i, j, j, i]]
        results += [x[0, j], x[0, :, j], x[:, i, -1], x[:, i, None, j], x[None, i, j]]
        return [*results, x[:, i, ..., j, :], x[j, np.array([0, 1, 1])], x[i[:0], j], x[i, j, :0]]

    i, j = np.array([[1], [-2]]), np.array([0, -1, 1], "int8")
    check(everything, sample((2, 3, 4, 5), dtype), i, j, dynamic=dynamic)


@pytest.mark.parametrize("dynamic", [False, True])
def test_taking_along_an_axis(dynamic):
    def everything(x, i):
        along = np.take_along_axis
        results = [along(x, i, 1), along(x, i[:1], -1), along(x[:1], i, 1), along(x, i[0], None)]
        results += [along(x, x.argmax(0, keepdims=True), axis=0), along(x[:0], i[:0], 1)]
        return [*results, along(sample((2, 3)), i, 1), along(x, i[:, :0], 1)]

    check(everything, sample((2, 3)), np.array([[2, 0, -1, 1], [1, 1, 0, -3]]), dynamic=dynamic)


def test_an_index_out_of_bounds_fails_the_run():
    x, i = sample((2, 3)), np.array([0, 3])
    with pytest.raises(ValueError, match="index"):
        trace(lambda x, i: x[i * 0, i], x, i)(x, i)


@pytest.mark.parametrize("dtype", [*FLOATS, "int8"])
def test_draws_have_their_distribution_and_differ_on_each_call(dtype):
    @dlferry.plan(inputs=[(dtype, ("rows", 2))])
    def draw(x):
        sized = x.random_normal(x[:, :1] + 3, 2, size=(x.shape[0], 2))
        return x.random_uniform(-1, 3), sized, x.random_normal(), x.random_normal()

    wanted = dtype if dtype in FLOATS else "float64"
    assert {(port.dtype.name, port.shape) for port in draw.signature.outputs} == {
        (wanted, ("rows", 2))
    }
    x = np.zeros((20_000, 2), dtype)
    uniform, normal, first, second = (np.from_dlpack(y).astype("float64") for y in draw(x))
    assert -1 <= uniform.min() < -0.99 < 2.99 < uniform.max() <= 3
    moments = [uniform.mean(), normal.mean(), normal.std(), first.std(), (first * second).mean()]
    np.testing.assert_allclose(moments, [1, 3, 2, 1, 0], atol=0.1)
    assert draw(x[:0])[1].shape == (0, 2)


def test_a_draw_of_a_fixed_shape_is_not_folded():
    plan = dlferry.plan(inputs=[("float32", ())])(lambda x: x.random_uniform(size=8))
    again = dlferry.Plan.load(bytes(plan))
    assert len({tuple(each(0).tolist()) for each in (plan, plan, again)}) == 3


def test_a_draw_from_numpy_gives_a_warning():
    generator = np.random.default_rng(0)
    for function in (lambda x: x + np.random.rand(), lambda x: x + generator.normal(size=2)):
        with pytest.warns(RuntimeWarning, match="as a constant") as caught:
            trace(function, sample(2))
        assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        trace(lambda x: x.random_normal() if generator else x, sample(2))


@dlferry.plan(inputs=[("float32", ("n", 3)), ("float32", ("n",)), ("int32", ())])
def scaled(x, by, shift):
    return x * by[:, None], x[1:].astype("int32") + shift


def test_a_plan_in_a_trace_is_taken_in_and_keeps_named_axes():
    def twice(x):
        first, _ = scaled(x, x[:, 0], 2)
        return (*scaled(first, shift=x.shape[0], by=x[:, 1]), *scaled(x[:1], 0.5, np.int32(1)))

    def apart(x):
        first = x * x[:, :1]
        results = [first * x[:, 1:2], first[1:].astype("int32") + len(x)]
        return [*results, x[:1] / 2, np.zeros((0, 3), "int32")]

    check(twice, sample((4, 3)), dynamic=True, reference=apart)
    plan = dlferry.plan(inputs=[("float32", ("batch", 3))])(twice)
    assert [port.shape for port in plan.signature.outputs[:2]] == [("batch", 3), (None, 3)]


def test_a_dynamic_axis_for_a_fixed_one_is_checked_when_the_plan_runs():
    plan = trace(lambda x: scaled(x, x[:, 0], 0), sample((2, 3)), dynamic=True)
    with pytest.raises(ValueError, match="Reshape"):
        plan(sample((2, 4)))


def undeclared(*port):
    builder = dlferry.PlanBuilder("vague").input("x", "float32", [2, 3])
    return builder.op("Neg", ["x"], ["y"]).output("y", *port).build()


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: scaled(x > 0, x[:, 0], 0), ValueError, r"is bool\[2, 3\], but the plan takes x"),
        (lambda x: scaled(x, x, 0), ValueError, r"inputs\[1\] is float32\[2, 3\]"),
        (lambda x: scaled(x.T, x[0], 0), ValueError, r"inputs\[0\] is float32\[3, 2\]"),
        (lambda x: scaled(x, x[0], 0), ValueError, "n is already 2"),
        (lambda x: scaled(x, x[:, 0], 0.5), ValueError, "0.5 does not fit"),
        (lambda x: scaled(x), TypeError, "missing"),
        (lambda x: undeclared()(x), TypeError, "the dtype of its output 'y'"),
        (lambda x: undeclared("float32")(x), TypeError, "the rank of its output 'y'"),
        (lambda x: x[np.arange(2), np.arange(3)], IndexError, "do not broadcast"),
        (lambda x: x[np.arange(2), 3], IndexError, "index 3 is out of bounds"),
        (lambda x: x[np.arange(2), x[0] > 0], TypeError, "for a mask"),
        (lambda x: np.take_along_axis(x, np.arange(2), 0), ValueError, "differ in rank"),
        (lambda x: np.linalg.norm(x, 2), TypeError, "only the Frobenius norm"),
        (lambda x: np.linalg.norm(x[0], "fro"), ValueError, "no norm of a vector"),
        (lambda x: x[0].random_normal(x), ValueError, "but the draw has"),
        (lambda x: x.random_normal(0, -1), ValueError, "scale is -1"),
        (lambda x: x.random_uniform(size=-1), ValueError, "at least 0"),
    ],
)
def test_calls_indices_norms_and_draws_that_do_not_fit_are_refused(function, error, message):
    with pytest.raises(error, match=message):
        trace(function, sample((2, 3)))
