"""Run a program and its metric on one example."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

import dspy
import numpy as np

from tunewright.errors import EvaluationError, FitMismatchError, ModelError, one_line
from tunewright.metrics.calling import Scorer

Program = Callable[..., Any]
# Every other row would fail in the same way.
_FATAL = (FitMismatchError, ModelError, dspy.LMAuthError, dspy.LMNotConfiguredError, dspy.LMBillingError)


@dataclass(frozen=True)
class Failure:
    """A row that has no score of its own, because the program or the metric raised."""

    kind: Literal["program", "metric"]
    example: dspy.Example
    error: Exception

    @property
    def message(self) -> str:
        return one_line(self.error)


@dataclass
class Usage:
    """Tokens processed, leaving out those read from a cache, and their price where the provider's is known."""

    tokens: int = 0
    dollars: float | None = 0.0

    def add(self, other: "Usage") -> None:
        self.tokens += other.tokens
        self.dollars = None if self.dollars is None or other.dollars is None else self.dollars + other.dollars


@dataclass
class Row:
    example: dspy.Example
    prediction: Any = None
    score: float | None = None
    reason: str | None = None
    failure: Failure | None = None
    trace: list[Any] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    seconds: float = 0.0


@contextmanager
def metered(usage: Usage) -> Iterator[None]:
    """Add the model calls made within the block to `usage`."""
    ledger = dspy.Module()  # DSPy writes each call into the history of every module under way
    modules = [ledger, *(dspy.settings.caller_modules or [])]
    try:
        with dspy.context(
            caller_modules=modules, disable_history=False, max_history_size=dspy.settings.max_history_size or 1000
        ):
            yield
    finally:
        for call in ledger.history:
            if counts := call["usage"]:  # empty when answered from the response cache
                cached = (counts.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
                price = 0.0 if call["model"].startswith("gguf/") else call["cost"]
                usage.add(Usage(counts.get("total_tokens", 0) - cached, price))


def score_row(program: Program, scorer: Scorer, example: dspy.Example) -> Row:
    row, started = Row(example), time.perf_counter()
    kind: Literal["program", "metric"] = "program"
    try:
        with metered(row.usage):
            with dspy.context(trace=row.trace):
                row.prediction = program(**example.inputs())
            row.seconds, kind = time.perf_counter() - started, "metric"
            with dspy.context(trace=[]):
                row.score, row.reason = scorer(example, row.prediction, row.trace)
    except _FATAL:
        raise
    except Exception as error:
        row.failure = Failure(kind, example, error)
    return row


def scores_of(rows: Sequence[Row], failure_score: float | None = None) -> np.ndarray:
    """A failed row gets 0, or the lowest score if that is lower, so failing never pays."""
    if failure_score is None:
        failure_score = min([0.0, *(row.score for row in rows if row.score is not None)])
    return np.array([failure_score if row.score is None else row.score for row in rows], dtype=float)


def raise_if_all_failed(rows: Sequence[Row]) -> None:
    if rows and all(row.failure for row in rows) and (first := rows[0].failure):
        raise EvaluationError(
            f"All {len(rows)} rows failed. The first {first.kind} error: {first.message}"
        ) from first.error
