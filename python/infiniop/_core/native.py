"""The C libraries. scripts/bindings.py derives `_ffi`, their declarations, from the headers."""

import os
from typing import TYPE_CHECKING, Any, TypeAlias

from .._ffi import ffi as _generated

if TYPE_CHECKING:
    from pathlib import Path

__all__ = ["root"]

# cffi makes its objects at run time, so a type checker knows nothing of them.
CData: TypeAlias = Any

_ROOT = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))

ffi: CData = _generated
# libinfinirt's functions are found through libinfiniop, which links it.
lib: CData = ffi.dlopen(os.path.join(_ROOT, "lib", "libinfiniop.so"))


def root() -> "Path":
    """The folder that holds lib/ and include/, which serves as INFINI_ROOT."""
    from pathlib import Path

    return Path(_ROOT)


def text(pointer: CData) -> str:
    return str(ffi.string(pointer), "utf-8", "replace")


def enumerators(c_type: str, prefix: str) -> dict[str, int]:
    """The values of a C enum by their names, in lower case and less the prefix."""
    values = ffi.typeof(c_type).relements
    return {name.removeprefix(prefix).lower(): value for name, value in values.items()}
