"""A case for each operator: it draws arguments from a Source, and works out the answer in NumPy.

test_operators.py runs every case in every way, so a case is all that a new operator needs.
"""

from cases import decoder, general
from cases.registry import CASES

__all__ = ["CASES", "decoder", "general"]
