"""examples/llama: tiny random models against float64 NumPy, and a real one against transformers."""

import io
import json
import re
import runpy
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

import llama.model
from benchmarks.suites.decoder import inputs, quality, runners
from benchmarks.suites.decoder.convert import write_gguf
from harness.process import TIMEOUT_SECONDS
from llama.checkpoint import load
from llama.model import Llama
from llama.text import Refusal

# The heads together are wider than the model, so that neither width can stand in for the other.
LAYERS, HIDDEN, MLP, HEADS, KV_HEADS, WIDTH, VOCABULARY, CONTEXT = 2, 64, 160, 6, 2, 16, 304, 96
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

    def logits(self, tokens):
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
        angles = np.outer(np.arange(len(tokens)), rates)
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


def random_weights(tied):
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
    random = np.random.default_rng(1)
    return {
        f"{name}.weight": random.normal(0, shape[1] ** -0.5, shape)
        if shape[1:]
        else random.uniform(0.5, 1.5, shape)
        for name, shape in shapes.items()
    }


@pytest.fixture(scope="module")
def tokenizer():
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


@pytest.fixture
def tiny(tmp_path, tokenizer):
    def write(form="folder", type="F32", *, tied=False, scaled=False, **settings):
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
        (tmp_path / "config.json").write_text(json.dumps(config | settings))
        (tmp_path / "tokenizer_config.json").write_text(json.dumps({"chat_template": TEMPLATE}))
        tokenizer.save(str(tmp_path / "tokenizer.json"))
        dtype = ml_dtypes.bfloat16 if type == "BF16" else np.float32
        weights = {name: w.astype(dtype) for name, w in random_weights(tied).items()}
        safetensors.numpy.save_file(weights, tmp_path / "model.safetensors")

        def type_of(name):
            return MIXED[name.split(".")[-2]] if type == "mixed" else type

        path = tmp_path
        if form == "gguf":
            path = tmp_path / "model.gguf"
            write_gguf(tmp_path, path, type_of, rope_divisors(True) if scaled else ())
            weights = {n: rounded(w, type_of(n)) if w.ndim == 2 else w for n, w in weights.items()}
        return Tiny(path, {name: w.astype(np.float64) for name, w in weights.items()}, scaled)

    return write


def rounded(matrix, type):
    type = gguf.GGMLQuantizationType[type]
    return gguf.dequantize(gguf.quantize(matrix.astype(np.float32), type), type)


def open_model(path, type=None, threads=1):
    return Llama(load(str(path)), CONTEXT, type, threads)


@pytest.mark.parametrize(("tied", "scaled"), [(True, False), (False, True)])
@pytest.mark.parametrize(
    ("form", "type", "error"),
    [
        ("folder", "F32", F16_ERROR),
        ("folder", "BF16", F16_ERROR),
        ("gguf", "F32", F16_ERROR),
        ("gguf", "BF16", F16_ERROR),
        ("gguf", "mixed", Q8_ERROR),
    ],
)
def test_logits_match_float64(tiny, form, type, error, tied, scaled):
    model = tiny(form, type, tied=tied, scaled=scaled)
    expected = model.logits(TOKENS)
    assert_close(open_model(model.path).feed(TOKENS, every=True), expected, error)
    assert_close(open_model(model.path, "f32").feed(TOKENS, every=True), expected, F32_ERROR)


def test_quantizing_on_load_rounds_the_layers_and_keeps_8_bits_for_the_logits(tiny):
    model = tiny()
    for name, w in model.weights.items():
        if w.ndim == 2 and "embed" not in name:
            model.weights[name] = rounded(w, "Q8_0" if "lm_head" in name else "Q4_0")
    logits = open_model(model.path, "q4_0").feed(TOKENS, every=True)
    assert_close(logits, model.logits(TOKENS), Q8_ERROR)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    ("stored", "type", "error"), [("F32", "f32", F32_ERROR), ("mixed", None, Q8_ERROR)]
)
def test_any_division_of_the_tokens_gives_the_same_logits(
    tiny, monkeypatch, stored, type, error, threads
):
    monkeypatch.setattr(llama.model, "BATCH", 16)
    model = tiny("gguf", stored)
    expected, runner = model.logits(TOKENS), open_model(model.path, type, threads)
    assert_close(runner.feed(TOKENS, every=True), expected, error)
    for ends in [40], [7, 8, 10, 39, 40], range(1, 41):
        runner.position = 0
        runner.feed(TOKENS[::-1])  # Leaves a stale cache.
        runner.position = 0
        for end in ends:
            assert_close(runner.feed(TOKENS[runner.position : end]), expected[end - 1], error)


