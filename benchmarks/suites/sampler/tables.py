"""The sampler's tables."""

import compileall
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import ml_dtypes
import numpy as np

import infiniop

from ...bench import Bench
from ...table import Cell, Row, at_least, at_most
from ...timing import Job, Timing, elapsed, python_job
from . import cases
from .cases import CHAT, GREEDY, NUCLEUS, SETTINGS, VOCABULARY, Rows, Setting, synthetic
from .ours import Sampler, from_python, read
from .peers import PEERS

# Targets, in reads.
ON_NORMAL_ROWS = {GREEDY: 1.3, CHAT: 5, NUCLEUS: 9, Setting(): 9}
ON_ANY_ROW = 20
COMMON = GREEDY, CHAT, NUCLEUS


def _contenders(bench: Bench, rows: Rows, setting: Setting) -> dict[str, Job]:
    peers = {name: job(rows, setting) for name, job in PEERS.items() if bench.peers}
    return {"ours": Sampler(rows).row_job(setting), "read": read(rows), **peers}


def _with_python(bench: Bench, rows: Rows, setting: Setting) -> dict[str, Job]:
    return {**_contenders(bench, rows, setting), "from Python": from_python(rows, setting)}


def comparison(setting: object, times: dict[str, Timing], limit: float = ON_ANY_ROW) -> Row:
    ours, reads = times["ours"], times["ours"].best / times["read"].best
    theirs = {name: times[name].best for name in PEERS if name in times}
    row: dict[str, Cell] = {
        "setting": str(setting),
        "infiniop": ours.best,
        "median": ours.median,
        "read": times["read"].best,
        "reads": reads,
        **at_most(reads, limit),
        **theirs,
        **({"lead": min(theirs.values()) / ours.best} if theirs else {}),
    }
    if python := times.get("from Python"):
        row["from Python"] = python.best
        if theirs:
            row["lead from Python"] = min(theirs.values()) / python.best
    return row


def headline(bench: Bench) -> Iterator[Row]:
    """Microseconds a token. V = 151,936, F32, N(0, 3^2), one thread."""
    for setting, times in bench.measure(SETTINGS, partial(_with_python, bench, synthetic())):
        yield comparison(setting, times, ON_NORMAL_ROWS.get(setting, ON_ANY_ROW))


def vocabularies(bench: Bench) -> Iterator[Row]:
    """Microseconds a token on shorter and longer rows."""
    for (width, setting), times in bench.measure(
        product((32_000, 128_256, 262_144), COMMON),
        lambda case: _contenders(bench, synthetic(width=case[0]), case[1]),
    ):
        yield {"V": width, **comparison(setting, times)}


def models(bench: Bench) -> Iterator[Row]:
    """Microseconds a token, over eight prompts to SmolLM2-135M (V = 49,152) and GPT-2 (50,257)."""
    for (model, setting), times in bench.measure(
        product(cases.models_at_hand(bench.peers), (*COMMON, Setting(0, 0.95, 1.5))),
        lambda case: _with_python(bench, cases.real(case[0]), case[1]),
    ):
        yield {"model": model, **comparison(setting, times)}


def shapes(bench: Bench) -> Iterator[Row]:
    """Microseconds a token on awkward rows. V = 151,936."""
    for (shape, setting), times in bench.measure(
        product([shape for shape in cases.SHAPES if shape != "normal"], (CHAT, NUCLEUS)),
        lambda case: _contenders(bench, synthetic(case[0]), case[1]),
    ):
        yield {"row": shape, **comparison(setting, times)}


def worst(bench: Bench) -> Iterator[Row]:
    """The slowest parameters and draw u found for each row, in microseconds. V = 151,936."""
    topks = 0, 50, 1000, VOCABULARY // 2, VOCABULARY - 1
    topps = (0.95, 1.0) if bench.quick else (0.1, 0.5, 0.95, 0.999, 1.0)
    temperatures = (0.1, 1.0, 100.0) if bench.quick else (0.1, 0.7, 1.0, 2.0, 100.0)
    draws = (0.5, 0.999) if bench.quick else (0.05, 0.5, 0.9, 0.999, 1.0)
    settings = [GREEDY, *(Setting(*values) for values in product(topks, topps, temperatures))]

    def slowest(shape: str) -> dict[str, Job]:
        rows = synthetic(shape)
        sampler = Sampler(rows)
        jobs = {f"{s} u={u:g}": sampler.row_job(s, u) for s, u in product(settings, draws)}
        # Noise only adds time, so it can put a fast case on the list: each cut times them again.
        suspects = list(jobs)
        for survivors in (64, 16, 4):
            suspects = sorted(suspects, key=lambda name: elapsed(jobs[name]))[-survivors:]
        return {name: jobs[name] for name in suspects} | {"read": read(rows)}

    for shape, times in bench.best(cases.SHAPES, slowest):
        one_read = times.pop("read")
        setting, time = max(times.items(), key=lambda item: item[1])
        reads = time / one_read
        verdict = at_most(reads, ON_ANY_ROW)
        yield {"row": shape, "setting": setting, "infiniop": time, "reads": reads, **verdict}


