"""The matrix products' tables."""

from collections.abc import Iterator
from itertools import product
from statistics import geometric_mean
from typing import NamedTuple

from ...bench import Bench
from ...table import Cell, Row, at_least
from . import cases, ours
from .cases import RARER_TYPES, ROWS, THREADS, TYPES, Case, Shape
from .experts import experts
from .peers import PEERS, check_agreement
from .rounds import best_times

MEAN_LEAD = 1.3


class Target(NamedTuple):
    column: str
    least: float
    scope: str

    def covers(self, case: Case) -> bool:
        large = case.type == "f32" and case.rows == 512 and min(case.shape) >= 4096
        return {"all": True, "one row": case.rows == 1, "large F32": large}[self.scope]


TARGETS = (
    Target("lead", 0.95, "all"),
    Target("% read", 90, "one row"),
    Target("% FMA", 80, "large F32"),
)

# What the tables of this run found, for `summary`.
_figures: dict[Case, dict[str, float]] = {}


def _row(bench: Bench, case: Case) -> Row:
    operands, peak = cases.operands(case), ours.peak_rate(case.threads)
    layouts = ours.mul_mat(case, operands)
    jobs = {("ours", layout): job for layout, job in layouts.items()}
    peers = PEERS if bench.peers else {}
    ways = {(peer, way.name): way for peer in peers for way in peers[peer](case, operands)}
    # Checking the long cases would cost as much as a round of timing them.
    if case.operations < 3e9:
        for job in layouts.values():
            check_agreement(str(case), case.type, job, operands.y, ways)
    if case.rotates:
        # In the same rounds, because the bandwidth of a shared machine drifts.
        pattern, _ = ours.fastest_read(case.threads)
        jobs["read", ""] = ours.read(operands.weights, case.threads, pattern)
    times = best_times(jobs | {key: way.job for key, way in ways.items()}, 3 if bench.quick else 5)

    time = min(times["ours", layout] for layout in layouts)
    rate = case.operations / time / 1e3
    figures = _figures[case] = {"GFLOP/s": rate, "% FMA": 100 * rate / peak}
    if case.rotates:
        figures["GB/s"] = operands.weights[0].nbytes / time / 1e3
        figures["% read"] = 100 * times["read", ""] / time

    row: dict[str, Cell] = {"type": case.type.upper(), "rows": case.rows, "threads": case.threads}
    row |= {"infiniop": times["ours", "plain"], "packed": times.get(("ours", "packed"), "")}
    if ways:
        for peer in peers:
            row[peer] = min((times[key] for key in ways if key[0] == peer), default="")
        fastest = min(ways, key=times.__getitem__)
        row["fastest peer"] = ", ".join(fastest)
        row["lead"] = figures["lead"] = times[fastest] / time
    row |= {column: figures.get(column, "") for column in ("GB/s", "% read", "GFLOP/s", "% FMA")}
    missed = [
        t.column for t in TARGETS if t.covers(case) and figures.get(t.column, t.least) < t.least
    ]
    return row | {"missed": ", ".join(missed)}


def _table(bench: Bench, shape: Shape, types: tuple[str, ...] = TYPES) -> Iterator[Row]:
    for case in bench.each(Case(shape, *rest) for rest in product(types, ROWS, THREADS)):
        yield _row(bench, case)


def ceilings(bench: Bench) -> Iterator[Row]:
    """What the machine can do: reading 256 MiB, and F32 FMAs on registers."""
    for label in bench.each(counts := {f"threads={threads}": threads for threads in THREADS}):
        (streams, ahead), bandwidth = ours.fastest_read(counts[label])
        yield {
            "threads": counts[label],
            "read, GB/s": bandwidth,
            "streams a thread": streams,
            "prefetch, bytes": ahead,
            "FMA, GFLOP/s": ours.peak_rate(counts[label]),
        }


def square(bench: Bench) -> Iterator[Row]:
    """Microseconds a product, for weights [4096, 4096]."""
    return _table(bench, (4096, 4096), TYPES + RARER_TYPES)


def tall(bench: Bench) -> Iterator[Row]:
    """Microseconds a product, for weights [14336, 4096]."""
    return _table(bench, (14336, 4096))


def small(bench: Bench) -> Iterator[Row]:
    """Microseconds a product, for weights [576, 1536]."""
    return _table(bench, (576, 1536))


def summary(bench: Bench) -> Iterator[Row]:
    """The targets, over the cases of this run."""
    for threads, target in product(THREADS, TARGETS):
        values = [
            figures[target.column]
            for case, figures in _figures.items()
            if case.threads == threads and target.covers(case) and target.column in figures
        ]
        if values:
            yield {
                "threads": threads,
                "figure": f"least {target.column}, {target.scope}",
                "value": min(values),
                **at_least(min(values), target.least),
                "cases that meet it": f"{sum(v >= target.least for v in values)} of {len(values)}",
            }
        if values and target.column == "lead":
            mean = geometric_mean(values)
            figure = "geometric mean of lead"
            yield {"threads": threads, "figure": figure, "value": mean, **at_least(mean, MEAN_LEAD)}


TABLES = ceilings, square, tall, small, experts, summary
