"""examples/llama: tiny random models against float64 NumPy, and a real one against transformers."""

import collections
import functools
import io
import re
import subprocess
import sys

import numpy as np
import pytest
import transformers

import infiniop
import llama.model
from benchmarks.suites.decoder import inputs, quality, runners
from benchmarks.suites.decoder.convert import write_gguf
from harness.process import TIMEOUT_SECONDS
from llama.checkpoint import load
from llama.model import Llama, Sequence
from llama.server import Request, Server
from llama.settings import Refusal

from .tiny_llama import (
    CONTEXT,
    F16_ERROR,
    F32_ERROR,
    PROMPTS,
    Q8_ERROR,
    TOKENS,
    assert_close,
    chat,
    logits_of,
    open_model,
    refusal,
    rounded,
    trained_tokenizer,
    write_tiny,
)


@pytest.fixture
def tiny(tmp_path):
    return functools.partial(write_tiny, tmp_path)


@pytest.fixture
def tokenizer():
    return trained_tokenizer()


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
    assert_close(logits_of(model.path, None), expected, error)
    assert_close(logits_of(model.path), expected, F32_ERROR)


def test_quantizing_on_load_rounds_the_layers_and_keeps_8_bits_for_the_logits(tiny):
    model = tiny()
    for name, w in model.weights.items():
        if w.ndim == 2 and "embed" not in name:
            model.weights[name] = rounded(w, "Q8_0" if "lm_head" in name else "Q4_0")
    assert_close(logits_of(model.path, "q4_0"), model.logits(TOKENS), Q8_ERROR)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    ("stored", "type", "error"), [("F32", "f32", F32_ERROR), ("mixed", None, Q8_ERROR)]
)
def test_any_division_of_the_tokens_gives_the_same_logits(
    tiny, monkeypatch, stored, type, error, threads
):
    monkeypatch.setattr(llama.model, "CHUNK", 16)
    model = tiny("gguf", stored)
    expected, runner = model.logits(TOKENS), open_model(model.path, type, threads)
    sequence = Sequence()
    assert_close(runner.prefill(sequence, TOKENS, every=True), expected, error)
    for ends in [40], [7, 8, 10, 39, 40], range(1, 41):
        runner.prefill(sequence, TOKENS[::-1])  # Leaves a stale cache.
        runner.release(sequence)
        for end in ends:
            new = TOKENS[sequence.length : end]
            logits = runner.prefill(sequence, new) if new[1:] else runner.decode([sequence], new)[0]
            assert_close(logits, expected[end - 1], error)


def test_a_full_context_takes_no_more(tiny):
    runner, sequence = open_model(tiny().path), Sequence()
    runner.prefill(sequence, [2] * CONTEXT)
    with pytest.raises(Refusal, match="context"):
        runner.decode([sequence], [2])
    assert sequence.length == CONTEXT


class Recording(Server):
    """Keeps the logits that each request is sampled from, and the sizes of the batches."""

    def __init__(self, model):
        super().__init__(model)
        self.logits, self.sizes = collections.defaultdict(bytes), set()

    def _sample(self, requests, logits):
        self.sizes.add(len(requests))
        for request, row in zip(requests, logits, strict=True):
            self.logits[request] += row.tobytes()
        return super()._sample(requests, logits)


def some_requests():
    """Of many lengths. Some end at a stop token, and the last at the end of the context."""
    sizes = [(1 + 7 * n % 40, 3 + 11 * n % 30) for n in range(24)] + [(90, 30)]
    return [
        Request((3 * TOKENS)[n:][:length], infiniop.Sampler(top_p=0.95, seed=n), limit, {5, 6, 7})
        for n, (length, limit) in enumerate(sizes)
    ]


