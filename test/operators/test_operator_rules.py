"""Each rule, broken alone and met narrowly. Only descriptors are made, so sizes cost nothing."""

import math
import re

import pytest

from cases import CASES
from harness import CPUS, ROOT, Operator, refused, run_python, tensor
from infiniop._core.native import ffi
from reference.functions import FUNCTIONS

DTYPE, SHAPE, STRIDES, PARAM = (
    "BAD_TENSOR_DTYPE",
    "BAD_TENSOR_SHAPE",
    "BAD_TENSOR_STRIDES",
    "BAD_PARAM",
)
UNARY = [*FUNCTIONS, "leaky_relu"]
BINARY = ["add", "sub", "mul", "div"]
ROW_NORMS = ["norm", "rms_norm", "l2_norm"]
NORMS = [*ROW_NORMS, "group_norm", "rms_norm_back"]
SOFTMAXES = ["softmax", "log_softmax", "causal_softmax"]
ATTENTIONS = ["attention", "attention_at"]
INF, NAN = math.inf, math.nan

# A valid call of each operator, in C's order. A tensor is "DTYPE [shape] [strides]"; a change to it
# gives any of those parts, with "/" before strides. "y x" changes two arguments alike.
M = "F32 [4,6]"
ATTENTION = {"out": "F32 [3,4,6]", "q": "F32 [4,3,6]"}
ATTENTION |= {"k": "F32 [2,3,6]", "v": "F32 [2,3,6]"}
ATTENTION |= {"k_cache": "F32 [2,9,6]", "v_cache": "F32 [2,9,6]"}
TABLES = {"sin": "F32 [9,3]", "cos": "F32 [9,3]"}
VALID = {
    **{name: {"y": M, "x": M} for name in [*UNARY, "dup"]},
    **{name: {"c": M, "a": M, "b": M} for name in BINARY},
    **{name: {"y": M, "x": M, "eps": 1e-5} for name in ROW_NORMS},
    "leaky_relu": {"y": M, "x": M, "slope": 0.1},
    "softplus": {"y": M, "x": M, "beta": 1, "threshold": 20},
    "silu_back": {"dx": M, "dy": M, "x": M},
    "cpy": {"dst": M, "src": M},
    "repeat": {"y": M, "x": "F32 [2,3]"},
    "repeat_back": {"dx": "F32 [2,3]", "dy": M},
    "concat": {"y": "F32 [8,6]", "a": M, "b": M, "axis": 0},
    "pad": {"y": M, "x": M, "pad": [0, 0], "pad_size": 8, "mode": b"constant", "value": 0},
    "acc": {"y": M, "a": M, "b": "F32 [2,3]", "strides": None, "offset": 0},
    "upscale": {"y": M, "x": "F32 [2,3]", "mode": 0},
    "get_rows": {"y": M, "table": "F32 [9,6]", "ids": "I32 [4]"},
    "get_rows_back": {"dtable": "F32 [9,6]", "dy": M, "ids": "I32 [4]"},
    "argmax": {"y": "I32 [4]", "x": M},
    "count_equal": {"y": "I64 []", "a": "I32 [4,6]", "b": "I32 [4,6]"},
    "rms_norm": {"y": M, "x": M, "w": None, "eps": 1e-5},
    "group_norm": {"y": M, "x": M, "groups": 2, "eps": 1e-5},
    "rms_norm_back": {"dx": M, "dy": M, "x": M, "eps": 1e-5},
    "mul_mat": {"y": M, "w": "F32 [6,8]", "x": "F32 [4,8]", "activations": 0},
    "arange": {"y": "F32 [4]", "start": 0, "stop": 4, "step": 1},
    "timestep_embedding": {"y": M, "t": "F32 [4]", "max_period": 10000},
    "rearrange": {"dst": M, "src": M},
    "embedding": {"out": M, "ids": "I32 [4]", "weight": "F32 [9,6]"},
    "add_rms_norm": {"y": M, "residual_out": M, "a": M, "b": M, "w": None, "eps": 1e-5},
    "layer_norm": {"y": M, "xhat": None, "std": None, "x": M, "w": None, "bias": None, "eps": 1e-5},
    "softmax": {"y": M, "x": M, "axis": -1},
    "log_softmax": {"y": M, "x": M, "axis": -1},
    "causal_softmax": {"y": M, "x": M},
    "rope": {"y": "F32 [4,2,6]", "x": "F32 [4,2,6]", "pos": "I32 [4]", **TABLES, "algo": 0},
    "swiglu": {"c": M, "a": M, "b": M},
    "attention": {**ATTENTION, "pos": 0},
    "attention_at": {**ATTENTION, "pos": "I32 []"},
    "topk": {"values": "F32 [4,2]", "indices": "I32 [4,2]", "x": M, "k": 2, "axis": 1}
    | {"largest": True, "sorted": True},
}
ALL = "*"  # every tensor of the call

