"""Many sequences at once: paged attention, its neighbours, and the example's server."""

from .attention import paged, ragged
from .neighbours import neighbours
from .server import server

__all__ = ["PEERS", "TABLES"]

PEERS = ("llama-cpp-python", "torch")
TABLES = paged, ragged, neighbours, server
