"""Correcting predictions by a few labels of the new domain, with no refit.

A Gaussian process is fitted to the residuals of the labelled rows. Two rows are similar if both
their informative columns and their predictions are. The residuals on held-out sources give the
prior over the kernel's variances, that is, how much of a new domain's errors is systematic.
The process is stored as coefficients of random features, and so holds none of the rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import gen_batches

from skda._data.sources import Sources
from skda._data.targets import ClassificationTarget, Target
from skda._numerics.gaussian_process import GaussianProcess, compute_fourier_features
from skda._numerics.kernels import compute_median_width
from skda._numerics.selection_bias import compute_representative_probability, condition_on_selection
from skda._numerics.softmax import softmax
from skda._stacking.cross_validation import OutOfFoldScores
from skda._stacking.validation import LabeledPredictions
from skda._utils.blocks import split_row_blocks
from skda._utils.typing import FloatArray, IntArray


@dataclass(frozen=True)
class ResidualOptions:
    """The Gaussian process of one type of target."""

    variances: tuple[tuple[float, float, float], ...]
    """The candidate variances of the constant, linear and radial kernels, relative to the noise.
    The first takes all errors for noise."""
    prior_squares: float
    """Added to the residuals' sum of squares. Without it the evidence is scale-free, so that a
    pattern in negligible residuals selects large variances, under which one error flips a class."""
    group_rows: int
    """The evidence of a held-out batch is summed over groups of this size."""
    evidence_rows: int = 100
    """The rows of a held-out batch that contribute evidence."""
    prior_batches: float = 2.0
    """The pseudo-count of a uniform prior over `variances`, so that labels can overrule it."""
    prediction_width: float = 0.5
    """The radial kernel's width on root probabilities, or on half of a standardised target."""
    min_probability_factor: float = 0.1
    """The least factor on a probability, so that a correction rules out no class."""


CLASSIFICATION = ResidualOptions(((0, 0, 0.02), (0, 0.05, 0.2), (0, 0.3, 1), (0, 1, 4)), 0.4, 100)
# The rows of an optimised design lie in dense regions, so their labels have half of the noise.
CLASSIFICATION_DESIGN = ResidualOptions(
    tuple((2 * a, 2 * b, 2 * c) for a, b, c in CLASSIFICATION.variances), 0.15, 100
)
# A continuous target's errors have heavy tails, which a large group would take for a pattern.
REGRESSION = ResidualOptions(
    ((0.01, 0.003, 0.01), (0.1, 0.02, 0.05), (1, 0.1, 0.3), (10, 1, 1), (3, 1, 5)), 0.1, 20
)


@dataclass(frozen=True)
class FeatureScaling:
    """The columns by which rows are compared, and their scales."""

    columns: IntArray
    scale: FloatArray
    seed: int

    @classmethod
    def fit(
        cls,
        sources: Sources,
        used: IntArray | slice,
        rng: np.random.Generator,
        max_columns: int = 500,
    ) -> Self:
        """Choose the most relevant of the `used` columns, on a sample of the sources."""
        sample = sources.sample(2000, rng)
        columns = np.arange(sample.X.shape[1])[used]
        scale = sample.select_columns(columns).relevance
        best = np.sort(np.argsort(-scale, kind="stable")[:max_columns])
        return cls(columns[best], scale[best], int(rng.integers(2**31)))


@dataclass(frozen=True)
class RandomFeatureMap:
    """The features of three kernels: constant, linear in the prediction, and radial."""

    columns: IntArray
    frequencies: FloatArray
    outcome: Target

    @classmethod
    def fit(cls, scaling: FeatureScaling, X: FloatArray, n_scores: int, outcome: Target) -> Self:
        """Scale the radial kernel to 1/e at the batch's median distance, for equal predictions."""
        scale = _compute_kernel_scale(scaling, X, n_scores, outcome)
        frequencies = scale[:, None] * _draw_frequencies(scaling.seed, len(scale))
        return cls(scaling.columns, frequencies, outcome)

    def transform(self, X: FloatArray, predictions: FloatArray) -> list[FloatArray]:
        """Return one block of features per kernel."""
        inputs = _join_kernel_inputs(X[:, self.columns], predictions, self.outcome)
        return [
            np.ones((len(X), 1)),
            predictions,
            compute_fourier_features(inputs, self.frequencies),
        ]


@dataclass(frozen=True)
class ResidualCorrection:
    """What the labels add to the predictions, row by row."""

    features: RandomFeatureMap
    coef: FloatArray
    inherited: ResidualCorrection | None = None
    """A correction by earlier labels whose rows were not kept."""
    inherited_weight: float = 0.0

    def apply(self, X: FloatArray, predictions: FloatArray) -> FloatArray:
        """Return the corrected predictions for the encoded rows `X`."""
        residuals = np.empty_like(predictions)
        for rows in split_row_blocks(len(X), len(self.coef)):
            blocks = self.features.transform(X[rows], predictions[rows])
            residuals[rows] = np.hstack(blocks) @ self.coef
        corrected = _add_residuals(predictions, residuals, self.features.outcome)
        if self.inherited is None:
            return corrected
        return corrected + self.inherited_weight * (
            self.inherited.apply(X, predictions) - corrected
        )


def _join_kernel_inputs(X: FloatArray, predictions: FloatArray, target: Target) -> FloatArray:
    """Return the radial kernel's unscaled inputs, given the columns of a `FeatureScaling`."""
    is_class = isinstance(target, ClassificationTarget)
    return np.hstack([X, np.sqrt(predictions) if is_class else predictions / 2])


