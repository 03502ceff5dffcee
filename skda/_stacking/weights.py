"""The weights of the experts' scores, fitted on out-of-fold batches."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize, nnls

from skda._stacking.cross_validation import OutOfFoldScores
from skda._stacking.ensemble import KNOWN
from skda._utils.typing import ExpertScores, FloatArray, IntArray

type Weights = dict[str, float]
type Origin = FloatArray | float
"""The scores to which small weights shrink. For classes that is the log prior, so that shrinking an
overconfident expert does not inflate a rare class."""


@dataclass(frozen=True)
class WeightOptions:
    """The losses and the priors of the weights."""

    l2_penalty: float = 0.003
    """The penalty on a classifier's distance from equal weights."""
    holdout_prior_rows: float = 1.5
    """The same for known sources, times the number of held-out rows."""
    holdout_calibration_rows: float = 100.0
    """The same for the weights' sum. Models are nearly calibrated on their sources, and a holdout
    with few events measures the slope less precisely than that."""
    robustness: float = 0.4
    """q of the generalised cross-entropy. Log loss would discard an expert that is nearly always
    right, for the one source on which it was confidently wrong."""
    min_total_weight: float = 0.2
    """Even if every fold fails, the final experts have seen more sources, and keep some weight."""
    max_rows: int = 3000
    min_batch_rows: int = 100
    """A classifier's weights are fitted on `max_rows` in all, and at least this many per batch."""
    half_weight_rows: int = 10
    """Batches count equally, but one of this size only by half."""
    weight_deviation: float = 0.15
    sum_deviation: float = 0.05
    level_deviation: float = 0.35
    """A regressor's prior deviations: of each weight, of their sum, and of a level's weight."""
    holdout_deviation: float = 0.5
    """That of each weight for known sources, whose held-out rows are all independent evidence."""
    max_evidence_rows: int = 30
    """The most rows that a regressor's batch counts for, since the best weights vary by domain."""


OPTIONS = WeightOptions()


def combine_scores(weights: Weights, scores: ExpertScores, origin: Origin) -> FloatArray:
    """Return `origin` plus the weighted sum of the scores' differences from it.

    An expert without a weight has weight zero.
    """
    values = [weights.get(name, 0) for name in scores]
    return np.einsum("e,e...->...", values, [*scores.values()]) + (1 - sum(values)) * origin


def make_equal_weights(names: Collection[str]) -> Weights:
    return dict.fromkeys(names, 1 / len(names))


def redistribute_weights(weights: Weights, pooled: Weights, fraction: float) -> Weights:
    """Move a `fraction` of the pooled models' total weight to the ratios that `pooled` has."""
    names = {name: name.removesuffix("_within") for name in weights}
    names = {name: model for name, model in names.items() if model in pooled}
    factor = fraction * sum(weights[name] for name in names) / (sum(pooled.values()) + 1e-12)
    return weights | {n: (1 - fraction) * weights[n] + factor * pooled[m] for n, m in names.items()}


def fit_classification_weights(
    batches: Sequence[OutOfFoldScores], key: str, origin: Origin
) -> Weights:
    """Return the non-negative weights of the scores under `key`.

    A robust loss sets their ratios. Log loss then sets their sum, which calibrates the result.
    """
    names, size = list(batches[0].scores[key]), OPTIONS.max_rows // len(batches)
    size = max(size, OPTIONS.min_batch_rows)
    kept = [(b, rows) for b in batches if len(rows := np.flatnonzero(b.is_learnable)[:size])]
    # A single model is taken as calibrated on its own sources, where a holdout would add noise.
    if not kept or (len(names) == 1 and batches[0].shift_type == KNOWN):
        return make_equal_weights(names)
    scores = np.array(
        [np.vstack([b.scores[key][n][rows] for b, rows in kept]) for n in names], float
    )
    scores -= origin
    y = np.concatenate([batch.y[rows] for batch, rows in kept])
    sizes = np.array([len(rows) for _, rows in kept])
    row_weights = np.repeat(1 / (sizes + OPTIONS.half_weight_rows), sizes)
    penalty, q = OPTIONS.l2_penalty, OPTIONS.robustness
    if batches[0].shift_type == KNOWN:  # here rows are the sample, and not sources
        penalty, q = OPTIONS.holdout_prior_rows / len(y), 0.0
    weights = fit_log_linear_pool(scores, y, row_weights, penalty, q, origin) + 1e-9
    if batches[0].shift_type == KNOWN:
        weights, penalty = weights / weights.sum(), OPTIONS.holdout_calibration_rows / len(y)
    factor = fit_log_linear_pool(
        np.tensordot(weights, scores, axes=1)[None], y, row_weights, penalty, 0, origin
    )
    return dict(
        zip(
            names,
            (weights * max(factor[0], OPTIONS.min_total_weight / weights.sum())).tolist(),
            strict=True,
        )
    )


