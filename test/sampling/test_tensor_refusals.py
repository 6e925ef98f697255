"""The samplers' rules about tensors and memory. One part of a good call is replaced at a time."""

import numpy as np
import pytest

from harness import CPUS, Layout, Operator, check, refused, tensor
from infiniop._core.native import ffi, lib
from reference.sample import Request
from sampling.requests import verify_members
from sampling.sample_calls import UNWRITTEN, Call

CPU = CPUS[-1]
TENSORS = {
    "RandomSampleBatch": {"result": ((2,), "I64"), "logits": ((2, 3), "F32")},
    "Sample": {
        "tokens": ((2,), "I32"),
        "logprobs": ((2,), "F32"),
        "top_tokens": ((2, 3), "I32"),
        "top_logprobs": ((2, 3), "F32"),
        "probs": ((2, 200), "F32"),
        "status": ((2,), "I32"),
        "logits": ((2, 200), "F32"),
    },
    "VerifyDraft": {
        "tokens": ((2, 3), "I32"),
        "accepted": ((2,), "I32"),
        "target_probs": ((2, 3, 200), "F32"),
        "draft_tokens": ((2, 2), "I32"),
        "draft_probs": ((2, 2, 200), "F32"),
    },
}
COLUMNS = {"random_val": [0.5, 0.5], "topp": [1, 1], "topk": [0, 0], "temperature": [1, 1]}

BAD_TENSORS = {
    "sample": [
        ("logits", ((2, 200), "I32"), "DTYPE", "has dtype I32"),
        ("logits", ((), "F32"), "SHAPE", "has shape [], expected rank 1 to 8"),
        ("logits", ((2, 0), "F32"), "SHAPE", "has shape [2, 0]"),
        ("logits", ((2, 2**24 + 1), "F32"), "SHAPE", "has shape [2, 16777217]"),
        ("logits", ((2, 200), "F32", (400, 2)), "STRIDES", "has strides [400, 2]"),
        ("tokens", ((3,), "I32"), "SHAPE", "has shape [3], expected [2]"),
        ("tokens", ((2,), "I32", (0,)), "STRIDES", "has shape [2] and strides [0]"),
        ("logprobs", ((2,), "F64"), "DTYPE", "has dtype F64"),
        ("logprobs", ((), "F32"), "SHAPE", "has shape []"),
        ("top_tokens", ((2, 3), "I8"), "DTYPE", "has dtype I8"),
        ("top_tokens", ((3,), "I32"), "SHAPE", "has shape [3]"),
        ("top_tokens", ((1, 3), "I32"), "SHAPE", "has shape [1, 3], expected [2, 3]"),
        ("top_logprobs", ((2, 3), "F16"), "DTYPE", "has dtype F16"),
        ("top_logprobs", ((2, 4), "F32"), "SHAPE", "has shape [2, 4], expected [2, 3]"),
        ("probs", ((2, 200), "F16"), "DTYPE", "has dtype F16"),
        ("probs", ((2, 199), "F32"), "SHAPE", "has shape [2, 199]"),
        ("probs", ((2, 200), "F32", (1, 2)), "STRIDES", "has strides [1, 2]"),
        ("status", ((2,), "I64"), "DTYPE", "has dtype I64"),
        ("status", ((1,), "I32"), "SHAPE", "has shape [1]"),
        (
            "tokens",
            ((2,), "I8"),
            "DTYPE",
            "has dtype I8, expected one that holds indices up to 199",
        ),
    ],
    "verify_draft": [
        ("target_probs", ((2, 3, 200), "I32"), "DTYPE", "has dtype I32"),
        ("target_probs", ((200,), "F32"), "SHAPE", "has shape [200]"),
        ("target_probs", ((2, 0, 200), "F32"), "SHAPE", "has shape [2, 0, 200]"),
        ("target_probs", ((2, 3, 0), "F32"), "SHAPE", "has shape [2, 3, 0]"),
        ("target_probs", ((2, 3, 200), "F32", (1, 2, 6)), "STRIDES", "has strides [1, 2, 6]"),
        ("draft_tokens", ((2, 2), "F32"), "DTYPE", "has dtype F32"),
        ("draft_tokens", ((2, 3), "I32"), "SHAPE", "has shape [2, 3], expected [2, 2]"),
        ("draft_probs", ((2, 2, 200), "F16"), "DTYPE", "has dtype F16, expected F32"),
        ("draft_probs", ((2, 1, 200), "F32"), "SHAPE", "has shape [2, 1, 200]"),
        ("draft_probs", ((2, 2, 0), "F32"), "SHAPE", "has shape [2, 2, 0]"),
        ("draft_probs", ((2, 2, 200), "F32", (1, 2, 4)), "STRIDES", "has strides [1, 2, 4]"),
        ("tokens", ((2, 3), "I8"), "DTYPE", "has dtype I8"),
        ("tokens", ((2, 2), "I32"), "SHAPE", "has shape [2, 2], expected [2, 3]"),
        ("accepted", ((2,), "F32"), "DTYPE", "has dtype F32"),
        ("accepted", ((), "I32"), "SHAPE", "has shape [], expected [2]"),
    ],
}


