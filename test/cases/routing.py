"""The routers of a mixture of experts."""

import math
from dataclasses import replace

import numpy as np

from cases.reduce import best_first
from cases.softmax import softmax_call
from cases.support import declare
from cases.support.calls import Call
from cases.support.data import normal
from cases.support.notation import DTYPE, PARAM, SHAPE, STRIDES
from cases.unary import FUNCTIONS, sigmoid
from reference.dtypes import F32, NARROW, wide

BOTH = ["topksoftmax", "topkrouter"]
OUTPUTS = {"values": None, "indices": None}  # which have no descriptors
EXPERTS, GROUPS, KEPT_GROUPS = 256, 8, 4
# Rounding may decide between scores that are closer than this, unless they are equal.
MARGIN = 1e-5


def routed(inputs, values, indices, keywords, ulps, absolute=0):
    chosen = Call([], indices.astype(np.int32), np.dtype(np.int32), undescribed=True)
    call = Call(inputs, values, F32, (), keywords, ulps, absolute, undescribed=True)
    return replace(call, others=(chosen,), settings=tuple(keywords.values()))


def topksoftmax_call(x, topk, norm):
    indices = best_first(wide(x), topk, 1, True)
    logits = x.astype(F32)
    exact = softmax_call("softmax", np.take_along_axis(logits, indices, 1) if norm else logits)
    values, absolute = (
        array if norm else np.take_along_axis(array, indices, 1)
        for array in (exact.expected, exact.absolute)
    )
    return routed([x], values, indices, {"topk": topk, "norm": norm}, exact.ulps, absolute)


def route(x, bias, topk):
    """The experts of each row, and whether rounding could change those."""

    def close(scores, count):
        gaps = -np.diff(-np.sort(-scores)[:, : count + 1])
        return ((gaps > 0) & (gaps < MARGIN)).any(1)

    groups = (sigmoid(wide(x)) + wide(bias)).reshape(len(x), GROUPS, EXPERTS // GROUPS)
    scores = np.sort(groups)[..., -2:].sum(-1)
    np.put_along_axis(groups, best_first(scores, GROUPS, 1, True)[:, KEPT_GROUPS:, None], 0, 1)
    biased = groups.reshape(x.shape)
    return best_first(biased, topk, 1, True), close(scores, KEPT_GROUPS) | close(biased, topk)


def topkrouter_call(x, bias, factor, topk):
    indices = route(x, bias, topk)[0]
    chosen = np.take_along_axis(sigmoid(wide(x)), indices, 1)
    values = factor * chosen / (1e-9 + chosen.sum(1, keepdims=True))
    # An ulp of a sigmoid is at most two of a value.
    ulps = 2 * 2 * FUNCTIONS["sigmoid"].ulps + 1
    return routed([x, bias], values, indices, {"factor": factor, "topk": topk}, ulps)


@declare.case("topksoftmax", "Topksoftmax", OUTPUTS | {"x": "F32 [4,6]"})
def topksoftmax(source):
    *rows, experts = source.shape(1)
    values = source.values((math.prod(rows), max(experts, 1)), source.dtype(NARROW))
    x = source.strided(np.floor(values) if source.integer(0, 1) else values)
    topk = min(source.choice([2, 1, 8, source.integer(1, 100)]), x.shape[1])
    return topksoftmax_call(x, topk, bool(source.integer(0, 1)))


@declare.case("topkrouter", "Topkrouter", OUTPUTS | {"x": "F32 [4,256]", "bias": "F32 [256]"}, 30)
def topkrouter(source):
    *rows, length = source.shape(1)
    x = np.empty((min(math.prod(rows), 300), EXPERTS), source.dtype(NARROW))
    # With a bias of -1, the zeros outside the best groups come first.
    bias = source.rng.normal(source.choice([0, 0, -1]), 0.1, EXPERTS).astype(F32)
    topk, doubtful = length % 70 + 1, np.ones(len(x), bool)
    while doubtful.any():
        x[doubtful] = source.rng.normal(0, 2, (doubtful.sum(), EXPERTS))
        doubtful = route(x, bias, topk)[1]
    x, bias = (source.strided(array, repeats=False) for array in (x, bias))
    return topkrouter_call(x, bias, source.choice([2.5, 1.0, -3.0]), topk)


declare.rules(
    (BOTH, "x", "BF16", "F64", DTYPE, "x has dtype F64, expected"),
    (BOTH, "x", "[0,256]", "[256]", SHAPE, "x has shape [256], expected rank 2"),
    *[("topksoftmax", "x", inside, outside, SHAPE, "expected 1 to 2147483647 experts") for inside, outside in [("[4,1]", "[4,0]"), ("[4,2**31-1]", "[4,2**31]")]],
    ("topkrouter", "x", "", "[4,128]", SHAPE, "x has shape [4, 128], expected rows of 256 experts"),
    ("topkrouter", "bias", "F32", "F16", DTYPE, "bias has dtype F16, expected F32"),
    ("topkrouter", "bias", "", "[1,256]", SHAPE, "bias has shape [1, 256], expected [256]"),
)  # fmt: skip

declare.huge(BOTH, {"x": "[2**44,256]"})


@declare.refused_run()
def a_bad_topk_or_factor():
    call = topksoftmax_call(normal(3, 6), 2, True)
    for topk in (0, 7, 2**64 - 1):
        yield "topksoftmax", replace(call, settings=(topk, 1)), f"topk is {topk}, expected 1 to 6"
    call = topkrouter_call(normal(3, 256), normal(256), 2.5, 8)
    yield "topkrouter", replace(call, settings=(2.5, 257)), "topk is 257, expected 1 to 256"
    yield "topkrouter", replace(call, settings=(math.inf, 8)), "factor is inf, expected a finite"


X = normal(3, 6)
VALUES, INDICES = np.empty((3, 2), F32), np.empty((3, 2), np.int32)
declare.python_refuses(
    (lambda op: op.topksoftmax(X, -1), ValueError, PARAM, "topksoftmax: topk is -1"),
    (lambda op: op.topksoftmax(X, 2**50), ValueError, PARAM, "expected 1 to 6"),
    (lambda op: op.topksoftmax(X, 3, out=(VALUES, INDICES)), ValueError, SHAPE, "values has shape [3, 2], expected [3, 3]"),
    (lambda op: op.topksoftmax(X, 2, out=(VALUES, INDICES.astype("i2"))), TypeError, DTYPE, "indices has dtype int16, expected int32"),
    (lambda op: op.topksoftmax(X, 2, out=(VALUES[::-1], INDICES)), ValueError, STRIDES, "values has strides [-2, 1], expected [2, 1]"),
)  # fmt: skip


@declare.beside_torch()
def routers_are_those_of_transformers(op, torch):
    from transformers import DeepseekV3Config
    from transformers.models.deepseek_v3.modeling_deepseek_v3 import DeepseekV3MoE

    x, bias = torch.randn(5, EXPERTS), torch.rand(EXPERTS) / 10
    values, indices = x.softmax(1).topk(4)
    yield op.topksoftmax(x, 4), (values, indices.int())

    layer = DeepseekV3MoE(DeepseekV3Config(hidden_size=EXPERTS, moe_intermediate_size=1))
    layer.gate.e_score_correction_bias.data, layer.gate.weight.data = bias, torch.eye(EXPERTS)
    _, values, indices = layer.gate(x)
    found, chosen = op.topkrouter(x, bias, 2.5, 8)
    zeros = torch.zeros_like(x)
    yield zeros.scatter(1, chosen.long(), found), zeros.scatter(1, indices, values)
