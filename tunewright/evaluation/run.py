"""The result of one evaluation."""

from collections import Counter
from dataclasses import asdict
from functools import cached_property
from typing import Any

import dspy
import numpy as np
from dspy.adapters.utils import serialize_for_json

from tunewright.evaluation.labels import LabelFigures, label_target
from tunewright.evaluation.rows import Row, scores_of
from tunewright.report.blocks import Block, Displayable, Table, clip, count
from tunewright.stats.intervals import mean_interval


class Run(Displayable):
    """Scores and intervals are in percent.

    Attributes:
        score: The mean over `rows`, with failed rows at the lowest score.
        interval: Its 95% confidence interval.
        results: `(example, prediction, score)` for every example, in order, as from `dspy.Evaluate`.
        rows: The rows that count, each with its trace, usage and the metric's reason.
        failures: The rows on which the program or the metric raised.
        seen: How many examples the program was trained on. They do not count, unless there are no others.
    """

    def __init__(
        self, rows: list[Row], seen: list[bool] | None = None, seconds: float = 0.0, failure_score: float | None = None
    ) -> None:
        seen = seen or [False] * len(rows)
        scores = scores_of(rows, failure_score)
        counted = np.logical_not(seen) | all(seen)
        self.results = [
            (row.example, dspy.Prediction() if row.prediction is None else row.prediction, score)
            for row, score in zip(rows, scores.tolist(), strict=True)
        ]
        self.rows = [row for row, counts in zip(rows, counted, strict=True) if counts]
        self.scores: np.ndarray = scores[counted]
        self.score = round(100 * float(self.scores.mean()), 2)
        self.interval = mean_interval(self.scores).percent()
        self.failures = [row.failure for row in self.rows if row.failure]
        self.seen = sum(seen)
        self.seconds = seconds

    def __float__(self) -> float:
        return self.score

    @cached_property
    def labels(self) -> LabelFigures | None:
        """Per-class figures, macro-F1 and the confusion matrix, if the program answers with a label."""
        target = label_target(self.rows)
        return LabelFigures(target, self.rows) if target else None

    @property
    def counts(self) -> dict[str, int]:
        """Rows by outcome. A graded score short of full marks is counted as wrong."""
        kinds = Counter(failure.kind for failure in self.failures)
        full_marks = max(1.0, self.scores.max())
        right = sum(row.score == full_marks for row in self.rows)
        wrong = len(self.rows) - right - len(self.failures)
        return {"right": right, "wrong": wrong, "program_errors": kinds["program"], "metric_errors": kinds["metric"]}

    def outcomes(self) -> str:
        counts = self.counts
        graded = any(row.score not in (0, 1, None) for row in self.rows)
        scored = (
            f"{counts['right'] + counts['wrong']:,} graded"
            if graded
            else f"{counts['right']:,} right, {counts['wrong']:,} wrong"
        )
        errors = (count(counts[f"{kind}_errors"], f"{kind} error") for kind in ("program", "metric"))
        return ", ".join([scored, *errors])

    def blocks(self) -> list[Block]:
        headline = (
            f"Score {self.score:.1f}% (95% interval {self.interval.low:.1f} to {self.interval.high:.1f}) "
            f"on {count(len(self.rows), 'row')}: {self.outcomes()}."
        )
        return [headline, *self.caveats(), *(self.labels.blocks() if self.labels else [])]

    def caveats(self) -> list[Block]:
        blocks: list[Block] = []
        if self.seen == len(self.results):
            blocks.append("The program was trained on all these rows, so this says little about new ones.")
        elif self.seen:
            blocks.append(f"Not counted: {count(self.seen, 'row')} that the program was trained on.")
        if self.failures:
            causes = Counter((failure.kind, clip(failure.message, 240)) for failure in self.failures)
            lines = [[str(rows), kind, message] for (kind, message), rows in causes.most_common(5)]
            blocks.append(Table("Failed rows, which get the lowest score", ["Rows", "In", "Cause"], lines))
        return blocks

    def to_dict(self) -> dict[str, Any]:
        """The figures, as JSON values."""
        summary = {"score": self.score, "interval": self.interval, "rows": len(self.rows), **self.counts}
        summary |= {"seen": self.seen, "seconds": self.seconds, "tokens": sum(row.usage.tokens for row in self.rows)}
        summary["failures"] = [{"kind": failure.kind, "message": failure.message} for failure in self.failures]
        if labels := self.labels:
            summary |= {"macro_f1": labels.macro_f1, "macro_f1_interval": labels.macro_f1_interval}
            summary["per_class"] = {label: asdict(figures) for label, figures in labels.per_class.items()}
            summary["confusion"] = labels.confusion
        return summary

    def records(self) -> list[dict[str, Any]]:
        """One flat dictionary a row, as JSON values."""
        records = []
        for row, score in zip(self.rows, self.scores.tolist(), strict=True):
            outputs = {f"pred_{name}": value for name, value in outputs_of(row.prediction).items()}
            error = row.failure and f"{row.failure.kind}: {row.failure.message}"
            records.append(
                {**as_json(row.example), **outputs, "metric_score": score, "metric_reason": row.reason, "error": error}
            )
        return records


def as_json(values: Any) -> dict[str, Any]:
    return {name: serialize_for_json(value) for name, value in values.items()}


def outputs_of(prediction: Any) -> dict[str, Any]:
    """A prediction's fields as JSON values, whatever the program returned."""
    if prediction is None:
        return {}
    return as_json(prediction if hasattr(prediction, "items") else {"output": prediction})


def brief(values: Any, width: int = 70) -> str:
    """An example's or a prediction's values on one short line."""
    return clip(" | ".join(str(value) for name, value in outputs_of(values).items() if name != "probabilities"), width)
