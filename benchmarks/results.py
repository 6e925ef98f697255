"""The published results: a JSON file for each suite, from which every figure is derived."""

import json
import re
from typing import TypedDict

from . import ROOT
from .table import Row

FOLDER = ROOT / "benchmarks" / "results"


class Table(TypedDict):
    caption: str
    rows: list[Row]


class Results(TypedDict):
    setup: str  # The machine on its first line, and the software on its second.
    tables: dict[str, Table]


def save(suite: str, results: Results) -> None:
    """With a line for each row and five digits for a float, so that a diff can be read."""
    rounded = json.loads(json.dumps(results), parse_float=lambda text: float(f"{float(text):.5g}"))
    lines = re.sub(r'(?<=\[|,) ?(?={")|(?<=\]},) ', "\n", json.dumps(rounded))
    (FOLDER / f"{suite}.json").write_text(f"{lines}\n")


def load() -> dict[str, Results]:
    return {path.stem: json.loads(path.read_text()) for path in sorted(FOLDER.glob("*.json"))}
