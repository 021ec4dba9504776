import numpy as np
import pytest

from tunewright.models.head import Reading
from tunewright.optimizer.fitting import Calibration, Readout


def rows(random, count, width, labels=3, signal=1.5):
    truth = np.arange(count) % labels
    states = random.normal(size=(count, width)).astype(np.float32)
    states[np.arange(count), truth] += signal
    return states, truth


def fitted_head(kind, inputs, truth, labels=3):
    if kind == "readout":
        fitter = Readout(inputs, truth, labels)
        head = fitter.head(fitter.cross_validate().settings, None)
    else:
        fitter = Calibration(inputs - inputs.mean(axis=1, keepdims=True), truth, labels)
        head = fitter.head(fitter.cross_validate().settings)
    return lambda values: np.exp([head.logprobs(Reading(row, row, "")) for row in values])


@pytest.mark.parametrize(("kind", "width"), [("calibration", 3), ("readout", 20), ("readout", 400)])
def test_probabilities_on_new_rows_are_calibrated(kind, width):
    random, skew = np.random.default_rng(0), np.eye(width)[0] * 30
    (train, truth), (test, answers) = rows(random, 300, width, signal=2), rows(random, 3000, width, signal=2)
    chances = fitted_head(kind, (8 * train + skew).astype(np.float32), truth)(8 * test + skew)
    accuracy = (chances.argmax(axis=1) == answers).mean()
    assert accuracy > 0.55
    assert chances.max(axis=1).mean() == pytest.approx(accuracy, abs=0.06)


def test_cross_validation_finds_nothing_in_noise_that_a_fit_could_memorise():
    states, truth = rows(np.random.default_rng(0), 200, 2000, labels=2, signal=0)
    fitted = Readout(states, truth, 2).cross_validate()
    assert (fitted.logprobs.argmax(axis=1) == truth).mean() < 0.6
    assert np.exp(fitted.logprobs).max() < 0.8


@pytest.mark.parametrize(("kind", "width"), [("calibration", 4), ("readout", 30)])
def test_a_label_with_one_row_or_none_does_not_spoil_the_rest(kind, width):
    states, truth = rows(np.random.default_rng(0), 40, width, labels=2, signal=8)
    truth[0] = 2
    chances = fitted_head(kind, states, truth, labels=4)(states[1:])
    assert (chances.argmax(axis=1) == truth[1:]).all()
    assert 0 < chances.min() < chances.max() < 1
