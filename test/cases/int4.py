"""The 4-bit weights of AWQ and GPTQ."""

import math

import numpy as np

from cases.support import declare
from cases.support.calls import Call, assert_same
from cases.support.notation import DTYPE, SHAPE
from reference.dtypes import F16, NARROW, wide

AWQ, GPTQ = BOTH = ["dequantize_awq", "dequantize_gptq"]
WORDS = [np.dtype(np.int32), np.dtype(np.uint32)]
AWQ_ORDER = [0, 4, 1, 5, 2, 6, 3, 7]


def nibbles(words, order=range(8)):
    """Each word as eight columns."""
    eights = words.astype(np.int64)[..., None] >> 4 * np.array(order) & 15
    return eights.reshape(len(words), 8 * words.shape[1])


def awq_call(qweight, scales, zeros):
    group = np.arange(len(qweight)) * len(scales) // max(len(qweight), 1)
    levels = nibbles(qweight, AWQ_ORDER) - nibbles(zeros, AWQ_ORDER)[group]
    return Call([qweight, scales, zeros], levels * wide(scales)[group], scales.dtype)


def gptq_call(qweight, scales, zeros, g_idx):
    group = g_idx % len(scales)
    levels = nibbles(qweight.T).T[: len(g_idx)] - nibbles(zeros)[group, : scales.shape[1]] - 1
    return Call([qweight, scales, zeros, g_idx], levels * wide(scales)[group], scales.dtype)


@declare.case(
    AWQ,
    "DequantizeAWQ",
    {"out": "F16 [6,16]", "qweight": "I32 [6,2]", "scales": "F16 [3,16]", "zeros": "I32 [3,2]"},
)
def awq(source):
    *rows, words = source.shape(1)
    rows = math.prod(rows)
    groups = source.choice([n for n in (2, 1, 3, rows) if n and rows % n == 0])
    qweight, zeros = (source.array((n, words), source.choice(WORDS)) for n in (rows, groups))
    return awq_call(qweight, source.array((groups, 8 * words), source.dtype(NARROW)), zeros)


@declare.case(
    GPTQ,
    "DequantizeGPTQ",
    {"out": "F16 [9,12]", "qweight": "I32 [2,12]", "scales": "F16 [3,12]", "zeros": "I32 [3,2]"}
    | {"g_idx": "I32 [9]"},
)
def gptq(source):
    *rows, columns = source.shape(1)
    rows, groups = math.prod(rows), source.integer(1, 3)
    qweight = source.array((-(-rows // 8), columns), source.choice(WORDS))
    zeros = source.array((groups, -(-columns // 8)), source.choice(WORDS))
    scales = source.array((groups, columns), source.dtype(NARROW))
    return gptq_call(qweight, scales, zeros, source.array((rows,), WORDS[0]))


declare.rules(
    (BOTH, "out scales", "F32", "F64", DTYPE, "scales has dtype F64, expected"),
    (BOTH, "out", "F16", "F32", DTYPE, "out has dtype F32, expected F16 as for scales"),
    *[(BOTH, name, "U32", "I64", DTYPE, f"{name} has dtype I64, expected I32 or U32") for name in ("qweight", "zeros")],
    *[(BOTH, name, "", "[16]", SHAPE, f"{name} has shape [16], expected rank 2") for name in ("qweight", "scales", "zeros")],
    *[(BOTH, "zeros", "", shape, SHAPE, "expected [3, 2] since scales") for shape in ("[2,2]", "[3,1]")],
    (BOTH, "out", "", "[6,8]", SHAPE, "out has shape [6, 8], expected"),
    (AWQ, "out", "", "[3,16]", SHAPE, "out has shape [3, 16], expected [6, 16] since qweight"),
    (AWQ, "scales", "", "[3,17]", SHAPE, "scales has shape [3, 17], expected a multiple of 8 columns"),
    (AWQ, "qweight", "", "[6,16]", SHAPE, "qweight has shape [6, 16], expected [6, 2] since scales"),
    (AWQ, "scales zeros", ("[6,16]", "[6,2]"), ("[4,16]", "[4,2]"), SHAPE, "expected a number of groups that divides the 6 rows"),
    (AWQ, "scales zeros", ("[1,16]", "[1,2]"), ("[0,16]", "[0,2]"), SHAPE, "expected a group or more"),
    (GPTQ, "scales zeros", ("[1,12]", "[1,2]"), ("[0,12]", "[0,2]"), SHAPE, "expected a group or more"),
    (GPTQ, "g_idx", "I32", "I64", DTYPE, "g_idx has dtype I64, expected I32"),
    (GPTQ, "g_idx", "", "[9,1]", SHAPE, "g_idx has shape [9, 1], expected rank 1"),
    (GPTQ, "g_idx out", ("[16]", "[16,12]"), ("[17]", "[17,12]"), SHAPE, "qweight has shape [2, 12], expected [3, 12] since g_idx"),
    (GPTQ, "qweight", "", "[2,2]", SHAPE, "qweight has shape [2, 2], expected [2, 12] since scales"),
)  # fmt: skip

declare.huge(AWQ, {"out qweight": ("[3*2**46,16]", "[3*2**46,2]")})
declare.huge(GPTQ, {"out qweight g_idx": ("[2**48,12]", "[2**45,12]", "[2**48]")})


@declare.check()
def a_known_word(op):
    word, scales = np.int32([[0x76543210]]), np.ones((1, 8), F16)
    assert op.dequantize_awq(word, scales, 0 * word).tolist() == [AWQ_ORDER]
    found = op.dequantize_gptq(word, scales[:, :1], np.int32([[2]]), np.zeros(8, np.int32))
    assert found.ravel().tolist() == [*range(-3, 5)]


@declare.check()
def a_large_matrix_whose_rows_start_anywhere_in_a_cache_line(op):
    rng = np.random.default_rng(0)
    qweight, zeros = (rng.integers(0, 2**32, (n, 129), np.uint32) for n in (8, 1))
    small = awq_call(qweight, rng.normal(size=(1, 1032)).astype(F16), zeros)
    found = op.dequantize_awq(np.tile(qweight, (1024, 1)), *small.inputs[1:])
    assert found.nbytes > 16 << 20
    assert_same(found, np.tile(small.bounds[0], (1024, 1)))
