"""Figures from a confusion matrix: true labels down, predicted labels across, then any columns for other outcomes."""

import numpy as np

from tunewright.stats.intervals import CONFIDENCE, Interval

_DRAWS = 1000


def f1_scores(confusion: np.ndarray) -> np.ndarray:
    """Each label's F1, or 0 for one that neither occurs nor is predicted."""
    labels = confusion.shape[0]
    occurrences = confusion.sum(axis=1) + confusion.sum(axis=0)[:labels]
    return np.asarray(2 * np.diagonal(confusion) / np.maximum(occurrences, 1e-12))


def f1_intervals(confusion: np.ndarray) -> tuple[list[Interval], Interval]:
    """Intervals for each label's F1 and for their mean, from the rows reweighted at random.

    Lower ends add an error to every label, and upper ends a hit, so that a label with no errors, or no
    hits, in a few rows is not taken to be certain.
    """
    random, labels = np.random.default_rng(0), confusion.shape[0]
    rows, columns = np.nonzero(confusion)
    weights = random.gamma(confusion[rows, columns], size=(_DRAWS, len(rows)))
    one_hot = np.eye(confusion.shape[1])[:, :labels]
    hits = weights @ (one_hot[rows] * (rows == columns)[:, None])
    errors = weights @ (one_hot[rows] + one_hot[columns]) - 2 * hits
    extra = random.exponential(size=(_DRAWS, labels))
    low, high = 2 * hits / (2 * hits + errors + extra), 2 * (hits + extra) / (2 * (hits + extra) + errors)
    tail = (1 - CONFIDENCE) / 2
    each = zip(np.quantile(low, tail, axis=0).tolist(), np.quantile(high, 1 - tail, axis=0).tolist(), strict=True)
    mean = Interval(float(np.quantile(low.mean(axis=1), tail)), float(np.quantile(high.mean(axis=1), 1 - tail)))
    return [Interval(*ends) for ends in each], mean
