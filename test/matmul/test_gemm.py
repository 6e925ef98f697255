"""Gemm. Its kernels are MulMat's, so this is about what it adds: scaling, and b's layout."""

import itertools

import numpy as np
import pytest

import infiniop
from cases.support.notation import DTYPE, SHAPE
from harness import CPUS, LAYOUTS, check, raises, refused
from infiniop._core.native import ffi, lib
from matmul.calls import create, path_of, run, views
from reference.matmul import NARROW, ROUNDOFF, assert_within, random, values

both_forms = pytest.mark.parametrize("m", [2, 35])


def operands(*shapes, dtype=NARROW[0]):
    rng = np.random.default_rng(0)
    return [random(rng, shape, dtype) for shape in shapes]


def column_major(matrix):
    return matrix.swapaxes(-1, -2).copy().swapaxes(-1, -2)


def expected(c, a, b, alpha, beta):
    a, b = values(a), values(b)
    old = beta * values(c) if beta else np.zeros(c.shape)
    bound = (a.shape[-1] + 3) * ROUNDOFF * (abs(alpha) * abs(a) @ abs(b) + abs(old))
    return (alpha * (a @ b) + old).reshape(c.shape), bound.reshape(c.shape)


def check_gemm(c, a, b, alpha=0.5, beta=-2.0, **options):
    before = c.copy()
    for cpu in CPUS:
        run(cpu, "Gemm", c, [a, b], alpha, beta, **options)
        assert_within(c, *expected(before, a, b, alpha, beta))
        c[...] = before


@both_forms
@pytest.mark.parametrize("dtype", NARROW, ids=str)
def test_alpha_and_beta(m, dtype):
    c, a, b = operands((m, 250), (m, 70), (70, 250), dtype=dtype)
    factors = itertools.product([1, 0.125, -3, 0], [0, 1, -0.75])
    for (alpha, beta), layout in zip(factors, itertools.cycle(LAYOUTS)):
        check_gemm(c, a, column_major(b), alpha, beta, layout=layout)


@both_forms
@pytest.mark.parametrize("beta", [0.0, -0.0])
def test_c_is_not_read_if_beta_is_0(m, beta):
    c, a, b = operands((m, 14), (m, 9), (9, 14))
    c[...] = np.nan
    check_gemm(c, a, column_major(b), 2, beta)


@both_forms
@pytest.mark.parametrize("dtype", NARROW, ids=str)
def test_major_orders(m, dtype):
    matrices = operands((2, m, 29), (2, m, 261), (2, 261, 29), dtype=dtype)
    for arrays in itertools.product(*((matrix, column_major(matrix)) for matrix in matrices)):
        check_gemm(*arrays)


@pytest.mark.parametrize("dtype", NARROW[:2], ids=str)
def test_a_row_major_b_round_every_tile(dtype):
    widths = [2, 3, 4, 7, 8, 11, 12, 13, 15, 16, 17, 31, 32, 33, 47, 48, 49, 64, 65, 240, 241]
    for n, m, k in zip(
        widths * 3,
        itertools.cycle([1, 2, 3, 4, 5, 8, 9, 17]),
        itertools.cycle([1, 15, 16, 17, 257]),
    ):
        check_gemm(*operands((m, n), (m, k), (k, n), dtype=dtype))


@both_forms
def test_any_strides(m):
    for arrays in zip(*map(views, operands((3, m, 14), (3, m, 37), (3, 37, 14))), strict=True):
        check_gemm(*arrays)


@both_forms
@pytest.mark.parametrize("batch", [(), (0,), (1,), (3,)])
@pytest.mark.parametrize("dtype", NARROW[:2], ids=str)
def test_batches(m, batch, dtype):
    for a_batch, b_batch in itertools.product({(), (1,), batch}, repeat=2):
        c, a, b = operands((*batch, m, 14), (*a_batch, m, 9), (*b_batch, 9, 14), dtype=dtype)
        check_gemm(c, a, b)
        check_gemm(c, a, column_major(b))


def test_lengths_of_0_and_1():
    for m, n, k in itertools.product([0, 1, 7], repeat=3):
        check_gemm(*operands((m, n), (m, k), (k, n)))


@both_forms
def test_results_do_not_depend_on_the_thread_count(m):
    c, a, b = operands((2, m, 701), (2, m, 600), (600, 701))
    for cpu, weights in itertools.product(CPUS, [b, column_major(b)]):
        results = [
            run(cpu, "Gemm", c.copy(), [a, weights], 0.3, 0.7, threads=threads).tobytes()
            for threads in (1, 2, 5)
        ]
        assert len(set(results)) == 1


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_factors_are_finite(bad):
    c, a, b = operands((3, 5), (3, 4), (4, 5))
    before = c.copy()
    for name, factors in ("alpha", [bad, 1]), ("beta", [1, bad]):
        with refused("BAD_PARAM", f"{name} is"):
            run(CPUS[0], "Gemm", c, [a, b], *factors)
        assert (c == before).all()


