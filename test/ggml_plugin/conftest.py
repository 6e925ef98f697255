import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def programs():
    """The folder of llama.cpp's programs, which `scripts/test --hosts` installs."""
    return Path(os.environ["INFINIOP_LLAMA_CPP"])


@pytest.fixture(scope="session")
def libggml(programs):
    """CMake's build folder has the libraries beside the programs, and an installation in lib."""
    return next(programs.parent.glob("*/libggml.so"))
