"""A C client that makes InfiniLM's calls, built on the installed root, beside float64 NumPy."""

import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import infiniop
from harness import run
from harness.capi import dtype_code
from harness.process import TIMEOUT_SECONDS
from reference.dtypes import NARROW

from . import tiny_llama as tiny

pytestmark = pytest.mark.unsanitized("the client is built without the sanitizers")

PROMPTS, STEPS = (21, 5), 12
TEXTS = np.array([tiny.TOKENS, tiny.TOKENS[::-1]])[:, : PROMPTS[0] + STEPS]
LAYER = """input_layernorm self_attn.q_proj self_attn.k_proj self_attn.v_proj self_attn.o_proj
    post_attention_layernorm mlp.gate_proj mlp.up_proj mlp.down_proj"""


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    names = "LAYERS", "HIDDEN", "MLP", "HEADS", "KV_HEADS", "WIDTH", "VOCABULARY", "CONTEXT", "EPS"
    sizes = {name: getattr(tiny, name) for name in names}
    sizes |= {"FIRST_PROMPT": PROMPTS[0], "SECOND_PROMPT": PROMPTS[1]}
    sizes |= {"STEPS": STEPS, "SCALE": tiny.WIDTH**-0.5}
    program, root = tmp_path_factory.mktemp("client") / "client", infiniop.root()
    run(
        "gcc", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", f"-I{root}/include",
        *(f"-D{name}={value}" for name, value in sizes.items()),
        Path(__file__).with_name("infinilm_client.c"), "-o", program,
        f"-L{root}/lib", f"-Wl,-rpath,{root}/lib", "-linfiniop", "-linfinirt", "-linfiniccl",
    )  # fmt: skip
    return program


@pytest.mark.parametrize("dtype", NARROW, ids=str)
@pytest.mark.parametrize(("mode", "sequences"), [("static", 1), ("paged", 2)])
def test_both_cache_modes_give_the_models_logits(client, mode, sequences, dtype):
    weights = {name: w.astype(dtype) for name, w in tiny.random_weights(False, "llama").items()}
    names = [f"model.layers.{i}.{name}" for i in range(tiny.LAYERS) for name in LAYER.split()]
    names += "model.embed_tokens", "model.norm", "lm_head"
    rates = tiny.THETA ** -(np.arange(0, tiny.WIDTH, 2) / tiny.WIDTH)
    tables = [f(np.outer(range(tiny.CONTEXT), rates)).astype(dtype) for f in (np.sin, np.cos)]
    arrays = [*(weights[f"{name}.weight"] for name in names), *tables, TEXTS]
    done = subprocess.run(
        [client, mode, str(dtype_code(dtype))],
        input=b"".join(array.tobytes() for array in arrays),
        capture_output=True,
        timeout=TIMEOUT_SECONDS,
    )
    assert (done.returncode, done.stderr) == (0, b"")

    record = np.dtype([("logits", dtype, tiny.VOCABULARY), ("token", np.int64)])
    steps = np.frombuffer(done.stdout, record).reshape(STEPS + 1, sequences)
    model = tiny.Tiny(None, {name: w.astype(float) for name, w in weights.items()}, False)
    # Each product takes its input rounded to the type.
    error = max(tiny.F32_ERROR, float(ml_dtypes.finfo(dtype).eps) / 2)
    for found, text, prompt in zip(steps.T, TEXTS, PROMPTS, strict=False):
        logits = found["logits"].astype(float)
        tiny.assert_close(logits, model.logits(text[: prompt + STEPS])[prompt - 1 :], error)
        assert found["token"].tolist() == logits.argmax(1).tolist()
