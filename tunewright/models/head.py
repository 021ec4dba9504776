"""A linear map from what a model gave at the answer position to calibrated label probabilities."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from tunewright.models.form import pack, unpack

Kind = Literal["calibration", "readout"]


@dataclass(frozen=True)
class Reading:
    """What one call showed of its last output, a closed one."""

    logprobs: np.ndarray | None
    state: np.ndarray | None
    text: str  # the call's inputs, as the prompt shows them


@dataclass(frozen=True, eq=False)
class Head:
    """A calibration reads the label scores. A readout reads the hidden state, and a text embedding if it names one."""

    kind: Kind
    weights: np.ndarray  # features by labels
    bias: np.ndarray
    embedder: str | None = None

    def __post_init__(self) -> None:
        # The precision of the saved file, so that a loaded head is the same head.
        object.__setattr__(self, "weights", self.weights.astype(np.float32))
        object.__setattr__(self, "bias", self.bias.astype(np.float32))

    def logprobs(self, reading: Reading) -> np.ndarray:
        # einsum stays on this thread, where BLAS would start threads that fight the model for cores.
        scores = np.einsum("f,fl->l", features(self.kind, reading, self.embedder), self.weights) + self.bias
        return np.asarray(scores - np.logaddexp.reduce(scores), dtype=float)

    def to_json(self) -> dict[str, Any]:
        weights = pack(self.weights, "<f4")
        return {"kind": self.kind, "embedder": self.embedder, "bias": self.bias.tolist(), "weights": weights}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Head":
        bias = np.array(saved["bias"], dtype=float)
        return cls(saved["kind"], unpack(saved["weights"], "<f4").reshape(-1, len(bias)), bias, saved["embedder"])


def features(kind: Kind, reading: Reading, embedder: str | None = None) -> np.ndarray:
    if kind == "calibration":
        assert reading.logprobs is not None
        return np.asarray(reading.logprobs - reading.logprobs.mean())
    assert reading.state is not None
    if embedder is None:
        return reading.state
    from tunewright.models.gguf.embedder import open_embedder

    return np.concatenate([reading.state, open_embedder(embedder).embed(reading.text)])
