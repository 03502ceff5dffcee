"""How typical a row is of the known classes.

Adaptation tends to absorb an unseen class into the nearest known one, which then predicts it with
confidence. So a score has two parts that adaptation cannot both satisfy: the row's distance from
the sources' rows, and the agreement between the adapted and the pooled prediction.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skda._data.batch import Batch
from skda._data.sources import Sources
from skda._numerics.groups import compute_group_means
from skda._numerics.kernels import compute_squared_distances
from skda._stacking.contamination import OutlierDetector
from skda._stacking.diagnostics import ClassificationDiagnostics
from skda._stacking.ensemble import POOLED
from skda._stacking.model import AdaptationState, StackedModel
from skda._utils.typing import FloatArray, IntArray


@dataclass(frozen=True)
class Prototypes:
    """Centroids of the sources' rows, for a local outlier factor that stores no row."""

    columns: IntArray
    centroids: FloatArray
    variances: FloatArray
    """The mean squared distance of each centroid's rows."""

    @classmethod
    def fit(
        cls, sources: Sources, columns: IntArray, max_centroids: int = 100, min_rows: int = 5
    ) -> Self | None:
        """Run k-means on a sample, and keep the clusters that have `min_rows` rows, if any."""
        rng = np.random.default_rng(0)
        X = np.nan_to_num(sources.sample(20 * max_centroids, rng).X[:, columns])
        centroids = X[rng.permutation(len(X))[: min(max_centroids, len(X) // (2 * min_rows) + 1)]]
        for _ in range(5):
            nearest = compute_squared_distances(X, centroids).argmin(axis=1)
            _, codes, counts = np.unique(nearest, return_inverse=True, return_counts=True)
            centroids = compute_group_means(X, codes, len(counts))
        squares = np.sum((X - centroids[codes]) ** 2, axis=1)
        variances = (np.bincount(codes, squares) + 3 * np.median(squares)) / (counts + 3) + 1e-6
        is_kept = counts >= min_rows
        if not is_kept.any():
            return None
        return cls(columns, centroids[is_kept].astype(np.float32), variances[is_kept])

    def compute_relative_distances(self, X: FloatArray) -> FloatArray:
        """Return the mean of each row's two least squared distances, relative to `variances`."""
        squares = compute_squared_distances(X[:, self.columns], self.centroids.astype(float))
        return np.sort(squares / self.variances, axis=1)[:, :2].mean(axis=1)


def combine_novelty_evidence(
    squared_distances: FloatArray, proba: FloatArray, other_proba: FloatArray, weight: float = 1.0
) -> FloatArray:
    """Return the scores of `score_samples`, given a second opinion of some `weight`.

    `squared_distances` are about 1 for a typical row.
    """
    confidence, agreement = np.sum(proba**2, axis=1), np.sum(proba * other_proba, axis=1)
    doubt = 0.25 * np.log(1.01 - confidence) + 0.4 * weight * np.log(1.01 - agreement)
    return -np.log(0.05 + squared_distances) - doubt


def estimate_domain_shift(
    model: StackedModel, batch: Batch, state: AdaptationState, prior_rows: float = 3.0
) -> FloatArray:
    """Return a batch's robust shift from the sources' classes, on the discriminant's axes."""
    X, is_empty = model.correct_rows(batch, state.correction)
    detector = _get_detector(model)
    n_rows = np.sum(~is_empty)
    return detector.fit_shift(X[~is_empty] if n_rows else X)[0] * n_rows / (n_rows + prior_rows)


def score_rows(
    model: StackedModel,
    batch: Batch,
    state: AdaptationState,
    shift: FloatArray,
    prototypes: Prototypes | None,
    proba: FloatArray,
    gain: float,
) -> FloatArray:
    """Return each row's score, given `estimate_domain_shift` and the adapted probabilities.

    An unseen class biases `shift`, so it is removed only as it exceeds the classes' spread. In
    the same proportion the pooled prediction and the prototypes, which such a shift invalidates,
    give way to the distance from the shifted class means. Where adaptation had a large validated
    `gain` in accuracy, the pooled prediction is often wrong on the known classes, and is ignored.
    """
    discriminant, excluded = _get_detector(model).discriminant, state.correction.excluded
    n_axes = discriminant.axes.shape[1]
    removed = 1 - 1 / max(float(np.mean(shift**2)) / 2, 1) ** 2
    scored = model.ensemble.score_rows(
        model.correct_rows(batch, state.correction)[0], batch, excluded
    )
    pooled = model.meta_learner.select_component(POOLED).predict(
        {POOLED: scored.pooled}, model.target
    )
    # Predictions discard a value far outside the sources' range, but here it is the evidence.
    unbounded = replace(state.correction, bounds=np.array([[-np.inf], [np.inf]]), clip_range=None)
    X, _ = model.correct_rows(batch, unbounded)
    Z = X @ discriminant.axes - removed * shift
    squares = np.sum(proba * compute_squared_distances(Z, discriminant.means), axis=1) / n_axes
    if prototypes is not None:
        local = prototypes.compute_relative_distances(X)
        squares = np.maximum(squares, 0) ** removed * np.maximum(local, 0) ** (1 - removed)
    other_proba = removed * proba + (1 - removed) * pooled
    return combine_novelty_evidence(squares, proba, other_proba, np.interp(gain, (0, 0.1), (1, 0)))


def _get_detector(model: StackedModel) -> OutlierDetector:
    """Return the model's detector or, for a model from version 0.2, an uncalibrated one."""
    diagnostics = model.ensemble.diagnostics
    assert isinstance(diagnostics, ClassificationDiagnostics)
    return model.outlier_detector or OutlierDetector(
        diagnostics.discriminant, model.prior, threshold=4
    )
