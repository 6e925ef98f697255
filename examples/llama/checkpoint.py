"""A model as it is stored: a Hugging Face folder or name, or a GGUF file."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import gguf
import huggingface_hub
import ml_dtypes
import numpy as np
import safetensors
import transformers

import infiniop

from .settings import CONFIG, FAMILY_KEYS, GENERATION, ROPE, Refusal, Settings, gguf_keys, require
from .tensors import Sizes, Stored, Weights, by_name, take, take_all
from .text import Text
from .vocabulary import read_text

_LONGEST_LIST = 1 << 20  # in a GGUF file's keys. Llama 3 has some 280,000 merges.

# What transformers assumes of a config that lacks these, where that is not as for Llama.
_FAMILY_SIZES = {
    "mistral": {"num_key_value_heads": 8},
    "qwen2": {"num_key_value_heads": 32},
    "qwen3": {"num_key_value_heads": 32, "head_dim": 128},
}
# The parts of tensors' names that transformers spells otherwise than GGUF.
_SAFETENSORS_NAMES = {
    "token_embd": "model.embed_tokens",
    "output_norm": "model.norm",
    "output": "lm_head",
    "blk": "model.layers",
    "attn_norm": "input_layernorm",
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "attn_q_norm": "self_attn.q_norm",
    "attn_k_norm": "self_attn.k_norm",
    "attn_output": "self_attn.o_proj",
    "ffn_norm": "post_attention_layernorm",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
}


@dataclass
class Checkpoint:
    sizes: Sizes
    tensors: dict[str, Stored]  # without an output, if that is tied to the embeddings
    eps: float
    rope_rates: list[float]  # RoPE's inverse frequencies: radians a position, for each pair
    rope_layout: Literal["gpt_j", "gpt_neox"]
    windows: list[int | None]  # for each layer, how many keys a token sees, unless all
    text: Text

    def __getitem__(self, name: str) -> Weights:
        return self.tensors[name].read()


def load(model: str) -> Checkpoint:
    """Checks all that the files state, and reads no weights."""
    try:
        return _from_gguf(Path(model)) if Path(model).is_file() else _from_folder(model)
    except Refusal:
        raise
    except Exception as error:  # The readers raise many kinds, tokenizers even this one.
        raise Refusal(f"cannot read {model}: {error} ({type(error).__name__})") from error


def _rates(base: float, width: int) -> list[float]:
    return [base ** (-i / width) for i in range(0, width, 2)]


def _folder_rates(config: Settings, rope: Settings, sizes: Sizes) -> list[float]:
    """Where a value is stated twice, this takes the one that transformers takes."""
    base = rope.number("rope_theta", config.get("rope_theta", 10000))
    rates = _rates(base, sizes.head_width)
    if rope["rope_type"] == "default":
        return rates
    factor = rope.number("factor")
    if rope["rope_type"] == "linear":
        return [rate / factor for rate in rates]
    # Llama 3.1 slows the pairs that turn few times in the original context.
    key = "original_max_position_embeddings"
    original = config.number(key, rope.get(key, sizes.context))
    low = rope.number("low_freq_factor", least=0)
    high = rope.number("high_freq_factor", least=low)
    kept = (min(max((original * rate / math.tau - low) / (high - low), 0), 1) for rate in rates)
    return [rate * (part + (1 - part) / factor) for rate, part in zip(rates, kept, strict=True)]


def _windows(config: Settings, nulls: set[str], layers: int) -> list[int | None]:
    """`nulls` are the keys that are null, which for the window is not the same as absent."""
    family = config["model_type"]
    slides = family == "mistral" or (family != "llama" and config.get("use_sliding_window"))
    slides = slides and "sliding_window" not in nulls
    window = config.count("sliding_window", 4096) if slides else None
    first = 0 if family == "mistral" else config.number("max_window_layers", 28, least=0)
    kinds = {"full_attention": None} | ({"sliding_attention": window} if window else {})
    if (stated := config.get("layer_types")) is None:
        return [window if layer >= first else None for layer in range(layers)]
    require(f"{config.file}: the length of layer_types", len(stated), [layers])
    for kind in stated:
        require(f"{config.file}: an entry of layer_types", kind, list(kinds))
    return [kinds[kind] for kind in stated]


def _folder(model: str, patterns: list[str]) -> Path:
    """The model's folder. For a name on the hub, it downloads the files that match."""
    if Path(model).is_dir():
        return Path(model)
    missing = f"{model} is neither a file, a folder nor a model that can be downloaded"
    if model.endswith(".gguf") or model.startswith((".", "/", "~")):
        raise Refusal(missing)
    try:
        return Path(huggingface_hub.snapshot_download(model, allow_patterns=patterns))
    except Exception as error:  # The hub's client has many kinds.
        raise Refusal(f"{missing} ({type(error).__name__})") from error


