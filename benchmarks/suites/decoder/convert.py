"""Writes a Hugging Face Llama or Qwen folder with SmolLM's kind of tokenizer as a GGUF file."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401 (teaches NumPy, and so safetensors, the name bfloat16)
import numpy as np
import safetensors.numpy


def _add_shape(writer: Any, config: dict[str, Any]) -> None:
    width = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_key_length(width)
    writer.add_value_length(width)
    writer.add_rope_dimension_count(width)
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _add_tokenizer(writer: Any, folder: Path, config: dict[str, Any]) -> None:
    tokenizer, settings = (
        json.loads((folder / f"{name}.json").read_bytes())
        for name in ("tokenizer", "tokenizer_config")
    )
    special = {added["content"]: added["id"] for added in tokenizer["added_tokens"]}
    ids = tokenizer["model"]["vocab"] | special
    tokens = sorted(ids, key=ids.get)
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens]
    )
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(settings["chat_template"])


def _pairs_side_by_side(matrix: Any, heads: int) -> Any:
    """RoPE pairs a head's rows i and i + width / 2 in transformers, but 2i and 2i + 1 here."""
    return matrix.reshape(heads, 2, -1, matrix.shape[1]).swapaxes(1, 2).reshape(matrix.shape)


def write_gguf(
    folder: Path, path: Path, type_of: Callable[[str], str], rope_divisors: Sequence[float] = ()
) -> None:
    """`type_of` gives a matrix's type, such as "F16", from its name in the folder; vectors are F32.
    GGUF states RoPE scaling as a divisor for each pair's rate, which the caller works out."""
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(path, config["model_type"])
    _add_shape(writer, config)
    _add_tokenizer(writer, folder, config)
    if len(rope_divisors):
        writer.add_tensor("rope_freqs.weight", np.array(rope_divisors, np.float32))

    family = gguf.MODEL_ARCH[config["model_type"].upper()]
    names = gguf.get_tensor_name_map(family, config["num_hidden_layers"])
    turned = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, tensor in safetensors.numpy.load_file(folder / "model.safetensors").items():
        if family == gguf.MODEL_ARCH.LLAMA and (heads := turned.get(name.split(".")[-2])):
            tensor = _pairs_side_by_side(tensor, heads)
        type = gguf.GGMLQuantizationType[type_of(name) if tensor.ndim == 2 else "F32"]
        data = gguf.quantize(tensor.astype(np.float32), type)
        stored = names.get_name(name, try_suffixes=[".weight", ".bias"])
        writer.add_tensor(stored, data, raw_dtype=type)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
