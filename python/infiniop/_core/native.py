"""The C libraries. The build derives `_ffi`, their declarations, from the public headers."""

import os
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from pathlib import Path

CData: TypeAlias = Any

_ROOT = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))

try:
    from .._ffi import ffi as _generated
except ModuleNotFoundError as error:
    if error.name != "infiniop._ffi":
        raise
    raise ImportError("infiniop is not built: run `pip install .` or scripts/build") from None

ffi: Any = _generated
# libinfinirt's functions are found through this one, which links it.
lib: Any = ffi.dlopen(os.path.join(_ROOT, "lib", "libinfiniop.so"))


def root() -> "Path":
    """The folder that holds lib/ and include/, which serves as INFINI_ROOT."""
    from pathlib import Path

    return Path(_ROOT)


def text(pointer: CData) -> str:
    return str(ffi.string(pointer), "utf-8", "replace")


def enumerators(c_type: str, prefix: str) -> dict[str, int]:
    """The values of a C enum by their names, less the prefix."""
    return {name.removeprefix(prefix): n for name, n in ffi.typeof(c_type).relements.items()}