# Operators; the arguments to change; a value just inside the rule; one that breaks it; the status;
# words of the message; and other changes that both calls need.
# ruff: noqa: E501
# fmt: off
OWN = [
    ([*UNARY, *NORMS, "silu_back", "div", "repeat_back"], ALL, "F64", "I32", DTYPE, "has dtype I32, expected"),
    ([*UNARY, *ROW_NORMS, "group_norm", "dup", "repeat", "concat", "pad", "acc", "upscale"], "y", "F32", "F16", DTYPE, "y has dtype F16, expected F32 as for"),
    ([*UNARY, *ROW_NORMS, "group_norm", "dup", "pad", "acc", "get_rows"], "y", "[4,6]", "[6,4]", SHAPE, "y has shape [6, 4], expected [4, 6] since"),
    (["silu_back", "rms_norm_back", "repeat_back"], "dx", "F32", "F16", DTYPE, "dx has dtype F16, expected F32"),
    (["silu_back", "rms_norm_back"], "dx", "[4,6]", "[6]", SHAPE, "dx has shape [6], expected [4, 6]"),
    (["silu_back", "rms_norm_back"], "dx dy", "F32", "F16", DTYPE, "as for"),
    (["silu_back", "rms_norm_back"], "dx dy", "[4,6]", "[1,6]", SHAPE, "since"),
    ("leaky_relu", "slope", -3e38, INF, PARAM, "slope is inf, expected a finite value"),
    ("softplus", "beta", 2.0**-126, 0, PARAM, "beta is 0, expected a finite value that is not 0"),
    ("softplus", "beta", -3e38, -INF, PARAM, "beta is -inf"),
    ("softplus", "threshold", -INF, NAN, PARAM, "threshold is nan, expected a number"),
    (["add", "sub", "mul", "pad", "acc"], ALL, "U8", "BOOL", DTYPE, "has dtype BOOL, expected"),
    (BINARY, "b", "F64", "I32", DTYPE, "b has dtype I32, expected"),
    (BINARY, "c", "BF16", "I32", DTYPE, "c has dtype I32, expected"),
    ("add", "b", "I32", "I64", DTYPE, "b has dtype I64, expected I32 as for a", {ALL: "I32"}),
    ("add", "c", "I32", "F32", DTYPE, "c has dtype F32, expected I32 as for a", {ALL: "I32"}),
    (BINARY, "b", "[2,3]", "[2,4]", SHAPE, "b has shape [2, 4], expected a length that divides 6 on axis -1"),
    (BINARY, "b", "[1,6]", "[0,6]", SHAPE, "divides 4 on axis -2"),
    (BINARY, "a", "[1,6]", "[2,6]", SHAPE, "divides 2 on axis -2 since a has shape [2, 6]"),
    (BINARY, "c", "[4,6]", "[1,4,6]", SHAPE, "c has shape [1, 4, 6], expected [4, 6]"),
    ("cpy", "dst", "[24]", "[25]", SHAPE, "dst has shape [25], expected 24 elements"),
    ("cpy", "dst", "U8", "BOOL", DTYPE, "dst has dtype BOOL, expected"),
    ("cpy", "dst", "C64", "F64", DTYPE, "dst has dtype F64, expected C64 as for src", {"src": "C64"}),
    ("repeat", "x", "[6]", "[4]", SHAPE, "x has shape [4], expected lengths that divide the last of y's [4, 6]"),
    ("repeat", "x", "[4,6]", "[1,4,6]", SHAPE, "x has shape [1, 4, 6], expected lengths that divide"),
    ("repeat", "y", "[0,6]", "[4,6]", SHAPE, "x has shape [0, 3]", {"x": "[0,3]"}),
    ("repeat_back", "dx", "[]", "[3,3]", SHAPE, "dx has shape [3, 3], expected lengths that divide"),
    ("concat", "axis", -2, -3, PARAM, "axis is -3, expected one in [-2, 2)"),
    ("concat", "axis", 1, 2, PARAM, "axis is 2, expected one in [-2, 2)", {"y": "[4,12]"}),
    (["concat", "acc"], "b", "F32", "F16", DTYPE, "b has dtype F16, expected F32 as for a"),
    ("concat", "b", "[4,6]", "[24]", SHAPE, "b has shape [24], expected rank 2"),
    ("concat", "b", "[4,6]", "[4,5]", SHAPE, "b has shape [4, 5], expected [4, 6]"),
    ("concat", "y", "[8,6]", "[9,6]", SHAPE, "y has shape [9, 6], expected [8, 6]"),
    ("pad", "mode", None, b"edge", PARAM, 'mode is "edge", expected constant, reflect'),
    ("pad", "pad_size", 0, 4, PARAM, "pad_size is 4, expected the bytes of at most 2 pairs"),
    ("pad", "pad_size", 16, 24, PARAM, "pad_size is 24", {"pad": [0] * 6}),
    ("pad", "pad", [0, 0], None, "NULL_POINTER", "pad is NULL"),
    ("pad", "pad", [0, 0], [-1, 1], PARAM, "pad holds -1 for axis 1, expected 0 to"),
    ("pad", "pad", [5, 1], [6, 0], PARAM, "pad holds 6 for axis 1, expected 0 to 5", {"mode": b"reflect", "y": "[4,12]"}),
    ("pad", "pad", [1, 6], [0, 7], PARAM, "pad holds 7 for axis 1, expected 0 to 6", {"mode": b"circular", "y": "[4,13]"}),
    ("pad", "mode", b"constant", b"replicate", PARAM, "expected 0 to 0", {"x": "[4,0]", "pad": [3, 3]}),
    ("pad", "value", 127, 128, PARAM, "value is 128, expected one that I8 holds", {ALL: "I8"}),
    ("pad", "value", -(2.0**63), 2.0**63, PARAM, "expected one that I64 holds", {ALL: "I64"}),
    ("pad", "value", 0, 0.5, PARAM, "value is 0.5", {ALL: "I8"}),
    ("acc", "b", "[1,3]", "[1,1,3]", SHAPE, "b has shape [1, 1, 3], expected rank 0 to 2"),
    ("acc", "b", "[8,3]", "[5,5]", SHAPE, "b has shape [5, 5], expected at most 24 elements", {"strides": [0, 1]}),
    ("acc", "offset", 15, 16, PARAM, "the window has offset 16, shape [2, 3] and strides [6, 1], expected it within the 24"),
    ("acc", "offset", 6, 5, PARAM, "the window has offset 5", {"strides": [-6, 1]}),
    ("acc", "offset", 0, 2**64 - 1, PARAM, "the window has offset -1"),
    ("acc", "strides", [21, 1], [2**62, 1], STRIDES, "spans more than 2^56 bytes"),
    ("upscale", "mode", 2, 3, PARAM, "mode is 3, expected an infiniopUpscaleMode_t"),
    ("upscale", "mode", 0, 2**32 - 1, PARAM, "mode is -1"),
    ("upscale", "mode", 0, 1, DTYPE, "x has dtype U8, expected", {ALL: "U8"}),
    ("upscale", "y", "[0,6]", "[1,4,6]", SHAPE, "y has shape [1, 4, 6], expected rank 2"),
    ("upscale", "x", "[1,1]", "[0,1]", SHAPE, "x has shape [0, 1], expected one that is not empty"),
    ("upscale", "mode", 0, 1, SHAPE, "only the last two axes", {"y": "[2,4,6]", "x": "[1,4,6]"}),
    ("upscale", "y", "[2**24,6]", "[2**24+1,6]", SHAPE, "expected at most 16777216 on an axis that changes"),
    ("upscale", "x", "[2,2**24]", "[2,2**24+1]", SHAPE, "expected at most 16777216"),
    ("upscale", ALL, "F16 [2,2**50]", "F16 [2,2**54]", SHAPE, "these shapes need a workspace of more than", {"mode": 1}),
    (["get_rows", "get_rows_back"], "ids", "U8", "F32", DTYPE, "ids has dtype F32, expected"),
    ("get_rows", "y", "F64", "I32", DTYPE, "y has dtype I32, expected"),
    ("get_rows", "y", "I32", "F32", DTYPE, "y has dtype F32, expected I32 as for table", {"table": "I32"}),
    ("get_rows", "table", "[1,6]", "[6]", SHAPE, "table has shape [6], expected rank 2 to 8"),
    ("get_rows", "table", "[4,9,6]", "[3,9,6]", SHAPE, "ids has shape [4], expected [3] since table"),
    ("get_rows", "table", "[4,9,6]", "[4,1,9,6]", SHAPE, "ids has shape [4], expected rank 2 to 7"),
    ("get_rows_back", "dtable dy", "F64", "I32", DTYPE, "dy has dtype I32, expected"),
    ("get_rows_back", "dtable", "F32", "F16", DTYPE, "dtable has dtype F16, expected F32 as for dy"),
    ("get_rows_back", "dy", "[6]", "[]", SHAPE, "dy has shape [], expected rank 1 to 8", {"ids": "[]"}),
    ("get_rows_back", "ids", "[4]", "[5]", SHAPE, "ids has shape [5], expected [4]"),
    ("get_rows_back", "dtable", "[9,6]", "[1,9,6]", SHAPE, "expected rank 2"),
    ("get_rows_back", "dtable", "[9,6]", "[9,5]", SHAPE, "dtable has shape [9, 5], expected [9, 6]"),
    ("get_rows_back", "dtable", "[1,6]", "[0,6]", SHAPE, "expected a row or more"),
    ("argmax", "x", "U8", "BOOL", DTYPE, "x has dtype BOOL, expected"),
    ("argmax", "x", "[1]", "[]", SHAPE, "x has shape [], expected rank 1 to 8", {"y": "[]"}),
    ("argmax", "x", "[4,1]", "[4,0]", SHAPE, "expected a last axis that is not empty"),
    ("argmax", "y", "U8", "F32", DTYPE, "y has dtype F32, expected"),
    ("argmax", "x", "[4,128]", "[4,129]", DTYPE, "y has dtype I8, expected one that holds indices up to 128", {"y": "I8"}),
    ("argmax", "y", "[4]", "[4,1]", SHAPE, "y has shape [4, 1], expected [4]"),
    ("count_equal", "a b", "BOOL", "C64", DTYPE, "a has dtype C64, expected"),
    ("count_equal", "b", "I32", "U32", DTYPE, "b has dtype U32, expected I32 as for a"),
    ("count_equal", "b", "[4,6]", "[6]", SHAPE, "b has shape [6], expected [4, 6]"),
    ("count_equal", "y", "I64", "I32", DTYPE, "y has dtype I32, expected I64"),
    ("count_equal", "y", "[1,1]", "[2]", SHAPE, "y has shape [2], expected one element"),
    (NORMS, ALL, "[1]", "[]", SHAPE, "x has shape [], expected rank 1 to 8"),
    (NORMS, "eps", 0, -1e-45, PARAM, "expected a finite value of 0 or more"),
    (NORMS, "eps", 3e38, INF, PARAM, "eps is inf"),
    (NORMS, "eps", 1, NAN, PARAM, "eps is nan"),
    ("rms_norm", "w", "BF16 [6]", "F64 [6]", DTYPE, "w has dtype F64, expected"),
    ("rms_norm", "w", "F64 [6]", "F32 [6]", DTYPE, "w has dtype F32, expected F64 as for x", {ALL: "F64"}),
    ("rms_norm", "w", "F32 [6]", "F32 [3]", SHAPE, "w has shape [3], expected [6]"),
    ("group_norm", "groups", 1, 0, PARAM, "groups is 0, expected 1 or more"),
    ("arange", "y", "U8", "BOOL", DTYPE, "y has dtype BOOL, expected"),
    ("arange", "stop", 3.01, 4.01, SHAPE, "y has shape [4], expected [5] for the range from 0 to 4.01 by 1"),
    ("arange", "start", 0.5, NAN, PARAM, "start is nan, expected a finite F32"),
    ("arange", "stop", 3e38, 4e38, PARAM, "stop is 4e+38, expected a finite F32", {"step": 8e37}),
    ("arange", "step", 1e300, INF, PARAM, "step is inf, expected a finite value", {"y": "F64 [1]"}),
    ("arange", "step", 1e-45, 1e-46, PARAM, "expected one that is not 0 in F32", {"y": "[0]", "stop": 0}),
    ("arange", "step", 2.0**-51, 2.0**-55, PARAM, "at most 2^56 values", {"y": "[2**53]"}),
    ("arange", "start", 0, 0.5, PARAM, "start is 0.5, expected a whole number", {"y": "I32"}),
    ("arange", "step", 1, 1.25, PARAM, "step is 1.25, expected a whole number", {"y": "I32"}),
    ("arange", "step", 42, 43, PARAM, "the range reaches 129, expected values that I8 holds", {"y": "I8", "stop": 130}),
    ("arange", "start", 2**53, 2**53 + 2, PARAM, "within 2^53", {"y": "I64 [1]", "stop": 2**53 + 4, "step": 8}),
    ("timestep_embedding", "t", "U8", "BOOL", DTYPE, "t has dtype BOOL, expected"),
    ("timestep_embedding", "y", "BF16", "I32", DTYPE, "y has dtype I32, expected"),
    ("timestep_embedding", "t", "[4]", "[5]", SHAPE, "y has shape [4, 6], expected [5, 6]"),
    ("timestep_embedding", "t", "[1]*7", "[1]*8", SHAPE, "expected rank 0 to 7", {"y": "[1]*8"}),
    ("timestep_embedding", "y", "[4,1]", "[4,0]", SHAPE, "expected a dim of 1 to 16777216"),
    ("timestep_embedding", "y", "[4,2**24]", "[4,2**24+1]", SHAPE, "expected a dim of 1 to 16777216"),
    ("timestep_embedding", "max_period", 1, 0.99, PARAM, "max_period is 0.99, expected a finite value of 1 or more"),
    ("timestep_embedding", "max_period", 1e308, INF, PARAM, "max_period is inf"),
]

