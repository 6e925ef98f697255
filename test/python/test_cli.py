"""The command, as a user meets it."""

import io
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import infiniop
from infiniop._cli import logits_file, main
from infiniop._cli import sample as sample_command

ROWS = np.array([[0, 2, 1], [3, 0, 1]], np.float32)


def npy(array, save=np.save):
    file = io.BytesIO()
    save(file, array)
    return file.getvalue()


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
    "huge shape": (npy(ROWS).replace(b"3), }" + b" " * 15, b"3" + b"0" * 15 + b"), }"), "damaged"),
    "pickle": (pickle.dumps(ROWS), "a pickle"),
    "objects": (np.array([{}, 1.0]), "pickled objects"),
    "npz": (npy(ROWS, np.savez), ".npz"),
    "scalar": (np.float32(1), "shape []"),
    "rank 3": (ROWS[None], "shape [1, 2, 3]"),
    "no rows": (ROWS[:0], "shape [0, 3]"),
    "no logits": (ROWS[0, :0], "shape [0]"),
    "integers": (ROWS.astype(np.int32), "int32"),
    "complex": (ROWS.astype(np.complex64), "complex64"),
    "strings": (np.array(["a"]), "U1"),
}


@pytest.mark.parametrize(("contents", "reason"), BAD_FILES.values(), ids=BAD_FILES)
def test_bad_file(refusal, file, contents, reason):
    path = file(contents)
    assert reason in refusal("sample", path).split(str(path))[1]


def test_unreadable_file(refusal, tmp_path):
    assert "No such file" in refusal("sample", tmp_path / "missing.npy")
    assert "directory" in refusal("sample", tmp_path)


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
