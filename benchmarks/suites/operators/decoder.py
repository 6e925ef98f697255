"""A decoder's operators, at the shapes of a model with 32 heads of 128 and 8 heads of keys."""

import importlib
from collections.abc import Iterator
from typing import Any

import numpy as np

import infiniop as op

from ... import native
from .cases import EPS, WIDTH, Absent, Array, Case, as_node, bound
from .contenders import placed

HEADS, KV_HEADS, HEAD, HIDDEN, VOCABULARY, CONTEXT, TOP = 32, 8, 128, 14336, 32000, 1024, 50
PREFILL = 256

_random = np.random.default_rng(0)


def _values(*shape: int, dtype: Any = np.float32) -> Array:
    values = _random.random(shape, np.float32) * 4 - 2
    return native.aligned(values.astype(dtype))


def _empty(*shape: int, dtype: Any = np.float32) -> Array:
    return native.aligned(np.zeros(shape, dtype))


def cases(peers: bool) -> list[Case]:
    torch: Any = importlib.import_module("torch") if peers else Absent()
    families = _rows, _softmaxes, _rope, _attention
    return [case for tokens in (1, PREFILL) for each in families for case in each(tokens, torch)]


def _case(
    name: str, out: Array, inputs: tuple[Array, ...], *calls: Any, one_node: bool = True
) -> Case:
    """`calls` are ours, ggml's and torch's."""
    ours, ggml, torch = calls
    return Case(name, out, inputs, ours, ggml, torch, None, memory_bound=False, one_node=one_node)


def _rows(tokens: int, torch: Any) -> Iterator[Case]:
    (x, y), (w, bias) = _values(2, tokens, WIDTH), _values(2, WIDTH)
    out, total, shape = _empty(tokens, WIDTH), _empty(tokens, WIDTH), list(x.shape)
    yield _case(
        f"embedding {shape}", out, (_random.permutation(tokens).astype(np.int32), x), op.embedding,
        lambda graph, ids, table: graph.call("get_rows", table, ids),
        lambda ids, table, out: torch.index_select(table, 0, ids, out=out),
    )  # fmt: skip
    heads = x.reshape(tokens, HEADS, HEAD).swapaxes(0, 1)
    yield _case(
        f"rearrange {list(heads.shape)}", out.reshape(heads.shape), (heads,), op.rearrange,
        as_node("cont"), lambda x, out: out.copy_(x),
    )  # fmt: skip

    def ggml_add_rms_norm(graph: Any, a: Any, b: Any, w: Any) -> Any:
        added = placed(graph.call("add", a, b), total)
        return graph.call("mul", placed(graph.call("rms_norm", added, EPS), out), w)

    yield _case(
        f"add_rms_norm {shape}", out, (x, y, w),
        lambda a, b, w, out, handle: op.add_rms_norm(a, b, EPS, w, out=(out, total), handle=handle),
        ggml_add_rms_norm,
        lambda a, b, w, out: torch.rms_norm(a + b, (WIDTH,), w, EPS), one_node=False,
    )  # fmt: skip

    def ggml_layer_norm(graph: Any, x: Any, w: Any, bias: Any) -> Any:
        scaled = graph.call("mul", placed(graph.call("norm", x, EPS), out), w)
        return graph.call("add", placed(scaled, out), bias)

    yield _case(
        f"layer_norm {shape}", out, (x, w, bias),
        lambda x, w, bias, **options: op.layer_norm(x, EPS, w, bias, **options), ggml_layer_norm,
        lambda x, w, bias, out: torch.layer_norm(x, (WIDTH,), w, bias, EPS), one_node=False,
    )  # fmt: skip
    up, gate = _values(2, tokens, HIDDEN)
    yield _case(
        f"swiglu {list(up.shape)}", _empty(*up.shape), (up, gate), op.swiglu,
        lambda graph, up, gate: graph.call("swiglu_split", gate, up),
        lambda up, gate, out: torch._C._nn.silu(gate, out=out).mul_(up),
    )  # fmt: skip


