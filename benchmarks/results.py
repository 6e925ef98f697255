"""The published results: a Markdown page for each suite, from which every figure is derived."""

import re
from typing import TypedDict

from . import ROOT
from .table import Row, markdown, parse

FOLDER = ROOT / "benchmarks" / "results"


class Table(TypedDict):
    caption: str
    rows: list[Row]


class Results(TypedDict):
    setup: str  # The machine on its first line, and the software on its second.
    tables: dict[str, Table]


def heading(suite: str, setup: str) -> str:
    return f"# {suite}\n\n{setup}"


def section(key: str, table: Table) -> str:
    return f"\n## {key}\n\n{table['caption']}\n\n{markdown(table['rows'])}"


def save(suite: str, results: Results) -> None:
    """Without the terminal's padding, which would be half of the file."""
    sections = [section(f"{suite}.{name}", table) for name, table in results["tables"].items()]
    page = "\n".join([heading(suite, results["setup"]), *sections, ""])
    (FOLDER / f"{suite}.md").write_text(re.sub(r" *\| *", "|", re.sub("---+", "--", page)))


def _parse(page: str) -> Results:
    head, *sections = page.strip().split("\n\n## ")
    tables: dict[str, Table] = {}
    for text in sections:
        key, *caption, rows = text.split("\n\n")
        tables[key.partition(".")[2]] = {"caption": "\n\n".join(caption), "rows": parse(rows)}
    return {"setup": head.partition("\n\n")[2], "tables": tables}


def load() -> dict[str, Results]:
    return {path.stem: _parse(path.read_text()) for path in sorted(FOLDER.glob("*.md"))}
