"""The rule on integer masses, to the bit, as docs/reference/sampling.md states it."""

from fractions import Fraction
from itertools import accumulate
from math import ceil, floor, log2

import numpy as np

F = np.float32
A, B, C = F(4.3327885), F(12.49532), F(18.026922)


def masses_of(logits, temperature):
    """For finite logits that are not F64, and a temperature that is not extreme."""
    x = logits.astype(F)
    y = np.maximum((x - x.max()) * F(log2(np.e) / float(F(temperature))), F(-100))
    n = np.rint(4 * y)
    r, n = y - n / 4, n.astype(int)
    powers = np.ldexp(F(2 ** (n % 4 / 4) / float(C)), n // 4 + 42)
    return [int(mass) for mass in np.rint((((r + A) * r + B) * r + C) * powers)]


class Ranking:
    """Draws with temperature, top-k and top-p, in that order."""

    def __init__(self, logits, temperature=1.0, top_k=0, top_p=1.0):
        ids = np.argsort(-logits.astype(F), kind="stable")[: top_k or None]
        running = list(accumulate(masses_of(logits[ids], temperature)))
        goal = ceil(Fraction(float(F(top_p))) * running[-1])
        count = len(ids) if top_p == 1 else np.searchsorted(running, goal) + 1
        self.ids, self.running = ids[:count], np.array(running[:count])

    def token(self, uniform):
        goal = floor(Fraction(float(F(uniform))) * int(self.running[-1]))
        return int(self.ids[self.running.searchsorted(goal, "right")])
