"""Results as Markdown that also reads well in a terminal."""

import math
import re
from collections.abc import Mapping, Sequence

Cell = str | int | float
Row = Mapping[str, Cell]  # By column heading. A row may leave columns out.


def at_most(value: float, limit: float) -> Row:
    return {"target": f"<= {limit:g} {'met' if value <= limit else 'MISSED'}"}


def at_least(value: float, limit: float) -> Row:
    return {"target": f">= {limit:g} {'met' if value >= limit else 'MISSED'}"}


def text(cell: Cell) -> str:
    """A float gets three significant digits, or as many as precede its point."""
    if isinstance(cell, float):
        decimals = 2 - math.floor(math.log10(max(abs(float(f"{cell:.3g}")), 0.1)))
        return f"{cell:,.{max(decimals, 0)}f}"
    return cell if isinstance(cell, str) else f"{cell:,}"


def markdown(rows: Sequence[Row]) -> str:
    headings = dict.fromkeys(heading for row in rows for heading in row)
    columns = [_column(heading, [row.get(heading, "") for row in rows]) for heading in headings]
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))


def parse(table: str) -> list[Row]:
    """The inverse of `markdown`, to the digits that it shows."""
    headings, _, *lines = (re.split(r" *\| *", line)[1:-1] for line in table.splitlines())
    return [dict(zip(headings, map(_cell, line), strict=True)) for line in lines]


def _cell(entry: str) -> Cell:
    if re.fullmatch(r"-?\d+\.\d+", entry):
        return float(entry)
    return int(entry.replace(",", "")) if re.fullmatch(r"-?\d[\d,]*", entry) else entry


def _column(heading: str, cells: Sequence[Cell]) -> list[str]:
    texts = [text(cell) for cell in cells]
    width = max(3, len(heading), *map(len, texts))
    if all(isinstance(cell, str) for cell in cells):
        return [entry.ljust(width) for entry in (heading, "-" * width, *texts)]
    return [entry.rjust(width) for entry in (heading, "-" * (width - 1) + ":", *texts)]