@pytest.mark.parametrize(
    ("form", "stored", "type", "settings"),
    [
        ("folder", "F32", "f32", {}),
        ("folder", "BF16", None, {"model_type": "mistral", "sliding_window": 20}),
        ("folder", "F32", "q4_0", {"model_type": "qwen2"}),
        ("folder", "F32", "f16", {"model_type": "qwen3"}),
        ("gguf", "mixed", None, {}),
        ("gguf", "mixed", None, "unpacked"),
    ],
)
def test_a_request_has_the_same_logits_and_tokens_alone_and_in_any_batch(
    tiny, monkeypatch, form, stored, type, settings
):
    if settings == "unpacked":  # as for a vocabulary that 16 does not divide
        monkeypatch.setattr(infiniop, "pack", lambda matrix: matrix)
        settings = {}
    path, answers = tiny(form, stored, **settings).path, []
    for sequences, threads, order in (1, 1, 1), (3, 2, -1), (11, 2, 1):
        server, requests = Recording(open_model(path, type, threads, sequences)), some_requests()
        server.waiting += requests[::order]
        answers.append([(list(server.stream(r)), server.logits[r]) for r in requests])
        assert max(server.sizes) == sequences and len(server.sizes) > sequences / 2
        assert len(requests[-1].tokens) <= CONTEXT - 90 + 1
    assert answers[0] == answers[1] == answers[2]
    assert 0 < sum(request.stopped for request in requests) < len(requests)


def test_a_request_that_fails_does_so_alone(tiny):
    server, (good, bad, *_) = Server(open_model(tiny().path, sequences=2)), some_requests()
    bad.sampler = infiniop.Sampler(bias={10**6: 1})
    server.waiting += [bad, good]
    assert list(server.stream(bad)) == [] and "1000000" in str(bad.error)
    assert list(server.stream(good)) and not good.error


def test_a_refused_prompt_ends_alone_and_frees_its_blocks(tiny):
    server, good = Server(open_model(tiny().path)), some_requests()[-1]
    faults = [([3] * 80 + [9999], 5, "9999"), ([3] * 200, 5, "200"), ([], 5, "0 tokens")]
    bad = [Request(prompt, infiniop.Sampler(), limit) for prompt, limit, _ in faults]
    server.waiting += [*bad, idle := Request([3], infiniop.Sampler(), 0), good]
    assert list(server.stream(good)) and not good.error
    assert all(
        r.ended and words in str(r.error) for r, (*_, words) in zip(bad, faults, strict=True)
    )
    assert idle.ended and "limit is 0" in str(idle.error)


def test_the_command_answers_several_prompts_as_it_answers_each(tiny, capsys):
    path, options, alone = tiny().path, ("--seed", "3", "--tokens", "20"), ""
    for number, prompt in enumerate(PROMPTS[:2] * 2, 1):
        chat(path, prompt, *options)
        alone += f"--- answer {number}\n{capsys.readouterr().out}"
    chat(path, *PROMPTS[:2], *options, *PROMPTS[:2], "--batch", "3")
    assert capsys.readouterr().out == alone


@pytest.mark.parametrize("form", ["folder", "gguf"])
def test_text_becomes_tokens_and_streams_back_in_whole_characters(tiny, tokenizer, form):
    text = load(str(tiny(form).path)).text
    for prompt in PROMPTS:
        tokens = text.encode(prompt, chat=False)
        assert tokens == tokenizer.encode(prompt).ids
        assert text.encode(prompt, chat=True) == tokenizer.encode(f"<s>{prompt}:").ids
        assert "".join(text.stream(tokens)) == prompt


def greedy(model, prompt, count):
    tokens = list(prompt)
    for _ in range(count):
        tokens.append(int(model.logits(tokens)[-1].argmax()))
    return tokens[len(prompt) :]


GREEDY = "Rays", "--type", "f32", "--temperature", "0", "--tokens", "12"


def test_the_command_streams_the_answer_up_to_its_end_token(tiny, tokenizer, monkeypatch):
    answer = greedy(tiny(), tokenizer.encode("<s>Rays:").ids, 12)
    stop = list(dict.fromkeys(answer))[-1]
    flushed = []

    class Terminal(io.StringIO):
        def flush(self):
            flushed.append(self.getvalue())

    monkeypatch.setattr(sys, "stdout", Terminal())
    chat(tiny(eos_token_id=stop).path, *GREEDY)
    # Random tokens may end within a character.
    whole = tokenizer.decode(answer[: answer.index(stop)]).rstrip("\ufffd")
    assert sys.stdout.getvalue().removesuffix("\n").rstrip("\ufffd") == whole
    assert len(set(flushed) - {""}) > 2


