"""Jobs for the other samplers. All renormalise after top-k, which spares them the row's sum."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import native
from ...timing import Job
from .cases import Rows, Setting


class LlamaChain:
    """llama.cpp's sampler chain for a setting. llama.cc has the functions that `call` names."""

    def __init__(self, row: Rows, setting: Setting | None) -> None:
        self._loops = native.load(Path(__file__).with_name("llama.cc"), *native.with_llama_cpp())
        self._chain = native.ffi.gc(self._loops.create(len(row)), self._loops.destroy)
        if setting is None:
            return  # for the caller to fill
        if setting.edits:
            edits = setting.edits.arguments(row)
            history, bias = edits["history"], edits["bias"]
            self.call("set_mask", edits["mask"])
            biases = np.fromiter(bias, np.int32), np.fromiter(bias.values(), np.float32)
            self.call("add_bias", *biases, len(bias))
            if setting.topk > 0:
                # Its penalties look up every candidate, so its header advises a top-k before them.
                # They only lower logits here, so one this wide does not change the result.
                self.call("add_top_k", setting.topk + len(set(history)))
            penalties = (edits[f"{k}_penalty"] for k in ("repetition", "frequency", "presence"))
            self.call("add_penalties", history, len(history), *penalties)
        self.call("add_draw", setting.topk, setting.topp, setting.min_p, setting.temperature)

    def call(self, function: str, *arguments: object) -> None:
        getattr(self._loops, function)(self._chain, *native.pointers(*arguments))


def llama_cpp(rows: Rows, setting: Setting) -> Job:
    chain = LlamaChain(rows[0], setting)
    return Job(functools.partial(chain.call, "sample_rows", rows, len(rows)), len(rows))


def transformers(rows: Rows, setting: Setting) -> Job:
    """The steps that `generate` takes between the logits and the token."""
    import torch
    from transformers import TemperatureLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

    torch.set_num_threads(1)
    warpers = []
    if setting.temperature != 1:
        warpers.append(TemperatureLogitsWarper(setting.temperature))
    if setting.topk > 0:
        warpers.append(TopKLogitsWarper(setting.topk))
    if setting.topp < 1:
        warpers.append(TopPLogitsWarper(setting.topp))

    def sample(scores: Any) -> Any:
        if setting.greedy:
            return scores.argmax(-1)
        for warper in warpers:
            scores = warper(None, scores)
        return torch.multinomial(scores.softmax(-1), 1)

    job = _row_by_row(sample, torch.from_numpy(rows).split(1))
    return Job(torch.inference_mode()(job.run), job.calls)


def numpy(rows: Rows, setting: Setting) -> Job:
    random = np.random.default_rng(0)
    return _row_by_row(lambda row: numpy_sample(row, setting, random.random()), list(rows))


def numpy_sample(logits: NDArray[np.float32], setting: Setting, draw: float) -> int:
    """Written for speed: it partitions and sorts only the tokens that might be kept."""
    if setting.greedy:
        return int(logits.argmax())
    ids = None
    if (k := setting.topk) > 0:
        # Each of k blocks has a token at or above the least of their maxima.
        floor = logits[: len(logits) // k * k].reshape(k, -1).max(1).min()
        ids = np.flatnonzero(logits >= floor)
        ids = ids[np.argpartition(-logits[ids], k - 1)[:k]]
        logits = logits[ids]
    weights = logits - logits.max()
    if setting.temperature != 1:
        weights /= setting.temperature
    np.exp(weights, out=weights)
    if setting.topp < 1:
        total = weights.sum()
        # Tokens lighter than this hold less than 1 - p between them.
        kept = np.flatnonzero(weights >= (1 - setting.topp) * total / len(weights))
        ranked = np.sort(weights[kept])[::-1]
        lightest = ranked[ranked.cumsum()[:-1].searchsorted(setting.topp * total)]
        kept = kept[weights[kept] >= lightest]
        weights, ids = weights[kept], kept if ids is None else ids[kept]
    mass = weights.cumsum()
    index = mass[:-1].searchsorted(np.float32(draw) * mass[-1], "right")
    return int(index if ids is None else ids[index])


def _row_by_row(sample: Callable[[Any], object], rows: Sequence[Any]) -> Job:
    def run(passes: int) -> None:
        for row in rows:
            for _ in range(passes):
                sample(row)

    return Job(run, len(rows))


PEERS = {"llama.cpp": llama_cpp, "transformers": transformers, "NumPy": numpy}
