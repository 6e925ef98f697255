"""The command, as a user meets it."""

import io
import json
import os
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

import infiniop
from infiniop._cli import logits_file, main
from infiniop._cli import sample as sample_command

ROWS = np.array([[0, 2, 1], [3, 0, 1]], np.float32)
PROBS = np.array([[0.25, 0.75, 0], [0, 0.625, 0.375]])
FLOATS = ["float16", "bfloat16", "float32", "float64"]


def npy(array, save=np.save):
    file = io.BytesIO()
    save(file, array)
    return file.getvalue()


def header(*shape):
    return npy(
        {"descr": "<f4", "fortran_order": False, "shape": shape},
        np.lib.format.write_array_header_1_0,
    )


def spawn(*arguments, **settings):
    settings = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | settings
    return subprocess.run([sys.executable, "-m", "infiniop", *arguments], **settings)


@pytest.fixture
def run(capsys):
    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def sample(run):
    def sample(*arguments):
        status, out, err = run("sample", "--json", *arguments)
        assert (status, err) == (0, "")
        return json.loads(out)

    return sample


@pytest.fixture
def refusal(run):
    def refusal(*arguments):
        status, out, err = run(*arguments)
        assert status != 0 and out == ""
        assert err.startswith("infiniop: ") and err.count("\n") == 1
        return err

    return refusal


@pytest.fixture
def file(tmp_path):
    def file(contents):
        path = tmp_path / "logits.npy"
        path.write_bytes(contents if isinstance(contents, bytes) else npy(contents))
        return path

    return file


def tokens(report):
    return [row["token"] for row in report["rows"]]


def test_demo_shows_prompt_text_and_time(run):
    status, out, _ = run("sample", "--temperature", 0)
    assert status == 0
    for part in ("SmolLM2-135M", "Eiffel Tower", "' Paris'", "microseconds a token"):
        assert part in out


def test_shipped_rows_are_small_and_complete():
    logits = logits_file.shipped()
    assert logits.rows.shape == (len(logits.prompts), len(logits.vocabulary))
    data = Path(infiniop.__file__).parent / "data"
    assert sum(path.stat().st_size for path in data.iterdir()) < 1_000_000


def test_reported_flags_repeat_the_run(sample):
    edits = "--bias", "7=1.5,9=-inf", "--history", "1,2", "--presence-penalty=-1e-5"
    first = sample("--temperature", 2, *edits)
    assert str(first["seed"]) in first["flags"]
    assert sample(*first["flags"])["rows"] == first["rows"]
    assert sample("--seed", 1)["rows"] != sample("--seed", 2)["rows"]


def test_rows_draw_as_python_does_with_consecutive_seeds(sample):
    rows = logits_file.shipped().rows
    expected = infiniop.sample(rows, temperature=2, seed=[5, 6, 7, 8], step=3).tokens
    assert tokens(sample("--temperature", 2, "--seed", 5, "--step", 3)) == expected.tolist()


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], [0, 1]),
        (["--top-k", 2], [2, 2]),
        (["--top-p", 0.7], [2, 0]),
        (["--temperature", 0], [1, 0]),
        (["--min-p", 0.3], [2, 0]),
        (["--top-k", 2, "--top-p", 0.7], [1, 0]),
        (["--top-k", 2, "--top-p", 0.7, "--order", "joint"], [2, 0]),
        (["--bias", "0=-inf,2=-5"], [2, 2]),
        (["--bias", "2=-0.75", "--bias", "2=-0.75"], [2, 2]),
        (["--history", "2,2", "--frequency-penalty", 0.75], [2, 2]),
        (["--history", "2,2", "--presence-penalty", 0.75], [0, 1]),
        (["--history", "2", "--presence-penalty", 2], [2, 2]),
        (["--prompt", "2", "--presence-penalty", 2], [0, 1]),
        (["--prompt", "0,1", "--repetition-penalty", 4, "--top-k", 1], [2, 2]),
        (["--vocab-size", 1], [0, 0]),
        (["--device", "cpu"], [0, 1]),
    ],
)
def test_flags_reach_the_sampler(sample, file, flags, expected):
    assert tokens(sample(file(ROWS), "--uniform", 1, *flags)) == expected


