"""The samplers as torch operators, for ``torch.compile``. Importing this imports torch.

Each function is its namesake in ``infiniop``, but takes and returns tensors, and calls an operator
in ``torch.ops.infiniop``. An operator must be pure, so a draw needs a ``seed`` and a ``step``. Pass
whatever changes between calls as a tensor, and the graph is compiled once.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

import infiniop

from ._core.errors import wrong_type
from ._sampling.outputs import FLAGS, Wanted
from ._sampling.results import BeamCandidates, SampleResult
from ._sampling.settings import SETTINGS

__all__ = ["beam_step", "random_sample", "sample", "score", "verify_draft"]

_Function = TypeVar("_Function", bound=Callable[..., Any])

# The operators take each setting as a tensor, so that it may be data, unless it has a type here.
_TYPES = {"order": "str", "ties": "str", "logprobs": "str", "top_count": "int"}
_KINDS = {k: v.kind for k, v in SETTINGS.items() if k not in ("seed", "step", "uniform")}
_SCHEMA = ", ".join(f"{_TYPES.get(kind, 'Tensor')}? {name}=None" for name, kind in _KINDS.items())
_FLAGS = sorted(FLAGS)
_DTYPES = {np.int64: torch.int64, np.int32: torch.int32, np.float32: torch.float32}


def _operator(schema: str, fake: Callable[..., Any]) -> Callable[[_Function], _Function]:
    """Registers a function under its name. `fake` gives the shapes of its results."""

    def register(function: _Function) -> _Function:
        name = f"infiniop::{function.__name__.lstrip('_')}"
        operator = torch.library.custom_op(name, function, mutates_args=(), schema=schema)
        operator.register_fake(fake)
        return function

    return register


def _tensor(value: Any, dtype: Any = None) -> Any:
    """By default it keeps the value as it is, for the operator to judge."""
    if value is None or isinstance(value, Tensor):
        return None if value is None else value.detach()
    first = value
    while isinstance(first, list | tuple) and first:
        first = first[0]
    return torch.tensor(value, dtype=dtype or (torch.float64 if isinstance(first, float) else None))


def _words(name: str, value: Any) -> Any:
    """Seeds or steps. A tensor holds one of 2^63 or more as the negative that wraps to it."""
    if value is None:
        raise wrong_type(name, value, "an integer or a tensor, since an operator must be pure")

    def signed(word: Any) -> Any:
        return word - 2**64 if isinstance(word, int) and 2**63 <= word < 2**64 else word

    return _tensor([signed(w) for w in value] if isinstance(value, list | tuple) else signed(value))


def _encoded(caller: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The operators' form of the settings."""
    encoded = {}
    for name, value in settings.items():
        if (kind := _KINDS.get(name)) is None:
            raise wrong_type(f"{caller}: an argument", name, "a setting of the torch operator")
        if value is None or (value is False and kind in _TYPES):
            continue
        if kind in _TYPES:
            value = ";".join(value) if isinstance(value, list | tuple) else value
            encoded[name] = ("all" if kind == "ties" else "raw") if value is True else value
        elif kind == "bias" and isinstance(value, Mapping):  # [n, 2]: an id and what to add
            encoded[name] = _tensor([[float(k), v] for k, v in value.items()], torch.float64)
        elif kind == "sequences" and not isinstance(value, Tensor):  # [n, length], padded with -1
            rows = [list(row) if isinstance(row, Sequence) else [row] for row in value]
            length = max([0, *(len(row) for row in rows)])
            encoded[name] = _tensor([row + [-1] * (length - len(row)) for row in rows])
        else:
            value = list(value) if isinstance(value, set | frozenset | range) else value
            encoded[name] = _tensor(value, torch.float64 if kind == "real" else None)
    return encoded


def _decoded(values: Sequence[Any]) -> dict[str, Any]:
    """The inverse, from an operator's arguments, less the Nones that torch drops at the end."""
    settings = {k: v for k, v in zip(_KINDS, values, strict=False) if v is not None}
    for name, value in settings.items():
        if _KINDS[name] == "ties" and value == "all":
            settings[name] = True
        elif _KINDS[name] == "bias":
            settings[name] = {int(k) if k % 1 == 0 else k: v for k, v in value.tolist()}
        elif _KINDS[name] == "sequences" and value.ndim == 2:
            settings[name] = [[token for token in row if token != -1] for row in value.tolist()]
    return settings


def _forms(logits: Tensor, flags: Sequence[str], settings: Mapping[str, Any]) -> dict[str, Any]:
    """The shape and dtype of each output of `sample`."""
    count = settings.get("top_logprobs") or 0
    wanted = Wanted(
        logprobs=settings.get("logprobs") is not None or settings.get("top_logprobs") is not None,
        top_count=count,
        state=any(settings.get(name) is not None for name in ("mirostat", "adaptive_target")),
        **{name: True for name in flags},
    )
    forms = wanted.forms(tuple(logits.shape[:-1]), logits.shape[-1])
    return {name: form for name, form in forms.items() if form is not None}


def _fake_sample(logits: Tensor, seed: Tensor, step: Tensor, flags: str = "", *values: Any) -> Any:
    forms = _forms(logits, flags.split(), dict(zip(_KINDS, values, strict=False)))
    return [logits.new_empty(shape, dtype=_DTYPES[dtype]) for shape, dtype in forms.values()]


