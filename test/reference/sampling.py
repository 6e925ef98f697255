"""RandomSample by sorting, and the tokens that count as exact."""

from typing import NamedTuple

import numpy as np


class Draw(NamedTuple):
    """The parameters of one row, in the C API's order."""

    u: float
    p: float = 1.0
    k: int = 0
    t: float = 1.0

    def narrowed(self):
        """What arrives through C's float arguments."""
        u, p, t = np.float32([self.u, self.p, self.t]).tolist()
        return Draw(u, p, self.k, t)


class Ranking:
    """A row without NaN and with a logit above -inf, sorted once for any number of draws."""

    def __init__(self, logits):
        logits = np.asarray(logits).astype(np.float64)
        self.tokens = np.argsort(-logits, kind="stable")
        self._logits = logits[self.tokens]
        self._masses = {}

    def acceptable(self, draw, tolerance):
        """The tokens that the rule gives for some u' and p' within `tolerance` of u and p.

        The drawn rank rises with both, so the two corners bound it. It skips no rank on the way:
        keeping one more token moves the threshold by at most that token's weight, the least yet.
        """
        u, p, k, t = draw.narrowed()
        if u == 0 or p == 0 or k == 1 or t == 0:
            return self.tokens[:1]
        first = self._rank(u - tolerance, p - tolerance, k, t)
        last = self._rank(u + tolerance, p + tolerance, k, t)
        return self.tokens[first : last + 1]

    def check(self, token, draw, tolerance):
        acceptable = self.acceptable(draw, tolerance)
        assert token in acceptable, f"{draw} on {len(self.tokens)} logits"

    def probabilities(self, p, k, t):
        """Each token's chance under a uniform u."""
        kept = self._kept(p, k, t)
        weights = np.diff(kept, prepend=0)
        chances = np.zeros(len(self.tokens))
        chances[self.tokens[: len(kept)]] = weights / kept[-1]
        return chances

    def _mass(self, t):
        """The cumulative weights of the ranks that have any."""
        if t not in self._masses:
            if self._logits[0] == np.inf:
                weights = 1.0 * (self._logits == np.inf)
            else:
                with np.errstate(over="ignore"):
                    weights = np.exp((self._logits - self._logits[0]) / t)
            self._masses[t] = np.cumsum(weights[weights > 0])
        return self._masses[t]

    def _kept(self, p, k, t):
        mass = self._mass(t)
        best = mass[:k] if k > 0 else mass
        return best if p >= 1 else best[: best.searchsorted(p * mass[-1], "left") + 1]

    def _rank(self, u, p, k, t):
        kept = self._kept(p, k, t)
        return min(kept.searchsorted(u * kept[-1], "right"), len(kept) - 1)
