"""The fixtures and settings that all tests share."""

import importlib
import os
import zlib

import hypothesis
import numpy as np
import pytest

pytest.register_assert_rewrite("cases", "harness", "reference")

import infiniop  # noqa: E402
from harness import CARDS, CPUS, FLOATS, SANITIZED, TARGETS  # noqa: E402

# The same examples on every run. For a longer, random search: --hypothesis-profile=explore.
hypothesis.settings.register_profile(
    "repeatable",
    derandomize=True,
    database=None,
    deadline=None,
    phases=set(hypothesis.Phase) - {hypothesis.Phase.explain},  # it takes a minute a failure
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("repeatable")
hypothesis.settings.register_profile(
    "explore", hypothesis.settings.default, derandomize=False, max_examples=2000
)


# Tests with one of these markers run only under the option of the same name.
OPTIONAL = {
    "peers": "torch or transformers",
    "hosts": "llama.cpp's programs",
    "llama_python": "llama-cpp-python",
    "mindspore": "MindSpore and torch",
}


def flag(marker):
    return f"--{marker.replace('_', '-')}"


def pytest_addoption(parser):
    for name, needs in OPTIONAL.items():
        parser.addoption(flag(name), action="store_true", help=f"add the tests that need {needs}")


def pytest_configure(config):
    os.environ["INFINIOP_BANG_SIMULATOR"] = "1"  # a build for a card ignores it
    for name, needs in OPTIONAL.items():
        config.addinivalue_line("markers", f"{name}: needs {needs}; runs with {flag(name)}")
    config.addinivalue_line("markers", "unsanitized(reason): skipped by scripts/test --sanitize")


def pytest_runtest_setup(item):
    if SANITIZED and (marker := item.get_closest_marker("unsanitized")):
        pytest.skip(*marker.args)


def pytest_collection_modifyitems(config, items):
    for name in OPTIONAL:
        if not config.getoption(name):
            config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker(name)])
            items[:] = [item for item in items if not item.get_closest_marker(name)]


@pytest.fixture(autouse=True)
def simulator_seed(request, monkeypatch):
    """Each test meets another task order and another arithmetic, but the same on every run."""
    if "INFINIOP_BANG_SIMULATOR_SEED" not in os.environ:
        seed = zlib.crc32(request.node.name.encode())
        monkeypatch.setenv("INFINIOP_BANG_SIMULATOR_SEED", str(seed))


@pytest.fixture(autouse=True)
def simulated_card(request, monkeypatch):
    """The simulator is the card that the test's `target` or `card` names."""
    chosen = request.node.callspec.params if hasattr(request.node, "callspec") else {}
    if card := chosen.get("card") or getattr(chosen.get("target"), "card", None):
        monkeypatch.setenv("INFINIOP_BANG_SIMULATOR_ARCH", card)


@pytest.fixture(params=CARDS, ids=str)
def card(request):
    """Each card of the BANG simulator, or else the real one."""
    return request.param


@pytest.fixture(scope="session", params=TARGETS, ids=str)
def target(request):
    """Each place where kernels run, reached through the C API."""
    return request.param


@pytest.fixture(params=CPUS, ids=str)
def cpu(request):
    """Each instruction set, for the operators that only the CPU has."""
    return request.param


@pytest.fixture(scope="session", params=FLOATS, ids=str)
def dtype(request, target):
    """Each floating-point type of the target."""
    if request.param not in target.floats:
        pytest.skip(f"{target} has no {request.param}")
    return request.param


@pytest.fixture(scope="session")
def handle(target):
    """The target, for the Python API."""
    with infiniop.Handle(target.device, isa=target.isa) as handle:
        yield handle


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def torch():
    return importlib.import_module("torch")
