"""A decoder layer, called as InfiniLM calls one: on views of a few buffers, mostly in place."""

import ml_dtypes
import numpy as np
import pytest

from cases.attention import attended, rotated
from cases.norm import rms_norm
from cases.support.calls import assert_same
from cases.unary import sigmoid
from harness import Operator
from harness.capi import describe
from infiniop._core.native import ffi
from reference.dtypes import F32, NARROW

HEADS, KV_HEADS, WIDTH, HIDDEN, INNER, CONTEXT = 6, 2, 8, 40, 56, 24
GROUP, ALL_HEADS = HEADS // KV_HEADS, HEADS + 2 * KV_HEADS
EPS = 2.0**-17
STEPS = [(0, 13), (13, 14), (14, 15), (15, 18), (18, 19)]


def make_weights(dtype):
    rng = np.random.default_rng(0)
    shapes = {
        "qkv": (ALL_HEADS * WIDTH, HIDDEN),
        "o": (HIDDEN, HEADS * WIDTH),
        "gate_up": (2 * INNER, HIDDEN),
        "down": (HIDDEN, INNER),
    }
    weights = {name: rng.normal(0, n**-0.5, (m, n)) for name, (m, n) in shapes.items()}
    angles = np.arange(CONTEXT)[:, None] * 100 ** -np.linspace(0, 1, WIDTH // 2)
    weights |= {"sin": np.sin(angles), "cos": np.cos(angles)}
    weights |= {name: rng.uniform(0.5, 1.5, HIDDEN) for name in ("attention_norm", "ffn_norm")}
    weights["bias"] = rng.normal(0, 0.3, ALL_HEADS * WIDTH)
    weights["tokens"] = rng.normal(size=(STEPS[-1][1], HIDDEN))
    return {name: array.astype(dtype) for name, array in weights.items()}


def exact_layer(weights):
    """All the tokens at once in float64. Returns the result, the keys and the values."""
    w = {name: array.astype(float) for name, array in weights.items()}
    x = w["tokens"]
    qkv = (rms_norm(x, EPS) * w["attention_norm"]) @ w["qkv"].T + w["bias"]
    q, k, v = np.split(qkv.reshape(len(x), ALL_HEADS, WIDTH), [HEADS, HEADS + KV_HEADS], 1)
    q, k = (rotated(t, np.arange(len(x)), w["sin"], w["cos"], "gpt_j")[0] for t in (q, k))
    mixed = attended(*(t.swapaxes(0, 1) for t in (q, k, v)))
    x = x + mixed.reshape(len(x), -1) @ w["o"].T
    gate, up = np.split((rms_norm(x, EPS) * w["ffn_norm"]) @ w["gate_up"].T, 2, 1)
    return x + (up * gate * sigmoid(gate)) @ w["down"].T, k, v


class Client:
    """Keeps descriptors by layout. Each outlives its handle and its tensor descriptors."""

    def __init__(self, target):
        self.target, self.descriptors, self.calls = target, {}, 0

    def __call__(self, name, *arrays, create=(), run=()):
        key = name, create, *((array.shape, array.strides, array.dtype) for array in arrays)
        if key not in self.descriptors:
            handle, tensors = self.target.handle(threads=2), list(map(describe, arrays))
            self.descriptors[key] = Operator(name, handle, *tensors, *create)
            for made in (handle, *tensors):
                ffi.release(made)
        self.descriptors[key].on(arrays, *run)
        self.calls += 1


def attend_by_products(call, out, q, k, v, k_cache, v_cache, start):
    """All are token-major. The query heads of a group become the rows of one product."""
    tokens, end = len(q), start + len(q)
    call("Rearrange", k_cache[start:end], k)
    call("Rearrange", v_cache[start:end], v)
    grouped = np.full((KV_HEADS, GROUP, tokens, WIDTH), np.nan, q.dtype)
    call("Rearrange", grouped, q.reshape(tokens, KV_HEADS, GROUP, WIDTH).transpose(1, 2, 0, 3))
    rows = grouped.reshape(KV_HEADS, GROUP * tokens, WIDTH)
    scores = np.full((KV_HEADS, GROUP * tokens, end), np.nan, q.dtype)
    call("Gemm", scores, rows, k_cache[:end].transpose(1, 2, 0), run=(WIDTH**-0.5, 0))
    squares = scores.reshape(HEADS, tokens, end)
    call("CausalSoftmax", squares, squares)
    call("Gemm", rows, scores, v_cache[:end].swapaxes(0, 1), run=(1, 0))
    call("Rearrange", out.reshape(tokens, KV_HEADS, GROUP, WIDTH).transpose(1, 2, 0, 3), grouped)


def attend_fused(call, out, *arguments):
    *arrays, start = arguments
    call("Attention", out, *(array.swapaxes(0, 1) for array in arrays), create=(start,))


def layer(call, attend, w, caches, start, end):
    def fresh(*shape):
        return np.full((end - start, *shape), np.nan, x.dtype)

    x = w["tokens"][start:end].copy()
    normed, qkv, mixed = fresh(HIDDEN), fresh(ALL_HEADS * WIDTH), fresh(HEADS, WIDTH)
    call("RMSNorm", normed, x, w["attention_norm"], create=(EPS,))
    call("Rearrange", qkv, np.broadcast_to(w["bias"], qkv.shape))
    call("Gemm", qkv, normed, w["qkv"].T, run=(1, 1))
    q, k, v = np.split(qkv.reshape(-1, ALL_HEADS, WIDTH), [HEADS, HEADS + KV_HEADS], 1)
    for heads in (q, k):
        positions = np.arange(start, end, dtype=np.uint32)
        call("RoPE", heads, heads, positions, w["sin"], w["cos"], create=(0,))
    attend(call, mixed, q, k, v, *caches, start)
    call("Gemm", x, mixed.reshape(len(x), -1), w["o"].T, run=(1, 1))

    gate_up = fresh(2 * INNER)
    gate, up = np.split(gate_up, 2, 1)
    call("RMSNorm", normed, x, w["ffn_norm"], create=(EPS,))
    call("Gemm", gate_up, normed, w["gate_up"].T, run=(1, 0))
    call("SwiGLU", gate, up, gate)
    call("Gemm", x, gate, w["down"].T, run=(1, 1))
    return x


@pytest.mark.parametrize("attend", [attend_by_products, attend_fused])
@pytest.mark.parametrize("dtype", NARROW, ids=str)
def test_a_prompt_and_then_steps_through_a_layer(cpu, dtype, attend):
    weights, call = make_weights(dtype), Client(cpu)
    caches = np.full((2, CONTEXT, KV_HEADS, WIDTH), np.nan, dtype)
    out = np.concatenate([layer(call, attend, weights, caches, *step) for step in STEPS])
    assert len(call.descriptors) < call.calls * 0.7

    # The weights keep sizes as they are, so each stage passes on about the error it is given. A
    # value is stored 12 times on its way, and is summed in F32 by six products.
    additions = 2 * HIDDEN + WIDTH + len(out) + HEADS * WIDTH + INNER
    relative = (12 * float(ml_dtypes.finfo(dtype).eps) + additions * np.finfo(F32).eps) / 2
    for found, expected in zip([out, *caches[:, : len(out)]], exact_layer(weights), strict=True):
        errors = (found.astype(float) - expected).reshape(len(out), -1)
        sizes = np.linalg.norm(expected.reshape(len(out), -1), axis=1)
        assert (np.linalg.norm(errors, axis=1) <= relative * sizes).all()
    assert np.isnan(caches[:, len(out) :]).all()


@pytest.mark.parametrize("name", ["RoPE", "RMSNorm", "SwiGLU"])
@pytest.mark.parametrize("dtype", NARROW, ids=str)
def test_in_place_on_a_slice_gives_what_a_copy_gives_and_spares_the_rest(cpu, dtype, name):
    w, call = make_weights(dtype), Client(cpu)
    buffer = np.random.default_rng(1).normal(size=(7, ALL_HEADS, WIDTH)).astype(dtype)
    part, up = np.s_[:, HEADS:-KV_HEADS], buffer[:, -KV_HEADS:]

    def run(out, x):
        if name == "RoPE":
            call(name, out, x, np.arange(7, dtype=np.uint32), w["sin"], w["cos"], create=(0,))
        elif name == "RMSNorm":
            call(name, out, x, w["ffn_norm"][:WIDTH], create=(EPS,))
        else:
            call(name, out, up, x)
        return out

    expected = buffer.copy()
    expected[part] = run(np.empty_like(up), buffer[part].copy())
    run(buffer[part], buffer[part])
    assert_same(buffer, expected)
