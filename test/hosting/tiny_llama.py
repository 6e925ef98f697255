"""A tiny random Llama, as files and in float64 NumPy, and ways to run examples/llama on it."""

import contextlib
import functools
import io
import json
import re
from dataclasses import dataclass
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from benchmarks.suites.decoder import inputs
from benchmarks.suites.decoder.convert import write_gguf
from llama.__main__ import main
from llama.checkpoint import load
from llama.model import Llama, Sequence

# The heads together are wider than the model, so that neither width can stand in for the other.
LAYERS, HIDDEN, MLP, HEADS, KV_HEADS, WIDTH, VOCABULARY, CONTEXT = 2, 64, 160, 8, 2, 16, 304, 96
EPS, THETA = 0.01, 500.0
# Of the eight pairs, this leaves two alone, slows five in full and one in part.
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 2.0,
    "original_max_position_embeddings": 40,
}
TEMPLATE = "{{ bos_token }}{{ messages[0].content }}{% if add_generation_prompt %}:{% endif %}"
TOKENS = np.random.default_rng(0).integers(VOCABULARY, size=40).tolist()

PROMPTS = (
    "Why is the sky blue?",
    "Write a Python function that adds 1024 and 37.\n\n    def add(a, b):",
    "Traduis en français, s'il te plaît : 光 travels at 299,792 km/s 🌈",
)

# Types change within q, k, v and within gate, up, which the runner would join.
MIXED = {
    "embed_tokens": "Q8_0",
    "q_proj": "Q4_0",
    "k_proj": "Q4_0",
    "v_proj": "Q8_0",
    "o_proj": "Q5_0",
    "gate_proj": "Q4_1",
    "up_proj": "F16",
    "down_proj": "Q5_1",
    "lm_head": "Q4_0",
}

# The relative error of one product: a sum of up to MLP terms in F32; an operand from an F16 cache;
# or activations in 127 steps up to a group's largest, which is some 2.5 times their typical size.
F32_ERROR, F16_ERROR, Q8_ERROR = 2**-24 * MLP**0.5, 2**-11, 2.5 / 127 / 12**0.5


def assert_close(logits, expected, error):
    """The products in series err independently. Softmax and gating may magnify that, and the worst
    row is above the mean: a factor of two for each."""
    limit = 4 * error * (6 * LAYERS + 1) ** 0.5
    assert logits.shape == expected.shape
    gaps = np.linalg.norm(logits - expected, axis=-1) / np.linalg.norm(expected, axis=-1)
    assert gaps.max() <= limit


def rope_divisors(scaled):
    wavelengths = 2 * np.pi * THETA ** (np.arange(0, WIDTH, 2) / WIDTH)
    turns = LLAMA3["original_max_position_embeddings"] / wavelengths
    ends = LLAMA3["low_freq_factor"], LLAMA3["high_freq_factor"]
    return 1 / np.interp(turns, ends, (1 / LLAMA3["factor"] if scaled else 1, 1))


