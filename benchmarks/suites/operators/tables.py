"""The operators' tables."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np

import infiniop

from ...bench import Bench
from ...table import Cell, Row, at_least, at_most
from ...timing import Job, elapsed, measure, python_job
from . import contenders
from .cases import PREFILL, Case, DecoderTools, Tools
from .contenders import PEERS

LEAST_LEAD, MEAN_LEAD, MOST_COPIES, PYTHON_CALL = 0.95, 1.5, 1.25, 4
MARKS = {1: "", 2: " (2)"}  # after the name of a column, by threads
THREADED_PEERS = "ggml", "torch"

Times = dict[tuple[str, int], float]  # microseconds, by contender and threads


class Size(NamedTuple):
    rows: int
    rounds: int
    turn: float  # seconds


class Result(NamedTuple):
    lead: float | None  # None without a peer
    copies: float | None  # None unless the operator is memory-bound


# What the tables of this run found, by their rows and threads, for `summary`.
_results: dict[tuple[int, int], list[Result]] = {}


def _jobs(case: Case, tools: Tools, peers: bool) -> dict[tuple[str, int], Job]:
    """OpenMP's threads spin for milliseconds after a job. In this order, they do so while the
    one-thread jobs run, and have left the second core when our turn comes again."""
    jobs = {}
    for threads in 2, 1:
        jobs["ours", threads] = contenders.ours(case, threads).job
        jobs["copy", threads] = contenders.copy(case, tools, threads)
        jobs |= _peer_jobs(case, threads) if peers else {}
    return jobs


def _peer_jobs(case: Case, threads: int) -> dict[tuple[str, int], Job]:
    made = {name: make(case, threads) for name, make in PEERS.items()}
    return {(name, threads): peer.job for name, peer in made.items() if peer}


def _time(jobs: dict[tuple[str, int], Job], size: Size, quick: bool) -> Times:
    """A peer that takes over 10 ms, and twice as long as another, is timed only twice."""
    first = {key: min(elapsed(job), elapsed(job)) / job.calls * 1e6 for key, job in jobs.items()}
    fastest = min((first[key] for key in jobs if key[0] in PEERS and key[1] == 1), default=0)
    close = {
        key: job
        for key, job in jobs.items()
        if key[0] not in PEERS or first[key] < max(10_000, 2 * fastest)
    }
    timings = measure(close, range(min(size.rounds, 2) if quick else size.rounds), size.turn)
    return first | {key: timing.best for key, timing in timings.items()}


def _best(times: Times, name: str, threads: int) -> float:
    """A rival need not use a thread that slows it down."""
    return min(time for key, time in times.items() if key[0] == name and key[1] <= threads)


def _beside_peers(times: Times, threads: int, shown: Iterable[str]) -> dict[str, Any]:
    ours, mark = times["ours", threads], MARKS[threads]
    cells: dict[str, Any] = {f"infiniop{mark}": ours}
    if theirs := {name: _best(times, name, threads) for name in PEERS if (name, 1) in times}:
        cells |= {name + mark: theirs.get(name, "") for name in shown}
        cells[f"lead{mark}"] = min(theirs.values()) / ours
    return cells


def _row(case: Case, size: Size, times: Times) -> Row:
    row: dict[str, Any] = {"operator": case.name}
    missed = []
    for threads, mark in MARKS.items():
        row |= _beside_peers(times, threads, PEERS if threads == 1 else THREADED_PEERS)
        ours, lead = times["ours", threads], row.get(f"lead{mark}")
        copies = ours / _best(times, "copy", threads) if case.memory_bound else None
        _results.setdefault((size.rows, threads), []).append(Result(lead, copies))
        row |= {f"lead{mark}": lead or "", f"copies{mark}": copies or ""}
        missed += [f"LEAD{mark}"] if lead and lead < LEAST_LEAD else []
        missed += [f"copies{mark}"] if copies and copies > MOST_COPIES else []
    return row | {"missed": ", ".join(missed)}


def _table(bench: Bench, size: Size, check: bool = False) -> Iterator[Row]:
    contenders.loops().keep_freed_memory()
    tools = Tools(size.rows, bench.peers)
    for case in bench.each(tools.cases()):
        if check and bench.peers:
            contenders.check_agreement(case, contenders.ours(case, 1))
        yield _row(case, size, _time(_jobs(case, tools, bench.peers), size, bench.quick))


def decode(bench: Bench) -> Iterator[Row]:
    """Microseconds at [1, 4096]."""
    return _table(bench, Size(1, rounds=9, turn=0.0002), check=True)


def prefill(bench: Bench) -> Iterator[Row]:
    """Microseconds at [512, 4096]."""
    return _table(bench, Size(512, rounds=7, turn=0.0015), check=True)


def large(bench: Bench) -> Iterator[Row]:
    """Microseconds at [5120, 4096]."""
    return _table(bench, Size(5120, rounds=4, turn=0.0005))


def decoder(bench: Bench) -> Iterator[Row]:
    """Microseconds for one token and for a prompt of 256."""
    contenders.loops().keep_freed_memory()
    steps = [DecoderTools(tokens, bench.peers) for tokens in (1, PREFILL)]
    for case in bench.each(case for step in steps for case in step.cases()):
        if bench.peers:
            contenders.check_agreement(case, contenders.ours_captured(case, 1))
        jobs = {}
        for threads in 2, 1:
            jobs["ours", threads] = contenders.ours_captured(case, threads).job
            jobs |= _peer_jobs(case, threads) if bench.peers else {}
        times = _time(jobs, Size(0, rounds=7, turn=0.001), bench.quick)
        one, two = (_beside_peers(times, threads, THREADED_PEERS) for threads in MARKS)
        yield {"operator": case.name, **one, **two}


def summary(bench: Bench) -> Iterator[Row]:
    """Over all operators. Means are geometric."""
    for (rows, threads), results in _results.items():
        leads = [result.lead for result in results if result.lead]
        copies = [result.copies for result in results if result.copies]
        row: dict[str, Cell] = {"shape": f"[{rows}, 4096]", "threads": threads}
        if leads:
            mean, met = geometric_mean(leads), sum(lead >= LEAST_LEAD for lead in leads)
            row |= {"mean lead": mean, **at_least(mean, MEAN_LEAD), "least lead": min(leads)}
            row[f"lead >= {LEAST_LEAD}"] = f"{met} of {len(leads)}"
        if copies:
            met = sum(count <= MOST_COPIES for count in copies)
            row["mean copies"] = geometric_mean(copies)
            row[f"copies <= {MOST_COPIES}"] = f"{met} of {len(copies)}"
        yield row


def python_call(bench: Bench) -> Iterator[Row]:
    """Microseconds for a whole call from Python, on F32 [4, 16]."""
    x = np.ones((4, 16), np.float32)
    arrays = {"NumPy": (x, x.copy())}
    if bench.peers:
        import torch

        arrays["torch"] = torch.ones(4, 16), torch.ones(4, 16)
    calls: dict[str, Callable[[Any], Callable[..., Any]]] = {
        "silu": lambda x: partial(infiniop.silu, x),
        "add": lambda x: partial(infiniop.add, x, x),
        "rms_norm": lambda x: partial(infiniop.rms_norm, x, 1e-5),
    }

    # The same with the arrays' own library, into a new output.
    peers: dict[tuple[str, str], Callable[[Any], object]] = {
        ("NumPy", "silu"): lambda x: x / (1 + np.exp(-x)),
        ("NumPy", "add"): lambda x: x + x,
        ("NumPy", "rms_norm"): lambda x: x / np.sqrt((x * x).sum(1, keepdims=True) / 16 + 1e-5),
        ("torch", "silu"): lambda x: torch.nn.functional.silu(x),
        ("torch", "add"): lambda x: x + x,
        ("torch", "rms_norm"): lambda x: torch.rms_norm(x, (16,), eps=1e-5),
    }

    def jobs(case: tuple[str, str]) -> dict[str, Job]:
        (x, out), call = arrays[case[0]], calls[case[1]]
        ours = {"new": python_job(call(x)), "out": python_job(partial(call(x), out=out))}
        return ours | {"peer": python_job(partial(peers[case], x))}

    for (kind, name), times in bench.best([(k, name) for k in arrays for name in calls], jobs):
        yield {
            "arrays": kind,
            "operator": name,
            "new output": times["new"],
            "with out=": times["out"],
            **at_most(max(times["new"], times["out"]), PYTHON_CALL),
            "their library": times["peer"],
            "lead": times["peer"] / times["new"],
        }


TABLES = decode, prefill, large, decoder, summary, python_call
