"""The filters, the draws with a state and the edits that follow the history."""

import numpy as np
import pytest

import infiniop
from harness import CPUS, FLOATS, LAYOUTS
from infiniop import sample
from reference import methods
from reference.philox import XTC, uniform_at
from reference.sample import ids_in
from sampling.method_settings import FILTERS, method_members, random_settings
from sampling.rows import SHAPES, make_row
from sampling.sample_calls import Call

HANDLES = [infiniop.Handle(isa=cpu.isa) for cpu in CPUS]
INF = np.inf
EXAMPLE = np.log([0.4, 0.25, 0.15, 0.1, 0.06, 0.04])
HISTORY = [0, 1, 2, 3, 1, 2, 4, 0, 1, 2]
EVERYTHING = dict.fromkeys(["probs", "kept", "scores", "entropy", "rank", "status"], True)


def kept_by(logits, **settings):
    results = [sample(logits, kept=True, handle=handle, **settings).kept for handle in HANDLES]
    assert all(np.array_equal(kept, results[0]) for kept in results)
    return ids_in(results[0])


XTC_ALWAYS = {"xtc_probability": 1}
KEPT_OF_THE_EXAMPLE = [
    ({"typical_p": 0.2}, [1]),
    ({"typical_p": 0.3}, [1, 2]),
    ({"typical_p": 0.5}, [0, 1, 2]),
    ({"top_n_sigma": 1}, [0, 1]),
    ({"top_n_sigma": 2, "temperature": 9}, [0, 1, 2, 3]),
    (XTC_ALWAYS | {"xtc_threshold": 0.12}, [2, 3, 4, 5]),
    (XTC_ALWAYS | {"xtc_threshold": 0.3}, range(6)),
    (XTC_ALWAYS | {"xtc_threshold": 0}, [5]),
    (XTC_ALWAYS | {"xtc_threshold": 0.12, "min_keep": 5}, range(6)),
    (XTC_ALWAYS | {"xtc_threshold": 0.12, "temperature": 0, "order": "llama.cpp"}, [2]),
    ({"epsilon_cutoff": 0.12}, [0, 1, 2]),
    ({"epsilon_cutoff": 0.5}, [0]),
    ({"eta_cutoff": 0.12}, [0, 1, 2, 3]),
    ({"top_h": 0.1}, [0]),
    ({"top_h": 0.5}, [0, 1]),
    ({"top_h": 0.7}, [0, 1, 2]),
    ({"top_p": 0.3, "min_keep": 3}, [0, 1, 2]),
    ({"typical_p": 0.2, "min_keep": 3}, [0, 1, 2]),
    ({"top_k": 1, "min_keep": 3}, [0, 1, 2]),
    ({"top_k": 1, "min_keep": 3, "order": "llama.cpp"}, [0]),
    ({"min_p": 1, "min_keep": 9, "bias": {1: -INF}}, [0, 2, 3, 4, 5]),
    ({"mirostat": 2, "mirostat_tau": 1.5}, [0, 1, 2]),
    ({"mirostat": 1, "state": 2}, [0, 1]),
    ({"mirostat": 1, "state": 3}, [0, 1, 2, 3]),
    ({"mirostat": 1, "state": 1e30}, range(6)),
    ({"no_repeat_ngram_size": 3, "history": HISTORY}, [0, 1, 2, 5]),
    ({"no_repeat_ngram_size": 4, "prompt": HISTORY[:3], "history": HISTORY[3:]}, [0, 1, 2, 4, 5]),
    ({"no_repeat_ngram_size": 5, "history": HISTORY}, range(6)),
    ({"bad_words": [5, [1, 2, 0], [0, 2, 4]], "history": HISTORY}, [1, 2, 3, 4]),
    ({"min_tokens": 2, "stop_tokens": {0, 5}, "prompt": [1, 1], "history": [1, -1]}, [1, 2, 3, 4]),
    ({"min_tokens": 2, "stop_tokens": 0, "history": [1, 1]}, range(6)),
    ({"min_tokens": 2, "stop_tokens": [0], "mask": [1]}, [0]),
    ({"allowed_tokens": [5, 1, 99], "mask": [0b111101]}, [5]),
    ({"top_k": 2, "top_p": 0.6, "order": "top_p;top_k"}, [0, 1]),
    ({"top_k": 2, "top_p": 0.6, "order": ["top_k", "top_p"]}, [0]),
    ({"top_k": 2, "history": [0], "presence_penalty": 9, "order": "top_k,penalties"}, [0, 1]),
    ({"top_k": 2, "history": [0], "presence_penalty": 9, "order": "top_k"}, [1, 2]),
]