DECODER = [
    ([*SOFTMAXES, "swiglu", "add_rms_norm", "layer_norm"], ALL, "F64", "I32", DTYPE, "has dtype I32, expected"),
    (["softmax", "causal_softmax", "rope", "add_rms_norm", "layer_norm"], "y", "F32", "F16", DTYPE, "y has dtype F16, expected F32 as for"),
    ([*SOFTMAXES, "add_rms_norm", "layer_norm"], "y", "[4,6]", "[6,4]", SHAPE, "y has shape [6, 4], expected [4, 6] since"),
    (["softmax", "log_softmax", "add_rms_norm", "layer_norm"], ALL, "[1]", "[]", SHAPE, "has shape [], expected rank 1 to 8"),
    ("rearrange", "dst", "F32", "F16", DTYPE, "dst has dtype F16, expected F32 as for src"),
    ("rearrange", "dst", "[4,6]", "[24]", SHAPE, "dst has shape [24], expected [4, 6]"),
    ("rearrange", "src dst", ("/[0,1]", "/[6,1]"), "/[0,1]", STRIDES, "an output must not overlap itself"),
    ("embedding", "ids", "U8", "F32", DTYPE, "ids has dtype F32, expected"),
    ("embedding", "out", "F16", "I32", DTYPE, "out has dtype I32, expected"),
    ("embedding", "out", "I32", "F32", DTYPE, "out has dtype F32, expected I32 as for weight", {"weight": "I32"}),
    ("embedding", "weight", "[1,6]", "[4,9,6]", SHAPE, "weight has shape [4, 9, 6], expected rank 2"),
    ("embedding", "ids", "[4]", "[5]", SHAPE, "out has shape [4, 6], expected [5, 6]"),
    ("embedding", "ids", "[1]*7", "[1]*8", SHAPE, "expected rank 0 to 7", {"out": "[1]*7+[6]"}),
    (["add_rms_norm", "layer_norm"], "eps", 0, -1e-45, PARAM, "expected a finite value of 0 or more"),
    (["add_rms_norm", "layer_norm"], "eps", 3e38, NAN, PARAM, "eps is nan"),
    (["add_rms_norm", "layer_norm"], "w", "BF16 [6]", "F64 [6]", DTYPE, "w has dtype F64, expected"),
    (["add_rms_norm", "layer_norm"], "w", "F64 [6]", "F32 [6]", DTYPE, "w has dtype F32, expected F64", {ALL: "F64"}),
    (["add_rms_norm", "layer_norm"], "w", "F32 [6]", "F32 [3]", SHAPE, "w has shape [3], expected [6]"),
    (["add_rms_norm", "swiglu"], "b", "F32", "F16", DTYPE, "b has dtype F16, expected F32 as for a"),
    (["add_rms_norm", "swiglu"], "b", "[4,6]", "[6]", SHAPE, "b has shape [6], expected [4, 6]"),
    ("add_rms_norm", "residual_out", "F32", "F16", DTYPE, "residual_out has dtype F16, expected F32"),
    ("add_rms_norm", "residual_out", "[4,6]", "[6]", SHAPE, "residual_out has shape [6], expected [4, 6]"),
    ("layer_norm", ALL, "[0,1]", "[4,0]", SHAPE, "x has shape [4, 0], expected a last axis that is not empty"),
    ("layer_norm", "xhat", M, "F16 [4,6]", DTYPE, "xhat has dtype F16, expected F32"),
    ("layer_norm", "xhat", M, "F32 [6]", SHAPE, "xhat has shape [6], expected [4, 6]"),
    ("layer_norm", "std", "F32 [4]", "F16 [4]", DTYPE, "std has dtype F16, expected F32"),
    ("layer_norm", "std", "F32 [4]", "F32 [4,1]", SHAPE, "std has shape [4, 1], expected [4]"),
    ("layer_norm", "std", "F32 [4] /[2]", "F32 [4] /[0]", STRIDES, "an output must not overlap itself"),
    ("layer_norm", "bias", "F16 [6]", "F64 [6]", DTYPE, "bias has dtype F64, expected"),
    ("layer_norm", "bias", "F32 [6]", "F32 [1]", SHAPE, "bias has shape [1], expected [6]"),
    ("softmax", "axis", 1, 2, PARAM, "axis is 2, expected one in [-2, 2)"),
    ("softmax", "axis", -2, -3, PARAM, "axis is -3, expected one in [-2, 2)"),
    ("log_softmax", "axis", 1, 2, PARAM, "axis is 2, expected one in [-2, 2)"),
    ("log_softmax", "y", "BF16", "F64", DTYPE, "y has dtype F64, expected"),
    ("log_softmax", "y", "F64", "F32", DTYPE, "y has dtype F32, expected F64 as for x", {"x": "F64"}),
    ("causal_softmax", ALL, "[1,1]", "[1]", SHAPE, "x has shape [1], expected rank 2 to 8"),
    ("causal_softmax", ALL, "[6,6]", "[7,6]", SHAPE, "x has shape [7, 6], expected at least as many columns as rows"),
    ("swiglu", "c", "F32", "F16", DTYPE, "c has dtype F16, expected F32 as for a"),
    ("swiglu", "c", "[4,6]", "[1,4,6]", SHAPE, "c has shape [1, 4, 6], expected [4, 6]"),
    ("rope", "algo", 1, 2, PARAM, "algo is 2, expected GPT_J or GPT_NEOX"),
    ("rope", "y x sin cos", "F64", "I32", DTYPE, "x has dtype I32, expected"),
    ("rope", "y x", "[4,1,6]", "[4,6]", SHAPE, "x has shape [4, 6], expected rank 3 to 4"),
    ("rope", "y x", "[5,4,2,6]", "[1,5,4,2,6]", SHAPE, "expected rank 3 to 4"),
    ("rope", "y x", "[4,2,6]", "[4,2,7]", SHAPE, "x has shape [4, 2, 7], expected an even last length"),
    ("rope", "y", "[4,2,6]", "[2,4,6]", SHAPE, "y has shape [2, 4, 6], expected [4, 2, 6]"),
    ("rope", "pos", "U8", "F32", DTYPE, "pos has dtype F32, expected"),
    ("rope", "pos", "[4]", "[3]", SHAPE, "pos has shape [3], expected [4]"),
    ("rope", "pos", "[5,4]", "[1,4]", SHAPE, "pos has shape [1, 4], expected [5, 4]", {"y x": "[5,4,2,6]"}),
    ("rope", "sin cos", "F32", "F16", DTYPE, "sin has dtype F16, expected F32 as for x"),
    ("rope", "sin cos", "[1,3]", "[3]", SHAPE, "sin has shape [3], expected rank 2"),
    ("rope", "sin cos", "[9,3]", "[9,6]", SHAPE, "sin has shape [9, 6], expected [9, 3]"),
    ("rope", "cos", "F32", "F16", DTYPE, "cos has dtype F16, expected F32 as for sin"),
    ("rope", "cos", "[9,3]", "[8,3]", SHAPE, "cos has shape [8, 3], expected [9, 3]"),
    *[("rope", name, "/[6,1]", "/[6,2]", STRIDES, f"{name} has strides [6, 2], expected a last stride of 1") for name in TABLES],
    (ATTENTIONS, "out q k v", "BF16", "F64", DTYPE, "q has dtype F64, expected"),
    *[(ATTENTIONS, name, "F32", "F16", DTYPE, f"{name} has dtype F16, expected F32 as for") for name in ("out", "k", "v", "v_cache")],
    (ATTENTIONS, "k_cache v_cache", "F16", "F64", DTYPE, "k_cache has dtype F64, expected"),
    *[(ATTENTIONS, name, "", "[3,6]", SHAPE, f"{name} has shape [3, 6], expected rank 3") for name in ("q", "k", "k_cache", "v_cache")],
    (ATTENTIONS, "k v", "[2,3,6]", "[3,3,6]", SHAPE, "k has shape [3, 3, 6], expected a number of heads that divides the 4 of q"),
    (ATTENTIONS, "k v", "[2,3,6]", "[0,3,6]", SHAPE, "k has shape [0, 3, 6], expected a number of heads that divides"),
    (ATTENTIONS, "k v", "[2,3,6]", "[2,4,6]", SHAPE, "k has shape [2, 4, 6], expected [2, 3, 6]"),
    (ATTENTIONS, "v", "[2,3,6]", "[2,3,8]", SHAPE, "v has shape [2, 3, 8], expected [2, 3, 6]"),
    (ATTENTIONS, "out", "[3,4,6]", "[4,3,6]", SHAPE, "out has shape [4, 3, 6], expected [3, 4, 6]"),
    *[
        (ATTENTIONS, name, *rule)
        for name in ("k_cache", "v_cache")
        for rule in [
            ("[2,3,6]", "[2,2,6]", SHAPE, f"{name} has shape [2, 2, 6], expected [2, 3, 6]"),
            ("[2,9,6]", "[4,9,6]", SHAPE, f"{name} has shape [4, 9, 6], expected [2, 9, 6]"),
            ("[2,9,6]", "[2,9,8]", SHAPE, f"{name} has shape [2, 9, 8], expected [2, 9, 6]"),
            ("/[6,12,1]", "/[54,1,9]", STRIDES, f"{name} has strides [54, 1, 9], expected a last stride of 1"),
            ("/[54,6,1]", "/[0,6,1]", STRIDES, "an output must not overlap itself"),
        ]
    ],
    ("attention", "pos", 6, 7, PARAM, "pos is 7, expected 0 to 6 since the caches have 9 rows"),
    ("attention", "pos", 2, 3, PARAM, "pos is 3, expected 0 to 2 since the caches have 5 rows", {"v_cache": "[2,5,6]"}),
    ("attention", "pos", 0, 2**64 - 1, PARAM, "pos is 18446744073709551615, expected 0 to 6"),
    ("attention_at", "pos", "U8", "F32", DTYPE, "pos has dtype F32, expected"),
    ("attention_at", "pos", "[1,1]", "[2]", SHAPE, "pos has shape [2], expected one element"),
    ("topk", "values x", "BF16", "F64", DTYPE, "x has dtype F64, expected"),
    ("topk", "values", "F32", "F16", DTYPE, "values has dtype F16, expected F32 as for x"),
    ("topk", "indices", "U8", "F32", DTYPE, "indices has dtype F32, expected"),
    ("topk", "x", "[4,128]", "[4,129]", DTYPE, "indices has dtype I8, expected one that holds indices up to 128", {"indices": "I8"}),
    ("topk", "x", "[4,2**31-1]", "[4,2**31]", SHAPE, "expected at most 2147483647 along axis 1"),
    ("topk", "axis", 1, 2, PARAM, "axis is 2, expected one in [0, 2)"),
    ("topk", "k", 2, 3, SHAPE, "values has shape [4, 2], expected [4, 3]"),
    ("topk", "values indices", "[4,6]", "[4,7]", SHAPE, "values has shape [4, 7], expected [4, 6]", {"k": 2**64 - 1}),
    ("topk", "indices", "[4,2]", "[4,3]", SHAPE, "indices has shape [4, 3], expected [4, 2]"),
]