@pytest.mark.parametrize(("words", "expected"), [([0b101], [2, 0]), ([[0b001], [0b110]], [0, 2])])
def test_mask(sample, file, tmp_path, words, expected):
    np.save(mask := tmp_path / "mask.npy", np.int32(words))
    assert tokens(sample(file(ROWS), "--mask", mask, "--top-k", 1)) == expected


def test_logprobs(run, sample, file):
    path = file(np.log([0.25, 0.75]))
    [row] = sample(path, "--top-k", 1, "--top-logprobs", 5)["rows"]
    assert [(top["token"], np.exp(top["logprob"])) for top in row["top"]] == [
        (1, pytest.approx(0.75, 1e-5)),
        (0, pytest.approx(0.25, 1e-5)),
    ]
    assert row["logprob"] == row["top"][0]["logprob"]
    assert sample(path, "--top-k", 1, "--logprobs", "processed")["rows"][0]["logprob"] == 0
    assert "token 0 (logprob -1.3863)" in run("sample", path, "--top-logprobs", 2)[1]


@pytest.mark.parametrize(
    ("flags", "kept"),
    [
        ("--typical-p 0.3", [1, 2]),
        ("--xtc-probability 1 --xtc-threshold 0.12", [2, 3, 4, 5]),
        ("--top-k 4 --keep-ties --epsilon-cutoff 0.15", [0, 1, 2]),
        ("--top-k 2 --top-p 0.6 --order top_p;top_k", [0, 1]),
        ("--history 0,1 --bad-words 5,0+1+2 --bad-words 1+1+3", [0, 1, 3, 4]),
        ("--allowed-tokens 0,4 --min-tokens 1 --stop-tokens 0", [4]),
        ("--history 2,0,2 --dry-multiplier 9 --dry-allowed-length 1 --min-p 0.3", [1, 2, 3]),
        ("--mirostat 2 --state 2.5", [0, 1]),
    ],
)
def test_the_further_methods_and_the_flags_that_repeat_them(sample, file, flags, kept):
    path = file(np.log([0.4, 0.25, 0.15, 0.1, 0.06, 0.04]))
    report = sample(path, "--kept", *flags.split())
    assert report["rows"][0]["kept"] == kept
    assert sample(path, *report["flags"])["rows"] == report["rows"]


def test_entropy_scores_beams_and_a_mask_of_bools(run, sample, file, tmp_path):
    np.save(tmp_path / "mask.npy", [True, False, True])
    path = file(np.log([[0.5, 0.25, 0.25], [0.125, 0.125, 0.75]]))
    flags = ["--entropy", "--kept", "--score", "0,1", "--beam-scores=0,-0.25", "--mask"]
    report = sample(path, *flags, tmp_path / "mask.npy")
    assert report["rows"][0]["entropy"] == pytest.approx(1.5 * np.log(2), abs=1e-5)
    scored = [entry["logprob"] for entry in report["rows"][0]["scored"]]
    assert scored == [pytest.approx(np.log(2 / 3), abs=1e-5), None]
    assert [(best["beam"], best["token"]) for best in report["beams"][:2]] == [(1, 2), (0, 0)]
    _, out, _ = run("sample", path, *flags, tmp_path / "mask.npy")
    for words in (
        "entropy 1.0397",
        "scored token 1 (ruled out)",
        "kept 2: 0, 2",
        "beam 1  +  token 2",
    ):
        assert words in out


