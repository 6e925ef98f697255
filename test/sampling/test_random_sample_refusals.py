"""Each rule of RandomSample, broken alone and only just kept."""

import numpy as np
import pytest

from harness import Operator, refused, tensor
from infiniop._core.native import ffi
from reference.sample import Draw
from sampling.random_sample_calls import UNWRITTEN, sample, sample_batch
from sampling.requests import HUGE, TINY

MAX_VOCABULARY = 2**24
ROW = np.float32([0, 2, 1])

BAD_DRAWS = {
    "random_val is -1e-45": Draw(-TINY),
    "random_val is 1.0000001": Draw(1 + 2**-23),
    "random_val is inf": Draw(np.inf),
    "random_val is nan": Draw(np.nan),
    "topp is -1e-45": Draw(0.5, p=-TINY),
    "topp is 1.0000001": Draw(0.5, p=1 + 2**-23),
    "topp is nan": Draw(0.5, p=np.nan),
    "temperature is -1e-45": Draw(0.5, t=-TINY),
    "temperature is inf": Draw(0.5, t=np.inf),
    "temperature is nan": Draw(0.5, t=np.nan),
    # A greedy draw does not need the other parameters, but they are checked all the same.
    "topp is 1.5": Draw(0, p=1.5),
    "temperature is -1": Draw(0.5, k=1, t=-1),
    "random_val is 2": Draw(2, t=0),
}


def create(target, result, logits, name="RandomSample"):
    return Operator(name, target.handle(), tensor(*result), tensor(*logits))


@pytest.mark.parametrize("words", BAD_DRAWS)
def test_a_bad_parameter_is_named_and_nothing_is_written(target, words):
    result = np.full(3, UNWRITTEN)
    with refused("BAD_PARAM", f"random_sample: {words}, expected"):
        sample(target, ROW, BAD_DRAWS[words], result[0, ...])
    with refused("BAD_PARAM", f"random_sample_batch: {words} in row 2, expected"):
        sample_batch(target, ROW, [Draw(0.5), Draw(0.5), BAD_DRAWS[words]], result)
    assert (result == UNWRITTEN).all()


def test_the_ends_of_each_range_are_accepted(target):
    draws = [Draw(-0.0), Draw(1), Draw(1, p=-0.0), Draw(1, t=-0.0), Draw(0.5, t=HUGE)]
    assert sample_batch(target, ROW, draws) == [1, 0, 1, 1, 2]


@pytest.mark.parametrize(
    ("result", "logits", "status", "words"),
    [
        (((), "I64"), ((4,), "I32"), "DTYPE", "logits has dtype I32"),
        (((), "I64"), ((4,), "F8"), "DTYPE", "logits has dtype F8"),
        (((), "I64"), ((4,), "C64"), "DTYPE", "logits has dtype C64"),
        (((), "F32"), ((4,), "F32"), "DTYPE", "result has dtype F32"),
        (((), "BOOL"), ((2,), "F32"), "DTYPE", "result has dtype BOOL"),
        (((), "I8"), ((129,), "F32"), "DTYPE", "I8, expected one that holds indices up to 128"),
        (((), "U8"), ((257,), "F32"), "DTYPE", "up to 256"),
        (((), "I16"), ((32769,), "F32"), "DTYPE", "up to 32768"),
        (((), "U16"), ((65537,), "F32"), "DTYPE", "up to 65536"),
        (((), "I64"), ((0,), "F32"), "SHAPE", "logits has shape [0]"),
        (((), "I64"), ((MAX_VOCABULARY + 1,), "F32"), "SHAPE", "[16777217], expected 1 to"),
        (((), "I64"), ((), "F32"), "SHAPE", "logits has shape []"),
        (((), "I64"), ((1, 4), "F32"), "SHAPE", "logits has shape [1, 4]"),
        (((2,), "I64"), ((4,), "F32"), "SHAPE", "result has shape [2]"),
        (((), "I64"), ((4,), "F32", (2,)), "STRIDES", "logits has strides [2]"),
        (((), "I64"), ((4,), "F32", (0,)), "STRIDES", "logits has strides [0]"),
        (((), "I64"), ((4,), "F32", (-1,)), "STRIDES", "logits has strides [-1]"),
    ],
)
def test_bad_tensors(target, result, logits, status, words):
    with refused(f"BAD_TENSOR_{status}", words):
        create(target, result, logits)


@pytest.mark.parametrize(
    ("result", "logits", "status", "words"),
    [
        (((4,), "I64"), ((4,), "F32"), "SHAPE", "logits has shape [4]"),
        (((2,), "I64"), ((2, 1, 4), "F32"), "SHAPE", "logits has shape [2, 1, 4]"),
        (((2,), "I64"), ((2, 0), "F32"), "SHAPE", "logits has shape [2, 0]"),
        (((3,), "I64"), ((2, 4), "F32"), "SHAPE", "result has shape [3], expected [2]"),
        (((), "I64"), ((1, 4), "F32"), "SHAPE", "result has shape [], expected [1]"),
        (((2**31,), "I64"), ((2**31, 4), "F32"), "SHAPE", "at most 2147483647 rows"),
        (((2,), "I64"), ((2, 4), "F32", (1, 2)), "STRIDES", "logits has strides [1, 2]"),
        (((2,), "I64", (0,)), ((2, 4), "F32"), "STRIDES", "must not overlap itself"),
    ],
)
def test_bad_batch_tensors(target, result, logits, status, words):
    with refused(f"BAD_TENSOR_{status}", words):
        create(target, result, logits, "RandomSampleBatch")


def test_the_largest_vocabulary_works(target):
    draws = [Draw(0.5), Draw(1), Draw(1, p=0.75)]
    tokens = sample_batch(target, np.zeros(MAX_VOCABULARY, np.float16), draws)
    assert tokens == [2**23, 2**24 - 1, 3 * 2**22 - 1]


def test_the_workspace_grows_linearly_with_a_row_and_not_with_the_batch(target):
    def size(rows, length):
        tensors = ((rows,), "I64"), ((rows, length), "F32")
        return create(target, *tensors, "RandomSampleBatch").workspace_size

    assert size(1, 2_600_000) <= 10.1 * size(1, 260_000)
    assert size(2**31 - 1, 32_000) == size(1024, 32_000)


def test_an_empty_batch_needs_no_memory(target):
    operator = create(target, ((0,), "I64"), ((0, 4), "F32"), "RandomSampleBatch")
    assert operator.workspace_size == 0
    operator(ffi.NULL, 0, *[ffi.NULL] * 6, 0)
