"""A token is the same on every instruction set: that of the rule on integer masses."""

import ml_dtypes
import numpy as np
import pytest

import infiniop
from infiniop._cli.logits_file import shipped
from reference import methods
from reference.masses import Ranking
from reference.philox import uniform_at
from sampling import golden
from sampling.rows import make_row, repeated

GOLDEN = list(golden.read())


@pytest.fixture
def handle(cpu):
    return infiniop.Handle(isa=cpu.isa)


def test_the_golden_tokens(handle):
    assert [settings for _, settings, *_ in GOLDEN] == golden.CASES
    for row, settings, tokens, crc in GOLDEN:
        assert golden.draw(row, settings, handle) == (tokens, crc), settings


@pytest.mark.parametrize("case", GOLDEN, ids=lambda case: str(case[1]))
def test_the_golden_tokens_follow_the_rules(case):
    row, settings, tokens, _ = case
    for seed, token in enumerate(tokens[:3]):
        possible = methods.outcomes(row, settings | {"seed": seed})
        assert any(token in outcome.ids for outcome in possible)
        if "adaptive_target" not in settings:
            ids, probs, _ = possible[0]
            before = probs[: ids.tolist().index(token)].sum()
            assert before == pytest.approx(uniform_at(seed, 0), abs=probs[ids == token][0] + 1e-4)


ROWS = {
    "shipped": lambda: shipped().rows[1],
    "BF16": lambda: shipped().rows[2].astype(ml_dtypes.bfloat16),
    "long": lambda: make_row("normal", 151_936),
}


@pytest.mark.parametrize("name", ROWS)
@pytest.mark.parametrize(
    "settings",
    [{}, {"temperature": 5.0, "top_p": 0.9}, {"top_p": 0.97}, {"temperature": 2.0, "top_k": 9000}],
    ids=str,
)
def test_a_uniform_on_either_side_of_an_edge_gives_the_token_of_the_masses(name, settings):
    """Here an estimate leaves doubt, and any other rounding gives the neighbour."""
    row = ROWS[name]()
    ranking = Ranking(row, **settings)
    ranks = np.unique(np.geomspace(1, len(ranking.ids), 40).astype(int)) - 1
    edges = np.float32(ranking.running[ranks] / ranking.running[-1])
    uniforms = np.concatenate([np.nextafter(edges, 0), edges, np.nextafter(edges, 1)])
    uniforms = uniforms[uniforms < 1]
    for isa in infiniop.available_isas():
        options = {"uniform": uniforms, "handle": infiniop.Handle(isa=isa), **settings}
        found = infiniop.sample(repeated(row, len(uniforms)), **options)
        assert found.tokens.tolist() == list(map(ranking.token, uniforms))


def test_a_p_on_either_side_of_an_edge_keeps_what_the_masses_do(handle):
    row = make_row("normal", 20_011)
    running = Ranking(row, 1.5).running
    for edge in np.float32(running[[0, 3, 50, 900, 7000]] / running[-1]):
        for p in np.nextafter(edge, 0), edge, np.nextafter(edge, 1):
            last = infiniop.sample(row, temperature=1.5, top_p=p, uniform=1, handle=handle).tokens
            assert last == Ranking(row, 1.5, top_p=p).ids[-1]


def test_the_longest_row_keeps_the_margin(handle):
    """Each mass of its tail is rounded the same way, and their sum needs more than 64 bits."""
    row = np.full(2**24, np.log(0.49 * 2.0**-42), np.float32)
    row[0] = 0
    logprob = infiniop.sample(row, uniform=0, logprobs="processed", handle=handle).logprobs
    assert logprob == pytest.approx(-np.log1p(0.49 * 2.0**-18), abs=3e-7)
    row[:] = 0
    assert infiniop.sample(row, uniform=0.75, top_p=0.5, handle=handle).tokens == 3 * 2**21


def test_verify_draft_draws_one_token_on_every_instruction_set(rng):
    target, draft = rng.random((2, 1, 50_000), np.float32)
    target, draft = np.broadcast_to(target, (2000, 2, 50_000)), repeated(draft, 2000)[:, None]
    drafted = np.full((2000, 1), (target[0, 0] - draft[0, 0]).argmin())
    first, *others = (
        infiniop.verify_draft(target, drafted, draft, seed=range(2000), handle=handle).tokens
        for handle in (infiniop.Handle(isa=isa) for isa in infiniop.available_isas())
    )
    assert len(set(first[:, 0])) > 1500
    assert all(np.array_equal(other, first) for other in others)