@pytest.mark.parametrize(("settings", "kept"), KEPT_OF_THE_EXAMPLE, ids=str)
def test_what_is_kept_of_the_example(settings, kept):
    assert kept_by(EXAMPLE, **settings) == kept_by(np.float32(EXAMPLE), **settings) == list(kept)


@pytest.mark.parametrize(
    ("logits", "settings", "kept"),
    [
        ([0] * 4, {"typical_p": 0.5}, range(4)),
        ([*EXAMPLE, -INF], {"typical_p": 0.3}, [1, 2]),
        ([1, -1, -INF], {"top_n_sigma": 2}, [0, 1]),
        ([0] * 4, {"epsilon_cutoff": 0.9}, range(4)),
        ([0] * 4, XTC_ALWAYS | {"xtc_threshold": 0.25}, [3]),
        ([0] * 4, XTC_ALWAYS | {"xtc_threshold": 0.25, "keep_ties": True}, range(4)),
        ([0] * 4, XTC_ALWAYS | {"top_k": 3}, [2]),
        ([INF, 0, INF, INF], XTC_ALWAYS, [3]),
        ([INF, 0, INF, INF], {"typical_p": 0.1, "top_n_sigma": 1, "dynatemp_range": 1}, [0, 2, 3]),
        ([0] * 150, {"top_h": 1}, range(100)),
        ([0] * 4, {"mirostat": 1, "state": 1}, [0]),
        ([0] * 4, {"mirostat": 1, "state": 2}, range(4)),
        ([1, 0, 0, 0], {"top_p": 0.6}, [0, 1]),
        ([1, 0, 0, 0], {"top_p": 0.6, "keep_ties": True}, range(4)),
        ([1, 0, 0, 0], {"top_k": 2, "top_p": 0.7, "keep_ties": "top_k"}, [0, 1, 2]),
        ([1, 1, 0], {"top_k": 1, "keep_ties": True}, [0, 1]),
        ([1, 1, 0], {"temperature": 0, "keep_ties": True}, [0]),
    ],
    ids=str,
)
def test_ties_and_infinities(logits, settings, kept):
    assert kept_by(np.float32(logits), **settings) == list(kept)


@pytest.mark.parametrize(
    ("settings", "probs"),
    [
        (XTC_ALWAYS | {"xtc_threshold": 0.12}, [0, 0, 0.4286, 0.2857, 0.1714, 0.1143]),
        ({"dynatemp_range": 0.5}, [0.3360, 0.2373, 0.1626, 0.1205, 0.0825, 0.0611]),
        ({"mirostat": 2, "mirostat_tau": 1.5}, [0.5, 0.3125, 0.1875, 0, 0, 0]),
        ({"adaptive_target": 0.2}, [0.0282, 0.3199, 0.3199, 0.1764, 0.0920, 0.0635]),
    ],
    ids=str,
)
def test_the_probabilities_of_the_example(settings, probs):
    padded = np.append(EXAMPLE, [-INF] * 6)  # which no count may see
    np.testing.assert_allclose(sample(padded, probs=True, **settings).probs[:6], probs, atol=6e-5)


