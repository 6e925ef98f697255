"""The decoder."""

from collections.abc import Sequence

import numpy as np

import infiniop

from .checkpoint import Checkpoint
from .settings import Refusal
from .tensors import Array, Weights
from .weights import Linear, converted

# A longer prompt is prefilled in chunks, which bounds the activations' memory.
BATCH = 512


class Layer:
    def __init__(
        self,
        checkpoint: Checkpoint,
        index: int,
        type: str | None,
        kv_cache: Array,
        handle: infiniop.Handle,
    ) -> None:
        def tensors(*names: str) -> list[Weights]:
            return [checkpoint[f"blk.{index}.{name}.weight"] for name in names]

        self.attention_norm, self.mlp_norm = (
            converted(w, "f32") for w in tensors("attn_norm", "ffn_norm")
        )
        self.qkv = Linear(tensors("attn_q", "attn_k", "attn_v"), type, handle)
        self.attention_output = Linear(tensors("attn_output"), type, handle)
        self.gate_up = Linear(tensors("ffn_gate", "ffn_up"), type, handle)
        self.down = Linear(tensors("ffn_down"), type, handle)
        self.k_cache, self.v_cache = kv_cache


class Llama:
    """One sequence of up to `context` tokens. `type` converts the matrices; None leaves them."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        context: int,
        type: str | None = None,
        threads: int | None = None,
    ) -> None:
        handle = infiniop.Handle(threads=threads)
        self.checkpoint, self.context, self._handle = checkpoint, context, handle
        self.position = 0

        self._embeddings = checkpoint["token_embd.weight"]
        tied = "output.weight" not in checkpoint.tensors
        output = self._embeddings if tied else checkpoint["output.weight"]
        # The logits suffer most from rounding, so their matrix keeps at least eight bits.
        output_type = "q8_0" if type and type.startswith("q") else type
        self._output = Linear([output], output_type, handle)
        self._output_norm = converted(checkpoint["output_norm.weight"], "f32")

        sizes = checkpoint.sizes
        shape = sizes.layers, 2, sizes.kv_heads, context, sizes.head_width
        caches = np.zeros(shape, np.float32 if type == "f32" else np.float16)
        self._layers = [Layer(checkpoint, i, type, cache, handle) for i, cache in enumerate(caches)]

        rates = np.array(checkpoint.rope_rates, np.float32)
        angles = infiniop.mul(infiniop.arange(0, context)[:, None], rates)
        self._tables = infiniop.sin(angles), infiniop.cos(angles)

        # A decode step's hundreds of calls are checked here, once, and replayed without Python.
        self._token, self._position = np.zeros(1, np.int64), np.zeros(1, np.int64)
        with infiniop.capture() as self._decode:
            self._logits = self._forward(self._token, self._position, 1)

    def feed(self, tokens: Sequence[int], *, every: bool = False) -> Array:
        """Appends tokens. Returns the logits after the last one or, with `every`, after each."""
        if not 0 < len(tokens) <= self.context - self.position:
            room = self.context - self.position
            raise Refusal(
                f"there are {len(tokens)} tokens, but the context has room for 1 to {room}"
            )
        if len(tokens) == 1 and not every:
            self._token[0], self._position[0] = tokens[0], self.position
            self._decode.run()
            self.position += 1
            return self._logits.flatten()  # a copy
        logits = []
        for start in range(0, len(tokens), BATCH):
            chunk = np.array(tokens[start : start + BATCH])
            positions = np.arange(self.position, self.position + len(chunk))
            logits.append(self._forward(chunk, positions, len(chunk) if every else 1))
            self.position += len(chunk)
        return np.concatenate(logits) if every else logits[-1][0]

    def _forward(self, tokens: Array, positions: Array, wanted: int) -> Array:
        """The logits of the last `wanted` tokens."""
        model, handle, first = self.checkpoint, self._handle, self._layers[0]
        count, eps = len(tokens), model.eps
        heads, kv_heads, width = model.sizes.heads, model.sizes.kv_heads, model.sizes.head_width

        def buffer(columns: int) -> Array:
            return np.empty((count, columns), np.float32)

        residual, x = buffer(first.down.rows), buffer(first.down.rows)
        qkv, attended = buffer(first.qkv.rows), buffer(heads * width)
        hidden = buffer(first.gate_up.rows)
        by_head = qkv.reshape(count, -1, width)
        q_and_k = by_head[:, : heads + kv_heads]
        q, k, v = np.split(by_head.swapaxes(0, 1), [heads, heads + kv_heads])
        gate, up = np.split(hidden, 2, axis=1)
        attended_heads = attended.reshape(count, heads, width)

        infiniop.embedding(tokens, self._embeddings, out=residual, handle=handle)
        infiniop.rms_norm(residual, eps, first.attention_norm, out=x, handle=handle)
        next_norms = [layer.attention_norm for layer in self._layers[1:]] + [self._output_norm]
        for layer, next_norm in zip(self._layers, next_norms, strict=True):
            layer.qkv(x, qkv)
            infiniop.rope(
                q_and_k, positions, *self._tables, model.rope_layout, out=q_and_k, handle=handle
            )
            infiniop.attention(
                q,
                k,
                v,
                layer.k_cache,
                layer.v_cache,
                positions[:1],
                out=attended_heads,
                handle=handle,
            )
            if layer is self._layers[-1]:  # No later layer needs the other tokens.
                x, residual, attended, hidden, gate, up = (
                    a[-wanted:] for a in (x, residual, attended, hidden, gate, up)
                )
            layer.attention_output(attended, x)
            infiniop.add_rms_norm(
                x, residual, eps, layer.mlp_norm, out=(x, residual), handle=handle
            )
            layer.gate_up(x, hidden)
            infiniop.swiglu(up, gate, out=gate, handle=handle)
            layer.down(gate, x)
            infiniop.add_rms_norm(x, residual, eps, next_norm, out=(x, residual), handle=handle)

        logits = np.empty((wanted, self._output.rows), np.float32)
        self._output(x, logits)
        return logits
