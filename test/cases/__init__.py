"""All that the tests and the benchmark know of each operator, in one module for each family.

Every module here is found by its name, and fills the tables of support/declare.py, which lists
what an operator can declare. The tests in test/operators, test/native/replay.cc and the benchmark
only iterate over those tables. They hand in the library and its peers, so a module imports no more
than NumPy and ml_dtypes.
"""

import importlib
import pkgutil

from cases.support.declare import CASES

__all__ = ["CASES"]

for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{module.name}")
