"""`infiniop exec` on llama.cpp's own programs, with a real model."""

import http.client
import importlib.util
import json
import os
import re
import subprocess
import sys
import time

import pytest

from benchmarks.suites.decoder import inputs
from benchmarks.suites.decoder.convert import write_gguf

from .launcher import EXEC, SETTINGS, finish, lines

pytestmark = [
    pytest.mark.hosts,
    pytest.mark.xdist_group("llama_cpp"),
    pytest.mark.unsanitized("llama.cpp is not instrumented"),
]

QUESTION = [{"role": "user", "content": "What is the capital of France?"}]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """SmolLM2, with two formats in each layer."""
    path = tmp_path_factory.mktemp("model") / "model.gguf"
    write_gguf(inputs.folder(), path, lambda name: "Q5_0" if "mlp" in name else "Q8_0")
    return path


def assert_it_did_the_work(log, form="packed "):
    active, *calls = lines(log)
    assert active.startswith("active in ggml")
    assert [call for call in calls if not call.startswith("takes ")] == []
    for kind in f"MUL_MAT {form}q5_0", f"MUL_MAT {form}q8_0", "FLASH_ATTN_EXT":
        assert any(call.startswith(f"takes {kind}") for call in calls), kind


def request(port, *arguments):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    connection.request(*arguments)
    response = connection.getresponse()
    return response.status, json.load(response)


def test_llama_server_answers(programs, model, tmp_path):
    options = "-m", model, "--host", "127.0.0.1", "--port", "0", "-c", "1024", "-t", "2"
    log = tmp_path / "log"
    with log.open("w") as file:
        command = [*EXEC, programs / "llama-server", *options]
        server = subprocess.Popen(command, env=os.environ | SETTINGS, stdout=file, stderr=file)
    try:
        deadline = time.monotonic() + 120
        while not (found := re.search(r"listening on http://127.0.0.1:(\d+)", log.read_text())):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)
        body = json.dumps({"messages": QUESTION, "temperature": 0, "max_tokens": 12})
        status, answer = request(int(found[1]), "POST", "/v1/chat/completions", body)
    finally:
        server.terminate()
        assert server.wait(60) == 0
    assert status == 200 and "Paris" in answer["choices"][0]["message"]["content"]
    assert_it_did_the_work(log.read_text())


def test_the_logits_are_those_of_stock(programs, model, tmp_path):
    command = programs / "llama-perplexity", "-m", model, "-f", inputs.TEXT, "-t", 2
    command += "-c", 208, "-b", 208, "--chunks", 1, "--kl-divergence-base", tmp_path / "logits"
    assert lines(finish(*command).stderr) == []
    for options, form in ([], "packed "), (["--no-repack"], ""):
        done = finish(*EXEC, *command, *options, "--kl-divergence")
        assert_it_did_the_work(done.stderr, form)
        divergence = re.search(r"Mean +KLD: +(\S+)", done.stdout + done.stderr)
        assert 0 < float(divergence[1]) < 0.005


def test_backend_ops_passes(programs):
    """ggml's own tests, on its CPU backend with the plug-in against that backend's reference."""
    if not (programs / "test-backend-ops").exists():
        pytest.skip("this llama.cpp was built without its tests")
    for op in "MUL_MAT", "MUL_MAT_ID", "FLASH_ATTN_EXT":
        done = finish(*EXEC, programs / "test-backend-ops", "test", "-b", "CPU", "-o", op)
        assert any(line.startswith(f"takes {op} ") for line in lines(done.stderr))


@pytest.mark.skipif(not importlib.util.find_spec("llama_cpp"), reason="needs llama-cpp-python")
def test_llama_cpp_python_answers(model):
    program = f"""
import infiniop, llama_cpp
assert infiniop.load_ggml_plugin() and infiniop.load_ggml_plugin()
model = llama_cpp.Llama({str(model)!r}, flash_attn=True, n_threads=2, n_threads_batch=2)
print(model.create_chat_completion({QUESTION}, temperature=0, max_tokens=12))
"""
    done = finish(sys.executable, "-c", program)
    assert "Paris" in done.stdout
    assert_it_did_the_work(done.stderr)
