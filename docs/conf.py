"""Sphinx's settings, and the C reference: each header as directives of Sphinx's C domain."""

import re
import textwrap
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

INCLUDE = Path(__file__).resolve().parents[1] / "include"

project = "infiniop"
extensions = ["myst_parser", "sphinx.ext.autodoc"]
autodoc_mock_imports = ["torch"]
html_theme = "furo"
# The source folder is the repository's root, so that a link means the same there and here.
root_doc = "docs/index"
include_patterns = ["README.md", "docs/**", "benchmarks/**.md"]
exclude_patterns = [".*", "build"]
myst_heading_anchors = 3
highlight_language = "none"
maximum_signature_line_length = 90
toc_object_entries_show_parents = "hide"

_ITEM = re.compile(
    r"^/\*(?P<comment>.*?)\*/"
    r"|^#define (?P<macro>\w+) (?P<value>[\d\"][^\n]*)"
    r"|^(?P<definition>typedef [^;]*?\{.*?^\} (?P<name>\w+);)"
    r"|^typedef (?P<type>[^;]*);"
    r"|^(?P<function>\w[\w *]*\s\*?\w+\([^;]*);",
    re.M | re.S,
)


def _markup(text: str) -> str:
    """Comments are plain text. Lines in columns stay as they are, and `this` is code."""
    blocks = []
    for aligned, lines in groupby(text.splitlines(), lambda line: "  " in line):
        block = "\n".join(lines)
        if aligned:
            blocks.append(f"::\n\n{textwrap.indent(block, '   ')}")
        else:
            pieces = re.split(r"`([^`]+)`", block)
            pieces[::2] = [re.sub(r"[^\sA-Za-z0-9]", r"\\\g<0>", plain) for plain in pieces[::2]]
            pieces[1::2] = [rf"\ ``{code}``\ " for code in pieces[1::2]]
            blocks.append(re.sub(r"\\ $", "", "".join(pieces), flags=re.M))
    return "\n\n".join(blocks)


def _header(path: Path) -> Iterator[str]:
    name = str(path.relative_to(INCLUDE))
    yield f"{name}\n{'-' * len(name)}"
    source = re.sub(r"^#ifdef __cplusplus$.*?^#endif$", "", path.read_text(), flags=re.M | re.S)
    for paragraph in re.split(r"\n\n(?=\S)", source):
        operator = re.search(r"infiniopCreate(\w+)Descriptor\(\s*infiniopHandle_t", paragraph)
        if operator:
            yield f"{operator[1]}\n{'~' * len(operator[1])}"
        # A comment describes a whole operator, or else the one declaration after it.
        comment = ""
        for item in _ITEM.finditer(paragraph):
            if item["comment"] and not operator:
                comment = _item(item)
            else:
                yield f"{_item(item)}\n\n{textwrap.indent(comment, '   ')}"
                comment = ""
        yield comment


def _item(item: re.Match[str]) -> str:
    if item["comment"]:
        return _markup(re.sub(r"^ \* ?", "", item["comment"].strip(), flags=re.M))
    if item["macro"]:
        return f".. c:macro:: {item['macro']}\n\n   ``{item['value']}``"
    if item["definition"]:
        code = textwrap.indent(item["definition"].replace(" INFINI_ANY_INT", ""), "      ")
        return f".. c:type:: {item['name']}\n\n   .. code-block:: c\n\n{code}"
    return f".. c:{item.lastgroup}:: {' '.join((item['type'] or item['function']).split())}"


def _add_headers(app: Any, page: str, source: list[str]) -> None:
    if page == "docs/reference/api-c":
        headers = sorted(INCLUDE.rglob("*.h"), key=lambda path: (len(path.parts), path))
        source[0] += "".join(f"\n\n{block}" for path in headers for block in _header(path))


def setup(app: Any) -> None:
    app.connect("source-read", _add_headers)
