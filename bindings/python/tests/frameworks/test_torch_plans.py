"""Plans exported from PyTorch, against PyTorch, at other batch sizes than the example's."""

import copy
import hashlib
import os
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
import torch
from torch import nn, randint, randn
from torch.nn import functional

import dlferry
from dlferry.torch import to_plan, training_step


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def run(plan, *inputs):
    results = plan(*(tensor.detach() for tensor in inputs))
    return [torch.from_dlpack(it) for it in (results if isinstance(results, tuple) else [results])]


def close(found, expected):
    torch.testing.assert_close(found, list(expected), rtol=1e-4, atol=1e-5)


def state_of(plan):
    return {tensor.name for tensor in onnx.load_from_string(bytes(plan)).graph.initializer}


def trainable(model):
    return [weight for weight in model.parameters() if weight.requires_grad]


def check_step(plan, model, loss, batch):
    value = loss(model(*batch[:-1]), batch[-1])
    gradients = torch.autograd.grad(value, trainable(model), materialize_grads=True)
    close(run(plan, *batch, *trainable(model)), [value, *gradients])


class Pair(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.unused = nn.Linear(3, 2), nn.Linear(1, 1, bias=False)
        self.seen = []

    def forward(self, left, right):
        self.seen.append(left)
        self.last = self.linear(left) * right
        return self.last


def test_a_module_keeps_its_names_and_its_batch_axis_is_dynamic_from_an_example_of_one():
    model = Pair()
    plan = to_plan(model, (randn(1, 3), randn(1, 2)), tags=["demo"])
    assert str(plan.signature) == (
        "Pair(left: float32[batch, 3], right: float32[batch, 2]) -> (output: float32[batch, 2])"
    )
    assert plan.tags == ("demo",)
    assert state_of(plan) == {"linear.weight", "linear.bias"}
    (operators,) = onnx.load_from_string(bytes(plan)).opset_import
    assert (operators.domain, operators.version) == ("", 20)
    assert model.seen == [] and not hasattr(model, "last")
    inputs = randn(5, 3), randn(5, 2)
    close(run(plan, *inputs), [model(*inputs)])


def test_a_dict_names_the_outputs_and_one_example_may_stand_for_two_inputs():
    linear = nn.Linear(3, 3)

    def both(a, weight):
        return {"add": linear(a) - weight, "same": a}

    plan = to_plan(both, [randn(2, 3)] * 2)
    assert [port.name for port in plan.signature.inputs] == ["a", "weight"]
    assert [port.name for port in plan.signature.outputs] == ["add", "same"]
    assert state_of(plan) == {"weight_", "bias"}
    inputs = randn(4, 3), randn(4, 3)
    close(run(plan, *inputs), both(*inputs).values())


@pytest.mark.parametrize("training", [True, False])
def test_a_module_is_exported_in_its_mode_quietly_and_unchanged(
    training, capfd, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.Dropout()).train(training)
    model[2].eval()
    before, modes = copy.deepcopy(model.state_dict()), [it.training for it in model.modules()]
    plan = to_plan(model, randn(2, 1, 5, 5))
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert [it.training for it in model.modules()] == modes
    assert capfd.readouterr() == ("", "") and not list(tmp_path.iterdir())
    x = randn(3, 1, 5, 5)
    close(run(plan, x), [model(x)])


def test_axes_are_fixed_by_the_model_or_chosen_by_the_caller():
    def inputs(function, **options):
        return str(to_plan(function, randn(2, 3), **options).signature).split("(")[1].split(")")[0]

    assert inputs(lambda x: x.view(6)) == "x: float32[2, 3]"
    assert inputs(lambda x: -x, dynamic=False) == "x: float32[2, 3]"
    assert inputs(lambda x: -x, dynamic={"x": {-1: "time"}}) == "x: float32[2, time]"
    with pytest.raises(ValueError, match="fixes axis 0 of x at 2"):
        inputs(lambda x: x.view(6), dynamic={"x": {0: "batch"}})


def convolutions():
    return nn.Sequential(
        nn.Conv2d(2, 4, 3, padding=1),
        nn.BatchNorm2d(4),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(3, 2, 1),
        nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2),
        nn.Conv2d(6, 4, (3, 2), (2, 3), (1, 0), (1, 2), groups=2),
        nn.AvgPool2d(3, 2, 1, ceil_mode=True),
        nn.AdaptiveAvgPool2d((3, 2)),
        nn.Flatten(),
    )


def tied_transformer():
    layer = nn.TransformerEncoderLayer(8, 2, 16, 0.0, "gelu", batch_first=True)
    model = nn.Sequential(nn.Embedding(9, 8, padding_idx=0), layer, nn.Linear(8, 9))
    model[2].weight = model[0].weight
    return model


class Recurrent(nn.LSTM):
    def forward(self, x):
        return super().forward(x)[0][:, -1]


