"""A small, fast operator runtime for LLM inference."""

from ._descriptors import TensorDescriptor
from ._errors import Error, Status
from ._native import root
from ._runtime import Device, Handle, available_isas, devices, version
from ._sample import SampleResult, sample
from ._sampler import Sampler
from ._sampling import RandomSampleDescriptor, random_sample
from ._speculative import DraftVerdict, verify_draft
from ._transformers import generate_options

__version__ = version()

__all__ = [
    "Device",
    "DraftVerdict",
    "Error",
    "Handle",
    "RandomSampleDescriptor",
    "SampleResult",
    "Sampler",
    "Status",
    "TensorDescriptor",
    "available_isas",
    "devices",
    "generate_options",
    "random_sample",
    "root",
    "sample",
    "verify_draft",
]
