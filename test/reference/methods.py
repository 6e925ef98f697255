"""Every step of Sample in float64: on the sorted row, and with the history searched naively.

Settings are a dict under the names that `infiniop.sample` gives them.
"""

import itertools
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from reference.philox import XTC, uniform_at

DEFAULTS = {
    "temperature": 1.0, "top_k": 0, "top_p": 1.0, "min_p": 0.0, "order": "transformers",
    "typical_p": 1.0, "top_n_sigma": 0.0, "xtc_probability": 0.0, "xtc_threshold": 0.1,
    "epsilon_cutoff": 0.0, "eta_cutoff": 0.0, "top_h": 0.0, "min_keep": 0, "keep_ties": False,
    "dynatemp_range": 0.0, "dynatemp_exponent": 1.0, "mirostat": 0, "mirostat_tau": 5.0,
    "mirostat_eta": 0.1, "adaptive_target": -1.0, "adaptive_decay": 0.9, "state": None,
    "mask": None, "allowed_tokens": None, "bias": {}, "history": (), "prompt": (),
    "repetition_penalty": 1.0, "frequency_penalty": 0.0, "presence_penalty": 0.0,
    "penalty_last_n": None, "dry_multiplier": 0.0, "dry_base": 1.75, "dry_allowed_length": 2,
    "dry_penalty_last_n": 64, "dry_breakers": (), "no_repeat_ngram_size": 0, "bad_words": (),
    "min_tokens": 0, "stop_tokens": (), "seed": 0, "step": 0,
}  # fmt: skip
_LAST = "typical_p epsilon_cutoff eta_cutoff xtc"
ORDERS = {
    "transformers": f"top_n_sigma temperature top_h top_k top_p min_p {_LAST}",
    "vllm": f"top_n_sigma temperature top_h min_p top_k top_p {_LAST}",
    "llama.cpp": "top_n_sigma top_h top_k typical_p top_p min_p epsilon_cutoff eta_cutoff xtc "
    "temperature",
    "joint": f"top_n_sigma temperature top_p top_h top_k min_p {_LAST}",
}
# How far a threshold is moved to see whether rounding could change the answer.
SLACK = 4e-6


def _sequences(entries):
    return [list(np.atleast_1d(entry)) for entry in entries]


def _last(tokens, count):
    return tokens if count < 0 else tokens[max(len(tokens) - count, 0) :]


def dry_amounts(context, s):
    """By token."""
    window, breakers = _last(context, s.dry_penalty_last_n), _sequences(s.dry_breakers)
    reach = len(window)
    for start in reversed(range(len(window))):
        if found := [len(b) for b in breakers if window[start : start + len(b)] == b]:
            reach = len(window) - start - max(found)
            break
    amounts = {}
    for end in range(len(window) - 1):
        length = 0
        while length <= end and length < reach and window[end - length] == window[-1 - length]:
            length += 1
        if length >= s.dry_allowed_length and [token := window[end + 1]] not in breakers:
            power = length - s.dry_allowed_length
            if s.dry_base > 1:
                power = min(power, int(88.7228391 / np.log(s.dry_base)))
            amount = np.float32(min(s.dry_multiplier * s.dry_base**power, np.finfo("f").max))
            amounts[token] = max(amounts.get(token, 0), float(amount))
    return amounts


def allowed(size, context, generated, s):
    ids, n = np.arange(size), s.no_repeat_ngram_size
    passes = np.ones(size, bool) if s.mask is None else np.array(s.mask, bool)
    if s.allowed_tokens is not None:
        passes &= np.isin(ids, s.allowed_tokens)
    grams = [context[i : i + n] for i in range(len(context) - n + 1)] if n else []
    for *start, last in _sequences(s.bad_words) + grams:
        if _last(context, len(start)) == start:
            passes &= ids != last
    if generated < s.min_tokens and (rest := passes & ~np.isin(ids, s.stop_tokens)).any():
        return rest
    return passes


def entropy_of(q):
    return -(q[q > 0] * np.log(q[q > 0])).sum()


