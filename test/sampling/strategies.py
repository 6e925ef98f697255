"""Hypothesis strategies that dwell on edges."""

import ml_dtypes
import numpy as np
from hypothesis import strategies as st

from harness import LAYOUTS
from reference.sample import Draw
from sampling.requests import HUGE, TINY
from sampling.rows import SHAPES, make_row

BELOW_ONE = 1 - 2.0**-24
INT_MIN, INT_MAX = -(2**31), 2**31 - 1

layouts = st.sampled_from(LAYOUTS)

# st.floats favours tiny values, so the even grid is there to cover the middle.
fractions = st.one_of(
    st.integers(1, 999).map(lambda n: n / 1000),
    st.sampled_from([1.0, BELOW_ONE, 0.99999, 0.5, 1e-9, TINY, 0.0, -0.0]),
    st.floats(0, 1, width=32),
)

temperatures = st.one_of(
    st.floats(0.125, 4, width=32),
    st.sampled_from([1.0, 1e-4, 1e-38, TINY, 1e4, 1e38, HUGE, 0.0, -0.0]),
    st.floats(0, HUGE, width=32),
)


def topks(length):
    edges = [0, 2, length - 1, length, length + 1, INT_MAX, -1, INT_MIN, 1]
    return st.sampled_from(edges) | st.integers(0, length)


def draws(length):
    return st.builds(Draw, fractions, fractions, topks(length), temperatures)


def shaped_rows(dtype, lengths):
    shapes = st.sampled_from(list(SHAPES))
    return st.builds(make_row, shapes, lengths, st.just(dtype), st.integers(0, 999))


def short_rows(dtype):
    """Rows whose every element Hypothesis chooses, and can shrink."""
    info = ml_dtypes.finfo(dtype)
    most, least = float(info.max), float(info.smallest_subnormal)
    edges = [0.0, -0.0, 1.0, -np.inf, np.inf, most, -most, least, -least]
    logits = st.sampled_from(edges) | st.floats(-8, 8) | st.floats(-most, most)
    rows = st.lists(logits, min_size=1, max_size=20).filter(lambda row: max(row) > -np.inf)
    return rows.map(lambda row: np.array(row).astype(dtype))


def rows(dtype):
    return short_rows(dtype) | shaped_rows(dtype, st.integers(1, 3000))
