"""What the optimizer learns about a program from its first rows: is it a label task, and what are the true labels?"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import dspy

from tunewright.errors import DataError
from tunewright.evaluation.labels import LabelTarget, label_target
from tunewright.evaluation.rows import Row
from tunewright.metrics.calling import Scorer
from tunewright.models.layout import layout_of

MANY_LABELS = 16


@dataclass(frozen=True)
class LabelTask:
    """The program's answer is the last output of its last call, and that output is closed.

    Attributes:
        predictor: The name of the predictor that makes that call.
        truth: Each example's label, as its position in `labels`.
    """

    predictor: str
    target: LabelTarget
    truth: list[int]

    @property
    def labels(self) -> list[str]:
        return list(self.target.field.choices)

    def predicted(self, row: Row) -> int | None:
        """The label that the program gave, if it is the last call's own and nothing has changed it."""
        label = _passed_through(row, self.target)
        return None if label is None else self.labels.index(label)

    def with_label(self, prediction: dspy.Prediction, label: int) -> dspy.Prediction:
        return _with_value(prediction, self.target, self.target.field.choices[self.labels[label]])


def label_task(
    program: dspy.Module, rows: Sequence[Row], examples: Sequence[dspy.Example], scorer: Scorer, train: int
) -> LabelTask | None:
    """`rows` are the program's first. Of the `examples`, the first `train` are train rows."""
    answered = [row for row in rows if row.failure is None and row.trace]  # a rule may answer some itself
    target = label_target(answered)
    if target is None or not all(_passed_through(row, target) for row in answered):
        return None
    last = answered[0].trace[-1][0]
    name = next((name for name, predictor in program.named_predictors() if predictor is last), None)
    # A head would change every call of its predictor, and is fitted on the last alone.
    if name is None or any(
        [step[0] is last for step in row.trace] != [False] * (len(row.trace) - 1) + [True] for row in answered
    ):
        return None
    labels = list(target.field.choices)
    truth = [labels.index(target.true_label(row) or _ask_metric(scorer, target, row, answered[0])) for row in examples]
    if len(set(truth[:train])) > 1:
        return LabelTask(name, target, truth)
    outputs = {field for predictor in program.predictors() for field in predictor.signature.output_fields}
    if outputs.intersection(examples[0].labels()) - {target.column}:
        return None  # its other outputs can still be learned
    raise one_class(examples[0][target.column])


def _passed_through(row: Row, target: LabelTarget) -> str | None:
    if not row.trace or not isinstance(row.prediction, dspy.Example):
        return None
    predictor, _, outputs = row.trace[-1]
    name = target.field.name
    if layout_of(predictor.signature).outputs[-1].name != name or row.prediction.get(name) != outputs[name]:
        return None
    return target.field.label_of(outputs[name])


def _with_value(prediction: dspy.Prediction, target: LabelTarget, value: Any) -> dspy.Prediction:
    return dspy.Prediction(**{**prediction, target.field.name: value})


def _ask_metric(scorer: Scorer, target: LabelTarget, example: dspy.Example, model: Row) -> str:
    """The data spells its labels another way (1 for `positive`, say), but the user's metric may know which is which."""
    try:
        scores = {
            label: scorer(example, _with_value(model.prediction, target, value), model.trace).value
            for label, value in target.field.choices.items()
        }
    except Exception as error:
        raise target.unknown_label(example) from error
    best = [label for label, score in scores.items() if score == max(scores.values())]
    if len(best) == len(scores) and max(scores.values()) <= 0:
        raise target.unknown_label(example)
    return best[0]


def one_class(label: object) -> DataError:
    return DataError(
        f"Every train row has the label {label!r}, so there is nothing to tell apart. Add rows of another."
    )
