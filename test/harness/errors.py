"""What a refusal must look like, from C and from Python."""

import contextlib

import pytest

import infiniop
from harness.capi import CallError
from infiniop._core.native import lib


@contextlib.contextmanager
def refused(status, words):
    """A C call in the block must fail with INFINI_STATUS_<status>, and say `words`."""
    lib.infiniSetLastError(b"")
    with pytest.raises(CallError) as caught:
        yield
    assert caught.value.status == f"INFINI_STATUS_{status}"
    assert words in caught.value.message


@contextlib.contextmanager
def raises(kind, status, words):
    """The same for the Python API, whose Error must also be the built-in exception `kind`."""
    with pytest.raises(infiniop.Error) as caught:
        yield caught
    assert isinstance(caught.value, kind)
    assert caught.value.status is infiniop.Status[status]
    assert words in caught.value.message == str(caught.value)
