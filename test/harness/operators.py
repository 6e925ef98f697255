"""What the modules that iterate over the cases share."""

import itertools
from functools import partial

import pytest

import infiniop
from cases import CASES
from harness.target import CPUS

THOROUGH = {name: case for name, case in CASES.items() if case.thorough}
every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)
thorough_cases = pytest.mark.parametrize("case", THOROUGH.values(), ids=THOROUGH)


def every_entry(table):
    """Gives a test the `function` of each entry."""
    return pytest.mark.parametrize("function", [pytest.param(f, id=label) for label, f in table])


class Functions:
    """The package's functions on one instruction set: the `op` of a case."""

    def __init__(self, target):
        self._handle = infiniop.Handle(isa=target.isa)

    def __getattr__(self, name):
        return partial(getattr(infiniop, name), handle=self._handle)


ON_EACH_ISA = [Functions(target) for target in CPUS]


def check_in_place(case, call, outs, target, **options):
    """Runs the call in each way that lets one or more outputs be inputs."""
    choices = [(None, *(result.in_place if result else ())) for result in call.results]
    for places in itertools.product(*choices):
        shared = [(out, at) for out, at in zip(outs, places, strict=True) if at is not None]
        inputs = list(call.inputs)
        alike = [(inputs[at].shape, inputs[at].dtype) == (o.shape, o.dtype) for o, at in shared]
        if not shared or not all(alike) or len({at for _, at in shared}) < len(shared):
            continue
        for out, at in shared:
            out[...], inputs[at] = inputs[at], out
        call.check_all(call.run(target, case.c_name, outs, inputs, **options))
