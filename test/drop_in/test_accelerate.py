"""`accelerate` on transformers' models."""

import copy
import gc
import pickle
import re
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import infiniop
from drop_in.models import (
    LOOKUP,
    PAD,
    VOCABULARY,
    assert_same_scores,
    causal,
    check_against_stock,
    passes,
    run,
    scored,
    tokenizer,
    with_logits,
)
from infiniop import accelerate

pytestmark = [pytest.mark.peers, pytest.mark.xdist_group("drop_in")]

PROMPTS = [[PAD, PAD, 5, 7], [9, 8, 1, 7]]
SAMPLING = {"do_sample": True, "top_p": 0.9, "temperature": 1.3, "max_new_tokens": 12}
WORDS = [f"w{token}" for token in range(VOCABULARY)]


@pytest.fixture(scope="module")
def transformers():
    import transformers

    return transformers


@pytest.fixture
def model():
    return accelerate(causal())


@pytest.mark.parametrize("output_scores", [False, True])
def test_torch_neither_sorts_nor_draws(torch, model, output_scores):
    def operators():
        with torch.profiler.profile() as profile:
            run(model, PROMPTS, output_scores=output_scores, **SAMPLING)
        return {event.name for event in profile.events()}

    slow = {"aten::sort", "aten::topk", "aten::multinomial"}
    assert not slow & operators()
    infiniop.restore(model)
    assert slow <= operators()
    assert vars(model).keys() == vars(causal()).keys()


def test_set_seed_decides_the_text(model):
    text = run(model, PROMPTS, **SAMPLING)
    assert run(model, PROMPTS, **SAMPLING).equal(text)
    assert scored(model, PROMPTS, **SAMPLING).sequences.equal(text)
    assert not run(model, PROMPTS, torch_seed=1, **SAMPLING).equal(text)


def test_rows_and_steps_are_drawn_independently_with_the_right_odds():
    odds = np.array([0.5, 0.3, 0.15, 0.05])
    model = accelerate(with_logits(np.log(odds)))
    options = {"do_sample": True, "top_p": 0.9, "max_new_tokens": 2, "num_return_sequences": 4000}
    first, second = run(model, [[1]], **options)[:, 1:].T.numpy()
    kept = np.append(odds[:3] / 0.95, 0)
    expected = 4000 * np.outer(kept, kept).ravel()
    counts = np.bincount(4 * first + second, minlength=16)
    assert (np.abs(counts - expected) <= 4 * np.sqrt(expected)).all()


def test_the_call_comes_before_the_generation_config():
    make = lambda: causal(do_sample=True, top_k=3, temperature=0.5)  # noqa: E731
    for call, count in ({}, 3), ({"top_k": 7}, 7):
        output = check_against_stock(make, PROMPTS, max_new_tokens=3, **call)
        assert (output.scores[0].isfinite().sum(-1) == count).all()


def test_ties_at_the_edge_of_top_k_stay():
    make = lambda: with_logits([3, 1, 1, 1, 0])  # noqa: E731
    check_against_stock(make, [[1]], do_sample=True, top_k=2, max_new_tokens=2)


def test_transition_scores():
    model = accelerate(with_logits([1, 1, 1, 1]))
    output = scored(model, [[1]], do_sample=True, max_new_tokens=3)
    scores = model.compute_transition_scores(output.sequences, output.scores, normalize_logits=True)
    np.testing.assert_allclose(scores, np.log(0.25), rtol=1e-6)


def test_a_streamer_gets_each_token(model):
    class Streamer(list):
        put = list.append

        def end(self):
            self.append("end")

    streamer = Streamer()
    text = run(model, PROMPTS[1:], streamer=streamer, **SAMPLING)
    assert [int(token) for token in streamer[1:-1]] == text[0, 4:].tolist()


def test_a_grammar_of_llguidance_comes_before_the_filters(torch):
    import llguidance
    import llguidance.torch

    class Bytes:
        eos_token_id, bos_token_id, special_token_ids = 0, None, (0,)
        tokens = (b"<end>", *(bytes([byte]) for byte in range(1, 256)))

        def __call__(self, text):
            return list(text if isinstance(text, bytes) else text.encode())

    pattern = r"[0-9]{3}-[a-f]{4}"
    bytewise = llguidance.LLTokenizer(llguidance.TokenizerWrapper(Bytes()))

    def constrain(input_ids, scores):
        matcher = llguidance.LLMatcher(bytewise, llguidance.LLMatcher.grammar_from_regex(pattern))
        assert matcher.consume_tokens(input_ids[0, 1:].tolist())
        mask = llguidance.torch.allocate_token_bitmask(1, 256)
        llguidance.torch.fill_next_token_bitmask(matcher, mask)
        with torch.compiler.set_stance("force_eager"):
            llguidance.torch.apply_token_bitmask_inplace(scores := scores.clone(), mask)
        return scores

    make = lambda: causal(vocabulary=256, eos_token_id=0)  # noqa: E731
    output = check_against_stock(make, [[1]], logits_processor=[constrain], **SAMPLING)
    assert re.fullmatch(pattern + "\0", bytes(output.sequences[0, 1:].tolist()).decode())