GAPPED, SPACED, DENSE = "/[8,1]", "/[12,2]", "/[6,1]"
GGML_CUDA = [
    ("argmax", "x", "F32", "F16", DTYPE, "x has dtype F16, but ggml-cuda needs F32"),
    ("argmax", "y", "I32", "I64", DTYPE, "y has dtype I64, but ggml-cuda needs I32"),
    ([*UNARY, "silu_back", "argmax", "group_norm"], "x", DENSE, GAPPED, STRIDES, "x has strides [8, 1], but ggml-cuda needs it contiguous"),
    ("argmax", "x y", ("[1,4,6]", "[1,4]"), ("[2,4,6]", "[2,4]"), SHAPE, "needs at most 2 axes"),
    ("count_equal", "a b", "I32", "I64", DTYPE, "a has dtype I64, but ggml-cuda needs I32"),
    (["count_equal", "acc"], "a", DENSE, GAPPED, STRIDES, "a has strides [8, 1], but ggml-cuda needs it contiguous"),
    (["count_equal", "acc"], "b", "", GAPPED, STRIDES, "b has strides [8, 1], but ggml-cuda needs it contiguous"),
    ("count_equal", "a b", "[2**30-1]", "[2**30]", SHAPE, "needs fewer than 2^30 elements"),
    ([*UNARY, *BINARY, "silu_back", "repeat"], ALL, "F16", "BF16", DTYPE, "has dtype BF16, but ggml-cuda needs F16 or F32"),
    ([*NORMS, "repeat_back", "acc", "concat", "upscale", "pad", "arange"], ALL, "F32", "F16", DTYPE, "has dtype F16, but ggml-cuda needs F32"),
    ([*ROW_NORMS, "repeat"], "x", GAPPED, SPACED, STRIDES, "x has strides [12, 2], but ggml-cuda needs a last stride of 1"),
    (["repeat", "get_rows"], "y", GAPPED, SPACED, STRIDES, "y has strides [12, 2], but ggml-cuda needs a last stride of 1"),
    ("repeat_back", "dx", "/[3,1]", GAPPED, STRIDES, "needs it contiguous"),
    ("repeat_back", "dx dy", "[2,16384,1,1]", "[3,10923,1,1]", SHAPE, "to multiply to at most 32768"),
    (["get_rows", "get_rows_back"], "ids", "I32", "I64", DTYPE, "ids has dtype I64, but ggml-cuda needs I32"),
    (["get_rows", "get_rows_back"], "ids", "/[1]", "/[2]", STRIDES, "ids has strides [2]"),
    ("get_rows", "table", "F16", "BF16", DTYPE, "table has dtype BF16"),
    ("get_rows", "y", "F32", "F16", DTYPE, "y has dtype F16, but ggml-cuda needs F32"),
    ("get_rows", "table", GAPPED, SPACED, STRIDES, "table has strides [12, 2]"),
    ("get_rows", "y table ids", ("[2,2,4,6]", "[2,2,9,6]", "[2,2,4]"), ("[2,2,2,4,6]", "[2,2,2,9,6]", "[2,2,2,4]"), SHAPE, "ids has shape [2, 2, 2, 4], but ggml-cuda needs at most 3 axes"),
    ("get_rows", "y ids", ("[1,4,6]", "[1,4]"), ("[2,4,6]", "[2,4]"), SHAPE, "one axis after the table's batch axes"),
    ("get_rows_back", "dtable dy", "F32", "F16", DTYPE, "dy has dtype F16"),
    ("get_rows_back", "dtable", DENSE, GAPPED, STRIDES, "dtable has strides [8, 1]"),
    (["get_rows_back", "silu_back", "rms_norm_back"], "dy", DENSE, GAPPED, STRIDES, "dy has strides [8, 1], but ggml-cuda needs it contiguous"),
    ("get_rows_back", "dy ids", ("[1,4,6]", "[1,4]"), ("[2,4,6]", "[2,4]"), SHAPE, "at most 2 axes"),
    (["dup", "cpy"], ALL, "I8 [2**31-1]", "I8 [2**31]", SHAPE, "a byte size of 2147483648, but ggml-cuda needs at most 2147483647"),
    ("dup", "x", DENSE, GAPPED, DTYPE, "one type with both contiguous", {ALL: "I32"}),
    ("cpy", "src", "F32", "F16", DTYPE, "dst has dtype BF16 with src F16, but ggml-cuda needs", {"dst": "BF16"}),
    ("cpy", "dst", "F16", "I32", DTYPE, "dst has dtype I32 with src F32"),
    (BINARY, "a", "F16", "F32", DTYPE, "c has dtype F16 with a F32 and b F32, but ggml-cuda needs", {"c": "F16"}),
    (BINARY, "b", "F32", "F16", DTYPE, "c has dtype F32 with a F16 and b F16", {"a": "F16"}),
    (BINARY, "b", "F32", "F16", DTYPE, "c has dtype F32 with a F32 and b F16"),
    *[(BINARY, name, GAPPED, SPACED, STRIDES, f"{name} has strides [12, 2]") for name in "abc"],
    (BINARY, "a", "[4,6]", "[1,6]", SHAPE, "it repeats only b"),
    (["acc", "pad"], ALL, "[1,2,2,2]", "[2,2,2,2]", SHAPE, "y has shape [2, 2, 2, 2], but ggml-cuda needs at most 3 axes"),
    ("rms_norm", "w", "F32 [6]", "F16 [6]", DTYPE, "w has dtype F16"),
    ("arange", "y stop", ("[1]", 0.5), ("[0]", 0), PARAM, "stop is 0, but ggml-cuda needs one above start, 0"),
    ("timestep_embedding", "t", "F32", "I32", DTYPE, "t has dtype I32, but ggml-cuda needs F32"),
    ("timestep_embedding", "y", "F32", "F16", DTYPE, "y has dtype F16"),
    (["exp", "add", "dup", "norm", "upscale"], ALL, "[1,2,2,2,2]", "[2,2,2,2,2]", SHAPE, "needs at most 4 axes"),
    (["dup", "norm", "upscale", "pad"], "y", GAPPED, "/[-6,1]", STRIDES, "y has strides [-6, 1], but ggml-cuda needs none to be negative"),
]
# fmt: on


