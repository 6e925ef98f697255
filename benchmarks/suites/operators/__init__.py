"""The general operators beside ggml, torch, NumPy and a copy of the same bytes."""

from .tables import TABLES

__all__ = ["PAGE", "PEERS", "TABLES"]

PAGE = "performance-operators.md"
PEERS = ("llama-cpp-python", "torch")
