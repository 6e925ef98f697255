"""MulMat beside ggml, NumPy, torch and the machine's ceilings."""

from .tables import TABLES

__all__ = ["PAGE", "PEERS", "TABLES"]

PAGE = "performance-matmul.md"
PEERS = ("llama-cpp-python", "torch")