STEPS = {
    "perceptron": (
        lambda: nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3)),
        nn.CrossEntropyLoss(torch.tensor([1.0, 2, 3]), label_smoothing=0.1),
        lambda n: (randn(n, 4), randint(3, (n,))),
    ),
    "convolutions": (
        convolutions,
        functional.cross_entropy,
        lambda n: (randn(n, 2, 12, 11), randint(24, (n,))),
    ),
    "tied transformer": (
        tied_transformer,
        lambda scores, y: functional.cross_entropy(scores.mT, y, ignore_index=1),
        lambda n: (randint(9, (n, 5)), randint(9, (n, 5))),
    ),
    "probabilities": (
        lambda: nn.Sequential(nn.Linear(4, 1), nn.Sigmoid()),
        nn.BCELoss(),
        lambda n: (randn(n, 4), torch.rand(n, 1)),
    ),
    "logits": (
        lambda: nn.Sequential(nn.Conv1d(2, 4, 3), nn.GroupNorm(2, 4), nn.SiLU(), nn.MaxPool1d(2)),
        nn.BCEWithLogitsLoss(),
        lambda n: (randn(n, 2, 6), torch.rand(n, 4, 2)),
    ),
    "recurrent": (
        lambda: Recurrent(3, 4, batch_first=True),
        nn.MSELoss(),
        lambda n: (randn(n, 2, 3), randn(n, 4)),
    ),
}


@pytest.mark.parametrize("case", STEPS)
def test_a_step_gives_the_loss_and_gradients_of_autograd(case):
    make, loss, batch = STEPS[case]
    plan = training_step(make(), loss, batch(4))
    for size in 7, 1:
        check_step(plan, make(), loss, batch(size))


@pytest.mark.parametrize("case", STEPS)
def test_trained_weights_load_into_a_plan_of_the_new_model(case):
    make, _, batch = STEPS[case]
    plan, trained, x = to_plan(make().eval(), batch(4)[0]), make().eval(), batch(7)[0]
    for weight in trained.parameters():
        weight.data += torch.randn_like(weight) / 10
    weights = {key: value for key, value in trained.state_dict().items() if key in plan.state}
    assert weights.keys() >= dict(trained.named_parameters()).keys()
    close(run(plan.with_state(weights), x), [trained(x)])


def test_a_step_refuses_the_labels_that_pytorch_refuses():
    model, loss, x = nn.Linear(4, 3), nn.CrossEntropyLoss(), randn(5, 4)
    step = training_step(model, loss, (x, randint(3, (5,))))
    check_step(step, model, loss, (x, torch.tensor([0, 1, -100, 2, 0])))
    for labels, cause in ([0, 1, -1, 2, 0], "range"), ([3] * 5, "range"), ([1], "one_batch_size"):
        with pytest.raises(ValueError, match=cause):
            run(step, x, torch.tensor(labels), *model.parameters())


def test_a_negative_index_is_refused_where_pytorch_refuses_it():
    table, rows = nn.Embedding(3, 2), randn(3, 2)
    for function in table, lambda i: rows.index_select(0, i), lambda i: rows[:, 0].gather(0, i):
        plan = to_plan(function, torch.tensor([0, 1]))
        close(run(plan, torch.tensor([2, 0, 1])), [function(torch.tensor([2, 0, 1]))])
        with pytest.raises(ValueError, match=r"[Oo]ut of"):
            run(plan, torch.tensor([0, -1]))


def test_a_step_names_its_ports_and_sees_a_penalty_in_the_loss(capfd):
    model = Pair()

    def loss(scores, y):
        return functional.mse_loss(scores, y) + model.linear.weight.square().sum()

    with torch.no_grad():
        plan = training_step(model, loss, (randn(1, 3), randn(1, 2), randn(1, 2)))
    assert str(plan.signature) == (
        "Pair_step(left: float32[batch, 3], right: float32[batch, 2], y: float32[batch, 2], "
        "weights.linear.weight: float32[2, 3], weights.linear.bias: float32[2], "
        "weights.unused.weight: float32[1, 1]) -> (loss: float32[], "
        "gradients.linear.weight: float32[2, 3], gradients.linear.bias: float32[2], "
        "gradients.unused.weight: float32[1, 1])"
    )
    assert model.seen == [] and model.linear.weight.grad is None
    assert capfd.readouterr() == ("", "")
    check_step(plan, model, loss, (randn(5, 3), randn(5, 2), randn(5, 2)))


@pytest.mark.parametrize("training", [True, False])
def test_frozen_parameters_and_running_statistics_are_state(training):
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4))
    model[0].bias.requires_grad_(False)
    model(randn(8, 3))
    before = copy.deepcopy(model.train(training).state_dict())
    plan = training_step(model, functional.mse_loss, (randn(2, 3), randn(2, 4)))
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    statistics = set() if training else {"1.running_mean", "1.running_var"}
    assert state_of(plan) & before.keys() == {"0.bias", *statistics}
    check_step(plan, model, functional.mse_loss, (randn(6, 3), randn(6, 4)))