def test_the_states_after_the_example():
    result = sample([EXAMPLE] * 3, mirostat=2, mirostat_tau=1.5, uniform=[0.1, 0.6, 0.9])
    np.testing.assert_allclose(result.state, [3.05, 2.9822, 2.9085], atol=6e-5)
    result = sample(EXAMPLE, adaptive_target=0.2, uniform=1)
    assert (result.tokens, result.state) == (0, pytest.approx(0.22))


def edits_of(logits, **settings):
    """What the settings add to each logit, given that they leave the last alone."""
    logprobs = infiniop.score(logits, np.arange(len(logits)), **settings) - np.array(logits)
    return (logprobs - logprobs[-1]).round(4).tolist()


@pytest.mark.parametrize(
    ("breakers", "amounts"),
    [
        ([], [-1.4, -0.8]),
        ([0], [-0.8, -0.8]),
        ([1], [0, 0]),
        ([3], [0, -0.8]),
        ([[4, 0]], [-0.8] * 2),
    ],
)
def test_dry_on_the_example(breakers, amounts):
    found = edits_of([0.0] * 6, history=HISTORY, dry_multiplier=0.8, dry_breakers=breakers or None)
    assert found == pytest.approx([0, 0, 0, *amounts, 0])


def test_a_window_of_the_penalties():
    penalties = {"repetition_penalty": 2, "frequency_penalty": 0.5, "presence_penalty": 0.25}
    found = edits_of([-1, -1.5, -4, 0], prompt=[0, 0], history=[2], penalty_last_n=2, **penalties)
    assert found == pytest.approx([-1.75, 0, -4.75, 0])


def test_one_token_repeated_a_million_times_takes_linear_time():
    settings = {"history": np.ones(10**6, np.int32), "dry_penalty_last_n": -1, "temperature": 0}
    assert sample([0, 1e30], dry_multiplier=1, **settings).tokens == 0
    assert sample([0, 1e30], no_repeat_ngram_size=500_000, **settings).tokens == 0


def test_the_coin_of_xtc_is_a_number_of_its_own():
    seeds = list(range(400))
    tokens = sample([EXAMPLE] * 400, seed=seeds, xtc_probability=0.3, xtc_threshold=0).tokens
    fired = np.array([uniform_at(seed, 0, XTC) < 0.3 for seed in seeds])
    assert (tokens[fired] == 5).all()
    assert (tokens[~fired] == sample([EXAMPLE] * 400, seed=seeds).tokens[~fired]).all()
    uniforms = np.linspace(0.01, 0.39, 400)
    given = sample([EXAMPLE] * 400, uniform=uniforms, xtc_probability=0.3, xtc_threshold=0).tokens
    assert set(given) == {0, 5} and 80 < np.count_nonzero(given) < 160


def check(row, settings):
    """Compares every output with the reference. Returns whether rounding left one answer."""
    first, *others = (
        sample(row, logprobs="processed", top_logprobs=4, handle=handle, **EVERYTHING, **settings)
        for handle in HANDLES
    )
    for other in others:
        np.testing.assert_equal(vars(other), vars(first))
    possible = methods.outcomes(row, settings)
    if possible[0] is None:
        assert (first.tokens, first.status, first.rank) == (-1, infiniop.Status.BAD_PARAM, -1)
        assert not first.kept.any() and np.isnan(first.entropy)
        return True
    kept = ids_in(first.kept)
    assert first.tokens in kept and first.tokens == sample(row, **settings).tokens
    if len(possible) > 1:
        return False

    [(ids, probs, states)] = possible
    assert kept == sorted(ids)
    # A dynamic temperature's own rounding is multiplied by the exponent.
    rtol = 2e-4 if "dynatemp_range" in settings else 3e-5
    np.testing.assert_allclose(first.probs[ids], probs, rtol, 2.0**-99)
    assert np.count_nonzero(first.probs) == np.count_nonzero(first.probs[ids])
    assert first.entropy == pytest.approx(methods.entropy_of(probs), abs=3e-5)
    assert np.flatnonzero(first.scores > -INF).tolist() == kept
    weights = np.exp(first.scores[ids].astype(float) - first.scores.max())
    ulp = np.spacing(abs(first.scores.max()))  # a score is rounded after it is divided
    np.testing.assert_allclose(weights / weights.sum(), probs, rtol + 2 * ulp, 2.0**-99)
    place = ids.tolist().index(first.tokens)
    assert first.logprobs == pytest.approx(np.log(probs[place]), abs=3e-5)
    assert first.logprobs == infiniop.score(row, first.tokens, **settings)
    if states is not None:
        assert first.state == pytest.approx(states[place], abs=2e-5)
    if "adaptive_target" not in settings:  # whose ranking is by the new logits
        assert first.rank == place + 1
        assert first.top_tokens.tolist() == [*ids[:4], -1, -1, -1][: min(4, len(row))]
        u = uniform_at(settings["seed"], 0)
        assert probs[:place].sum() - 4e-6 <= u <= probs[: place + 1].sum() + 4e-6
    return True


