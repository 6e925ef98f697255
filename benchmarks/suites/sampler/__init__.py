"""RandomSample beside llama.cpp, transformers, NumPy and one read of the row."""

from .tables import TABLES

__all__ = ["PEERS", "TABLES"]

PEERS = ("llama-cpp-python", "transformers", "torch")
