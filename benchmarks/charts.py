"""The manual's charts. They are plain SVG text, so that a test can compare them exactly."""

import math
from collections.abc import Mapping, Sequence
from html import escape
from statistics import geometric_mean

from .table import text

_OURS, _THEIRS, _LOSS = "#1f6fb2", "#a9b4c0", "#d1491f"
_WIDTH, _TOP, _LEFT, _SPAN = 760, 40, 290, 405  # The plot lies _SPAN wide to the right of _LEFT.


def _label(x: float, y: float, words: str, anchor: str = "start", bold: bool = False) -> str:
    weight = ' font-weight="bold"' * bold
    return f'<text x="{x:.0f}" y="{y + 4}" text-anchor="{anchor}"{weight}>{escape(words)}</text>'


def _box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def _svg(title: str, height: int, lines: Sequence[str]) -> str:
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}"'
    frame = _box(0, 0, _WIDTH, height, "white") + _label(12, 16, title, bold=True)
    return "\n".join(
        [f'{head} font-family="sans-serif" font-size="12">', frame, *lines, "</svg>\n"]
    )


def bars(title: str, groups: Mapping[str, Mapping[str, float]]) -> str:
    """Each group has a linear scale of its own."""
    lines, y = [], _TOP
    for heading, values in groups.items():
        lines.append(_label(12, y, heading, bold=True))
        for name, value in values.items():
            length = max(_SPAN * value / max(values.values()), 2)  # Thinner would not show.
            bar = _box(_LEFT, y - 6, length, 12, _OURS if name == "infiniop" else _THEIRS)
            figure = _label(_LEFT + length + 5, y, text(value))
            lines.append(_label(_LEFT - 8, y, name, "end") + bar + figure)
            y += 16
        y += 10
    return _svg(title, y, lines)


def dots(title: str, groups: Mapping[str, Sequence[float]]) -> str:
    """A dot for each value and a bar at their geometric mean, on a logarithmic scale."""
    powers = [math.log2(value) for values in groups.values() for value in values]
    low, high = math.floor(min(0, *powers)), math.ceil(max(1, *powers))

    def place(value: float) -> float:
        return _LEFT + _SPAN * (math.log2(value) - low) / (high - low)

    lines, height = [], 26 * len(groups)
    for tick in (2.0**power for power in range(low, high + 1)):
        rule = _box(place(tick), _TOP, 1, height, "gray" if tick == 1 else "#e4e7eb")
        name = f"{tick:g}" if tick >= 1 else f"1/{1 / tick:g}"
        lines.append(rule + _label(place(tick), _TOP + height + 12, name, "middle"))
    for y, (name, values) in zip(range(_TOP + 13, _TOP + height, 26), groups.items(), strict=True):
        marks = {_LOSS: "", _OURS: ""}
        for index, value in enumerate(values):
            dot = f'<circle cx="{place(value):.0f}" cy="{y + index * 7 % 13 - 6}" r="2.5"/>'
            marks[_OURS if value >= 1 else _LOSS] += dot
        shown = (f'<g fill="{colour}" fill-opacity=".5">{marks[colour]}</g>' for colour in marks)
        mean = _box(place(geometric_mean(values)) - 1, y - 10, 3, 20, "black")
        lines.append(_label(_LEFT - 12, y, name, "end") + "".join(shown) + mean)
    return _svg(title, _TOP + height + 28, lines)
