"""Confidence intervals for a mean.

One construction serves all scores: Gaffke's bound. Weight the observations at random (a flat Dirichlet), together with
one more at the worst possible value, and take a quantile of the weighted mean. For right/wrong scores that is exactly
Clopper-Pearson. Unlike Student's interval or the bootstrap, it keeps its coverage on skewed scores and few rows.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc, betaincinv

CONFIDENCE = 0.95


class Interval(NamedTuple):
    low: float
    high: float

    def percent(self) -> "Interval":
        return Interval(100 * self.low, 100 * self.high)


@dataclass(frozen=True)
class LowerBound:
    """The distribution of the weighted mean, as the beta distribution on [floor, ceiling] with the same moments."""

    values: np.ndarray
    floor: float
    ceiling: float

    def _shape(self) -> tuple[float, float] | None:
        scaled = np.append((self.values - self.floor) / (self.ceiling - self.floor), 0.0)
        mean, variance = scaled.mean(), scaled.var() / (len(scaled) + 1)
        if variance == 0:
            return None
        size = mean * (1 - mean) / variance - 1
        return mean * size, (1 - mean) * size

    def quantile(self, level: float) -> float:
        shape = self._shape()
        return self.floor + (self.ceiling - self.floor) * (float(betaincinv(*shape, level)) if shape else 0.0)

    def chance_below(self, value: float) -> float:
        shape = self._shape()
        return float(betainc(*shape, (value - self.floor) / (self.ceiling - self.floor))) if shape else 1.0


def mean_interval(scores: ArrayLike, confidence: float = CONFIDENCE) -> Interval:
    """For scores between 0 and 1, or within the range that they are seen to take if that is wider."""
    values = np.asarray(scores, dtype=float)
    if not len(values):
        return Interval(0.0, 1.0)
    floor, ceiling = min(0.0, float(values.min())), max(1.0, float(values.max()))
    tail = (1 - confidence) / 2
    return Interval(
        LowerBound(values, floor, ceiling).quantile(tail), 0.0 - LowerBound(-values, -ceiling, -floor).quantile(tail)
    )