@pytest.mark.parametrize(("name", "timed"), [("MLU370", True), ("BANG simulator", False)])
def test_another_device_gets_random_sample(monkeypatch, run, sample, file, name, timed):
    class Bang(infiniop.Handle):
        def __init__(self, device):
            super().__init__("cpu")

    monkeypatch.setattr(sample_command, "Handle", Bang)
    monkeypatch.setattr(sample_command, "devices", lambda: [infiniop.Device("cpu", 0, name)])
    monkeypatch.delattr(sample_command, "sample")
    command = file(ROWS), "--device", "bang", "--top-k", 2, "--top-p", 0.7
    assert tokens(sample(*command, "--uniform", 1)) == [2, 0]
    status, out, _ = run("sample", *command, "--seed", 1)
    assert (status, "microseconds" in out, "thread" in out) == (0, timed, False)
    assert tokens(sample(file(PROBS), "--probs", "--device", "bang", "--uniform", 1)) == [0, 2]


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", ">f4", ml_dtypes.bfloat16])
@pytest.mark.parametrize("order", "CF")
def test_dtypes_and_layouts(sample, file, dtype, order):
    assert tokens(sample(file(ROWS.astype(dtype, order)), "--top-k", 1)) == [1, 0]


def test_rank_breaks_ties_by_id(sample, file):
    [row] = sample(file(np.array([1.0, 1, 1, 2])), "--top-k", 3, "--uniform", 1)["rows"]
    assert (row["token"], row["rank"]) == (1, 3)


def test_one_row_from_a_pipe():
    done = spawn("sample", "/dev/stdin", "--top-k", "1", input=npy(ROWS[0]))
    assert done.returncode == 0 and b"row 0  ->  token 1 (rank 1)\n" in done.stdout


def test_failed_row_leaves_the_others(run, file):
    path = file(np.array([[0, 2, 1], [0, np.nan, 1]]))
    status, out, err = run("sample", path, "--top-k", 1, "--logprobs", "processed", "--json")
    assert (status, tokens(json.loads(out))) == (1, [1, -1])
    assert [row["logprob"] for row in json.loads(out)["rows"]] == [0, None]
    assert "row 1" in err
    assert "row 1  ->  failed" in run("sample", path)[1]


BAD_FILES = {
    "empty": (b"", "is empty"),
    "text": (b"1.0 2.0 3.0", "not a .npy file"),
    "cut in the header": (npy(ROWS)[:20], "truncated"),
    "cut in the data": (npy(ROWS)[:-1], "truncated"),
    "damaged header": (npy(ROWS).replace(b"(2, 3)", b"((2, 3"), "damaged"),
    "huge shape": (npy(ROWS).replace(b"3), }" + b" " * 15, b"3" + b"0" * 15 + b"), }"), "at most"),
    "huge header": (b"\x93NUMPY\2\0\xff\xff\xff\xff" + bytes(99), "damaged"),
    "more than memory": (header(2**31 - 1, 2**24), "memory"),
    "negative length": (header(-1, 3) + ROWS.tobytes(), "shape [-1, 3]"),
    "pickle": (pickle.dumps(ROWS), "not a .npy file"),
    "objects": (np.array([{}, 1.0]), "pickled objects"),
    "npz": (npy(ROWS, np.savez), "not a .npy file"),
    "scalar": (np.float32(1), "shape []"),
    "no rows": (ROWS[:0], "shape [0, 3]"),
    "no logits": (ROWS[0, :0], "shape [0]"),
    "integers": (ROWS.astype(np.int32), "int32"),
    "complex": (ROWS.astype(np.complex64), "complex64"),
    "strings": (np.array(["a"]), "str"),
    "records": (np.zeros(3, "u1,u1"), "void16"),
}


@pytest.mark.parametrize(("contents", "reason"), BAD_FILES.values(), ids=BAD_FILES)
def test_bad_file(refusal, file, contents, reason):
    path = file(contents)
    assert reason in refusal("sample", path).split(str(path))[1]


def test_unreadable_file(refusal, tmp_path):
    assert "No such file" in refusal("sample", tmp_path / "missing.npy")
    assert "directory" in refusal("sample", tmp_path)


def save_pt(contents, path):
    import torch

    torch.save(contents, path)
    return path