@pytest.mark.parametrize("form", ["folder", "gguf"])
def test_the_command_prints_both_rates_and_imports_no_torch(tiny, tokenizer, form):
    model, prompt = tiny(form), tokenizer.encode("<s>Rays:").ids
    command = sys.executable, "-P", "-X", "importtime", "-m", "llama", "--model", model.path
    done = subprocess.run([*command, *GREEDY], capture_output=True, timeout=TIMEOUT_SECONDS)
    out, log = done.stdout.decode(), done.stderr.decode()
    assert done.returncode == 0, log
    whole = tokenizer.decode(greedy(model, prompt, 12)).rstrip("\ufffd")
    assert out.removesuffix("\n").rstrip("\ufffd") == whole
    assert re.search(rf"^prefill: {len(prompt)} tokens, [\d.]+ tokens/s$", log, re.M)
    assert re.search(r"^decode: 11 tokens, [\d.]+ tokens/s$", log, re.M)
    imported = set(re.findall(r"^import time:.*\| +([\w.]+)", log, re.M))
    assert "infiniop" in imported
    assert not imported & {"torch._C", "llama_cpp"}
    others = [line for line in log.splitlines() if not line.startswith("import time:")]
    assert [line.split()[0] for line in others] == ["cut", "prefill:", "decode:"]


def test_bad_prompts_settings_and_templates_are_refused(tiny):
    path = tiny("folder").path
    assert "UTF-8" in refusal(path, "--raw", "\udcff")
    assert "top_p is 2" in refusal(path / "absent", "--top-p", "2")
    (path / "chat_template.jinja").write_text("{{ raise_exception('no') }}")
    assert "try --raw" in refusal(path)


@pytest.mark.parametrize("form", ["folder", "gguf"])
def test_a_prompt_may_fill_the_context_but_not_exceed_it(tiny, form):
    path = tiny(form).path
    message = refusal(path, "--raw", "7" * (CONTEXT + 1))
    assert re.search(rf"prompt has {CONTEXT + 1} tokens.* {CONTEXT}$", message)
    chat(path, "--raw", "7" * CONTEXT)


@pytest.mark.peers
@pytest.mark.xdist_group("smollm")
class TestSmolLM:
    @staticmethod
    def chat_tokens(prompt, kind=transformers.AutoTokenizer):
        tokenizer = kind.from_pretrained(inputs.folder())
        return tokenizer.apply_chat_template(
            [{"role": "user", "content": prompt}], add_generation_prompt=True, return_dict=False
        )

    @pytest.mark.parametrize("prompt", PROMPTS, ids=["prose", "code", "unicode"])
    def test_f32_gives_the_logits_and_the_greedy_tokens_of_transformers(self, torch, prompt):
        checkpoint, tokens = load(inputs.MODEL), self.chat_tokens(prompt)
        assert checkpoint.text.encode(prompt, chat=True) == tokens
        model, start = Llama(checkpoint, len(tokens) + 64, "f32"), len(tokens)
        logits = list(model.prefill(sequence := Sequence(), tokens, every=True))
        for _ in range(64):
            tokens.append(int(logits[-1].argmax()))
            logits.append(model.decode([sequence], tokens[-1:])[0].copy())
        # If each token is transformers' choice after those before it, so is the whole sequence.
        expected = runners.transformers_model()(torch.tensor([tokens])).logits[0].numpy()
        assert tokens[start:] == expected[start - 1 : -1].argmax(-1).tolist()
        assert np.abs(logits - expected).max() <= 1e-3

    def test_the_tokenizer_and_the_template_in_gguf_match_transformers(self, tmp_path):
        write_gguf(inputs.folder(), tmp_path / "model.gguf", lambda _: "F16")
        text = load(str(tmp_path / "model.gguf")).text
        (tmp_path / "model.gguf").unlink()  # pytest would keep its 270 MB.
        for prompt in *PROMPTS, inputs.TEXT.read_text(), " \t\r\n  it's <|im_end|>½ ٣ 007  ":
            # AutoTokenizer picks GPT-2's class, which drops tokenizer.json's splitting of digits.
            expected = self.chat_tokens(prompt, transformers.PreTrainedTokenizerFast)
            assert text.encode(prompt, chat=True) == expected
        assert text.stops == {0, 2, 4}  # llama.cpp's

    def test_quantizing_costs_little_perplexity(self):
        exact = quality.our_perplexity("f32")
        # Logits within 1e-3 put each log-probability within 2e-3.
        assert exact == pytest.approx(quality.transformers_perplexity(), rel=2e-3)
        # Margins by choice, not derived: 8 bits should go unnoticed; 4 do hurt so small a model.
        assert quality.our_perplexity("q8_0") == pytest.approx(exact, rel=0.02)
        assert exact < quality.our_perplexity("q4_0") < 1.4 * exact
