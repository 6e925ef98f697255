"""`generate_options` in transformers' `generate`."""

import numpy as np
import pytest

import infiniop
from drop_in.models import (
    LOOKUP,
    PAD,
    VOCABULARY,
    assert_same_scores,
    causal,
    passes,
    run,
    scored,
    tokenizer,
    with_logits,
)
from infiniop import generate_options

pytestmark = [pytest.mark.peers, pytest.mark.xdist_group("drop_in")]


def noisy():
    return pytest.warns(UserWarning, match="generate_options: the scores are used before the draw")


@pytest.fixture
def model():
    # None of the model's own sampling may act on top of ours.
    return causal(do_sample=True, top_k=2, repetition_penalty=5.0)


@pytest.mark.parametrize("accelerated", [False, True])
def test_generate_draws_what_a_sampler_does(torch, model, accelerated):
    settings = {"top_p": 0.9, "repetition_penalty": 1.3, "presence_penalty": 0.5}
    ids = prompts = torch.tensor([[5, 6, 7], [5, 6, 7], [9, 8, 1]])
    sampler = infiniop.Sampler(seed=[7, 8, 9], prompt=prompts, **settings)
    for _ in range(12):
        tokens = sampler.sample(model(ids).logits[:, -1]).tokens
        ids = torch.column_stack([ids, torch.tensor(tokens)])
    assert not ids[0].equal(ids[1])

    options = generate_options(seed=7, **settings)
    model = infiniop.accelerate(model) if accelerated else model
    for _ in range(2):  # the same options serve another call
        assert run(model, prompts.tolist(), max_new_tokens=12, **options).equal(ids)


def test_a_greedy_generate_is_that_of_transformers(model):
    import transformers

    prompts = [[PAD, 6, 7], [5, 6, 7]]
    common = {"max_new_tokens": 12, "watermarking_config": transformers.WatermarkingConfig()}
    theirs = scored(model, prompts, do_sample=False, repetition_penalty=1.5, **common)
    options = generate_options(temperature=0, top_k=3, repetition_penalty=1.5)
    ours = scored(model, prompts, **options, **common)
    assert ours.sequences.equal(theirs.sequences)
    assert_same_scores(ours.scores, theirs.scores)


def test_padding_that_it_cannot_see_gets_a_warning(model):
    with pytest.warns(UserWarning, match="dry_multiplier takes any padding"):
        run(model, [[PAD, 3], [2, 3]], max_new_tokens=1, **generate_options(dry_multiplier=1))


def test_options_that_are_used_on_their_own_output():
    model = with_logits([3, 2, 1, 0], max_new_tokens=2, pad_token_id=3)
    options = generate_options(temperature=0, presence_penalty=10)
    first = run(model, [[3]], **options)
    assert model.generate(first, attention_mask=first * 0 + 1, **options).tolist() == [
        [3, 0, 1, 0, 1]
    ]


@pytest.mark.parametrize("own_list", [False, True])
def test_set_seed_decides_the_text(model, own_list):
    options = generate_options(temperature=2) | {"max_new_tokens": 12}
    if own_list:
        options["logits_processor"] = [*options["logits_processor"]]
    first, again, other = (run(model, [[5]], seed, **options) for seed in (0, 0, 1))
    assert first.equal(again) and not first.equal(other)


def test_transition_scores():
    model = with_logits([1, 1, 1, 1, 0])
    output = scored(model, [[1]], max_new_tokens=3, **generate_options(top_k=4))
    scores = model.compute_transition_scores(output.sequences, output.scores, normalize_logits=True)
    np.testing.assert_allclose(scores, np.log(0.25), rtol=1e-6)


def test_a_watermark_changes_the_odds_as_in_transformers():
    import transformers

    model, mark = with_logits([2, 1, 0, 0, 1, 0, -1, -9]), transformers.WatermarkingConfig()
    common = {"watermarking_config": mark, "max_new_tokens": 1}
    [scores] = scored(model, [[1]], do_sample=True, top_k=7, **common).scores
    expected = 2000 * scores[0].softmax(0).numpy()
    with noisy():
        tokens = run(model, [[1]] * 2000, **generate_options(top_k=7), **common)[:, -1]
    assert (np.abs(np.bincount(tokens, minlength=8) - expected) <= 4 * np.sqrt(expected)).all()


def test_assisted_decoding_changes_no_token(model):
    prompts = [[*range(1, VOCABULARY), 5]]  # whatever is drawn, it has a continuation to offer
    options = generate_options(seed=np.uint64([7]), frequency_penalty=0.5) | {"max_new_tokens": 20}
    plain = run(model, prompts, **options)
    for assistance in (LOOKUP, {"assistant_model": model}):
        with noisy():
            assert run(model, prompts, **options, **assistance).equal(plain)


@pytest.mark.parametrize("lookup", [False, True])
def test_a_perfect_draft_needs_as_few_passes_as_in_transformers(lookup):
    model = with_logits([0, 30, 0]) if lookup else causal()
    assistant = causal(assistant_confidence_threshold=0, num_assistant_tokens=5)
    help = LOOKUP if lookup else {"assistant_model": assistant}
    with passes(model) as theirs:
        run(model, [[1] * 32], max_new_tokens=32, do_sample=False, **help)
    with passes(model) as ours, noisy():
        run(model, [[1] * 32], max_new_tokens=32, **help, **generate_options(top_k=2))
    assert len(ours) == len(theirs) < 10


def test_an_assistant_with_another_tokenizer(model):
    words = [f"w{token}" for token in range(VOCABULARY)]
    help = {"tokenizer": tokenizer(words), "assistant_tokenizer": tokenizer([*words[::-1], "more"])}
    options = generate_options(seed=7, presence_penalty=1) | {"max_new_tokens": 12}
    with noisy():
        text = run(model, [[5, 6]], assistant_model=causal(1, VOCABULARY + 1), **help, **options)
    assert text[:, :14].equal(run(model, [[5, 6]], **options))


def test_the_users_processors_come_first(model):
    def prefer_11(input_ids, scores):
        return scores.index_fill(1, input_ids.new_tensor([11]), 99)

    options = generate_options(top_k=1, logits_processor=[prefer_11])
    assert run(model, [[5]], max_new_tokens=2, **options).tolist() == [[5, 11, 11]]
