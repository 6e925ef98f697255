"""`infiniop.distributed` beside an all-gather of the logits followed by `infiniop.sample`."""

import itertools
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import infiniop
from infiniop._core.errors import check
from infiniop._core.native import ffi, lib
from infiniop._sampling.params import Params

from ...bench import Bench
from ...table import Row, at_least
from ..sampler.cases import VOCABULARY, synthetic
from .cluster import Cluster
from .traffic import rounds

PEERS = ("torch",)

_HEADLINE = "k=50 p=0.9"
_HISTORY = list(range(0, VOCABULARY, 297))
_MASK = np.random.default_rng(0).integers(2**31, size=VOCABULARY // 32, dtype=np.int32)
_SETTINGS: dict[str, dict[str, Any]] = {
    _HEADLINE: {"top_k": 50, "top_p": 0.9},
    "greedy": {"temperature": 0},
    "k=50 p=0.9, raw logprobs": {"top_k": 50, "top_p": 0.9, "top_logprobs": 5},
    "k=50 p=0.9, a mask, penalties": {
        **{"top_k": 50, "top_p": 0.9, "mask": _MASK},
        **{"history": _HISTORY, "repetition_penalty": 1.1},
    },
    "p=0.9 T=0.4 (peaked)": {"top_p": 0.9, "temperature": 0.4},
    "p=0.95 T=1.5 (flat)": {"top_p": 0.95, "temperature": 1.5},
    "typical_p=0.9": {"typical_p": 0.9},
    "k=50 p=0.9, probs": {"top_k": 50, "top_p": 0.9, "probs": True},
    "score, raw": {"logprobs": "raw"},
    "score, p=0.95": {"top_p": 0.95},
}


def _contenders(group: Any, batch: int, name: str) -> list[Callable[[int], Any]]:
    """Ours and the all-gather, as functions of the step."""
    import torch
    import torch.distributed as dist

    from infiniop import distributed

    rank, size = group.rank(), group.size()
    whole = torch.from_numpy(synthetic(count=batch)).bfloat16()
    local = whole.chunk(size, dim=1)[rank].contiguous()
    slices, joined = local.new_empty(size, *local.shape), torch.empty_like(whole)
    seeds = list(range(batch)) if batch > 1 else 0
    settings = _SETTINGS[name] | {"handle": infiniop.Handle(threads=1), "seed": seeds}
    given = whole.argmax(-1).numpy()

    def call(module: Any, logits: Any, step: int, *where: object) -> Any:
        if name.startswith("score"):
            return module.score(logits, given, *where, **settings)
        return module.sample(logits, *where, step=step, **settings).tokens

    def gathered(step: int) -> Any:
        dist.all_gather_single(slices.view(-1), local.view(-1), group)
        if batch == 1:  # One row's slices are in order already.
            return call(infiniop, slices.view(1, -1), step)
        joined.view(batch, size, -1).copy_(slices.transpose(0, 1))
        return call(infiniop, joined, step)

    return [lambda step: call(distributed, local, step, group), gathered]


def _measure(rank: int, size: int, batch: int, name: str, turns: int) -> Row:
    import torch.distributed as dist

    group = dist.new_group()  # so that no case pads its messages to the size of the one before
    ours, gathered = contenders = _contenders(group, batch, name)
    steps = range(8 if batch > 8 else 16)
    for step in steps:
        np.testing.assert_allclose(ours(step), gathered(step), rtol=0, atol=1e-5)
    with rounds() as seen:
        for step in steps:
            ours(step)

    times = np.empty((turns, 2, len(steps)))
    for turn, side in itertools.product(range(turns), range(2)):
        contenders[side](0)  # which also lines the ranks up
        for step in steps:
            start = time.perf_counter()
            contenders[side](step)
            times[turn, side, step] = time.perf_counter() - start
    dist.destroy_process_group(group)
    # The steps differ in their draws, and so in their rounds.
    own, other = (np.median(times, axis=0).mean(axis=1) * 1e6).tolist()
    received = round(sum(size for _, size in seen) / len(steps))
    row: Row = {"rounds": len(seen) / len(steps), "bytes": received}
    fewer = batch * (VOCABULARY - VOCABULARY // size) * 2 / received
    return {**row, "fewer": fewer, "infiniop": own, "all-gather": other, "lead": other / own}


def gloo(bench: Bench) -> Iterator[Row]:
    """Microseconds a call, and the bytes that a rank receives. Two ranks of one thread each, over
    loopback. V = 151,936, BF16, N(0, 3^2)."""
    if not bench.peers:
        return
    with tempfile.TemporaryDirectory() as folder, Cluster(2, Path(folder)) as cluster:
        for batch, name in bench.each(itertools.product((32, 16, 8, 1), _SETTINGS)):
            found = cluster.run(_measure, batch, name, 5 if bench.quick else 21)[0]
            goal = 5 if (batch, name) == (32, _HEADLINE) else round(1 / 1.2, 3)
            yield {"batch": batch, "setting": name, **found, **at_least(found["lead"], goal)}


def calculated(bench: Bench) -> Iterator[Row]:
    """Calculated, not measured: the bytes that a rank receives for a batch of 32. V = 151,936,
    BF16."""
    batch, header, token_and_status = 32, 32, 12

    def records(settings: dict[str, Any]) -> int:
        advice = ffi.new("infiniopShardAdvice_t *")
        params = Params("sample", settings, (), False)
        check(lib.infiniopAdviseShards(advice, params.structs, 1, VOCABULARY, 0, 0))
        return int(header + batch * advice.record_bytes)

    for size in bench.each((8, 64)):
        piece, share = 2 * -(-VOCABULARY // size), -(-batch // size)
        from_each = {
            "all-gather of the logits": (1, batch * piece),
            "records, greedy": (1, records(_SETTINGS["greedy"])),
            f"records, {_HEADLINE}": (1, records(_SETTINGS[_HEADLINE])),
            "all-to-all, for any settings": (3, header + share * (piece + token_and_status)),
        }
        for route, (count, received) in from_each.items():
            row: Row = {"ranks": size, "route": route, "rounds": count}
            total = received * (size - 1)
            yield {
                **row,
                "bytes": total,
                "a row": total // batch,
                "fewer": batch * piece / received,
            }


TABLES = gloo, calculated
