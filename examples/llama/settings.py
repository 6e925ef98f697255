"""The keys of a model's files that the runner understands. It refuses any other."""

import math
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple


class Refusal(Exception):
    """Why a model or a prompt cannot be run, in words for the user."""


class Known(NamedTuple):
    fixed: Mapping[str, Sequence[object]]  # keys that may have only these values
    read: str  # patterns for keys that may have any value
    inert: str = ""  # and for those that do not bear on the result
    needed: str = ""  # the fixed keys that have no default


# The command's flags take the place of a model's advice on how to sample.
GENERATION = Known(
    {"min_length": [0], "no_repeat_ngram_size": [0], "encoder_no_repeat_ngram_size": [0]},
    read="eos_token_id",
    inert="""_* *_version bos_token_id pad_token_id use_cache cache_* output_* return_dict*
        do_sample temperature top_? min_p typical_p *_cutoff *_penalty penalty_alpha max_length
        max_new_tokens num_beam* num_return_sequences early_stopping remove_invalid_values
        *assistant* target_lookbehind attn_implementation""",
)
CONFIG = Known(
    {
        "model_type": ["llama", "mistral", "qwen2", "qwen3"],
        "hidden_act": ["silu", "swish"],
        "attention_bias": [False],
        "mlp_bias": [False],
        "partial_rotary_factor": [1],
        "rope_interleaved": [False],
        "use_mrope": [False],
        "use_sliding_window": [False, True],
        "is_causal": [True],
        "is_encoder_decoder": [False],
        "add_cross_attention": [False],
        "pruned_heads": [{}],
        **GENERATION.fixed,
    },
    read="""num_hidden_layers num_attention_heads num_key_value_heads head_dim hidden_size
        intermediate_size vocab_size max_position_embeddings original_max_position_embeddings
        rms_norm_eps rope_theta rope_scaling rope_parameters tie_word_embeddings eos_token_id
        tokenizer_class transformers_weights""",
    inert=f"""{GENERATION.inert} architectures *dtype *dropout* initializer_range pretraining_tp
        gradient_checkpointing max_sequence_length is_llama_config is_decoder id2label label2id
        chunk_size_feed_forward tie_encoder_decoder torchscript tf_legacy_loss use_bfloat16
        unk_token_id sep_token_id name_or_path transformers.js_config unsloth_*""",
    needed="model_type",
)
# What a family's config.json may state besides.
_QWEN = "sliding_window max_window_layers layer_types"
FAMILY_KEYS = {"mistral": "sliding_window", "qwen2": _QWEN, "qwen3": _QWEN}
ROPE = Known(
    {"rope_type": ["default", "linear", "llama3"], "partial_rotary_factor": [1]},
    read="type rope_theta factor low_freq_factor high_freq_factor original_max_position_embeddings",
)
_GGUF = Known(
    {
        "general.architecture": ["llama", "qwen2", "qwen3"],
        "general.type": ["model"],
        "llama.expert_count": [0],
        "llama.expert_used_count": [0],
        "llama.attention.causal": [True],
        "llama.rope.scaling.type": ["none", "linear"],
        "llama.rope.scaling.attn_factor": [1],
        "tokenizer.ggml.model": ["gpt2"],
        "tokenizer.ggml.pre": ["smollm", "llama-bpe", "llama3", "llama-v3", "falcon3", "qwen2"],
        "tokenizer.ggml.add_bos_token": [False, True],
        "tokenizer.ggml.add_eos_token": [False],
        "tokenizer.ggml.remove_extra_whitespaces": [False],
    },
    read="""llama.block_count llama.context_length llama.embedding_length llama.feed_forward_length
        llama.attention.head_count llama.attention.head_count_kv llama.attention.key_length
        llama.attention.value_length llama.attention.layer_norm_rms_epsilon llama.rope.freq_base
        llama.rope.dimension_count llama.rope.scale_linear llama.rope.scaling.factor split.*
        tokenizer.ggml.tokens tokenizer.ggml.token_type tokenizer.ggml.merges
        tokenizer.ggml.*_token_id tokenizer.chat_template""",
    inert="""general.* llama.vocab_size llama.tensor_data_layout llama.rope.scaling.finetuned
        llama.rope.scaling.original_context_length tokenizer.ggml.scores tokenizer.chat_template?*
        tokenizer.ggml.add_space_prefix tokenizer.ggml.add_sep_token tokenizer.ggml.clean_spaces
        tokenizer.huggingface.json""",
    needed="general.architecture tokenizer.ggml.model",
)


def gguf_keys(family: str) -> Known:
    """Each family has Llama's keys, under its own name."""
    fixed = {key.replace("llama.", f"{family}."): values for key, values in _GGUF.fixed.items()}
    return Known(fixed, *(patterns.replace("llama.", f"{family}.") for patterns in _GGUF[1:]))


def require(what: str, value: object, supported: Sequence[object]) -> None:
    if value not in supported:
        known = " or ".join(map(repr, supported))
        raise Refusal(f"{what} is {value!r:.80}, but this runner supports only {known}")


class Settings(dict[str, Any]):
    """A file's keys, all of them known. One that is null counts as absent."""

    def __init__(self, file: str, stated: Mapping[str, Any], known: Known) -> None:
        super().__init__({key: value for key, value in stated.items() if value is not None})
        self.file = file
        for key, supported in known.fixed.items():
            if key in self or key in known.needed.split():
                require(f"{file}: {key}", self[key], supported)
        patterns = [*known.fixed, *known.read.split(), *known.inert.split()]
        for key in self:
            if not any(fnmatchcase(key, pattern) for pattern in patterns):
                raise Refusal(f"{file} states {key}, which this runner does not understand")

    def __missing__(self, key: str) -> Any:
        raise Refusal(f"{self.file} does not state {key}")

    def number(self, key: str, default: float | None = None, *, least: float = 1) -> float:
        value = self[key] if default is None else self.get(key, default)
        if type(value) not in (int, float) or not least <= value < math.inf:
            raise Refusal(f"{self.file}: {key} is {value!r:.80}, expected {least} or more")
        return float(value)

    def count(self, key: str, default: int | None = None) -> int:
        value = self[key] if default is None else self.get(key, default)
        if type(value) is not int or value < 1:
            raise Refusal(f"{self.file}: {key} is {value!r:.80}, expected a positive integer")
        return value
