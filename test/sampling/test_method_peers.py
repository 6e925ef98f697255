"""The methods beside llama.cpp's and transformers' own samplers."""

import ctypes as c
import os
from pathlib import Path

import numpy as np
import pytest

import infiniop
from infiniop._cli.logits_file import shipped
from reference.sample import ids_in

pytestmark = pytest.mark.xdist_group("sample_peers")

HISTORY = [260, 28, 253, 30, 28, 253, 198, 260, 28, 253, 7, 260, 28, 253, 198, 260, 28, 253]


def rows():
    """The peers cut through ties in no defined order, so these have none."""
    rng = np.random.default_rng(0)
    logits = shipped().rows[:, :20_000].astype(np.float32)
    return np.float32(
        [*(logits + rng.normal(0, 0.02, logits.shape)), *rng.normal(0, 3, (2, 20_000))]
    )


def check_distribution(row, settings, kept, probs):
    """The peers add up in F32, so a cut deep in the row may fall a few tokens apart."""
    ours = infiniop.sample(row, kept=True, probs=True, **settings)
    differing = set(ids_in(ours.kept)) ^ set(kept)
    assert len(differing) <= len(kept) // 500
    both = sorted(set(kept) - differing)
    np.testing.assert_allclose(ours.probs[both], probs[both], rtol=5e-4, atol=1e-25)


@pytest.mark.peers
@pytest.mark.parametrize(
    "settings",
    [
        {"typical_p": 0.2},
        {"typical_p": 0.9, "temperature": 1.3},
        {"epsilon_cutoff": 3e-4},
        {"eta_cutoff": 2e-3, "top_p": 0.95},
        {"top_h": 0.4, "temperature": 2.0},
        {
            "top_k": 2,
            "top_p": 0.1,
            "min_p": 0.9,
            "typical_p": 0.1,
            "eta_cutoff": 0.9,
            "min_keep": 5,
        },
        {"top_h": 0.95, "top_k": 30, "typical_p": 0.8, "epsilon_cutoff": 0.01, "temperature": 1.5},
        {"no_repeat_ngram_size": 3, "top_k": 400},
        {"bad_words": [[7], [28, 253, 30], [5, 253, 260]], "repetition_penalty": 1.2},
        {"min_tokens": 11, "stop_tokens": [30, 198]},
        {"min_tokens": 10, "stop_tokens": [30, 198]},
    ],
    ids=str,
)
def test_transformers(torch, settings):
    import transformers as t

    least = {"min_tokens_to_keep": settings.get("min_keep", 1)}
    # In the order of `generate`.
    makers = {
        "repetition_penalty": t.RepetitionPenaltyLogitsProcessor,
        "no_repeat_ngram_size": t.NoRepeatNGramLogitsProcessor,
        "bad_words": t.NoBadWordsLogitsProcessor,
        "min_tokens": lambda n: t.MinNewTokensLengthLogitsProcessor(8, n, settings["stop_tokens"]),
        "temperature": t.TemperatureLogitsWarper,
        "top_h": t.TopHLogitsWarper,
        "top_k": lambda value: t.TopKLogitsWarper(value, **least),
        "top_p": lambda value: t.TopPLogitsWarper(value, **least),
        "min_p": lambda value: t.MinPLogitsWarper(value, **least),
        "typical_p": lambda value: t.TypicalLogitsWarper(value, **least),
        "epsilon_cutoff": lambda value: t.EpsilonLogitsWarper(value, **least),
        "eta_cutoff": lambda value: t.EtaLogitsWarper(value, **least),
    }
    chain = t.LogitsProcessorList(make(settings[n]) for n, make in makers.items() if n in settings)
    for row in rows():
        [scores] = chain(torch.tensor([HISTORY]), torch.tensor(row[None], dtype=torch.float64))
        kept, context = (
            np.flatnonzero(scores.isfinite()),
            {"prompt": HISTORY[:8], "history": HISTORY[8:]},
        )
        check_distribution(row, settings | context, kept.tolist(), scores.softmax(0).numpy())


@pytest.mark.peers
def test_ties_are_kept_as_transformers_keeps_them(torch):
    from transformers import TopKLogitsWarper

    logits = torch.tensor(shipped().rows).bfloat16()
    theirs = TopKLogitsWarper(50)(None, logits).isfinite()
    ours = infiniop.sample(logits, top_k=50, keep_ties=True, kept=True).kept
    assert list(map(ids_in, ours)) == [np.flatnonzero(row).tolist() for row in theirs]
    assert theirs.sum() > 4 * 50


class Candidates(c.Structure):
    _fields_ = (
        ("data", c.c_void_p),
        ("size", c.c_size_t),
        ("selected", c.c_int64),
        ("sorted", c.c_bool),
    )


