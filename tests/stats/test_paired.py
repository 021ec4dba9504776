import functools

import numpy as np
import pytest
from scipy import stats

from tunewright.stats.paired import holm, paired_test, rows_to_settle


@functools.cache
def tested(up, down, rows):
    same = [1] * (rows - up - down)
    return paired_test([0] * up + [1] * down + same, [1] * up + [0] * down + same)


tested.__test__ = False


@pytest.mark.parametrize("rows", [20, 100])
@pytest.mark.parametrize(("gain", "loss"), [(0.02, 0.02), (0.1, 0.1), (0.03, 0.0), (0.15, 0.05), (0.5, 0.1)])
def test_it_has_mcnemars_power_and_its_interval_covers(rows, gain, loss):
    draws = np.random.default_rng(0).multinomial(rows, [gain, loss, 1 - gain - loss], size=1000)[:, :2].tolist()
    results = [tested(up, down, rows) for up, down in draws]
    mcnemar = [min(1, 2 * stats.binom.cdf(min(up, down), up + down, 0.5)) for up, down in draws]
    assert [result.p_value for result in results] == pytest.approx(mcnemar)
    assert np.mean([r.interval.low <= gain - loss <= r.interval.high for r in results]) >= 0.95
    assert all((r.p_value < 0.05) == (r.interval.low > 0 or r.interval.high < 0) for r in results)


@pytest.mark.parametrize("rows", [10, 100])
@pytest.mark.parametrize("shape", ["normal", "skewed", "sparse"])
def test_graded_differences_are_covered_so_false_findings_stay_under_5_percent(shape, rows):
    random, covered = np.random.default_rng(0), []
    for _ in range(2000):
        changes = {
            "normal": lambda: random.normal(0, 0.1, rows),
            "skewed": lambda: (random.exponential(size=rows) - 1) / 10,
            "sparse": lambda: random.choice([-0.4, 0, 0.2], rows, p=[0.05, 0.85, 0.1]),
        }[shape]()
        result = paired_test(np.full(rows, 0.5), 0.5 + changes)
        covered.append(result.interval.low <= 0 <= result.interval.high)
        assert covered[-1] == (result.p_value >= 0.05)
    assert np.mean(covered) >= 0.95


def test_a_small_steady_graded_gain_is_found_under_a_wide_spread():
    random = np.random.default_rng(0)
    before = random.uniform(0.1, 0.8, 40)
    assert paired_test(before, before + random.normal(0.02, 0.01, 40)).p_value < 0.001


def test_holm():
    assert holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])


@pytest.mark.parametrize(("up", "down"), [(2, 0), (6, 4), (12, 5)])
def test_the_rows_it_asks_for_do_settle_it(up, down):
    rows = rows_to_settle([1] * up + [-1] * down + [0] * (100 - up - down))
    draws = np.random.default_rng(0).multinomial(rows, np.array([up, down, 100 - up - down]) / 100, size=2000)
    assert 0.75 < np.mean(2 * stats.binom.cdf(draws[:, 1], draws[:, 0] + draws[:, 1], 0.5) < 0.05) < 0.97