def arrays_to_pt(arrays, path):
    import torch

    tensors = {
        name: torch.tensor(array.tolist(), dtype=getattr(torch, array.dtype.name))
        for name, array in arrays.items()
    }
    save_pt(tensors, path)


@pytest.fixture(
    params=[
        pytest.param((".npz", lambda arrays, path: np.savez(path, **arrays)), id="npz"),
        pytest.param((".npz", lambda arrays, path: np.savez_compressed(path, **arrays)), id="zip"),
        pytest.param((".safetensors", safetensors.numpy.save_file), id="safetensors"),
        pytest.param((".pt", arrays_to_pt), id="pt", marks=pytest.mark.peers),
    ]
)
def archive(request, tmp_path):
    """Saves named arrays, in each format that has names."""
    suffix, save = request.param

    def archive(**arrays):
        save(arrays, path := tmp_path / f"saved{suffix}")
        return path

    return archive


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", [(9000,), (2, 4500), (2, 1, 3, 1500)])
def test_an_archive_reads_as_python_samples_its_array(sample, archive, dtype, shape):
    logits = np.random.default_rng(0).normal(0, 3, shape).astype(dtype)
    report = sample(archive(x=logits), "--seed", 0, "--logprobs", "raw")
    rows = logits.reshape(-1, shape[-1])
    expected = infiniop.sample(rows, seed=range(len(rows)), logprobs="raw")
    assert (report["dtype"], tokens(report)) == (dtype, expected.tokens.tolist())
    assert [row["logprob"] for row in report["rows"]] == expected.logprobs.tolist()


@pytest.mark.parametrize("order", "CF")
def test_leading_axes_are_rows_in_c_order(run, sample, file, order):
    path = file(np.asarray(5 * np.eye(6).reshape(2, 3, 6), order=order))
    report = sample(path, "--top-k", 1)
    assert tokens(report) == [0, 1, 2, 3, 4, 5]
    assert [row["index"] for row in report["rows"]] == [[i, j] for i in (0, 1) for j in (0, 1, 2)]
    assert "row 3 [1, 0]  ->  token 3" in run("sample", path, "--top-k", 1)[1]


def test_flags_pick_among_several_arrays(sample, refusal, archive):
    path = archive(a=ROWS, b=-ROWS, words=np.int32([0b101]))
    listing = "a (float32 [2, 3]), b (float32 [2, 3]), words (int32 [1])"
    assert f"--array: {listing}" in refusal("sample", path)
    assert f"--mask-array: {listing}" in refusal("sample", "--mask", path)
    assert f"no arrays named 'c'; it holds {listing}" in refusal("sample", path, "--array", "c")
    assert "holds int32" in refusal("sample", path, "--array", "words")
    assert "holds float32" in refusal("sample", "--mask", path, "--mask-array", "a")
    assert tokens(sample(path, "--array", "b", "--top-k", 1)) == [0, 1]
    report = sample(path, "--array", "a", "--mask", path, "--mask-array", "words", "--top-k", 1)
    assert tokens(report) == tokens(sample(path, *report["flags"])) == [2, 0]


def test_a_mask_has_the_leading_axes_of_the_logits(sample, refusal, file, archive):
    path = file(np.zeros((2, 3, 6)))
    words = 1 << np.arange(6, dtype=np.int32)
    for shape in (2, 3, 1), (6, 1):
        assert tokens(sample(path, "--mask", archive(x=words.reshape(shape)))) == [*range(6)]
    assert "mask" in refusal("sample", path, "--mask", archive(x=words.reshape(3, 2, 1)))


@pytest.mark.parametrize("name", ["logits", "logits.bin", "logits.pt.npy", "logits.pt"])
@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy_is_read_under_any_name(sample, refusal, tmp_path, name, version):
    with open(path := tmp_path / name, "wb") as file:
        np.lib.format.write_array(file, ROWS, version)
    assert tokens(sample(path, "--top-k", 1)) == [1, 0]
    assert "an unnamed array (float32 [2, 3])" in refusal("sample", path, "--array", "x")


