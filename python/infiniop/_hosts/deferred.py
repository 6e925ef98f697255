"""Scores that are not computed unless somebody looks. Importing this imports torch.

transformers has no hook for the draw. Its loop passes the processors' scores to `softmax` and
`multinomial`, or to `argmax`, which cost many times what our whole step does. So our processor
returns a tensor that answers those calls with our token, and that for any other use first turns
into the plain tensor of true values, as torch's own lazy parameters do.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

Evaluate = Callable[[], torch.Tensor]
# Gives a token for each row, and the scores too if they have to outlive the step.
Draw = Callable[[], tuple[torch.Tensor, torch.Tensor | None]]


class Deferred(torch.Tensor):  # type: ignore[misc]
    """It has no elements, so code that goes around torch's dispatch cannot misread it."""

    evaluate: Evaluate
    shortcuts: Mapping[object, tuple[dict[str, int], Evaluate]]  # by function, with its arguments

    @classmethod
    def __torch_function__(
        cls,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if len(args) == 1 and isinstance(args[0], cls) and func in args[0].shortcuts:
            expected, shortcut = args[0].shortcuts[func]
            if expected == {k: v for k, v in kwargs.items() if v is not None and k[0] != "_"}:
                return shortcut()
        for argument in tree_leaves((args, kwargs)):
            if isinstance(argument, cls):
                argument.settle(argument.evaluate())
        return func(*args, **kwargs)

    def settle(self, values: torch.Tensor) -> None:
        del self.evaluate, self.shortcuts
        self.__class__ = torch.Tensor
        self.data = values


def _deferred(logits: torch.Tensor, evaluate: Evaluate) -> Deferred:
    tensor: Deferred = logits.new_empty(0).as_subclass(Deferred)
    tensor.evaluate = evaluate
    return tensor


def deferred_scores(logits: torch.Tensor, evaluate: Evaluate, draw: Draw, greedy: bool) -> Deferred:
    """The scores that `evaluate` gives, unless all that is wanted of them is the token."""
    scores = _deferred(logits, evaluate)
    # A cycle would keep every step's logits until the next collection.
    reference = weakref.ref(scores)

    def tokens() -> torch.Tensor:
        drawn, values = draw()
        if values is not None and isinstance(kept := reference(), Deferred):
            kept.settle(values)
        return drawn

    def probabilities() -> Deferred:
        probs = _deferred(logits, lambda: evaluate().softmax(-1))
        probs.shortcuts = {torch.multinomial: ({"num_samples": 1}, lambda: tokens().unsqueeze(-1))}
        return probs

    if greedy:
        scores.shortcuts = {torch.argmax: ({"dim": -1}, tokens)}
    else:
        scores.shortcuts = {torch.nn.functional.softmax: ({"dim": -1}, probabilities)}
    return scores


def new_seed() -> int:
    """From torch's generator, which `set_seed` governs."""
    return int(torch.randint(2**63 - 1, (), device="cpu"))
