"""Runs the manual's programs, builds its reference, and holds its figures to their sources."""

import os
import re
import shlex
import sys

import numpy as np
import pytest

import infiniop
from benchmarks.publish import derived_files
from cases.unary import FUNCTIONS
from harness import ROOT, run
from infiniop._core.native import lib

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), ROOT / "benchmarks/README.md"]
# These take minutes, or are what runs this test, so they only have to understand their options.
SLOW = re.compile(r"(scripts/\w+|pip install)\b")
# A page's shell commands find its other snippets under these names.
FILES = {"c": "app.c", "cmake": "CMakeLists.txt"}


def name_of(page):
    return str(page.relative_to(ROOT))


def snippets(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.M | re.S)


def python_programs():
    """A page's Python is one program, but for the snippets that need a peer."""
    for page in PAGES:
        programs = {}
        for snippet in snippets(page, "python"):
            needs = "peers" if "import torch" in snippet else ""
            needs = "mindspore" if re.search(r"\bms\.", snippet) else needs
            programs[needs] = programs.get(needs, "") + snippet
        for needs, program in programs.items():
            marks = [getattr(pytest.mark, needs)] if needs else []
            yield pytest.param(program, id=f"{name_of(page)} {needs}".strip(), marks=marks)


@pytest.fixture
def within(tmp_path):
    """Runs a command in a folder with the files that snippets name, and `infiniop` on PATH."""
    np.save(tmp_path / "logits.npy", np.random.default_rng(0).normal(0, 3, 64).astype(np.float32))
    np.save(tmp_path / "mask.npy", np.int32([-1, 255]))
    command = tmp_path / "infiniop"
    command.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m infiniop "$@"\n')
    command.chmod(0o755)
    path = {"PATH": f"{tmp_path}:{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    return lambda *words: run(*words, cwd=tmp_path, env=path)


@pytest.mark.parametrize("program", list(python_programs()))
def test_python(within, tmp_path, program):
    (tmp_path / "snippet.py").write_text(program)
    within(sys.executable, "-P", "snippet.py")


@pytest.mark.parametrize("page", [page for page in PAGES if snippets(page, "sh")], ids=name_of)
def test_shell(within, tmp_path, page):
    for language, file in FILES.items():
        (tmp_path / file).write_text("".join(snippets(page, language)))
    lines = "".join(snippets(page, "sh")).splitlines()
    within("bash", "-ec", "\n".join(line for line in lines if not SLOW.match(line)))

    options = {}
    for line in filter(SLOW.match, lines):
        program, *words = shlex.split(line, comments=True)
        options.setdefault(program, []).extend(word for word in words if word.startswith("--"))
    options.pop("pip", None)
    for program, used in options.items():
        usage = (ROOT / program).read_text()
        if module := re.search(r"^exec python -P -m (.*) \"\$@\"", usage, re.M):
            usage = within(sys.executable, "-P", "-m", *module[1].split(), "--help")
        assert [option for option in used if option not in usage] == []


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_snippet_is_of_a_kind_that_is_run(page):
    fences = re.findall(r"^ *```(.*)$", page.read_text(), re.M)
    compiled = FILES if "sh" in fences else ()
    assert set(fences[::2]) <= {"python", "sh", "text", *compiled}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_files_that_a_page_names_exist(page):
    named = re.findall(r"`((?:src|test|python|scripts|include)/[\w./]+)[` ]", page.read_text())
    assert [name for name in named if not (ROOT / name).exists()] == []


@pytest.mark.unsanitized("it runs none of the library's code")
def test_the_site_builds_with_every_link_and_every_public_name(tmp_path):
    strict = "--quiet", "--fail-on-warning"
    run(sys.executable, "-P", "-m", "sphinx", *strict, "-c", ROOT / "docs", ROOT, tmp_path)
    html = "".join(page.read_text() for page in tmp_path.glob("docs/reference/api-*.html"))
    python = {f"infiniop.{name}" for name in infiniop.__all__}
    c = {f"c.{name}" for name in dir(lib) if name.startswith("infini")}
    assert (python | c) - set(re.findall(r' id="([\w.]+)"', html)) == set()


def test_the_figures_are_those_of_the_results():
    stale = [name_of(path) for path, text in derived_files().items() if path.read_text() != text]
    assert stale == [], "scripts/bench --chart --no-peers rewrites them"


def test_the_header_states_the_bounds_that_the_tests_hold():
    header = (ROOT / "include/infiniop/ops/unary.h").read_text().replace("\n * ", " ")
    pattern = r"within ([\d.]+) ulps(?: \+ (\de-\d+))?.*?infiniopCreate(\w+)Descriptor"
    found = re.findall(pattern, header, re.S)
    stated = {name: (float(ulps), float(absolute or 0)) for ulps, absolute, name in found}
    assert stated == {f.c_name: (f.ulps, f.absolute) for f in FUNCTIONS.values() if f.ulps}
