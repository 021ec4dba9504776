"""Call a user's metric, whatever its shape, and check what it returns."""

import inspect
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from tunewright.errors import InputError

Metric = Callable[..., Any]
M = TypeVar("M", bound=Metric)


class Score(NamedTuple):
    value: float
    reason: str | None = None


def needs_trace(metric: M) -> M:
    """Mark a metric to be given each row's trace in evaluation too: a list of (predictor, inputs, prediction)."""
    metric.needs_trace = True  # type: ignore[attr-defined]
    return metric


class Scorer:
    """A metric with its calling convention worked out once.

    DSPy's metrics take a trace to mean "you are choosing demos", and some then turn strict. So in evaluation the trace
    is passed only to a metric that asks: by `needs_trace`, or by a third parameter that has no default.
    """

    def __init__(self, metric: Metric) -> None:
        if not callable(metric):
            raise InputError(f"The metric is {metric!r}. Pass a function of (gold, pred), such as tw.metrics.accuracy.")
        self._metric = metric
        target = inspect.getattr_static(metric, "forward", None)  # a metric may be a dspy.Module
        parameters = list(inspect.signature(target or metric).parameters.values())[1 if target else 0 :]
        positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        self._required = sum(p.default is p.empty for p in positional)
        self._takes_trace = any(p.name == "trace" for p in parameters)
        self._asks_for_trace = self._required > 2 or getattr(metric, "needs_trace", False)
        self._by_position = self._required > 2 or not self._takes_trace

    def __call__(self, gold: Any, pred: Any, trace: list[Any], choosing_demos: bool = False) -> Score:
        if not (self._asks_for_trace or (choosing_demos and self._takes_trace)):
            result = self._metric(gold, pred)
        elif self._by_position:
            result = self._metric(gold, pred, trace, *[None] * (self._required - 3))  # GEPA's take two more
        else:
            result = self._metric(gold, pred, trace=trace)
        try:
            value = math.nan if isinstance(result, str) else float(result)
        except (TypeError, ValueError):
            value = math.nan
        if not math.isfinite(value):
            raise InputError(
                f"The metric returned {repr(result)[:80]}. Return a bool or a finite number for every row."
            )
        reason = getattr(result, "feedback", None) or getattr(result, "reason", None)
        return Score(value, str(reason) if reason else None)
