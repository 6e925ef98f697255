"""MulMat and MulMatId beside ggml, NumPy, torch and the machine's ceilings."""

from .tables import TABLES

__all__ = ["PEERS", "TABLES"]

PEERS = ("llama-cpp-python", "torch")
