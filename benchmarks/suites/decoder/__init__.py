"""A whole language model: examples/llama beside llama.cpp and transformers."""

from .tables import TABLES

__all__ = ["PEERS", "TABLES"]

PEERS = ("llama-cpp-python", "transformers", "torch")
