"""The command, as a user meets it."""

import io
import json
import os
import pickle
import shlex
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import infiniop
from infiniop import _logits_file
from infiniop._cli import main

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
    logits = _logits_file.shipped()
    assert logits.rows.shape == (len(logits.prompts), len(logits.vocabulary))
    data = Path(infiniop.__file__).parent / "data"
    assert sum(path.stat().st_size for path in data.iterdir()) < 1_000_000


def test_reported_seed_repeats_the_run(sample):
    first = sample("--temperature", 2)
    assert sample("--temperature", 2, "--seed", first["seed"])["rows"] == first["rows"]
    assert sample("--seed", 1)["rows"] != sample("--seed", 2)["rows"]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], [0, 1]),
        (["--top-k", 2], [2, 2]),
        (["--top-p", 0.7], [2, 0]),
        (["--temperature", 0], [1, 0]),
        (["--device", "cpu"], [0, 1]),
    ],
)
def test_flags_reach_the_sampler(sample, file, flags, expected):
    assert tokens(sample(file(ROWS), "--random-val", 1, *flags)) == expected


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", ">f4", ml_dtypes.bfloat16])
@pytest.mark.parametrize("order", "CF")
def test_dtypes_and_layouts(sample, file, dtype, order):
    assert tokens(sample(file(ROWS.astype(dtype, order)), "--top-k", 1)) == [1, 0]


def test_rank_breaks_ties_by_id(sample, file):
    [row] = sample(file(np.array([1.0, 1, 1, 2])), "--top-k", 3, "--random-val", 1)["rows"]
    assert (row["token"], row["rank"]) == (1, 3)


def test_one_row_from_a_pipe():
    done = spawn("sample", "/dev/stdin", "--top-k", "1", input=npy(ROWS[0]))
    assert done.returncode == 0 and b"row 0  ->  token 1 (rank 1)\n" in done.stdout


def test_failed_row_leaves_the_others(run, file):
    path = file(np.array([[0, 2, 1], [0, np.nan, 1]]))
    status, out, err = run("sample", path, "--top-k", 1, "--json")
    assert (status, tokens(json.loads(out))) == (1, [1, -1])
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
        ("sample --random-val 2", "2"),
        ("sample --random-val 1e300", "random_val"),
        ("sample --top-k 1.5", "--top-k"),
        ("sample --seed -1", "--seed"),
        ("sample --seed 1 --random-val 0.5", "not allowed"),
        ("sample --device abacus", "abacus"),
        ("sample --temp 1", "--temp"),
        ("config", "--root"),
        ("config --root --libs", "--root"),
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


def test_config_builds_a_c_program(run, tmp_path):
    assert (Path(run("config", "--root")[1].rstrip("\n")) / "lib" / "libinfiniop.so").exists()
    source, program = tmp_path / "main.c", tmp_path / "main"
    source.write_text("#include <infiniop.h>\nint main(void) { return !infiniopAvailableIsa(0); }")
    flags = shlex.split(run("config", "--cflags", "--libs")[1])
    subprocess.run(["gcc", source, "-o", program, *flags], check=True)
    subprocess.run([program], check=True)
