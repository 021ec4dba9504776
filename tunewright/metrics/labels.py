"""Metrics for outputs that are right or wrong."""

from typing import Any

import dspy

from tunewright.data.identity import spellings
from tunewright.errors import DataError


def accuracy(gold: dspy.Example, pred: dspy.Prediction, trace: Any = None) -> bool:
    """Whether the prediction has the example's value, ignoring case and spacing, for every output that both have."""
    expected = gold.labels()
    answers = [name for name in pred.keys() if name not in ("probabilities", "reasoning")]  # noqa: SIM118
    pairs = [(expected[name], pred[name]) for name in answers if name in expected]
    if not pairs and len(answers) == 1 and (len(expected) == 1 or "label" in expected):
        pairs = [(expected.get("label", expected.values()[0]), pred[answers[0]])]
    if not pairs:
        raise DataError(
            f"The example has {', '.join(expected) or 'no outputs'} and the prediction has {', '.join(answers)}, so "
            "there is nothing to compare. Give the column and the output the same name, or write a metric."
        )
    return all(spellings(wanted) & spellings(given) for wanted, given in pairs)
