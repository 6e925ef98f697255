"""Calls that reach every kernel of the samplers, few enough for an emulator."""

import itertools

import numpy as np

from cases.support.calls import Call, Structs, finite, within
from reference.dtypes import FLOATS
from reference.sample import ORDERS, TOLERANCE, Draw, Expected, Ranks, Request, pack_mask
from reference.verify_draft import verify
from sampling import golden
from sampling.method_settings import method_members
from sampling.requests import sample_members, spread_of_draws, spread_of_requests, verify_members
from sampling.rows import SHAPES, make_row, repeated

I32 = np.dtype(np.int32)


def _integers(values):
    return Call([], np.int32(values), I32)


def _tokens(inputs, acceptable, shape, **options):
    """A call that may give any of the `acceptable` tokens in each place."""
    first = np.int32([tokens[0] for tokens in acceptable]).reshape(shape)
    return Call(inputs, first, I32, alternatives=[np.int32(t[1:]) for t in acceptable], **options)


def _random_sample(rng, shape, dtype, longest):
    row = make_row(shape, int(rng.integers(longest // 4, longest + 1)), dtype)
    draws = spread_of_draws(row, 9, rng)
    draws += [Draw(0), Draw(1, 0.95, t=1e-43), Draw(rng.random(), k=50, t=1e38)]
    ranks = Ranks(row)
    acceptable = [ranks.acceptable(draw.request()) for draw in draws]
    columns = map(np.array, zip(*draws, strict=True), "ffif")
    rows, settings = repeated(row, len(draws)), (*columns, len(draws))
    yield "RandomSampleBatch", _tokens([rows], acceptable, -1, settings=settings)
    if longest < 1000 or shape == "normal":  # It has the same kernels, and the file is large.
        yield "RandomSample", _tokens([row], acceptable[:1], (), settings=draws[0])


def _sample(rng, dtype, length):
    rows, requests, expected = [], [], []
    while len(rows) < 32:
        row = make_row("normal", length, dtype, rng.integers(1000))
        [request] = spread_of_requests(row, 1, rng)
        if len(rows) % 2:  # Wide cuts have kernels of their own, which a random choice can miss.
            at = len(rows) // 2
            top_k, top_p = [(0, 1), (0, 0.95), (length // 2, 0.95), (length // 2, 1)][at // 4]
            mask = pack_mask(rng.random(length) < 0.5) if at % 3 else None
            request = Request(3, top_k, top_p, 0, list(ORDERS)[at % 4], mask=mask)
            request = request._replace(uniform=rng.random(), logprobs="processed")
        if outputs := Expected(row, request).outputs(top=8):
            rows.append(row)
            requests.append(sample_members(request))
            expected.append(outputs)
    tokens, logprobs, top_tokens, top_logprobs, probs = map(np.array, zip(*expected, strict=True))
    others = (
        within(logprobs, TOLERANCE + 2**-23 * abs(finite(logprobs))),
        _integers(top_tokens),
        within(top_logprobs, TOLERANCE + 2**-23 * abs(finite(top_logprobs))),
        within(probs, 1e-5 * probs + 2.0**-99 * (probs > 0)),
        _integers([0] * len(rows)),
    )
    settings = Structs("sample_params", requests), len(rows)
    return Call([np.stack(rows)], np.int32(tokens), I32, others=others, settings=settings)


def _verify_draft(rng, dtype, length, random_draft):
    # The operator does not need its probabilities to sum to 1. These often accept a fixed draft.
    target, draft = (rng.random((16, n, length)) for n in (3, 2))
    target, draft = target.astype(dtype), draft.astype(dtype) if random_draft else None
    drafted, uniforms = rng.integers(0, length, (16, 2), I32), rng.random((16, 3), np.float32)
    accepted, acceptable = [], []
    for row, u in enumerate(uniforms.tolist()):
        q = draft[row] if random_draft else None
        count, following = verify(target[row], drafted[row], q, u, u[-1:] * 3)
        accepted.append(count)
        acceptable += [*drafted[row, :count, None], following, *[[-1]] * (2 - count)]
    settings = Structs("verify_draft", [verify_members(uniforms=u) for u in uniforms]), 16
    options = {"others": (_integers(accepted),), "settings": settings}
    return _tokens([target, drafted, draft], acceptable, (16, 3), **options)


def _golden(row, settings, tokens):
    """The very same token on every machine."""
    members = [method_members(settings | {"seed": seed}) for seed in range(len(tokens))]
    structs = Structs("sample_params", members), len(tokens)
    return Call(
        [repeated(row, len(tokens))], np.int32(tokens), I32, others=(None,) * 10, settings=structs
    )


def calls():
    """Yields the C name, a label and a Call."""
    for row, settings, tokens, _ in golden.read():
        yield "SampleEx", f"golden {settings}", _golden(row, settings, tokens)
    rng = np.random.default_rng(0)
    for dtype in FLOATS:
        for shape, longest in itertools.product(SHAPES, [70, 600, 3000, 12_000, 40_000]):
            for name, call in _random_sample(rng, shape, dtype, longest):
                yield name, f"{dtype} {shape} {longest}", call
        for length in 45, 523, 5003:
            yield "Sample", f"{dtype} {length}", _sample(rng, dtype, length)
        for options in itertools.product([45, 523], [True, False]):
            yield "VerifyDraft", f"{dtype} {options}", _verify_draft(rng, dtype, *options)
