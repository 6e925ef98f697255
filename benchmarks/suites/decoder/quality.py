"""How well the model predicts the text."""

import numpy as np

from llama.checkpoint import load
from llama.model import Llama, Sequence

from . import inputs
from .runners import Logits, transformers_model

LENGTH = 1024


def _perplexity(logits: Logits, tokens: list[int]) -> float:
    """Of every token but the first. Row by row, since all rows in float64 would take 400 MB."""
    surprises = []
    for row, following in zip(logits[:-1], tokens[1:], strict=True):
        shifted = row.astype(np.float64) - row.max()
        surprises.append(np.log(np.exp(shifted).sum()) - shifted[following])
    return float(np.exp(np.mean(surprises)))


def our_perplexity(type: str) -> float:
    tokens = inputs.tokens(LENGTH)
    model = Llama(load(str(inputs.folder())), LENGTH, type)
    return _perplexity(model.prefill(Sequence(), tokens, every=True), tokens)


def transformers_perplexity() -> float:
    import torch

    tokens = inputs.tokens(LENGTH)
    return _perplexity(transformers_model()(torch.tensor([tokens])).logits[0].numpy(), tokens)
