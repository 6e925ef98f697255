"""One rank's part in a call of `sample` or `score`, and that call on whole rows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TypeAlias

import ml_dtypes
import numpy as np
import torch
from torch.distributed._functional_collectives import AsyncCollectiveTensor

from .._core.arrays import Layout, borrow, dense_copy, is_tensor, to_numpy
from .._core.native import CData, ffi
from .._core.runtime import Handle, handle_for, version
from .._core.types import NumPyArray
from .._sampling import sample, score
from .._sampling.outputs import FLAGS, Form, Wanted
from .._sampling.params import FRESH, SEEDED, STRUCTS, Params
from .._sampling.random_sample import borrow_logits
from .._sampling.tokens import borrow_ids

Outputs: TypeAlias = dict[str, NumPyArray]

_VERSION, _FLAGS = version(), sorted(FLAGS)
_FLOATS = {
    torch.bfloat16: (torch.int16, ml_dtypes.bfloat16),
    torch.float16: (torch.int16, np.float16),
    torch.float32: (torch.int32, np.float32),
}


def _as_array(name: str, logits: object) -> NumPyArray:
    """With dense rows, which C can read where they lie."""
    if isinstance(logits, AsyncCollectiveTensor):  # as torch's parallel layers return
        logits = logits.wait()
    owner, data, _ = borrow_logits(name, logits)
    if data is None:
        owner = dense_copy(name, owner)[0]
    if not is_tensor(owner) or owner.dtype not in _FLOATS:
        return to_numpy(name, owner)
    # This is far quicker than DLPack. torch has no NumPy form of bfloat16, so integers stand in.
    bits, dtype = _FLOATS[owner.dtype]
    array: NumPyArray = owner.detach().view(bits).numpy().view(dtype)
    return array


class Job(ABC):
    """`logits` and `given` have one axis of rows, whatever the batch."""

    name: str
    params: Params
    wanted: Wanted
    given: NumPyArray | None = None

    def __init__(self, logits: object, settings: Mapping[str, object], handle: Handle | None):
        self.settings, self.handle = settings, handle_for("cpu", handle)
        self._label = f"{self.name}: logits"
        self._local = _as_array(self._label, logits)
        self.batch = self._local.shape[:-1]
        self.rows = math.prod(self.batch)

    def _layout_to_judge(self) -> Layout:
        """The unsharded operator refuses all that we do, and an empty slice too."""
        dtype, shape, strides = self._local.dtype, self._local.shape, self._local.strides
        return dtype, (*self.batch, 1) if shape[-1:] == (0,) else shape, strides

    def _take(self, params: Params, wanted: Wanted) -> None:
        self.params, self.wanted, self.structs = params, wanted, params.structs
        self.logits = self._local.reshape(self.rows, self._local.shape[-1])

    def facts(self) -> dict[str, object]:
        """What all ranks must have in common, besides the settings."""
        return {
            "infiniop's version": _VERSION,
            "the function": self.name,
            "the batch of logits": self.batch,
            "the dtype of logits": self.logits.dtype.type.__name__,
        }

    def use_seed(self, seed: int) -> None:
        """Has the rows that would draw afresh draw from a seed of their own."""
        self.structs = self.params.structs
        if any(params.random_source == FRESH for params in self.structs):
            self.structs = ffi.new(STRUCTS, list(self.structs) * (self.rows // len(self.structs)))
            for row, params in enumerate(self.structs):
                if params.random_source == FRESH:
                    params.random_source, params.seed = SEEDED, (seed + row) % 2**64

    def _structs_of(self, rows: NumPyArray) -> CData:
        if len(self.structs) == 1:
            return self.structs
        return ffi.new(STRUCTS, [self.structs[row] for row in rows.tolist()])

    @abstractmethod
    def forms(self, rows: int, vocabulary: int) -> dict[str, Form | None]:
        """Those of the outputs of `run_rows`. There is always a status."""

    @abstractmethod
    def run_rows(self, whole: NumPyArray, rows: NumPyArray) -> Outputs:
        """The operator on some whole rows, of which a bad one only gets a status."""

    @abstractmethod
    def run(self, whole: NumPyArray) -> Outputs:
        """The unsharded call itself, with its outputs' shapes and its errors."""

    @abstractmethod
    def shaped(self, outputs: Outputs) -> Outputs:
        """What `run` gives, from outputs that have one axis of rows."""


class SampleJob(Job):
    name = "sample"

    def __init__(self, logits: object, settings: dict[str, object], handle: Handle | None):
        super().__init__(logits, settings, handle)
        self._take(*sample.read_settings(self.handle, self._layout_to_judge(), settings))

    def facts(self) -> dict[str, object]:
        flags = {name: getattr(self.wanted, name) for name in _FLAGS}
        # A list asks for them even if none of its entries does.
        return super().facts() | flags | {"whether logprobs are returned": self.wanted.logprobs}

    def forms(self, rows: int, vocabulary: int) -> dict[str, Form | None]:
        return self.wanted._replace(status=True).forms((rows,), vocabulary)

    def run_rows(self, whole: NumPyArray, rows: NumPyArray) -> Outputs:
        logits, wanted = borrow(self._label, whole), self.wanted._replace(status=True)
        return sample.run_sample(self.handle, logits, self._structs_of(rows), wanted)

    def run(self, whole: NumPyArray) -> Outputs:
        logits = borrow(self._label, whole.reshape(*self.batch, whole.shape[-1]))
        return sample.run_sample(self.handle, logits, self.structs, self.wanted)

    def shaped(self, outputs: Outputs) -> Outputs:
        if not self.wanted.status:
            del outputs["status"]
        return {name: rows.reshape(self.batch + rows.shape[1:]) for name, rows in outputs.items()}


class ScoreJob(Job):
    name = "score"
    given: NumPyArray
    _TOKENS = "score: tokens"

    def __init__(
        self, logits: object, tokens: object, settings: Mapping[str, object], handle: Handle | None
    ):
        super().__init__(logits, {**settings, "top_logprobs": None}, handle)
        ids, _, layout = borrow_ids(self._TOKENS, tokens)
        params = score.read_settings(self.handle, self._layout_to_judge(), layout, settings)
        self._take(params, Wanted(logprobs=True))
        self._tokens = to_numpy(self._TOKENS, ids)
        count = math.prod(self._tokens.shape[len(self.batch) :])
        self.given = self._tokens.astype(np.int64, order="C").reshape(self.rows, count)

    def facts(self) -> dict[str, object]:
        return super().facts() | {"tokens": self._tokens.tolist()}

    def forms(self, rows: int, vocabulary: int) -> dict[str, Form | None]:
        logprobs: Form = (rows, self.given.shape[1]), np.float32
        return {"logprobs": logprobs, "status": ((rows,), np.int32)}

    def run_rows(self, whole: NumPyArray, rows: NumPyArray) -> Outputs:
        inputs = borrow(self._label, whole), borrow(self._TOKENS, self.given[rows])
        status = np.empty(len(rows), np.int32)
        logprobs = score.run_score(self.handle, *inputs, self._structs_of(rows), status)
        return {"logprobs": logprobs, "status": status}

    def run(self, whole: NumPyArray) -> Outputs:
        logits = borrow(self._label, whole.reshape(*self.batch, whole.shape[-1]))
        tokens = borrow(self._TOKENS, self._tokens)
        return {"logprobs": score.run_score(self.handle, logits, tokens, self.structs)}

    def shaped(self, outputs: Outputs) -> Outputs:
        return {"logprobs": outputs["logprobs"].reshape(self._tokens.shape)}