def parse(text):
    parts = re.fullmatch(r"(\w*) ?([^/]*)/?(.*)", text).groups()
    named = zip(("dtype", "shape", "strides"), parts, strict=True)
    return {key: part if key == "dtype" else eval(part) for key, part in named if part}


def create(op, *changes, checks="default"):
    arguments = {}
    for names, values in (item for change in (VALID[op], *changes) for item in change.items()):
        tensors = [name for name, value in arguments.items() if isinstance(value, dict)]
        for place, name in enumerate(tensors if names == ALL else names.split()):
            value = values[place] if isinstance(values, tuple) else values
            is_tensor = isinstance(value, str)
            arguments[name] = (arguments.get(name) or {}) | parse(value) if is_tensor else value

    def to_c(name, value):
        if isinstance(value, dict):
            return tensor(**value)
        return ffi.NULL if value is None else ffi.new("int[]", value) if name == "pad" else value

    values = [to_c(*item) for item in arguments.items()]
    return Operator(CASES[op].c_name, CPUS[-1].handle(threads=4, checks=checks), *values)


def rules(table, checks):
    for ops, names, inside, outside, status, words, *others in table:
        for op in [ops] if isinstance(ops, str) else ops:
            calls = [(*others, {names: value}) for value in (inside, outside)]
            yield pytest.param(op, checks, *calls, status, words, id=f"{op} {names}={outside}")


