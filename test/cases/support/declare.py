"""What an operator can declare, and the tables that collect it. Only `case` is required.

`op` is the package's functions, on one instruction set. A decorator's keywords are lists of values,
and the function is called with each combination of them.
"""

import itertools
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from cases.support.notation import ALL, HUGE_LAYOUTS


class Case(NamedTuple):
    name: str  # as in messages
    c_name: str
    valid: dict  # the arguments of a Create call, in C's order
    draw: Callable  # from a Source to a Call
    function: str  # in Python
    examples: int
    thorough: bool  # False if it shares all but its formula with another case
    needs_out: bool  # whether Python cannot make its output


class Rule(NamedTuple):
    label: str
    name: str
    checks: str
    inside: tuple  # changes to the valid call
    outside: tuple
    status: str
    words: str


class Entry(NamedTuple):
    label: str
    function: Callable


CASES, RULES, HUGE, NON_TEMPORAL, PYTHON_REFUSALS = {}, [], [], [], []
SPECIAL, REPLAYED, REFUSED_RUNS, CHECKS, BESIDE_TORCH = [], [], [], [], []
BENCHMARKS, DECODER_BENCHMARKS = [], []


def case(name, c_name, valid, examples=60, python=None, thorough=True, needs_out=False, **settings):
    """Decorates draw(source, **settings), which draws a call and works out its result in NumPy."""

    def add(draw):
        quiet = np.errstate(all="ignore")(partial(draw, **settings))
        function = python or name
        CASES[name] = Case(name, c_name, valid, quiet, function, examples, thorough, needs_out)
        return draw

    return add


def _names(operators):
    return [operators] if isinstance(operators, str) else operators


def rules(*rows, checks="default"):
    """A row has the operators; the arguments to change; a value just inside the rule; one that
    breaks it; the status; words of the message; and any other changes that both calls need."""
    for operators, arguments, inside, outside, status, words, *others in rows:
        calls = [(*others, {arguments: value}) for value in (inside, outside)]
        for name in _names(operators):
            RULES.append(Rule(f"{name} {arguments}={outside}", name, checks, *calls, status, words))


def ggml_cuda_rules(*rows):
    rules(*rows, checks="ggml-cuda")


def huge(operators, *changes):
    """Each change makes a valid call that is far larger than any memory. By default, every tensor
    takes each of HUGE_LAYOUTS."""
    changes = changes or [{ALL: layout} for layout in HUGE_LAYOUTS]
    HUGE.extend(itertools.product(_names(operators), changes))


def non_temporal(label, function):
    """function(op, x, out) fills an output like x [rows, 1031], each row from that row of x."""
    NON_TEMPORAL.append(Entry(label, function))


def python_refuses(*rows):
    """A row has a function of `op`; the built-in kind of its Error; the status; and words."""
    PYTHON_REFUSALS.extend(rows)


def _collector(*tables):
    def decorator(**grid):
        def add(function):
            for values in itertools.product(*grid.values()):
                label = "-".join([function.__name__, *map(str, values)])
                entry = Entry(label, partial(function, **dict(zip(grid, values, strict=True))))
                for table in tables:
                    table.append(entry)
            return function

        return add

    return decorator


# Yields (operator, Call) for what random draws seldom meet.
special = _collector(SPECIAL)
# The same, for small calls that emulators need too, since they reach a kernel of their own.
replayed = _collector(SPECIAL, REPLAYED)
# Yields (operator, Call, words) for a run that must fail with BAD_PARAM and write nothing.
refused_run = _collector(REFUSED_RUNS)
# Takes `op`, and asserts.
check = _collector(CHECKS)
# Takes `op` and torch, and yields pairs of tensors that must be close.
beside_torch = _collector(BESIDE_TORCH)
# These take a Tools and a DecoderTools of benchmarks/suites/operators/cases.py, and yield rows.
benchmark = _collector(BENCHMARKS)
decoder_benchmark = _collector(DECODER_BENCHMARKS)
