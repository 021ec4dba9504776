"""Pick one token, or one label, from scores."""

from collections.abc import Sequence

import numpy as np
from dspy.lm15 import Config


class Sampler:
    """Greedy at temperature 0; otherwise top-k, top-p and temperature, seeded if the request is."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._random = np.random.default_rng(config.seed % 2**64 if config.seed is not None else None)

    def pick(self, scores: np.ndarray, written: Sequence[int] = ()) -> int:
        config = self._config
        if written and (config.frequency_penalty or config.presence_penalty):
            counts = np.bincount(written, minlength=len(scores))
            scores = scores - counts * (config.frequency_penalty or 0) - (counts > 0) * (config.presence_penalty or 0)
        if not config.temperature:
            return int(scores.argmax())
        scaled = (scores - scores.max()) / config.temperature
        candidates = np.flatnonzero(scaled > -20)  # the rest weigh nothing, and sorting them is slow
        if config.top_k or config.top_p is not None:
            candidates = candidates[np.argsort(-scaled[candidates])][: config.top_k]
        cumulative = np.cumsum(np.exp(scaled[candidates]), dtype=float)
        if config.top_p is not None:
            cumulative = cumulative[: np.searchsorted(cumulative, config.top_p * cumulative[-1]) + 1]
        return int(candidates[np.searchsorted(cumulative, self._random.random() * cumulative[-1])])
