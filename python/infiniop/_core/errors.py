"""Statuses, and the exceptions that carry them."""

from enum import IntEnum

from .native import lib, text
from .types import Tokens

__all__ = ["Error", "Status"]


class Status(IntEnum):
    """Why a call, or a row of ``sample``, failed: C's infiniStatus_t."""

    SUCCESS = lib.INFINI_STATUS_SUCCESS
    INTERNAL_ERROR = lib.INFINI_STATUS_INTERNAL_ERROR
    NOT_IMPLEMENTED = lib.INFINI_STATUS_NOT_IMPLEMENTED
    BAD_PARAM = lib.INFINI_STATUS_BAD_PARAM
    NULL_POINTER = lib.INFINI_STATUS_NULL_POINTER
    DEVICE_TYPE_NOT_SUPPORTED = lib.INFINI_STATUS_DEVICE_TYPE_NOT_SUPPORTED
    DEVICE_NOT_FOUND = lib.INFINI_STATUS_DEVICE_NOT_FOUND
    DEVICE_NOT_INITIALIZED = lib.INFINI_STATUS_DEVICE_NOT_INITIALIZED
    DEVICE_ARCHITECTURE_NOT_SUPPORTED = lib.INFINI_STATUS_DEVICE_ARCHITECTURE_NOT_SUPPORTED
    BAD_TENSOR_DTYPE = lib.INFINI_STATUS_BAD_TENSOR_DTYPE
    BAD_TENSOR_SHAPE = lib.INFINI_STATUS_BAD_TENSOR_SHAPE
    BAD_TENSOR_STRIDES = lib.INFINI_STATUS_BAD_TENSOR_STRIDES
    INSUFFICIENT_WORKSPACE = lib.INFINI_STATUS_INSUFFICIENT_WORKSPACE


class Error(Exception):
    """A refused or failed call, with C's ``status`` and ``message``.

    It is also a TypeError for a wrong type or dtype, a RuntimeError when the system fails (and a
    MemoryError too when memory runs out), and otherwise a ValueError. If a sampler met a row that
    has no token, ``tokens`` holds its result, with -1 for that row.
    """

    status: Status
    message: str
    tokens: Tokens | None = None

    def __init__(self, status: Status, message: str) -> None:
        super().__init__(status, message)
        self.status = status
        self.message = message

    def __str__(self) -> str:
        return self.message


class BadTypeError(Error, TypeError):
    pass


class BadValueError(Error, ValueError):
    pass


class InternalError(Error, RuntimeError):
    pass


class OutOfMemoryError(InternalError, MemoryError):
    pass


def refusal(status: Status, message: str) -> Error:
    """The exception for a status."""
    if status == Status.BAD_TENSOR_DTYPE:
        return BadTypeError(status, message)
    if status == Status.INTERNAL_ERROR:
        # C has no status for it, only these words.
        kind = OutOfMemoryError if message.endswith("out of memory") else InternalError
        return kind(status, message)
    return BadValueError(status, message)


def shown(value: object) -> str:
    """Any value, short enough for a message."""
    import reprlib

    try:
        return reprlib.repr(value)
    except ValueError:  # Python refuses to print an integer of thousands of digits
        return "too long to print"


def wrong_type(name: str, value: object, expected: str) -> Error:
    """`name` is "operator: argument", as in C's messages."""
    return BadTypeError(Status.BAD_PARAM, f"{name} is {shown(value)}, expected {expected}")


def last_error(status: int) -> Error:
    """The exception for the C call that this thread has just seen fail."""
    return refusal(Status(status), text(lib.infiniLastError()))


def check(status: int) -> None:
    if status:
        raise last_error(status)