@pytest.mark.parametrize(
    ("op", "checks", "inside", "outside", "status", "words"),
    [*rules(OWN + DECODER, "default"), *rules(GGML_CUDA, "ggml-cuda")],
)
def test_a_rule(op, checks, inside, outside, status, words):
    create(op, *inside, checks=checks)
    for expected in (words, f"{op}: "):
        with refused(status, expected):
            create(op, *outside, checks=checks)
    if checks != "default":
        create(op, *outside)


@pytest.mark.parametrize("op", CASES)
def test_every_tensor_is_required(op):
    for name in (name for name, value in VALID[op].items() if isinstance(value, str)):
        with refused("NULL_POINTER", f"{op}: the descriptor of {name} is NULL"):
            create(op, {name: None})


@pytest.mark.parametrize("op", [op for op in CASES if op != "count_equal"])
def test_an_output_may_not_overlap_itself(op):
    name, text = next(iter(VALID[op].items()))
    shape = parse(text)["shape"]
    touching = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    overlapping = [touching[0] - 1, *touching[1:]]
    create(op, {name: f"/{touching}"})
    with refused(STRIDES, f"strides {overlapping}, but an output must not overlap itself"):
        create(op, {name: f"/{overlapping}"})


def test_checks_are_named():
    with refused(PARAM, 'checks is "cuda", expected default or ggml-cuda'):
        CPUS[0].handle(checks="cuda")


