"""The plug-in's tables."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from pathlib import Path
from pydoc_data.topics import topics
from statistics import geometric_mean
from typing import Any

import infiniop

from ... import CACHE
from ...bench import Bench
from ...table import Row, at_least, at_most
from . import programs
from .models import MODELS, TYPES, gguf_file

# The goals for the lead's geometric mean and for its worst row.
GOALS = {"prefill": (2.2, 1.2), "decode": (1.2, 1.0), "sequences": (1.5, 1.1), "depth": (1.4, 1.0)}

# Whether each contender has the plug-in, and its options. Flash attention is on by default.
CONTENDERS: dict[str, tuple[bool, tuple[str, ...]]] = {
    "plug-in": (True, ()),
    "stock, flash": (False, ("-fa", "on")),
    "stock, no flash": (False, ("-fa", "off")),
}

# A file, and the further columns that tell a row from the others of that file.
Case = tuple[Path, tuple[tuple[str, int], ...]]
# Runs a program once on some files, and yields tokens a second.
Measure = Callable[[Sequence[Path], bool, Sequence[str]], Iterator[tuple[Case, float]]]

_leads: dict[str, list[float]] = defaultdict(list)


def _threads() -> list[int]:
    return sorted({1, infiniop.Handle().threads}, reverse=True)


def _records(output: str) -> list[Any]:
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]


def _llama_bench(*arguments: object) -> Measure:
    def measure(
        files: Sequence[Path], plugin: bool, options: Sequence[str]
    ) -> Iterator[tuple[Case, float]]:
        models = [word for file in files for word in ("-m", file)]
        common = "-t", ",".join(map(str, _threads())), "--no-warmup", "-o", "jsonl"
        run = programs.run("llama-bench", *models, *common, *arguments, *options, plugin=plugin)
        for record in _records(run.output):
            case = Path(record["model_filename"]), (("threads", record["n_threads"]),)
            yield case, max(record["samples_ts"])

    return measure


def _batched_bench(
    files: Sequence[Path], plugin: bool, options: Sequence[str]
) -> Iterator[tuple[Case, float]]:
    work = "-c", 2048, "-npp", 4, "-ntg", 8, "-npl", "4,8,4,8", "--output-format", "jsonl"
    for file, threads in product(files, _threads()):
        arguments = "-m", file, "-t", threads, *work, *options
        for record in _records(
            programs.run("llama-batched-bench", *arguments, plugin=plugin).output
        ):
            yield (file, (("threads", threads), ("sequences", record["pl"]))), record["speed_tg"]


def _files(bench: Bench, models: Sequence[str] = MODELS) -> dict[Path, Row]:
    chosen = bench.each(product(models, TYPES) if bench.peers else ())
    return {gguf_file(model, type): {"model": model, "type": type} for model, type in chosen}


def _compare(
    bench: Bench, measure: Measure, rounds: int, models: Sequence[str] = MODELS, together: int = 1
) -> Iterator[Row]:
    """The contenders take turns on `together` files at a time, and the best figure counts."""
    names = _files(bench, models)
    files = list(names)
    best: dict[Case, dict[str, float]] = defaultdict(lambda: dict.fromkeys(CONTENDERS, 0.0))
    for _, first in product(range(1 if bench.quick else rounds), range(0, len(files), together)):
        for name, (plugin, options) in CONTENDERS.items():
            for case, rate in measure(files[first : first + together], plugin, options):
                best[case][name] = max(best[case][name], rate)
    for (file, columns), rates in best.items():
        ours, *theirs = rates.values()
        _leads[bench.table.partition(".")[2]].append(lead := ours / max(theirs))
        yield {**names[file], **dict(columns), **rates, "lead": lead}


def prefill(bench: Bench) -> Iterator[Row]:
    """Tokens a second for a prompt of 512."""
    return _compare(bench, _llama_bench("-p", 512, "-n", 0, "-r", 2), rounds=1)


def decode(bench: Bench) -> Iterator[Row]:
    """Tokens a second for one sequence, from an empty cache."""
    return _compare(bench, _llama_bench("-p", 0, "-n", 16, "-r", 2), rounds=2)


def sequences(bench: Bench) -> Iterator[Row]:
    """Tokens a second, in all, for several sequences at once."""
    return _compare(bench, _batched_bench, rounds=1)


def depth(bench: Bench) -> Iterator[Row]:
    """Tokens a second for one sequence, after 4,096 tokens."""
    # One process fills a model's cache once, and restores it for each type and thread count.
    measure = _llama_bench("-d", 4096, "-p", 0, "-n", 8, "-r", 3)
    for model in MODELS:
        yield from _compare(bench, measure, 1, [model], together=len(TYPES))


def summary(bench: Bench) -> Iterator[Row]:
    """The leads of the tables above."""
    for name, leads in _leads.items():
        figures = {"geometric mean": geometric_mean(leads), "worst row": min(leads)}
        for (figure, lead), goal in zip(figures.items(), GOALS[name], strict=True):
            yield {"table": name, "figure": figure, "lead": lead, **at_least(lead, goal)}


def loading(bench: Bench) -> Iterator[Row]:
    """A process that loads a file from the page cache and makes one token: its seconds, and its
    peak resident memory in MiB. The goals are ratios of at most 1.5 and 1.1."""
    for file, name in _files(bench).items():
        arguments = "-m", file, "-p", 0, "-n", 1, "-r", 1, "--no-warmup"
        runs = [
            [programs.run("llama-bench", *arguments, plugin=plugin) for plugin in (True, False)]
            for _ in range(3)
        ]
        times = [min(run.seconds for run in side) for side in zip(*runs, strict=True)]
        peaks = [max(run.peak_mib for run in side) for side in zip(*runs, strict=True)]
        ratios = {"time": times[0] / times[1], "memory": peaks[0] / peaks[1]}
        missed = [key for key, goal in (("time", 1.5), ("memory", 1.1)) if ratios[key] > goal]
        yield {
            **name,
            **dict(zip(("plug-in, s", "stock, s"), times, strict=True)),
            **dict(zip(("plug-in, MiB", "stock, MiB"), peaks, strict=True)),
            **ratios,
            "missed": ", ".join(missed),
        }


def perplexity(bench: Bench) -> Iterator[Row]:
    """Perplexity over 8 chunks of 512 tokens of Python's reference manual, as `pydoc` has it."""
    for file, name in _files(bench, ["SmolLM2"]).items():
        text = CACHE / "pydoc.txt"
        text.write_text("".join(topics.values())[:40_000])
        arguments = "-m", file, "-f", text, "-c", 512, "-b", 512, "--chunks", 8
        runs = (programs.run("llama-perplexity", *arguments, plugin=on) for on in (True, False))
        ours, stock = (re.findall(r"PPL = ([\d.]+)", run.output + run.log)[-1] for run in runs)
        change = 100 * (float(ours) / float(stock) - 1)
        yield {**name, "plug-in": ours, "stock": stock, "%": change, **at_most(abs(change), 0.3)}


TABLES = prefill, decode, sequences, depth, summary, loading, perplexity
