"""Sample on cases worked out by hand, many of them faults that other samplers have shipped."""

import numpy as np
import pytest

import infiniop
from cases.softmax import softmax
from harness import INTEGERS, refused, run_python
from reference.philox import philox, uniform_at
from reference.sample import ORDERS, Request, pack_mask
from sampling.requests import HUGE
from sampling.sample_calls import (
    CPUS,
    UNWRITTEN,
    Outputs,
    draw,
    each_dtype,
    report,
    sample,
)
from sampling.test_random_sample_cases import CASES as RANDOM_SAMPLE_CASES

INF, NAN = np.inf, np.nan
BAD_PARAM = infiniop.Status.BAD_PARAM
FOUR = np.log([0.5, 0.25, 0.15, 0.1])


@pytest.mark.parametrize(
    ("settings", "orders", "probs"),
    [
        ({"temperature": 2, "top_p": 0.7}, ["transformers", "vllm"], [0.4435, 0.3136, 0.2429, 0]),
        ({"temperature": 2, "top_p": 0.7}, ["llama.cpp"], [0.5858, 0.4142, 0, 0]),
        ({"top_p": 0.6, "min_p": 0.4}, ["transformers", "llama.cpp"], [0.6667, 0.3333, 0, 0]),
        ({"top_p": 0.6, "min_p": 0.4}, ["vllm"], [1, 0, 0, 0]),
        ({"top_k": 2, "top_p": 0.6}, ["transformers"], [1, 0, 0, 0]),
        ({"top_k": 2, "top_p": 0.6}, ["joint"], [0.6667, 0.3333, 0, 0]),
    ],
)
def test_where_the_orders_differ(cpu, settings, orders, probs):
    for found in report(cpu, FOUR, [Request(order=order, **settings) for order in orders]).probs:
        assert found.astype(float).round(4).tolist() == probs


CASES = {
    "nan": ([NAN, 1, 2], Request(uniform=0.5), -1),
    "nan, greedy": ([NAN, 1, 2], Request(temperature=0), -1),
    "infinity": ([0, INF, 1], Request(uniform=0.5), 1),
    **{
        f"nothing left, T={t}": ([1, 2, 3], Request(t, mask=np.int32([4]), bias=[(2, -INF)]), -1)
        for t in (0, 1)
    },
    # The orders differ from RandomSample's only if top-k and top-p both cut.
    **{
        f"{name}, {d}": (logits, d.request(), token)
        for name, (logits, tokens) in RANDOM_SAMPLE_CASES.items()
        for d, token in tokens.items()
        if d.k <= 0 or d.p == 1
    },
    "min-p of 1 keeps the ties": ([2, 1, 2], Request(min_p=1, uniform=1), 2),
    "padding": ([0, 2, 1, 9], Request(0, vocab_size=3), 1),
    "padding cannot be biased": ([0, 2, 1, 9], Request(0, vocab_size=3, bias=[(3, INF)]), 1),
    "spare bits": ([0, 2, 1], Request(uniform=1, mask=np.int32([-2])), 2),
    "narrow mask": ([0] * 31 + [1, 9], Request(0, mask=np.int32([-1])), 31),
    "the mask overrules the bias": ([0, 2], Request(0, mask=np.int32([1]), bias=[(1, INF)]), 0),
    "-inf overrules inf": ([0, INF, -INF], Request(0, bias=[(1, -INF), (2, INF)]), 0),
    "-inf overrules a bias": ([0, 1], Request(0, bias=[(1, INF), (1, -INF), (1, INF)]), 0),
    "a repeated bias adds up": ([0, 5], Request(0, bias=[(0, 3), (0, 3)]), 0),
    "finite stays finite": ([-8], Request(history=[0], repetition_penalty=HUGE), 0),
}


@pytest.mark.parametrize("case", CASES)
@each_dtype
def test_known_tokens_in_every_order(case, dtype):
    logits, request, token = CASES[case]
    requests = [request._replace(order=order) for order in ORDERS]
    for cpu in CPUS:
        assert draw(cpu, np.array(logits, dtype), requests) == [token] * len(ORDERS)


@pytest.mark.parametrize(
    ("changes", "edited"),
    [
        ({}, [-2, -1.5, -8]),
        ({"frequency_penalty": 0.5, "presence_penalty": 0.25}, [-3.25, -1.5, -8.75]),
        ({"prompt": [1, 1], "frequency_penalty": 0.5, "presence_penalty": 1}, [-4, -3, -9.5]),
        ({"bias": [(0, 5)]}, [2, -1.5, -8]),
    ],
)
def test_penalties(cpu, changes, edited):
    request = Request(history=[0, 0, 2], repetition_penalty=2, **changes)
    probs = report(cpu, np.float32([-1, -1.5, -4]), [request]).probs[0]
    np.testing.assert_allclose(probs, softmax(np.array(edited)), rtol=2e-6)