def test_bad_archive(refusal, archive):
    assert "no arrays" in refusal("sample", archive())
    assert "shape [0]" in refusal("sample", archive(x=ROWS[0, :0]))
    assert "expected float16" in refusal("sample", archive(x=np.int16([1])))
    path = archive(x=ROWS)
    whole = path.read_bytes()
    cuts = [whole[:length] for length in range(1, len(whole), 23)]
    huge_header = (2**62).to_bytes(8, "little") + b"{}"
    for contents in *cuts, huge_header, pickle.dumps(ROWS):
        path.write_bytes(contents)
        assert f"{path} is truncated, damaged or not a {path.suffix}" in refusal("sample", path)
    path.write_bytes(b"")
    assert f"{path} is empty" in refusal("sample", path)
    path.unlink()
    assert "No such file" in refusal("sample", path)


def test_only_npy_comes_through_a_pipe(tmp_path):
    (path := tmp_path / "pipe.npz").symlink_to("/dev/stdin")
    done = spawn("sample", path, input=npy(ROWS, np.savez))
    assert done.returncode == 1 and b"is a pipe" in done.stderr


@pytest.mark.parametrize("shape", [(2**24 + 1,), (2**16, 2**15, 2)])
@pytest.mark.parametrize("flag", [[], ["--mask"]])
def test_limits_are_checked_on_the_header(refusal, file, tmp_path, shape, flag):
    no_data = header(*shape).replace(b"<f4", b"<i4" if flag else b"<f4")
    with zipfile.ZipFile(npz := tmp_path / "x.npz", "w") as archive:
        archive.writestr("x.npy", no_data)
    for path in file(no_data), npz:
        assert f"shape {list(shape)}, expected at most" in refusal("sample", *flag, path)


def test_the_longest_row_is_read(sample, file):
    assert sample(file(np.zeros(2**24, np.float16)), "--top-k", 1)["vocabulary_size"] == 2**24


@pytest.mark.parametrize(("suffix", "library"), [(".safetensors", "safetensors"), (".pt", "torch")])
def test_a_missing_library_is_named(monkeypatch, refusal, tmp_path, suffix, library):
    monkeypatch.setitem(sys.modules, library, None)
    (path := tmp_path / f"x{suffix}").write_bytes(b"unread")
    assert f"pip install {library}" in refusal("sample", path)


class Trap:
    """Unpickling it makes a folder."""

    def __init__(self, folder):
        self.folder = folder

    def __reduce__(self):
        return os.mkdir, (str(self.folder),)


def test_objects_in_an_npz_stay_pickled(sample, refusal, tmp_path):
    np.savez(path := tmp_path / "x.npz", x=ROWS, trap=np.array([Trap(tmp_path / "sprung")]))
    assert tokens(sample(path, "--array", "x", "--top-k", 1)) == [1, 0]
    assert "pickled objects" in refusal("sample", path, "--array", "trap")
    assert not (tmp_path / "sprung").exists()


@pytest.mark.peers
def test_what_torch_saves(monkeypatch, sample, tmp_path):
    import torch

    def best(contents, *flags):
        return tokens(sample(save_pt(contents, tmp_path / "x.pth"), "--top-k", 1, *flags))

    x = torch.tensor(ROWS)
    for rows in x, x.bfloat16():
        assert best(rows) == best(torch.nn.Parameter(rows)) == best(rows.T.contiguous().T) == [1, 0]
        assert best(rows.clone().requires_grad_() * 2) == [1, 0]
        assert best(rows[:1, 1:]) == [0]
        assert best((rows, -rows)) == best([rows, -rows]) == [1, 0, 0, 1]
    assert best({"model": "a name", "step": 3, "cache": None, "logits": x}) == [1, 0]
    assert best({"sequences": x.long(), "scores": (x, -x)}, "--array", "scores") == [1, 0, 0, 1]
    assert best({"ragged": [x, -x[:1]]}, "--array", "ragged.1") == [0]
    assert best([{7: x}, {7: -x}], "--array", "1.7") == [0, 1]

    # A file from a GPU differs only in the device that its storage names.
    monkeypatch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:3")
    assert best(x) == [1, 0]
    assert b"cuda:3" in (tmp_path / "x.pth").read_bytes()


