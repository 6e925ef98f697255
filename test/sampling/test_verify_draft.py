"""VerifyDraft, through the C API and from Python."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import infiniop
from harness import INTEGERS, raises, refused
from reference.philox import ACCEPT, RESAMPLE, uniform_at
from reference.verify_draft import verify
from sampling import strategies
from sampling.requests import verify_members
from sampling.rows import random_probs
from sampling.sample_calls import CPUS, UNWRITTEN, Call, each_dtype
from sampling.test_random_sample_properties import chi_square_score

CPU = CPUS[-1]
P = np.float32([[0.5, 0.25, 0.25, 0], [0, 0.5, 0.25, 0.25], [0.25, 0, 0, 0.75]])
Q = np.float32([[0.25, 0.5, 0, 0.25], [0, 1, 0, 0]])
DRAFTED = np.int32([1, 1])


def run(cpu, target, drafted, draft, rows, outputs=None, **options):
    """Each of `rows` holds some members of a parameter struct."""
    call = Call(cpu, **options)
    params = call.params("VerifyDraft", [verify_members(**members) for members in rows])
    outputs = outputs or outputs_for(target)
    call.run("VerifyDraft", outputs, [target, drafted, draft], params)
    return tuple(output.tolist() for output in outputs)


def outputs_for(target):
    return np.full(target.shape[:-1], UNWRITTEN), np.full(target.shape[:-2], UNWRITTEN)


def tiled(rows, *arrays):
    return [np.stack([array] * rows) for array in arrays]


@each_dtype
@pytest.mark.parametrize(
    ("draft", "uniforms", "tokens"),
    [
        (Q, [0.49, 0.49, 0.2], [1, 1, 0]),
        (Q, [0.49, 0.49, 0.25], [1, 1, 3]),
        (Q, [0.49, 0.5, 0.49], [1, 2, -1]),
        (Q, [0.5, 0, 0.49], [0, -1, -1]),
        (Q, [0.5, 0, 1], [2, -1, -1]),
        (None, [0.24, 0.5, 0], [1, 2, -1]),
        (None, [0.25, 0, 0.7], [2, -1, -1]),
        (P[:2], [0.99, 1, 0.8], [1, 3, -1]),  # nothing is left of P, so it draws from P
    ],
)
def test_known_verdicts(cpu, dtype, draft, uniforms, tokens):
    draft = None if draft is None else draft.astype(dtype)
    verdict = run(cpu, P.astype(dtype), DRAFTED, draft, [{"uniforms": uniforms}])
    assert verdict == (tokens, 2 - tokens.count(-1))


@each_dtype
@settings(max_examples=settings.default.max_examples // 3)
@given(
    length=st.integers(1, 70) | st.integers(1, 3000) | st.sampled_from([16_383, 16_384, 16_385]),
    uniforms=st.lists(strategies.fractions, min_size=1, max_size=4),
    seed=st.integers(0, 2**64 - 1),
    step=st.sampled_from([0, 5, 2**32 - 1, 2**64 - 1]),
    likeness=st.sampled_from([None, 0, 0.9, 1]),
    layout=strategies.layouts,
)
def test_against_the_reference(dtype, length, uniforms, seed, step, likeness, layout):
    rng, count = np.random.default_rng(seed), len(uniforms) - 1
    target = random_probs(rng, (4, count + 1, length))
    draft = likeness * target[:, :count] if likeness else 0
    draft = draft + (1 - (likeness or 0)) * random_probs(rng, (4, count, length))
    drafted = (draft * rng.random(draft.shape)).argmax(axis=-1)
    target, draft = target.astype(dtype), None if likeness is None else draft.astype(dtype)

    uniforms, steps = np.float32(uniforms).tolist(), range(step, step + count + 1)
    given = {"uniforms": uniforms}, (uniforms, uniforms[-1:] * (count + 1))
    numbers = [[uniform_at(seed, at, use) for at in steps] for use in (ACCEPT, RESAMPLE)]
    cases = list(
        itertools.product([given, ({"seed": seed, "step": step}, numbers)], [0, count // 2])
    )
    rows = [members | {"padding": padding} for (members, _), padding in cases]
    for cpu in CPUS:
        tokens, accepted = run(cpu, target, drafted, draft, rows, threads=2, layout=layout)
        for row, ((_, numbers), padding) in enumerate(cases):
            used, row_draft = drafted[row, : count - padding], None if draft is None else draft[row]
            n, following = verify(target[row], used, row_draft, *numbers)
            assert accepted[row] == n and tokens[row][n] in following
            assert tokens[row] == [*used[:n], tokens[row][n], *[-1] * (count - n)]


def test_a_long_row_just_off_its_boundaries(cpu):
    target = random_probs(np.random.default_rng(1), (1, 151_936)).astype(np.float32)
    edges = target[0].cumsum(dtype=np.float64)[::9001]
    uniforms = np.float32([*(edges - 2.2e-6), *(edges + 2.2e-6), 0, 1]).clip(0, 1).tolist()
    targets, drafted = (
        np.broadcast_to(target, (len(uniforms), 1, 151_936)),
        np.int32([[]] * len(uniforms)),
    )
    tokens, _ = run(cpu, targets, drafted, None, [{"uniforms": [u]} for u in uniforms])
    for (token,), u in zip(tokens, uniforms, strict=True):
        assert token in verify(target, [], None, [], [u])[1]


@pytest.mark.parametrize("random_draft", [True, False])
def test_the_tokens_follow_the_target_distribution(random_draft):
    """Two tokens of a Markov chain. The draft and its check share each seed, as in a server."""
    rng, runs, size = np.random.default_rng(0), 12_000, 5
    target, draft = np.log(rng.dirichlet([3] * size, (2, size)))
    seeds, start = list(range(runs)), np.zeros(runs, int)

    def step(model, last, at, **settings):
        return infiniop.sample(model[last], seed=seeds, step=at, probs=True, **settings)

    first = step(draft, start, 0, temperature=float(random_draft))
    second = step(draft, first.tokens, 1, temperature=float(random_draft))
    drafted = np.stack([first.tokens, second.tokens], axis=1)
    draft_probs = np.stack([first.probs, second.probs], axis=1) if random_draft else None
    target_probs = np.exp(target[np.column_stack([start, drafted])]).astype(np.float32)
    tokens, accepted = infiniop.verify_draft(target_probs, drafted, draft_probs, seed=seeds)
    assert set(accepted.tolist()) == {0, 1, 2}

    following = np.where(accepted > 0, tokens[:, 1], step(target, tokens[:, 0], 1).tokens)
    counts = np.bincount(tokens[:, 0] * size + following, minlength=size**2)

    def chances(model):
        return np.exp(model[0][:, None] + model).ravel()

    assert abs(chi_square_score(counts, chances(target))) < 3.3  # fails once in 1,000 seeds
    assert chi_square_score(counts, 0.85 * chances(target) + 0.15 * chances(draft)) > 3.3


@pytest.mark.parametrize("value", [np.nan, np.inf, -1e-30])
@pytest.mark.parametrize(("which", "token"), [(0, 1), (0, 3), (2, 1), (2, 3)])
def test_a_bad_probability_fails_its_row_only(cpu, value, which, token):
    inputs = tiled(3, P, DRAFTED, Q)
    inputs[which][1, 0, token] = value
    tokens, accepted = outputs = outputs_for(inputs[0])
    with refused("BAD_PARAM", "row 1 has a probability that is negative or not finite"):
        run(cpu, *inputs, [{"uniforms": [0.5, 0, 1]}], outputs)
    assert tokens.tolist() == [[2, -1, -1], [-1] * 3, [2, -1, -1]]
    assert accepted.tolist() == [0, -1, 0]


def test_a_target_of_zeros_has_no_token():
    with refused("BAD_PARAM", "row 0 has target_probs that are all 0"):
        run(CPU, 0 * P, DRAFTED, Q, [{}])


def test_padding_is_not_read():
    target, draft = P.copy(), Q.copy()
    target[2] = draft[1] = np.nan
    members = {"uniforms": [0, 0, 0.8], "padding": 1}
    assert run(CPU, target, np.int32([1, -7]), draft, [members]) == ([1, 3, -1], 1)


@pytest.mark.parametrize("integer", INTEGERS, ids=str)
def test_strided_tensors_of_every_integer_type(integer):
    target, draft = (np.stack([probs, probs], axis=1).transpose(1, 0, 2) for probs in (P, Q))
    drafted = np.array([[1, 9, 1], [3, 9, 1]], integer)[:, ::2]
    outputs = np.zeros((3, 2), integer).T, np.zeros(4, integer)[::-2]
    verdict = run(CPU, target, drafted, draft, [{"uniforms": [0, 0, 1]}], outputs)
    assert verdict == (np.array([[1, 1, 3], [2, -1, -1]]).astype(integer).tolist(), [2, 0])


@pytest.mark.parametrize(
    ("members", "token", "status", "words"),
    [
        ({"padding": 3}, 1, "BAD_PARAM", "padding is 3 in row 1, expected 0 to 2"),
        ({"padding": -1}, 1, "BAD_PARAM", "padding is -1 in row 1"),
        ({"random_source": 3}, 1, "BAD_PARAM", "random_source is 3 in row 1"),
        ({"size": 8}, 1, "BAD_PARAM", "params has size 8 in row 1"),
        ({"uniforms": [0, 0, 1.5]}, 1, "BAD_PARAM", "uniform is 1.5 in row 1"),
        ({"uniforms": [np.nan, 0, 0]}, 1, "BAD_PARAM", "uniform is nan in row 1"),
        ({"uniforms": []}, 1, "NULL_POINTER", "uniforms is NULL in row 1"),
        ({}, 4, "BAD_PARAM", "draft_tokens holds 4 in row 1, expected token ids from 0 to 3"),
        ({}, -2, "BAD_PARAM", "draft_tokens holds -2 in row 1"),
        ({}, 2**32, "BAD_PARAM", "draft_tokens holds 4294967296 in row 1"),
    ],
)
def test_a_bad_parameter_is_named_and_nothing_is_written(members, token, status, words):
    target, draft = tiled(2, P, Q)
    outputs = outputs_for(target)
    with refused(status, f"verify_draft: {words}"):
        run(CPU, target, np.int64([[1, 1], [1, token]]), draft, [{}, members], outputs)
    assert all((output == UNWRITTEN).all() for output in outputs)


class TestPython:
    def test_one_row_as_lists(self):
        tokens, accepted = infiniop.verify_draft(
            P.tolist(), [1, 1], Q.tolist(), uniform=[0, 0.5, 0]
        )
        assert (tokens.tolist(), accepted, type(accepted)) == ([1, 2, -1], 1, int)
        assert infiniop.verify_draft([[0, 1, 0]], []).tokens.tolist() == [1]

    def test_each_row_has_its_settings(self):
        inputs, seeds, steps = tiled(3, P, DRAFTED, Q), [7, -1, 9], [None, 4, 2**64 - 1]
        verdict = infiniop.verify_draft(
            *inputs, lengths=[0, None, np.int8(1)], seed=seeds, step=steps
        )
        rows = [
            {"padding": padding, "seed": seed % 2**64, "step": step or 0}
            for padding, seed, step in zip([2, 0, 1], seeds, steps, strict=True)
        ]
        assert (verdict.tokens.tolist(), verdict.accepted.tolist()) == run(CPU, *inputs, rows)
        uniform = np.asfortranarray([[0, 0, 0], [0, 1, 1], [1, 0, 0]])
        assert infiniop.verify_draft(*inputs, uniform=uniform).accepted.tolist() == [2, 1, 0]

    def test_without_a_seed_each_row_draws_afresh(self):
        tokens = infiniop.verify_draft(np.ones((8, 1, 4096)), [[]] * 8).tokens
        assert len(np.unique(tokens)) > 2

    def test_an_error_holds_the_other_rows(self):
        with raises(ValueError, "BAD_PARAM", "row 0 has") as caught:
            infiniop.verify_draft([0 * P, P], [[1, 1]] * 2, uniform=[0, 0, 0])
        assert caught.value.tokens.tolist() == [[-1] * 3, [1, 1, 0]]

    @pytest.mark.parametrize(
        ("changes", "words"),
        [
            ({"lengths": [2, 3]}, "lengths in row 1 is 3, expected 0 to 2"),
            ({"lengths": 1.0}, "lengths in row 0 is 1.0, expected an integer"),
            ({"seed": [1, 2, 3]}, "seed has 3 rows"),
            ({"seed": 2**64}, "does not fit in 64 bits"),
            ({"seed": 1, "uniform": [0, 0, 0]}, "uniform is given together with a seed"),
            ({"uniform": 0.5}, "uniform has shape [], expected [2, 3]"),
            ({"uniform": [1e300, 0, 0]}, "uniform is inf in row 0"),
            ({"uniform": [1j, 0, 0]}, "expected numbers"),
            ({"draft_tokens": [[1, 1], [1]]}, "draft_tokens cannot be read as an array"),
            ({"draft_tokens": None}, "draft_tokens is None"),
            ({"target_probs": 1.0}, "target_probs has shape []"),
        ],
    )
    @pytest.mark.filterwarnings("error")
    def test_refusals(self, changes, words):
        with pytest.raises(infiniop.Error) as caught:
            infiniop.verify_draft(
                **{"target_probs": [P, P], "draft_tokens": [[1, 1]] * 2, **changes}
            )
        assert words in caught.value.message and caught.value.tokens is None
