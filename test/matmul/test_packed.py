"""Packed weights: making them, multiplying by them, and all that refuses them."""

import itertools
import pickle

import numpy as np
import pytest

import infiniop
from cases.support.notation import DTYPE, SHAPE, STRIDES
from harness import CPUS, LAYOUTS, Operator, raises, refused, tensor
from harness.matmul_calls import F32, Q8, create, describe
from reference import matmul as reference
from reference.matmul import assert_within, on_grid, random

formats = pytest.mark.parametrize("name", ["Q4_0", "Q8_0"])


def packed(blocks):
    return infiniop.pack(infiniop.QuantizedArray(blocks.data, blocks.dtype))


def multiply(cpu, w, x, threads=1, layout=LAYOUTS[0]):
    y = np.full((*x.shape[:-1], w.shape[-2]), np.nan, np.float32)
    tensors = describe(y), tensor(w.shape, w.dtype.upper()), describe(x)
    operator = Operator("MulMat", cpu.handle(threads), *tensors, Q8)
    scratch = np.full(operator.workspace_size, layout.dirt, np.uint8)
    workspace, out = (cpu.block(array, layout, writable=True) for array in (scratch, y))
    inputs = [cpu.block(array, layout, writable=False) for array in (w.data.view(np.uint16), x)]
    operator(workspace.pointer, scratch.size, out.pointer, *(block.pointer for block in inputs))
    workspace.take()
    return out.take()


@formats
def test_sizes_round_every_edge(name):
    rng = np.random.default_rng(0)
    sizes = itertools.product([16, 32, 48, 224, 240], [1, 2, 3, 4, 5, 11], [0, 32, 256, 288])
    for (m, n, k), layout in zip(sizes, itertools.cycle(LAYOUTS)):
        w, x = random(rng, (m, k), name), on_grid(rng, (n, k))
        expected = reference.mul_mat(w, x, rounds=False)
        for cpu in CPUS:
            assert_within(multiply(cpu, packed(w), x, layout=layout), *expected)


@formats
@pytest.mark.parametrize("fill", [0x00, 0x7F, 0x80, 0xFF])
def test_extreme_codes_overflow_no_integer(name, fill):
    w, x = random(np.random.default_rng(0), (16, 64), name, fill), np.ones((3, 64), np.float32)
    x[1] = x[2, ::2] = -1
    for cpu in CPUS:
        assert_within(multiply(cpu, packed(w), x), *reference.mul_mat(w, x, rounds=False))


@formats
def test_batches_of_strided_weights_on_any_number_of_threads(name):
    rng = np.random.default_rng(0)
    w, x = random(rng, (2, 800, 512), name)[:, ::-2], random(rng, (4, 9, 512), np.dtype("f4"))
    for cpu in CPUS:
        alone = multiply(cpu, packed(w), x)
        assert_within(alone, *reference.mul_mat(w, x, rounds=True))
        assert multiply(cpu, packed(w), x, threads=3).tobytes() == alone.tobytes()


def test_rules():
    w, x, y = ([16, 32], "Q4_0_PACKED"), ([1, 32], "F32"), ([1, 16], "F32")
    for status, words, call in [
        (SHAPE, "multiple of 16 rows", lambda: tensor([8, 32], "Q4_0_PACKED")),
        (SHAPE, "multiple of 16 rows", lambda: tensor([32], "Q4_0_PACKED")),
        (STRIDES, "no gaps", lambda: tensor([16, 32], "Q4_0_PACKED", [64, 1])),
        ("BAD_PARAM", "activations is F32", lambda: create("MulMat", y, w, x, F32)),
        (DTYPE, "src has dtype Q8_0", lambda: create("Cpy", w, ([16, 32], "Q8_0"))),
        (SHAPE, "dst has shape", lambda: create("Cpy", w, ([8, 64], "Q4_0"))),
        (DTYPE, "not packed", lambda: create("Cpy", ([16, 32], "F32"), w)),
        (DTYPE, "not packed", lambda: create("GetRows", x, w, ([1], "I32"))),
    ]:
        with refused(status, words):
            call()


def test_python():
    rng = np.random.default_rng(0)
    w, x = random(rng, (2, 16, 64), "Q8_0"), on_grid(rng, (3, 64))
    experts = packed(w)
    assert (experts.shape, experts.dtype) == (w.shape, "q8_0_packed")
    assert infiniop.mul_mat_path(experts[1], x) == "packed"
    assert_within(infiniop.mul_mat(experts[1], x), *reference.mul_mat(w[1], x, rounds=False))
    for index in (0, 1), (slice(None), slice(16)):
        with raises(ValueError, "BAD_PARAM", "packed matrices whole"):
            experts[index]
    with raises(ValueError, "BAD_PARAM", "packed matrices whole"):
        experts[0][:16]
    with raises(TypeError, DTYPE, "pack: q has dtype q5_0"):
        packed(random(rng, (16, 64), "Q5_0"))
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(experts)