class _Chain:
    """`ids` are the kept tokens, best first. A positive `slack` makes each filter keep more."""

    def __init__(self, logits, s, slack, shift):
        self.s, self.slack, self.shift, self.t = s, slack, shift, 1.0
        self.real = np.float64 if logits.dtype == np.float64 else np.float32
        self.history = [token for token in s.history if token != -1]
        self.context = [token for token in s.prompt if token != -1] + self.history
        self.x = logits.astype(np.float64)
        for token, bias in s.bias.items():
            self.x[token] += np.float32(bias)
        self.x[~allowed(len(logits), self.context, len(self.history), s)] = -np.inf
        self.ids = None

    def rank(self):
        self.x = self.x.astype(self.real).astype(np.float64)
        finite = np.flatnonzero(self.x > -np.inf) if self.ids is None else np.sort(self.ids)
        self.ids = finite[np.argsort(-self.x[finite], kind="stable")]

    @property
    def y(self):
        return (self.x[self.ids] - self.x[self.ids[0]]) / self.t

    @property
    def q(self):
        return np.exp(self.y) / np.exp(self.y).sum()

    def cut(self, count, least=0, ties=None):
        count, x = min(max(count, least, 1), len(self.ids)), self.x[self.ids]
        if self.s.keep_ties is True if ties is None else ties:
            count = np.count_nonzero(x >= x[count - 1])
        self.ids = self.ids[:count]

    def cut_at_share(self, share, least=0):
        passing = np.count_nonzero((self.q >= share * (1 - self.slack)) | (self.y == 0))
        self.cut(passing, least)

    def penalties(self):
        s, x, size = self.s, self.x, len(self.x)
        window = self.context if s.penalty_last_n is None else _last(self.context, s.penalty_last_n)
        counted = self.history if s.penalty_last_n is None else window
        for token in {token for token in window if token < size}:
            r, count = s.repetition_penalty, counted.count(token)
            x[token] = x[token] / r if x[token] > 0 else x[token] * r
            x[token] -= count and (count * s.frequency_penalty + s.presence_penalty) * self.t

    def dry(self):
        if self.s.dry_multiplier > 0 and self.s.dry_base >= 1:
            for token, amount in dry_amounts(self.context, self.s).items():
                if token < len(self.x):
                    self.x[token] -= amount * self.t

    def temperature(self):
        s, t = self.s, self.s.temperature
        if s.dynatemp_range > 0 and len(self.ids) > 1:
            least, most = max(0, t - s.dynatemp_range), t + s.dynatemp_range
            evenness = max(entropy_of(self.q) + self.slack / 1e4, 0) / np.log(len(self.ids))
            t = least + (most - least) * evenness**s.dynatemp_exponent
        if t == 0:
            self.ids = self.ids[:1]
        self.t = t or 1.0

    def top_k(self):
        s = self.s
        if s.top_k > 0:
            binds = isinstance(s.order, str) and s.order != "llama.cpp"
            self.cut(s.top_k, s.min_keep * binds, bool(s.keep_ties))

    def top_p(self):
        if self.s.top_p < 1:
            self.cut(self.q.cumsum().searchsorted(self.s.top_p + self.slack) + 1, self.s.min_keep)

    def min_p(self):
        if self.s.min_p > 0:
            self.cut_at_share(self.s.min_p * self.q[0], self.s.min_keep)

    def typical_p(self):
        if self.s.typical_p < 1:
            q = self.q
            distances = abs(self.y - q @ self.y + self.shift)
            order = distances.argsort(kind="stable")
            count = q[order].cumsum().searchsorted(self.s.typical_p + self.slack) + 1
            radius = distances[order[min(max(count, self.s.min_keep), len(q)) - 1]]
            self.ids = self.ids[distances <= radius * (1 + max(self.slack, 0) / 16)]

    def top_n_sigma(self):
        if self.s.top_n_sigma > 0:
            x = self.x[self.ids]
            self.ids = self.ids[x[0] - x <= self.s.top_n_sigma * x.std() * (1 + self.slack)]

    def xtc(self):
        s = self.s
        if uniform_at(s.seed, s.step, XTC) < s.xtc_probability and s.xtc_threshold <= 0.5:
            likely = np.count_nonzero(self.q >= s.xtc_threshold * (1 + self.slack))
            dropped, x = likely - 1, self.x[self.ids]
            if s.keep_ties is True and likely:
                dropped = np.count_nonzero(x > x[likely - 1])
            if likely > 1 and len(self.ids) - dropped >= s.min_keep:
                self.ids = self.ids[dropped:]

    def epsilon_cutoff(self):
        if 0 < self.s.epsilon_cutoff < 1:
            self.cut_at_share(self.s.epsilon_cutoff, self.s.min_keep)

    def eta_cutoff(self):
        if 0 < (eta := self.s.eta_cutoff) < 1:
            self.cut_at_share(min(eta, np.sqrt(eta) * np.exp(-entropy_of(self.q))), self.s.min_keep)

    def top_h(self):
        if self.s.top_h > 0:
            q = self.q[:100] / self.q[:100].sum()
            running = (-q * np.log(np.maximum(q, 1e-300))).cumsum()
            limit = self.s.top_h * running[-1] + self.slack * (self.s.top_h < 1)
            self.cut(np.count_nonzero(running <= limit))

    def mirostat(self, mu):
        if self.s.mirostat == 2:
            self.cut_at_share(2.0**-mu)
        elif len(y := self.y[:100]) > 1:
            a = np.diff(np.log(np.arange(1, len(y) + 1)))
            s = a @ -np.diff(y) / (a @ a)
            count = ((s - 1) * 2.0**mu / (1 - len(self.x) ** (1 - s))) ** (1 / s)
            self.cut(int(min(count * (1 + self.slack), len(self.x))))


