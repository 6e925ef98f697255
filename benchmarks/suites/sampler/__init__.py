"""RandomSample beside llama.cpp, transformers, NumPy and one read of the row."""

from .figure import chart
from .tables import TABLES

__all__ = ["PAGE", "PEERS", "TABLES", "chart"]

PAGE = "performance.md"
PEERS = ("llama-cpp-python", "transformers", "torch")
