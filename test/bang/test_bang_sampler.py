"""RandomSample on BANG: the kernel's own boundaries, and what only that backend does."""

import gc
import json

import ml_dtypes
import numpy as np
import pytest

import infiniop
from harness import BANG, ROOT, SIMULATED, Layout, Operator, raises, refused, run, tensor
from harness.programs import built_program
from infiniop import Handle, random_sample
from infiniop._cli import main
from infiniop._core.native import ffi
from reference.sample import Draw, Ranks
from sampling.random_sample_calls import UNWRITTEN, check_draws, sample, sample_batch
from sampling.rows import SHAPES, make_row

pytestmark = pytest.mark.usefixtures("card")
simulator_only = pytest.mark.skipif(not SIMULATED, reason="built for a card")

F16, BF16, F32 = np.float16, ml_dtypes.bfloat16, np.float32
TASKS, TILE, RESIDENT, SHORTLIST, ROWS_PER_LAUNCH = 4, 8192, 40_960, 1024, 256
# Where a task's slice first needs a cut of its shortlist, another tile, and streaming.
EDGES = [TASKS * n for n in (SHORTLIST, TILE, 2 * TILE, RESIDENT, RESIDENT + TILE)]


def row_of(length, peaks, rest=-100.0, dtype=F32):
    row = np.full(length, rest)
    row[list(peaks)] = list(peaks.values())
    return row.astype(dtype)


def chances(length, shares):
    return row_of(length, {token: np.log(share) for token, share in shares.items()})


def draw(u=0.5, p=1.0, k=2, t=1.0):
    return Draw(u, p, k, t)


