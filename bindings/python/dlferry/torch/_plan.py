"""A module or a function as a plan, and what that shares with a training step.

Tracing runs the user's code on fake tensors. It sees no example's values, and leaves no mark.
"""

import contextlib
import copy
import importlib.util
import inspect
import io
import logging
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch

from ..remote import Plan

# Whether first axes are dynamic, or for some inputs, the name of each dynamic axis.
Dynamic = bool | Mapping[str, Mapping[int, str]]
# For each input, in order, the names of its dynamic axes.
Axes = dict[str, dict[int, str]]


def to_plan(
    module_or_function: Callable[..., Any],
    example_inputs: torch.Tensor | Sequence[torch.Tensor],
    *,
    dynamic: Dynamic = True,
    name: str | None = None,
    tags: Iterable[str] = (),
) -> Plan:
    """A plan that does what the module does in its present mode, with its weights as state.

    The examples give only dtypes and shapes. Each first axis is dynamic if the module allows it.
    `dynamic=False` fixes every axis, and `dynamic={"x": {0: "batch", 1: "time"}}` all but those.
    """
    function = module_or_function
    examples = checked_examples(example_inputs, "example_inputs")
    axes = dynamic_axes(dynamic, input_names(function, len(examples)), examples)
    outputs: list[str] = []

    def flat(*inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        results = _named_results(function(*inputs))
        outputs[:] = results
        return tuple(results.values())

    owner = _owner(function)
    name = name or getattr(function, "__name__", type(function).__name__)
    call = Call(flat, owner)
    state = dict([*call.named_parameters(), *call.named_buffers()])

    # As inputs, weights keep their names: the optimizer would fold some, and merge equal ones.
    def swapped(*inputs: torch.Tensor) -> Any:
        given = {k: v.clone() for k, v in zip(state, inputs[len(examples) :], strict=True)}
        return torch.func.functional_call(call, given, inputs[: len(examples)])

    with exporting(name, owner):
        from . import _onnx

        model = _onnx.convert(Call(swapped), examples, axes, state.values())
    if dynamic is not True:
        require_dynamic(axes, [value.shape for value in model.graph.inputs])
    state = {key.removeprefix("owner."): value for key, value in state.items()}
    return Plan.load(_onnx.finish(model, name, axes, outputs, state), tags)


class Call(torch.nn.Module):  # type: ignore[misc]
    """A function, as a module that has the parameters and buffers of `owner`."""

    def __init__(self, function: Callable[..., Any], owner: object = None) -> None:
        super().__init__()
        self.training = False
        self.owner = owner if isinstance(owner, torch.nn.Module) else None
        self.function = function

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.function(*inputs)


def _owner(function: Callable[..., Any]) -> object:
    """The module whose weights a function uses. Several go under the names of their variables."""
    if not inspect.isfunction(function):
        return getattr(function, "__self__", function)
    scope = inspect.getclosurevars(inspect.unwrap(function))
    variables = sorted({**scope.globals, **scope.nonlocals}.items())
    modules = {key: value for key, value in variables if isinstance(value, torch.nn.Module)}
    if len(modules) == 1:
        return modules.popitem()[1]
    owner = torch.nn.Module()
    owner._modules.update(modules)
    return owner


def _named_results(result: Any) -> dict[str, torch.Tensor]:
    if hasattr(result, "_asdict"):
        result = result._asdict()
    elif isinstance(result, tuple | list):
        result = {f"output{index}": value for index, value in enumerate(result)}
    elif not isinstance(result, Mapping):
        result = {"output": result}
    for key, value in result.items():
        if not (isinstance(key, str) and isinstance(value, torch.Tensor)):
            raise TypeError(
                f"the result {key!r} is a {type(value).__name__}; "
                "expected a tensor, a tuple of tensors, or a dict from strings to tensors"
            )
    return dict(result)


def checked_examples(examples: Any, argument: str) -> list[torch.Tensor]:
    """Dense tensors of their own: the exporter would take one that is given twice for one input."""
    examples = examples if isinstance(examples, tuple | list) else [examples]
    for index, example in enumerate(examples):
        if not isinstance(example, torch.Tensor):
            raise TypeError(
                f"{argument}[{index}] is a {type(example).__name__}; expected a torch.Tensor"
            )
    return [example.new_empty(example.shape) for example in examples]


def input_names(function: Callable[..., Any], count: int) -> list[str]:
    if isinstance(function, torch.nn.Module):
        function = function.forward
    try:
        signature = inspect.signature(function)
    except ValueError:  # PyTorch's built-in functions have none.
        return [f"input{index}" for index in range(count)]
    names = []
    for name, value in signature.bind(*range(count)).arguments.items():
        names += [f"{name}{i}" for i in range(len(value))] if isinstance(value, tuple) else [name]
    return names


def dynamic_axes(dynamic: Dynamic, names: list[str], examples: list[torch.Tensor]) -> Axes:
    ranks = {name: example.ndim for name, example in zip(names, examples, strict=True)}
    axes: Axes = {name: {} for name in names}
    if isinstance(dynamic, bool):
        for index, name in enumerate(name for name in names if dynamic and ranks[name]):
            axes[name][0] = f"{name}_batch" if index else "batch"
        return axes
    for name, labels in dynamic.items():
        if name not in ranks:
            raise ValueError(f"dynamic names the input {name!r}; the inputs are {names}")
        if not isinstance(labels, Mapping):
            raise TypeError(f"dynamic[{name!r}] is {labels!r}; expected a dict, as {{0: 'batch'}}")
        for axis, label in labels.items():
            if not -ranks[name] <= axis < ranks[name]:
                raise ValueError(f"dynamic names axis {axis} of {name}, of rank {ranks[name]}")
            axes[name][axis % ranks[name]] = label
    return axes


def require_dynamic(axes: Axes, shapes: Sequence[Sequence[object]]) -> None:
    for (name, labels), shape in zip(axes.items(), shapes, strict=False):
        for axis in labels:
            if isinstance(shape[axis], int):
                raise ValueError(
                    f"the model fixes axis {axis} of {name} at {shape[axis]}; "
                    "pass dynamic=False, or name only the axes that can vary"
                )


@contextlib.contextmanager
def exporting(name: str, *owners: object) -> Iterator[None]:
    """Keeps the exporter quiet, shortens its errors, and undoes what `forward` assigns."""
    if not all(map(importlib.util.find_spec, ("onnx", "onnxscript"))):
        raise ModuleNotFoundError(
            "exporting from PyTorch needs onnx and onnxscript: pip install onnx onnxscript, "
            "which are also dlferry's extra `torch-plans`"
        )
    roots = [owner for owner in owners if isinstance(owner, torch.nn.Module)]
    tables = [vars(module) for root in roots for module in root.modules()]
    inner = [value for table in tables for value in table.values()]
    saved = [(each, copy.copy(each)) for each in tables + inner if isinstance(each, dict | list)]
    disabled = logging.root.manager.disable
    logging.disable()
    try:
        # PyTorch prints the graph so far when a trace fails.
        with warnings.catch_warnings(), contextlib.redirect_stderr(io.StringIO()):
            warnings.simplefilter("ignore")
            yield
    except Exception as error:
        raise TypeError(f"cannot export {name}: {_reason(error)}") from error
    finally:
        logging.disable(disabled)
        for container, contents in saved:
            container.clear()
            (container.update if isinstance(container, dict) else container.extend)(contents)


def _reason(error: BaseException) -> str:
    """The first cause, and the operator, out of pages of advice on reporting bugs."""
    operator = ""
    while True:
        if found := re.search(r"translating node .*?target=(?:torch\.ops\.)?([\w.]+)", str(error)):
            operator = found[1]
        if error.__cause__ is None:
            break
        error = error.__cause__
    kind, text = type(error).__name__, str(error).strip().partition("\n")[0]
    if kind == "DispatchError":
        return f"PyTorch has no ONNX translation of the operator {operator}"
    if kind == "GuardOnDataDependentSymNode":
        return "its control flow depends on a tensor's values (aten.item); use torch.where"
    return f"the operator {operator} failed with {kind}: {text}" if operator else f"{kind}: {text}"
