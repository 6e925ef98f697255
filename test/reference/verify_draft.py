"""VerifyDraft for one row."""

import numpy as np

TOLERANCE = 2e-6


def verify(target, drafted, draft, accept_uniforms, resample_uniforms):
    """How many tokens are accepted, and those that may follow for some u' near u."""
    target = target.astype(np.float64)
    weights, position = target[len(drafted)], len(drafted)
    for i, token in enumerate(drafted):
        p = target[i]
        q = np.arange(len(p)) == token if draft is None else draft[i].astype(np.float64)
        if not accept_uniforms[i] * q[token] < p[token]:
            excess = np.where(q, 0, p) if draft is None else np.maximum(p - q, 0)
            weights, position = excess if excess.any() else p, i
            break
    tokens = np.flatnonzero(weights)
    mass = weights[tokens].cumsum()
    goals = (resample_uniforms[position] + np.array([-TOLERANCE, TOLERANCE])) * mass[-1]
    first, last = mass[:-1].searchsorted(goals, "right")
    return position, tokens[first : last + 1]
