import numpy as np
import pytest
from scipy import stats

from tunewright.stats.classes import f1_intervals, f1_scores
from tunewright.stats.intervals import mean_interval


def right_of(right, rows):
    return np.arange(rows) < right


@pytest.mark.parametrize("rows", [1, 5, 20, 100])
def test_right_and_wrong_get_clopper_pearson_whose_exact_coverage_is_at_least_95(rows):
    intervals = np.array([mean_interval(right_of(right, rows)) for right in range(rows + 1)])
    for right in (0, rows // 2, rows):
        assert intervals[right] == pytest.approx(tuple(stats.binomtest(right, rows).proportion_ci()), abs=1e-6)
    for rate in np.linspace(0.005, 0.995, 100):
        covered = (intervals[:, 0] <= rate) & (rate <= intervals[:, 1])
        assert stats.binom.pmf(np.arange(rows + 1), rows, rate) @ covered >= 0.95


GRADED = {
    "skewed": (lambda random, n: random.beta(8, 0.5, n), 8 / 8.5),
    "rare zeros": (lambda random, n: np.where(random.random(n) < 0.04, 0, 0.9), 0.864),
    "like F1": (lambda random, n: random.choice([0, 0.5, 0.8, 1], n, p=[0.3, 0.1, 0.1, 0.5]), 0.63),
    "one to five": (lambda random, n: random.integers(1, 6, n), 3),
}


@pytest.mark.parametrize("rows", [10, 50, 300])
@pytest.mark.parametrize("shape", GRADED)
def test_graded_scores_are_covered(shape, rows):
    random, (draw, truth) = np.random.default_rng(0), GRADED[shape]
    intervals = np.array([mean_interval(draw(random, rows)) for _ in range(8000)])
    assert ((intervals[:, 0] <= truth) & (truth <= intervals[:, 1])).mean() >= 0.95


def test_the_interval_is_hardly_wider_than_students_on_many_rows():
    scores = np.random.default_rng(0).random(1000)
    low, high = mean_interval(scores)
    assert high - low < 1.05 * 2 * 1.96 * stats.sem(scores)


def test_f1_intervals_cover():
    cells = np.array([[0.6, 0.05, 0.01], [0.04, 0.2, 0.02], [0.01, 0.01, 0.06]])
    random, truth, each, macro = np.random.default_rng(0), f1_scores(cells), [], []
    for _ in range(300):
        intervals, mean = f1_intervals(random.multinomial(100, cells.ravel()).reshape(3, 3))
        each.append([low <= value <= high for (low, high), value in zip(intervals, truth, strict=True)])
        macro.append(mean.low <= truth.mean() <= mean.high)
    assert min(*np.mean(each, axis=0), np.mean(macro)) >= 0.95
