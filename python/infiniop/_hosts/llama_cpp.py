"""`accelerate` for llama-cpp-python: a Sampler in the place of each call's chain.

It reads the raw row of logits. The chain would first copy that into an array of candidates, which
alone takes longer than our whole step.
"""

from __future__ import annotations

import ctypes
import functools
import inspect
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .._core.errors import Error, Status, refusal
from .._sampling.sampler import Sampler
from .._sampling.settings import SETTINGS
from .settings import OF_THE_LOOP

HOST = "Llama's own arguments"
_RANDOM_SEED = 0xFFFFFFFF  # LLAMA_DEFAULT_SEED

# Our settings, by the names of the chain's arguments.
_PENALTIES = {
    "repeat_penalty": "repetition_penalty",
    "frequency_penalty": "frequency_penalty",
    "presence_penalty": "presence_penalty",
}
_FILTERS = "top_k", "top_p", "min_p", "typical_p"
_MIROSTAT = {
    "mirostat_mode": "mirostat",
    "mirostat_tau": "mirostat_tau",
    "mirostat_eta": "mirostat_eta",
}
# The chain itself does nothing with the last two.
_OTHERS = "self", "temp", "logits_processor", "grammar", "tfs_z", "penalize_nl"
ARGUMENTS = frozenset((*_PENALTIES, *_FILTERS, *_MIROSTAT, *_OTHERS))

_THEIRS = {*_PENALTIES.values(), *_FILTERS, *_MIROSTAT.values()}
FURTHER = frozenset(
    SETTINGS.keys() - _THEIRS - {"temperature", "penalty_last_n", "seed"} - OF_THE_LOOP
)


class Chain:
    """Stands for llama-cpp-python's LlamaSampler."""

    def __init__(self, llama: Any, sampler: Sampler, processors: Iterable[Any] | None) -> None:
        self.sampler, self._processors = sampler, processors
        self._llama = weakref.proxy(llama)  # which holds this
        self._row_type = ctypes.POINTER(ctypes.c_float * llama.n_vocab())

    def sample(self, context: Any, index: int = -1) -> int:
        pointer = ctypes.cast(context.get_logits_ith(index), self._row_type)
        if not pointer:
            message = f"Llama.sample: position {index} has no logits, expected one that was kept"
            raise refusal(Status.BAD_PARAM, message)
        logits = np.frombuffer(pointer.contents, np.float32)
        if self._processors is not None:
            logits = logits.copy()
            for processor in self._processors:
                logits[:] = processor(self._llama._input_ids, logits)
        return int(self.sampler.sample(logits).tokens)


def _init_sampler(
    original: Callable[..., Any], llama: Any, further: dict[str, Any], /, *args: Any, **kwargs: Any
) -> Any:
    bound = _signature(original).bind(llama, *args, **kwargs)
    bound.apply_defaults()
    call = bound.arguments
    lacking = sorted(call.keys() - ARGUMENTS) if call["grammar"] is None else ["grammar"]
    if not lacking:
        try:
            sampler = Sampler(**(_settings(llama, call) | further))
            return Chain(llama, sampler, call["logits_processor"])
        except Error:  # Its own chain takes some values that we refuse.
            if further:
                raise
    elif further:
        message = f"Llama: only its own chain has {lacking[0]}, but that lacks {min(further)}"
        raise refusal(Status.BAD_PARAM, message)
    return original(llama, *args, **kwargs)


_signature = functools.cache(inspect.signature)


def _settings(llama: Any, call: dict[str, Any]) -> dict[str, Any]:
    """The chain's stages. A negative temperature there draws from the whole row as it is."""
    settings = {ours: call[theirs] for theirs, ours in _PENALTIES.items()}
    if call["temp"] == 0:
        settings["temperature"] = 0
    elif call["temp"] > 0 and call["mirostat_mode"] in (1, 2):
        settings |= {ours: call[theirs] for theirs, ours in _MIROSTAT.items()}
    elif not call["temp"] < 0:
        settings |= {name: call[name] for name in _FILTERS}
        settings |= {"top_k": max(call["top_k"], 0), "temperature": call["temp"]}
    seed = llama._seed % 2**32
    settings["seed"] = None if seed == _RANDOM_SEED else seed
    return settings | {"order": "llama.cpp", "penalty_last_n": max(llama.last_n_tokens_size, 0)}


OVERRIDES: dict[str, Callable[..., Any]] = {"_init_sampler": _init_sampler}
