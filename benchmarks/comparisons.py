"""How the manual groups the results. Each case's lead is over its fastest peer."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from .results import Results
from .table import Row


class Comparison(NamedTuple):
    work: str
    language: str  # that infiniop is called from
    peers: str
    tables: str  # a regex for SUITE.TABLE
    name: str  # of a case, to be formatted with its row; several cases may share it
    covers: Callable[[Row], object] = bool
    columns: tuple[str, ...] = ("lead",)
    in_readme: bool = True

    def leads(self, results: Mapping[str, Results]) -> list[tuple[str, float]]:
        return [
            (self.name.format_map(row), float(row[column]))
            for suite in results
            for name, table in results[suite]["tables"].items()
            if re.fullmatch(self.tables, f"{suite}.{name}")
            for row in filter(self.covers, table["rows"])
            for column in self.columns
        ]


def _has(column: str, pattern: str = ".") -> Callable[[Row], object]:
    return lambda row: re.search(pattern, str(row.get(column, "")))


_SAMPLING = "Python", "NumPy, transformers, llama.cpp", "sampler.(headline|models)", "{setting}"
_MODEL = "Python", "llama.cpp", "decoder.speed", "{type}"
_PRODUCTS = "matmul.(square|tall|small)", "{type}, rows={rows}"
# Only operators that ggml has, so that no lead comes from the cost of a peer's Python.
_OPERATORS = "{operator}", _has("ggml"), ("lead", "lead (2)")

# fmt: off
COMPARISONS = (
    Comparison("Sampling, greedy", *_SAMPLING, _has("setting", "greedy"), ("lead from Python",)),
    Comparison("Sampling, random", *_SAMPLING, _has("setting", "=|filter"), ("lead from Python",)),
    Comparison("Sampling with a mask, bias and penalties", "C", "llama.cpp",
               "sample.requests", "{setting}", _has("setting", "history"), in_readme=False),
    Comparison("Sampling from two ranks' slices", "Python", "all-gather, then infiniop",
               "sharded.gloo", "{setting}, batch={batch}", in_readme=False),
    Comparison("SmolLM2-135M, prefill", *_MODEL, _has("phase", "prefill")),
    Comparison("SmolLM2-135M, decode", *_MODEL, _has("phase", "decode")),
    Comparison("SmolLM2-135M, 8 sequences", "Python", "llama.cpp",
               "serving.server", "{type}", _has("phase", "total")),
    Comparison("Paged attention, F32 and BF16", "Python", "torch", "serving.ragged",
               "{type}, {sequences} sequences", _has("type", "F32|BF16"), in_readme=False),
    Comparison("Matrix products, quantized", "C", "ggml", *_PRODUCTS, _has("type", "Q")),
    Comparison("Matrix products, float", "C", "ggml, torch, NumPy", *_PRODUCTS, _has("type", "F")),
    Comparison("ggml's operators, one row", "C", "ggml, torch, NumPy",
               "operators.decode", *_OPERATORS, in_readme=False),
    Comparison("ggml's operators, large tensors", "C", "ggml, torch, NumPy",
               "operators.(prefill|large)", *_OPERATORS),
    Comparison("Attention and its neighbours", "C", "ggml, torch",
               "operators.decoder", *_OPERATORS, in_readme=False),
    Comparison("An operator on 64 elements", "Python", "NumPy, torch",
               "operators.python_call", "{operator} on {arrays} arrays"),
    Comparison("linspace", "Python", "torch", "linspace.direct", "{steps:,} steps",
               in_readme=False),
)
# fmt: on

# llama.cpp with the plug-in, against the same build without it.
PLUGIN = tuple(
    Comparison(work, "C", "llama.cpp", f"llama_cpp.{table}", "{model} {type}, threads={threads}")
    for work, table in (
        ("Prefill of 512 tokens", "prefill"),
        ("Decode", "decode"),
        ("Decode of 4 and of 8 sequences", "sequences"),
        ("Decode at a depth of 4,096", "depth"),
    )
)