RAMP = np.arange(8, dtype=F32)
# Inputs on which InfiniCore's BANG kernels (commit 2cec6ce6) go wrong, judging by their source.
FAULTS = {
    "argmax without a barrier": (RAMP, draw(k=1), 7),
    "a local maximum": (chances(512, {200: 0.6, 400: 0.4}), draw(0.8, 0.5), 200),
    "a race on the sum": (chances(512, {0: 0.4, 200: 0.35, 400: 0.25}), draw(0.9, 0.5, 3), 200),
    "a short workspace": (RAMP, draw(), 7),
    "k = 0": (RAMP, draw(0.7, k=0), 6),
    "k > V": (RAMP, draw(1, k=100), 0),
    "k < 0": (RAMP, draw(1, k=-5), 0),
    "an NRAM overflow": (np.zeros(151_936, F16), draw(k=1000), 500),
    "16-bit indices": (row_of(65_536, {37_768: 0}), draw(), 37_768),
    "a negative index": (row_of(65_536, {32_773: 0}), draw(), 32_773),
    "16-bit indices, F16": (row_of(131_072, {70_000: 0}, dtype=F16), draw(), 70_000),
    "an F16 sum": (np.zeros(65_536, F16), draw(), 1),
    "a BF16 sum": (np.zeros(8192, BF16), draw(0.9, k=512), 460),
    "an F16 temperature": (RAMP.astype(F16), draw(t=1e-5), 7),
    "u = 1": (row_of(65_536, {9: 0, 50_000: -1}), draw(1), 50_000),
    "the crossing token": (chances(512, {0: 0.5, 1: 0.3, 2: 0.15, 3: 0.05}), draw(0.7, 0.6, 4), 1),
    "padding that wins": ((RAMP - 9).astype(F16), draw(1, k=3), 5),
    "a tie across tasks": (row_of(65_536, {8192: 0, 32_768: 0}), draw(k=1), 8192),
    "an idle task": (RAMP[:3], draw(0.9), 1),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_inputs_that_break_other_kernels(fault, monkeypatch):
    row, parameters, token = FAULTS[fault]
    assert Ranks(row).acceptable(parameters.request(), 0).tolist() == [token]
    for seed in range(6):
        monkeypatch.setenv("INFINIOP_BANG_SIMULATOR_SEED", str(seed))
        for integer in (np.int32, np.int64):
            assert sample(BANG, row, parameters, np.full((), UNWRITTEN, integer)) == token


@pytest.mark.parametrize("edge", EDGES)
@pytest.mark.parametrize("shape", ["normal", "tied", "ascending"])
def test_both_sides_of_each_boundary(edge, shape):
    ks = [1, 2, SHORTLIST, SHORTLIST + 1, 0]
    draws = [Draw(u, p, k, 1.5) for k in ks for u, p in [(0.83, 0.97), (1, 1)]]
    for length, dtype in zip(
        [edge - 1, edge, edge + 1, edge + TASKS], [F16, F32, BF16, F32], strict=True
    ):
        check_draws(BANG, make_row(shape, length, dtype), draws)


@pytest.mark.parametrize("length", [TASKS * TILE + 6, TASKS * RESIDENT + 6])
def test_the_first_and_last_logit_of_every_tile_count(length):
    slices = np.array_split(np.arange(length), TASKS)
    tiles = [part[start : start + TILE] for part in slices for start in range(0, len(part), TILE)]
    ends = sorted({int(tile[end]) for tile in tiles for end in (0, -1)})
    row = row_of(length, dict.fromkeys(ends, 0))
    for k in (len(ends), 0):
        draws = [Draw((i + 0.5) / len(ends), k=k) for i in range(len(ends))]
        assert sample_batch(BANG, row, draws) == ends
    for end in ends[::3]:
        assert sample(BANG, row_of(length, {end: 0}), Draw(0)) == end
        with refused("BAD_PARAM", "holds a NaN"):
            sample(BANG, row_of(length, {end: np.nan}), Draw(0.5))


@pytest.mark.parametrize("shape", SHAPES)
def test_streamed_rows(shape):
    row = make_row(shape, TASKS * RESIDENT + 1001)
    check_draws(BANG, row, [Draw(0), Draw(0.9, 0.9, 300, 2), Draw(0.6, 0.99, 5000), Draw(0.4)])


@pytest.mark.parametrize("dtype", [BF16, F32])
@pytest.mark.parametrize("peak", [None, 2.0**-126, 2.0**-41, 2.0**-39, 1, 3e38])
def test_subnormal_logits_keep_their_ranks_and_weights(dtype, peak):
    """Among normal ones, and on both sides of the temperature at which a row is magnified."""
    rng = np.random.default_rng(0)
    row = rng.integers(-9, 9, 1500) * 2.0 ** rng.choice([-149, -133, -129, -124], 1500)
    row[:4] = -0.0, -np.inf, -3e38, peak or 0
    temperatures = [1e-45, 1e-41, 1e-38, 2.0**-101, 2.0**-100, 1, 3e38]
    draws = [
        Draw(u, p, k, t)
        for t in temperatures
        for k in (0, 700)
        for u, p in [(0.4, 1), (0.55, 1), (0.97, 0.6)]
    ]
    check_draws(BANG, row.astype(dtype), [Draw(0), *draws])


@pytest.mark.parametrize("rows", [ROWS_PER_LAUNCH, ROWS_PER_LAUNCH + 1, 2 * ROWS_PER_LAUNCH + 3])
def test_a_batch_of_several_launches(rows):
    logits, result = np.eye(rows, dtype=F32) * 99, np.full(rows, UNWRITTEN)
    logits[-1, 0] = np.nan
    with refused("BAD_PARAM", f"row {rows - 1} of logits holds a NaN"):
        sample_batch(BANG, logits, [Draw(0.5, k=row % 3) for row in range(rows)], result)
    assert result.tolist() == [*range(rows - 1), -1]


def test_it_draws_the_tokens_of_the_cpu_from_a_real_model(capsys):
    def tokens(device, *options):
        command = ["sample", "--json", "--seed", "7", "--order", "joint", "--device", device]
        assert main([*command, *options]) == 0
        report = json.loads(capsys.readouterr().out)
        assert report["device"] == device
        return [row["token"] for row in report["rows"]]

    for options in ([], ["--top-k", "50", "--top-p", "0.9"]):
        assert tokens("bang", *options) == tokens("cpu", *options)


def test_what_the_backend_lacks_is_refused_at_creation():
    words = "random_sample: logits has dtype F64, expected F16, BF16 or F32 on BANG"
    with refused("BAD_TENSOR_DTYPE", words):
        Operator("RandomSample", BANG.handle(), tensor((), "I32"), tensor((4,), "F64"))
    with raises(TypeError, "BAD_TENSOR_DTYPE", words):
        random_sample(np.zeros(4), 0.5, device="bang")


@pytest.mark.parametrize(
    "view",
    [np.s_[:, :5], np.s_[::-2], np.s_[:, ::-3], np.s_[2], np.s_[:0], np.s_[1:2, 4:5]],
    ids=str,
)
def test_python_stages_any_layout(view):
    logits = make_row("normal", 60).reshape(6, 10)[view]
    expected = random_sample(logits, 0.7)
    assert np.array_equal(random_sample(logits, 0.7, device="bang"), expected)


def test_python_takes_lists_as_float32():
    assert random_sample([0, 2, 1], 0.8, device="bang") == 2
    assert random_sample([[0, 2.5], [3, 1]], 0, device="bang").tolist() == [1, 0]


@simulator_only
@pytest.mark.parametrize("name", ["workspace", "result", "logits"])
def test_host_memory_is_an_error_and_the_next_call_works(name):
    operator = Operator("RandomSample", BANG.handle(), tensor((), "I64"), tensor((8,), "F32"))
    arrays = {
        "workspace": np.zeros(operator.workspace_size, np.uint8),
        "result": np.zeros(1, np.int64),
        "logits": RAMP,
    }
    blocks = {key: BANG.block(array, Layout(), writable=True) for key, array in arrays.items()}

    def call(**changes):
        workspace, *data = ({key: b.pointer for key, b in blocks.items()} | changes).values()
        operator(workspace, operator.workspace_size, *data, *Draw(0))

    with refused("BAD_PARAM" if name == "workspace" else "INTERNAL_ERROR", "not device memory"):
        call(**{name: ffi.from_buffer(arrays[name])})
    call()
    assert blocks["result"].take() == 7


@simulator_only
@pytest.mark.parametrize("value", ["", "0", "yes"])
def test_the_simulator_appears_only_when_asked_for(value, monkeypatch):
    assert {d.name for d in infiniop.devices() if d.type == "bang"} == {"BANG simulator"}
    gc.collect()  # Earlier tests' blocks cannot be freed once their device is gone.
    monkeypatch.setenv("INFINIOP_BANG_SIMULATOR", value)
    assert [device.type for device in infiniop.devices()] == ["cpu"]
    with raises(ValueError, "DEVICE_NOT_FOUND", "set INFINIOP_BANG_SIMULATOR=1"):
        Handle("bang")


@simulator_only
def test_a_bad_seed_is_refused(monkeypatch):
    monkeypatch.setenv("INFINIOP_BANG_SIMULATOR_SEED", "-1")
    with raises(ValueError, "BAD_PARAM", 'INFINIOP_BANG_SIMULATOR_SEED is "-1"') as caught:
        random_sample(RAMP, 0.5, device="bang")
    assert caught.value.tokens is None


@simulator_only
def test_an_unknown_card_is_refused(monkeypatch):
    monkeypatch.setenv("INFINIOP_BANG_SIMULATOR_ARCH", "mtp_270")
    with raises(ValueError, "BAD_PARAM", 'ARCH is "mtp_270", expected mtp_372 or mtp_592'):
        random_sample(RAMP, 0.5, device="bang")


@simulator_only
def test_the_manual_has_the_current_counts():
    table = run(built_program("simulator_counts"), env={"INFINIOP_BANG_SIMULATOR_SEED": None})
    assert f"---|\n{table}\n\n" in (ROOT / "docs/internals/bang.md").read_text()
