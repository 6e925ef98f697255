"""The sampler's tables."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import ml_dtypes
import numpy as np

import infiniop

from ...bench import Bench
from ...table import Row, at_least, at_most
from ...timing import elapsed, python_job
from . import cases
from .cases import CHAT, GREEDY, NUCLEUS, SETTINGS, VOCABULARY, Rows, Setting
from .ours import Sampler, read
from .peers import PEERS

# Targets, in reads.
ON_NORMAL_ROWS = {GREEDY: 1.3, CHAT: 5, NUCLEUS: 12}
ON_ANY_ROW = 30


def _compare(bench: Bench, rows: Rows, setting: Setting, limit: float = ON_ANY_ROW) -> Row:
    peers = {name: job(rows, setting) for name, job in PEERS.items() if bench.peers}
    times = bench.measure({"ours": Sampler(rows).row_job(setting), "read": read(rows)} | peers)
    ours, reads = times["ours"], times["ours"].best / times["read"].best
    theirs = {name: times[name].best for name in peers}
    return {
        "setting": str(setting),
        "infiniop": ours.best,
        "median": ours.median,
        "read": times["read"].best,
        "reads": reads,
        **at_most(reads, limit),
        **theirs,
        **({"lead": min(theirs.values()) / ours.best} if theirs else {}),
    }


def headline(bench: Bench) -> Iterator[Row]:
    """Microseconds a token. V = 151,936, F32, N(0, 3^2), one thread."""
    for setting in bench.each(SETTINGS):
        yield _compare(bench, cases.synthetic(), setting, ON_NORMAL_ROWS.get(setting, ON_ANY_ROW))


def vocabularies(bench: Bench) -> Iterator[Row]:
    """Microseconds a token at the vocabulary sizes of Llama 2, Llama 3 and Gemma 3."""
    for width, setting in bench.each(product((32_000, 128_256, 262_144), ON_NORMAL_ROWS)):
        yield {"V": width, **_compare(bench, cases.synthetic(width=width), setting)}


def models(bench: Bench) -> Iterator[Row]:
    """Microseconds a token, over eight prompts to SmolLM2-135M (V = 49,152) and GPT-2 (50,257)."""
    # Computing the rows takes transformers; once they are cached, nothing does.
    names = [model for model in cases.MODELS if bench.peers or cases.cache_file(model).exists()]
    for model, setting in bench.each(product(names, (*ON_NORMAL_ROWS, Setting(0, 0.95, 1.5)))):
        yield {"model": model, **_compare(bench, cases.real(model), setting)}


def shapes(bench: Bench) -> Iterator[Row]:
    """Microseconds a token on awkward rows. V = 151,936."""
    awkward = [shape for shape in cases.SHAPES if shape != "normal"]
    for shape, setting in bench.each(product(awkward, (CHAT, NUCLEUS))):
        yield {"row": shape, **_compare(bench, cases.synthetic(shape), setting)}


def worst(bench: Bench) -> Iterator[Row]:
    """The slowest parameters and draw u found for each row, in microseconds. V = 151,936."""
    topks = 0, 50, 1000, VOCABULARY // 2, VOCABULARY - 1
    topps = (0.95, 1.0) if bench.quick else (0.1, 0.5, 0.95, 0.999, 1.0)
    temperatures = (0.1, 1.0, 100.0) if bench.quick else (0.1, 0.7, 1.0, 2.0, 100.0)
    draws = (0.5, 0.999) if bench.quick else (0.05, 0.5, 0.9, 0.999, 1.0)
    settings = [GREEDY, *(Setting(*values) for values in product(topks, topps, temperatures))]
    for shape in bench.each(cases.SHAPES):
        rows = cases.synthetic(shape)
        sampler = Sampler(rows)
        jobs = {(s, draw): sampler.row_job(s, draw) for s, draw in product(settings, draws)}
        # Noise only adds time, so a rough timing of everything cannot hide a slow case for long:
        # each cut times the survivors again.
        suspects = list(jobs)
        for survivors in (48, 16, 4):
            suspects = sorted(suspects, key=lambda case: elapsed(jobs[case]))[-survivors:]
        times = bench.best({str(case): jobs[case] for case in suspects} | {"read": read(rows)})
        setting, draw = case = max(suspects, key=lambda case: times[str(case)])
        reads = times[str(case)] / times["read"]
        yield {
            "row": shape,
            "setting": f"{setting} u={draw:g}",
            "infiniop": times[str(case)],
            "reads": reads,
            **at_most(reads, ON_ANY_ROW),
        }


def dtypes(bench: Bench) -> Iterator[Row]:
    """Microseconds a token by type of logit. The target is for the slower 16-bit type."""
    types = {"F32": np.float32, "F16": np.float16, "BF16": ml_dtypes.bfloat16, "F64": np.float64}
    for setting in bench.each(SETTINGS):
        rows = {name: cases.synthetic(dtype=dtype) for name, dtype in types.items()}
        times = bench.best({name: Sampler(rows[name]).row_job(setting) for name in types})
        ratio = max(times["F16"], times["BF16"]) / times["F32"]
        yield {"setting": str(setting), **times, "16-bit / F32": ratio, **at_most(ratio, 1)}


def isas(bench: Bench) -> Iterator[Row]:
    """Microseconds a token on each instruction set of this processor."""
    for setting in bench.each(SETTINGS):
        samplers = {isa: Sampler(cases.synthetic(), isa=isa) for isa in infiniop.available_isas()}
        jobs = {isa: sampler.row_job(setting) for isa, sampler in samplers.items()}
        yield {"setting": str(setting), **bench.best(jobs)}


def batches(bench: Bench) -> Iterator[Row]:
    """Microseconds a batch of B different rows. V = 151,936."""
    for count in bench.each((8, 32)):
        rows = cases.synthetic(count=count)
        one, two = (Sampler(rows, batch=True, threads=threads) for threads in (1, 2))
        for setting in ON_NORMAL_ROWS:
            jobs = {"1 thread": one.batch_job(setting), "2 threads": two.batch_job(setting)}
            times = bench.best(jobs)
            gain = times["1 thread"] / times["2 threads"]
            yield {
                "B": count,
                "setting": str(setting),
                **times,
                "gain": gain,
                **at_least(gain, 1.8),
            }


def growth(bench: Bench) -> Iterator[Row]:
    """Time and workspace for each logit as the row grows; constant figures mean linear growth."""
    for setting, width in bench.each(product((CHAT, NUCLEUS), (26_000, 260_000, 2_600_000))):
        rows = cases.synthetic(width=width)
        sampler = Sampler(rows)
        draws = np.sort(cases.DRAWS)[4::8] if bench.quick else cases.DRAWS
        times = bench.best({"ours": sampler.row_job(setting, draws), "read": read(rows)})
        reads = times["ours"] / times["read"]
        yield {
            "setting": str(setting),
            "V": width,
            "ns a logit": times["ours"] * 1000 / width,
            "bytes a logit": sampler.descriptor.workspace_size / width,
            "reads": reads,
            **at_most(reads, ON_ANY_ROW),
        }


def calls(bench: Bench) -> Iterator[Row]:
    """Microseconds that `random_sample` adds to the C call, on rows short enough to show it."""
    kinds = ["NumPy row", "NumPy BF16 row", "NumPy batch of 4"] + ["torch row"] * bench.peers
    for kind in bench.each(kinds):
        batch = "batch" in kind
        dtype = ml_dtypes.bfloat16 if "BF16" in kind else np.float32
        rows = cases.synthetic(width=64, count=4 if batch else 1, dtype=dtype)
        sampler = Sampler(rows, batch=batch)
        logits: Any = rows if batch else rows[0]
        if "torch" in kind:
            import torch

            logits = torch.from_numpy(logits)
        times = bench.best(
            {
                "from C": sampler.batch_job(GREEDY) if batch else sampler.row_job(GREEDY),
                "from Python": python_job(partial(infiniop.random_sample, logits, 0.5, 1.0, 1)),
            }
        )
        added = times["from Python"] - times["from C"]
        yield {"logits": kind, **times, "added": added, **at_most(added, 3)}


def start_up(bench: Bench) -> Iterator[Row]:
    """Milliseconds in a new process that has imported NumPy."""
    for statement in bench.each(["import infiniop"]):
        code = f"import numpy, timeit; print(timeit.timeit({statement!r}, number=1))"
        command = [sys.executable, "-c", code]
        best = min(float(subprocess.check_output(command)) for _ in range(2 if bench.quick else 7))
        yield {"statement": f"`{statement}`", "time": best * 1000, **at_most(best * 1000, 30)}


TABLES = (
    headline,
    vocabularies,
    models,
    shapes,
    worst,
    dtypes,
    isas,
    batches,
    growth,
    calls,
    start_up,
)