def check_in_guarded_memory(row, settings, layout):
    """The C call gives what Python's does, and stays within its arrays."""
    expected = sample(row, logprobs="processed", top_logprobs=4, **EVERYTHING, **settings)
    kinds = {"tokens": "q", "logprobs": "f", "top_tokens": "q", "top_logprobs": "f", "probs": "f"}
    kinds |= {"status": "i", "entropy": "f", "rank": "q", "kept": "i", "scores": "f", "state": "f"}
    wanted = {name: np.array(value, kinds[name]) for name, value in vars(expected).items()}
    outputs = {name: np.full_like(value, 85) for name, value in wanted.items()}
    call = Call(CPUS[-1], layout=layout)
    params = call.params("Sample", [method_members(settings)])
    call.run("SampleEx", [outputs.get(name) for name in kinds], [row], params)
    np.testing.assert_equal(outputs, wanted)


def check_many(cases):
    decided = []
    for row, settings in cases:
        try:
            decided.append(check(row, settings))
            check_in_guarded_memory(row, settings, LAYOUTS[len(decided) % len(LAYOUTS)])
        except AssertionError as error:
            error.add_note(f"{len(row)} logits of {row.dtype}, {settings}")
            raise
    assert np.mean(decided) > 0.9


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(("longest", "count"), [(12, 250), (700, 200), (12_000, 60)])
def test_any_combination(dtype, longest, count):
    rng = np.random.default_rng([longest, FLOATS.index(dtype)])

    def case():
        row = rng.normal(0, rng.choice([0.3, 3]), rng.integers(1, longest + 1))
        row = row.round() if rng.random() < 0.2 else row
        row[1:][rng.random(len(row) - 1) < rng.choice([0, 0, 0.5])] = -INF
        row = rng.permutation(row).astype(dtype)
        return row, random_settings(rng, row)

    check_many(case() for _ in range(count))


@pytest.mark.parametrize("name", list(FILTERS)[4:])
def test_each_filter_on_a_whole_vocabulary(name):
    row = make_row("normal", 151_936)
    more = {"xtc_threshold": 0.003, "seed": 5, "min_keep": 0}
    assert sum(check(row, {name: value} | more) for value in FILTERS[name][:2]) > 0


@pytest.mark.parametrize(("index", "shape"), list(enumerate(SHAPES)), ids=list(SHAPES))
def test_awkward_rows_give_one_sound_answer_on_every_instruction_set(index, shape):
    rng = np.random.default_rng(index)
    for dtype in FLOATS:
        row = make_row(shape, int(rng.integers(1, 9000)), dtype, index)
        for _ in range(12):
            settings = random_settings(rng, row) | {"logprobs": "processed"}
            first, *others = (sample(row, handle=h, **EVERYTHING, **settings) for h in HANDLES)
            for other in others:
                np.testing.assert_equal(vars(other), vars(first), str(settings))
            if first.tokens >= 0:
                assert first.tokens in ids_in(first.kept), settings
                assert first.probs.sum() == pytest.approx(1, abs=1e-5), settings
