"""NumPy's rules for the dtypes of results, without NumPy."""

FLOATS = ("float16", "float32", "float64")
SIGNED = ("int8", "int16", "int32", "int64")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")

_LADDERS = (("bool",), UNSIGNED, SIGNED, FLOATS)
# Each dtype's ladder and its rung there.
_PLACES = {
    name: (kind, rung) for kind, ladder in enumerate(_LADDERS) for rung, name in enumerate(ladder)
}


def check(dtype: str) -> str:
    if dtype not in _PLACES:
        raise TypeError(f"a plan cannot compute in {dtype}; convert it with astype() first")
    return dtype


def category(dtype: str) -> int:
    """0 for bool, 1 for an integer, and 2 for a float."""
    return 0 if check(dtype) == "bool" else 2 if dtype in FLOATS else 1


def promote(first: str, second: str) -> str:
    """The smallest dtype that holds the values of both."""
    low, high = sorted((check(first), check(second)), key=_PLACES.__getitem__)
    (low_kind, low_rung), (high_kind, high_rung) = _PLACES[low], _PLACES[high]
    if low == "bool" or low_kind == high_kind:
        return high
    if high in FLOATS:
        return FLOATS[min(max(low_rung, high_rung), 2)]
    return "float64" if low == "uint64" else SIGNED[max(low_rung + 1, high_rung)]


def inexact(dtype: str) -> str:
    """What a function such as `exp` gives."""
    return promote(dtype, "float16")


def working(dtype: str) -> str:
    """The dtype to compute a result in: ONNX Runtime has every operator for only these four.

    Integers wrap alike in any width, so a result is right once it is narrowed again.
    """
    if check(dtype) in FLOATS:
        return "float64" if dtype == "float64" else "float32"
    return "int64" if dtype in ("int64", "uint32", "uint64") else "int32"


def ordered(dtype: str, what: str) -> str:
    """The working dtype for an operation that depends on the order of values."""
    if dtype == "uint64":
        raise TypeError(f"a plan cannot compute {what} of uint64; use astype('int64') first")
    return working(dtype)


def check_fits(value: int, dtype: str) -> None:
    if category(dtype) == 1:
        bits = 8 << _PLACES[dtype][1]
        least = -(1 << (bits - 1)) if dtype in SIGNED else 0
        if not least <= value < least + (1 << bits):
            raise OverflowError(f"the Python integer {value} is out of bounds for {dtype}")
