"""The decoder, over a paged KV cache that several sequences share."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

import infiniop

from .checkpoint import Checkpoint
from .settings import Refusal
from .tensors import Array, Weights
from .weights import Linear, converted

# A longer prompt is prefilled in chunks, which bounds the activations' memory.
CHUNK = 512
PAGE = 32  # tokens in a block of the cache


@dataclass
class Sequence:
    """What the cache holds of one text."""

    length: int = 0
    blocks: list[int] = field(default_factory=list)


class Batch(NamedTuple):
    """The integers of a forward pass, in which each sequence has equally many new tokens."""

    tokens: Array
    positions: Array
    slots: Array  # where each token's key and value go
    tables: Array
    lengths: Array


class Layer:
    def __init__(
        self,
        checkpoint: Checkpoint,
        index: int,
        type: str | None,
        kv_cache: Array,
        handle: infiniop.Handle,
    ) -> None:
        def tensors(*names: str, kind: str = "weight") -> list[Weights]:
            return [checkpoint[f"blk.{index}.{name}.{kind}"] for name in names]

        def vectors(*names: str, kind: str = "weight") -> list[Array]:
            return [np.asarray(converted(w, "f32")) for w in tensors(*names, kind=kind)]

        qkv, sizes = ("attn_q", "attn_k", "attn_v"), checkpoint.sizes
        self.attention_norm, self.mlp_norm = vectors("attn_norm", "ffn_norm")
        self.qkv = Linear(tensors(*qkv), type, handle)
        self.qkv_bias = np.concatenate(vectors(*qkv, kind="bias")) if sizes.qkv_bias else None
        self.qk_norms = vectors("attn_q_norm", "attn_k_norm") if sizes.qk_norms else []
        self.attention_output = Linear(tensors("attn_output"), type, handle)
        self.gate_up = Linear(tensors("ffn_gate", "ffn_up"), type, handle)
        self.down = Linear(tensors("ffn_down"), type, handle)
        self.k_cache, self.v_cache = kv_cache
        self.window = checkpoint.windows[index]


class Llama:
    """For up to `sequences` at once, of up to `context` tokens each. `type` converts the matrices;
    None leaves them."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        context: int,
        type: str | None = None,
        threads: int | None = None,
        sequences: int = 1,
    ) -> None:
        self.handle = handle = infiniop.Handle(threads=threads)
        self.checkpoint, self.context, self.sequences = checkpoint, context, sequences

        self._embeddings = checkpoint["token_embd.weight"]
        tied = "output.weight" not in checkpoint.tensors
        output = self._embeddings if tied else checkpoint["output.weight"]
        # The logits suffer most from rounding, so their matrix keeps at least eight bits.
        output_type = "q8_0" if type and type.startswith("q") else type
        self._output = Linear([output], output_type, handle)
        self._output_norm = converted(checkpoint["output_norm.weight"], "f32")

        # A block takes memory once it is written, and the one that was freed last is used first.
        sizes, self._most_blocks = checkpoint.sizes, -(-context // PAGE)
        self._free = list(reversed(range(sequences * self._most_blocks)))
        shape = sizes.layers, 2, len(self._free), sizes.kv_heads, PAGE, sizes.head_width
        caches = np.zeros(shape, np.float32 if type == "f32" else np.float16)
        self._layers = [Layer(checkpoint, i, type, cache, handle) for i, cache in enumerate(caches)]

        rates = np.array(checkpoint.rope_rates, np.float32)
        angles = infiniop.mul(infiniop.arange(0, context)[:, None], rates)
        self._sin, self._cos = infiniop.sin(angles), infiniop.cos(angles)
        self._steps: dict[int, tuple[infiniop.Graph, Batch, Array]] = {}

    def prefill(self, sequence: Sequence, tokens: list[int], *, every: bool = False) -> Array:
        """Appends tokens. Returns the logits after the last one or, with `every`, after each."""
        self._require_room(sequence, len(tokens))
        logits = []
        for start in range(0, len(tokens), CHUNK):
            chunk = tokens[start : start + CHUNK]
            batch = self._empty_batch(1, len(chunk))
            self._append(batch, [sequence], chunk)
            logits.append(self._forward(batch, len(chunk) if every else 1))
        return np.concatenate(logits) if every else logits[-1][0]

    def decode(self, sequences: list[Sequence], tokens: list[int]) -> Array:
        """Appends a token to each sequence. The next call may overwrite their logits."""
        for sequence in sequences:
            self._require_room(sequence, 1)
        # A step's hundreds of calls are checked once for each count, and replayed without Python.
        if (count := len(sequences)) not in self._steps:
            batch = self._empty_batch(count, count)
            with infiniop.capture() as graph:
                self._steps[count] = graph, batch, self._forward(batch, count)
        graph, batch, logits = self._steps[count]
        self._append(batch, sequences, tokens)
        graph.run()
        return logits

    def release(self, sequence: Sequence) -> None:
        self._free += reversed(sequence.blocks)
        sequence.length, sequence.blocks = 0, []

    def _require_room(self, sequence: Sequence, count: int) -> None:
        room = self.context - sequence.length
        if not 0 < count <= room:
            raise Refusal(f"there are {count} tokens, but the context has room for 1 to {room}")

    def _empty_batch(self, sequences: int, tokens: int) -> Batch:
        shapes = tokens, tokens, tokens, (sequences, self._most_blocks), sequences
        return Batch(*(np.zeros(shape, np.int64) for shape in shapes))

    def _append(self, batch: Batch, sequences: list[Sequence], tokens: list[int]) -> None:
        """Gives each sequence its share of the tokens, with blocks for them, and fills `batch`."""
        count = len(tokens) // len(sequences)
        for row, sequence in enumerate(sequences):
            sequence.length += count
            while len(sequence.blocks) * PAGE < sequence.length:
                sequence.blocks.append(self._free.pop())
            batch.tables[row, : len(sequence.blocks)] = sequence.blocks
            batch.lengths[row] = sequence.length
        positions = batch.lengths[:, None] + np.arange(-count, 0)
        slots = np.take_along_axis(batch.tables, positions // PAGE, 1) * PAGE + positions % PAGE
        batch.tokens[:], batch.positions[:], batch.slots[:] = tokens, positions.flat, slots.flat

    def _forward(self, batch: Batch, wanted: int) -> Array:
        """The logits of the last `wanted` tokens."""
        model, handle, first = self.checkpoint, self.handle, self._layers[0]
        count, eps = len(batch.tokens), model.eps
        heads, kv_heads, width = model.sizes.heads, model.sizes.kv_heads, model.sizes.head_width
        decodes = count == len(batch.lengths)
        pages = batch.tables, batch.lengths, None if decodes else np.array([0, count])
        rotation = batch.positions, self._sin, self._cos, model.rope_layout

        def buffer(columns: int) -> Array:
            return np.empty((count, columns), np.float32)

        residual, x = buffer(first.down.rows), buffer(first.down.rows)
        qkv, attended = buffer(first.qkv.rows), buffer(heads * width)
        hidden = buffer(first.gate_up.rows)
        by_head = qkv.reshape(count, -1, width)
        q_and_k = by_head[:, : heads + kv_heads]
        q, k, v = np.split(by_head, [heads, heads + kv_heads], axis=1)
        gate, up = np.split(hidden, 2, axis=1)
        attended_heads = attended.reshape(count, heads, width)

        infiniop.embedding(batch.tokens, self._embeddings, out=residual, handle=handle)
        infiniop.rms_norm(residual, eps, first.attention_norm, out=x, handle=handle)
        next_norms = [layer.attention_norm for layer in self._layers[1:]] + [self._output_norm]
        for layer, next_norm in zip(self._layers, next_norms, strict=True):
            layer.qkv(x, qkv, decodes)
            if layer.qkv_bias is not None:
                infiniop.add(qkv, layer.qkv_bias, out=qkv, handle=handle)
            for part, weight in zip((q, k), layer.qk_norms, strict=False):
                infiniop.rms_norm(part, eps, weight, out=part, handle=handle)
            infiniop.rope(q_and_k, *rotation, out=q_and_k, handle=handle)
            caches = layer.k_cache, layer.v_cache
            infiniop.paged_caching(*caches, k, v, batch.slots, handle=handle)
            infiniop.paged_attention(
                q, *caches, *pages, window=layer.window, out=attended_heads, handle=handle
            )
            if layer is self._layers[-1]:  # No later layer needs the other tokens.
                x, residual, attended, hidden, gate, up = (
                    a[-wanted:] for a in (x, residual, attended, hidden, gate, up)
                )
            layer.attention_output(attended, x, decodes)
            infiniop.add_rms_norm(
                x, residual, eps, layer.mlp_norm, out=(x, residual), handle=handle
            )
            layer.gate_up(x, hidden, decodes)
            infiniop.swiglu(up, gate, out=gate, handle=handle)
            layer.down(gate, x, decodes)
            infiniop.add_rms_norm(x, residual, eps, next_norm, out=(x, residual), handle=handle)

        logits = np.empty((wanted, self._output.rows), np.float32)
        self._output(x, logits, decodes)
        return logits
