"""Sample against the float64 reference."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import FLOATS, LAYOUTS
from reference.sample import ORDERS, TOLERANCE, Draw, Ranks, Request, pack_mask
from sampling import strategies
from sampling.random_sample_calls import sample_batch
from sampling.requests import random_edits, spread_of_requests
from sampling.rows import SHAPES, make_row, repeated
from sampling.sample_calls import (
    CPUS,
    Outputs,
    check_requests,
    draw,
    each_dtype,
    report,
    sample,
)


@each_dtype
@settings(max_examples=settings.default.max_examples // 2)
@given(data=st.data(), layout=strategies.layouts)
def test_parameters_at_their_edges_in_each_order(dtype, data, layout):
    row = data.draw(strategies.rows(dtype))
    u, p, k, t = data.draw(strategies.draws(len(row)))
    request = Request(t, k, p, data.draw(st.just(0.0) | strategies.fractions), uniform=u)
    edits = random_edits(np.random.default_rng(data.draw(st.integers(0, 999))), row)
    requests = [
        request._replace(order=order, logprobs=("raw", "processed")[(i + j) % 2], **changes)
        for i, order in enumerate(ORDERS)
        for j, changes in enumerate([{}, edits])
    ]
    check_requests(row, requests, data.draw(st.sampled_from([1, 5, 30])), layout=layout)


@pytest.mark.parametrize(("index", "shape"), list(enumerate(SHAPES)), ids=list(SHAPES))
def test_large_rows(index, shape):
    # The dtypes take turns at the lengths.
    for turn, (length, count) in enumerate([(700, 16), (4096, 16), (20_011, 8), (151_936, 2)]):
        seed = 4 * index + turn
        row = make_row(shape, length, FLOATS[(index + turn) % len(FLOATS)], seed)
        requests = spread_of_requests(row, count, seed)
        check_requests(row, requests, top=[300, 5, 20, 20][turn], layout=LAYOUTS[turn])


@pytest.mark.parametrize("order", ORDERS)
def test_u_and_p_just_off_a_boundary(order):
    """Random parameters seldom come near enough to a boundary to expose an inaccurate sum."""
    row, margin, requests = make_row("normal", 10_007), 1.1 * TOLERANCE, []
    for k, t, min_p in [(0, 0.7, 0), (40, 1.5, 0), (3000, 1.5, 1e-3), (0, 1.0, 1e-4)]:
        request = Request(t, k, 1, min_p, order, uniform=1, logprobs="processed")
        masses = np.sort(report(CPUS[0], row, [request]).probs[0])[::-1].cumsum(dtype=np.float64)
        for rank, side in itertools.product([2, 30, 400], [-margin, margin]):
            edge = np.clip(masses[rank] + side, 0, 1)
            requests += [request._replace(uniform=edge), request._replace(top_p=edge)]
    check_requests(row, requests)


def test_logprobs_where_the_errors_of_the_exponential_do_not_cancel():
    for rest in np.linspace(-3, 0, 60):
        row = np.float32([0] + [rest] * 3000)
        check_requests(row, [Request(uniform=0), Request(uniform=0.5, logprobs="processed")])
        # Summing for `probs` must not give a logprob that it would not have had without.
        alone = sample(
            CPUS[-1], row, [Request(uniform=0)], Outputs.all_for(row.shape).only("logprobs")
        )
        assert alone.logprobs == report(CPUS[-1], row, [Request(uniform=0)]).logprobs[0]


@each_dtype
def test_every_tail_length_with_a_mask_at_a_page_edge(dtype):
    rng = np.random.default_rng(0)
    for length in [*range(1, 71), 255, 256, 257, 511, 513]:
        masks = [pack_mask(rng.random(length) < 0.7, spare) for spare in (True, False)]
        request = Request(uniform=0.9, top_k=length // 2, history=[length - 1], presence_penalty=-1)
        requests = [request._replace(mask=masks[0]), Request(uniform=1, mask=masks[1][:1])]
        check_requests(make_row("normal", length, dtype), requests, layout=LAYOUTS[length % 3 // 2])


@each_dtype
def test_a_nan_counts_only_where_it_is_allowed(dtype):
    for length, place in [(3, 1), (600, 0), (600, 599), (5000, 2049)]:
        row = make_row("normal", length, dtype)
        row[place] = np.nan
        others, request = np.arange(length) != place, Request(uniform=0.7)
        requests = [
            request,
            request._replace(mask=pack_mask(others)),
            request._replace(mask=pack_mask(others), logprobs="processed", bias=[(place, 1)]),
            request._replace(mask=pack_mask(~others)),
            request._replace(bias=[(place, -np.inf)]),
            request._replace(vocab_size=max(place, 1)),
        ]
        check_requests(row, requests)


def test_the_joint_order_is_random_sample(cpu):
    row = make_row("normal", 30_001)
    requests = [request for request in spread_of_requests(row, 60) if request.mask is None]
    draws = [Draw(r.uniform, r.top_p, r.top_k, r.temperature) for r in requests]
    assert draw(cpu, row, [each.request() for each in draws]) == sample_batch(cpu, row, draws)


def test_no_output_depends_on_which_others_are_wanted(cpu):
    """On a boundary either neighbour is right, but it must be the same one each time."""
    row = make_row("normal", 5003)
    edges = np.exp(Ranks(row).logprobs(None, 1)).cumsum()[:900:100].tolist()
    requests = [Request(uniform=edge) for edge in edges] + spread_of_requests(row, 12)
    requests += [Request(top_p=edge, uniform=1, logprobs="processed") for edge in edges]
    everything, logits = report(cpu, row, requests), repeated(row, len(requests))
    assert all(
        probs[token] > 0 for token, probs in zip(*everything[0:5:4], strict=True) if token >= 0
    )
    for names in [(), ("logprobs",), ("top_tokens", "top_logprobs"), ("probs",)]:
        outputs = sample(
            cpu, logits, requests, Outputs.all_for(logits.shape).only("status", *names)
        )
        for name in ("tokens", *names):
            np.testing.assert_array_equal(getattr(outputs, name), getattr(everything, name))


def test_a_row_ignores_its_batch_its_place_and_the_threads(cpu):
    logits = np.stack([make_row(shape, 9001) for shape in SHAPES])
    requests = [
        spread_of_requests(row, 1, seed)[0]._replace(uniform=None, seed=seed, step=3)
        for seed, row in enumerate(logits)
    ]
    alone = [report(cpu, row, [request]) for row, request in zip(logits, requests, strict=True)]
    picks = [slice(None), slice(None, None, -1), slice(1, None, 3), slice(None), slice(None)]
    for threads, layout, pick in zip([1, 2, 3, 8, 64], LAYOUTS, picks, strict=True):
        outputs = report(cpu, logits[pick], requests[pick], threads=threads, layout=layout)
        for found, rows in zip(outputs, zip(*alone[pick], strict=True), strict=True):
            np.testing.assert_array_equal(found, np.concatenate(rows))
