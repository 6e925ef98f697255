"""The samplers by sorting, one filter at a time, and the answers that count as exact."""

from typing import NamedTuple

import numpy as np

from reference.philox import uniform_at

# In the order of infiniopSampleOrder_t.
ORDERS = {
    "transformers": ("temperature", "top_k", "top_p", "min_p"),
    "vllm": ("temperature", "min_p", "top_k", "top_p"),
    "llama.cpp": ("top_k", "top_p", "min_p", "temperature"),
    "joint": ("temperature", "top_p", "top_k", "min_p"),
}
TOLERANCE = 2e-6


class Request(NamedTuple):
    """One row's settings, under the names that `infiniop.sample` gives them."""

    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0
    order: str = "transformers"
    repetition_penalty: float = 1.0
    frequency_penalty: float = 0.0
    presence_penalty: float = 0.0
    history: tuple = ()
    prompt: tuple = ()
    bias: tuple = ()  # pairs of a token and a value
    mask: np.ndarray | None = None
    vocab_size: int | None = None
    seed: int | None = None
    step: int = 0
    uniform: float | None = None
    logprobs: str | None = "raw"
    top_logprobs: int = 2**31 - 1

    def narrowed(self):
        """What arrives through C's floats."""
        names = [name for name, kind in self.__annotations__.items() if kind is float]
        u = uniform_at(self.seed, self.step) if self.uniform is None else self.uniform
        floats = {name: float(np.float32(getattr(self, name))) for name in names}
        return self._replace(**floats, uniform=float(np.float32(u)))


class Draw(NamedTuple):
    """RandomSample's parameters for one row, in the C API's order."""

    u: float
    p: float = 1.0
    k: int = 0
    t: float = 1.0

    def request(self):
        """RandomSample is Sample in the joint order."""
        return Request(self.t, self.k, self.p, order="joint", uniform=self.u).narrowed()


def pack_mask(allowed, spare=False):
    padded = np.concatenate([allowed, np.full(-len(allowed) % 32, spare)]).astype(bool)
    return np.packbits(padded, bitorder="little").view(np.int32)


def ids_in(mask):
    return np.flatnonzero(np.unpackbits(mask.view(np.uint8), bitorder="little")).tolist()


@np.errstate(all="ignore")
def edit(logits, request):
    """The logits after the mask, the bias and the penalties."""
    request, length = request.narrowed(), len(logits)
    real = np.float64 if logits.dtype == np.float64 else np.float32
    logits, bias = logits.astype(np.float64), np.zeros(length, np.float32)
    for token, value in request.bias:
        bias[token] += np.float32(value)
    bias[np.isnan(bias)] = -np.inf
    counts = np.bincount(np.array(request.history, int), minlength=length)
    seen = counts + np.bincount(np.array(request.prompt, int), minlength=length) > 0

    x, r = logits + bias, request.repetition_penalty
    x = np.where(seen, np.where(x > 0, x / r, x * r), x)
    x -= np.where(counts > 0, counts * request.frequency_penalty + request.presence_penalty, 0)
    finite, largest = np.isfinite(logits) & np.isfinite(bias), np.finfo(real).max
    x = np.where(finite, x.clip(-largest, largest), x).astype(real).astype(np.float64)
    x[np.minimum(logits, bias) == -np.inf] = -np.inf

    if request.mask is not None:
        bits = np.unpackbits(request.mask.view(np.uint8), count=length, bitorder="little")
        x[bits == 0] = -np.inf
    x[request.vocab_size or length :] = -np.inf
    return x


class Ranks:
    """The tokens that have any chance, best first, and how far each lies below the best."""

    @np.errstate(all="ignore")
    def __init__(self, logits):
        logits = np.asarray(logits).astype(np.float64)
        top, self._length, self._masses = logits.max(), len(logits), {}
        candidates = np.flatnonzero(logits == top if top == np.inf else logits > -np.inf)
        self.tokens = candidates[np.argsort(-logits[candidates], kind="stable")]
        self.gaps = np.where(logits[self.tokens] == top, 0, top - logits[self.tokens])

    @np.errstate(over="ignore")
    def log_weights(self, count, temperature):
        return -self.gaps[:count] / temperature

    def logprobs(self, count, temperature):
        log_weights = self.log_weights(count, temperature)
        return log_weights - np.log(np.exp(log_weights).sum())

    def probs(self, count, temperature):
        """By token, once all but `count` ranks are cut."""
        probs = np.zeros(self._length)
        probs[self.tokens[:count]] = np.exp(self.logprobs(count, temperature))
        return probs

    def mass(self, count, temperature):
        """The cumulative weights of those of the first `count` ranks that have any."""
        if temperature not in self._masses:  # One row may serve thousands of draws.
            weights = np.exp(self.log_weights(None, temperature))
            self._masses[temperature] = weights[weights > 0].cumsum()
        return self._masses[temperature][:count]

    def count_kept(self, request, slack=0):
        """The ranks that pass the filters, with `slack` added to top_p."""
        count, temperature = len(self.tokens), 1
        if request.temperature == 0 or request.top_p == 0:
            return 1
        for step in ORDERS[request.order]:
            if step == "temperature":
                temperature = request.temperature
            elif step == "top_k" and request.top_k > 0:
                count = min(count, request.top_k)
            elif step == "top_p" and request.top_p < 1 and request.top_p + slack < 1:
                mass = self.mass(count, temperature)
                count = mass.searchsorted((request.top_p + slack) * mass[-1]) + 1
            elif step == "min_p" and request.min_p > 0:
                count = np.count_nonzero(self.gaps[:count] <= -np.log(request.min_p) * temperature)
        return count

    def acceptable(self, request, tolerance=TOLERANCE):
        """The tokens that the rule gives for some u' and p' within `tolerance` of u and p.

        The drawn rank rises with both, so the two corners bound it. It skips no rank on the way:
        keeping one more token moves the threshold by at most that token's weight, the least yet.
        """

        def drawn(slack):
            mass = self.mass(self.count_kept(request, slack), request.temperature or 1)
            return mass[:-1].searchsorted((request.uniform + slack) * mass[-1], "right")

        last = drawn(tolerance) if request.uniform > 0 else 0
        return self.tokens[drawn(-tolerance) : last + 1]


