"""Our runner and transformers, in the form in which they are timed."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from llama.checkpoint import Checkpoint
from llama.model import Llama, Sequence

from . import inputs

Logits = NDArray[np.float32]

# runner(begin, end, step) forgets the positions from `begin` on, feeds tokens[begin:end] in parts
# of `step`, and returns the last logits. The text gives the tokens, so that nobody samples.
Runner = Callable[[int, int, int], Logits]


def ours(checkpoint: Checkpoint, tokens: list[int], threads: int) -> Runner:
    model, sequence = Llama(checkpoint, len(tokens), threads=threads), Sequence()

    def run(begin: int, end: int, step: int) -> Logits:
        sequence.length = begin
        for first in range(begin, end, step):
            part = tokens[first : first + step]
            logits = (
                model.prefill(sequence, part) if step > 1 else model.decode([sequence], part)[0]
            )
        return np.array(logits)

    return run


def torch_pool(threads: int) -> Callable[[], object]:
    """A brief call that uses torch's threads, which then spin for a while."""
    import torch

    torch.set_num_threads(threads)
    values = torch.zeros(threads << 16)
    return lambda: values.add_(1)


@functools.cache
def transformers_model() -> Any:
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    model = transformers.AutoModelForCausalLM.from_pretrained(inputs.folder(), dtype=torch.float32)
    return model.requires_grad_(False)


def with_transformers(tokens: list[int], threads: int) -> Runner:
    """It can only start again or continue."""
    import torch
    from transformers import DynamicCache

    torch.set_num_threads(threads)
    model, ids, cache = transformers_model(), torch.tensor([tokens]), None

    def run(begin: int, end: int, step: int) -> Logits:
        nonlocal cache
        cache = cache if begin else DynamicCache()
        with torch.inference_mode():
            for part in ids[:, begin:end].split(step, dim=1):
                # The cache's keyword differs between releases.
                result = model(part, None, None, cache, use_cache=True, logits_to_keep=1)
        return np.asarray(result.logits[0, -1])

    return run
