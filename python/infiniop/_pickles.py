"""The names that pickles hold, which must stay valid when a module moves."""

import sys
from collections.abc import Iterable
from types import FunctionType

from . import _sampling
from ._core.errors import BadTypeError, BadValueError, InternalError, OutOfMemoryError
from ._core.runtime import Resource
from ._hosts.accelerate import _Override
from ._hosts.generate_options import _Processor, _Processors

# Classes that are not exported, but whose instances or methods a user can hold.
_ERRORS = BadTypeError, BadValueError, InternalError, OutOfMemoryError
_UNEXPORTED = *_ERRORS, Resource, _Override, _Processor, _Processors

# The modules that pickles of release 0.1.0 name, besides _sample and _sampling, which still exist.
_FORMER_MODULES = (
    "_attention _copying _descriptors _elementwise _errors _graph _linspace _matmul _native _norms "
    "_quantized _reductions _runtime _sampler _sequences _speculative _transformers"
)


def register(exported: Iterable[str]) -> None:
    """Makes new pickles name only `infiniop`, and lets the former module names lead to it."""
    package = sys.modules["infiniop"]
    vars(package).update({cls.__name__: cls for cls in _UNEXPORTED})
    for value in [*(getattr(package, name) for name in exported), *_UNEXPORTED]:
        value.__module__ = "infiniop"
        for member in vars(value).values():
            if isinstance(member, FunctionType) and member.__module__.startswith("infiniop."):
                member.__module__ = "infiniop"

    for name in _FORMER_MODULES.split():
        sys.modules[f"infiniop.{name}"] = package
    # The package _sampling was a module with these two. The function hides its own submodule.
    for name in "random_sample", "RandomSampleDescriptor":
        setattr(_sampling, name, getattr(package, name))
