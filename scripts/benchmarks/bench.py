"""What a suite sees of a run: the user's choices, the progress line and the clock."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping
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
            _show(f"[{number}/{len(chosen)}] {self._label(case)}")
            yield case
        _show("")

    def measure(self, jobs: Mapping[str, Job]) -> dict[str, Timing]:
        # A turn must dwarf the refilling of the cache after the previous job's turn.
        return measure(jobs, 3, 0.001) if self.quick else measure(jobs, 9, 0.004)

    def best(self, jobs: Mapping[str, Job]) -> dict[str, float]:
        return {name: timing.best for name, timing in self.measure(jobs).items()}

    def _label(self, case: object) -> str:
        parts = case if isinstance(case, tuple) else (case,)
        return " ".join(map(str, (self.table, *parts)))


def _show(progress: str) -> None:
    # In a log, the tables themselves show the progress.
    if sys.stderr.isatty():
        print(f"\r\x1b[K{progress[:79]}", end="", file=sys.stderr, flush=True)
