"""Generates the package's modules that follow from the C sources. It compiles nothing.

usage: python scripts/bindings.py
"""

import contextlib
import re
import tempfile
from pathlib import Path

import cffi

ROOT = Path(__file__).resolve().parent.parent


def declarations() -> str:
    """The public headers as cffi can parse them: each after its includes, without the C++."""
    seen: set[Path] = set()

    def expand(header: Path) -> str:
        if header in seen:
            return ""
        seen.add(header)
        text = header.read_text().replace("\\\n", "")
        text = re.sub(r"^#ifdef __cplusplus$.*?^#endif$", "", text, flags=re.M | re.S)
        text = text.replace("enum INFINI_ANY_INT", "enum")
        includes = re.findall(r'^#include "(.+)"$', text, flags=re.M)
        text = re.sub(r"^(#(?!define \w+ \d+$).*|INFINI_API_(BEGIN|END))$", "", text, flags=re.M)
        return "".join(expand((header.parent / name).resolve()) for name in includes) + text

    return "".join(expand(header) for header in sorted((ROOT / "include").glob("*.h")))


def generate(package: Path) -> list[Path]:
    """Writes the modules into the folder `package`, and returns their paths."""
    ffi = cffi.FFI()
    ffi.cdef(declarations())
    ffi.set_source("infiniop._ffi", None)
    package.mkdir(parents=True, exist_ok=True)
    # Each is renamed into place, since mypy may be reading it while the libraries build.
    with tempfile.TemporaryDirectory(dir=package, prefix=".") as folder:
        with contextlib.redirect_stdout(None):
            ffi.emit_python_code(f"{folder}/_ffi.py")
        return [draft.replace(package / draft.name) for draft in sorted(Path(folder).iterdir())]


if __name__ == "__main__":
    generate(ROOT / "python" / "infiniop")
