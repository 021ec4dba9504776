import math

import pytest

import tunewright as tw
from tests.support.examples import example

ROWS = [example(str(number), "x") for number in range(100)]


def run(score, rows=ROWS):
    return tw.Evaluate(rows, lambda gold, pred: score(pred))(lambda text: int(text))


def test_92_against_94_of_100_is_undecided():
    comparison = tw.compare(run(lambda n: n < 92), run(lambda n: n < 94))
    assert (comparison.verdict, comparison.difference, comparison.p_value) == ("undecided", 2, pytest.approx(0.5))
    assert comparison.interval.low < 0 < comparison.interval.high
    assert [change.example.text for change in comparison.fixed] == ["92", "93"]
    assert f"about {comparison.examples_needed} examples" in comparison.explain()


def test_rows_pair_by_example_and_not_by_position():
    before, after = run(lambda n: n < 80), run(lambda n: n < 90, ROWS[::-1])
    assert (tw.compare(before, after).verdict, tw.compare(after, before).verdict) == ("better", "worse")
    assert (len(tw.compare(before, after).broken), tw.compare(before, after).examples_needed) == (0, None)


def test_identical_runs_are_undecided_with_an_interval_of_some_width():
    comparison = tw.compare(run(lambda n: n < 50), run(lambda n: n < 50))
    assert (comparison.verdict, comparison.p_value) == ("undecided", 1)
    assert comparison.interval == pytest.approx((-3.6, 3.6), abs=0.1)


def test_runs_on_different_examples_are_refused():
    with pytest.raises(tw.InputError, match="only 20 in common"):
        tw.compare(run(bool, ROWS[:60]), run(bool, ROWS[40:]))


def test_several_comparisons_are_corrected():
    base, slightly, same = run(lambda n: n < 80), run(lambda n: n < 86), run(lambda n: n < 80)
    alone, (among, _, _) = tw.compare(base, slightly), tw.compare(base, slightly, same, same)
    assert (alone.verdict, among.verdict) == ("better", "undecided")
    assert among.p_value == pytest.approx(3 * alone.p_value)
    assert among.interval.low < 0 < alone.interval.low


def test_a_broken_metric_does_not_make_a_winner():
    assert tw.compare(run(lambda n: math.nan if n < 20 else 1), run(lambda n: 1)).verdict == "undecided"


def test_crashing_does_not_win_under_a_negative_metric():
    crashing = tw.Evaluate(ROWS, lambda gold, pred: 0)(lambda text: 1 / (int(text) % 2))
    assert tw.compare(run(lambda n: -1 + n % 2), crashing).difference == 0
