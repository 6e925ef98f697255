"""MulMat's results, against float64 products of the dequantized weights."""

import itertools

import numpy as np
import pytest

from harness import CPUS, LAYOUTS
from matmul.calls import F32, Q8, Q8_FAST, packed, run, views
from reference import matmul as reference
from reference.matmul import FORMATS, NARROW, assert_within, block_of, on_grid, random

FLOAT32 = NARROW[0]
KERNELS = [(kind, F32) for kind in (*NARROW, *FORMATS)] + [(name, Q8) for name in FORMATS]
# One for each kind of arithmetic.
SCHEMES = [(FLOAT32, F32), ("Q5_1", F32), ("Q4_0", Q8), ("Q8_0", Q8), ("Q6_K", Q8)]


def over(kernels):
    names = [f"{kind}-{('q8', 'f32', 'fast')[mode]}" for kind, mode in kernels]
    return pytest.mark.parametrize(("kind", "mode"), kernels, ids=names)


packable = pytest.mark.parametrize("name", FORMATS)
both_forms = pytest.mark.parametrize("n", [3, 35])


def operands(rng, kind, w_rows, x_rows, k):
    """K is rounded up to whole blocks."""
    k += -k % block_of(kind)[0]
    x = on_grid(rng, (*x_rows, k)) if kind in FORMATS else random(rng, (*x_rows, k), FLOAT32)
    return random(rng, (*w_rows, k), kind), x


