"""The functions of one element in float64, with the bounds that docs/operators.md states."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Function(NamedTuple):
    c_name: str
    formula: Callable
    # An F32 result is within ulps * ulp(result) + absolute. With neither, it is correctly rounded.
    ulps: float = 0
    absolute: float = 0


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def hardsigmoid(x):
    return np.clip(x + 3, 0, 6) / 6


def gelu(x):
    arguments = np.ravel(x * -math.sqrt(0.5)).tolist()
    return x * (np.fromiter(map(math.erfc, arguments), float).reshape(np.shape(x)) / 2)


def gelu_tanh(x):
    return x * sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x))


def round_half_away(x):
    fraction, whole = np.modf(np.abs(x))
    return np.copysign(whole + (fraction >= 0.5), x)


def softplus(x, beta=1.0, threshold=20.0):
    return np.where(x * beta > threshold, x, np.logaddexp(0, x * beta) / beta)


def silu_slope(x):
    return sigmoid(x) * (1 + x * sigmoid(-x))


FUNCTIONS = {
    "abs": Function("Abs", np.abs),
    "neg": Function("Neg", np.negative),
    "sqr": Function("Sqr", np.square),
    "sqrt": Function("Sqrt", np.sqrt),
    "sgn": Function("Sgn", lambda x: 1.0 * (x > 0) - (x < 0)),
    "step": Function("Step", lambda x: 1.0 * (x > 0)),
    "floor": Function("Floor", np.floor),
    "ceil": Function("Ceil", np.ceil),
    "trunc": Function("Trunc", np.trunc),
    "round": Function("Round", round_half_away),
    "relu": Function("Relu", lambda x: np.where(x < 0, 0, x)),
    "exp": Function("Exp", np.exp, 3),
    "expm1": Function("Expm1", np.expm1, 2),
    "log": Function("Log", np.log, 2),
    "sin": Function("Sin", np.sin, 2.5),
    "cos": Function("Cos", np.cos, 2.5),
    "tanh": Function("Tanh", np.tanh, 3),
    "elu": Function("Elu", lambda x: np.where(x > 0, x, np.expm1(x)), 2),
    "sigmoid": Function("Sigmoid", sigmoid, 4, 1e-38),
    "silu": Function("Silu", lambda x: x * sigmoid(x), 4, 1e-36),
    "hardsigmoid": Function("HardSigmoid", hardsigmoid, 2),
    "hardswish": Function("HardSwish", lambda x: x * hardsigmoid(x), 3),
    "gelu": Function("Gelu", gelu, 4, 2e-7),
    "gelu_tanh": Function("GeluTanh", gelu_tanh, 4, 2e-8),
    "gelu_quick": Function("QuickGelu", lambda x: x * sigmoid(1.702 * x), 4, 2e-8),
    "softplus": Function("Softplus", softplus, 4.5),
}
