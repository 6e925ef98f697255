"""MulMatId on every kind of weights, and with loads that take each of its kernels."""

import itertools

import numpy as np
import pytest

import infiniop
from harness import CPUS, LAYOUTS
from infiniop._core.dtypes import PACKED
from matmul.calls import F32, Q8, packed, run, views
from reference import matmul as reference
from reference.matmul import FORMATS, NARROW, Blocks, assert_within, on_grid, random

PACKED_KINDS = [name.upper() for name in PACKED]
# One for each way of readying x.
SCHEMES = [(NARROW[1], F32), ("Q5_1", F32), ("Q8_0", Q8), ("Q4_0_PACKED", Q8)]
each_scheme = pytest.mark.parametrize(("kind", "mode"), SCHEMES, ids=str)


def weights(rng, shape, kind):
    """For the reference, and for the operator."""
    if kind not in PACKED_KINDS:
        w = random(rng, shape, kind)
        return w, w
    w = random(rng, shape, kind.removesuffix("_PACKED"))
    return w, Blocks(packed(w).data, kind)


def routing(rng, loads, choices):
    """Expert e has loads[e] slots, in any order. At least one slot has none."""
    ids = np.repeat(np.arange(len(loads), dtype=np.int32), loads)
    ids = np.append(ids, np.full(choices - len(ids) % choices, -1, np.int32))
    return rng.permutation(ids).reshape(-1, choices)


def multiply(cpu, w, x, ids, mode=Q8, y=None, **options):
    y = np.empty((*ids.shape, w.shape[1]), np.float32) if y is None else y
    y[...] = np.nan
    return run(cpu, "MulMatId", y, [w, x, ids], parameters=[mode], **options)


def check_product(both, x, ids, mode, **options):
    exact, bound = reference.mul_mat_id(both[0], x, ids, rounds=False)
    for cpu in CPUS:
        assert_within(multiply(cpu, both[1], x, ids, mode, **options), exact, bound)


@pytest.mark.parametrize("kind", [*NARROW, *FORMATS, *PACKED_KINDS], ids=str)
def test_every_kind_of_weights(rng, kind):
    ids = routing(rng, [1, 0, 3, 35], 4)
    check_product(weights(rng, (4, 16, 512), kind), on_grid(rng, (len(ids), 1, 512)), ids, Q8)


@each_scheme
@pytest.mark.parametrize("shared", [1, 2, 4])
def test_loads_round_every_edge(rng, kind, mode, shared):
    loads = [0, 1, 2, 4, 5, 8, 9, 16, 17, 28, 29, 128, 129, 0, 257]
    ids = routing(rng, loads, 4)
    both, x = weights(rng, (len(loads), 16, 288), kind), on_grid(rng, (len(ids), shared, 288))
    check_product(both, x, ids, mode, layout=LAYOUTS[shared // 2])


@each_scheme
def test_one_expert_may_take_every_slot(rng, kind, mode):
    for tokens in 1, 2, 3, 65:
        x, ids = on_grid(rng, (tokens, 4, 64)), np.ones((tokens, 4), np.uint8)
        check_product(weights(rng, (2, 256, 64), kind), x, ids, mode)


@each_scheme
def test_empty_tensors(rng, kind, mode):
    for experts, m, k, tokens, choices in itertools.product(
        [0, 2], [0, 16], [0, 32], *[[0, 5]] * 2
    ):
        ids = rng.integers(-1, experts, (tokens, choices))
        x = on_grid(rng, (tokens, choices, k))
        check_product(weights(rng, (experts, m, k), kind), x, ids, mode)


@pytest.mark.parametrize("kind", [NARROW[1], "Q8_0"], ids=str)
def test_any_strides(rng, kind):
    ids = routing(rng, [2, 11, 1], 4)
    w, x = random(rng, (3, 14, 96), kind), on_grid(rng, (len(ids), 2, 96))
    ys = views(np.empty((*ids.shape, 14), np.float32))
    for w_view, x_view, ids_view, y in zip(views(w), views(x), views(ids), ys, strict=True):
        check_product((w, w_view), x_view, ids_view, Q8, y=y)


@each_scheme
def test_a_slot_without_an_expert_ignores_its_row_of_x(rng, kind, mode):
    ids = routing(rng, [1, 9], 4)
    x = on_grid(rng, (*ids.shape, 64))
    x[ids == -1] = np.nan
    y = multiply(CPUS[-1], weights(rng, (2, 16, 64), kind)[1], x, ids, mode)
    assert not y[ids == -1].view(np.uint32).any()
    assert np.isfinite(y).all()


@each_scheme
@pytest.mark.parametrize("loads", [[1, 1, 1], [3, 150, 20]], ids=str)
def test_results_do_not_depend_on_the_thread_count(rng, kind, mode, loads):
    ids = routing(rng, loads, 4)
    (plain, w), x = weights(rng, (3, 496, 512), kind), random(rng, (len(ids), 1, 512), NARROW[0])
    alone, *others = (multiply(CPUS[-1], w, x, ids, mode, threads=n) for n in (1, 2, 3, 7))
    assert_within(alone, *reference.mul_mat_id(plain, x, ids, rounds=mode == Q8))
    assert all(y.tobytes() == alone.tobytes() for y in others)


@pytest.mark.parametrize("kind", PACKED_KINDS)
def test_packed_weights_give_the_bits_of_mul_mat(cpu, rng, kind):
    ids = routing(rng, [1, 3, 6, 37], 2)
    w, x = weights(rng, (4, 48, 512), kind)[1], random(rng, (*ids.shape, 512), NARROW[0])
    y = multiply(cpu, w, x, ids)
    for expert in range(4):
        dense = run(cpu, "MulMat", np.empty_like(y), [w[expert], x], parameters=[Q8])
        assert y[ids == expert].tobytes() == dense[ids == expert].tobytes()


def test_python_takes_quantized_and_packed_experts(rng):
    w, x, ids = random(rng, (3, 16, 64), "Q4_0"), on_grid(rng, (4, 64)), routing(rng, [1, 6], 2)
    for given in infiniop.QuantizedArray(w.data, "q4_0"), packed(w):
        y = infiniop.mul_mat_id(given, x[:, None], ids)
        assert_within(y, *reference.mul_mat_id(w, x[:, None], ids, rounds=False))