def test_a_full_context_takes_no_more(tiny):
    runner = open_model(tiny().path)
    runner.feed([2] * CONTEXT)
    with pytest.raises(Refusal, match="context"):
        runner.feed([2])
    assert runner.position == CONTEXT


PROMPTS = (
    "Why is the sky blue?",
    "Write a Python function that adds 1024 and 37.\n\n    def add(a, b):",
    "Traduis en français, s'il te plaît : 光 travels at 299,792 km/s 🌈",
)


@pytest.mark.parametrize("form", ["folder", "gguf"])
def test_text_becomes_tokens_and_streams_back_in_whole_characters(tiny, tokenizer, form):
    text = load(str(tiny(form).path)).text
    for prompt in PROMPTS:
        tokens = text.encode(prompt, chat=False)
        assert tokens == tokenizer.encode(prompt).ids
        assert text.encode(prompt, chat=True) == tokenizer.encode(f"<s>{prompt}:").ids
        assert "".join(text.stream(tokens)) == prompt


def chat(monkeypatch, path, *arguments):
    """Runs the command in this process, which saves starting one."""
    monkeypatch.setattr(sys, "argv", ["chat", "--model", str(path), *arguments])
    runpy.run_module("llama", run_name="__main__")


def greedy(model, prompt, count):
    tokens = list(prompt)
    for _ in range(count):
        tokens.append(int(model.logits(tokens)[-1].argmax()))
    return tokens[len(prompt) :]


GREEDY = "Light", "--type", "f32", "--temperature", "0", "--tokens", "12"


def test_the_command_streams_the_answer_up_to_its_end_token(tiny, tokenizer, monkeypatch):
    answer = greedy(tiny(), tokenizer.encode("<s>Light:").ids, 12)
    stop = list(dict.fromkeys(answer))[-1]
    flushed = []

    class Terminal(io.StringIO):
        def flush(self):
            flushed.append(self.getvalue())

    monkeypatch.setattr(sys, "stdout", Terminal())
    chat(monkeypatch, tiny(eos_token_id=stop).path, *GREEDY)
    # Random tokens may end within a character.
    whole = tokenizer.decode(answer[: answer.index(stop)]).rstrip("\ufffd")
    assert sys.stdout.getvalue().removesuffix("\n").rstrip("\ufffd") == whole
    assert len(set(flushed) - {""}) > 2


@pytest.mark.parametrize("form", ["folder", "gguf"])
def test_the_command_prints_both_rates_and_imports_no_torch(tiny, tokenizer, form):
    model, prompt = tiny(form), tokenizer.encode("<s>Light:").ids
    command = sys.executable, "-P", "-X", "importtime", "-m", "llama", "--model", model.path
    done = subprocess.run([*command, *GREEDY], capture_output=True, timeout=TIMEOUT_SECONDS)
    out, log = done.stdout.decode(), done.stderr.decode()
    assert done.returncode == 0, log
    whole = tokenizer.decode(greedy(model, prompt, 12)).rstrip("\ufffd")
    assert out.removesuffix("\n").rstrip("\ufffd") == whole
    assert re.search(rf"^prefill: {len(prompt)} tokens, [\d.]+ tokens/s$", log, re.M)
    assert re.search(r"^decode: 11 tokens, [\d.]+ tokens/s$", log, re.M)
    # The log also lists an import that fails, so this holds where torch is not installed.
    imported = set(re.findall(r"^import time:.*\| +(\w+)", log, re.M))
    assert "infiniop" in imported
    assert not imported & {"torch", "transformers"}


@pytest.fixture
def refusal(monkeypatch, capsys):
    def message(path, *arguments):
        with pytest.raises(SystemExit) as exit:
            chat(monkeypatch, path, *arguments)
        assert capsys.readouterr() == ("", "")
        # Given a string, Python prints it and exits with 1.
        assert re.fullmatch("error: .{10,400}", exit.value.code)
        return exit.value.code

    return message


@pytest.mark.parametrize("name", ["absent", "absent.gguf", ""])
def test_a_missing_model_is_named(refusal, tmp_path, name):
    assert str(tmp_path / name) in refusal(tmp_path / name)


