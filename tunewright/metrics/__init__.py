"""Metrics, each called as `metric(gold, pred, trace=None)`."""

from tunewright.metrics.calling import needs_trace
from tunewright.metrics.labels import accuracy

__all__ = ["accuracy", "needs_trace"]
