"""The table of cases, and the decorator that adds one."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from harness.calls import F64

EPSILON = 2.0**-23


class Case(NamedTuple):
    name: str  # as in messages
    c_name: str
    function: str  # in Python
    draw: Callable
    examples: int


CASES = {}


def case(name, c_name, examples=60, python=None, **settings):
    def add(draw):
        quiet = np.errstate(all="ignore")(partial(draw, **settings))
        CASES[name] = Case(name, c_name, python or name, quiet, examples)
        return draw

    return add


def wide(array):
    return array.astype(F64)
