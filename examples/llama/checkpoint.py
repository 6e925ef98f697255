"""A model as it is stored: a Hugging Face folder or name, or a GGUF file."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

import infiniop

from .text import Refusal, Text

Array: TypeAlias = NDArray[Any]
Weights: TypeAlias = Array | infiniop.QuantizedArray

# Tensors go by their names in GGUF. These are the parts that transformers spells otherwise.
_SAFETENSORS_NAMES = {
    "token_embd": "model.embed_tokens",
    "output_norm": "model.norm",
    "output": "lm_head",
    "blk": "model.layers",
    "attn_norm": "input_layernorm",
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "attn_output": "self_attn.o_proj",
    "ffn_norm": "post_attention_layernorm",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
}


@dataclass
class Checkpoint:
    layers: int
    heads: int
    kv_heads: int
    context: int
    eps: float
    rope_rates: list[float]  # RoPE's inverse frequencies: radians a position, for each pair
    rope_layout: Literal["gpt_j", "gpt_neox"]
    find: Callable[[str], Weights | None]  # None for an output that is tied to the embeddings
    text: Text

    def __post_init__(self) -> None:
        for name in "layers", "heads", "kv_heads", "context":
            count = getattr(self, name)
            if not (isinstance(count, int) and count > 0):
                raise ValueError(f"{name} is {count!r}, expected a positive integer")

    def __getitem__(self, name: str) -> Weights:
        if (tensor := self.find(name)) is None:
            raise Refusal(f"the model has no tensor {name}")
        return tensor


def load(model: str) -> Checkpoint:
    path = Path(model)
    try:
        if path.is_file():
            return _from_gguf(path)
        return _from_folder(path if path.is_dir() else _download(model))
    except KeyError as error:
        raise Refusal(f"{model} does not state {error}") from error
    except (OSError, ValueError, IndexError, TypeError, AttributeError, ArithmeticError) as error:
        raise Refusal(f"cannot read {model}: {error}") from error


def _download(name: str) -> Path:
    import huggingface_hub

    missing = f"{name} is neither a file, a folder nor a model that can be downloaded"
    if name.endswith(".gguf") or name.startswith((".", "/", "~")):
        raise Refusal(missing)
    try:
        patterns = ["*.json", "*.jinja", "model*.safetensors"]
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=patterns))
    except Exception as error:  # The hub's client has many kinds.
        raise Refusal(f"{missing} ({type(error).__name__})") from error


def _require(what: str, value: object, *supported: object) -> None:
    if value not in supported:
        known = " or ".join(map(repr, supported))
        raise Refusal(f"the model's {what} is {value!r}, but this runner supports only {known}")


def _rates(base: float, width: int) -> list[float]:
    return [base ** (-i / width) for i in range(0, width, 2)]


def _llama3_rate(rate: float, rope: dict[str, Any]) -> float:
    """Llama 3.1's RoPE scaling: it slows the pairs that turn few times in the original context."""
    turns = rope["original_max_position_embeddings"] * rate / math.tau
    kept = (turns - rope["low_freq_factor"]) / (rope["high_freq_factor"] - rope["low_freq_factor"])
    kept = min(max(kept, 0), 1)
    return float(rate * (kept + (1 - kept) / rope["factor"]))


def _from_folder(folder: Path) -> Checkpoint:
    import safetensors

    config = json.loads((folder / "config.json").read_text())
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    scaling = rope.get("rope_type", rope.get("type", "default"))
    _require("architecture", config.get("model_type"), "llama")
    _require("activation", config.get("hidden_act", "silu"), "silu")
    _require("bias setting", bool(config.get("attention_bias") or config.get("mlp_bias")), False)
    _require("RoPE scaling", scaling, "default", "llama3")
    heads = config["num_attention_heads"]
    width = config.get("head_dim") or config["hidden_size"] // heads
    rates = _rates(rope.get("rope_theta") or config.get("rope_theta", 10000), width)

    try:
        files = [safetensors.safe_open(f, "numpy") for f in sorted(folder.glob("*.safetensors"))]
    except safetensors.SafetensorError as error:
        raise ValueError(error) from error
    holders = {name: file for file in files for name in file.keys()}  # noqa: SIM118

    def find(name: str) -> Weights | None:
        name = ".".join(_SAFETENSORS_NAMES.get(part, part) for part in name.split("."))
        if name == "lm_head.weight" and config.get("tie_word_embeddings"):
            return None
        if name not in holders:
            raise Refusal(f"{folder} has no *.safetensors file that holds {name}")
        return np.asarray(holders[name].get_tensor(name))

    return Checkpoint(
        layers=config["num_hidden_layers"],
        heads=heads,
        kv_heads=config.get("num_key_value_heads") or heads,
        context=config["max_position_embeddings"],
        eps=config["rms_norm_eps"],
        rope_rates=[_llama3_rate(rate, rope) for rate in rates] if scaling == "llama3" else rates,
        rope_layout="gpt_neox",
        find=find,
        text=Text.from_folder(folder, config),
    )


def _from_gguf(path: Path) -> Checkpoint:
    import gguf

    reader = gguf.GGUFReader(path)
    fields = {name: field.contents() for name, field in reader.fields.items()}
    tensors = {tensor.name: tensor for tensor in reader.tensors}
    _require("architecture", fields.get("general.architecture"), "llama")
    _require("number of experts", fields.get("llama.expert_count", 0), 0)
    _require("count of bias tensors", sum(name.endswith(".bias") for name in tensors), 0)
    _require("RoPE scaling", fields.get("llama.rope.scaling.type", "none"), "none")
    heads = fields["llama.attention.head_count"]
    width = fields.get("llama.attention.key_length") or fields["llama.embedding_length"] // heads
    _require("RoPE width", fields.get("llama.rope.dimension_count", width), width)
    rates = _rates(fields.get("llama.rope.freq_base", 10000), width)
    if factors := tensors.get("rope_freqs.weight"):
        rates = [rate / float(factor) for rate, factor in zip(rates, factors.data, strict=True)]

    def find(name: str) -> Weights | None:
        if (tensor := tensors.get(name)) is None:
            return None
        if tensor.tensor_type.name == "BF16":
            return np.asarray(tensor.data.view(ml_dtypes.bfloat16))
        if tensor.data.dtype != np.uint8:
            return np.asarray(tensor.data)
        return infiniop.QuantizedArray.from_gguf(tensor)

    return Checkpoint(
        layers=fields["llama.block_count"],
        heads=heads,
        kv_heads=fields.get("llama.attention.head_count_kv", heads),
        context=fields["llama.context_length"],
        eps=fields["llama.attention.layer_norm_rms_epsilon"],
        rope_rates=rates,
        rope_layout="gpt_j",  # GGUF stores q and k with each pair's rows side by side
        find=find,
        text=Text.from_gguf(fields),
    )