def fit_log_linear_pool(
    scores: FloatArray,
    y: IntArray,
    row_weights: FloatArray,
    penalty: float,
    q: float = 0.0,
    origin: Origin = 0.0,
) -> FloatArray:
    """Minimise Σ row_weights (1 − p^q) / q + penalty ‖w − equal‖², over w ≥ 0.

    `scores` has shape (n_experts, n_rows, n_classes), and p is the probability of `y` under their
    weighted sum plus `origin`. At q = 0 the first term is the mean log loss.
    """
    n_experts, n_rows, _ = scores.shape
    equal, row_weights = np.full(n_experts, 1 / n_experts), row_weights / row_weights.sum()
    # With the rows along the fast axis, sums over a few classes take a fraction of the time.
    flat, true = scores.transpose(0, 2, 1).reshape(n_experts, -1), y * n_rows + np.arange(n_rows)
    true_scores = flat[:, true]

    def compute_objective(weights: FloatArray) -> tuple[float, FloatArray]:
        logits, distance = (weights @ flat).reshape(-1, n_rows), weights - equal
        logits += np.reshape(origin, (-1, 1))
        logits -= logits.max(axis=0)
        odds = np.exp(logits)
        totals = odds.sum(axis=0)
        loss = np.log(totals) - logits.take(true)
        slope = row_weights * np.exp(-q * loss)
        value = (1 - slope.sum()) / q if q else row_weights @ loss
        odds *= slope / totals
        gradient = flat @ odds.ravel() - true_scores @ slope
        return value + penalty * distance @ distance, gradient + 2 * penalty * distance

    bounds, options = [(0, None)] * n_experts, {"ftol": 1e-6, "gtol": 1e-5}
    return minimize(compute_objective, equal, jac=True, bounds=bounds, options=options).x


def fit_regression_weights(batches: Sequence[OutOfFoldScores], key: str) -> Weights:
    """Return the non-negative weights of the scores under `key`, by Bayesian least squares.

    A batch's mean error is one observation, however many rows it has. So the fit has a random
    intercept per batch, and EM estimates both variances. The prior has equal weights, but for the
    levels, of which only the first counts.
    """
    names = list(batches[0].scores[key])
    is_level = np.array([name.endswith("level") for name in names])
    mean = np.where(is_level, is_level.cumsum() == 1, 1 / np.sum(~is_level))
    is_holdout = batches[0].shift_type == KNOWN
    deviation = OPTIONS.holdout_deviation if is_holdout else OPTIONS.weight_deviation
    precision = np.diag(np.where(is_level, OPTIONS.level_deviation, deviation) ** -2)
    precision += np.outer(~is_level, ~is_level) / OPTIONS.sum_deviation**2
    tables = [np.column_stack([*(b.scores[key][name] for name in names), b.y]) for b in batches]
    sizes = np.array(list(map(len, tables)))
    counts = (sizes - 1) / (1 + sizes / OPTIONS.max_evidence_rows * (not is_holdout))
    within = np.tensordot(counts, [np.cov(table.T, bias=True) for table in tables], axes=1)
    means = np.array([table.mean(axis=0) for table in tables])
    scatters, dof = np.array([within, means.T @ means]), [max(counts.sum(), 1), len(tables)]
    weights, covariance = mean, np.zeros_like(precision)
    for _ in range(5):
        error = np.append(weights, -1)
        squares = np.outer(error, error) + np.pad(covariance, (0, 1))
        evidence = np.tensordot(
            1 / (np.tensordot(scatters, squares) / dof + 1e-8), scatters, axes=1
        )
        total = precision + evidence[:-1, :-1]
        root, covariance = np.linalg.cholesky(total), np.linalg.inv(total)
        weights = nnls(root.T, np.linalg.solve(root, precision @ mean + evidence[:-1, -1]))[0]
    return dict(zip(names, weights.tolist(), strict=True))
