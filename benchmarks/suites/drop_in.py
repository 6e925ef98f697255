"""transformers and llama-cpp-python, as they come and after `infiniop.accelerate`."""

import itertools
import statistics
import time
from collections.abc import Iterator
from typing import Any

import infiniop

from ..bench import Bench
from ..table import Row, at_least
from .decoder import inputs
from .sampler.cases import VOCABULARY, synthetic

PEERS = ("llama-cpp-python", "transformers", "torch")

_GENERATE: dict[str, dict[str, Any]] = {
    "p=0.95": {"top_p": 0.95, "top_k": 0},
    "k=50 p=0.95": {"top_p": 0.95},
    "k=50 p=0.95, output_scores": {"top_p": 0.95, "output_scores": True},
    "k=50 (the default)": {},
}
_LLAMA: dict[str, dict[str, Any]] = {
    "defaults": {},
    "top-k off": {"top_k": 0},
    "repeat_penalty=1.1": {"repeat_penalty": 1.1},
}


def _step_time(model: Any, batch: int, steps: int, settings: dict[str, Any]) -> float:
    """Median microseconds from the end of a forward pass to the check for a stop."""
    import torch

    starts, ends = [], []

    def stop(input_ids: Any, scores: Any) -> bool:
        ends.append(time.perf_counter())
        return False

    prompts = torch.ones(batch, 1, dtype=torch.long)
    options = {"do_sample": True, "return_dict_in_generate": True, "stopping_criteria": [stop]}
    with model.register_forward_hook(lambda *_: starts.append(time.perf_counter())):
        model.generate(prompts, max_new_tokens=steps, **options, **settings)
    return statistics.median(end - start for start, end in zip(starts, ends, strict=True)) * 1e6


def generate(bench: Bench) -> Iterator[Row]:
    """Microseconds a step between logits and tokens. V = 151,936, F32, N(0, 3^2)."""
    if not bench.peers:
        return
    import torch
    import transformers

    ids = {"bos_token_id": None, "eos_token_id": None, "pad_token_id": 0}
    config = transformers.GPT2Config(vocab_size=VOCABULARY, n_embd=4, n_layer=1, n_head=1, **ids)
    model, rows = transformers.GPT2LMHeadModel(config).eval(), torch.from_numpy(synthetic(count=32))
    model.lm_head.forward = lambda hidden: rows[: len(hidden), None]
    for batch, name in bench.each(itertools.product((1, 32), _GENERATE)):
        stock, ours = [], []
        for _, threads in itertools.product(range(1 if bench.quick else 3), (1, 2)):
            torch.set_num_threads(threads)
            steps = 24 if batch == 1 else 5
            stock.append(_step_time(infiniop.restore(model), batch, steps, _GENERATE[name]))
            ours.append(_step_time(infiniop.accelerate(model), batch, steps, _GENERATE[name]))
        lead = min(stock) / min(ours)
        row: Row = {"batch": batch, "setting": name, "infiniop": min(ours)}
        target = at_least(lead, 20) if "top_p" in _GENERATE[name] else {}
        yield {**row, "transformers": min(stock), "lead": lead, **target}


def _tokens_a_second(llama: Any, count: int, settings: dict[str, Any]) -> float:
    llama.reset()
    steps = llama.generate(inputs.tokens(16), **settings)
    next(steps)  # the prompt
    start = time.perf_counter()
    for _ in range(count):
        next(steps)
    return count / (time.perf_counter() - start)


def llama(bench: Bench) -> Iterator[Row]:
    """Tokens a second of `Llama.generate`. SmolLM2-135M (V = 49,152), Q8_0, two threads."""
    if not bench.peers:
        return
    import llama_cpp

    for name in bench.each(_LLAMA):
        path, count = str(inputs.gguf_file("q8_0")), 16 if bench.quick else 64
        model = llama_cpp.Llama(path, n_threads=2, seed=1, verbose=False)
        stock, ours = [], []
        for _ in range(1 if bench.quick else 9):
            stock.append(_tokens_a_second(infiniop.restore(model), count, _LLAMA[name]))
            ours.append(_tokens_a_second(infiniop.accelerate(model), count, _LLAMA[name]))
        row: Row = {"setting": name, "infiniop": max(ours), "llama-cpp-python": max(stock)}
        yield {**row, "lead": max(ours) / max(stock)}


TABLES = generate, llama
