"""What a suite sees of a run: the user's choices, the progress line and the clock."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeVar

from .timing import Job, Timing, measure

Case = TypeVar("Case")


@dataclass(frozen=True)
class Bench:
    table: str
    only: re.Pattern[str]
    quick: bool
    peers: bool

    def each(self, cases: Iterable[Case]) -> Iterator[Case]:
        """The cases that --only selects, shown as they come up. A tuple is named by its parts."""
        chosen = [case for case in cases if self.only.search(self._label(case))]
        for number, case in enumerate(chosen, 1):
            _show(f"{self._label(case)}: case {number} of {len(chosen)}")
            yield case
        _show("")

    def measure(
        self, cases: Iterable[Case], jobs_for: Callable[[Case], Mapping[str, Job]]
    ) -> Iterator[tuple[Case, dict[str, Timing]]]:
        """Times each selected case's jobs. Every round visits all cases, so that a slow second on
        a shared machine costs each case one round and no case all of its rounds."""
        lines = {case: jobs_for(case) for case in self.each(cases)}
        jobs = {(case, name): job for case, line in lines.items() for name, job in line.items()}
        rounds, turn = (3, 0.001) if self.quick else (15, 0.004)
        times = measure(jobs, self._rounds(rounds), turn)
        for case, line in lines.items():
            yield case, {name: times[case, name] for name in line}

    def best(
        self, cases: Iterable[Case], jobs_for: Callable[[Case], Mapping[str, Job]]
    ) -> Iterator[tuple[Case, dict[str, float]]]:
        for case, times in self.measure(cases, jobs_for):
            yield case, {name: timing.best for name, timing in times.items()}

    def _rounds(self, count: int) -> Iterator[int]:
        for number in range(1, count + 1):
            _show(f"{self.table}: round {number} of {count}")
            yield number
        _show("")

    def _label(self, case: object) -> str:
        parts = case if isinstance(case, tuple) else (case,)
        return " ".join(map(str, (self.table, *parts)))


def _show(progress: str) -> None:
    # In a log, the tables themselves show the progress.
    if sys.stderr.isatty():
        print(f"\r\x1b[K{progress[:79]}", end="", file=sys.stderr, flush=True)