def test_a_failed_row_fails_the_call_but_not_the_other_rows(cpu):
    logits = np.float32([[NAN, NAN, NAN], [0, 2, 1], [NAN, 1, 2], [0, INF, 1]])
    outputs, requests = Outputs.all_for(logits.shape), [Request(uniform=0.5)]
    with refused("BAD_PARAM", "sample: row 0 of logits holds a NaN"):
        sample(cpu, logits, requests, outputs.only())
    assert outputs.tokens.tolist() == [-1, 1, -1, 1]
    assert sample(cpu, logits, requests, outputs).status.tolist() == [BAD_PARAM, 0, BAD_PARAM, 0]
    with refused("BAD_PARAM", "row 1 of logits holds nothing but -inf after its mask and bias"):
        sample(
            cpu, logits[1::2], [Request(), Request(mask=np.int32([0]))], Outputs(np.int8([0, 0]))
        )


def test_each_row_chooses_its_logprobs(cpu):
    request = Request(top_k=2, uniform=1, logprobs="processed")
    requests = [
        request,
        request._replace(logprobs="raw", top_logprobs=3),
        Request(0, logprobs=None),
    ]
    outputs = report(cpu, FOUR, requests, top=6)
    assert outputs.top_tokens.tolist() == [[0, 1, *[-1] * 4], [0, 1, 2, *[-1] * 3], [-1] * 6]
    np.testing.assert_allclose(np.exp(outputs.logprobs), [1 / 3, 0.25, NAN], rtol=2e-6)
    np.testing.assert_allclose(np.exp(outputs.top_logprobs[1]), [0.5, 0.25, 0.15, 0, 0, 0], 2e-6)


@pytest.mark.parametrize("integer", INTEGERS, ids=str)
def test_strided_tensors_of_every_integer_type(integer):
    logits = np.float32([[0, 2, 1, 9], [NAN] * 4, [0, 1, 3, 9]])[:, :3]
    dense = report(CPUS[-1], logits, [Request(0)] * 3, top=2)
    assert dense.tokens.tolist() == [1, -1, 2]
    outputs = Outputs(
        np.zeros(6, integer)[::-2],
        np.zeros(9, np.float32)[::3],
        np.zeros((2, 3), integer).T,
        np.zeros((3, 4), np.float32)[::-1, ::-2],
        np.zeros((3, 5), np.float32)[:, :3],
        np.zeros(6, np.int32)[::2],
    )
    for found, wanted in zip(sample(CPUS[-1], logits, [Request(0)], outputs), dense, strict=True):
        np.testing.assert_array_equal(found, wanted.astype(found.dtype))


def test_a_lone_row_an_empty_batch_and_no_top_tokens():
    outputs = sample(CPUS[-1], FOUR, [Request(uniform=0.6)], Outputs.all_for((4,), top=2))
    assert (outputs.tokens, outputs.top_tokens.tolist(), outputs.status) == (1, [0, 1], 0)
    assert report(CPUS[-1], FOUR, [Request(0)], top=0).logprobs == pytest.approx(FOUR[:1], 2e-6)
    for requests in ([], [Request()]):
        assert (
            sample(CPUS[-1], np.zeros((0, 4)), requests, Outputs.all_for((0, 4))).tokens.size == 0
        )


def test_padding_is_not_read_and_has_no_chance(cpu):
    row = np.float32([0, 0] + [NAN] * 600)
    requests = [Request(vocab_size=2, mask=mask) for mask in (None, pack_mask([1] * 64))]
    outputs = report(cpu, row, requests)
    assert UNWRITTEN not in outputs.probs
    assert outputs.probs.tolist() == [[0.5, 0.5] + [0] * 600] * 2
    np.testing.assert_allclose(outputs.logprobs, np.log(0.5), rtol=2e-6)


def test_the_reference_philox_gives_the_published_vectors():
    """From kat_vectors in Random123."""
    assert philox([0] * 4, [0] * 2) == (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)
    ones = 2**32 - 1
    assert philox([ones] * 4, [ones] * 2) == (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)
    pi = [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344, 0xA4093822, 0x299F31D0]
    assert philox(pi[:4], pi[4:]) == (0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1)


def test_a_seed_and_a_step_give_the_uniform_of_philox():
    """Among 2^16 equal logits, the token is the uniform's leading 16 bits."""
    keys = [(a, b) for a in (0, 7, 2**32, 2**64 - 1) for b in (0, 1, 2**32 + 5, 2**64 - 1)]
    keys += keys[::-1]  # Neither a row's place nor another row with its seed matters.
    tokens = draw(CPUS[-1], np.zeros(2**16, np.float32), [Request(seed=a, step=b) for a, b in keys])
    assert tokens == [int(uniform_at(*key) * 2**16) for key in keys]
    assert tokens[0] == 0x6627


def test_without_a_seed_every_row_and_call_draws_afresh_in_a_forked_child_too():
    code = """
        import os, numpy as np, infiniop

        def show():
            print(*infiniop.sample(np.zeros((8, 4096))).tokens, flush=True)

        show()
        for _ in range(2):
            if (child := os.fork()) == 0:
                show()
                os._exit(0)
            os.waitpid(child, 0)
        show()
    """
    lines = run_python(code).splitlines()
    assert len(set(lines)) == 4
    assert all(len(set(line.split())) > 2 for line in lines)
