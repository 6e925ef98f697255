"""`accelerate` for transformers: which of a call's settings become ours, and where they act.

transformers builds its list of processors as ever. We then take the place of the warpers at its
end, since only those sort the row. So every other setting, and every decoding loop, stays its own.
"""

from __future__ import annotations

import inspect
import sys
import warnings
from collections.abc import Callable
from typing import Any

from .._core.errors import Status, refusal
from .._sampling.settings import FILTERS, SETTINGS, STATEFUL
from .processor import Processor, Sequences
from .settings import OF_THE_LOOP, given

HOST = "`generate` and the model's generation_config"
_MAJOR_VERSION = "5"

# transformers' warpers in its order, each with our setting and the attribute that holds it.
_WARPERS = {
    "TemperatureLogitsWarper": ("temperature", "temperature"),
    "TopHLogitsWarper": ("top_h", "top_h"),
    "TopKLogitsWarper": ("top_k", "top_k"),
    "TopPLogitsWarper": ("top_p", "top_p"),
    "MinPLogitsWarper": ("min_p", "min_p"),
    "TypicalLogitsWarper": ("typical_p", "mass"),
    "EpsilonLogitsWarper": ("epsilon_cutoff", "epsilon"),
    "EtaLogitsWarper": ("eta_cutoff", "epsilon"),
}
_THEIRS = {name for name, _ in _WARPERS.values()} | {"repetition_penalty", "no_repeat_ngram_size"}
FURTHER = frozenset(SETTINGS.keys() - _THEIRS - OF_THE_LOOP)

# Models' files use these names for other things.
_NOT_FROM_CONFIG = frozenset(("seed", "vocab_size"))
_FILTERS = {setting.name for setting in FILTERS}
_STATEFUL = {setting.name for setting in STATEFUL}
# The attribute of a call's own GenerationConfig that holds the call's further settings.
_OF_THE_CALL = "infiniop_settings"


def models_in(caller: str, host: Any) -> list[Any]:
    """Those in a pipeline, a wrapper or a composite model too."""
    library = sys.modules["transformers"]
    module: Any = host if hasattr(host, "modules") else getattr(host, "model", None)
    modules = module.modules() if callable(getattr(module, "modules", None)) else ()
    models = [model for model in modules if isinstance(model, library.GenerationMixin)]
    if models and library.__version__.partition(".")[0] != _MAJOR_VERSION:
        message = f"{caller}: transformers is {library.__version__}, expected {_MAJOR_VERSION}.x"
        raise refusal(Status.NOT_IMPLEMENTED, message)
    return models


def _prepare_generation_config(
    original: Callable[..., Any], model: Any, _: object, /, *args: Any, **kwargs: Any
) -> Any:
    """Takes our settings out of the call, before transformers takes them for the model's inputs."""
    further = {name: kwargs.pop(name) for name in FURTHER.intersection(kwargs)}
    config, model_kwargs = original(model, *args, **kwargs)
    if further:
        setattr(config, _OF_THE_CALL, getattr(config, _OF_THE_CALL, {}) | further)
    return config, model_kwargs


def _get_logits_processor(
    original: Callable[..., Any], model: Any, defaults: dict[str, Any], /, *args: Any, **kwargs: Any
) -> Any:
    processors = original(model, *args, **kwargs)
    stock = sys.modules["transformers"].GenerationMixin._get_logits_processor
    call = dict(zip(inspect.signature(stock).parameters, (model, *args), strict=False)) | kwargs
    config = call["generation_config"]
    further = _further_settings(config, defaults)
    if call.get("input_ids_seq_length") is None:  # Continuous batching has no rows of ids.
        if further:
            message = f"generate: {min(further)} is set, but continuous batching cannot apply it"
            raise refusal(Status.BAD_PARAM, message)
        return processors
    if not (config.do_sample or further):
        return processors

    # The watermark and the normalization come after the warpers.
    last = len(processors) - (config.watermarking_config is not None)
    last = max(last - (config.renormalize_logits is True), 0)
    first, settings = _warpers_before(last, processors, call.get("logits_processor") or ())
    if "penalty_last_n" in further and config.repetition_penalty not in (None, 1.0):
        settings["repetition_penalty"] = config.repetition_penalty
        for place, processor in enumerate(processors[:first]):
            if type(processor).__name__ == "RepetitionPenaltyLogitsProcessor":
                del processors[place]
                first, last = first - 1, last - 1
                break
    mask = "decoder_attention_mask" if model.config.is_encoder_decoder else "attention_mask"
    sequences = Sequences(
        call["input_ids_seq_length"],
        (call.get("model_kwargs") or {}).get(mask),
        greedy=not config.do_sample,
        keeps_scores=bool(config.output_scores),
        seed=further.pop("seed", None),
    )
    draw = {name: further.pop(name) for name in _STATEFUL.intersection(further)}
    stock_warpers = None if further else processors[first:last]
    if last == len(processors):
        processors[first:] = [Processor(sequences, settings | further, stock_warpers, draw)]
    else:
        processors[first:last] = [Processor(sequences, settings | further, stock_warpers, None)]
        processors.append(Processor(sequences, {}, [], draw))
    return processors


def _further_settings(config: Any, defaults: dict[str, Any]) -> dict[str, Any]:
    if config.is_assistant:  # It is handed the processors of the model that it assists.
        return {}
    entries = {k: v for k, v in vars(config).items() if k in FURTHER and k not in _NOT_FROM_CONFIG}
    settings = given(defaults | entries | getattr(config, _OF_THE_CALL, {}))
    if not config.do_sample:
        settings.pop("seed", None)
        if idle := sorted(settings.keys() & (_FILTERS | _STATEFUL)):
            message = f"generate: do_sample is not set, so {', '.join(idle)} will be ignored"
            warnings.warn(message, stacklevel=6)
            return {name: value for name, value in settings.items() if name not in idle}
    return settings


def _warpers_before(last: int, processors: Any, users: Any) -> tuple[int, dict[str, Any]]:
    """Where the run of transformers' own warpers starts, and the same as settings of ours."""
    library = sys.modules["transformers"]
    first, settings = last, dict[str, Any]()
    for kind, (name, attribute) in reversed(_WARPERS.items()):
        warper: Any = processors[first - 1] if first > 0 else None
        if type(warper) is getattr(library, kind) and not any(warper is user for user in users):
            first -= 1
            value = getattr(warper, attribute)
            settings[name] = int(value) if name == "top_k" else float(value)
            if getattr(warper, "min_tokens_to_keep", 1) > 1:
                settings["min_keep"] = warper.min_tokens_to_keep
    if "top_k" in settings:
        settings["keep_ties"] = "top_k"
    return first, settings


OVERRIDES: dict[str, Callable[..., Any]] = {
    "_prepare_generation_config": _prepare_generation_config,
    "_get_logits_processor": _get_logits_processor,
}
