"""A model and its loss as a plan that gives gradients.

Autograd's forward and backward passes are recorded as one graph, which is then exported like any
function. Every parameter and buffer is an input of that graph, so the optimizer sees no values.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch

from ..remote import Plan
from ._backward import DECOMPOSITIONS, aten
from ._plan import (
    Axes,
    Call,
    Dynamic,
    checked_examples,
    dynamic_axes,
    exporting,
    input_names,
    require_dynamic,
)


def training_step(
    model: torch.nn.Module,
    loss: Callable[[Any, torch.Tensor], torch.Tensor],
    example_batch: Sequence[torch.Tensor],
    *,
    dynamic: Dynamic = True,
    name: str | None = None,
    tags: Iterable[str] = (),
) -> Plan:
    """A plan from a batch and weights to `loss(model(*inputs), target)` and its gradients.

    `example_batch` is `(*inputs, target)`. The plan takes those, and then `weights.NAME` for each
    trainable parameter. It gives `loss`, and then each `gradients.NAME`. Frozen parameters and
    buffers are state, which no call changes. `dynamic` is as for `to_plan`.
    """
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"model is a {type(model).__name__}; expected a torch.nn.Module")
    batch = checked_examples(example_batch, "example_batch")
    if len(batch) < 2:
        raise ValueError(f"example_batch has length {len(batch)}; expected (*inputs, target)")
    weights = {key: value for key, value in model.named_parameters() if value.requires_grad}
    if not weights:
        raise ValueError("model has no parameter that requires a gradient")
    tensors = (*model.named_parameters(), *model.named_buffers())
    state = {key: value for key, value in tensors if key not in weights}

    names = ["x"] if len(batch) == 2 else input_names(model, len(batch) - 1)
    axes = dynamic_axes(dynamic, [*("y_" if key == "y" else key for key in names), "y"], batch)
    required = axes if dynamic is not True else dict([next(iter(axes.items()))])
    if dynamic is True:
        for labels, example in zip(axes.values(), batch, strict=True):
            if labels and example.shape[:1] == batch[0].shape[:1]:
                labels[0] = "batch"
    # A trace takes an extent of 1 for one that broadcasts.
    batch = [
        example.new_empty([max(n, 2) if i in labels else n for i, n in enumerate(example.shape)])
        for example, labels in zip(batch, axes.values(), strict=True)
    ]
    # The loss runs with the weights swapped too, since it may have a penalty on them.
    objective = Call(lambda *batch: loss(model(*batch[:-1]), batch[-1]), model)

    def step(*inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        given = dict(zip([*weights, *state], inputs[len(batch) :], strict=True))
        swapped = {f"owner.{k}": v if k in weights else v.clone() for k, v in given.items()}
        value = torch.func.functional_call(objective, swapped, inputs[: len(batch)])
        if not isinstance(value, torch.Tensor) or value.ndim:
            found = f"has rank {value.ndim}" if torch.is_tensor(value) else "is not a tensor"
            raise ValueError(f"the loss {found}; expected a tensor of rank 0")
        wanted = [given[key] for key in weights]
        return value, *torch.autograd.grad(value, wanted, materialize_grads=True)

    name = name or f"{type(model).__name__}_step"
    with exporting(name, model, loss):
        from . import _onnx

        graph, shapes = _record(step, batch, axes, weights, state)
    require_dynamic(required, shapes)
    for labels, shape in zip(axes.values(), shapes, strict=True):
        if isinstance(shape[0] if shape else None, int):
            labels.pop(0, None)
    with exporting(name):
        exported = _onnx.convert(Call(graph), batch, axes, (weights | state).values())
    axes |= {f"weights.{key}": {} for key in weights}
    require_dynamic(required, [value.shape for value in exported.graph.inputs])
    _onnx.require_one_batch(exported, axes)
    outputs = ["loss", *(f"gradients.{key}" for key in weights)]
    return Plan.load(_onnx.finish(exported, name, axes, outputs, state), tags)


def _record(
    step: Callable[..., Any],
    batch: list[torch.Tensor],
    axes: Axes,
    weights: dict[str, torch.Tensor],
    state: dict[str, torch.Tensor],
) -> tuple[torch.fx.GraphModule, list[list[object]]]:
    """The operators that `step` runs, and the batch's shapes, with an int for each fixed axis."""
    from torch._decomp import core_aten_decompositions, get_decompositions
    from torch._subclasses import FakeTensorMode
    from torch.fx.experimental import proxy_tensor, symbolic_shapes
    from torch.nn.attention import SDPBackend, sdpa_kernel

    environment = symbolic_shapes.ShapeEnv()
    mode = FakeTensorMode(shape_env=environment, allow_non_fake_inputs=True, static_shapes=True)
    kinds = symbolic_shapes.DimDynamic

    def fake(tensor: torch.Tensor, dynamic: Iterable[int] = ()) -> torch.Tensor:
        sizes = [kinds.DYNAMIC if axis in dynamic else kinds.STATIC for axis in range(tensor.ndim)]
        context = symbolic_shapes.StatelessSymbolicContext(dynamic_sizes=sizes)
        dense = tensor.new_empty(tensor.shape)
        return mode.from_tensor(dense, static_shapes=False, symbolic_context=context)

    # Core operators have the translations to trust: nll_loss_forward's gives a wrong total weight.
    norms = get_decompositions([aten.native_batch_norm, aten._native_batch_norm_legit])
    table = {**core_aten_decompositions(), **norms, **DECOMPOSITIONS}
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        # Nothing decomposes the fused kernels for attention and LSTMs.
        sdpa_kernel(SDPBackend.MATH),
        torch.backends.mkldnn.flags(enabled=False),
    ):
        inputs = list(map(fake, batch, axes.values()))
        inputs += [fake(value).requires_grad_() for value in weights.values()]
        inputs += map(fake, state.values())
        graph = proxy_tensor.make_fx(step, table, tracing_mode="symbolic")(*inputs)
    graph.graph.eliminate_dead_code()
    graph.recompile()

    for node in graph.graph.find_nodes(op="get_attr"):
        constant = getattr(graph, node.target)
        for key, weight in weights.items():
            if torch.is_tensor(constant) and torch._C._is_alias_of(constant, weight):
                raise ValueError(
                    f"the parameter {key} is used through a reference kept outside its module, "
                    "and would be a constant; read it from the module on each call"
                )
    return graph, [
        [int(n) if symbolic_shapes.is_concrete_int(n) else None for n in tensor.shape]
        for tensor in inputs[: len(batch)]
    ]
