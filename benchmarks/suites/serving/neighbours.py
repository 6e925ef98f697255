"""The other operators of InfiniLM's models, each beside the usual way to spell it in torch."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np

import infiniop

from ...bench import Bench
from ...table import Row
from ...timing import Job, torch_job
from .attention import HEADS, KV_HEADS, WIDTH, Array, as_tensor, captured, values

# Our call, which takes a handle and returns its first output, and torch's.
Pair = tuple[Callable[..., Any], Callable[[], Any]]
F16 = np.float16


def _paged_caching(torch: Any, tokens: int) -> Pair:
    caches, new = (
        values(2, 64, KV_HEADS, 16, WIDTH, dtype=F16),
        values(2, tokens, KV_HEADS, WIDTH, dtype=F16),
    )
    slots = np.random.default_rng(0).permutation(64 * 16)[:tokens]
    theirs, rows = as_tensor(caches.copy()).transpose(2, 3), as_tensor(new)
    places = as_tensor(slots // 16), as_tensor(slots % 16)
    return (
        partial(infiniop.paged_caching, caches[0], caches[1], new[0], new[1], slots),
        lambda: [theirs[i].index_put_(places, rows[i]).transpose(1, 2) for i in range(2)],
    )


def _prefill(torch: Any, tokens: int) -> Pair:
    q, dense = values(tokens, HEADS, WIDTH), values(2, 1, KV_HEADS, 1024, WIDTH)
    order = np.random.default_rng(0).permutation(64)
    caches = dense.reshape(2, KV_HEADS, 64, 16, WIDTH).swapaxes(1, 2)[:, order].copy()
    indices = np.argsort(order)[None], np.array([1024]), np.array([0, tokens])
    queries, (k, v) = as_tensor(q).transpose(0, 1)[None], as_tensor(dense)
    mask = torch.full((tokens, 1024), -torch.inf).triu(1025 - tokens)
    attend = torch.nn.functional.scaled_dot_product_attention
    return (
        partial(infiniop.paged_attention_prefill, q, caches[0], caches[1], *indices),
        lambda: attend(queries, k, v, mask, enable_gqa=True)[0].transpose(0, 1),
    )


def _silu_and_mul(torch: Any, tokens: int) -> Pair:
    x = values(tokens, 2 * 14336)
    (gate, up), out = as_tensor(x).chunk(2, 1), torch.empty(tokens, 14336)
    return partial(infiniop.silu_and_mul, x), lambda: torch._C._nn.silu(gate, out=out).mul_(up)


def _topksoftmax(torch: Any, tokens: int) -> Pair:
    logits = as_tensor(x := values(tokens, 128))
    return partial(infiniop.topksoftmax, x, 8, True), lambda: logits.topk(8).values.softmax(1)


def _topkrouter(torch: Any, tokens: int) -> Pair:
    x, bias = values(tokens, 256), values(256) / 10
    logits, offsets = as_tensor(x), as_tensor(bias)

    def route() -> Any:
        scores = logits.sigmoid()
        groups = (scores + offsets).view(tokens, 8, 32)
        worst = groups.topk(2).values.sum(2).topk(4, largest=False).indices
        groups.scatter_(1, worst[..., None].expand(-1, -1, 32), 0)
        chosen = scores.gather(1, groups.view(tokens, 256).topk(8).indices)
        return chosen * (2.5 / chosen.sum(1, keepdim=True))

    return partial(infiniop.topkrouter, x, bias, 2.5, 8), route


def _words(*shape: int) -> Array:
    return np.random.default_rng(0).integers(-(2**31), 2**31, shape, np.int32)


def _dequantize_awq(torch: Any, rows: int) -> Pair:
    arrays = _words(rows, 512), values(rows // 128, 4096, dtype=F16), _words(rows // 128, 512)
    qweight, scales, zeros = map(as_tensor, arrays)
    shifts = torch.tensor([0, 16, 4, 20, 8, 24, 12, 28], dtype=torch.int32)

    def expand() -> Any:
        q, z = (
            (w[..., None] >> shifts).char().view(len(zeros), -1, 4096) & 15
            for w in (qweight, zeros)
        )
        return ((q - z) * scales[:, None]).view(rows, 4096)

    return partial(infiniop.dequantize_awq, *arrays), expand


def _dequantize_gptq(torch: Any, rows: int) -> Pair:
    arrays = _words(rows // 8, 4096), values(rows // 128, 4096, dtype=F16), _words(rows // 128, 512)
    g_idx = np.random.default_rng(0).permutation(rows).astype(np.int32) // 128
    qweight, scales, zeros, groups = map(as_tensor, (*arrays, g_idx))
    shifts = torch.arange(0, 32, 4, dtype=torch.int32)

    def expand() -> Any:
        q = (qweight[:, None] >> shifts[:, None]).char().view(rows, 4096) & 15
        z = ((zeros[..., None] >> shifts).char().view(-1, 4096) & 15) + 1
        return (q - z.index_select(0, groups)) * scales.index_select(0, groups)

    return partial(infiniop.dequantize_gptq, *arrays, g_idx), expand


CASES: dict[str, tuple[Callable[[Any, int], Pair], tuple[int, ...]]] = {
    "paged_attention_prefill, F32, the last tokens of 1,024": (_prefill, (256,)),
    "paged_caching, F16": (_paged_caching, (8, 256)),
    "silu_and_mul, F32, to 14,336": (_silu_and_mul, (1, 256)),
    "topksoftmax, 8 of 128": (_topksoftmax, (1, 256)),
    "topkrouter, 8 of 256": (_topkrouter, (1, 256)),
    "dequantize_awq, F16, 4,096 columns": (_dequantize_awq, (4096,)),
    "dequantize_gptq, F16, 4,096 columns": (_dequantize_gptq, (4096,)),
}


def _jobs(case: tuple[str, int]) -> dict[str, Job]:
    import torch

    ours, theirs = CASES[case[0]][0](torch, case[1])
    found, expected = (r[0] if isinstance(r, tuple | list) else r for r in (ours(), theirs()))
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4)
    return {"infiniop": captured([ours], 1), "torch": torch_job(theirs, 1)}


def neighbours(bench: Bench) -> Iterator[Row]:
    """Microseconds on one thread."""
    cases = [case for name, (_, sizes) in CASES.items() for case in product([name], sizes)]
    for (name, rows), times in bench.best(cases if bench.peers else (), _jobs):
        yield {"operator": name, "rows": rows, **times, "lead": times["torch"] / times["infiniop"]}