def test_the_users_own_warpers_keep_their_place(transformers):
    own = [transformers.TopKLogitsWarper(5, filter_value=-9.0)]
    check_against_stock(causal, PROMPTS, logits_processor=own, top_k=0, **SAMPLING)


def test_a_watermark_is_detected(transformers, model):
    mark = transformers.WatermarkingConfig(bias=4.0)
    options = {"do_sample": True, "temperature": 5.0, "top_k": 0, "max_new_tokens": 80}
    model.config.bos_token_id = PAD
    detector = transformers.WatermarkDetector(model.config, "cpu", mark)
    assert detector(run(model, [[5]], watermarking_config=mark, **options)).all()
    assert not detector(run(model, [[5]], **options)).any()


def test_synthid(transformers):
    mark = transformers.SynthIDTextWatermarkingConfig(ngram_len=2, keys=[1, 2, 3])
    check_against_stock(causal, PROMPTS, watermarking_config=mark, **SAMPLING)


@pytest.mark.parametrize("assistant", ["lookup", "itself", "another"])
def test_assisted_decoding_has_the_same_tokens_and_passes(assistant):
    def outcome(model):
        helpers = {"itself": causal(), "another": causal(1)}
        help = LOOKUP if assistant == "lookup" else {"assistant_model": helpers[assistant]}
        with passes(model) as calls:
            output = scored(model, [[*range(1, VOCABULARY), 5]], **SAMPLING, **help)
        return output, len(calls)

    (ours, our_passes), (theirs, their_passes) = outcome(accelerate(causal())), outcome(causal())
    assert ours.sequences.equal(theirs.sequences) and our_passes == their_passes
    assert_same_scores(ours.scores, theirs.scores)


def test_an_accelerated_assistant_that_is_perfect(model):
    assistant = accelerate(causal(assistant_confidence_threshold=0, num_assistant_tokens=5))
    with passes(model) as calls:
        run(model, [[5]], do_sample=True, max_new_tokens=60, assistant_model=assistant)
    assert len(calls) == 10


def test_an_assistant_with_another_tokenizer(model):
    words = [*WORDS[::-1], "more"]
    help = {"tokenizer": tokenizer(WORDS), "assistant_tokenizer": tokenizer(words)}
    assistant = causal(1, len(words))
    options = {"max_new_tokens": 12, "presence_penalty": 1.0}
    text = run(model, PROMPTS[1:], assistant_model=assistant, **help, **options)
    assert text[:, :16].equal(run(model, PROMPTS[1:], **options))


FURTHER = [
    {"presence_penalty": 2.0, "frequency_penalty": 0.5},
    {"dry_multiplier": 3.0, "dry_allowed_length": 1, "dry_breakers": [9]},
    {"xtc_probability": 0.5, "top_n_sigma": 2.0},
    {"penalty_last_n": 3, "repetition_penalty": 3.0},
    {"mirostat": 2, "mirostat_tau": 2.0, "mirostat_eta": 0.5},
    {"adaptive_target": 0.1},
    {"bias": {3: 4.0}, "allowed_tokens": [*range(50)]},
]


@pytest.mark.parametrize("further", FURTHER, ids=min)
def test_further_settings_draw_what_a_sampler_does(torch, model, further):
    text = run(model, PROMPTS, seed=7, **SAMPLING, **further)
    for row, prompt in enumerate([PROMPTS[0][2:], PROMPTS[1]]):
        filters = {"top_k": 50, "top_p": 0.9, "temperature": 1.3}
        sampler = infiniop.Sampler(seed=7 + row, prompt=prompt, **filters, **further)
        for _ in range(12):
            sampler.sample(model(torch.tensor([prompt + sampler.history])).logits[0, -1])
        assert text[row, 4:].tolist() == sampler.history


def test_where_further_settings_come_from(transformers):
    def first_token(model, **call):
        return run(model, [[1]], max_new_tokens=1, **call)[0, -1]

    model = accelerate(causal(), allowed_tokens=[11])
    assert first_token(model) == 11
    model.generation_config.allowed_tokens = [12]
    assert first_token(model) == 12
    assert first_token(model, allowed_tokens=[13]) == 13
    assert first_token(model) == 12
    assert first_token(model, allowed_tokens=None) == first_token(causal())


def test_padding_is_no_part_of_the_prompt():
    model = accelerate(with_logits([2, 1.5, 0, 0]))
    options = {"repetition_penalty": 2.0, "penalty_last_n": -1, "max_new_tokens": 1}
    assert run(model, [[PAD, 3], [2, 3]], **options)[:, -1].tolist() == [0, 0]