def test_dropout_draws_anew_on_each_call_and_the_gradient_has_the_same_draws():
    model, ones = nn.Sequential(nn.Dropout(0.25), nn.PReLU(2000), nn.Dropout()), torch.ones(1, 2000)
    step = training_step(model, lambda scores, y: (scores * y).sum(), (ones, ones))
    (loss, first), (_, second) = (run(step, -ones, -ones, ones[0]) for _ in range(2))
    assert not first.equal(second)
    close([loss], [first.sum()])
    forward = to_plan(model, ones)
    (third,), (fourth,) = run(forward, ones), run(forward, ones)
    assert not third.equal(fourth)
    for kept in first, third:
        assert kept.unique().tolist() == pytest.approx([0, 8 / 3])
        assert kept.count_nonzero() / 2000 == pytest.approx(3 / 8, abs=0.07)


EXPORT = """
import torch
from torch import nn
from dlferry.torch import to_plan, training_step

def plans(seed):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(3, 4), nn.LayerNorm(4), nn.Dropout())
    forward = to_plan(model, torch.randn(2 + seed, 3))
    torch.manual_seed(seed)
    model[0].reset_parameters()
    batch = torch.randn(2 + seed, 3), torch.randint(4, (2 + seed,))
    return bytes(forward) + bytes(training_step(model, nn.CrossEntropyLoss(), batch))
"""


def test_bytes_depend_on_no_process_folder_example_or_trainable_value(tmp_path):
    exec(EXPORT, scope := {})
    here = scope["plans"](1)
    script = tmp_path / "elsewhere.py"
    script.write_text(f"{EXPORT}\nimport hashlib\nprint(hashlib.sha256(plans(2)).hexdigest())")
    folders = [str(Path(dlferry.__file__).parents[1]), *map(os.path.abspath, sys.path)]
    environment = {**os.environ, "PYTHONHASHSEED": "7", "PYTHONPATH": os.pathsep.join(folders)}
    there = subprocess.run(
        [sys.executable, script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert (there.stdout.strip(), there.stderr) == (hashlib.sha256(here).hexdigest(), "")
    assert b".py" not in here


def test_what_cannot_be_exported_is_named(capfd):
    with pytest.raises(TypeError, match=r"translation of the operator aten\._linalg_eigh"):
        to_plan(lambda x: torch.linalg.eigh(x)[0], randn(2, 3, 3))
    with pytest.raises(TypeError, match=r"aten\.avg_pool2d.* would ignore divisor_override"):
        to_plan(nn.AvgPool2d(2, divisor_override=1), randn(2, 1, 2, 2))
    attention = functional.scaled_dot_product_attention
    with pytest.raises(TypeError, match="would ignore dropout_p"):
        to_plan(lambda x: attention(x, x, x, dropout_p=0.5), randn(2, 1, 2, 2))
    with pytest.raises(TypeError, match="control flow depends on a tensor's values"):
        to_plan(lambda x: x if x.sum() > 0 else -x, randn(2))
    with pytest.raises(TypeError, match=r"the operator aten\._embedding_bag_backward"):
        training_step(nn.EmbeddingBag(9, 4), nn.MSELoss(), (randint(9, (2, 3)), randn(2, 4)))
    assert capfd.readouterr() == ("", "")


def test_mistakes_are_named():
    model, batch = nn.Linear(3, 3), (randn(2, 3), randn(2, 3))
    weight = model.weight
    with pytest.raises(TypeError, match=r"example_inputs\[1\] is a int"):
        to_plan(torch.add, (batch[0], 1))
    with pytest.raises(ValueError, match="names the input 'z'"):
        to_plan(model, batch[0], dynamic={"z": {0: "batch"}})
    with pytest.raises(ValueError, match="'x' names both an input and an output"):
        to_plan(lambda x: {"x": -x}, batch[0])
    with pytest.raises(ValueError, match=r"expected \(\*inputs, target\)"):
        training_step(model, nn.MSELoss(), batch[:1])
    with pytest.raises(TypeError, match="the loss has rank 2"):
        training_step(model, nn.MSELoss(reduction="none"), batch)
    with pytest.raises(ValueError, match="fixes axis 0 of x at 2"):
        training_step(model, lambda scores, y: scores.view(6).sum(), batch)
    with pytest.raises(TypeError, match="parameter weight is used through a reference"):
        training_step(model, lambda scores, y: scores.sum() + weight.square().sum(), batch)


def test_a_missing_exporter_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(ModuleNotFoundError, match="pip install onnx onnxscript"):
        to_plan(nn.Identity(), randn(2))
