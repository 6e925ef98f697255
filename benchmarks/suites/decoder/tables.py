"""The decoder's tables."""

import functools
from collections.abc import Iterator, Mapping
from itertools import product
from typing import NamedTuple

import numpy as np

import infiniop
from infiniop._core.native import lib
from llama.checkpoint import Checkpoint, load

from ...bench import Bench
from ...table import Cell, Row, at_least
from ...timing import Job, python_job
from ..matmul.rounds import best_times
from . import inputs, quality, runners
from .llama_cpp import LlamaCpp
from .runners import Runner

THREADS = {"threads=1": 1, "threads=2": 2}


class Phase(NamedTuple):
    begin: int
    end: int
    step: int


PHASES = {"prefill": Phase(0, 512, 512), "decode": Phase(512, 640, 1)}
WARM_UP = Phase(0, 64, 64), Phase(64, 68, 1)
LENGTH = PHASES["decode"].end

# Of the spread of the logits. Each side rounds its activations to 8 bits in its own way.
DISAGREEMENT = 0.15


@functools.lru_cache(1)
def _checkpoint(type: str) -> Checkpoint:
    return load(str(inputs.gguf_file(type)))


def _warm_up(contenders: Mapping[str, Runner]) -> None:
    """Also checks that all compute the same thing."""
    for phase in WARM_UP:
        expected, *others = (run(*phase) for run in contenders.values())
        for name, logits in zip(list(contenders)[1:], others, strict=True):
            if not (gap := np.std(logits - expected) / np.std(expected)) <= DISAGREEMENT:
                raise SystemExit(f"llama.cpp, {name}: its logits are {gap:.0%} away from ours")


def _rates(contenders: Mapping[str, Runner], rounds: int) -> dict[str, dict[str, float]]:
    """Tokens a second, by phase and contender."""
    _warm_up(contenders)
    jobs = {
        (label, name): python_job(functools.partial(run, *phase))
        for label, phase in PHASES.items()
        for name, run in contenders.items()
    }
    times = best_times(jobs, rounds)
    return {
        label: {name: (end - begin) / times[label, name] * 1e6 for name in contenders}
        for label, (begin, end, _) in PHASES.items()
    }


def speed(bench: Bench) -> Iterator[Row]:
    """Tokens a second from one GGUF file: 512 of prefill, then 128 of decode."""
    for type, label in bench.each(product(("f16", "q8_0", "q4_0"), THREADS)):
        if not bench.peers and type != "f16":  # llama.cpp makes these files.
            continue
        tokens, threads, file = inputs.tokens(LENGTH), THREADS[label], inputs.gguf_file(type)
        contenders = {"infiniop": runners.ours(_checkpoint(type), tokens, threads)}
        if bench.peers:
            contenders["flash"] = LlamaCpp(file, tokens, threads, flash=True)
            contenders["no flash"] = LlamaCpp(file, tokens, threads, flash=False)
        for phase, rates in _rates(contenders, 1 if bench.quick else 3).items():
            row: dict[str, Cell] = {"type": type.upper(), "threads": threads, "phase": phase}
            row["infiniop"] = rate = rates.pop("infiniop")
            if rates:
                lead = rate / max(rates.values())
                row |= {f"llama.cpp, {name}": theirs for name, theirs in rates.items()}
                row |= {"lead": lead, **at_least(lead, 1)}
            yield row


def reference(bench: Bench) -> Iterator[Row]:
    """Tokens a second of transformers in F32, on the same tokens, in one round."""
    for label in bench.each(THREADS if bench.peers else ()):
        runner = runners.with_transformers(inputs.tokens(LENGTH), THREADS[label])
        rates = _rates({"transformers": runner}, 1)
        yield {"threads": THREADS[label], **{p: rates[p]["transformers"] for p in PHASES}}


def crowding(bench: Bench) -> Iterator[Row]:
    """Our Q4_0 decode on a crowded machine, in tokens a second: 32 tokens after the first 64."""
    cores, steps = infiniop.Handle().threads, Phase(64, 96, 1)
    settings = {
        "one thread": (1, False),
        "a thread a core": (cores, False),
        "4 threads a core": (4 * cores, False),
        "16 threads a core": (min(16 * cores, lib.INFINIOP_MAX_THREADS), False),
        "a thread a core, and torch's pool woken before each token": (cores, True),
    }

    def job(threads: int, beside_torch: bool) -> Job:
        run = runners.ours(_checkpoint("q4_0"), inputs.tokens(steps.end), threads)
        run(*WARM_UP[0])
        wake = runners.torch_pool(cores) if beside_torch else lambda: None

        def decode() -> None:
            for position in range(steps.begin, steps.end):
                wake()
                run(position, position + 1, 1)

        return python_job(decode)

    jobs = {label: job(*settings[label]) for label in bench.each(settings if bench.peers else ())}
    for label, time in best_times(jobs, 3).items() if jobs else ():
        yield {"threads": label, "tokens a second": (steps.end - steps.begin) / time * 1e6}


def perplexity(bench: Bench) -> Iterator[Row]:
    """Perplexity on the first 1,024 tokens of Newton's *Opticks*. Lower is better."""
    for type in bench.each(("f32", "q8_0", "q4_0")):
        row = {"type": type.upper(), "infiniop": f"{quality.our_perplexity(type):.3f}"}
        if type == "f32" and bench.peers:
            row["transformers"] = f"{quality.transformers_perplexity():.3f}"
        yield row


TABLES = speed, reference, crowding, perplexity