@pytest.mark.peers
def test_what_torch_saves_and_is_refused(refusal, tmp_path):
    import torch

    def reason(contents):
        return refusal("sample", save_pt(contents, tmp_path / "x.pt"))

    x = torch.tensor(ROWS)
    assert "pickled objects" in reason({"x": x, "trap": Trap(tmp_path / "sprung")})
    assert not (tmp_path / "sprung").exists()
    assert "no arrays" in reason([])
    assert "0 (float32 [2, 3]), 1 (int64 [2, 3])" in reason((x, x.long()))
    assert "holds float8_e4m3fn" in reason(x.to(torch.float8_e4m3fn))
    assert "sparse" in reason(x.to_sparse())
    assert "meta" in reason(x.to("meta"))
    assert "at most" in reason([torch.zeros(1).expand(2**40)] * 2)
    with (
        zipfile.ZipFile(save_pt(x, tmp_path / "x.pt")) as saved,
        zipfile.ZipFile(tmp_path / "repacked.pt", "w", zipfile.ZIP_DEFLATED) as repacked,
    ):
        for name in saved.namelist():
            repacked.writestr(name, saved.read(name))
    assert "is compressed" in refusal("sample", repacked.filename)


@pytest.mark.parametrize("dtype", [*FLOATS, ">f4"])
def test_probs(run, sample, file, dtype):
    path = file(PROBS.astype(dtype))
    report = sample(path, "--probs", "--uniform", 1, "--top-logprobs", 3)
    assert tokens(report) == [0, 2]
    for row, probs in zip(report["rows"], PROBS, strict=True):
        found = {top["token"]: np.exp(top["logprob"]) for top in row["top"]}
        assert found == pytest.approx({token: p for token, p in enumerate(probs) if p}, 1e-6)
    assert sample(path, *report["flags"])["rows"] == report["rows"]
    assert f"3 {np.dtype(dtype).name} probabilities" in run("sample", path, "--probs")[1]


def test_a_probability_of_zero_forbids(run, sample, file):
    flags = "--probs", "--temperature", 1e30, "--bias", "0=1e30", "--uniform"
    assert [tokens(sample(file(PROBS[1]), *flags, u)) for u in (0, 1)] == [[1], [2]]
    status, out, err = run("sample", file(PROBS * [[3], [0]]), "--probs", "--top-k", 1, "--json")
    assert (status, tokens(json.loads(out))) == (1, [1, -1]) and "row 1" in err


def test_close_probabilities_keep_their_order(sample, file):
    low = np.float32(1e-5)
    probs = np.array([low, low + np.spacing(low)])
    assert tokens(sample(file(probs), "--probs", "--top-k", 1)) == [1]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("value", [-0.5, np.nan, np.inf, -np.inf])
def test_bad_probability(sample, refusal, file, dtype, value):
    path = file(np.array([[1, -0.0, 0], [0, 1, value]]).astype(dtype))
    assert f"has {value} for token 2 in row 1" in refusal("sample", path, "--probs")
    assert tokens(sample(path, "--probs", "--vocab-size", 2)) == [0, 1]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("length", "spread"), [(3, 1), (151_936, 0), (151_936, 3)])
