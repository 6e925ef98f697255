"""Sample and VerifyDraft through the C API, for their test modules."""

from typing import NamedTuple

import numpy as np
import pytest

from harness import CPUS, FLOATS, LAYOUTS, Operator, check
from harness.capi import describe
from infiniop._core.native import ffi, lib
from reference.sample import ORDERS, Expected

each_cpu = pytest.mark.parametrize("cpu", CPUS, ids=str)
each_dtype = pytest.mark.parametrize("dtype", FLOATS, ids=str)

UNWRITTEN = 0x55


class Call:
    """One call's memory: guarded copies, of which only the outputs can be written to."""

    def __init__(self, cpu, threads=1, layout=LAYOUTS[0]):
        self._cpu, self._threads, self._layout = cpu, threads, layout
        self._blocks = []

    def _block(self, array, writable):
        self._blocks.append(self._cpu.block(array, self._layout, writable))
        return self._blocks[-1]

    def lend(self, values, c_type):
        if len(values) == 0:
            return ffi.NULL
        array = np.array(values, {"int32_t": np.int32, "float": np.float32}[c_type])
        return ffi.cast(f"{c_type} *", self._block(array, False).pointer)

    def run(self, name, outputs, inputs, params):
        """None is a tensor left out. The outputs are copied back even if the call fails."""
        arrays = [*outputs, *inputs]
        described = [ffi.NULL if array is None else describe(array) for array in arrays]
        operator = Operator(name, self._cpu.handle(self._threads), *described)
        size = operator.workspace_size
        workspace = self._block(np.full(size, self._layout.dirt, np.uint8), True)
        blocks = [
            a if a is None else self._block(a, i < len(outputs)) for i, a in enumerate(arrays)
        ]
        pointers = [block.pointer if block else ffi.NULL for block in blocks]
        try:
            operator(workspace.pointer, size, *pointers, params, len(params))
        finally:
            workspace.take()
            for array, block in zip(outputs, blocks, strict=False):
                if block:
                    array[...] = block.take()

    def sample_params(self, requests):
        structs = ffi.new("infiniopSampleParams_t[]", len(requests))
        for params, request in zip(structs, requests, strict=True):
            check(lib.infiniopInitSampleParams(ffi.addressof(params), ffi.sizeof(params)))
            for name in _NUMBERS:
                setattr(params, name, getattr(request, name) or 0)
            params.order = list(ORDERS).index(request.order)
            params.logprobs = [None, "raw", "processed"].index(request.logprobs)
            params.random_source = random_source(request.seed, request.uniform)
            for name in ("history", "prompt"):
                setattr(params, name, self.lend(getattr(request, name), "int32_t"))
                setattr(params, f"{name}_length", len(getattr(request, name)))
            params.bias_tokens = self.lend([token for token, _ in request.bias], "int32_t")
            params.bias_values = self.lend([value for _, value in request.bias], "float")
            params.bias_length = len(request.bias)
            if request.mask is not None:
                params.mask, params.mask_words = (
                    self.lend(request.mask, "int32_t"),
                    len(request.mask),
                )
        return structs


_NUMBERS = [
    *("temperature", "top_k", "top_p", "min_p", "seed", "step", "uniform", "vocab_size"),
    *("repetition_penalty", "frequency_penalty", "presence_penalty", "top_logprobs"),
]


def random_source(seed, uniform):
    if uniform is not None:
        return lib.INFINIOP_RANDOM_GIVEN
    return lib.INFINIOP_RANDOM_FRESH if seed is None else lib.INFINIOP_RANDOM_SEEDED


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


def repeated(logits, rows):
    """One row of logits serves a whole batch, by a row stride of 0."""
    return np.broadcast_to(logits, (rows, logits.shape[-1]))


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
