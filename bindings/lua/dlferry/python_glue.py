"""Python's half of `dlferry.python`: whatever is easier said in Python than through its C API.

Each Lua state runs this in a namespace of its own. It imports no framework that has not been
imported already, except NumPy once a tensor arrives.
"""

import ast
import functools
import importlib
import inspect
import sys
import textwrap
import traceback
from collections.abc import Callable, Iterator, Mapping
from types import SimpleNamespace, TracebackType
from typing import Any

FILE = "<lua>"
# The types that NumPy gets from ml_dtypes, and that have whole bytes.
ADDED_DTYPES = ("bfloat16", "float8_")
# Those that make a plain one of an instance of their subclass.
BUILTINS: tuple[type, ...] = (int, float, complex, bytes, list, tuple, dict)


class Export(tuple[object, str | None, bool]):
    """A DLPack capsule, its dtype if that is not what it says, and whether it is immutable."""


def compiled(source: str, mode: str, *names: str, local: bool = True) -> Callable[..., object]:
    """The code as a function of its locals, so that what it nests can see them."""
    source = textwrap.dedent(source) if source.lstrip("\r\n")[:1].isspace() else source
    code = compile(source, FILE, mode)
    main = vars(sys.modules["__main__"])
    if not local:
        return functools.partial(eval, code, main)
    tree: Any = ast.parse(source, FILE, mode)
    module: Any = ast.parse("def lua(): pass")
    [function] = module.body
    function.args.args = [ast.arg(name) for name in names]
    function.body += [ast.Return(tree.body)] if mode == "eval" else tree.body
    scope: dict[str, Callable[..., object]] = {}
    exec(compile(ast.fix_missing_locations(module), FILE, "exec"), main, scope)
    return scope["lua"]


compiled_global = functools.partial(compiled, local=False)


def describe(error: BaseException, frames: TracebackType | None = None) -> bytes:
    """The exception on the first line, and then its traceback, if it has one outside this file."""
    while frames and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next
    report = traceback.TracebackException(type(error), error, frames)
    lines = [*report.format_exception_only()]
    if frames or isinstance(error, SyntaxError):
        lines = [next(line for line in lines if not line[0].isspace()), *report.format()]
    return "".join(lines).rstrip().encode(errors="backslashreplace")


def same(value: object) -> object:
    return value


def call(function: Callable[..., object], more: Any, keywords: Any, *first: object) -> object:
    return function(*first, *more, **keywords)


def get(owner: Any, key: Any) -> object:
    """Lua has one kind of index, so a name is an attribute if there is one."""
    try:
        return getattr(owner, key)
    except AttributeError as missing:
        try:
            return owner[key]
        except (LookupError, TypeError, ValueError):
            raise KeyError(key) if isinstance(owner, Mapping) else missing from None


def put(owner: Any, key: str, value: object) -> None:
    """Sets an item where there can be one, unless the name is of an attribute that is no method."""
    has_items = hasattr(type(owner), "__setitem__")
    is_field = not has_items or (hasattr(owner, key) and not inspect.isroutine(getattr(owner, key)))
    if isinstance(owner, Mapping) or not is_field:
        owner[key] = value
    else:
        setattr(owner, key, value)


def equal(left: object, right: object) -> bool:
    return left is right or (left is not None and right is not None and bool(left == right))


def items(container: Any) -> Iterator[tuple[object, object]]:
    return iter(container.items()) if isinstance(container, Mapping) else enumerate(container)


def to_bytes(value: Any) -> bytes:
    return value.encode(errors="surrogateescape") if isinstance(value, str) else bytes(value)


def plain(value: Any) -> object:
    """What Lua can read in place of `value`, or `value` itself if there is nothing."""
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.ndarray):
        return export_array(numpy, value)
    if numpy and isinstance(value, numpy.generic):
        item = value.item()
        return item if type(item) in (bool, int, float, complex, str, bytes) else value
    if hasattr(type(value), "__dlpack__"):
        return export_tensor(value)
    if isinstance(value, str):
        return str.__str__(value)
    for kind in BUILTINS:
        if isinstance(value, kind):
            return kind(value)
    return bytes(value) if isinstance(value, bytearray) else value


def capsule_of(value: Any) -> object:
    try:
        return value.__dlpack__(stream=None, max_version=(1, 0))
    except TypeError:  # It is from before DLPack 1.
        return value.__dlpack__()


def export_array(numpy: Any, array: Any) -> Export:
    if type(array) is numpy.ndarray:
        try:
            return Export((array.__dlpack__(max_version=(1, 0)), None, False))
        except (BufferError, TypeError):
            pass
    elif numpy.ma.is_masked(array):
        raise BufferError("the array has masked elements; pass array.filled(value)")
    dtype, immutable = None, not array.flags.writeable
    # NumPy exports these only as integers, and until 1.25 booleans too.
    if array.dtype.name.startswith(("bool", *ADDED_DTYPES)):
        dtype, array = array.dtype.name, array.view(f"u{array.itemsize}")
    if immutable:
        # Before 2.1, NumPy exports only what is writable.
        layout = {**array.__array_interface__, "data": (array.ctypes.data, False)}
        array = numpy.asarray(SimpleNamespace(__array_interface__=layout, owner=array))
    try:
        return Export((capsule_of(array), dtype, immutable))
    except BufferError as refusal:
        raise BufferError(f"an array of {array.dtype} cannot be a tensor: {refusal}") from None


def export_tensor(value: Any) -> Export:
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        if value.requires_grad:
            raise BufferError("the tensor requires grad; pass tensor.detach()")
        if value.is_neg():
            raise BufferError("the tensor is negated lazily; pass tensor.resolve_neg()")
        if value.layout == torch.strided and value.numel() and not value.untyped_storage().size():
            raise BufferError("the tensor has no memory: its storage was freed")
        # An export holds a tensor and not its storage, which `x.data = y` replaces.
        value = value.detach()
    family = type(value).__module__.partition(".")[0]
    # On any other dtype, TensorFlow ends the process.
    if family == "tensorflow" and not (value.dtype.is_numeric or value.dtype.is_bool):
        raise BufferError(f"TensorFlow cannot share tensors of {value.dtype.name}")
    return Export((capsule_of(value), None, family in ("tensorflow", "jax", "jaxlib")))


def numpy_table() -> object:
    """The capsule of NumPy's C API, whose entries are the same in versions 1 and 2."""
    version = importlib.import_module("numpy").__version__
    core = {"1": "core", "2": "_core"}.get(version.partition(".")[0])
    if core is None:
        raise ImportError(f"NumPy is version {version}, and dlferry knows 1 and 2")
    return importlib.import_module(f"numpy.{core}._multiarray_umath")._ARRAY_API


def numpy_dtype(name: str) -> object:
    if name.startswith(ADDED_DTYPES):
        importlib.import_module("ml_dtypes")
    return importlib.import_module("numpy").dtype(name)
