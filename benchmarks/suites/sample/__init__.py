"""Sample beside llama.cpp's chain, on the rows and with the read of the `sampler` suite."""

from .tables import TABLES

__all__ = ["PEERS", "TABLES"]

PEERS = ("llama-cpp-python",)
