import enum

import dspy
import pytest

from tests.support.examples import example
from tunewright.errors import DataError
from tunewright.metrics import accuracy

Mood = enum.Enum("Mood", {"GLAD": "happy"})


@pytest.mark.parametrize(
    ("label", "fields", "right"),
    [
        ("Very  good ", {"label": "very good"}, True),
        ("good", {"label": "not good"}, False),
        ("good", {"reasoning": "Because.", "sentiment": "good", "probabilities": {}}, True),
        ("TRUE", {"label": True}, True),
        ("1", {"label": 1}, True),
        ("007", {"label": "7"}, False),
        ("3.50", {"label": 3.5}, True),
        ("3.50", {"label": 3}, False),
        ('{"x": [1], "y": 2}', {"label": {"y": 2, "x": [1]}}, True),
        ("", {"label": None}, True),
        ("happy", {"label": Mood.GLAD}, True),
    ],
)
def test_accuracy(label, fields, right):
    assert accuracy(example("x", label), dspy.Prediction(**fields)) is right


def test_nothing_to_compare_is_an_error_and_not_a_score():
    with pytest.raises(DataError, match="nothing to compare"):
        accuracy(example("x", "a"), dspy.Prediction(one="a", two="b"))
