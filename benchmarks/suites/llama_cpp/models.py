"""The GGUF files: a real model, and two with random weights and the layers of larger ones."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ... import CACHE
from ..decoder import inputs
from . import programs


class Shape(NamedTuple):
    layers: int
    width: int
    feed_forward: int
    heads: int
    kv_heads: int
    vocabulary: int
    experts: int = 0
    experts_used: int = 0


# Few layers keep a run short, and a small vocabulary keeps the output matrix in proportion. Even in
# four bits, each is several times the size of an L3 cache.
RANDOM = {
    "wide": Shape(4, 2048, 8192, 32, 8, 8192),
    "experts": Shape(2, 2048, 768, 16, 4, 4096, experts=32, experts_used=4),
}
MODELS = ("SmolLM2", *RANDOM)
TYPES = "Q4_K_M", "Q8_0", "Q4_0", "IQ4_XS", "F16"


def _tensors(shape: Shape) -> Iterator[tuple[str, tuple[int, ...]]]:
    width, kv_width = shape.width, shape.width // shape.heads * shape.kv_heads
    experts, suffix = ((shape.experts,), "_exps") if shape.experts else ((), "")
    yield from (("token_embd", (shape.vocabulary, width)), ("output", (shape.vocabulary, width)))
    yield "output_norm", (width,)
    layer = {
        "attn_norm": (width,),
        "attn_q": (width, width),
        "attn_k": (kv_width, width),
        "attn_v": (kv_width, width),
        "attn_output": (width, width),
        "ffn_norm": (width,),
        f"ffn_gate{suffix}": (*experts, shape.feed_forward, width),
        f"ffn_up{suffix}": (*experts, shape.feed_forward, width),
        f"ffn_down{suffix}": (*experts, width, shape.feed_forward),
    }
    if shape.experts:
        layer["ffn_gate_inp"] = shape.experts, width
    yield from ((f"blk.{i}.{name}", layer[name]) for i in range(shape.layers) for name in layer)


def write_random(path: Path, shape: Shape) -> None:
    """A Llama in F16, without a tokenizer. With experts it is a Mixtral."""
    import gguf

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(shape.layers)
    writer.add_context_length(8192)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.feed_forward)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_vocab_size(shape.vocabulary)
    writer.add_tokenizer_model("none")
    if shape.experts:
        writer.add_expert_count(shape.experts)
        writer.add_expert_used_count(shape.experts_used)

    random = np.random.default_rng(0)
    for name, lengths in _tensors(shape):
        if len(lengths) == 1:
            values = np.ones(lengths, np.float32)
        else:
            # Embeddings stay large beside what the layers add, so tokens spread over the experts.
            spread = 1 if name == "token_embd" else lengths[-1] ** -0.5
            values = random.standard_normal(lengths, np.float32) * np.float32(spread)
        is_f32 = len(lengths) == 1 or name.endswith("gate_inp")
        writer.add_tensor(f"{name}.weight", values if is_f32 else values.astype(np.float16))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def gguf_file(model: str, type: str) -> Path:
    """Made on first use. The quantized files are llama.cpp's own work."""
    if (model, type) == ("SmolLM2", "F16"):
        return inputs.gguf_file("f16")
    path = CACHE / f"{model}-{type}.gguf"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".tmp")
        if type == "F16":
            write_random(unfinished, RANDOM[model])
        else:
            programs.run("llama-quantize", gguf_file(model, "F16"), unfinished, type)
        unfinished.replace(path)
    return path