class Outcome(NamedTuple):
    ids: np.ndarray  # in the order of the draw
    probs: np.ndarray  # theirs
    states: np.ndarray | None  # the next one, if that token is drawn

    def by_token(self, size):
        probs = np.zeros(size)
        probs[self.ids] = self.probs
        return probs


@np.errstate(all="ignore")
def _run(logits, s, slack, shift):
    chain = _Chain(logits, s, slack, shift)
    steps = ORDERS[s.order].split() if isinstance(s.order, str) else list(s.order)
    steps = [edit for edit in ("penalties", "dry") if edit not in steps] + steps
    for edit in "penalties", "dry":
        if steps[0] == edit:
            getattr(chain, steps.pop(0))()
    chain.rank()
    if not len(chain.ids):
        return None
    for step in steps:
        getattr(chain, step)()
        if step in ("penalties", "dry"):
            chain.rank()

    if s.mirostat:
        chain.mirostat(mu := 2 * s.mirostat_tau if s.state is None else s.state)
        return Outcome(
            chain.ids, chain.q, mu + s.mirostat_eta * (np.log2(chain.q) + s.mirostat_tau)
        )
    if s.adaptive_target >= 0:
        average, q = s.adaptive_target if s.state is None else s.state, chain.q
        gap = abs(q - np.clip(2 * s.adaptive_target - average, 0, 1)) / 0.3
        weights, decay = np.exp(5 - 10 * gap**2 / (1 + gap)), min(s.adaptive_decay, 0.99)
        return Outcome(chain.ids, weights / weights.sum(), decay * average + (1 - decay) * q)
    return Outcome(chain.ids, chain.q, None)


def outcomes(logits, settings):
    """The outcome, and then any others that rounding could give. It is None if the row fails."""
    narrowed = {k: float(np.float32(v)) if type(v) is float else v for k, v in settings.items()}
    s = SimpleNamespace(**DEFAULTS | narrowed)
    found = [_run(logits, s, 0, 0)]
    shifts = (-SLACK, SLACK) if s.typical_p < 1 else (0,)
    for slack, shift in itertools.product((-SLACK, SLACK), shifts) if found[0] else ():
        other = _run(logits, s, slack, shift)
        if not any(np.array_equal(other.ids, known.ids) for known in found):
            found.append(other)
    return found


def beam_step(logits, scores, count):
    """Triples of a score, a beam and a token, best first."""
    x = logits.astype(np.float64)
    with np.errstate(invalid="ignore"):
        x -= x.max(axis=1, keepdims=True)
        totals = np.float32(scores)[:, None] + x - np.log(np.exp(x).sum(axis=1, keepdims=True))
    live = np.argwhere(totals > -np.inf).tolist()
    return [(totals[*at], *at) for at in sorted(live, key=lambda at: -totals[*at])[:count]]
