"""A whole language model: examples/llama beside llama.cpp and transformers."""

from .tables import TABLES

__all__ = ["PAGE", "PEERS", "TABLES"]

PAGE = "performance-decoder.md"
PEERS = ("llama-cpp-python", "transformers", "torch")