def gemm(c=(3, 5), a=(3, 4), b=(4, 5), dtypes=("F32",) * 3):
    return create("Gemm", *zip((c, a, b), dtypes, strict=True))


@pytest.mark.parametrize(
    ("broken", "status", "words", "kept"),
    [
        (dict(dtypes=["F64"] * 3), DTYPE, "c has dtype F64", dict(dtypes=["BF16"] * 3)),
        (dict(dtypes=["F16", "F32", "F16"]), DTYPE, "a has dtype", dict(dtypes=["F16"] * 3)),
        (dict(dtypes=["F32", "F32", "F16"]), DTYPE, "b has dtype", {}),
        (dict(c=[5], a=[1, 4]), SHAPE, "c has shape", dict(c=[1, 5], a=[1, 4])),
        (dict(c=[1, 1, 3, 5]), SHAPE, "c has shape", dict(c=[1, 3, 5])),
        (dict(a=[1, 1, 3, 4]), SHAPE, "a has shape", dict(a=[1, 3, 4])),
        (dict(c=[3, 1], b=[4]), SHAPE, "b has shape", dict(c=[3, 1], b=[4, 1])),
        (dict(a=[2, 3, 4]), SHAPE, "a batch of 1", dict(c=[2, 3, 5], a=[2, 3, 4])),
        (dict(c=[4, 3, 5], b=[2, 4, 5]), SHAPE, "a batch of 1", dict(c=[4, 3, 5], b=[1, 4, 5])),
        (dict(b=[3, 5]), SHAPE, "expected [4, 5] since a", dict(a=[3, 3], b=[3, 5])),
        (dict(c=[2, 5]), SHAPE, "expected [3, 5] since a", dict(c=[2, 5], a=[2, 4])),
        (dict(c=[3, 6]), SHAPE, "expected [3, 5] since b", dict(c=[3, 6], b=[4, 6])),
        (
            dict(c=[2**40, 5, 1], a=[5, 2**30], b=[2**30, 1]),
            SHAPE,
            "2^56",
            dict(c=[2**10, 5, 1], a=[5, 2**30], b=[2**30, 1]),
        ),
    ],
)
def test_rules(broken, status, words, kept):
    with refused(status, words):
        gemm(**broken)
    gemm(**kept)


def test_paths():
    assert path_of(gemm()) == "matrix-vector"
    assert path_of(gemm(c=[9, 5], a=[9, 4])) == "general"
    assert path_of(gemm(c=[2, 9, 5], a=[9, 4], b=[2, 4, 5])) == "batched"
    columns = ([4, 5], "F32", [1, 4])
    assert path_of(create("Gemm", ([3, 5], "F32"), ([3, 4], "F32"), columns)) == "matrix-vector"


def test_infinicore_name_for_the_workspace_size():
    operator, size = gemm(c=[9, 5], a=[9, 4]), ffi.new("size_t *")
    check(lib.infiniopGetGemmWorkspaceSize(operator.pointer, size))
    assert size[0] == operator.workspace_size > 0


def test_python():
    c, a, b = operands((2, 7, 5), (2, 7, 4), (4, 5))
    for weights, factors in (b, ()), (b, (0.5, 2)), (column_major(b), (np.float32(3), 1)):
        exact, bound = expected(c, a, weights, *(factors or (1, 0)))
        assert infiniop.gemm(a, weights, *factors, out=c) is c
        assert_within(c, exact, bound)
    assert_within(infiniop.gemm(a, b, 2), *expected(c, a, b, 2, 0))
    assert infiniop.gemm(a[0], np.stack([b, b, b])).shape == (3, 7, 5)


def test_python_refusals():
    c, a, b = operands((32, 32), (32, 32), (32, 32))
    with raises(ValueError, "BAD_PARAM", "overlaps a"):
        infiniop.gemm(a, b, out=a)
    with raises(ValueError, "BAD_PARAM", "alpha is inf"):
        infiniop.gemm(a, b, 1e300)
    with raises(TypeError, DTYPE, "b has dtype Q4_0"):
        infiniop.gemm(a, infiniop.quantize(b, "q4_0"))
    for (out, *arguments), words in [
        ((None, a, b, 1, 1), "since beta is not 0"),
        ((c, a, b, "1"), "alpha"),
        ((c, a, b, 1, None), "beta"),
        ((c.tolist(), a, b), "gemm: c"),
        ((np.broadcast_to(c, c.shape), a, b), "gemm: c"),
        ((c, None, b), "gemm: a"),
    ]:
        with pytest.raises(infiniop.Error, match=words):
            infiniop.gemm(*arguments, out=out)