@dataclass
class Tiny:
    path: Path
    weights: dict  # as the file holds them, in float64
    scaled: bool

    def logits(self, tokens, slowed=1):
        def weight(name):
            return self.weights[f"model.{name}.weight"]

        def norm(x, name):
            return x / np.sqrt((x * x).mean(-1, keepdims=True) + EPS) * weight(name)

        def heads(x, name):
            return (x @ weight(name).T).reshape(len(x), -1, WIDTH).swapaxes(0, 1)

        def turn(x):
            z = (x[..., : WIDTH // 2] + 1j * x[..., WIDTH // 2 :]) * np.exp(1j * angles)
            return np.concatenate([z.real, z.imag], -1)

        rates = THETA ** (-np.arange(0, WIDTH, 2) / WIDTH) / rope_divisors(self.scaled)
        angles = np.outer(np.arange(len(tokens)), rates / slowed)
        x = weight("embed_tokens")[tokens]
        for layer in (f"layers.{i}" for i in range(LAYERS)):
            y = norm(x, f"{layer}.input_layernorm")
            q, k, v = (heads(y, f"{layer}.self_attn.{name}_proj") for name in "qkv")
            k, v = (a.repeat(HEADS // KV_HEADS, 0) for a in (k, v))
            shares = np.tril(np.exp(turn(q) @ turn(k).swapaxes(1, 2) / WIDTH**0.5))
            mixed = (shares / shares.sum(-1, keepdims=True) @ v).swapaxes(0, 1).reshape(len(x), -1)
            x = x + mixed @ weight(f"{layer}.self_attn.o_proj").T
            y = norm(x, f"{layer}.post_attention_layernorm")
            gate, up = (y @ weight(f"{layer}.mlp.{name}_proj").T for name in ("gate", "up"))
            x = x + gate / (1 + np.exp(-gate)) * up @ weight(f"{layer}.mlp.down_proj").T
        return norm(x, "norm") @ self.weights.get("lm_head.weight", weight("embed_tokens")).T


def random_weights(tied, family):
    shapes = {"model.embed_tokens": (VOCABULARY, HIDDEN), "model.norm": (HIDDEN,)}
    if not tied:
        shapes["lm_head"] = VOCABULARY, HIDDEN
    layer = {
        "input_layernorm": (HIDDEN,),
        "self_attn.q_proj": (HEADS * WIDTH, HIDDEN),
        "self_attn.k_proj": (KV_HEADS * WIDTH, HIDDEN),
        "self_attn.v_proj": (KV_HEADS * WIDTH, HIDDEN),
        "self_attn.o_proj": (HIDDEN, HEADS * WIDTH),
        "post_attention_layernorm": (HIDDEN,),
        "mlp.gate_proj": (MLP, HIDDEN),
        "mlp.up_proj": (MLP, HIDDEN),
        "mlp.down_proj": (HIDDEN, MLP),
    }
    shapes |= {f"model.layers.{i}.{name}": layer[name] for i in range(LAYERS) for name in layer}
    shapes = {f"{name}.weight": shape for name, shape in shapes.items()}
    for name, shape in list(shapes.items()):
        if family == "qwen2" and re.search("[qkv]_proj", name):
            shapes[name.replace("weight", "bias")] = shape[:1]
        if family == "qwen3" and re.search("[qk]_proj", name):
            shapes[name.replace("proj", "norm")] = (WIDTH,)
    random = np.random.default_rng(1)
    return {
        name: random.normal(0, shape[1] ** -0.5, shape)
        if shape[1:]
        else random.uniform(0.5, 1.5, shape)
        for name, shape in shapes.items()
    }


@functools.cache
def trained_tokenizer():
    """SmolLM's kind, with a few merges."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    )
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=["<s>", "</s>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([inputs.TEXT.read_text()], trainer)
    return tokenizer


def write_tiny(folder, form="folder", type="F32", *, tied=False, scaled=False, **settings):
    config = {
        "model_type": "llama",
        "num_hidden_layers": LAYERS,
        "hidden_size": HIDDEN,
        "intermediate_size": MLP,
        "num_attention_heads": HEADS,
        "num_key_value_heads": KV_HEADS,
        "head_dim": WIDTH,
        "vocab_size": VOCABULARY,
        "max_position_embeddings": CONTEXT,
        "rms_norm_eps": EPS,
        "rope_theta": THETA,
        "rope_scaling": LLAMA3 if scaled else None,
        "tie_word_embeddings": tied,
        "bos_token_id": 0,
        "eos_token_id": 1,
    }
    (folder / "config.json").write_text(json.dumps(config | settings))
    text = {"chat_template": TEMPLATE, "bos_token": "<s>", "eos_token": "</s>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(text))
    trained_tokenizer().save(str(folder / "tokenizer.json"))
    dtype = ml_dtypes.bfloat16 if type == "BF16" else np.float32
    exact = random_weights(tied, settings.get("model_type"))
    weights = {name: w.astype(dtype) for name, w in exact.items()}
    safetensors.numpy.save_file(weights, folder / "model.safetensors")

    def type_of(name):
        return MIXED[name.split(".")[-2]] if type == "mixed" else type

    path = folder
    if form == "gguf":
        path = folder / "model.gguf"
        write_gguf(folder, path, type_of, rope_divisors(True) if scaled else ())
        weights = {n: rounded(w, type_of(n)) if w.ndim == 2 else w for n, w in weights.items()}
    return Tiny(path, {name: w.astype(np.float64) for name, w in weights.items()}, scaled)


def rounded(matrix, type):
    type = gguf.GGMLQuantizationType[type]
    return gguf.dequantize(gguf.quantize(matrix.astype(np.float32), type), type)


def open_model(path, type=None, threads=1, sequences=1):
    return Llama(load(str(path)), CONTEXT, type, threads, sequences)


def logits_of(path, type="f32"):
    """After each of TOKENS."""
    return open_model(path, type).prefill(Sequence(), TOKENS, every=True)


def chat(path, *arguments):
    """Runs the command in this process, which saves starting one."""
    main(["--model", str(path), *arguments])


def refusal(path, *arguments):
    """The command's one line of complaint."""
    output = io.StringIO()
    with (
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(output),
        pytest.raises(SystemExit) as exit,
    ):
        chat(path, *arguments)
    assert output.getvalue() == ""
    # Given a string, Python prints it and exits with 1.
    assert re.fullmatch("error: .{10,400}", exit.value.code), exit.value.code
    return exit.value.code
