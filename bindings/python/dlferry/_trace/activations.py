"""Activations, as PyTorch defines them. Each takes float32 or float64.

ONNX Runtime has few of them for float64, so most are written out.
"""

import math

from .graph import Node


def sigmoid(x: Node) -> Node:
    # The operator is an approximation that is 0 below -18, where a logarithm of it is needed most.
    return x.op("Neg").op("Exp").op("Add", 1).op("Reciprocal")


def silu(x: Node) -> Node:
    return x.op("Mul", sigmoid(x))


def leaky_relu(x: Node, slope: float) -> Node:
    return x.test("Less", 0).pick(x.op("Mul", slope), x)


def elu(x: Node, alpha: float) -> Node:
    return x.test("Less", 0).pick(x.op("Exp").op("Sub", 1).op("Mul", alpha), x)


def softplus(x: Node) -> Node:
    return x.op("Max", 0).op("Add", x.op("Abs").op("Neg").op("Exp").op("Add", 1).op("Log"))


def gelu(x: Node, approximate: str) -> Node:
    if approximate == "tanh":
        cubic = x.op("Mul", x).op("Mul", x).op("Mul", 0.044715).op("Add", x)
        curve = cubic.op("Mul", math.sqrt(2 / math.pi)).op("Tanh")
    elif approximate != "none":
        raise ValueError(f"approximate is {approximate!r}; expected 'none' or 'tanh'")
    elif x.dtype == "float64":
        raise TypeError("a plan has no exact gelu of float64; use float32, or approximate='tanh'")
    else:
        curve = x.op("Div", math.sqrt(2)).op("Erf")
    return x.op("Mul", curve.op("Add", 1)).op("Mul", 0.5)
