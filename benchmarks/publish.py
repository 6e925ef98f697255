"""Writes results into docs/."""

import re
from collections.abc import Mapping
from typing import Any

from . import ROOT

DOCS = ROOT / "docs"


def fill_page(name: str, blocks: Mapping[str, str]) -> None:
    """Puts each block between the page's `<!-- KEY -->` and the next `<!-- end -->`."""
    page = (DOCS / name).read_text()
    for key, block in blocks.items():
        slot = re.search(f"<!-- {re.escape(key)} -->(.*?)<!-- end -->", page, re.S)
        if not slot:
            raise SystemExit(f"docs/{name} lacks <!-- {key} --> <!-- end -->")
        page = f"{page[: slot.start(1)]}\n{block}\n\n{page[slot.end(1) :]}"
    (DOCS / name).write_text(page)


def save_chart(name: str, figure: Any) -> None:
    import matplotlib

    # Text as text keeps the file small; fixed ids and no date keep its diffs small.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": name}):
        figure.savefig(DOCS / f"{name}.svg", metadata={"Date": None, "Creator": None})
