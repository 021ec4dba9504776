"""Fit a head to readings, and score it by cross-validation. No model is called here."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax

from tunewright.models.head import Head

_FOLDS = 5
_SHRINKAGES = (0.1, 0.3, 1.0, 3.0, 10.0)  # of the readout's scatter matrix, in units of one row's squared length
_MIXING_PENALTIES = (100.0, 3.0, 0.3)  # on letting one label's score move another's
_BIAS_PENALTY = 0.1
_REGRESSION = {"C": 100, "tol": 1e-3, "max_iter": 60}
_NEVER_SEEN = 10.0  # how far below the others a label with no rows is put

Linear = tuple[np.ndarray, np.ndarray]  # weights and bias


@dataclass(frozen=True)
class Fitted:
    """`logprobs` are each row's from a fit that never saw it. `settings` won there, and serve to fit all the rows."""

    logprobs: np.ndarray
    settings: tuple[float, ...]


def folds(truth: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Masks of the rows to fit and to score, with each label spread evenly over the folds."""
    fold = np.empty(len(truth), dtype=int)
    fold[np.argsort(truth, kind="stable")] = np.arange(len(truth)) % _FOLDS
    for number in range(min(_FOLDS, len(truth))):
        yield fold != number, fold == number


def _targets(truth: np.ndarray, labels: int) -> np.ndarray:
    """Slightly less than certain, so that a few rows without an error do not lead to probabilities of 1."""
    doubt = 1 / (len(truth) + 2)
    return np.asarray(np.eye(labels)[truth] * (1 - doubt) + doubt / labels)


def _loss(logprobs: np.ndarray, targets: np.ndarray) -> float:
    return float(-(logprobs * targets).sum())


class Calibration:
    """Logistic regression on the label scores, drawn towards a temperature and a bias for each label."""

    def __init__(self, scores: np.ndarray, truth: np.ndarray, labels: int) -> None:
        self._scores, self._truth, self._labels = scores, truth, labels

    def cross_validate(self) -> Fitted:
        fits = []
        for penalty in _MIXING_PENALTIES:
            logprobs = np.empty_like(self._scores)
            for fit, held in folds(self._truth):
                weights, bias = self._solve(fit, penalty)
                logprobs[held] = log_softmax(self._scores[held] @ weights + bias, axis=1)
            fits.append(Fitted(logprobs, (penalty,)))
        return min(fits, key=lambda fitted: _loss(fitted.logprobs, _targets(self._truth, self._labels)))

    def head(self, settings: tuple[float, ...]) -> Head:
        return Head("calibration", *self._solve(slice(None), settings[0]))

    def _solve(self, rows: Any, penalty: float) -> Linear:
        labels, centre = self._labels, self._scores[rows].mean(axis=0)
        spread = (self._scores[rows] - centre).std() or 1.0
        inputs, targets = (self._scores[rows] - centre) / spread, _targets(self._truth[rows], labels)

        def unpacked(packed: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            mixing = packed[1 + labels :].reshape(labels, labels)
            return mixing + packed[0] * np.eye(labels), packed[1 : 1 + labels], mixing

        def objective(packed: np.ndarray) -> tuple[float, np.ndarray]:
            weights, bias, mixing = unpacked(packed)
            logprobs = log_softmax(inputs @ weights + bias, axis=1)
            errors = np.exp(logprobs) - targets
            slope = inputs.T @ errors
            cost = _loss(logprobs, targets) + (penalty * np.square(mixing).sum() + _BIAS_PENALTY * bias @ bias) / 2
            parts = [[slope.trace()], errors.sum(axis=0) + _BIAS_PENALTY * bias, (slope + penalty * mixing).ravel()]
            return cost, np.concatenate(parts)

        solved = minimize(objective, np.zeros(1 + labels + labels**2), jac=True, method="L-BFGS-B", tol=1e-6)
        weights, bias, _ = unpacked(solved.x)
        return weights / spread, bias - centre @ weights / spread


class Readout:
    """Linear discriminant analysis with shrinkage, then a temperature.

    It has a closed form, so one decomposition serves every shrinkage, and with thousands of features and a few rows a
    label it is as accurate as logistic regression. The last `embedded` features weigh as much as all the others.
    """

    def __init__(self, states: np.ndarray, truth: np.ndarray, labels: int, embedded: int = 0) -> None:
        self._states, self._truth, self._labels = states, truth, labels
        parts = [size for size in (states.shape[1] - embedded, embedded) if size]
        self._shares = np.concatenate([np.full(size, (size * len(parts)) ** -0.5, dtype=np.float32) for size in parts])

    def cross_validate(self) -> Fitted:
        scores = np.empty((len(_SHRINKAGES), len(self._truth), self._labels))
        priors = np.empty(scores.shape[1:])
        for fit, held in folds(self._truth):
            priors[held] = self._prior(fit)
            for index, (weights, bias) in enumerate(self._solve(fit, _SHRINKAGES)):
                scores[index, held] = self._states[held] @ weights + bias
        targets = _targets(self._truth, self._labels)

        rows_fitted = len(self._truth) * (1 - 1 / _FOLDS)

        def tempered(shrinkage: float, raw: np.ndarray) -> Fitted:
            def logprobs(power: float) -> np.ndarray:
                return np.asarray(log_softmax(np.exp(power) * raw + priors, axis=1))

            power = minimize_scalar(
                lambda power: _loss(logprobs(power), targets), bounds=(-5, 10), options={"xatol": 0.01}
            ).x
            return Fitted(logprobs(power), (shrinkage / rows_fitted, float(np.exp(power))))

        return min(map(tempered, _SHRINKAGES, scores), key=lambda fitted: _loss(fitted.logprobs, targets))

    def head(self, settings: tuple[float, ...], embedder: str | None) -> Head:
        # The scatter grows with the rows. If the shrinkage did not, scores would shrink and the temperature be wrong.
        shrinkage, sharpness = settings[0] * len(self._truth), settings[1]
        ((weights, bias),) = self._solve(slice(None), (shrinkage,))
        return Head("readout", sharpness * weights, sharpness * bias + self._prior(slice(None)), embedder)

    def _prior(self, rows: Any) -> np.ndarray:
        counts = np.bincount(self._truth[rows], minlength=self._labels)
        return np.asarray(np.log(np.where(counts, counts, np.exp(-_NEVER_SEEN)) / counts.sum()))

    def _standardised(self, rows: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        states = self._states[rows]
        centre, spread = states.mean(axis=0), states.std(axis=0)
        scale = self._shares / (spread + 0.01 * spread.mean() + 1e-6)
        return (states - centre) * scale, centre, scale

    def _solve(self, rows: Any, shrinkages: tuple[float, ...]) -> Iterator[Linear]:
        inputs, centre, scale = self._standardised(rows)
        members = np.eye(self._labels, dtype=np.float32)[self._truth[rows]]
        means = inputs.T @ members / np.maximum(members.sum(axis=0), 1)
        residuals = inputs - members @ means.T
        wide = residuals.shape[0] < residuals.shape[1]
        values, vectors = np.linalg.eigh(residuals @ residuals.T if wide else residuals.T @ residuals)
        projected = vectors.T @ (residuals @ means if wide else means)
        for shrinkage in shrinkages:
            solved = vectors @ (projected / (values + shrinkage)[:, None])
            weights = means - residuals.T @ solved if wide else shrinkage * solved  # Woodbury's identity
            scaled = weights * scale[:, None]
            yield scaled, -(means * weights).sum(axis=0) / 2 - centre @ scaled


class BlendedReadout(Readout):
    """The mean of that and a logistic regression, which is still linear.

    Among many labels the two err on different rows. Among few, the blend adds only time.
    """

    def cross_validate(self) -> Fitted:
        fitted = super().cross_validate()
        scores = fitted.logprobs.copy()
        for fit, held in folds(self._truth):
            weights, bias = self._regress(fit)
            scores[held] += self._states[held] @ weights + bias
        return Fitted(log_softmax(scores / 2, axis=1), fitted.settings)

    def head(self, settings: tuple[float, ...], embedder: str | None) -> Head:
        head, (weights, bias) = super().head(settings, embedder), self._regress(slice(None))
        return Head("readout", (head.weights + weights) / 2, (head.bias + bias) / 2, embedder)

    def _regress(self, rows: Any) -> Linear:
        from sklearn.linear_model import LogisticRegression

        inputs, centre, scale = self._standardised(rows)
        weights, bias = np.zeros((inputs.shape[1], self._labels)), np.full(self._labels, -_NEVER_SEEN)
        if len(present := np.unique(self._truth[rows])) > 2:
            with warnings.catch_warnings(action="ignore"):  # stopping early is part of its regularisation
                model = LogisticRegression(**_REGRESSION).fit(inputs, self._truth[rows])
            weights[:, present], bias[present] = model.coef_.T * scale[:, None], model.intercept_
        return weights, bias - centre @ weights
