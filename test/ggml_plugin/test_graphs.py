"""The plug-in in a real ggml, driven by client.py, and in releases that it does not know."""

import re
import sys
from pathlib import Path

import pytest

from harness import run
from infiniop._ggml import plugin_path

from .launcher import finish, lines

pytestmark = [pytest.mark.hosts, pytest.mark.unsanitized("ggml is not instrumented")]

FORMATS = "Q4_0", "Q5_0", "Q8_0", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL", "IQ4_XS", "MXFP4"


@pytest.fixture
def scenario(libggml):
    def play(*words):
        client = Path(__file__).with_name("client.py")
        return lines(finish(sys.executable, client, libggml, plugin_path(), *words).stderr)

    return play


def taken(log, op):
    """The first input's type, for each distinct call that infiniop computed."""
    assert re.fullmatch(r"active in ggml [\d.]+, with \w+ kernels", log[0])
    assert all(line.startswith(f"takes {op} ") for line in log[1:]), log
    return [re.match(rf"takes {op} (.*?)\[", line)[1].lower() for line in log[1:]]


def test_products_are_of_packed_weights(scenario):
    expected = [f"packed {name.lower()}" for name in FORMATS for _ in range(4)]
    assert taken(scenario("products", *FORMATS), "MUL_MAT") == expected


def test_experts(scenario):
    assert taken(scenario("experts"), "MUL_MAT_ID") == ["packed q4_k"] * 3


def test_attention(scenario):
    assert taken(scenario("attention"), "FLASH_ATTN_EXT") == ["f32"] * 2


def test_attention_over_listed_rows_of_the_cache(scenario, libggml):
    if b"ggml_flash_attn_ext_rows" not in libggml.with_name("libggml-base.so").read_bytes():
        pytest.skip("this ggml is older than 1.0")
    assert taken(scenario("attention_by_rows"), "FLASH_ATTN_EXT") == ["f32"]


@pytest.mark.parametrize(
    "use", ["looked_up", "viewed", "written_in_part", "written_after_planning", "cleared"]
)
def test_any_other_use_of_a_weight_unpacks_it(scenario, use):
    assert taken(scenario(use), "MUL_MAT") == ["packed q4_0", "q4_0"]


@pytest.mark.parametrize("event", ["read_in_part", "saved", "aborted", "unloaded"])
def test_a_weight_stays_packed_and_right(scenario, event, tmp_path):
    assert taken(scenario(event, tmp_path / "saved.gguf"), "MUL_MAT") == ["packed q4_0"]


def test_a_host_may_compute_while_it_exits(scenario):
    assert taken(scenario("exiting"), "MUL_MAT") == ["packed q4_0"] * 2


def test_contexts_on_several_threads_share_a_weight(scenario):
    assert len(taken(scenario("shared_by_threads"), "MUL_MAT")) >= 3


def test_a_format_that_infiniop_lacks_stays_with_ggml(scenario):
    [_, *log] = scenario("products", "TQ2_0")
    assert log and all(line.startswith("leaves MUL_MAT tq2_0[512,272,1,1]") for line in log)


def test_it_declines_after_the_first_model(scenario):
    assert scenario("too_late") == ["not active: it must be loaded before the first model"]


LOADER = """
#include <dlfcn.h>
#include <stdio.h>
%s
int main(int count, char **words) {
    void *plugin = dlopen(words[count - 1], RTLD_NOW);
    int score = ((int (*)(void))dlsym(plugin, "ggml_backend_score"))();
    void *registry = ((void *(*)(void))dlsym(plugin, "ggml_backend_init"))();
    printf("%%d %%d", score, registry != NULL);
}
"""
VERSION = 'const char *ggml_version(void) { return "%s"; }'


@pytest.mark.parametrize(
    ("change", "settings", "reason"),
    [
        (VERSION % "0.9.8", {}, "this is ggml 0.9.8 with backend API"),
        (VERSION % "1.1.0", {}, "this is ggml 1.1.0 with backend API"),
        (VERSION % "unknown", {}, "this is ggml unknown with backend API"),
        ("size_t ggml_tensor_overhead(void) { return 384; }", {}, "out differently"),
        ("void *ggml_backend_dev_by_type(int type) { return 0; }", {}, "must be loaded first"),
        ("", {"INFINIOP_ISA": "portable", "INFINIOP_GGML_FORCE": ""}, "only with AVX2 or AVX-512"),
        ("", {"INFINIOP_ISA": "neon"}, 'INFINIOP_ISA is "neon"'),
        ("", {"INFINIOP_GGML_FORCE": "yes"}, 'INFINIOP_GGML_FORCE is "yes", expected 0 or 1'),
    ],
)
def test_it_declines_with_the_reason(libggml, tmp_path, change, settings, reason):
    """The program is ggml, with one of its functions changed."""
    source, program = tmp_path / "loader.c", tmp_path / "loader"
    source.write_text(LOADER % change)
    linking = f"-Wl,--no-as-needed,--allow-shlib-undefined,-rpath,{libggml.parent}"
    run("gcc", source, "-o", program, "-rdynamic", linking, libggml, "-ldl")
    done = finish(program, plugin_path(), **settings)
    [line] = lines(done.stderr)
    assert done.stdout == "0 0" and line.startswith("not active: ") and reason in line