class Expected:
    """What one row must give for one request."""

    def __init__(self, logits, request):
        request = request.narrowed()
        self._logits, self._request = logits, request
        self._raw = logits[: request.vocab_size].astype(np.float64)
        edited = edit(logits, request)
        self.fails = not edited.max() > -np.inf
        if self.fails:
            return
        self._ranks, self._temperature = Ranks(edited), request.temperature or 1
        self._fewest = self._ranks.count_kept(request, -TOLERANCE)
        self._most = self._ranks.count_kept(request, TOLERANCE)

    def tokens(self):
        return [-1] if self.fails else self._ranks.acceptable(self._request)

    def outputs(self, top):
        """What `check` takes, or None if the row fails or a tolerance leaves more than rounding."""
        if self.fails or self._fewest != self._most or len(self.tokens()) > 1:
            return None
        ranks, count, temperature = self._ranks, self._most, self._temperature
        (token,), probs = self.tokens(), ranks.probs(count, temperature)
        if self._request.logprobs == "raw":
            ranks, temperature = Ranks(self._raw), 1
            count = len(ranks.tokens)
        logprobs, padding = ranks.logprobs(count, temperature), np.full(top, -1)
        if token not in ranks.tokens[:count] or logprobs[:top].min() < -700:
            return None
        top_tokens = np.append(ranks.tokens[:count], padding)[:top]
        top_logprobs = np.append(logprobs, padding * np.inf)[:top]
        return token, logprobs[list(ranks.tokens).index(token)], top_tokens, top_logprobs, probs

    def check(self, token, logprob, top_tokens, top_logprobs, probs):
        assert token in self.tokens()
        if self.fails:
            assert not probs.any()
            return self._check_logprobs(None, token, logprob, top_tokens, top_logprobs)

        # Where p's tolerance leaves a choice of cuts, the other outputs must agree with `probs`.
        count = np.clip(np.count_nonzero(probs), self._fewest, self._most)
        # An exponent of up to 70 carries two roundings to F32.
        assert_near(probs, self._ranks.probs(count, self._temperature), rtol=1.2e-5, atol=2.0**-99)
        assert np.count_nonzero(probs) == np.count_nonzero(probs[self._ranks.tokens[:count]])

        source, raw = None, self._raw
        if self._request.logprobs == "processed":
            count = np.clip(np.count_nonzero(top_tokens >= 0), count, self._most)
            source = self._ranks, count, self._temperature
        elif self._request.logprobs == "raw" and raw.max() > -np.inf:
            source = Ranks(raw), len(raw), 1
        self._check_logprobs(source, token, logprob, top_tokens, top_logprobs)

    def _check_logprobs(self, source, token, logprob, top_tokens, top_logprobs):
        shown = np.count_nonzero(top_tokens >= 0)
        assert (top_tokens[shown:] == -1).all() and (top_logprobs[shown:] == -np.inf).all()
        if source is None:
            assert np.isnan(logprob) and shown == 0
            return
        ranks, count, temperature = source
        logprobs = ranks.logprobs(count, temperature)
        with np.errstate(over="ignore"):
            exact = np.full(len(self._logits), -np.inf, np.float32)
            exact[ranks.tokens[:count]] = logprobs
        # A processed token may be left out once its chance is 0, and a raw one once its log is.
        least = -700 if self._request.logprobs == "processed" else np.finfo(np.float32).min
        wanted = min(len(top_tokens), self._request.top_logprobs)
        assert min(wanted, np.count_nonzero(logprobs > least)) <= shown <= min(wanted, count)
        assert top_tokens[:shown].tolist() == ranks.tokens[:shown].tolist()
        found, tokens = np.append(top_logprobs[:shown], logprob), [*top_tokens[:shown], token]
        assert_near(found, exact[tokens], rtol=2**-23, atol=TOLERANCE)


def assert_near(found, exact, rtol, atol):
    wrong = ~np.isclose(found, exact, rtol, atol)
    assert not wrong.any(), f"{found[wrong]} for {exact[wrong]} at {np.flatnonzero(wrong)}"
