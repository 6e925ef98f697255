"""The example's server beside llama-batched-bench."""

import json
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import infiniop
from llama.checkpoint import load
from llama.model import Llama
from llama.server import Request, Server

from ...bench import Bench
from ...table import Row, at_least
from ..decoder import inputs
from ..llama_cpp import programs

SEQUENCES, PROMPT, STEPS = 8, 128, 128
PHASES = "prefill", "decode", "total"


def _ours(model: Llama) -> tuple[float, ...]:
    """Tokens a second in each phase."""
    text, server = inputs.tokens(SEQUENCES * PROMPT), Server(model)
    requests = [
        Request(text[first : first + PROMPT], infiniop.Sampler(top_k=50, top_p=0.9), STEPS + 1)
        for first in range(0, len(text), PROMPT)
    ]
    server.waiting += requests
    assert all(len(list(server.stream(request))) == STEPS + 1 for request in requests)
    phases = server.prefill, server.decode
    total = sum(work.tokens for work in phases) / sum(work.seconds for work in phases)
    return *(work.tokens / work.seconds for work in phases), total


def _theirs(file: Path, threads: int, flash: str) -> tuple[float, ...]:
    work = "-npl", SEQUENCES, "-npp", PROMPT, "-ntg", STEPS, "-c", SEQUENCES * (PROMPT + STEPS)
    options = "-t", threads, "-tb", threads, "-fa", flash, "--output-format", "jsonl"
    output = programs.run("llama-batched-bench", "-m", file, *work, *options).output
    record = json.loads(output[output.index("{") :])
    return record["speed_pp"], record["speed_tg"], record["speed"]


def server(bench: Bench) -> Iterator[Row]:
    """Tokens a second in all, for 8 sequences of SmolLM2-135M: 128 of prefill each, then 128 of
    decode."""
    for type, threads in bench.each(
        product(("f16", "q8_0", "q4_0"), (1, 2)) if bench.peers else ()
    ):
        file = inputs.gguf_file(type)
        model = Llama(load(str(file)), PROMPT + STEPS, threads=threads, sequences=SEQUENCES)
        ours, theirs = [], []
        for _ in range(1 if bench.quick else 2):
            ours.append(_ours(model))
            theirs += [_theirs(file, threads, flash) for flash in ("on", "off")]
        for place, phase in enumerate(PHASES):
            mine, other = (max(rates[place] for rates in runs) for runs in (ours, theirs))
            row: Row = {"type": type.upper(), "threads": threads, "phase": phase}
            figures = {"infiniop": mine, "llama.cpp": other, "lead": mine / other}
            yield {**row, **figures, **(at_least(mine / other, 1.5) if phase == "total" else {})}
