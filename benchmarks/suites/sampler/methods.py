"""The `sample` suite's tables of requests, of the rarer methods, and of agreement."""

import ctypes
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import infiniop
from infiniop._cli.logits_file import shipped

from ...bench import Bench
from ...table import Row, at_most
from ...timing import Job, python_job
from .cases import VOCABULARY, Rows, synthetic
from .ours import read, sample_row
from .peers import LlamaChain

CHAT: dict[str, Any] = {"top_k": 50, "top_p": 0.9, "temperature": 0.8}
PENALTIES = {"repetition_penalty": 1.1, "frequency_penalty": 0.1, "presence_penalty": 0.1}
LLAMA_CPP = {"order": "llama.cpp", "top_k": 40, "top_p": 0.95, "min_p": 0.05, "temperature": 0.8}
_STEPS = 128


def _steps(row: Rows, settings: dict[str, Any], **overrides: Any) -> Job:
    """Each pass takes steps of a new copy, so that the history stays near its length."""
    start = infiniop.Sampler(seed=1, **settings)
    start.sample(row, **overrides)

    def run(passes: int) -> None:
        for _ in range(passes):
            sample = start.copy().sample
            for _ in range(_STEPS):
                sample(row, **overrides)

    return Job(run, _STEPS)


def from_python(bench: Bench) -> Iterator[Row]:
    """Microseconds a token from Python. The chat settings are k=50 p=0.9 T=0.8."""
    rows, random = synthetic(), np.random.default_rng(1)
    row, history = rows[0], random.integers(VOCABULARY, size=512)
    mask = random.integers(-(2**31), 2**31, VOCABULARY // 32, np.int32)
    distinct = random.choice(VOCABULARY, 5000, replace=False)
    edited = CHAT | PENALTIES | {"history": history}
    # A real tokenizer has thousands of breakers, and this text repeats its last six tokens.
    dry = {"dry_multiplier": 0.8, "dry_breakers": distinct[:3000], "xtc_probability": 0.5}
    looping = {"history": np.concatenate([history, history[-30:-24]])}
    sample = partial(infiniop.sample, row, **CHAT, seed=1)
    cases: dict[str, tuple[Callable[[], Job], float | None]] = {
        "sample: chat": (lambda: python_job(sample), None),
        "sample: chat, raw logprob": (lambda: python_job(partial(sample, logprobs=True)), 6),
        "sample: chat, 20 raw logprobs": (
            lambda: python_job(partial(sample, top_logprobs=20)),
            None,
        ),
        "Sampler: chat": (lambda: _steps(row, CHAT), None),
        "Sampler: chat, penalties on 512, a mask": (lambda: _steps(row, edited, mask=mask), 4),
        "the same after 128,000 of prompt, 5,000 distinct": (
            lambda: _steps(row, edited | {"prompt": random.choice(distinct, 128_000)}, mask=mask),
            6,
        ),
        "Sampler: llama.cpp's defaults, DRY and XTC": (
            lambda: _steps(row, LLAMA_CPP | dry | looping),
            6,
        ),
    }
    for name, times in bench.best(cases, lambda n: {"infiniop": cases[n][0](), "read": read(rows)}):
        reads, limit = times["infiniop"] / times["read"], cases[name][1]
        yield {"call": name, **times, "reads": reads, **(at_most(reads, limit) if limit else {})}


# Our settings; llama.cpp's stage and its arguments; transformers' warper and its argument.
METHODS: dict[str, tuple[dict[str, float], tuple[Any, ...], tuple[Any, ...]]] = {
    "typical-p 0.9": ({"typical_p": 0.9}, ("typical", 0.9, 1), ("Typical", 0.9)),
    "top-n-sigma 1.5": ({"top_n_sigma": 1.5}, ("top_n_sigma", 1.5), ()),
    # No token of this row has the default threshold's probability.
    "XTC 0.005": ({"xtc_probability": 1, "xtc_threshold": 0.005}, ("xtc", 1.0, 0.005, 1, 0), ()),
    "epsilon 0.0003": ({"epsilon_cutoff": 3e-4}, (), ("Epsilon", 3e-4)),
    "eta 0.0003": ({"eta_cutoff": 3e-4}, (), ("Eta", 3e-4)),
    "top-h 0.4": ({"top_h": 0.4}, (), ("TopH", 0.4)),
    "dynamic temperature 0.5": ({"dynatemp_range": 0.5}, ("temp_ext", 1.0, 0.5, 1.0), ()),
    "Mirostat 1": ({"mirostat": 1}, ("mirostat", VOCABULARY, 0, 5.0, 0.1, 100), ()),
    "Mirostat 2": ({"mirostat": 2}, ("mirostat_v2", 0, 5.0, 0.1), ()),
    "adaptive-p 0.2": ({"adaptive_target": 0.2}, ("adaptive_p", 0.2, 0.9, 0), ()),
}
_DRAWS_ITSELF = "mirostat", "mirostat_v2", "adaptive_p"


def _llama_cpp(rows: Rows, stage: str, *arguments: object) -> Job:
    import llama_cpp

    chain, made = LlamaChain(rows[0], None), getattr(llama_cpp, f"llama_sampler_init_{stage}")
    chain.call("add_stage", ctypes.cast(made(*arguments), ctypes.c_void_p).value)
    if stage not in _DRAWS_ITSELF:
        chain.call("add_draw", 0, 1.0, 0.0, 1.0)
    return Job(partial(chain.call, "sample_rows", rows, len(rows)), len(rows))


def _transformers(rows: Rows, name: str, value: float) -> Job:
    import torch
    import transformers

    torch.set_num_threads(1)
    warper, scores = getattr(transformers, f"{name}LogitsWarper")(value), torch.from_numpy(rows)
    job = python_job(lambda: torch.multinomial(warper(None, scores).softmax(-1), 1))
    return Job(torch.inference_mode()(job.run))


def methods(bench: Bench) -> Iterator[Row]:
    """Microseconds a token with one method on the whole row, and then the draw."""
    rows = synthetic()

    def jobs(name: str) -> dict[str, Job]:
        settings, stage, warper = METHODS[name]
        found = {"infiniop": sample_row(rows[0], dict(settings)), "read": read(rows)}
        if bench.peers and stage:
            found["llama.cpp"] = _llama_cpp(rows, *stage)
        if bench.peers and warper:
            found["transformers"] = _transformers(rows, *warper)
        return found

    for name, times in bench.best(METHODS, jobs):
        ours, one_read = times.pop("infiniop"), times.pop("read")
        row: Row = {"method": name, "infiniop": ours, "read": one_read, "reads": ours / one_read}
        peers: Row = {peer: times.get(peer, "") for peer in ("llama.cpp", "transformers") if times}
        lead = {"lead": min(times.values()) / ours} if times else {}
        yield {**row, **at_most(ours / one_read, 20), **peers, **lead}


# Each with its share of the draws. The deeper the draws, the more often two roundings would part.
COMPARED: dict[str, tuple[dict[str, Any], float]] = {
    "no filter": ({}, 0.25),
    "T=1.5": ({"temperature": 1.5}, 0.1),
    "p=0.95": ({"top_p": 0.95}, 0.25),
    "p=0.95 T=1.5": ({"top_p": 0.95, "temperature": 1.5}, 0.1),
    "k=50 p=0.9 T=0.8": (CHAT, 0.25),
    "typical-p 0.9, T=1.5": ({"typical_p": 0.9, "temperature": 1.5}, 0.01),
    "top-n-sigma 3, eta 0.001": ({"top_n_sigma": 3, "eta_cutoff": 1e-3}, 0.01),
    "dynamic temperature, XTC": ({"dynatemp_range": 0.7, "xtc_probability": 0.5}, 0.01),
    "Mirostat 2, T=1.5": ({"mirostat": 2, "temperature": 1.5}, 0.02),
}


def agreement(bench: Bench) -> Iterator[Row]:
    """Seeded draws from the shipped logits, on each instruction set of this processor."""
    isas, batch = infiniop.available_isas(), 250 if bench.quick else 12_500
    handles = [infiniop.Handle(isa=isa) for isa in isas]
    for name in bench.each(COMPARED):
        settings, share = COMPARED[name]
        draws = differences = 0
        for turn in range(4 if bench.quick else round(10**7 * share / batch)):
            row = shipped().rows[turn % 4]
            rows, seeds = np.broadcast_to(row, (batch, len(row))), range(draws, draws + batch)
            tokens = [
                infiniop.sample(rows, seed=seeds, handle=h, **settings).tokens for h in handles
            ]
            draws += batch
            differences += int((np.array(tokens) != tokens[0]).any(axis=0).sum())
        yield {"setting": name, "on": ", ".join(isas), "draws": draws, "differences": differences}
