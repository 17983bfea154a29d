"""What ONNX models ask of a plan, compared with the onnx package, and the threads that run them."""

import numpy as np
import onnx.parser
import pytest
from onnx import TensorProto, helper, numpy_helper

import dlferry
from servers import PATIENCE, finish, python, valkey

if "remote" not in dlferry._native.FEATURES:
    pytest.skip("dlferry was built without the remote feature", allow_module_level=True)

AFFINE = """affine (int64 a, int64 x, int64 b) => (int64 y) <int64 a = {2}, int64 b = {1}> {
    scaled = Div(x, a)
    y = Add(scaled, b)
}"""


def parse(graph, ir_version=8, opset=17):
    return onnx.parser.parse_model(
        f'<ir_version: {ir_version}, opset_import: ["": {opset}]>{graph}'
    )


def load(model):
    return dlferry.Plan.load(model.SerializeToString())


@pytest.fixture(params=["run", "in-process", "valkey"])
def call(request, tmp_path):
    """Calls a plan on numbers, here or through a pointer that has only the stored signature."""

    def here(plan, *inputs, **named):
        named = {name: np.array(value) for name, value in named.items()}
        return plan(*map(np.array, inputs), **named).tolist()

    def there(plan, *inputs, **named):
        sent = alice.send(plan)
        inputs = [alice.send(np.array(value)) for value in inputs]
        named = {name: alice.send(np.array(value)) for name, value in named.items()}
        return alice.pointer(sent.id)(*inputs, **named).get(PATIENCE).tolist()

    if request.param == "valkey":
        with (
            valkey(tmp_path) as (url, _, _),
            dlferry.Location("alice", url) as alice,
            dlferry.Worker(alice),
        ):
            yield there
    else:
        with dlferry.Location("optional") as alice:
            yield here if request.param == "run" else there


def test_state_that_is_listed_as_an_input_can_be_overridden(call):
    plan = load(parse(AFFINE))
    assert str(plan.signature) == "affine(x: int64[]) -> (y: int64[])"
    assert [port.name for port in plan.signature.optional_inputs] == ["a", "b"]
    assert [call(plan, 12), call(plan, 12, 3), call(plan, 12, 3, 10)] == [7, 5, 14]
    assert [call(plan, 12, b=10), call(plan, a=4, x=12), call(plan, 12)] == [16, 4, 7]
    with pytest.raises((ValueError, RuntimeError), match="division by zero"):
        call(plan, 12, 0)
    with pytest.raises(ValueError, match=r"inputs\[2\] is float64\[\], but the plan takes b"):
        call(plan, 12, b=1.0)
    with pytest.raises(TypeError, match="at most 3"):
        call(plan, 1, 2, 3, 4)
    with pytest.raises(TypeError, match='"x" is missing'):
        call(plan, b=1)


def test_such_state_is_constant_in_the_first_versions_of_the_format():
    plan = load(parse(AFFINE, ir_version=3, opset=8))
    assert plan.signature.optional_inputs == ()
    assert plan(np.array(12)).tolist() == 7


def test_a_model_may_list_more_state_than_a_call_can_give():
    model = parse(AFFINE)
    for index in range(1100):
        model.graph.initializer.append(numpy_helper.from_array(np.array(0), f"w{index}"))
        model.graph.input.append(helper.make_tensor_value_info(f"w{index}", TensorProto.INT64, []))
    assert len(load(model).signature.optional_inputs) == 1023


@pytest.mark.parametrize("length", [None, "0"])
def test_external_weights_need_no_length(tmp_path, length):
    model = parse(
        """sum (float[3] x) => (float[3] y) <float[3] a = {0, 0, 0}, float[3] b = {0, 0, 0}> {
            c = Cast<to = 1>(packed)
            y = Sum(x, a, b, c)
        }""",
        ir_version=13,
        opset=25,
    )
    model.graph.initializer.add(name="packed", data_type=TensorProto.INT2, dims=[3])
    for weights, offset in zip(model.graph.initializer, [0, 13, 12], strict=True):
        weights.ClearField("float_data")
        weights.data_location = TensorProto.EXTERNAL
        entries = {"location": "weights", "offset": str(offset), "length": length}
        for key, value in entries.items():
            if value:
                weights.external_data.add(key=key, value=value)
    path = tmp_path / "model.onnx"
    path.write_bytes(model.SerializeToString())
    a, b = np.array([[1, 2, 3], [10, 20, 30]], "f4")
    weights = a.tobytes() + bytes([0b10_11_01]) + b.tobytes()
    (tmp_path / "weights").write_bytes(weights + b"what another model keeps")
    assert dlferry.Plan.load(path)(np.zeros(3, "f4")).tolist() == [12, 21, 31]
    (tmp_path / "weights").write_bytes(weights[:-1])
    with pytest.raises(ValueError, match="ends early"):
        dlferry.Plan.load(path)


