"""The width of a regressor's prediction intervals: local noise, and extrapolation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import nnls
from scipy.special import stdtrit

from skda._numerics.kernel_models import LinearModel, fit_ridge
from skda._numerics.trees import TreeEnsemble, fit_forest
from skda._stacking.conformal import compute_conformal_threshold
from skda._stacking.validation import LabeledPredictions
from skda._utils.typing import FloatArray, IntArray


@dataclass(frozen=True)
class IntervalOptions:
    """The size of the noise model, and where extrapolation begins."""

    max_rows: int = 6000
    max_columns: int = 20
    min_leaf_rows: int = 40
    min_leaf_fraction: float = 0.02
    floor: float = 0.15
    """The least scale of a row, relative to the mean."""
    tail_fraction: float = 0.005


OPTIONS = IntervalOptions()


@dataclass(frozen=True)
class NoiseModel:
    """Each row's expected absolute error, and a bound on the error of extrapolating to it."""

    trend: FloatArray
    """The absolute error at some predictions, as two rows. It is linear in the prediction."""
    forest: TreeEnsemble
    """Predicts the absolute error relative to the trend, from the columns and the prediction."""
    scores: Sequence[LabeledPredictions]
    """The held-out batches, with each absolute error over its cross-fitted scale as prediction."""
    linear: LinearModel
    bounds: FloatArray
    """The range of each column without its tails, of shape (2, n_columns)."""

    @classmethod
    def fit(
        cls, X: FloatArray, held_out: Sequence[LabeledPredictions], columns: IntArray, seed: int
    ) -> Self:
        """`X` holds the batches' imputed rows, and `columns` the most relevant of its indices."""
        predictions, y = (
            np.vstack([b.predictions for b in held_out]),
            np.concatenate([b.y for b in held_out]),
        )
        errors, inputs = np.abs(predictions - y[:, None]), np.hstack([X, predictions])
        trend = _fit_trend(predictions[:, 0], errors[:, 0])
        targets, is_even = errors / np.interp(predictions, *trend), np.arange(len(y)) % 2 == 0

        def fit_scale(rows: slice) -> TreeEnsemble:
            leaf_rows = max(OPTIONS.min_leaf_rows, int(OPTIONS.min_leaf_fraction * len(y)))
            return fit_forest(
                inputs[rows], targets[rows], np.r_[columns, X.shape[1]], leaf_rows, seed
            )

        scales = np.empty_like(errors)
        for parity, rows in enumerate([~is_even, is_even]):
            scales[rows] = _apply_floor(fit_scale(slice(parity, None, 2)).predict(inputs[rows]))
        parts = np.split(targets / scales, np.cumsum([len(batch.y) for batch in held_out])[:-1])
        scores = [LabeledPredictions(part, np.zeros(len(part))) for part in parts]
        bounds = np.quantile(X, [OPTIONS.tail_fraction, 1 - OPTIONS.tail_fraction], axis=0)
        fitted = fit_ridge(X[:, columns], y)
        coef = np.zeros((X.shape[1], 1))
        coef[columns] = fitted.coef
        return cls(trend, fit_scale(slice(None)), scores, replace(fitted, coef=coef), bounds)

    def compute_scale(self, X: FloatArray, predictions: FloatArray) -> FloatArray:
        ratios = _apply_floor(self.forest.predict(np.hstack([X, predictions])))
        return ratios * np.interp(predictions, *self.trend)

    def compute_extrapolation(self, X: FloatArray, predictions: FloatArray) -> FloatArray:
        """Return the possible error of extrapolation: the linear effect of values beyond `bounds`.

        Beyond the bounds, the linear model is as plausible as `predictions`, so their difference
        counts too. `X` holds the values as they came, with NaN where one is missing.
        """
        excess = np.nan_to_num(np.abs(X - X.clip(*self.bounds))) @ np.abs(self.linear.coef)
        disagreement = np.abs(self.linear.predict(np.nan_to_num(X)) - predictions)
        return excess + np.minimum(disagreement, 4 * excess)


def compute_radius(
    held_out: Sequence[LabeledPredictions], labeled: LabeledPredictions | None, coverage: float
) -> float:
    """Return the conformal quantile of the absolute errors or, from too few, Student's."""
    radius = compute_conformal_threshold(_compute_errors, held_out, labeled, coverage)
    if np.isfinite(radius):
        return radius
    batches = [*held_out, *([labeled] if labeled else [])]
    errors = np.concatenate([_compute_errors(batch.predictions, batch.y) for batch in batches])
    quantile = stdtrit(len(errors), (1 + coverage) / 2) * np.sqrt(np.mean(errors**2))
    return float(max(quantile, errors.max()))


def _fit_trend(predictions: FloatArray, errors: FloatArray) -> FloatArray:
    """Return the ends of the least-squares line, which are at least a fraction of the mean."""
    ends = np.array([predictions.min(), predictions.max() + 1e-9])
    position = (predictions - ends[0]) / np.ptp(ends)
    values = nnls(np.c_[1 - position, position], errors)[0]
    return np.array([ends, np.maximum(values, OPTIONS.floor * errors.mean() + 1e-12)])


def _compute_errors(predictions: FloatArray, y: FloatArray) -> FloatArray:
    return np.abs(predictions[:, 0] - y)


def _apply_floor(scales: FloatArray) -> FloatArray:
    return OPTIONS.floor + (1 - OPTIONS.floor) * scales.clip(0)