class Llama:
    """A chain of llama.cpp's samplers, in its default order."""

    def __init__(self, size, s, history=HISTORY):
        folder = Path(os.environ["INFINIOP_LLAMA_CPP"]).parent
        self._lib, self._stages = c.CDLL(next(folder.glob("*/libllama.so"))), []
        # Two constructors changed with ggml 1.0.
        dry = "_Z30llama_sampler_init_dry_testing{}ffiiRKSt6vectorIS_IiSaIiEESaIS1_EE"
        is_old = hasattr(self._lib, dry.format("i"))
        least = c.c_size_t(s.get("min_keep", 0))
        if "penalty_last_n" in s:
            amounts = [s[f"{kind}_penalty"] for kind in ("repetition", "frequency", "presence")]
            self._add("penalties", *[size] * (not is_old), s["penalty_last_n"], *amounts)
        if "dry_multiplier" in s:
            words = [np.int32(word) for word in s.get("dry_breakers", [[19_999]])]
            vectors = np.array([self._vector(word) for word in words])
            settings = [s["dry_multiplier"], 1.75, s.get("dry_allowed_length", 2), 64]
            breakers = (c.c_size_t * 3)(*self._vector(vectors))
            self._add(dry.format("i" * is_old), *[4096] * is_old, *settings, breakers)
        self.accept(*history)
        for name, stage, *arguments in [
            ("top_n_sigma", "top_n_sigma"),
            ("top_k", "top_k"),
            ("typical_p", "typical", least),
            ("top_p", "top_p", least),
            ("min_p", "min_p", least),
            ("xtc_probability", "xtc", s.get("xtc_threshold", 0.1), least, 0),
            (
                "temperature",
                "temp_ext",
                s.get("dynatemp_range", 0.0),
                s.get("dynatemp_exponent", 1.0),
            ),
        ]:
            if name in s:
                self._add(stage, s[name], *arguments)
        if s.get("mirostat") == 1:
            self._add("mirostat", size, 0, s["mirostat_tau"], 0.1, 100)
        elif s.get("mirostat") == 2:
            self._add("mirostat_v2", 0, s["mirostat_tau"], 0.1)
        elif "adaptive_target" in s:
            self._add("adaptive_p", s["adaptive_target"], 0.9, 0)
        else:
            self._add("dist", 0)

    @staticmethod
    def _vector(array):
        """The three pointers of a std::vector."""
        return [array.ctypes.data, *[array.ctypes.data + array.nbytes] * 2]

    def _add(self, name, *arguments):
        make = getattr(self._lib, name if name.startswith("_Z") else f"llama_sampler_init_{name}")
        make.restype = c.c_void_p
        values = [c.c_float(value) if type(value) is float else value for value in arguments]
        self._stages.append(c.c_void_p(make(*values)))

    def accept(self, *tokens):
        for token in tokens:
            for stage in self._stages:
                self._lib.llama_sampler_accept(stage, token)

    def sample(self, row):
        """The token, the kept ids, and every token's probability."""
        data = np.zeros(len(row), [("id", "i4"), ("logit", "f4"), ("p", "f4")])
        data["id"], data["logit"] = np.arange(len(row)), row
        candidates = Candidates(data.ctypes.data, len(row), -1, False)
        for stage in self._stages:
            self._lib.llama_sampler_apply(stage, c.byref(candidates))
        left = np.frombuffer(c.string_at(candidates.data, 12 * candidates.size), data.dtype)
        probs = np.zeros(len(row))
        probs[left["id"]] = left["p"]
        kept = left["id"][left["logit"] > -np.inf].tolist()
        return int(left["id"][candidates.selected]), kept, probs


DEFAULTS = {"top_k": 40, "top_p": 0.95, "min_p": 0.05, "temperature": 0.8}
PENALTIES = {"repetition_penalty": 1.3, "frequency_penalty": 0.2, "presence_penalty": 0.4}


@pytest.mark.hosts
@pytest.mark.parametrize(
    "settings",
    [
        {"typical_p": 0.5},
        {"top_n_sigma": 2.5, "temperature": 3.0},
        {"xtc_probability": 1.0, "xtc_threshold": 0.02},
        {"top_k": 300, "temperature": 1.0, "dynatemp_range": 0.7, "dynatemp_exponent": 1.5},
        {"top_k": 3, "top_p": 0.1, "min_p": 0.9, "min_keep": 5},
        {"top_p": 0.1, "min_p": 0.9, "xtc_probability": 1.0, "min_keep": 4},
        PENALTIES | {"penalty_last_n": 12},
        {"dry_multiplier": 0.8},
        {"dry_multiplier": 2.0, "dry_allowed_length": 1, "dry_breakers": [[198]]},
        {"dry_multiplier": 2.0, "dry_breakers": [[253, 198, 260], [7]]},
        DEFAULTS
        | PENALTIES
        | {"penalty_last_n": 64, "dry_multiplier": 0.8, "xtc_probability": 1.0},
        DEFAULTS | {"typical_p": 0.7},
    ],
    ids=str,
)
def test_llama_cpp(settings):
    for row in rows():
        _, kept, probs = Llama(len(row), settings).sample(row)
        context = {"order": "llama.cpp", "prompt": HISTORY[:8], "history": HISTORY[8:]}
        check_distribution(row, settings | context, kept, probs)


@pytest.mark.hosts
@pytest.mark.parametrize(
    "settings",
    [
        {"temperature": 0.9, "mirostat": 1, "mirostat_tau": 3.0},
        {"temperature": 1.2, "mirostat": 2, "mirostat_tau": 4.0},
        {"min_p": 0.02, "adaptive_target": 0.3},
    ],
    ids=str,
)
def test_the_states_of_llama_cpp(settings):
    """Each step is made to draw llama.cpp's token, so that the two states have to stay together."""
    theirs, state = Llama(20_000, settings, history=[]), None
    for row in [*rows()] * 3:
        token, kept, probs = theirs.sample(row)
        theirs.accept(token)
        ours = settings | {"order": "llama.cpp", "state": state}
        check_distribution(row, ours, kept, probs)
        middle = probs[probs > probs[token]].sum() + probs[token] / 2
        result = infiniop.sample(row, uniform=middle, **ours)
        assert result.tokens == token
        state = result.state