def _json(file: Path) -> Any:
    try:
        return json.loads(file.read_bytes())
    except ValueError as error:
        raise Refusal(f"cannot read {file}: {error}") from error


def _safetensors(model: str, chosen: str | None) -> Iterator[Stored]:
    """From the files that transformers reads: the chosen one, the whole one, or else an index's."""
    names = [chosen] if chosen else ["model.safetensors", "model.safetensors.index.json"]
    folder = _folder(model, names)
    if not (found := [name for name in names if (folder / name).exists()]):
        raise Refusal(f"{model} has no {' or '.join(names)}")
    files = found[:1]
    if files[0].endswith(".json"):
        files = sorted(set(_json(folder / files[0])["weight_map"].values()))
        folder = _folder(model, files)
    for file in (safetensors.safe_open(folder / name, "numpy") for name in files):
        for name in file.keys():  # noqa: SIM118
            if not name.endswith(".rotary_emb.inv_freq"):  # transformers works these out anew.
                header, read = file.get_slice(name), partial(file.get_tensor, name)
                yield Stored(name, header.get_dtype(), tuple(header.get_shape()), read)


def _from_folder(model: str) -> Checkpoint:
    folder = _folder(model, ["*.json", "*.jinja"])
    keys = _json(folder / "config.json")
    family = str(keys.get("model_type"))
    keys = _FAMILY_SIZES.get(family, {}) | keys
    known = CONFIG._replace(read=f"{CONFIG.read} {FAMILY_KEYS.get(family, '')}")
    config = generation = Settings("config.json", keys, known)
    stated = config.get("rope_scaling") or config.get("rope_parameters", {})
    rope = Settings(config.file, {"rope_type": stated.get("type", "default"), **stated}, ROPE)
    if (file := folder / "generation_config.json").exists():
        generation = Settings(file.name, _json(file), GENERATION)
    if (folder / "adapter_config.json").exists():
        raise Refusal(f"{model} has an adapter_config.json, but this runner applies no adapter")
    if not (folder / "tokenizer.json").exists():  # transformers might make an empty tokenizer.
        raise Refusal(f"{model} has no tokenizer.json")

    def spelt(name: str) -> str:
        return ".".join(_SAFETENSORS_NAMES.get(part, part) for part in name.split("."))

    heads, hidden = config.count("num_attention_heads"), config.count("hidden_size")
    sizes = Sizes(
        layers=config.count("num_hidden_layers"),
        heads=heads,
        kv_heads=config.count("num_key_value_heads", heads),
        head_width=config.count("head_dim", hidden // heads),
        hidden=hidden,
        mlp=config.count("intermediate_size"),
        vocabulary=config.count("vocab_size"),
        context=config.count("max_position_embeddings"),
        qkv_bias=family == "qwen2",
        qk_norms=family == "qwen3",
    )
    stored = by_name(_safetensors(model, config.get("transformers_weights")))
    tensors = take_all(stored, sizes, config.get("tie_word_embeddings", False), spelt)
    eps, rates = config.number("rms_norm_eps", least=0), _folder_rates(config, rope, sizes)
    stops = generation.get("eos_token_id", [])
    stops = stops if isinstance(stops, list) else [stops]
    if any(type(stop) is not int for stop in stops):
        raise Refusal(f"{generation.file}: eos_token_id is {stops}, expected integers")
    # Only what picks the tokenizer's class: a config refuses some sizes that run well.
    hints = transformers.CONFIG_MAPPING[family](
        name_or_path=model, tokenizer_class=config.get("tokenizer_class")
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        folder, config=hints, trust_remote_code=False
    )
    windows = _windows(config, keys.keys() - config.keys(), sizes.layers)
    return Checkpoint(sizes, tensors, eps, rates, "gpt_neox", windows, Text(tokenizer, set(stops)))


class _Reader(gguf.GGUFReader):  # type: ignore[misc]
    """The package believes a list's length, and would fill memory reading past the file's end."""

    def _get_field_parts(self, offset: int, type: int) -> Any:
        if self.byte_order == "S":
            raise ValueError("it is big-endian")
        if type == gguf.GGUFValueType.ARRAY:
            length = int(self._get(offset + 4, np.uint64)[0])
            if length > min(_LONGEST_LIST, len(self.data) - offset):
                raise ValueError(f"the list at byte {offset} claims {length} entries")
        return super()._get_field_parts(offset, type)


def _gguf_weights(tensor: Any) -> Weights:
    if tensor.tensor_type.name == "BF16":
        return np.asarray(tensor.data.view(ml_dtypes.bfloat16))
    if tensor.data.dtype != np.uint8:
        return np.asarray(tensor.data)
    return infiniop.QuantizedArray.from_gguf(tensor)


def _gguf_parts(path: Path) -> list[Any]:
    """Readers for the file and, if the model is split, for the other parts."""
    readers = [_Reader(path)]
    count = field.contents() if (field := readers[0].get_field("split.count")) else 1
    for number in range(1, count):
        stem = path.name.removesuffix(suffix := f"-00001-of-{count:05}.gguf")
        if stem == path.name:
            raise Refusal(f"{path} is one of {count} parts; give the one named *{suffix}")
        part = path.with_name(f"{stem}-{number + 1:05}-of-{count:05}.gguf")
        readers.append(_Reader(part))
        require(f"{part.name}: split.no", readers[-1].fields["split.no"].contents(), [number])
    return readers


def _from_gguf(path: Path) -> Checkpoint:
    parts = _gguf_parts(path)
    family = str(field.contents()) if (field := parts[0].get_field("general.architecture")) else ""
    # llama.cpp reads no other key. Tools keep their notes under names of their own.
    prefixes = "general.", f"{family}.", "split.", "tokenizer."
    stated = {k: f.contents() for k, f in parts[0].fields.items() if k.startswith(prefixes)}
    fields = Settings(path.name, stated, gguf_keys(family))
    stored = by_name(
        Stored(t.name, t.tensor_type.name, tuple(t.shape.tolist()[::-1]), partial(_gguf_weights, t))
        for part in parts
        for t in part.tensors
    )
    if len(parts) > 1:  # A lost output matrix would pass for a tied one.
        require("split.tensors.count", fields["split.tensors.count"], [len(stored)])
    heads, hidden = map(
        fields.count, (f"{family}.attention.head_count", f"{family}.embedding_length")
    )
    width = fields.count(f"{family}.attention.key_length", hidden // heads)
    sizes = Sizes(
        layers=fields.count(f"{family}.block_count"),
        heads=heads,
        kv_heads=fields.count(f"{family}.attention.head_count_kv", heads),
        head_width=width,
        hidden=hidden,
        mlp=fields.count(f"{family}.feed_forward_length"),
        vocabulary=len(fields["tokenizer.ggml.tokens"]),
        context=fields.count(f"{family}.context_length"),
        qkv_bias=family == "qwen2",
        qk_norms=family == "qwen3",
    )
    name = "rope_freqs.weight"
    divisors = take(stored, name, (width // 2,)) if name in stored else None
    tensors = take_all(stored, sizes, may_tie=True)
    for key in f"{family}.attention.value_length", f"{family}.rope.dimension_count":
        require(key, fields.get(key, width), [width])

    rates = _rates(fields.number(f"{family}.rope.freq_base", 10000), width)
    if divisors:
        require(f"the type of {name}", divisors.type, ["F32"])
        values = np.asarray(divisors.read()).tolist()
        if not all(value > 0 for value in values):
            raise Refusal(f"{name} holds a value that is not positive")
        rates = [rate / value for rate, value in zip(rates, values, strict=True)]
    key = f"{family}.rope.scaling.factor"
    key = key if key in fields else f"{family}.rope.scale_linear"
    if fields.get(f"{family}.rope.scaling.type") != "none" and fields.get(key):  # 0 is no scaling.
        rates = [rate / fields.number(key) for rate in rates]
    eps = fields.number(f"{family}.attention.layer_norm_rms_epsilon", least=0)
    # GGUF stores Llama's q and k with each pair's rows side by side.
    layout: Literal["gpt_j", "gpt_neox"] = "gpt_j" if family == "llama" else "gpt_neox"
    return Checkpoint(sizes, tensors, eps, rates, layout, [None] * sizes.layers, read_text(fields))
