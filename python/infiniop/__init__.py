"""A small, fast operator runtime for LLM inference.

Operators read NumPy arrays (with ml_dtypes' bfloat16), torch tensors and other DLPack producers in
host memory where they are. Lists, and arrays that are byte-swapped, misaligned, or lazily negated
or conjugated, are copied first. What cannot be read as its owner reads it is refused.

An operator writes to ``out`` and returns it, if that is given. Otherwise it returns a new torch
tensor if an input is one, and else a new NumPy array. No gradient is recorded, but autograd learns
that a tensor was written. ``out`` may be an input only where the operator says so. Without
``handle``, a call uses a shared Handle for the CPU.

Calls release the GIL and are safe from any thread, signal handler or finalizer, and Ctrl-C leaves
the library working. Every refusal is an Error.
"""

import typing as _typing

try:
    from ._sample import *
    from ._unary import *
except ModuleNotFoundError as _error:
    if _error.name not in ("infiniop._ffi", "infiniop._sample", "infiniop._unary"):
        raise
    raise ImportError(
        f"infiniop is not built: run `pip install .` or scripts/build ({_error.name}, which "
        "scripts/bindings.py generates, is missing)"
    ) from None

from . import _pickles
from ._core.descriptors import *
from ._core.errors import *
from ._core.graph import *
from ._core.native import *
from ._core.quantized import *
from ._core.runtime import *
from ._core.runtime import version as _version
from ._ggml import *
from ._hosts.accelerate import *
from ._hosts.generate_options import *
from ._ops.attention import *
from ._ops.copy import *
from ._ops.elementwise import *
from ._ops.int4 import *
from ._ops.kv_cache import *
from ._ops.linspace import *
from ._ops.matmul import *
from ._ops.norm import *
from ._ops.reduce import *
from ._ops.routing import *
from ._ops.sequence import *
from ._sampling.batch import *
from ._sampling.beam_step import *
from ._sampling.random_sample import *
from ._sampling.results import *
from ._sampling.sampler import *
from ._sampling.score import *
from ._sampling.verify_draft import *

__version__ = _version()

# Type checkers cannot evaluate this list. Without it, they export what the stars import.
if not _typing.TYPE_CHECKING:
    __all__ = sorted(name for name in globals() if not name.startswith("_"))
    _pickles.register(__all__)

    def __getattr__(name: str) -> object:
        if name == "distributed":  # on demand, since it imports torch
            import importlib

            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