def test_calls_share_no_state(model):
    def text(seed):
        return run(model, PROMPTS, seed=seed, mirostat=2, presence_penalty=1, **SAMPLING).tolist()

    alone = [text(seed) for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(text, range(8))) == alone


@pytest.mark.parametrize("shape", [(1, 3), (4, 3, 2)], ids=str)
def test_ids_that_do_not_line_up_with_the_scores(torch, model, shape):
    """As those of models with audio codebooks."""

    def loop(model, input_ids, logits_processor, **_):
        scores = logits_processor(torch.ones(shape, dtype=torch.long), torch.zeros(4, 10_000))
        return torch.multinomial(torch.nn.functional.softmax(scores, dim=-1), num_samples=1)

    options = {"do_sample": True, "top_k": 0, "max_new_tokens": 1, "custom_generate": loop}
    assert len(run(model, [[1, 2, 3]], **options).unique()) == 4
    for further in {"seed": 1}, {"presence_penalty": 1.0}:
        with pytest.raises(infiniop.Error, match=f"{min(further)} is set, but input_ids has shape"):
            run(model, [[1, 2, 3]], **options, **further)


def test_a_dead_beam_stays_dead_with_further_settings(torch, model):
    def kill_the_second(_, scores):
        return scores.index_fill(0, torch.tensor([1]), -torch.inf)

    options = {"num_beams": 3, "max_new_tokens": 4, "logits_processor": [kill_the_second]}
    expected = run(model, [[1, 2, 3]], **options)
    assert run(model, [[1, 2, 3]], bias={5: 0.0}, **options).tolist() == expected.tolist()


def test_a_draw_that_is_off_is_no_obstacle_to_beams(model):
    options = {"num_beams": 2, "do_sample": True, "max_new_tokens": 3}
    found = run(model, [[1, 2, 3]], mirostat=0, mirostat_tau=3.0, **options)
    assert found.tolist() == run(model, [[1, 2, 3]], **options).tolist()


def test_a_pipeline(transformers):
    pipeline = transformers.pipeline("text-generation", causal(), tokenizer=tokenizer(WORDS))
    assert accelerate(pipeline) is pipeline
    [reply] = pipeline("w5 w6", max_new_tokens=3, allowed_tokens=[11], return_full_text=False)
    assert reply["generated_text"].split() == ["w11"] * 3


def test_a_nan_meets_the_same_end():
    for model in with_logits([0, np.nan]), accelerate(with_logits([0, np.nan])):
        with pytest.raises(RuntimeError, match="probability tensor contains"):
            run(model, [[1]], **SAMPLING)


def test_copies_stay_accelerated_and_a_model_is_freed_at_once():
    model = accelerate(causal(), allowed_tokens=[11])
    copies, reference = (
        [copy.deepcopy(model), pickle.loads(pickle.dumps(model))],
        weakref.ref(model),
    )
    gc.disable()
    try:
        del model
        assert reference() is None
    finally:
        gc.enable()
    assert [run(twin, [[1]], max_new_tokens=1)[0, -1] for twin in copies] == [11, 11]


@pytest.mark.parametrize("name", ["seed", "mirostat"])
@pytest.mark.parametrize("loop", ["num_beams", "prompt_lookup_num_tokens"])
def test_our_draw_is_refused_where_transformers_draws(model, name, loop):
    with pytest.raises(infiniop.Error, match=f"generate: {name} is set, but this loop makes"):
        run(model, PROMPTS[1:], **SAMPLING, **{name: 1, loop: 2})


def test_a_filter_under_greedy_decoding_warns(model):
    with pytest.warns(UserWarning, match="xtc_probability will be ignored"):
        text = run(model, PROMPTS, max_new_tokens=5, xtc_probability=1.0, xtc_threshold=None)
    assert text.equal(run(causal(), PROMPTS, max_new_tokens=5))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"top_p": 0.9}, "accelerate: top_p is set, but that is for `generate`"),
        ({"history": [1]}, "accelerate: history is set"),
        ({"dry": 1}, "accelerate: an argument is 'dry'"),
        ({"xtc_probability": 2}, "xtc_probability is 2"),
    ],
)
def test_refused_settings_leave_the_model_alone(settings, message):
    model = causal()
    with pytest.raises(infiniop.Error, match=message):
        accelerate(model, **settings)
    assert vars(model).keys() == vars(causal()).keys()


def test_other_hosts_are_refused(torch, transformers, monkeypatch):
    for host in "gpt2", torch.nn.Linear(1, 1), causal().transformer:
        with pytest.raises(TypeError, match=r"accelerate: host is .*, expected a transformers"):
            accelerate(host)
    model = causal()
    monkeypatch.setattr("transformers.__version__", "4.57.0")
    with pytest.raises(infiniop.Error, match=r"transformers is 4\.57\.0, expected 5\.x"):
        accelerate(model)