def cast(source, target):
    ports = [[helper.make_tensor_value_info(*port, [4])] for port in (("x", source), ("y", target))]
    graph = helper.make_graph([helper.make_node("Cast", ["x"], ["y"], to=target)], "cast", *ports)
    return load(
        helper.make_model(graph, ir_version=13, opset_imports=[helper.make_opsetid("", 25)])
    )


@pytest.mark.parametrize(
    ("code", "values"),
    [
        (TensorProto.FLOAT8E8M0, [0.25, 1, 2, 1024]),
        (TensorProto.UINT2, [3, 0, 2, 1]),
        (TensorProto.INT2, [-2, 1, -1, 0]),
    ],
)
def test_the_newer_element_types_go_in_and_come_out(code, values):
    narrow = cast(TensorProto.FLOAT, code)(np.array(values, "f4"))
    assert str(narrow.dtype) == helper.tensor_dtype_to_np_dtype(code).name
    assert narrow.tolist() == values
    assert cast(code, TensorProto.FLOAT)(narrow).tolist() == values


@pytest.mark.parametrize("code", [TensorProto.FLOAT6E2M3, TensorProto.FLOAT6E3M2])
def test_a_plan_may_hold_a_type_that_the_runtime_lacks(code):
    plan = cast(TensorProto.FLOAT, code)
    assert str(plan.signature.outputs[0].dtype) == helper.tensor_dtype_to_np_dtype(code).name
    with pytest.raises(ValueError, match="ONNX Runtime"):
        plan(np.zeros(4, "f4"))


PLANS = """
import os, sys
import dlferry
def threads():
    return len(os.listdir("/proc/self/task"))
def run_plans(count):
    x = dlferry.zeros((256, 256))
    trace = dlferry.plan(inputs=[("float32", (256, 256))])
    plans = [trace(lambda x: x @ x + 1) for _ in range(count)]
    assert all(plan(x)[255, 255].tolist() == 1 for plan in plans)
    return plans
def in_child(work):
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0
    else:
        work()
        sys.exit()
if True:"""


@pytest.mark.linux("fork and /proc")
def test_plans_share_their_threads_and_a_forked_child_has_its_own():
    script = """
        def share():
            first, before = run_plans(1), threads()
            others = run_plans(20)
            assert threads() == before
        dlferry.remote.load_runtime()
        in_child(share)
        share()
        in_child(lambda: run_plans(2))
    """
    with python("import warnings; warnings.simplefilter('ignore')" + PLANS + script) as process:
        assert finish(process) == ""


@pytest.mark.frameworks
def test_mean_pooling_is_added_to_a_loaded_model(download):
    model = dlferry.Plan.load(download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))

    def pool(hidden, mask):
        weights = mask[..., None].astype("float32")
        mean = (hidden * weights).sum(axis=1) / weights.sum(axis=1)
        return mean / np.linalg.norm(mean, axis=1, keepdims=True)

    @dlferry.plan(inputs=[("int64", ("batch", "tokens"))] * 2)
    def embed(ids, mask):
        return pool(model(ids, attention_mask=mask, token_type_ids=np.zeros_like(ids)), mask)

    assert embed.signature.outputs[0].shape == ("batch", 384)
    ids = np.array([[101, 7592, 2088, 999, 102], [101, 4937, 102, 0, 0]])
    mask = np.sign(ids)
    apart = pool(np.from_dlpack(model(ids, mask, np.zeros_like(ids))), mask)
    np.testing.assert_allclose(np.from_dlpack(embed(ids, mask)), apart, atol=1e-5)


