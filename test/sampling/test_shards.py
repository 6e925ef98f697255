"""SampleShard and MergeShards, against Sample and Score on the whole rows."""

import itertools

import numpy as np
import pytest

from harness import CPUS, FLOATS, LAYOUTS, check, refused
from infiniop import Status
from infiniop._core.native import ffi, lib
from sampling.method_settings import method_members, random_settings
from sampling.rows import SHAPES, make_row, natural_temperature, repeated
from sampling.sample_calls import Call

UNDECIDED = lib.INFINIOP_TOKEN_UNDECIDED
NONE, RAW, PROCESSED = range(3)
TOP = 4
NAMES = "tokens", "logprobs", "top_tokens", "top_logprobs", "status", "state"


class Sharded:
    """A call with a row of settings for each row of `logits`, which `cuts` slice."""

    def __init__(self, logits, cuts, settings, given=None, kind=NONE, **options):
        self.logits = repeated(logits, len(settings))
        self.edges, self.given = [0, *cuts, logits.shape[-1]], given
        self._options = options
        self._owner = Call(CPUS[0])
        members = [method_members({"seed": 1} | one) | {"logprobs": kind} for one in settings]
        self.params = self._owner.params("Sample", members)

    def _run(self, cpu, name, outputs, inputs, *parameters):
        arguments = self.params, len(self.params)
        cpu.run(name, outputs, inputs, *arguments, parameters=parameters, **self._options)

    def advice(self):
        advice = ffi.new("infiniopShardAdvice_t *")
        counts = (TOP, 0) if self.given is None else (0, self.given.shape[1])
        params = self.params, len(self.params)
        check(lib.infiniopAdviseShards(advice, *params, self.edges[-1], *counts))
        return advice

    def records(self, size=None):
        """Neighbouring slices have different instruction sets."""
        shape = len(self.edges) - 1, len(self.params), size or self.advice().record_bytes
        records, slices = np.empty(shape, np.uint8), itertools.pairwise(self.edges)
        for record, (start, end), cpu in zip(records, slices, itertools.cycle(CPUS), strict=False):
            inputs = self.logits[:, start:end], self.given
            self._run(cpu, "SampleShard", [record], inputs, start, self.edges[-1])
        return records

    def _outputs(self, without):
        rows = len(self.params)
        shapes = [rows, rows, (rows, TOP), (rows, TOP), rows, rows]
        if self.given is not None:
            shapes[1], without = self.given.shape, (*without, *NAMES[2:4], "state")
        made = zip(NAMES, shapes, "qfqfif", strict=True)
        return {n: None if n in without else np.full(shape, 99, kind) for n, shape, kind in made}

    def merge(self, records, cpu=CPUS[-1], without=()):
        outputs = self._outputs(without)
        self._run(cpu, "MergeShards", outputs.values(), [records, self.given], self.edges[-1])
        return outputs

    def whole(self):
        out = self._outputs(())
        if self.given is None:
            outputs = [*map(out.get, NAMES[:4]), None, out["status"], *[None] * 4, out["state"]]
            self._run(CPUS[-1], "SampleEx", outputs, [self.logits])
        else:
            self._run(
                CPUS[-1], "Score", [out["logprobs"], out["status"]], [self.logits, self.given]
            )
            out["tokens"] = None
        return out

    def decided(self, size=None):
        """Which rows are. Those are checked, and all instruction sets have to merge alike."""
        records, expected = self.records(size), self.whole()
        found, *others = (self.merge(records, cpu) for cpu in CPUS)
        for other in others:
            np.testing.assert_equal(other, found)
        done = found["tokens"] != UNDECIDED
        assert not found["status"][~done].any()
        for name, values in expected.items():
            if values is not None:
                margin = {"rtol": 2**-22, "atol": 1e-5} if "logprobs" in name else {"rtol": 0}
                np.testing.assert_allclose(found[name][done], values[done], **margin, err_msg=name)
        return done


def random_cuts(rng, length):
    """Uneven slices, of which some are empty or hold one token."""
    cuts = rng.integers(length + 1, size=rng.choice([0, 1, 2, 7]))
    return sorted(np.minimum([*cuts, *(cuts[:2] + rng.integers(2))], length).astype(int).tolist())


