"""Sample and VerifyDraft through the C API, for their test modules."""

from typing import NamedTuple

import numpy as np
import pytest

from harness import CPUS, FLOATS, LAYOUTS
from infiniop._core.native import ffi, lib
from reference.sample import Expected
from sampling.requests import sample_members
from sampling.rows import repeated

each_dtype = pytest.mark.parametrize("dtype", FLOATS, ids=str)

UNWRITTEN = 0x55


class Call:
    """Lends guarded memory to parameter structs for as long as it lives."""

    def __init__(self, cpu, threads=1, layout=LAYOUTS[0]):
        self._cpu, self._options = cpu, {"threads": threads, "layout": layout}
        self._blocks = []

    def _lend(self, array):
        if array.size == 0:
            return ffi.NULL
        self._blocks.append(self._cpu.block(array, self._options["layout"], writable=False))
        return ffi.cast("void *", self._blocks[-1].pointer)

    def params(self, name, rows):
        """An operator's structs, from the members of each."""
        structs = ffi.new(f"infiniop{name}Params_t[]", len(rows))
        for params, members in zip(structs, rows, strict=True):
            params.size = ffi.sizeof(params)
            for member, value in members.items():
                is_pointer = isinstance(value, np.ndarray)
                setattr(params, member, self._lend(value) if is_pointer else value)
        return structs

    def sample_params(self, requests):
        return self.params("Sample", list(map(sample_members, requests)))

    def run(self, name, outputs, inputs, params):
        self._cpu.run(name, outputs, inputs, params, len(params), **self._options)


class Outputs(NamedTuple):
    tokens: np.ndarray
    logprobs: np.ndarray | None = None
    top_tokens: np.ndarray | None = None
    top_logprobs: np.ndarray | None = None
    probs: np.ndarray | None = None
    status: np.ndarray | None = None

    @classmethod
    def all_for(cls, shape, top=5):
        batch, tops = shape[:-1], (*shape[:-1], top)
        shapes = [batch, batch, tops, tops, shape, batch]
        return cls(*(np.full(s, UNWRITTEN, t) for s, t in zip(shapes, "qfqffi", strict=True)))

    def only(self, *names):
        return Outputs(self.tokens, **{name: getattr(self, name) for name in names})


def sample(cpu, logits, requests, outputs, **options):
    call = Call(cpu, **options)
    call.run("Sample", outputs, [logits], call.sample_params(requests))
    return outputs


def draw(cpu, logits, requests, **options):
    """The tokens alone, with -1 for a row that fails."""
    outputs = Outputs(np.full(len(requests), UNWRITTEN), status=np.empty(len(requests), np.int32))
    return sample(
        cpu, repeated(logits, len(requests)), requests, outputs, **options
    ).tokens.tolist()


def report(cpu, logits, requests, top=5, **options):
    logits = repeated(logits, len(requests))
    return sample(cpu, logits, requests, Outputs.all_for(logits.shape, top), **options)


def check_requests(row, requests, top=5, **options):
    """Compares every output with the reference, on each instruction set."""
    expected = [Expected(row, request) for request in requests]
    for cpu in CPUS:
        outputs = report(cpu, row, requests, top, **options)
        for request, reference, *found, status in zip(requests, expected, *outputs, strict=True):
            try:
                reference.check(*found)
                assert status == (lib.INFINI_STATUS_BAD_PARAM if reference.fails else 0)
            except AssertionError as error:
                error.add_note(f"{cpu}, {len(row)} logits, {request}")
                raise
        assert draw(cpu, row, requests, **options) == outputs.tokens.tolist()