def dtypes(bench: Bench) -> Iterator[Row]:
    """Microseconds a token by type of logit. The target is for the slower 16-bit type."""
    types = {"F32": np.float32, "F16": np.float16, "BF16": ml_dtypes.bfloat16, "F64": np.float64}
    samplers = {name: Sampler(synthetic(dtype=dtype)) for name, dtype in types.items()}
    for setting, times in bench.best(SETTINGS, partial(_row_jobs, samplers)):
        ratio = max(times["F16"], times["BF16"]) / times["F32"]
        yield {"setting": str(setting), **times, "16-bit / F32": ratio, **at_most(ratio, 1)}


def isas(bench: Bench) -> Iterator[Row]:
    """Microseconds a token on each instruction set of this processor."""
    samplers = {isa: Sampler(synthetic(), isa=isa) for isa in infiniop.available_isas()}
    for setting, times in bench.best(SETTINGS, partial(_row_jobs, samplers)):
        yield {"setting": str(setting), **times}


def _row_jobs(samplers: dict[str, Sampler], setting: Setting) -> dict[str, Job]:
    return {name: sampler.row_job(setting) for name, sampler in samplers.items()}


def batches(bench: Bench) -> Iterator[Row]:
    """Microseconds a batch of B different rows. V = 151,936."""

    def jobs(case: tuple[int, Setting]) -> dict[str, Job]:
        count, setting = case
        rows = synthetic(count=count)
        return {
            name: Sampler(rows, batch=True, threads=threads).batch_job(setting)
            for name, threads in (("1 thread", 1), ("2 threads", 2))
        }

    for (count, setting), times in bench.best(product((8, 32), COMMON), jobs):
        gain = times["1 thread"] / times["2 threads"]
        yield {"B": count, "setting": str(setting), **times, "gain": gain, **at_least(gain, 1.8)}


def growth(bench: Bench) -> Iterator[Row]:
    """Time and workspace for each logit as the row grows; constant figures mean linear growth."""
    draws = np.sort(cases.DRAWS)[4::8] if bench.quick else cases.DRAWS

    def jobs(case: tuple[Setting, int]) -> dict[str, Job]:
        setting, width = case
        rows = synthetic(width=width)
        return {"ours": Sampler(rows).row_job(setting, draws), "read": read(rows)}

    widths = 26_000, 260_000, 2_600_000
    for (setting, width), times in bench.best(product((CHAT, NUCLEUS), widths), jobs):
        reads = times["ours"] / times["read"]
        yield {
            "setting": str(setting),
            "V": width,
            "ns a logit": times["ours"] * 1000 / width,
            "bytes a logit": Sampler(synthetic(width=width)).descriptor.workspace_size / width,
            "reads": reads,
            **at_most(reads, ON_ANY_ROW),
        }


def short_rows(kind: str) -> tuple[Rows, Any]:
    """The rows for C, and the same as logits of that kind for Python."""
    dtype = ml_dtypes.bfloat16 if "BF16" in kind else np.float32
    rows = synthetic(width=64, count=4 if "batch" in kind else 1, dtype=dtype)
    if "torch" in kind:
        import torch

        return rows, torch.from_numpy(rows[0])
    return rows, rows if "batch" in kind else rows[0]


def overheads(
    bench: Bench, kinds: list[str], jobs: Callable[[str], dict[str, Job]], limit: float
) -> Iterator[Row]:
    for kind, times in bench.best(kinds + ["torch row"] * bench.peers, jobs):
        added = times["from Python"] - times["from C"]
        yield {"logits": kind, **times, "added": added, **at_most(added, limit)}


def calls(bench: Bench) -> Iterator[Row]:
    """Microseconds that `random_sample` adds to the C call, on rows short enough to show it."""

    def jobs(kind: str) -> dict[str, Job]:
        rows, logits = short_rows(kind)
        sampler = Sampler(rows, batch="batch" in kind)
        return {
            "from C": sampler.batch_job(GREEDY) if "batch" in kind else sampler.row_job(GREEDY),
            "from Python": python_job(partial(infiniop.random_sample, logits, 0.5, 1.0, 1)),
        }

    return overheads(bench, ["NumPy row", "NumPy BF16 row", "NumPy batch of 4"], jobs, limit=3)


def start_up(bench: Bench) -> Iterator[Row]:
    """Milliseconds in a new process that has imported NumPy, from bytecode as pip leaves it."""
    compileall.compile_dir(infiniop.root(), quiet=1)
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
