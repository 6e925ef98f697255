"""A small, fast operator runtime for LLM inference."""

from ._descriptors import TensorDescriptor
from ._errors import Error, Status
from ._native import root
from ._runtime import Device, Handle, available_isas, devices, version
from ._sampling import RandomSampleDescriptor, random_sample

__version__ = version()

__all__ = [
    "Device",
    "Error",
    "Handle",
    "RandomSampleDescriptor",
    "Status",
    "TensorDescriptor",
    "available_isas",
    "devices",
    "random_sample",
    "root",
]