def _compute_kernel_scale(
    scaling: FeatureScaling, X: FloatArray, n_scores: int, target: Target
) -> FloatArray:
    """Return the inverse width of each column of `_join_kernel_inputs`, for the batch `X`."""
    width = compute_median_width(scaling.scale * X[:, scaling.columns])
    prediction_scale = np.full(n_scores, 1 / _get_options(target).prediction_width)
    return np.r_[np.sqrt(2) * scaling.scale / width, prediction_scale]


def make_design_inputs(
    scaling: FeatureScaling,
    target: Target,
    batch: tuple[FloatArray, FloatArray],
    labelled: tuple[FloatArray, FloatArray],
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the batch in the radial kernel's metric, its rows' weights, and the labelled rows.

    `batch` and `labelled` each have encoded rows and their predictions.
    """
    scale = _compute_kernel_scale(scaling, batch[0], batch[1].shape[1], target)
    points, labelled_points = (
        scale * _join_kernel_inputs(X[:, scaling.columns], predictions, target)
        for X, predictions in (batch, labelled)
    )
    weights = np.ones(len(points))
    if isinstance(target, ClassificationTarget):
        # Half of the weight follows the Gini impurity. Confident predictions may be wrong too.
        impurity = 1 + 1e-6 - np.sum(batch[1] ** 2, axis=1)
        weights += impurity / impurity.mean()
    return points, weights, labelled_points


def select_evidence_rows(record: OutOfFoldScores) -> IntArray:
    """Return the rows of a held-out batch whose residuals contribute evidence."""
    return np.flatnonzero(record.is_learnable)[: ResidualOptions.evidence_rows]


def compute_correction_evidence(
    X: FloatArray,
    record: OutOfFoldScores,
    predictions: FloatArray,
    scaling: FeatureScaling,
    target: Target,
) -> FloatArray:
    """Return each candidate variance's log evidence. `X` holds the `select_evidence_rows`."""
    rows, options = select_evidence_rows(record), _get_options(target)
    features = RandomFeatureMap.fit(scaling, X, predictions.shape[1], target)
    blocks = features.transform(X, predictions[rows])
    residuals = target.make_targets(record.y[rows]) - predictions[rows]
    evidence = [
        _make_process([block[group] for block in blocks], options).compute_log_evidence(
            residuals[group]
        )
        for group in gen_batches(len(rows), options.group_rows)
    ]
    return np.sum(evidence, axis=0)


def fit_correction_prior(
    evidence: Sequence[FloatArray], target: Target, n_iter: int = 20
) -> FloatArray:
    """Return the candidate variances' probabilities in a new domain, by EM over the batches."""
    options = _get_options(target)
    prior = uniform = np.full(len(options.variances), 1 / len(options.variances))
    for _ in range(n_iter if evidence else 0):
        counts = softmax(np.log(prior) + evidence).sum(axis=0)
        prior = (counts + options.prior_batches * uniform) / (len(evidence) + options.prior_batches)
    return prior


def learn_correction(
    features: RandomFeatureMap,
    prior: FloatArray,
    X: FloatArray,
    predictions: FloatArray,
    y: NDArray[Any],
    mean: FloatArray,
    is_design: bool = False,
) -> tuple[ResidualCorrection, LabeledPredictions]:
    """Fit the labelled rows' residuals, and return their leave-one-out predictions too.

    `prior` is from `fit_correction_prior`, and `mean` is the mean prediction of the whole batch.
    `is_design` says that the rows were optimised to represent the batch. Then they were chosen by
    features alone, and an error on one of them is no rare exception.
    """
    target = features.outcome
    targets, expected, probability, factor = target.make_targets(y), predictions, 1.0, 1.0
    if is_design:
        probability = 0.0
    elif isinstance(target, ClassificationTarget):
        # If the rows were chosen by class, only what that choice does not explain is a residual.
        probability = compute_representative_probability(predictions, targets, mean)
        if_selected = condition_on_selection(predictions, targets, mean)
        expected = probability * predictions + (1 - probability) * if_selected
        factor = _compute_shrinkage_factor(predictions, y)
    process = _make_process(features.transform(X, predictions), _get_options(target, is_design))
    posterior = process.compute_posterior(targets - expected, prior)
    leave_one_out = _add_residuals(predictions, factor * posterior.leave_one_out, target)
    labeled = LabeledPredictions(leave_one_out, y, representative_probability=probability)
    return ResidualCorrection(features, factor * posterior.coef), labeled


@lru_cache(1)
def _draw_frequencies(seed: int, n_columns: int, n_frequencies: int = 512) -> FloatArray:
    """Return the unscaled frequencies, which all of a model's batches share."""
    return np.random.default_rng(seed).normal(size=(n_columns, n_frequencies))


def _compute_shrinkage_factor(proba: FloatArray, y: IntArray, half_error_count: int = 2) -> float:
    """Return the factor on a correction: about a half at `half_error_count` misclassified rows.

    Errors on classes are rare and large rather than Gaussian. Without this, two exceptions among
    ten labels flip their whole class.
    """
    evidence = np.sum(proba.argmax(axis=1) != y) ** 2 + len(y) / 20
    return float(evidence / (evidence + half_error_count**2))


def _get_options(target: Target, is_design: bool = False) -> ResidualOptions:
    if not isinstance(target, ClassificationTarget):
        return REGRESSION
    return CLASSIFICATION_DESIGN if is_design else CLASSIFICATION


def _make_process(blocks: Sequence[FloatArray], options: ResidualOptions) -> GaussianProcess:
    return GaussianProcess(blocks, np.array(options.variances), options.prior_squares)


def _add_residuals(predictions: FloatArray, residuals: FloatArray, target: Target) -> FloatArray:
    if not isinstance(target, ClassificationTarget):
        return predictions + residuals
    odds = np.maximum(predictions + residuals, CLASSIFICATION.min_probability_factor * predictions)
    return odds / odds.sum(axis=1, keepdims=True)