@pytest.mark.parametrize("form", ["folder", "gguf"])
def test_an_unsupported_architecture_is_named(refusal, tiny, form):
    assert "architecture is 'mamba'" in refusal(tiny(form, model_type="mamba").path)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"num_attention_heads": 0}, "cannot read"),
        ({"num_hidden_layers": 0}, "layers is 0"),
        ({"max_position_embeddings": None}, "context is None"),
        ({"head_dim": 6}, "but q, k and v have"),
        ({"tie_word_embeddings": False}, "holds lm_head.weight"),
    ],
)
def test_a_configuration_that_cannot_be_right_is_refused(refusal, tiny, change, words):
    path = tiny("folder", tied=True).path
    config = json.loads((path / "config.json").read_text())
    (path / "config.json").write_text(json.dumps(config | change))
    assert words in refusal(path, "--raw", "7")


def test_bad_prompts_settings_and_templates_are_refused(refusal, tiny):
    path = tiny("folder").path
    assert "UTF-8" in refusal(path, "--raw", "\udcff")
    assert "top_p is 2" in refusal(path / "absent", "--top-p", "2")
    (path / "chat_template.jinja").write_text("{{ raise_exception('no') }}")
    assert "try --raw" in refusal(path)


@pytest.mark.parametrize("kept", [0, 0.0001, 0.005, 0.5, 0.999])
@pytest.mark.parametrize(
    "name", ["model.gguf", "model.safetensors", "config.json", "tokenizer.json"]
)
def test_a_truncated_file_is_refused(refusal, tiny, tmp_path, name, kept):
    path, file = tiny("gguf" if name == "model.gguf" else "folder").path, tmp_path / name
    data = file.read_bytes()
    file.write_bytes(data[: int(kept * len(data))])
    assert f"cannot read {path}" in refusal(path)


@pytest.mark.parametrize("form", ["folder", "gguf"])
def test_a_prompt_may_fill_the_context_but_not_exceed_it(refusal, tiny, monkeypatch, form):
    path = tiny(form).path
    message = refusal(path, "--raw", "7" * (CONTEXT + 1))
    assert re.search(rf"prompt has {CONTEXT + 1} tokens.* {CONTEXT}$", message)
    chat(monkeypatch, path, "--raw", "7" * CONTEXT)


@pytest.mark.peers
@pytest.mark.xdist_group("smollm")
class TestSmolLM:
    @staticmethod
    def chat_tokens(prompt):
        import transformers

        # AutoTokenizer picks GPT-2's class, which drops tokenizer.json's splitting of digits.
        tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(inputs.folder())
        return tokenizer.apply_chat_template(
            [{"role": "user", "content": prompt}], add_generation_prompt=True, return_dict=False
        )

    @pytest.mark.parametrize("prompt", PROMPTS, ids=["prose", "code", "unicode"])
    def test_f32_gives_the_logits_and_the_greedy_tokens_of_transformers(self, torch, prompt):
        checkpoint, tokens = load(inputs.MODEL), self.chat_tokens(prompt)
        assert checkpoint.text.encode(prompt, chat=True) == tokens
        model, start = Llama(checkpoint, len(tokens) + 64, "f32"), len(tokens)
        logits = list(model.feed(tokens, every=True))
        for _ in range(64):
            tokens.append(int(logits[-1].argmax()))
            logits.append(model.feed(tokens[-1:]).copy())
        # If each token is transformers' choice after those before it, so is the whole sequence.
        expected = runners.transformers_model()(torch.tensor([tokens])).logits[0].numpy()
        assert tokens[start:] == expected[start - 1 : -1].argmax(-1).tolist()
        assert np.abs(logits - expected).max() <= 1e-3

    def test_the_tokenizer_and_the_template_in_gguf_match_transformers(self, tmp_path):
        write_gguf(inputs.folder(), tmp_path / "model.gguf", lambda _: "F16")
        text = load(str(tmp_path / "model.gguf")).text
        (tmp_path / "model.gguf").unlink()  # pytest would keep its 270 MB.
        for prompt in *PROMPTS, inputs.TEXT.read_text(), " \t\r\n  it's <|im_end|>½ ٣ 007  ":
            assert text.encode(prompt, chat=True) == self.chat_tokens(prompt)

    def test_quantizing_costs_little_perplexity(self):
        exact = quality.our_perplexity("f32")
        # Logits within 1e-3 put each log-probability within 2e-3.
        assert exact == pytest.approx(quality.transformers_perplexity(), rel=2e-3)
        # Margins by choice, not derived: 8 bits should go unnoticed; 4 do hurt so small a model.
        assert quality.our_perplexity("q8_0") == pytest.approx(exact, rel=0.02)
        assert exact < quality.our_perplexity("q4_0") < 1.4 * exact
