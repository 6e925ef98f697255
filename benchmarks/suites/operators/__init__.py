"""The general operators beside ggml, torch, NumPy and a copy of the same bytes."""

from .tables import TABLES

__all__ = ["PEERS", "TABLES"]

PEERS = ("llama-cpp-python", "torch")
