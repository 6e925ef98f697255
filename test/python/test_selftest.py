"""`infiniop selftest`: it passes a sound device, and each of its checks can fail."""

import re

import ml_dtypes
import numpy as np
import pytest

import infiniop
from harness import ROOT, SIMULATED
from infiniop._cli import main, selftest
from infiniop._cli.selftest import bang, timing, tokens
from infiniop._core.native import lib

simulator_only = pytest.mark.skipif(not SIMULATED, reason="built for a card")


@pytest.fixture
def report(monkeypatch, capsys):
    """The exit status and the output, for rows that are short."""
    monkeypatch.setattr(tokens, "SIZES", (3, 101))
    monkeypatch.setattr(timing, "_VOCABULARY", 101)
    monkeypatch.setattr(timing, "SETTINGS", dict(list(timing.SETTINGS.items())[1:2]))

    def report(device):
        try:
            status = main(["selftest", "--device", device])
        except SystemExit as stop:
            status = stop.code
        return status, "".join(capsys.readouterr())

    return report


@pytest.fixture
def unprobed(monkeypatch):
    monkeypatch.setattr(selftest, "ASSUMPTIONS", {})


def test_the_cpu_passes_and_is_timed(report):
    status, text = report("cpu")
    assert status == 0, text
    assert re.findall(r"ok +(\w+): \d+ of 220 ", text) == [
        "float16",
        "bfloat16",
        "float32",
        "float64",
    ]
    assert re.search(r"k=50.*: [\d,.]+ microseconds for 1 row", text)
    assert "Assumptions" not in text and "simulator" not in text


@simulator_only
def test_the_simulator_passes_and_says_what_it_is(report, card):
    status, text = report("bang")
    assert status == 0, text
    assert [name for name in bang.ASSUMPTIONS if f"ok      {name}" not in text] == []
    assert "simulator only, never under cncc or on an MLU" in text and card in text
    assert text.endswith("checks on the simulator\n") and "microseconds" not in text


def test_a_card_is_timed(report, unprobed, monkeypatch):
    monkeypatch.setattr(selftest, "is_simulated", lambda handle: False)
    status, text = report("bang")
    assert status == 0 and "microseconds" in text and "never under cncc" in text


def test_a_device_that_there_is_not(report):
    assert report("abacus") == (
        1,
        'infiniop: handle: device is "abacus", expected "cpu" or "bang"\n',
    )


def test_a_wrong_token_is_shown(report, monkeypatch):
    def without_top_p(logits, u, p=1, *others, **options):
        return infiniop.random_sample(logits, u, 1, *others, **options)

    monkeypatch.setattr(tokens, "random_sample", without_top_p)
    status, text = report("cpu")
    assert status == 1 and "FAILED: 4 of 6 checks" in text
    assert re.search(r"FAILED  float16: .* wrong\n +\w+ row of \d+, Draw\(u=.*, p=0.\d+, k=", text)


def test_a_nan_that_goes_unnoticed_is_shown(monkeypatch):
    monkeypatch.setattr(tokens, "random_sample", lambda *_, handle: np.array([2, 1, -1, -1]))
    assert tokens.failed_rows(infiniop.Handle()) == (
        False,
        "float16 gave [ 2  1 -1 -1], expected [-1 1 -1 -1]",
    )


@simulator_only
def test_a_device_that_fails_every_call_still_gets_a_whole_report(report, monkeypatch):
    monkeypatch.setenv("INFINIOP_BANG_SIMULATOR_SEED", "none")
    status, text = report("bang")
    assert status == 1 and "FAILED: 12 of 14 checks" in text  # copies and blocks need no seed
    assert re.search(r'FAILED  A process may exit.*: exit status 1\n.*SEED is "none"', text)


def flushed(logits):
    logits = np.asarray(logits)
    return np.where(logits < ml_dtypes.finfo(logits.dtype).smallest_normal, 0, logits).astype(
        logits.dtype
    )


def tilted(logits):
    return np.where(np.arange(logits.shape[1]) == 0, logits + np.float32(1e-5), logits)


# For a probe, what a card that broke its assumption would seem to have done to the logits.
DISTORTIONS = {
    "The kernel compiles, fits in NRAM and runs": lambda logits: logits[::-1],
    "__bang_pow2 is within 2e-6": tilted,
    "__bang_pow2 gives exactly 1 for 0": tilted,
    "__bang_mul keeps all 32 bits of an integer": lambda logits: (
        logits.view(np.int32).astype(np.float32).astype(np.int32).view(np.float32)
    ),
    "Widening keeps the subnormals of F16": flushed,
    "Widening keeps the subnormals of BF16": flushed,
}


@pytest.mark.parametrize("name", DISTORTIONS)
def test_a_probe_notices_other_arithmetic(name, monkeypatch):
    def distorted(logits, u, handle):
        return infiniop.random_sample(DISTORTIONS[name](logits), u, handle=handle)

    assert bang.ASSUMPTIONS[name](infiniop.Handle()).passed
    monkeypatch.setattr(bang, "random_sample", distorted)
    assert not bang.ASSUMPTIONS[name](infiniop.Handle()).passed


def test_a_probe_notices_a_lost_store(monkeypatch):
    class Lossy(infiniop.RandomSampleDescriptor):
        def run(self, workspace, result, *arguments):
            before = result[7]
            super().run(workspace, result, *arguments)
            result[7] = before

    monkeypatch.setattr(bang, "RandomSampleDescriptor", Lossy)
    probe = bang.ASSUMPTIONS["Clusters may store to neighbouring bytes at once"]
    assert probe(infiniop.Handle()) == (False, "16 of 4,096 results are wrong")


@pytest.mark.parametrize(
    "name", ["An asynchronous copy takes pageable memory", "cnrtMalloc aligns blocks to 64 bytes"]
)
def test_a_probe_notices_another_runtime(name, monkeypatch):
    class Careless:
        def __getattr__(self, function):
            idle = function in ("infinirtMemcpyAsync", "infinirtFree")
            return (lambda *_: 0) if idle else getattr(lib, function)

        def infinirtMalloc(self, block, size):
            block[0] = bang.ffi.cast("void *", 32)
            return 0

    monkeypatch.setattr(bang, "lib", Careless())
    assert not bang.ASSUMPTIONS[name](infiniop.Handle()).passed


def test_the_manual_lists_the_assumptions_that_are_tried():
    section = (ROOT / "docs/internals/bang.md").read_text().split("## Open assumptions")[1]
    _, *listed = re.findall(r"^\| (.+?) \|", section.replace("`", ""), re.M)
    assert listed == list(bang.ASSUMPTIONS)
