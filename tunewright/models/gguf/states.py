"""The hidden states that a linear readout is fitted on.

Layers from about five eighths of the way up separate labels better than the last one does, which has already turned
to the next token. Neighbouring layers are averaged to keep the vector short.
"""

import llama_cpp as ll
import numpy as np

from tunewright.models.gguf.model import Model

_AT_ANSWER = ((0.625, 0.75), (0.875, 1.0))  # depths, in two averaged groups
_OVER_INPUT = (0.25, 0.5, 0.75)
_LOGITS_KEPT = 2048
# llama.cpp aborts the process when asked for the layers of an architecture that does not expose them.
_EXPOSES_LAYERS = frozenset(
    {"llama", "qwen3", "qwen3moe", "qwen3vl", "qwen3next", "qwen35", "qwen35moe", "granite", "lfm2", "gemma4"}
)


class StateReader:
    """Reads the states of the batch just evaluated.

    Without access to the layers it takes evenly spaced logits, which are a linear image of the last state.
    """

    def __init__(self, model: Model, context: ll.llama_context_p) -> None:
        self._model = model
        self._context = context
        self._has_layers = model.architecture in _EXPOSES_LAYERS
        self._on = False

    def switch_on(self) -> None:
        """Left on once needed, because each change makes llama.cpp reserve its graph again."""
        if self._has_layers and not self._on:
            for depth in (*_AT_ANSWER[0], *_AT_ANSWER[1], *_OVER_INPUT):
                ll.llama_set_embeddings_layer_inp(self._context, self._layer(depth), True)
            self._on = True

    def last(self, row: int, logits: np.ndarray) -> np.ndarray:
        if not self._has_layers:
            return logits[:: max(1, len(logits) // _LOGITS_KEPT)]
        return np.concatenate([self._average(depths, range(row, row + 1))[0] for depths in _AT_ANSWER])

    def total(self, rows: range) -> np.ndarray:
        return np.asarray(self._average(_OVER_INPUT, rows).sum(axis=0)) if self._has_layers else np.empty(0)

    def _layer(self, depth: float) -> int:
        return min(round(depth * self._model.layers), self._model.layers - 1)

    def _average(self, depths: tuple[float, ...], rows: range) -> np.ndarray:
        total = np.zeros((len(rows), self._model.width), dtype=np.float32)
        for depth in depths:
            pointer = ll.llama_get_embeddings_layer_inp(self._context, self._layer(depth))
            states = np.ctypeslib.as_array(pointer, (rows.stop, self._model.width))[rows.start :]
            total += states / np.sqrt(np.square(states).mean(axis=1, keepdims=True) + 1e-12)
        return total / len(depths)