def _softmaxes(tokens: int, torch: Any) -> Iterator[Case]:
    logits = _values(min(tokens, 32), VOCABULARY)
    out, shape = _empty(*logits.shape), list(logits.shape)
    yield _case(
        f"softmax {shape}", out, (logits,), op.softmax, as_node("soft_max"),
        lambda x, out: torch.softmax(x, -1, out=out),
    )  # fmt: skip
    yield _case(
        f"log_softmax {shape}", out, (logits,), op.log_softmax, None,
        lambda x, out: torch.log_softmax(x, -1, out=out),
    )  # fmt: skip
    indices = _empty(len(logits), TOP, dtype=np.int32)
    # ggml's top_k gives neither the values nor an order.
    yield _case(
        f"topk, {TOP} of {shape}", _empty(*indices.shape), (logits,),
        lambda x, out, handle: op.topk(x, TOP, out=(out, indices), handle=handle),
        None, lambda x, out: torch.topk(x, TOP)[0],
    )  # fmt: skip
    if tokens > 1:
        x = _values(tokens, WIDTH)
        yield _case(
            f"softmax, axis 0 of {list(x.shape)}", _empty(*x.shape), (x,),
            bound(op.softmax, 0), None, lambda x, out: torch.softmax(x, 0, out=out),
        )  # fmt: skip
    scores = _values(HEADS, tokens, CONTEXT if tokens == 1 else tokens)
    mask = _mask(tokens, scores.shape[-1], np.float32)
    yield _case(
        f"causal_softmax {list(scores.shape)}", _empty(*scores.shape), (scores,), op.causal_softmax,
        lambda graph, x: graph.call("soft_max_ext", x, graph.tensor(mask), 1.0, 0.0),
        lambda x, out: torch.softmax(torch.add(x, torch.from_numpy(mask), out=out), -1, out=out),
    )  # fmt: skip


def _mask(tokens: int, keys: int, dtype: Any) -> Array:
    return np.triu(np.full((tokens, keys), -np.inf, dtype), keys - tokens + 1)


def _rope(tokens: int, torch: Any) -> Iterator[Case]:
    """ggml works out its sines in each call, and torch is given those of these positions."""
    x, pos, half = _values(tokens, HEADS, HEAD), np.arange(1, tokens + 1, dtype=np.int32), HEAD // 2
    angles = np.arange(tokens + 1)[:, None] * 10000 ** (-np.arange(half) / half)
    sin, cos = (native.aligned(f(angles).astype(np.float32)) for f in (np.sin, np.cos))

    def with_torch(x: Any, _: Any, sin: Any, cos: Any, out: Any) -> Any:
        (u, v), s, c = x.chunk(2, -1), sin[1:, None], cos[1:, None]
        torch.mul(u, c, out=out[..., :half]).addcmul_(v, s, value=-1)
        torch.mul(u, s, out=out[..., half:]).addcmul_(v, c)
        return out

    neox = 2
    yield _case(
        f"rope {list(x.shape)}", _empty(*x.shape), (x, pos, sin, cos),
        bound(op.rope, "gpt_neox"),
        lambda graph, x, pos, *_: graph.call("rope", x, pos, HEAD, neox), with_torch,
    )  # fmt: skip


def _attention(tokens: int, torch: Any) -> Iterator[Case]:
    """The peers find the new keys and values in the caches; only we store them."""
    keys = CONTEXT if tokens == 1 else tokens
    q, mask = _values(HEADS, tokens, HEAD), _mask(tokens, keys, np.float16)

    def with_ggml(graph: Any, q: Any, _k: Any, _v: Any, *caches: Any) -> Any:
        return graph.call("flash_attn_ext", q, *caches, graph.tensor(mask), HEAD**-0.5, 0.0, 0.0)

    def with_torch(q: Any, _k: Any, _v: Any, *caches: Any, out: Any) -> Any:
        return torch.nn.functional.scaled_dot_product_attention(
            q[None], caches[0][None], caches[1][None], is_causal=tokens > 1, enable_gqa=True
        )[0].transpose(0, 1)

    for name, dtype in ("F32", np.float32), ("F16", np.float16):
        caches = _values(2, KV_HEADS, keys, HEAD, dtype=dtype)
        k, v = caches[:, :, -tokens:].astype(np.float32)
        yield _case(
            f"attention, {tokens} of {keys} tokens, {name} cache", _empty(tokens, HEADS, HEAD),
            (q, k, v, *caches), bound(op.attention, keys - tokens), with_ggml,
            with_torch if name == "F32" else None,  # It takes one type for all.
        )  # fmt: skip
