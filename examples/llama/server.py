"""Continuous batching: requests join when there is room, and leave when they end.

A request's tokens do not depend on the others. Its prompt is prefilled alone, each operator of a
decode step gives a row the same bits in any batch, and it has a sampler of its own.
"""

import time
from collections import deque
from collections.abc import Iterator, Set
from dataclasses import dataclass, field

import numpy as np

import infiniop

from .model import Llama, Sequence
from .settings import Refusal
from .tensors import Array


@dataclass(eq=False)
class Request:
    prompt: list[int]
    sampler: infiniop.Sampler
    limit: int  # the most tokens to generate
    stops: Set[int] = frozenset()

    tokens: list[int] = field(default_factory=list)  # of the answer, without a stop token
    ended: bool = False
    stopped: bool = False  # whether a stop token ended it
    error: Refusal | infiniop.Error | None = None
    sequence: Sequence = field(default_factory=Sequence)


@dataclass
class Work:
    tokens: int = 0
    seconds: float = 0


class Server:
    def __init__(self, model: Llama) -> None:
        self.model, self.prefill, self.decode = model, Work(), Work()
        self.waiting: deque[Request] = deque()
        self._running: list[Request] = []

    def step(self) -> None:
        """Gives a token to each running request, and to waiting ones while there is room."""
        model, start = self.model, time.perf_counter()
        if running := self._running:
            logits = model.decode([r.sequence for r in running], [r.tokens[-1] for r in running])
            self._running = self._sample(running, logits)
            self.decode.tokens += len(running)
            self.decode.seconds += time.perf_counter() - start
        while self.waiting and len(self._running) < model.sequences:
            self._admit(self.waiting.popleft())

    def stream(self, request: Request) -> Iterator[int]:
        """The tokens of a request that was put in `waiting`. The others advance meanwhile."""
        given = 0
        while given < len(request.tokens) or not request.ended:
            if given == len(request.tokens):
                self.step()
            else:
                yield request.tokens[given]
                given += 1

    def _admit(self, request: Request) -> None:
        start = time.perf_counter()
        try:
            if request.limit < 1:
                raise Refusal(f"the limit is {request.limit}, expected 1 or more")
            logits = self.model.prefill(request.sequence, request.prompt)
        except (Refusal, infiniop.Error) as error:
            request.ended, request.error = True, error
            self.model.release(request.sequence)
            return
        self._running += self._sample([request], logits[np.newaxis])
        self.prefill.tokens += len(request.prompt)
        self.prefill.seconds += time.perf_counter() - start

    def _sample(self, requests: list[Request], logits: Array) -> list[Request]:
        """Returns the requests that go on."""
        samplers = [request.sampler for request in requests]
        drawn = infiniop.sample_batch(logits, samplers, handle=self.model.handle)
        tokens, errors = np.ravel(drawn.tokens).tolist(), drawn.errors or ()
        for request, token, error in zip(requests, tokens, errors, strict=True):
            request.stopped, request.error = token in request.stops, error
            if not (request.stopped or error):
                request.tokens.append(token)
            full = request.sequence.length == self.model.context
            if request.stopped or error or full or len(request.tokens) == request.limit:
                request.ended = True
                self.model.release(request.sequence)
        return [request for request in requests if not request.ended]
