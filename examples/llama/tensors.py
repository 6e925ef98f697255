"""The tensors that the runner understands, by their names in GGUF. It refuses any other."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

import infiniop

from .settings import Refusal, require

Array: TypeAlias = NDArray[Any]
Weights: TypeAlias = Array | infiniop.QuantizedArray

_FLOATS = "F64", "F32", "F16", "BF16"
_QUANTIZED = (
    *("Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "IQ4_NL", "IQ4_XS", "MXFP4"),
    *("Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K"),
)


class Stored(NamedTuple):
    """A tensor, as its file's header describes it."""

    name: str
    type: str
    shape: tuple[int, ...]
    read: Callable[[], Weights]


@dataclass
class Sizes:
    layers: int
    heads: int
    kv_heads: int
    head_width: int
    hidden: int
    mlp: int
    vocabulary: int
    context: int
    qkv_bias: bool  # as Qwen2 has
    qk_norms: bool  # as Qwen3 has

    def shapes(self, tied: bool) -> Iterator[tuple[str, tuple[int, ...]]]:
        """Of every tensor. Lazy, since the count of layers is not to be trusted yet."""
        q, kv, hidden = self.heads * self.head_width, self.kv_heads * self.head_width, self.hidden
        yield "token_embd.weight", (self.vocabulary, hidden)
        yield "output_norm.weight", (hidden,)
        if not tied:
            yield "output.weight", (self.vocabulary, hidden)
        layer = {
            "attn_norm": (hidden,),
            "attn_q": (q, hidden),
            "attn_k": (kv, hidden),
            "attn_v": (kv, hidden),
            "attn_output": (hidden, q),
            "ffn_norm": (hidden,),
            "ffn_gate": (self.mlp, hidden),
            "ffn_up": (self.mlp, hidden),
            "ffn_down": (hidden, self.mlp),
        }
        if self.qk_norms:
            layer |= dict.fromkeys(["attn_q_norm", "attn_k_norm"], (self.head_width,))
        biased = ["attn_q", "attn_k", "attn_v"] if self.qkv_bias else []
        for index in range(self.layers):
            yield from ((f"blk.{index}.{name}.weight", shape) for name, shape in layer.items())
            yield from ((f"blk.{index}.{name}.bias", layer[name][:1]) for name in biased)


def by_name(tensors: Iterable[Stored]) -> dict[str, Stored]:
    named: dict[str, Stored] = {}
    for tensor in tensors:
        if named.setdefault(tensor.name, tensor) is not tensor:
            raise Refusal(f"two of the model's files hold {tensor.name}")
    return named


def take(stored: dict[str, Stored], name: str, shape: tuple[int, ...]) -> Stored:
    if (tensor := stored.pop(name, None)) is None:
        raise Refusal(f"the model has no tensor {name}")
    require(f"the type of {name}", tensor.type, _FLOATS + _QUANTIZED)
    if tensor.shape != shape:
        raise Refusal(f"{name} has the shape {tensor.shape}, but the model's sizes give {shape}")
    return tensor


def take_all(
    stored: dict[str, Stored], sizes: Sizes, may_tie: bool, spelt: Callable[[str], str] = str
) -> dict[str, Stored]:
    """The tensors must be just those that the sizes call for, which proves the sizes too."""
    if sizes.heads % sizes.kv_heads or sizes.head_width % 2:
        heads = f"{sizes.heads} heads and {sizes.kv_heads} KV heads, of width {sizes.head_width}"
        raise Refusal(f"the model states {heads}; expected whole groups and an even width")
    tied = may_tie and spelt("output.weight") not in stored
    tensors = {name: take(stored, spelt(name), shape) for name, shape in sizes.shapes(tied)}
    if stored:
        raise Refusal(f"the model has the tensor {min(stored)}, which this runner does not use")
    return tensors
