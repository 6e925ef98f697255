"""`accelerate` on a Llama of llama-cpp-python."""

import ctypes
import inspect
import itertools
import re
import weakref

import numpy as np
import pytest

import infiniop
from hosting.tiny_llama import CONTEXT, VOCABULARY, write_tiny
from infiniop._hosts.llama_cpp import ARGUMENTS, Chain

pytestmark = [pytest.mark.llama_python, pytest.mark.xdist_group("llama_cpp_python")]

PROMPT = [5, 6, 7]


@pytest.fixture(scope="module")
def llama_cpp():
    import llama_cpp

    return llama_cpp


@pytest.fixture(scope="module")
def load(llama_cpp, tmp_path_factory):
    path = write_tiny(tmp_path_factory.mktemp("tiny"), "gguf").path
    return lambda **options: llama_cpp.Llama(str(path), n_ctx=CONTEXT, verbose=False, **options)


def tokens(llama, count=24, **settings):
    llama.reset()
    return list(itertools.islice(llama.generate(PROMPT, **settings), count))


def test_every_argument_of_the_chain_is_classed(llama_cpp):
    assert inspect.signature(llama_cpp.Llama._init_sampler).parameters.keys() == ARGUMENTS


def stock_distribution(llama_cpp, chain, logits):
    fields = np.dtype([("id", np.int32), ("logit", np.float32), ("p", np.float32)])
    data = np.array([(token, logit, 0) for token, logit in enumerate(logits)], fields)
    pointer = data.ctypes.data_as(llama_cpp.llama_token_data_p)
    array = llama_cpp.llama_token_data_array(pointer, len(data), -1, False)
    llama_cpp.llama_sampler_apply(chain.sampler, ctypes.byref(array))
    probs = np.zeros(len(logits))
    probs[data["id"][: array.size]] = data["p"][: array.size]
    return probs


@pytest.mark.parametrize("last_n", [64, 3, 0])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"top_k": 0},
        {"top_k": -1, "top_p": 1.0, "min_p": 0.0, "temp": 1.5},
        {"top_k": 20, "typical_p": 0.6, "top_p": 0.8},
        {"repeat_penalty": 1.5, "frequency_penalty": 0.3, "presence_penalty": 0.4},
        {"temp": -1.0, "repeat_penalty": 1.5},
    ],
    ids=str,
)
def test_each_step_has_the_distribution_of_its_own_chain(llama_cpp, load, settings, last_n):
    llama = load(last_n_tokens_size=last_n, seed=1)
    stock = llama._init_sampler(**settings)
    steps = infiniop.accelerate(llama).generate(PROMPT, **settings)
    stock.accept(next(steps))
    for _ in range(20):
        before, token = llama._sampler.sampler.copy(), next(steps)
        logits = np.ctypeslib.as_array(llama._ctx.get_logits_ith(-1), (VOCABULARY,))
        ours, theirs = (
            before.sample(logits, probs=True),
            stock_distribution(llama_cpp, stock, logits),
        )
        np.testing.assert_allclose(ours.probs, theirs, rtol=1e-4)
        assert ours.tokens == token
        stock.accept(token)


@pytest.mark.parametrize("version", [1, 2])
def test_mirostat_starts_as_its_own_does(llama_cpp, load, version):
    llama, settings = load(), {"mirostat_mode": version, "mirostat_tau": 3.0, "temp": 0.3}
    logits = np.random.default_rng(0).normal(0, 3, VOCABULARY).astype(np.float32)
    theirs = stock_distribution(llama_cpp, llama._init_sampler(**settings), logits)
    ours = infiniop.accelerate(llama)._init_sampler(**settings).sampler.sample(logits, probs=True)
    np.testing.assert_allclose(ours.probs, theirs, rtol=1e-4)


def test_greedy_text_is_the_same_with_processors_and_drafts(llama_cpp, load):
    from llama_cpp.llama_speculative import LlamaPromptLookupDecoding

    def shun_the_last(input_ids, scores):
        scores[input_ids[-1]] -= 3
        return scores

    processors = llama_cpp.LogitsProcessorList([shun_the_last])
    settings = {"temp": 0, "repeat_penalty": 1.1, "logits_processor": processors}
    for options in {}, {"draft_model": LlamaPromptLookupDecoding(num_pred_tokens=3)}:
        llama = load(**options)
        theirs = tokens(llama, **settings)
        assert tokens(infiniop.accelerate(llama), **settings) == theirs
        assert isinstance(llama._sampler, Chain)


def test_completions_follow_their_seed_until_it_is_restored(load):
    def text(seed):
        llama.reset()
        return llama(PROMPT, max_tokens=16, temperature=2, seed=seed)["choices"][0]["text"]

    llama = load()
    stock = text(1)
    infiniop.accelerate(llama)
    assert text(1) == text(1) != text(2) and text(1) != stock
    infiniop.restore(llama)
    assert text(1) == stock


def test_further_settings(load):
    assert tokens(llama := infiniop.accelerate(load(), allowed_tokens=[11]), 3) == [11, 11, 11]
    assert infiniop.restore(llama).sample(temp=0) != 11
    with pytest.raises(infiniop.Error, match="accelerate: presence_penalty is set, but that is"):
        infiniop.accelerate(load(), presence_penalty=1)


def test_a_grammar_stays_with_its_own_chain(llama_cpp, load):
    grammar = llama_cpp.LlamaGrammar.from_string("root ::= [a-e]{40}")
    llama = infiniop.accelerate(load())
    assert re.fullmatch(b"[a-e]+", llama.detokenize(tokens(llama, 4, grammar=grammar)))
    with pytest.raises(infiniop.Error, match="has grammar, but that lacks dry_multiplier"):
        tokens(infiniop.accelerate(llama, dry_multiplier=1), grammar=grammar)


def test_a_llama_is_freed_at_once(load):
    llama = infiniop.accelerate(load())
    tokens(llama, 2)
    reference = weakref.ref(llama)
    del llama
    assert reference() is None
