"""PyTorch's ONNX exporter, and its result with our names and nothing of where it was made.

Importing this module imports onnx and onnxscript.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from typing import Any
from unittest import mock

import torch
from torch.onnx import _flags

# Untyped, installed or not: its annotations describe ONNX's types and not Python's.
ir = import_module("onnxscript").ir
op = import_module("onnxscript").opset18
core = import_module("onnxscript.function_libs.torch_lib.ops.core")

Axes = Mapping[str, Mapping[int, str]]

_OPSET = 20
# Where `Call` keeps the user's module.
_OWNER = "owner."
# Arguments that the exporter drops without a word, and their positions.
_IGNORED = {
    torch.ops.aten.avg_pool2d.default: (6, "divisor_override"),
    torch.ops.aten.avg_pool3d.default: (6, "divisor_override"),
    torch.ops.aten.scaled_dot_product_attention.default: (4, "dropout_p, which eval() turns off"),
}


# A deferred check is dropped later, so an axis that the model fixes would pass for dynamic.
@mock.patch.object(_flags, "PREFER_DEFERRED_RUNTIME_ASSERTS_OVER_GUARDS", False, create=True)
def convert(
    module: torch.nn.Module,
    examples: Sequence[torch.Tensor],
    axes: Axes,
    weights: Iterable[torch.Tensor],
) -> Any:
    """An optimized model, in which those of `axes` are dynamic that the module allows to be.

    The module takes the examples, and then the weights, whose axes are all fixed.
    """
    rest = [weight.new_empty(weight.shape) for weight in weights]
    dynamic = *axes.values(), *([()] * len(rest))
    shapes = tuple(dict.fromkeys(labels, torch.export.Dim.AUTO) for labels in dynamic)
    program = torch.onnx.export(
        module,
        (*examples, *rest),
        dynamo=True,
        dynamic_shapes=(shapes,) if any(shapes) else None,
        opset_version=_OPSET,
        custom_translation_table={
            torch.ops.aten.embedding.default: _embedding,
            torch.ops.aten.gather.default: _gather,
            torch.ops.aten.index_select.default: _index_select,
            torch.ops.aten.dropout.default: _dropout,
            torch.ops.aten.native_dropout.default: _dropout_and_mask,
            torch.ops.aten._native_batch_norm_legit_functional.default: _batch_norm,
        },
        verbose=False,
    )
    for node in program.exported_program.graph.nodes:
        index, argument = _IGNORED.get(node.target, (0, None))
        if argument and any(node.args[index : index + 1]):
            raise ValueError(f"the translation of {node.target} would ignore {argument}")
    # An axis that the model fixed comes back as a symbol whose name is a number.
    for value in (*program.model.graph.inputs, *program.model.graph.outputs):
        value.shape = ir.Shape([int(str(n)) if str(n).isdigit() else n for n in value.shape])
    return program.model


def _from_the_start(indices: Any) -> Any:
    """ONNX counts a negative index from the end, where PyTorch refuses it: a label of -1, say."""
    indices = op.Cast(indices, to=ir.DataType.INT64)
    return op.Where(op.Less(indices, 0), op.Constant(value_int=2**62), indices)


def _embedding(
    weight: Any,
    indices: Any,
    padding_idx: int = -1,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Any:
    return op.Gather(weight, _from_the_start(indices))


def _gather(x: Any, dim: int, index: Any, sparse_grad: bool = False) -> Any:
    checked = _from_the_start(index)
    checked.shape = index.shape
    return core.aten_gather(x, dim, checked)


def _index_select(x: Any, dim: int, index: Any) -> Any:
    return core.aten_index_select(x, dim, _from_the_start(index))


def _dropout_and_mask(x: Any, p: float, train: bool = True) -> tuple[Any, Any]:
    """ONNX Runtime removes a `Dropout` whose mask is unused, even one in training mode."""
    p = 0.0 if train is False else float(p)
    draws = op.RandomUniformLike(x, dtype=ir.DataType.FLOAT)
    mask = op.GreaterOrEqual(draws, p)
    scale = op.CastLike(1 / (1 - p) if p < 1 else 0.0, x)
    return op.Mul(op.Mul(x, op.CastLike(mask, x)), scale), mask


def _dropout(x: Any, p: float, train: bool) -> Any:
    return _dropout_and_mask(x, p)[0] if train and p else op.Identity(x)


def _batch_norm(
    x: Any, weight: Any, bias: Any, mean: Any, var: Any, training: bool, momentum: float, eps: float
) -> Any:
    """The exporter uses running statistics whenever it has them, in training mode too."""
    if training:
        mean = var = None
    translation = core.aten__native_batch_norm_legit_functional
    return translation(x, weight, bias, mean, var, training, momentum, eps)


def require_one_batch(model: Any, axes: Axes) -> None:
    """Has a run fail if inputs differ along first axes of one name. One row would be broadcast."""
    graph = model.graph
    start, firsts = graph[0], dict[str, Any]()
    for value, labels in zip(graph.inputs, axes.values(), strict=False):
        first = firsts.setdefault(labels[0], value) if 0 in labels else value
        if first is not value:
            uses, tape = list(value.uses()), ir.tape.Tape()
            extents = tape.op("Shape", [first], {"end": 1}), tape.op("Shape", [value], {"start": 1})
            shape = tape.op("Concat", extents, {"axis": 0})
            checked = tape.op("Reshape", [value, shape], {"allowzero": 1}, name="one_batch_size")
            graph.insert_before(start, tape.nodes)
            for node, index in uses:
                node.replace_input_with(index, checked)


def finish(
    model: Any, name: str, axes: Axes, outputs: Sequence[str], state: Mapping[str, torch.Tensor]
) -> bytes:
    """Names the inputs as `axes` does, and turns those after them into `state`."""
    graph = model.graph
    graph.name = name
    for output in outputs:
        if output in axes:
            raise ValueError(f"{output!r} names both an input and an output")

    held = list(graph.initializers.values())
    graph.initializers.clear()
    for value, (key, tensor) in zip(graph.inputs[len(axes) :], state.items(), strict=True):
        graph.inputs.remove(value)
        if value.uses() or value.is_graph_output():
            value.name = _OWNER + key
            value.const_value = ir.tensor(tensor.detach().cpu().contiguous())
            held.append(value)
    taken = {*axes, *outputs}
    for value in sorted(held, key=lambda value: not value.name.startswith(_OWNER)):
        key = value.name.removeprefix(_OWNER)
        while key in taken:
            key += "_"
        taken.add(key)
        value.name = key
        graph.register_initializer(value)

    symbols: dict[str, str] = {}
    for value, (key, labels) in zip(graph.inputs, axes.items(), strict=True):
        value.name = key
        for axis, label in labels.items():
            symbols.setdefault(str(value.shape[axis]), label)
    # An output may be an input, state or another output, whose name has to stay.
    for index, (value, key) in enumerate(zip(list(graph.outputs), outputs, strict=True)):
        graph.outputs[index] = result = ir.Value(name=key, type=value.type, shape=value.shape)
        graph.append(ir.node("Identity", [value], outputs=[result]))
    ir.passes.common.NameFixPass()(model)

    proto = ir.to_proto(model)
    for port in (*proto.graph.input, *proto.graph.output):
        for dim in port.type.tensor_type.shape.dim:
            if dim.dim_param:
                dim.dim_param = symbols.get(dim.dim_param) or re.sub(
                    r"\bs\d+\b", lambda found: symbols.get(found[0], found[0]), dim.dim_param
                )
    _strip(proto)
    return bytes(proto.SerializeToString(deterministic=True))


def _strip(message: Any) -> None:
    """Removes the notes, which hold stack traces and paths, and the shapes of inner values."""
    for field in message.DESCRIPTOR.fields:
        if field.name in ("doc_string", "metadata_props", "value_info"):
            message.ClearField(field.name)
        elif field.message_type is not None:
            value = getattr(message, field.name)
            if not hasattr(value, "DESCRIPTOR"):
                for item in value:
                    _strip(item)
            elif message.HasField(field.name):
                _strip(value)
