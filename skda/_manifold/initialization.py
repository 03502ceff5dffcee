"""The initial posterior of a batch's labels, from which both solvers start."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax

from skda._numerics.class_prior import ClassLikelihood, fit_sinkhorn_weights, infer_proportions
from skda._numerics.ragged import RaggedLayout
from skda._numerics.softmax import compute_clipped_log
from skda._utils.typing import FloatArray


@dataclass(frozen=True)
class InitializationOptions:
    """The weights of the two inputs, and the settings of the clustering."""

    input_weights: tuple[float, float] = (0.2, 0.8)
    """Those of the pooled experts, which ignore the shift, and of the interpolated densities."""
    inverse_temperature: float = 3.0
    """Turns standardised scores into the class probabilities that clustering starts from."""
    max_iter: int = 10
    min_variance: float = 0.01
    """The floor within a cluster. The scores sum to zero, so one direction has no variance."""


OPTIONS = InitializationOptions()


@dataclass(frozen=True)
class InitialPosterior:
    """The product of the classifiers' and the chart's predictions, each with its bias removed.

    `scores` are both log p(x | class) on the batches' rows, of shape (2, n_rows, n_classes). The
    other arrays have a row per batch.
    """

    log_weights: FloatArray
    proportions: FloatArray

    @classmethod
    def fit(
        cls, layout: RaggedLayout, scores: FloatArray, proportions: FloatArray, alpha: FloatArray
    ) -> Self:
        """Take the classifiers' estimate of the class proportions, and their Dirichlet prior."""
        pooled, chart = map(layout.pad, scores)
        # Likelihood follows the chart's bias, and clustering splits a batch of one class in two.
        estimate = (
            infer_proportions(chart, alpha) + estimate_cluster_proportions(layout, scores[1], alpha)
        ) / 2
        weights = fit_sinkhorn_weights(np.array([pooled, chart]), np.array([proportions, estimate]))
        return cls(np.tensordot(OPTIONS.input_weights, weights, axes=1), proportions)

    def predict_proba(self, layout: RaggedLayout, scores: FloatArray) -> FloatArray:
        """Return the class probabilities, none of which is zero."""
        logits = np.tensordot(OPTIONS.input_weights, scores, axes=1) + layout.repeat(
            self.log_weights
        )
        return softmax(
            compute_clipped_log(softmax(logits, axis=1), layout.repeat(self.proportions)), axis=1
        )


def estimate_cluster_proportions(
    layout: RaggedLayout, scores: FloatArray, alpha: FloatArray
) -> FloatArray:
    """Return each batch's class proportions, as the sizes of the clusters that its scores form.

    Densities from other domains may rank the rows well, and yet favour one class throughout.
    Such a bias moves the clusters and leaves their sizes alone. The clusters are Gaussians with
    one covariance, fitted by EM.
    """
    points = scores - layout.repeat(layout.compute_means(scores))
    points -= points.mean(axis=1, keepdims=True)
    points /= (
        layout.repeat(np.sqrt(layout.compute_means(points**2).mean(axis=1, keepdims=True))) + 1e-9
    )
    likelihood = ClassLikelihood.from_scores(layout.pad(OPTIONS.inverse_temperature * points))
    proba = likelihood.compute_posterior(
        likelihood.fit_weights(alpha / alpha.sum(axis=1, keepdims=True), max_iter=20)
    )
    rows = layout.pad(points, 0)
    columns = rows.swapaxes(1, 2)
    within = columns @ rows - _compute_centres(rows, proba).swapaxes(1, 2) @ proba @ rows
    noise = within / layout.sizes[:, None, None] + OPTIONS.min_variance * np.eye(scores.shape[1])
    precision = np.linalg.inv(noise)
    for _ in range(OPTIONS.max_iter):
        centres = _compute_centres(rows, proba)
        slopes = centres @ precision
        offsets = np.log(alpha + proba.sum(axis=2)) - np.sum(centres * slopes, axis=2) / 2
        proba = softmax(slopes @ columns + offsets[..., None], axis=1) * likelihood.present
    counts = alpha + proba.sum(axis=2)
    return counts / counts.sum(axis=1, keepdims=True)


def _compute_centres(points: FloatArray, proba: FloatArray) -> FloatArray:
    """Return each cluster's mean, as a row. `proba` has shape (n_batches, n_classes, n_rows)."""
    return proba @ points / (proba.sum(axis=2, keepdims=True) + 1e-9)