def create(name, target=CPU, **changes):
    described = [tensor(*each) if each else None for each in (TENSORS[name] | changes).values()]
    return Operator(name, target.handle(), *described)


@pytest.mark.parametrize(
    ("operator", "name", "layout", "status", "words"),
    [(operator, *row) for operator, rows in BAD_TENSORS.items() for row in rows],
)
def test_a_bad_tensor(operator, name, layout, status, words):
    with refused(f"BAD_TENSOR_{status}", f"{operator}: {name} {words}"):
        create(operator.title().replace("_", ""), **{name: layout})


@pytest.mark.parametrize("name", ["tokens", "top_tokens", "top_logprobs", "logits"])
def test_a_missing_tensor(name):
    with refused("NULL_POINTER", f"the descriptor of {name} is NULL"):
        create("Sample", **{name: None})


class Run:
    """A call, whose first tensor no refusal may write. `settings` follow the tensors."""

    def __init__(self, name, target, **settings):
        self.operator = create(name, target)
        size = self.operator.workspace_size
        arrays = [np.zeros(size, np.uint8), np.full(600, UNWRITTEN)]
        arrays += [np.zeros(600)] * (len(TENSORS[name]) - 1)
        self.blocks = [target.block(array, Layout(at_end=False), True) for array in arrays]
        workspace, *pointers = (block.pointer for block in self.blocks)
        tensors = dict(zip(TENSORS[name], pointers, strict=True))
        self.arguments = {"workspace": workspace, "workspace_size": size} | tensors | settings

    def __getitem__(self, name):
        return ffi.cast("void *", self.arguments[name.removeprefix("the ")])

    def __call__(self, **changes):
        self.operator(*(self.arguments | changes).values())

    def refuses(self, status, words, /, **changes):
        before = self.blocks[1].peek()
        with refused(status, words):
            self(**changes)
        assert np.array_equal(self.blocks[1].peek(), before)

    def check_memory(self, *pointers):
        for name in pointers:
            self.refuses("NULL_POINTER", f"{name} is NULL", **{name: ffi.NULL})
        size = self.operator.workspace_size
        words = f"workspace_size is {size - 1}, expected at least {size}"
        self.refuses("INSUFFICIENT_WORKSPACE", words, workspace_size=size - 1)


def test_the_arguments_of_random_sample_batch(target):
    run = Run("RandomSampleBatch", target, **COLUMNS, batch_size=2)
    run.check_memory("workspace", "result", "logits", *COLUMNS)
    for size in -1, 0, 1, 3:
        run.refuses("BAD_PARAM", f"batch_size is {size}, expected 2", batch_size=size)
    for name in "result", "logits":
        run.refuses("BAD_PARAM", "aligned", **{name: run.arguments[name] - 2})
        run.refuses("BAD_PARAM", "overlaps the workspace", **{name: run["workspace"]})
    run.refuses("BAD_PARAM", "overlaps logits", result=run.arguments["logits"] + 16)
    memory = list(run.arguments.values())[:4]
    with refused("BAD_PARAM", "desc was created for random_sample_batch"):
        check(lib.infiniopRandomSample(run.operator.pointer, *memory, 0.5, 1, 0, 1, ffi.NULL))
    run()
    assert run.blocks[1].take()[:2].tolist() == [1, 1]


def test_the_arguments_of_sample():
    run = Run("Sample", CPU, params=Call(CPU).sample_params([Request()]), count=1)
    run.check_memory("params", *TENSORS["Sample"])
    run.refuses("BAD_PARAM", "overlaps logits at", probs=run["logits"])


def check_overlap(run, name, written, **changes):
    run.refuses("BAD_PARAM", f"overlaps {written} at", **changes)
    assert f": {name} at".encode() in ffi.string(lib.infiniLastError())


@pytest.mark.parametrize("written", ["the workspace", *list(TENSORS["Sample"])[:-1]])
def test_parameters_must_not_lie_in_what_is_written(written):
    call, request = Call(CPU), Request(history=[0], prompt=[0], bias=[(0, 1)], mask=np.int32([1]))
    good = call.sample_params([request])
    run = Run("Sample", CPU, params=good, count=1)
    run()
    for name in "history", "prompt", "bias_tokens", "bias_values", "mask":
        params = call.sample_params([request])
        setattr(params[0], name, run[written])
        check_overlap(run, name.removesuffix("_tokens"), written, params=params)
    ffi.memmove(run[written], good, ffi.sizeof(good))
    check_overlap(run, "params", written, params=run[written])


@pytest.mark.parametrize("written", ["the workspace", "result"])
@pytest.mark.parametrize("name", COLUMNS)
def test_nor_must_those_of_random_sample_batch(name, written):
    run = Run("RandomSampleBatch", CPU, **COLUMNS, batch_size=2)
    check_overlap(run, name, written, **{name: run[written]})


def test_nor_must_those_of_verify_draft():
    params = Call(CPU).params("VerifyDraft", [verify_members(uniforms=[])])
    run = Run("VerifyDraft", CPU, params=params, count=1)
    params[0].uniforms = run["accepted"]
    run.refuses("BAD_PARAM", "overlaps accepted at")
    ffi.memmove(run["tokens"], params, ffi.sizeof(params))
    run.refuses("BAD_PARAM", "overlaps tokens at", params=run["tokens"])
