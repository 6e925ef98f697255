"""The README's chart."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...table import Row, text

COLOURS = {
    "infiniop": "#d1491f",
    "NumPy": "#a9b4c0",
    "llama.cpp": "#4a78a8",
    "transformers": "#56606b",
}


def chart(tables: Mapping[str, Sequence[Row]]) -> Any:
    """A panel for each setting. The axes are linear, so that a bar's length is its time."""
    from matplotlib.figure import Figure

    rows = tables["headline"]
    figure = Figure(figsize=(8, 0.5 + 0.85 * len(rows)), layout="constrained")
    figure.get_layout_engine().set(w_pad=0.15)  # Room for a viewer's wider font.
    figure.suptitle("Microseconds a token (151,936 F32 logits, one thread; a scale for each group)")
    for axes, row in zip(figure.subplots(len(rows)), rows, strict=True):
        times = [float(row[name]) for name in COLOURS]
        bars = axes.barh(list(COLOURS), times, color=list(COLOURS.values()))
        axes.bar_label(bars, map(text, times), padding=3, fontsize=9)
        axes.set_ylabel(row["setting"], rotation=0, ha="right", va="center", weight="bold")
        axes.set(xticks=[], xlim=(0, 1.1 * max(times)))
        axes.invert_yaxis()
        axes.tick_params(length=0, labelsize=9)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    return figure