def test_probabilities_without_the_flag_get_a_warning(run, sample, file, dtype, length, spread):
    logits = np.random.default_rng(0).normal(0, spread, length).astype(np.float32)
    probs = np.exp(logits) / np.exp(logits).cumsum()[-1]  # the least accurate way to sum
    rows = np.stack([logits, probs, probs]).astype(dtype)
    status, out, err = run("sample", file(rows), "--json", "--uniform", 0.5)
    assert (status, tokens(json.loads(out))) == (0, [*infiniop.sample(rows, uniform=0.5).tokens])
    assert err.startswith("infiniop: warning: row 1 ") and err.endswith("--probs\n")
    assert err.count("\n") == 1
    sample(file(np.stack([probs * 0.97, probs * 1.03]).astype(dtype)))  # which asserts silence


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("row", [[2, -1.0], [0.5, 0.50001], [np.inf, -np.inf], [1e308, 1e308]])
def test_other_logits_get_no_warning(run, file, row):
    status, _, err = run("sample", file(np.array(row)))
    assert (status, err) == (0, "")


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("sample --top-p 1.5", "1.5"),
        ("sample --top-p nan", "nan"),
        ("sample --temperature -1", "-1"),
        ("sample --temperature inf", "inf"),
        ("sample --uniform 2", "2"),
        ("sample --uniform 1e300", "uniform"),
        ("sample --top-k 1.5", "--top-k"),
        ("sample --seed -1", "--seed"),
        ("sample --seed 1 --uniform 0.5", "not allowed"),
        ("sample --step 1 --uniform 0.5", "not allowed"),
        ("sample --min-p 2", "min_p"),
        ("sample --order fancy", "fancy"),
        ("sample --logprobs cooked", "cooked"),
        ("sample --history 1,x", "--history"),
        ("sample --history 49152", "49152"),
        ("sample --bias 7", "--bias"),
        ("sample --bias 7=nan", "nan"),
        ("sample --mask missing.npy", "missing.npy"),
        ("sample --vocab-size 0", "vocab_size"),
        ("sample --device bang --min-p 0.1 --step 1", "cpu has --min-p, --step;"),
        ("sample --device bang --order vllm", "cpu has --order vllm;"),
        ("sample --device abacus", "abacus"),
        ("sample --temp 1", "--temp"),
        ("sample --pro 1", "unrecognized arguments: --pro"),
        ("sample --probs", "need a file"),
        ("sample --array x", "need a file"),
        ("sample --mask-array x", "needs --mask"),
        ("config", "--root"),
        ("config --root --libs", "--root"),
        ("config --cmake-dir --cflags", "--cmake-dir"),
        ("dance", "dance"),
    ],
)
def test_bad_arguments(refusal, command, reason):
    assert reason in refusal(*command.split()).lower()


@pytest.mark.parametrize("command", ["sample", "info", "--help"])
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_closed_pipe_is_quiet(command, unbuffered):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        done = spawn(command, stdout=pipe, env=os.environ | {"PYTHONUNBUFFERED": unbuffered})
    assert done.stderr == b""


def test_output_survives_an_ascii_terminal(tmp_path):
    path = tmp_path / "\N{SNOWMAN}.npy"
    np.save(path, ROWS)
    done = spawn("sample", path, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert done.returncode == 0 and rb"\u2603" in done.stdout


def test_no_command_prints_help(run):
    status, out, _ = run()
    assert status == 0 and "sample" in out


def test_info(run):
    status, out, _ = run("info")
    assert status == 0
    for part in (infiniop.__version__, infiniop.Handle().isa, "cpu 0"):
        assert part in out


def test_config_builds_a_c_program_where_the_path_has_a_space(monkeypatch, run, tmp_path):
    root = tmp_path / "a user's folder"
    root.symlink_to(infiniop.root())
    monkeypatch.setattr("infiniop._cli.root", lambda: root)
    assert run("config", "--root")[1] == f"{root}\n"
    assert run("config", "--cmake-dir")[1] == f"{root}/lib/cmake/infiniop\n"
    source = "#include <infiniop.h>\nint main(void) { return !infiniopAvailableIsa(0); }"
    (tmp_path / "main.c").write_text(source)
    flags = run("config", "--cflags", "--libs")[1].strip()
    subprocess.run(f"gcc main.c {flags} && ./a.out", shell=True, cwd=tmp_path, check=True)