@_operator(
    f'(Tensor logits, Tensor seed, Tensor step, str flags="", {_SCHEMA}) -> Tensor[]', _fake_sample
)
def _sample(logits: Tensor, seed: Tensor, step: Tensor, flags: str = "", *values: Any) -> Any:
    settings: dict[str, Any] = _decoded(values) | dict.fromkeys(flags.split(), True)
    found = vars(infiniop.sample(logits, seed=seed, step=step, **settings))
    return [
        torch.from_numpy(
            np.asarray(found[name] if name in found else np.full(shape, np.nan), dtype)
        )
        for name, (shape, dtype) in _forms(logits, flags.split(), settings).items()
    ]


def sample(logits: Tensor, seed: Tensor | int, step: Tensor | int, **settings: Any) -> SampleResult:
    """Takes the settings and flags of ``infiniop.sample``, and every output is a tensor.

    A ``bias``, an ``order``, ``dry_breakers`` and ``bad_words`` hold for all rows.
    """
    flags = [name for name in _FLAGS if settings.pop(name, False)]
    encoded = _encoded("sample", settings)
    words = _words("sample: seed", seed), _words("sample: step", step)
    outputs = torch.ops.infiniop.sample(_tensor(logits), *words, " ".join(flags), **encoded)
    result = SampleResult()
    for name, output in zip(_forms(logits, flags, encoded), outputs, strict=True):
        setattr(result, name, output)
    return result


@_operator(
    f"(Tensor logits, Tensor tokens, Tensor seed, Tensor step, {_SCHEMA}) -> Tensor",
    lambda logits, tokens, *_: tokens.new_empty(tokens.shape, dtype=torch.float32),
)
def _score(logits: Tensor, tokens: Tensor, seed: Tensor, step: Tensor, *values: Any) -> Tensor:
    logprobs = infiniop.score(logits, tokens, seed=seed, step=step, **_decoded(values))
    return torch.as_tensor(logprobs, dtype=torch.float32)


def score(
    logits: Tensor, tokens: Tensor, seed: Tensor | int = 0, step: Tensor | int = 0, **settings: Any
) -> Tensor:
    """``infiniop.score``, with no gradient. Only XTC's coin needs the seed and the step."""
    words = _words("score: seed", seed), _words("score: step", step)
    return torch.ops.infiniop.score(
        _tensor(logits), _tensor(tokens), *words, **_encoded("score", settings)
    )


@_operator(
    "(Tensor logits, Tensor random_val, Tensor topp, Tensor topk, Tensor temperature) -> Tensor",
    lambda logits, *_: logits.new_empty(logits.shape[:-1], dtype=torch.int64),
)
def _random_sample(logits: Tensor, *arguments: Tensor) -> Tensor:
    return torch.as_tensor(infiniop.random_sample(logits, *arguments))


def random_sample(
    logits: Tensor,
    random_val: Tensor | float,
    topp: Tensor | float = 1.0,
    topk: Tensor | int = 0,
    temperature: Tensor | float = 1.0,
) -> Tensor:
    """``infiniop.random_sample``."""
    u, p, t = (_tensor(value, torch.float64) for value in (random_val, topp, temperature))
    return torch.ops.infiniop.random_sample(_tensor(logits), u, p, _tensor(topk), t)


@_operator(
    "(Tensor target_probs, Tensor draft_tokens, Tensor? draft_probs, Tensor seed, Tensor step, "
    "Tensor? lengths) -> (Tensor, Tensor)",
    lambda probs, *_: tuple(probs.new_empty(probs.shape[:n], dtype=torch.int64) for n in (-1, -2)),
)
def _verify_draft(
    target: Tensor, tokens: Tensor, draft: Any, seed: Tensor, step: Tensor, lengths: Any
) -> tuple[Tensor, ...]:
    verdict = infiniop.verify_draft(target, tokens, draft, seed=seed, step=step, lengths=lengths)
    return tuple(map(torch.as_tensor, verdict))


def verify_draft(
    target_probs: Tensor,
    draft_tokens: Tensor,
    draft_probs: Tensor | None = None,
    *,
    seed: Tensor | int,
    step: Tensor | int,
    lengths: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """``infiniop.verify_draft``: the tokens, and how many of the draft's were accepted."""
    words = _words("verify_draft: seed", seed), _words("verify_draft: step", step)
    arguments = target_probs, draft_tokens, draft_probs, *words, lengths
    tokens, accepted = torch.ops.infiniop.verify_draft(*(_tensor(value) for value in arguments))
    return tokens, accepted


@_operator(
    "(Tensor logits, Tensor beam_scores, SymInt k) -> (Tensor, Tensor, Tensor)",
    lambda logits, _, k: tuple(
        logits.new_empty((*logits.shape[:-2], k), dtype=dtype)
        for dtype in (torch.float32, torch.int64, torch.int64)
    ),
)
def _beam_step(logits: Tensor, beam_scores: Tensor, k: int) -> tuple[Tensor, ...]:
    return tuple(map(torch.as_tensor, infiniop.beam_step(logits, beam_scores, k)))


def beam_step(logits: Tensor, beam_scores: Tensor, k: int | None = None) -> BeamCandidates:
    """``infiniop.beam_step``."""
    beam_scores = _tensor(beam_scores, torch.float32)
    count = 2 * beam_scores.shape[-1] if k is None else k
    return BeamCandidates(*torch.ops.infiniop.beam_step(_tensor(logits), beam_scores, count))
