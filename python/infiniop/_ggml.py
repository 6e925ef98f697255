"""Loads the ggml plug-in into llama-cpp-python."""

import os
from typing import TYPE_CHECKING

from ._core.native import root

if TYPE_CHECKING:
    from pathlib import Path

__all__ = ["load_ggml_plugin"]


def plugin_path() -> "Path":
    return root() / "lib" / "libggml-infiniop.so"


def load_ggml_plugin() -> bool:
    """Makes llama-cpp-python use infiniop's kernels. Call it before loading the first model.

    Returns whether the plug-in is active. It prints one line that says so, or gives the reason why
    not, in which case llama.cpp runs as before. Calling it again does no harm.
    """
    import ctypes

    from llama_cpp import llama_cpp

    # ggml is among the libraries that libllama needs, so its functions are found through that.
    llama_cpp.llama_backend_init()
    load = llama_cpp._lib["ggml_backend_load"]
    load.argtypes, load.restype = [ctypes.c_char_p], ctypes.c_void_p
    return load(os.fsencode(plugin_path())) is not None
