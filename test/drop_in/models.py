"""Tiny random models of transformers, and ways to watch them generate."""

import contextlib
import copy
import functools

import numpy as np

import infiniop

VOCABULARY, PAD, EOS = 100, 0, 99
# In transformers 5.0, prompt lookup needs an end token. This one is never drawn.
LOOKUP = {"prompt_lookup_num_tokens": 8, "eos_token_id": VOCABULARY}


def causal(seed=0, vocabulary=VOCABULARY, **generation):
    model = copy.deepcopy(_causal(seed, vocabulary))
    model.generation_config.update(**generation)
    return model


@functools.cache
def _causal(seed, vocabulary):
    import torch
    import transformers

    torch.manual_seed(seed)
    sizes = {"n_embd": 16, "n_layer": 1, "n_head": 2, "n_positions": 256, "initializer_range": 0.5}
    ids = {"bos_token_id": None, "eos_token_id": None, "pad_token_id": PAD}
    config = transformers.GPT2Config(vocab_size=vocabulary, **sizes, **ids)
    return transformers.GPT2LMHeadModel(config).eval()


def encoder_decoder():
    import torch
    import transformers

    torch.manual_seed(0)
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
    ids = {"decoder_start_token_id": PAD, "eos_token_id": EOS}
    config = transformers.T5Config(vocab_size=VOCABULARY, **sizes, **ids)
    return transformers.T5ForConditionalGeneration(config).eval()


def with_logits(logits, **generation):
    """A model that gives these logits, whatever its input."""
    import torch

    model = causal(vocabulary=len(logits), **generation)
    row = torch.tensor(logits, dtype=torch.float32)
    model.lm_head.register_forward_hook(lambda _, __, out: row.expand_as(out).clone())
    return model


def tokenizer(words):
    """Word i is token i."""
    import tokenizers
    import transformers

    ids = {word: token for token, word in enumerate(words)}
    core = tokenizers.Tokenizer(tokenizers.models.WordLevel(ids, unk_token=words[1]))
    core.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core)


def run(model, prompts, torch_seed=0, **arguments):
    """What `generate` gives after `set_seed`. PAD in the prompts is padding."""
    import torch
    import transformers

    ids = torch.tensor(prompts)
    transformers.set_seed(torch_seed)
    return model.generate(ids, attention_mask=(ids != PAD).long(), **arguments)


def scored(model, prompts, **arguments):
    outputs = {"return_dict_in_generate": True, "output_scores": True, "output_logits": True}
    return run(model, prompts, **outputs, **arguments)


@contextlib.contextmanager
def passes(model):
    """A list that grows with each forward pass."""
    calls = []
    with model.register_forward_hook(lambda *_: calls.append(None)):
        yield calls


@contextlib.contextmanager
def forced(tokens):
    """Makes transformers' own sampling loop draw these [rows, steps]."""
    import torch

    columns, multinomial = iter(tokens.T), torch.multinomial
    torch.multinomial = lambda *_, **__: next(columns)[:, None]
    try:
        yield
    finally:
        torch.multinomial = multinomial


def assert_same_scores(ours, theirs):
    """The same tokens at -inf, and the others within the rounding of a division."""
    import torch

    assert len(ours) == len(theirs) and {type(step) for step in ours} == {torch.Tensor}
    np.testing.assert_allclose(torch.stack(ours), torch.stack(theirs), rtol=1e-6, atol=4e-6)


def check_against_stock(make_model, prompts, **arguments):
    """An accelerated run has the scores of a stock one that is made to take the same tokens."""
    ours = scored(infiniop.accelerate(make_model()), prompts, **arguments)
    tokens = ours.sequences[:, -len(ours.scores) :]
    with forced(tokens) if arguments.get("num_beams", 1) == 1 else contextlib.nullcontext():
        theirs = scored(make_model(), prompts, **arguments)
    assert ours.sequences.equal(theirs.sequences)
    assert_same_scores(ours.scores, theirs.scores)
    assert_same_scores(ours.logits, theirs.logits)
    return ours
