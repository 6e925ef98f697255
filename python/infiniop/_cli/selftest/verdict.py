"""What a check of `infiniop selftest` finds."""

from typing import NamedTuple


class Verdict(NamedTuple):
    passed: bool
    details: str = ""


def none_of(wrong: int, total: int, noun: str) -> Verdict:
    return Verdict(False, f"{wrong:,} of {total:,} {noun} are wrong") if wrong else Verdict(True)