@pytest.mark.parametrize("shape", SHAPES)
def test_what_is_decided_is_the_whole_rows(shape):
    rng, decided = np.random.default_rng(list(shape.encode())), []
    for trial in range(9):
        row = make_row(shape, int(rng.choice([3, 70, 900, 5003])), FLOATS[trial % 3], trial)
        settings = [random_settings(rng, row) for _ in range(24)]
        for one in settings[::3]:
            one["temperature"] = natural_temperature(row) / 8 or 1.0
        for one in settings[::7]:
            one["vocab_size"] = int(rng.integers(len(row))) + 1
        best = np.argsort(-row.astype(float), kind="stable")[:3]
        tokens = rng.choice([*best, *rng.integers(len(row), size=3), -1], (24, 3))
        options = {"kind": trial // 3, "layout": LAYOUTS[trial % len(LAYOUTS)], "threads": 2}
        for given in None, tokens:
            call = Sharded(row, random_cuts(rng, len(row)), settings, given, **options)
            decided += [*call.decided(), *call.decided(48 + 12 * int(rng.choice([4, 9, 90])))]
    assert np.mean(decided) > 0.2


PEAKED = make_row("normal", 20_000) * np.float32(1.5)


@pytest.mark.parametrize("order", ["transformers", "vllm", "llama.cpp"])
@pytest.mark.parametrize("dtype", FLOATS[:3], ids=str)
def test_top_k_is_always_decided(order, dtype):
    edits = {"repetition_penalty": 1.3, "history": [int(PEAKED.argmax())], "min_p": 0.01}
    common = {"top_k": 50, "top_p": 0.9, "temperature": 0.8, "order": order} | edits
    settings = [common | {"seed": seed} for seed in range(200)]
    call = Sharded(PEAKED.astype(dtype), range(2500, 20_000, 2500), settings, kind=PROCESSED)
    advice = call.advice()
    assert (advice.sure, advice.hopeful, advice.record_bytes) == (200, 0, 48 + 50 * 12)
    assert call.decided().all()


@pytest.mark.parametrize(
    "settings", [{}, {"top_p": 0.5}, {"top_p": 0.999}, {"min_p": 0.02}], ids=str
)
def test_a_peaked_row_is_mostly_decided_without_top_k(settings):
    call = Sharded(PEAKED, [7000], [settings | {"seed": seed} for seed in range(1000)], kind=RAW)
    assert call.advice().hopeful == 1000
    assert call.decided().mean() > 0.9


def test_a_uniform_at_the_edge_between_two_tokens_is_left_undecided():
    weights = np.sort(np.exp(PEAKED.astype(float)))[::-1]
    edges = np.cumsum(weights)[:8] / weights.sum()
    call = Sharded(PEAKED, [9], [{}] * 24)
    for params, uniform in zip(
        call.params, np.add.outer([0, -1e-4, 1e-4], edges).flat, strict=True
    ):
        params.random_source, params.uniform = lib.INFINIOP_RANDOM_GIVEN, uniform
    assert call.decided().tolist() == [False] * 8 + [True] * 16


def test_a_raw_score_takes_a_few_bytes_whatever_the_settings():
    settings = [{"typical_p": 0.5}, {"mirostat": 2}]
    call = Sharded(PEAKED, [1, 1, 9000], settings, np.int32([[0], [19_999]]), RAW)
    assert call.advice().record_bytes == 72
    assert call.decided().all()


def test_a_bad_row_fails_alone():
    logits = np.tile(PEAKED[:1000], (5, 1))
    logits[1, 999], logits[2], logits[3, :500] = np.nan, -np.inf, -np.inf
    call = Sharded(logits, [500], [{"top_k": 5}] * 4 + [{"top_p": 2}])
    found = call.merge(records := call.records())
    assert (found["tokens"] < 0).tolist() == [False, True, True, False, True]
    assert found["status"].tolist() == [0, Status.BAD_PARAM, Status.BAD_PARAM, 0, Status.BAD_PARAM]
    assert call.decided().all()
    with refused("BAD_PARAM", "merge_shards: top_p is 2"):
        call.merge(records, without=["status"])
    call = Sharded(logits, [500], [{"top_k": 5}] * 5)
    with refused("BAD_PARAM", "merge_shards: row 1 of logits holds a NaN"):
        call.merge(call.records(), without=["status"])


def test_records_that_do_not_belong_together_are_refused():
    def call_with(cuts=(300, 600), **settings):
        return Sharded(PEAKED[:900], cuts, [{"top_k": 5, "history": [1, 2]} | settings])

    call = call_with()
    records = call.records()
    newer = records.copy()
    newer[2, 0, 0] += 1
    for bad, words in [
        (newer, "records has version 2 at [2, 0], expected 1"),
        (records[::-1], "has the logits [600, 900) of 900 at [0, 0]"),
        (records[:2], "has the logits [300, 600) of 900 at [1, 0]"),
        (np.stack([records[0], *call_with((299, 600)).records()[1:]]), "[299, 600)"),
        (np.stack([*records[:2], call_with(seed=2).records()[2]]), "other settings at [2, 0]"),
        (call_with(history=[1, 3]).records(), "other settings at [0, 0]"),
        (records[..., :59], "expected 60 bytes or more"),
    ]:
        with refused("BAD_TENSOR_SHAPE" if "bytes" in words else "BAD_PARAM", words):
            call.merge(bad)


def test_only_a_greedy_row_may_have_fresh_randomness():
    call = Sharded(PEAKED, [5], [{"temperature": 0}, {}])
    call.params[0].random_source = lib.INFINIOP_RANDOM_FRESH
    assert call.decided()[0]
    call.params[1].random_source = lib.INFINIOP_RANDOM_FRESH
    with refused("BAD_PARAM", "sample_shard: random_source is FRESH in row 1"):
        call.records()


def test_a_damaged_record_gives_no_token_outside_the_row(cpu, rng):
    row = PEAKED[:700]
    for given in None, rng.integers(700, size=(60, 2)):
        for kind in RAW, PROCESSED:
            call = Sharded(row, [200], [random_settings(rng, row) for _ in range(60)], given, kind)
            records = call.records(48 + 12 * 20)
            for share in 0.003, 0.03, 0.3:
                words = records.view(np.int32)[..., 6:]  # what follows the digest
                noise = rng.choice([-1, 0, 2**31 - 1, 0x7F800000, 0x3F800000, 5, 700], words.shape)
                np.copyto(words, noise, "unsafe", rng.random(words.shape) < share)
                tokens = call.merge(records, cpu)["tokens"]
                assert ((tokens >= UNDECIDED) & (tokens < 700)).all()
