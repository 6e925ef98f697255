"""Puts the sampler into a host's object, and takes it out again."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable
from typing import Any, TypeVar, Unpack

from .._core.errors import Status, refusal, wrong_type
from .._sample import SampleSettings
from .._sampling.sampler import Sampler, own_settings
from . import llama_cpp, transformers

__all__ = ["accelerate", "restore"]

_Host = TypeVar("_Host")

# Each takes the class's own method, the host, accelerate's settings and the call's arguments.
_OVERRIDES: dict[str, Callable[..., Any]] = transformers.OVERRIDES | llama_cpp.OVERRIDES


class _Override:
    """An attribute of one host that stands before a method of its class.

    It is copied and pickled with the host, and it does not keep the host's weights alive.
    """

    def __init__(self, host: object, method: str, settings: dict[str, Any]) -> None:
        self._host, self._method, self._settings = weakref.ref(host), method, settings

    def __call__(self, *args: object, **kwargs: object) -> Any:
        if (host := self._host()) is None:
            problem = "host is a shallow copy of a model that is gone: accelerate the copy itself"
            raise refusal(Status.BAD_PARAM, f"accelerate: {problem}")
        original = getattr(type(host), self._method)
        return _OVERRIDES[self._method](original, host, self._settings, *args, **kwargs)

    def __reduce__(self) -> tuple[object, ...]:
        return _Override, (self._host(), self._method, self._settings)


def accelerate(host: _Host, **settings: Unpack[SampleSettings]) -> _Host:
    """Makes a model sample with infiniop in all of its ordinary calls, and returns it.

    ``host`` is a transformers model or pipeline, or a ``Llama`` of llama-cpp-python. Its own
    settings stay where they are. ``settings`` are those that it lacks, such as ``dry_multiplier``,
    and take the place of any that an earlier ``accelerate`` gave.
    """
    adapter, parts = _parts_of("accelerate", host)
    chosen = {k: v for k, v in own_settings("accelerate", settings).items() if v is not None}
    for name in chosen:
        if name not in adapter.FURTHER:
            message = f"accelerate: {name} is set, but that is for {adapter.HOST} to decide"
            raise refusal(Status.BAD_PARAM, message)
    Sampler(**chosen)  # refuses bad values now
    places = [(part, method) for part in parts for method in adapter.OVERRIDES]
    for part, method in places:
        if method in vars(part) and not isinstance(vars(part)[method], _Override):
            message = f"accelerate: host has its own {method}, expected that of its class"
            raise refusal(Status.BAD_PARAM, message)
    for part, method in places:
        vars(part)[method] = _Override(part, method, chosen)
    return host


def restore(host: _Host) -> _Host:
    """Undoes ``accelerate``, and returns the host."""
    adapter, parts = _parts_of("restore", host)
    for part in parts:
        for method in adapter.OVERRIDES:
            if isinstance(vars(part).get(method), _Override):
                del vars(part)[method]
    if isinstance(vars(host).get("_sampler"), llama_cpp.Chain):  # a Llama keeps its last call's
        vars(host)["_sampler"] = None
    return host


def _parts_of(caller: str, host: Any) -> tuple[Any, list[Any]]:
    """The module that knows this host, and the objects in it that sample."""
    if "llama_cpp" in sys.modules and isinstance(host, sys.modules["llama_cpp"].Llama):
        return llama_cpp, [host]
    if "transformers" in sys.modules and (models := transformers.models_in(caller, host)):
        return transformers, models
    expected = "a transformers model that can generate, a pipeline of one, or a llama_cpp.Llama"
    raise wrong_type(f"{caller}: host", type(host), expected)
