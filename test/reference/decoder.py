"""A decoder's operators, as plainly as NumPy can put them."""

import numpy as np


def below_top(x, axis=-1):
    return x - x.max(axis, keepdims=True, initial=-np.inf)


def softmax(x, axis=-1):
    terms = np.exp(below_top(x, axis))
    return terms / terms.sum(axis, keepdims=True)


def log_softmax(x, axis=-1):
    gaps = below_top(x, axis)
    return gaps - np.log(np.exp(gaps).sum(axis, keepdims=True))


def causal(x, hidden=-np.inf):
    """x [..., S, T], with `hidden` where row i may not look: past column T - S + i."""
    rows, columns = x.shape[-2:]
    return np.where(np.tri(rows, columns, columns - rows, bool), x, hidden)


def pairs(width, layout):
    """Where the first and the second elements of a head's pairs are."""
    if layout == "gpt_j":
        return np.s_[..., 0::2], np.s_[..., 1::2]
    return np.s_[..., : width // 2], np.s_[..., width // 2 :]


def rope(x, pos, sin, cos, layout):
    """The result, and the size of the two products in each element."""
    first, second = pairs(x.shape[-1], layout)
    u, v, s, c = x[first], x[second], sin[pos][..., None, :], cos[pos][..., None, :]
    y, size = np.empty_like(x), np.empty_like(x)
    y[first], y[second] = u * c - v * s, u * s + v * c
    size[first], size[second] = abs(u * c) + abs(v * s), abs(u * s) + abs(v * c)
    return y, size


def for_each_head(cache, q):
    return cache.repeat(len(q) // len(cache), 0)


def scores(q, keys):
    """[Hq, S, T], for q [Hq, S, D] and keys [Hkv, T, D]."""
    return q @ for_each_head(keys, q).swapaxes(1, 2) / np.sqrt(max(q.shape[-1], 1))


def attention(q, keys, values):
    """[S, Hq, D]. The last S keys are those of the queries' own tokens."""
    return (softmax(causal(scores(q, keys))) @ for_each_head(values, q)).swapaxes(0, 1)


def topk(x, k, axis, largest):
    """The indices, best first. NaN is above everything, and the first of equals wins."""
    sign, nan = -1 if largest else 1, np.isnan(x)
    order = np.lexsort((sign * np.where(nan, 0, x), sign * nan), axis)
    return order.take(np.arange(min(k, x.shape[axis])), axis)
