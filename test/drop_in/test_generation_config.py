"""An accelerated `generate` beside a stock one, on combinations of GenerationConfig's fields."""

import random

import pytest

from drop_in.models import EOS, PAD, causal, check_against_stock, encoder_decoder

pytestmark = [pytest.mark.peers, pytest.mark.xdist_group("drop_in")]

# The fields whose work infiniop does, with values to try.
OURS = {
    "temperature": [0.3, 0.8, 1.7],
    "top_h": [0.4, 0.9],
    "top_k": [0, 1, 5, 1000],
    "top_p": [0.0, 0.3, 0.9],
    "min_p": [0.0, 0.1, 1.0],
    "typical_p": [0.2, 0.9],
    "epsilon_cutoff": [0.003, 0.2],
    "eta_cutoff": [0.003, 0.2],
}
# Those that change what our processor gets, how it is called, or what follows it.
AROUND = {
    "do_sample": [False],
    "num_beams": [2, 3],
    "num_return_sequences": [2],
    "length_penalty": [0.5],
    "early_stopping": [True],
    "min_length": [7],
    "min_new_tokens": [3],
    "repetition_penalty": [0.8, 1.5],
    "encoder_repetition_penalty": [1.5],
    "no_repeat_ngram_size": [1, 2],
    "encoder_no_repeat_ngram_size": [1],
    "bad_words_ids": [[[4], [7, 8]]],
    "sequence_bias": [[[[5], 3.0], [[7, 9], -2.0]]],
    "suppress_tokens": [[*range(10, 60)]],
    "begin_suppress_tokens": [[*range(50, 90)]],
    "forced_bos_token_id": [3],
    "forced_eos_token_id": [EOS],
    "eos_token_id": [EOS, [EOS, 98, 97]],
    "exponential_decay_length_penalty": [(2, 1.3)],
    "remove_invalid_values": [True],
    "renormalize_logits": [True],
    "guidance_scale": [1.5],
    "watermarking_config": [{"bias": 2.5}],
    "use_cache": [False],
}
# Those that test_accelerate.py or every run here covers.
ELSEWHERE = """
    max_new_tokens pad_token_id decoder_start_token_id output_scores output_logits
    return_dict_in_generate is_assistant prompt_lookup_num_tokens
"""
# Those that act on the model, the cache, the draft or the end of the loop, and not on scores.
APART = """
    max_length max_time stop_strings token_healing bos_token_id output_attentions
    output_hidden_states cache_implementation cache_config max_cache_len prefill_chunk_size
    compile_config disable_compile continuous_batching_config use_mtp speculation_type
    num_assistant_tokens num_assistant_tokens_schedule assistant_confidence_threshold
    max_matching_ngram_size assistant_early_exit assistant_lookbehind target_lookbehind
    assistant_ensemble_weight transformers_version
"""
# Those of decoding methods that transformers no longer holds.
MOVED_OUT = """
    low_memory penalty_alpha dola_layers diversity_penalty num_beam_groups constraints
    force_words_ids
"""
PROMPTS = [[PAD, PAD, 5, 7], [9, 8, 1, 7]]


def test_every_field_is_classed():
    import transformers

    fields = {name for name in vars(transformers.GenerationConfig()) if not name.startswith("_")}
    assert not fields - {*OURS, *AROUND, *(ELSEWHERE + APART + MOVED_OUT).split()}


def combination(number):
    import transformers

    choose = random.Random(number)
    fields = {k: choose.choice(v) for k, v in OURS.items() if choose.random() < 0.35}
    fields |= {k: choose.choice(v) for k, v in AROUND.items() if choose.random() < 0.15}
    if not fields.setdefault("do_sample", True) and "num_beams" not in fields:
        fields.pop("num_return_sequences", None)
    if "exponential_decay_length_penalty" in fields:
        fields.setdefault("eos_token_id", EOS)
        fields = {k: v for k, v in fields.items() if k not in ("min_length", "min_new_tokens")}
    if mark := fields.get("watermarking_config"):
        fields["watermarking_config"] = transformers.WatermarkingConfig(**mark)
    return fields


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("number", range(150))
def test_scores_and_kept_sets_are_those_of_transformers(number):
    fields = combination(number)
    model = encoder_decoder if number % 5 == 0 and "guidance_scale" not in fields else causal
    prompts = PROMPTS[1:] if "guidance_scale" in fields else PROMPTS
    check_against_stock(model, prompts, max_new_tokens=5, **fields)
