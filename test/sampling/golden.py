"""Tokens that every machine has to draw from the shipped logits, with the seeds 0, 1, 2, ...

A line of golden_tokens.jsonl has a row's number, the settings, the tokens, and the CRC-32 of all
the `kept` masks. A change to one changes users' seeded texts. To add the cases that the file lacks:
python -m sampling.golden
"""

import json
import zlib
from pathlib import Path

import numpy as np

FILE = Path(__file__).with_name("golden_tokens.jsonl")
_SHIPPED = Path(__file__).parents[2] / "python/infiniop/data/demo.npz"
DRAWS = 100

# A high temperature crowds the ranks, so that the least change to a mass would show.
CASES = [
    {},
    {"temperature": 4.0},
    {"temperature": 1.5, "top_p": 0.95},
    {"temperature": 8.0, "top_k": 30_000, "top_p": 0.8},
    {"temperature": 0.8, "top_k": 50, "top_p": 0.9},
    {"temperature": 3.0, "top_p": 0.999, "order": "llama.cpp", "keep_ties": True},
    {"temperature": 3.0, "min_p": 0.001, "top_p": 0.9, "order": "vllm"},
    {"temperature": 3.0, "typical_p": 0.5},
    {"temperature": 5.0, "top_n_sigma": 5.0},
    {"temperature": 2.0, "xtc_probability": 0.5, "xtc_threshold": 0.0001},
    {"temperature": 3.0, "epsilon_cutoff": 0.00002},
    {"temperature": 3.0, "eta_cutoff": 0.01},
    {"temperature": 2.0, "top_h": 0.8},
    {"temperature": 3.0, "dynatemp_range": 2.0, "dynatemp_exponent": 0.7},
    {"temperature": 3.0, "mirostat": 1, "mirostat_tau": 6.0},
    {"temperature": 3.0, "mirostat": 2, "mirostat_tau": 8.0},
    {"min_p": 0.000001, "adaptive_target": 0.1},
    {"temperature": 3.0, "history": [260, 28, 260, 30], "repetition_penalty": 1.3},
]


def read():
    """Yields a row, its settings, the tokens and the CRC."""
    rows = np.load(_SHIPPED)["logits"]
    for line in FILE.read_text().splitlines():
        row, *rest = json.loads(line)
        yield rows[row], *rest


def draw(row, settings, handle=None):
    import infiniop

    rows = np.broadcast_to(row, (DRAWS, len(row)))
    result = infiniop.sample(rows, seed=range(DRAWS), kept=True, handle=handle, **settings)
    return result.tokens.tolist(), zlib.crc32(result.kept)


if __name__ == "__main__":
    known, shipped = [settings for _, settings, *_ in read()], np.load(_SHIPPED)["logits"]
    with FILE.open("a") as file:
        for index, case in enumerate(CASES):
            if case not in known:
                line = [index % 4, case, *draw(shipped[index % 4], case)]
                print(json.dumps(line, separators=(",", ":")), file=file)
