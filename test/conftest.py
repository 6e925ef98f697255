"""The fixtures and settings that all tests share."""

import os
import zlib

import hypothesis
import pytest

pytest.register_assert_rewrite("harness", "reference")

import infiniop  # noqa: E402
from harness import FLOATS, TARGETS  # noqa: E402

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


def pytest_addoption(parser):
    parser.addoption("--peers", action="store_true", help="add the tests that need peer libraries")


def pytest_configure(config):
    os.environ["INFINIOP_BANG_SIMULATOR"] = "1"  # a build for a card ignores it
    config.addinivalue_line("markers", "peers: needs torch or transformers; runs with --peers")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--peers"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("peers")])
        items[:] = [item for item in items if not item.get_closest_marker("peers")]


@pytest.fixture(autouse=True)
def simulator_seed(request, monkeypatch):
    """Each test meets another task order and another arithmetic, but the same on every run."""
    if "INFINIOP_BANG_SIMULATOR_SEED" not in os.environ:
        seed = zlib.crc32(request.node.name.encode())
        monkeypatch.setenv("INFINIOP_BANG_SIMULATOR_SEED", str(seed))


@pytest.fixture(scope="session", params=TARGETS, ids=str)
def target(request):
    """Each place where kernels run, reached through the C API."""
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