def identity(size):
    blocks = np.zeros((size, size // 32, 34), np.uint8)
    blocks[..., :2].view(np.float16)[...] = 1
    blocks[..., 2:] = np.eye(size).reshape(size, -1, 32)
    return reference.Blocks(blocks.reshape(size, -1), "Q8_0")


def multiply(cpu, w, x, mode, y=None, pack=False, **options):
    if pack:
        w = reference.Blocks(packed(w).data, f"{w.dtype}_PACKED")
    if y is None:
        y = np.full((*x.shape[:-1], w.shape[-2]), np.nan, np.float32)
    return run(cpu, "MulMat", y, [w, x], parameters=[mode], **options)


def check_product(w, x, mode, y=None, rounds=False, **options):
    exact, bound = reference.mul_mat(w, x, rounds)
    for cpu in CPUS:
        if y is not None:
            y[...] = np.nan
        assert_within(multiply(cpu, w, x, mode, y, **options), exact, bound)


def check_threads(w, x, mode, **options):
    exact, bound = reference.mul_mat(w, x, rounds=mode == Q8)
    for cpu in CPUS:
        alone, *others = (multiply(cpu, w, x, mode, threads=n, **options) for n in (1, 2, 3, 7))
        assert_within(alone, exact, bound)
        assert all(y.tobytes() == alone.tobytes() for y in others)


def check_sizes(rng, kind, mode, ms, ns, ks, **options):
    for (m, n, k), layout in zip(itertools.product(ms, ns, ks), itertools.cycle(LAYOUTS)):
        check_product(*operands(rng, kind, [m], [n], k), mode, layout=layout, **options)


@over(KERNELS)
def test_depths_round_vectors_and_chunks(rng, kind, mode):
    depths = {
        1: [*range(1, 10), 15, 16, 17, 31, 32, 33, 63, 64, 65, 255, 256, 257, 513, 2049],
        32: [*range(32, 321, 32), 480, 512, 544, 2016, 2048, 2080],
        256: [256, 512, 768, 2048, 2304],
    }[block_of(kind)[0]]
    for k in depths:
        for n in 1, 4, 33:  # the default layout ends each input at an unmapped page
            check_product(*operands(rng, kind, [5], [n], k), mode)


@over(KERNELS)
def test_rows_of_x_round_panels(rng, kind, mode):
    check_sizes(
        rng, kind, mode, [13], [*range(1, 10), 12, 13, 15, 16, 17, 24, 25, 32, 33, 49], [65]
    )


@over(KERNELS)
@pytest.mark.parametrize("k", [70, 301])
def test_a_few_rows_of_x_do_not_depend_on_each_other(rng, kind, mode, k):
    rows = 4 if kind in FORMATS else 8 if k < 256 else 28
    w, x = operands(rng, kind, [53], [rows], k)
    check_product(w, x, mode)
    x = random(rng, x.shape, FLOAT32)  # whose sums are rounded
    for cpu in CPUS:
        together = multiply(cpu, w, x, mode)
        for n in range(1, rows):
            assert multiply(cpu, w, x[-n:], mode, threads=2).tobytes() == together[-n:].tobytes()


@over(SCHEMES)
def test_rows_of_x_round_bands(rng, kind, mode):
    check_sizes(rng, kind, mode, [13], [127, 128, 129, 255, 256, 257, 385], [288])


@over(SCHEMES)
def test_rows_of_w_round_strips_and_blocks(rng, kind, mode):
    rows = [*range(1, 8), 11, 12, 13, 23, 24, 25, 239, 240, 241, 480, 481]
    check_sizes(rng, kind, mode, rows, [1, 4, 17], [32])


@packable
def test_packed_sizes_round_every_edge(rng, name):
    check_sizes(rng, name, Q8, [16, 48], [*range(1, 10), 11], [288], pack=True)
    # Many rows of x go along K in pieces of 512 or 1,024, and up to 256 more at the end.
    check_sizes(rng, name, Q8, [32], [1, 14], [0, 32, 768, 800, 1280, 1312, 2336], pack=True)


@pytest.mark.parametrize("name", ["Q4_K", "Q8_0"])
def test_packed_blocks_bands_and_panels(rng, name):
    check_sizes(rng, name, Q8, [224, 240], [0, 2, 129], [256], pack=True)
    check_sizes(rng, name, Q8, [48], [128], [2560], pack=True)


@over([(name, Q8) for name in FORMATS] + [(name, Q8_FAST) for name in reference.WIDE])
def test_a_packed_row_does_not_depend_on_the_other_rows(rng, kind, mode):
    w, x = random(rng, (32, 2304), kind), random(rng, (130, 2304), FLOAT32)
    for cpu in CPUS:
        together = multiply(cpu, w, x, mode, pack=True)
        for n in *range(1, 10), 127:
            assert multiply(cpu, w, x[-n:], mode, pack=True).tobytes() == together[-n:].tobytes()


@packable
def test_fast_rounding_with_activations_that_it_leaves_alone(rng, name):
    w, x = random(rng, (32, 1024), name), reference.on_sparse_grid(rng, (11, 1024))
    for n in 1, 2, 11:
        check_product(w, x[:n], Q8_FAST, pack=True)
    check_product(w, x, Q8_FAST)


def hardest_groups(rng):
    """Groups whose neighbours and sums come to the limits of 16 bits, and then round upwards."""
    patterns = [[1], [1, -1], [1, 1, 0, 0], [1, 1, *[0] * 14], [0, 0, 127, 0.51, *[0] * 12]]
    patterns.append([*[31.501, 31.501, 0, 0] * 3, 31.501, 30.501, 0, 0])
    x = np.float32([np.resize(pattern, 32) for pattern in patterns])
    return np.vstack([x, -x, rng.normal(0, 1, (20, 32)), rng.random((20, 32))], dtype=np.float32)


@pytest.mark.parametrize("name", reference.WIDE)
def test_fast_rounding_overflows_no_packed_sum(rng, name):
    x = np.tile(hardest_groups(rng), 8)
    for fill in 0x00, 0x7F, 0x80, 0xFF:
        w = random(rng, (16, 256), name, fill)
        exact, bound = reference.mul_mat(w, x, rounds=True)
        for cpu in CPUS:
            assert_within(multiply(cpu, w, x, Q8_FAST, pack=True), exact, bound * 254 / 62)


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_fast_rounding_beside_packed_weights_keeps_its_bound(rng, scale):
    x = hardest_groups(rng) * np.float32(scale)
    x[-3:, 5] = np.nan, np.inf, -np.inf
    for cpu in CPUS:
        y = multiply(cpu, identity(32), x, Q8_FAST, pack=True)
        assert (abs(y - x)[:-3] <= abs(x[:-3]).max(1, keepdims=True) / 62).all()
        assert np.isnan(y[-3:]).all()


@pytest.mark.parametrize("n", [3, 131])
def test_packed_weights_with_any_x_and_y(rng, n):
    w, x = operands(rng, "Q4_K", [2, 240], [2, n], 256)
    for dtype in NARROW:
        check_product(w, x.astype(dtype), Q8, np.empty((2, n, 240), dtype), pack=True)
    for x_view, y_view in zip(views(x), views(np.empty((2, n, 240), np.float32)), strict=True):
        check_product(w, x_view, Q8, y_view, pack=True)


@packable
def test_packed_weights_and_values_that_are_not_finite(rng, name):
    w, x = operands(rng, name, [16], [9], 512)
    exact, bound = reference.mul_mat(w, x, rounds=False)
    x[[1, 5, 8], [0, 300, -1]] = np.nan, np.inf, -np.inf
    spoilt = ~np.isfinite(x).all(1)
    for cpu in CPUS:
        y = multiply(cpu, w, x, Q8, pack=True)
        assert np.isnan(y[spoilt]).all()
        assert_within(y[~spoilt], exact[~spoilt], bound[~spoilt])


@over(SCHEMES)
def test_a_band_deeper_than_the_cache(rng, kind, mode):
    check_sizes(rng, kind, mode, [25], [128], [4352])


@over(SCHEMES)
def test_empty_tensors(rng, kind, mode):
    for m, n, k in itertools.product([0, 13], [0, 2, 9], [0, 256]):
        for w_batch, x_batch in ([], []), ([], [0]), ([0], [0]), ([2], [0]), ([2, 1], [4, 3]):
            check_product(*operands(rng, kind, [*w_batch, m], [*x_batch, n], k), mode)


@pytest.mark.parametrize("n", [1, 3, 35])
@over(SCHEMES)
def test_batches_of_w_serve_groups(rng, kind, mode, n):
    for w_batch, x_batch in [
        ([], [3]),
        ([], [2, 3]),
        ([3], [3]),
        ([2], [6]),
        ([2], [3, 4]),
        ([2, 1], [4, 3]),
        ([2, 3], [4, 6]),
    ]:
        check_product(*operands(rng, kind, [*w_batch, 14], [*x_batch, n], 64), mode)


@over(SCHEMES)
def test_x_may_be_a_vector(rng, kind, mode):
    check_product(*operands(rng, kind, [14], [], 64), mode)


@both_forms
@over([*SCHEMES, (NARROW[1], F32), (NARROW[2], F32)])
def test_any_strides(rng, kind, mode, n):
    w, x = operands(rng, kind, [2, 2, 14], [2, 4, n], 275)
    for view in views(w):
        check_product(view, x, mode)
    for view in [*views(x), np.broadcast_to(x[:1, :, :1], x.shape)]:
        check_product(w, view, mode)
    for view in views(np.empty((2, 4, n, 14), np.float32)):
        check_product(w, x, mode, view)


@both_forms
def test_w_may_repeat_an_element_or_a_row(rng, n):
    w, x = operands(rng, FLOAT32, [14], [n], 300)
    for source in w[:1], w[:, :1]:
        check_product(np.broadcast_to(source, w.shape), x, F32)


@both_forms
@over(SCHEMES)
def test_half_activations_and_outputs(rng, kind, mode, n):
    w, x = operands(rng, kind, [250], [n], 64)
    for x_type, y_type in itertools.product(NARROW, NARROW):
        check_product(w, x.astype(x_type), mode, np.empty((n, 250), y_type))


@both_forms
@pytest.mark.parametrize("kind", [*NARROW, *FORMATS], ids=str)
def test_only_q8_beside_quantized_weights_rounds(rng, kind, n):
    w, x = random(rng, (13, 256), kind), random(rng, (n, 256), FLOAT32)
    check_product(w, x, F32)
    check_product(w, x, Q8, rounds=kind in FORMATS)


@pytest.mark.parametrize("n", [4, 19])
@pytest.mark.parametrize("scale", [1e-30, 1, 1e30, 2.0**-119, 2.0**-125])
def test_each_activation_moves_by_at_most_half_a_step(rng, n, scale):
    x = random(rng, (n, 64), FLOAT32) * np.float32(scale)
    x[:, 32:] *= 100  # the groups have scales of their own
    check_product(identity(64), x, Q8, rounds=True)
    check_product(identity(64), x, Q8, rounds=True, pack=True)


@both_forms
@pytest.mark.parametrize("name", FORMATS)
def test_extreme_codes_overflow_no_integer(rng, name, n):
    x = np.ones((n, 512), np.float32)
    x[1::3] = -1
    x[2::3, ::2] = -1
    for fill in 0x00, 0x7F, 0x80, 0xFF:
        check_product(random(rng, (13, 512), name, fill), x, Q8)
        check_product(random(rng, (16, 256), name, fill), x[:, :256], Q8, pack=True)


@both_forms
@pytest.mark.parametrize("mode", [Q8, F32])
@pytest.mark.parametrize(("exponent", "x_scale"), [(0, 2.0**100), (1, 2.0**100), (255, 2.0**-100)])
def test_the_extreme_exponents_of_mxfp4(rng, exponent, x_scale, mode, n):
    w, x = operands(rng, "MXFP4", [13], [n], 288)
    if exponent == 255:
        w.data &= 0x99  # only 0 and 1, with either sign, give weights that F32 holds
    w.data[:, ::17] = exponent
    check_product(w, x * np.float32(x_scale), mode)


@both_forms
@over(KERNELS)
@pytest.mark.parametrize("poison", [np.nan, np.inf, -np.inf])
def test_a_value_that_is_not_finite_spoils_only_its_row(rng, kind, mode, n, poison):
    w, x = operands(rng, kind, [13], [n], 275)
    exact, bound = reference.mul_mat(w, x, rounds=False)
    x[1, -1] = poison
    spoilt = np.nan if mode == Q8 else reference.product(reference.values(w), x[1])
    for cpu in CPUS:
        y = multiply(cpu, w, x, mode)
        np.testing.assert_array_equal(y[1], spoilt)
        assert_within(*(np.delete(array, 1, 0) for array in (y, exact, bound)))


@both_forms
@over(SCHEMES)
def test_a_nan_weight_spoils_only_its_column(rng, kind, mode, n):
    w, x = operands(rng, kind, [14], [n], 275)
    exact, bound = reference.mul_mat(w, x, rounds=False)
    (w.data if kind in FORMATS else w).view(np.uint8)[-1] = 0xFF
    for cpu in CPUS:
        y = multiply(cpu, w, x, mode)
        assert np.isnan(y[:, -1]).all()
        assert_within(y[:, :-1], exact[:, :-1], bound[:, :-1])


@over(SCHEMES)
@pytest.mark.parametrize(("m", "n"), [(1001, 1), (1001, 4), (250, 29), (37, 130)])
def test_results_do_not_depend_on_the_thread_count(rng, kind, mode, m, n):
    w, x = random(rng, (m, 768), kind), random(rng, (3, n, 768), FLOAT32)
    check_threads(w, x, mode)


@pytest.mark.parametrize("name", ["Q4_0", "Q6_K"])
def test_batches_of_strided_packed_weights_on_any_number_of_threads(rng, name):
    w, x = random(rng, (2, 800, 512), name)[:, ::-2], random(rng, (4, 9, 512), FLOAT32)
    check_threads(w, x, Q8, pack=True)
