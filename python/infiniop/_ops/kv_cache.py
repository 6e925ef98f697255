"""Filling a KV cache, and attention over a paged one."""

from __future__ import annotations

from typing import Any, TypeVar

from .._core.operator import Operator, Planned, Spec
from .._core.runtime import Handle
from .._core.scalars import real, unsigned
from .._core.types import Input, Out, T
from .attention import plan_scaled_attention

__all__ = ["kv_caching", "paged_attention", "paged_attention_prefill", "paged_caching"]

Cache = TypeVar("Cache")


def _plan_caching(
    k: Spec, v: Spec, places: Spec, k_cache: Spec | None, v_cache: Spec | None
) -> Planned:
    return [k_cache, v_cache], ()


def _plan_attention(q: Spec, _: Spec, v_cache: Spec, *rest: Any) -> Planned:
    """The last of `rest` is C's parameters, of which the scale may be None."""
    return plan_scaled_attention(q, v_cache, *rest[-1])


_PAGED = "out q k_cache v_cache tables lengths"
_paged_caching = Operator(
    "paged_caching", "PagedCaching", "k_cache v_cache k v slots", _plan_caching, outputs=2
).call
_kv_caching = Operator(
    "kv_caching", "KVCaching", "k_cache v_cache k v past", _plan_caching, outputs=2
).call
_paged_attention = Operator(
    "paged_attention_ex", "PagedAttentionEx", f"{_PAGED} q_offsets? slopes? sinks?", _plan_attention
).run
_prefill = Operator(
    "paged_attention_prefill",
    "PagedAttentionPrefill",
    f"{_PAGED} q_offsets slopes?",
    _plan_attention,
).run


def paged_caching(
    k_cache: Cache,
    v_cache: Cache,
    k: Input[T],
    v: Input[T],
    slots: Input[T],
    *,
    handle: Handle | None = None,
) -> tuple[Cache, Cache]:
    """Stores k [T, Hkv, D] and v [T, Hkv, Dv] in caches [blocks, Hkv, P, D or Dv]. Returns those.

    Token t goes to row slots[t] % P of block slots[t] // P, and a negative slot is padding. All are
    float16, bfloat16 or float32. A float16 cache stores a magnitude of 65,520 or more as infinity.
    """
    _paged_caching(handle, [k_cache, v_cache], (), (k, v, slots))
    return k_cache, v_cache


def kv_caching(
    k_cache: Cache,
    v_cache: Cache,
    k: Input[T],
    v: Input[T],
    past: Input[T],
    *,
    handle: Handle | None = None,
) -> tuple[Cache, Cache]:
    """Stores k and v, [B, Hkv, S, D or Dv], in caches [B, Hkv, L, D or Dv], and returns those.

    The tokens of batch b go to its rows from past[b] on. The types are as in ``paged_caching``.
    """
    _kv_caching(handle, [k_cache, v_cache], (), (k, v, past))
    return k_cache, v_cache


def paged_attention(
    q: Input[T],
    k_cache: Input[T],
    v_cache: Input[T],
    tables: Input[T],
    lengths: Input[T],
    q_offsets: Input[T] | None = None,
    slopes: Input[T] | None = None,
    sinks: Input[T] | None = None,
    *,
    scale: float | None = None,
    soft_cap: float = 0.0,
    window: int | None = None,
    out: Out[T] = None,
    handle: Handle | None = None,
) -> T:
    """Causal grouped-query attention for R sequences over a paged cache. Returns [T, Hq, Dv].

    q is [T, Hq, D], and the caches are as ``paged_caching`` fills them. Key j of sequence r is in
    block tables[r, j // P]. The sequence has lengths[r] keys, the last of which are those of its
    queries: rows q_offsets[r] to q_offsets[r + 1] - 1 of q, or row r without ``q_offsets``. A
    length of 0 is padding, and gives zeros. Table entries that no query needs may hold anything.

    A score is scale * q.k, which a ``soft_cap`` above 0 turns into soft_cap * tanh(score /
    soft_cap). ``scale`` is 1 / sqrt(D) by default. With a ``window`` above 0, a query sees only
    that many keys, its own included. ``slopes`` are ALiBi's, and ``sinks`` give each head a score
    of value 0; both are float32 [Hq].
    """
    name = "paged_attention_ex"
    scoring = (
        None if scale is None else real(f"{name}: scale", scale),
        real(f"{name}: soft_cap", soft_cap),
        0 if window is None else unsigned(f"{name}: window", window),
    )
    arrays = q, k_cache, v_cache, tables, lengths, q_offsets, slopes, sinks
    return _paged_attention(handle, out, (scoring,), *arrays)


def paged_attention_prefill(
    q: Input[T],
    k_cache: Input[T],
    v_cache: Input[T],
    tables: Input[T],
    lengths: Input[T],
    q_offsets: Input[T],
    slopes: Input[T] | None = None,
    *,
    scale: float | None = None,
    out: Out[T] = None,
    handle: Handle | None = None,
) -> T:
    """``paged_attention`` with ``q_offsets``, as InfiniCore has it."""
    scoring = (None if scale is None else real("paged_attention_prefill: scale", scale),)
    return _prefill(
        handle, out, (scoring,), q, k_cache, v_cache, tables, lengths, q_offsets, slopes
    )
