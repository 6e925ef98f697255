"""Derives the charts and the manual's figures from the results, timing nothing."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from statistics import geometric_mean

from . import ROOT, charts
from .comparisons import COMPARISONS, PLUGIN, Comparison
from .results import Results, load
from .table import Row, markdown

LOSS = 0.95  # A lead from here to 1 is a tie: two runs differ by as much.
_NAMED_LOSSES = 6


def _rounded(lead: float) -> str:
    return f"{lead:.1f}" if lead < 9.95 else f"{lead:.0f}"


def _summary(results: Mapping[str, Results], comparisons: Iterable[Comparison]) -> str:
    rows: list[Row] = []
    for comparison in comparisons:
        leads = [lead for _, lead in comparison.leads(results)]
        work = {"Work": comparison.work, "From": comparison.language, "Peers": comparison.peers}
        lost = f"{sum(lead < LOSS for lead in leads)} of {len(leads)}"
        rows.append({**work, "Lead": _rounded(geometric_mean(leads)), "Cases lost": lost})
    return f"{_machines(results)}\n\n{markdown(rows)}"


def _machines(results: Mapping[str, Results]) -> str:
    suites = defaultdict(list)
    for name, suite in results.items():
        suites[suite["setup"].splitlines()[0].rstrip(".")].append(name)
    if len(suites) == 1:
        return f"Measured on: {next(iter(suites))}."
    return "Measured on: " + "; ".join(f"{m} ({', '.join(suites[m])})" for m in suites) + "."


def _plugin(results: Mapping[str, Results]) -> str:
    rows: list[Row] = []
    for comparison in PLUGIN:
        cases = sorted(comparison.leads(results), key=lambda case: case[1])
        mean, (name, worst) = geometric_mean(lead for _, lead in cases), cases[0]
        figures = {"Lead": f"{mean:.2f}", "Best": f"{cases[-1][1]:.2f}", "Worst": f"{worst:.2f}"}
        rows.append({"Work": comparison.work, **figures, "Worst case": name})
    return f"{_machines({'llama_cpp': results['llama_cpp']})}\n\n{markdown(rows)}"


def _losses(results: Mapping[str, Results]) -> str:
    lines = []
    for comparison in COMPARISONS:
        worst: dict[str, float] = {}
        for name, lead in sorted(comparison.leads(results), key=lambda case: case[1]):
            worst.setdefault(name, lead)
        if lost := [f"{name} ({_rounded(lead)})" for name, lead in worst.items() if lead < LOSS]:
            more = f"; {len(lost) - _NAMED_LOSSES} more" if len(lost) > _NAMED_LOSSES else ""
            lines.append(f"- **{comparison.work}:** {'; '.join(lost[:_NAMED_LOSSES])}{more}.")
    return "\n".join(lines) or "No case was lost in this run."


def _charts(results: Mapping[str, Results]) -> dict[str, str]:
    leads = {each.work: [lead for _, lead in each.leads(results)] for each in COMPARISONS}
    columns = {"infiniop": "from Python", "llama.cpp, from C": "llama.cpp"}
    names = "infiniop", "NumPy", "llama.cpp, from C", "transformers"
    sampling = {
        str(row["setting"]): {name: float(row[columns.get(name, name)]) for name in names}
        for row in results["sampler"]["tables"]["headline"]["rows"]
    }
    model = {
        "{type}, {phase}, threads={threads}".format_map(row): {
            "infiniop": float(row["infiniop"]),
            "llama.cpp": max(float(row[name]) for name in row if name.startswith("llama.cpp")),
        }
        for row in results["decoder"]["tables"]["speed"]["rows"]
    }
    scales, marks = "a scale for each group", "a dot for each case, a bar for the geometric mean"
    plugin = {}
    for each in PLUGIN:
        gains = [lead for _, lead in each.leads(results)]
        plugin[f"{each.work}: {_rounded(geometric_mean(gains))} times"] = gains
    return {
        "llama_cpp": charts.dots(f"llama.cpp's speed with infiniop over without ({marks})", plugin),
        "leads": charts.dots(f"Lead over the fastest peer; below 1 we lose ({marks})", leads),
        "sampling": charts.bars(
            f"Microseconds a token from Python; less is better ({scales})", sampling
        ),
        "model": charts.bars(f"Tokens a second; more is better ({scales})", model),
    }


def _filled(page: Path, **blocks: str) -> str:
    """The page with each block between its `<!-- NAME -->` and the next `<!-- end -->`."""
    slot = re.compile(r"<!-- (\w+) -->.*?<!-- end -->", re.S)
    return slot.sub(lambda m: f"<!-- {m[1]} -->\n{blocks[m[1]]}\n\n<!-- end -->", page.read_text())


def derived_files() -> dict[Path, str]:
    results, readme, page = load(), ROOT / "README.md", ROOT / "docs" / "performance.md"
    kernels = {name: suite for name, suite in results.items() if name != "llama_cpp"}
    files = {
        readme: _filled(
            readme,
            machine=_machines({"llama_cpp": results["llama_cpp"]}),
            leads=_summary(kernels, (c for c in COMPARISONS if c.in_readme)),
        ),
        page: _filled(
            page,
            plugin=_plugin(results),
            leads=_summary(kernels, COMPARISONS),
            losses=_losses(results),
        ),
    }
    for name, chart in _charts(results).items():
        files[ROOT / "docs" / "charts" / f"{name}.svg"] = chart
    return files


def publish() -> None:
    for path, text in derived_files().items():
        path.write_text(text)