def test_optional_inputs_may_be_left_out_in_a_trace():
    affine = load(parse(AFFINE))
    plan = dlferry.plan(inputs=[("int64", ())])(
        lambda x: (affine(x), affine(x, 3), affine(x, b=x), affine(24, a=x))
    )
    assert [y.tolist() for y in plan(12)] == [7, 5, 18, 3]


def changed_operators(opset):
    """A model of the operators whose form has changed, as that operator set writes them."""

    def node(kind, outputs, since, source="x", fixed=None, **settings):
        """The settings are attributes before the set `since`, and inputs from then on."""
        if opset < since:
            return [helper.make_node(kind, [source], outputs, **settings, **(fixed or {}))]
        names, nodes = [f"{outputs[0]}_{key}" for key in settings], []
        for name, value in zip(names, settings.values(), strict=True):
            value = np.array([value] if isinstance(value, int) else value)
            tensor = numpy_helper.from_array(value.astype("int64" if value.ndim else "float32"))
            nodes.append(helper.make_node("Constant", [], [name], value=tensor))
        return [*nodes, helper.make_node(kind, [source, *names], outputs, **(fixed or {}))]

    def port(name, rank=3):
        code = TensorProto.INT64 if name == "where" else TensorProto.FLOAT
        return helper.make_tensor_value_info(name, code, [None] * rank)

    def branch(name, nodes):
        return helper.make_graph(nodes, name, [], [port(name)])

    halves = {"axis": 2} | ({"num_outputs": 2} if opset >= 18 else {})
    true = numpy_helper.from_array(np.array(True))
    inner = node("Clip", ["inner"], 11, min=0.0) + node("Softmax", ["yes"], 99, "inner", axis=1)
    branches = {
        "then_branch": branch("yes", inner),
        "else_branch": branch("no", node("ReduceSum", ["no"], 13, axes=[1])),
    }
    nodes = [
        *node("Slice", ["slice"], 10, starts=[1, 0], ends=[3, -1], axes=[1, 2]),
        *node("Clip", ["clip"], 11, min=-0.5, max=0.25),
        *node("Pad", ["pad"], 11, pads=[0, 1, 0, 0, 0, 2], value=1.5),
        *node("Pad", ["mirror"], 11, fixed={"mode": "reflect"}, pads=[0, 1, 0, 0, 0, 2]),
        *node("TopK", ["top", "where"], 10, k=2),
        *node("Unsqueeze", ["wide"], 13, axes=[0, 3]),
        *node("Squeeze", ["squeeze"], 13, "wide", axes=[0, 3]),
        *node("Split", ["one", "two"], 13, fixed={"axis": 1}, split=[1, 2]),
        *node("Split", ["left", "right"], 0, fixed=halves),
        *node("Softmax", ["softmax"], 99, axis=1),
        *node("LogSoftmax", ["log_softmax"], 99),
        *node("ReduceMean", ["mean"], 18, axes=[0, 2]),
        *node("ReduceMean", ["whole"], 18),
        *node("ReduceSum", ["sum"], 13, axes=[1]),
        *node("Dropout", ["dropout"], 12, ratio=0.5),
        helper.make_node("Constant", [], ["true"], value=true),
        helper.make_node("If", ["true"], ["chosen"], **branches),
    ]
    made = [name for each in nodes if each.op_type != "Constant" for name in each.output]
    outputs = [port(name, 5 if name == "wide" else 3) for name in made]
    graph = helper.make_graph(nodes, "changed", [port("x")], outputs)
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)])
    onnx.checker.check_model(model, full_check=True)
    return load(model)


@pytest.mark.parametrize("opsets", [[9], [10], [11], [13], [17], [21], [25], [9, 23, 12]], ids=str)
def test_a_model_of_any_operator_set_gives_in_a_trace_what_it_gives_alone(opsets):
    models = [changed_operators(opset) for opset in opsets]
    x = np.random.default_rng(0).normal(size=(2, 3, 4)).astype("float32")
    plan = dlferry.plan(inputs=[("float32", ("batch", 3, 4))])(
        lambda x: [y[::-1] for model in models for y in model(x - x.max())]
    )
    alone = [np.from_dlpack(y)[::-1] for model in models for y in model(x - x.max())]
    for got, wanted in zip(plan(x), alone, strict=True):
        np.testing.assert_allclose(np.from_dlpack(got), wanted, rtol=1e-5, strict=True)