def create_huge():
    """Returns the sizes of the workspaces."""
    alike = [*BINARY, *NORMS, "exp", "silu_back", "dup", "cpy", "pad", "acc", "upscale"]
    alike += ["rearrange", "swiglu", "add_rms_norm", "softmax", "log_softmax"]
    layouts = ["[2**50]", "[2**25,2**25]/[1,2**25]", "[2**50,1]", "[0,2**50]", "[2**50,0]"]
    calls = [
        (op, {ALL: layout}) for op in alike for layout in layouts[: 3 if op == "upscale" else 5]
    ]
    calls += [
        ("upscale", {ALL: "F16 [2,2**50]", "mode": 1}),
        ("upscale", {"y": "[2**24,2**24]", "mode": 1}),
        ("repeat", {"y": "[2**25,2**25]", "x": "[2,2]"}),
        ("repeat_back", {"dx": "[2,2]", "dy": "F32 [2**25,2**25]/[0,0]"}),
        ("concat", {"y": "[2**50]", "a b": "[2**49]"}),
        ("pad", {"y": "[4,2**32+4]", "pad": [2**31 - 1] * 2, "mode": b"replicate"}),
        ("acc", {"y a": "[2**50]", "b": "[2**50]", "strides": [0]}),
        ("get_rows", {"y": "[2**49,1]", "table": "[2**50,1]", "ids": "I8 [2**49]"}),
        ("get_rows_back", {"dtable": "[2**50,1]", "dy": "[2**49,1]", "ids": "I8 [2**49]"}),
        ("argmax", {"y": "I64 []", "x": "[2**50]/[-1]"}),
        ("count_equal", {"a b": "[2**26,2**26]/[0,1]"}),
        ("arange", {"y": "[2**50]", "stop": 2**50}),
        ("timestep_embedding", {"y": "[2**49,2]", "t": "I8 [2**49]"}),
        ("embedding", {"out": "[2**49,1]", "ids": "I8 [2**49]", "weight": "[2**50,1]"}),
        ("layer_norm", {ALL: "[2**25,2**25]/[1,2**25]"}),
        ("causal_softmax", {ALL: "[2**25,2**25]/[1,2**25]"}),
        ("rope", {"y x": "[2**46,2,6]", "pos": "I8 [2**46]"}),
        ("attention_at", {"k_cache v_cache": "[2,2**46,6]"}),
        (
            "attention",
            {"out": "[2**44,4,6]", "q": "[4,2**44,6]", "k v k_cache v_cache": "[2,2**44,6]"},
        ),
        ("topk", {"values indices x": "[2**19,2**31-1]", "k": 2**40}),
    ]
    return [create(*call).workspace_size for call in calls]


@pytest.mark.unsanitized("shadow memory alone is far beyond the limit")
def test_huge_tensors_neither_wrap_a_size_nor_take_memory():
    program = f"""
import resource, sys
sys.path.insert(0, {str(ROOT / "test")!r})
from operators.test_operator_rules import create_huge
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
sizes = create_huge()
print(2**52 <= max(sizes) < 2**56)
"""
    assert run_python(program) == "True"
