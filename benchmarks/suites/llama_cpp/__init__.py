"""llama.cpp's own benchmarks, with and without the ggml plug-in."""

from .tables import TABLES

__all__ = ["PEERS", "TABLES"]

PEERS = ()
