"""Runs the snippets of the README and the manual, and follows their links."""

import os
import re
import shlex
import sys

import gguf
import numpy as np
import pytest

import infiniop
from harness import ROOT, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These take minutes, or are what runs this test, so they only have to understand their options.
SLOW = re.compile(r"(scripts/(run|chat|test|bench|fuzz|emulate)|pip install)\b")


def snippets(language):
    """A page's Python is one program, but for the snippets that need a peer."""
    for page in PAGES:
        blocks = re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.M | re.S)
        programs = {}
        for number, block in enumerate(blocks):
            needs = "peers" if "from transformers" in block else ""
            needs = "mindspore" if re.search(r"\bms\.", block) else needs
            key = (needs, "") if language == "python" else ("", number)
            programs[key] = programs.get(key, "") + block
        for (needs, number), program in programs.items():
            marks = [getattr(pytest.mark, needs)] if needs else []
            yield pytest.param(program, id=f"{page.stem}{number}{needs}", marks=marks)


@pytest.fixture
def within(tmp_path):
    """Runs a command in a folder with the files that snippets name, and `infiniop` on PATH."""
    logits = np.random.default_rng(0).normal(0, 3, 64).astype(np.float32)
    np.save(tmp_path / "logits.npy", logits)
    np.save(tmp_path / "mask.npy", np.int32([-1, 255]))
    writer = gguf.GGUFWriter(tmp_path / "model.gguf", "llama")
    blocks = infiniop.quantize(np.tile(logits, (16, 1)), "q4_0").data
    writer.add_tensor("blk.0.ffn_up.weight", blocks, raw_dtype=gguf.GGMLQuantizationType.Q4_0)
    writer.write_header_to_file(), writer.write_kv_data_to_file(), writer.write_tensors_to_file()
    writer.close()
    (tmp_path / "app.c").write_text((ROOT / "test/native/c99_client.c").read_text())
    (tmp_path / "check.h").write_text((ROOT / "test/native/check.h").read_text())
    (command := tmp_path / "infiniop").write_text(
        f'#!/bin/sh\nexec {sys.executable} -P -m infiniop "$@"\n'
    )
    command.chmod(0o755)
    path = {"PATH": f"{tmp_path}:{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    return lambda *words, **options: run(*words, cwd=tmp_path, env=path, **options)


@pytest.mark.parametrize("program", list(snippets("python")))
def test_python(within, tmp_path, program):
    (tmp_path / "snippet.py").write_text(program)
    within(sys.executable, "-P", "snippet.py")


@pytest.mark.parametrize("program", list(snippets("c")))
def test_c(within, tmp_path, program):
    (tmp_path / "snippet.c").write_text(program)
    flags = "$(infiniop config --cflags) $(infiniop config --libs)"
    within("sh", "-c", f"cc -std=c99 -Wall -Wextra -Werror snippet.c {flags} && ./a.out")


@pytest.mark.parametrize("script", list(snippets("sh")))
def test_shell(within, script):
    lines = script.splitlines()
    within("bash", "-ec", "\n".join(line for line in lines if not SLOW.match(line)))
    for line in filter(SLOW.match, lines):
        program, *words = shlex.split(line, comments=True)
        if program != "pip":
            source = (ROOT / program).read_text()
            if module := re.search(r"^exec python -P -m (.*) \"\$@\"", source, re.M):
                source = within(sys.executable, "-P", "-m", *module[1].split(), "--help")
            assert [word for word in words if word.startswith("--") and word not in source] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_snippet_is_of_a_kind_that_is_run(page):
    fences = re.findall(r"^ *```(.*)$", page.read_text(), re.M)
    assert set(fences[::2]) <= {"python", "c", "sh", "text"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
