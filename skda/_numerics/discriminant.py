"""The simplest model of a new domain: Gaussian classes that all move by one shift.

It is too simple to classify real data well. But it is fast, and its likelihood separates label
shift, which alters the shape of a batch, from a translation, which does not.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg
from scipy.special import log_softmax

from skda._numerics.class_prior import ClassLikelihood
from skda._numerics.components import compute_principal_axes
from skda._numerics.groups import compute_group_means
from skda._numerics.ragged import RaggedLayout
from skda._utils.typing import FloatArray, IntArray


@dataclass(frozen=True)
class DiscriminantOptions:
    """The size and the regularisation of the discriminant."""

    max_axes: int = 40
    max_discriminants: int = 10
    ridge: float = 0.02
    """Added to the within-class covariance, as a fraction of its mean variance."""
    prior_squared_shift: float = 0.1
    """Added to the sum of the sources' squared shifts, which may be few and similar."""
    max_iter: int = 20
    max_mean_dof: int = 8
    """The most degrees of freedom of a batch's mean, since real shifts are correlated."""


OPTIONS = DiscriminantOptions()


class MixtureFits(NamedTuple):
    """One fit per batch and start, which are the first two axes of each field."""

    proportions: FloatArray
    log_weights: FloatArray
    """Added to `Discriminant.compute_scores`, these give the rows' log-probabilities."""
    log_likelihood: FloatArray
    """The mean over the rows."""
    log_prior: FloatArray
    """The log prior density of the shift."""


@dataclass(frozen=True)
class Discriminant:
    """Axes on which each class has unit variance in each domain, the most separating ones first.

    Its methods take the rows ``Z = X @ axes`` of some batches, and give a result per batch.
    """

    axes: FloatArray
    means: FloatArray
    separation: FloatArray
    """The variance between the classes, along each of the leading axes."""
    shifts: FloatArray
    """Each source's shift."""

    @classmethod
    def fit(cls, X: FloatArray, y: IntArray, domain: IntArray, scale: FloatArray) -> Self:
        """Fit on the columns of `X` multiplied by `scale`."""
        X = scale * X
        axes: FloatArray = np.eye(min(X.shape[1], OPTIONS.max_axes))
        if X.shape[1] > OPTIONS.max_axes:
            axes = compute_principal_axes(X, OPTIONS.max_axes)
        Z, n_axes, proportions = X @ axes, axes.shape[1], np.bincount(y) / len(y)
        means, sizes = compute_group_means(Z, y, len(proportions)), np.bincount(domain)[:, None]
        for _ in range(5):
            shifts = compute_group_means(Z - means[y], domain, len(sizes)) * (sizes - 1) / sizes
            means = compute_group_means(Z - shifts[domain], y, len(means))
        noise = Z - means[y] - shifts[domain]
        within = noise.T @ noise / len(Z)
        within += (OPTIONS.ridge * np.trace(within) / n_axes + 1e-6) * np.eye(n_axes)
        centred = means - proportions @ means
        values, vectors = linalg.eigh((centred.T * proportions) @ centred, within)
        vectors, n_leading = vectors[:, ::-1], min(len(means) - 1, OPTIONS.max_discriminants)
        separation = values[::-1][:n_leading].clip(1e-9)
        return cls(scale[:, None] * axes @ vectors, means @ vectors, separation, shifts @ vectors)

    def compute_scores(self, Z: FloatArray) -> FloatArray:
        """Return log p(z | class) of each row, in an average domain."""
        means = self.means[:, : len(self.separation)]
        return Z[:, : len(self.separation)] @ means.T - np.sum(means**2, axis=1) / 2

    def fit_mixtures(
        self, layout: RaggedLayout, Z: FloatArray, alphas: FloatArray, starts: FloatArray
    ) -> MixtureFits:
        """Run EM over the shift and the proportions, from each of a batch's `starts`.

        These have shape (n_batches, n_starts, n_classes), and `alphas` has a row per start.
        """
        n_rows, n_axes = layout.sizes[:, None, None], len(self.separation)
        means, centre = self.means[:, :n_axes], layout.compute_means(Z[:, :n_axes])[:, None]
        precision = np.linalg.inv(self.compute_shift_covariance(n_axes))
        shrinkage = np.linalg.inv(np.eye(n_axes) + precision / n_rows)
        likelihood, present = ClassLikelihood.from_scores(layout.pad(self.compute_scores(Z)), 1e-30)
        likelihood /= likelihood.sum(axis=1, keepdims=True)
        proportions, totals = starts, n_rows + alphas.sum(axis=1, keepdims=True)
        for _ in range(OPTIONS.max_iter):
            shifts = (centre - proportions @ means) @ shrinkage
            offsets = -shifts @ means.T
            maximum = offsets.max(axis=2, keepdims=True)
            weights = proportions * np.exp(offsets - maximum) + 1e-200
            density = weights @ likelihood
            proportions = (alphas + weights * ((present / density) @ likelihood.mT)) / totals
        constant = maximum[..., 0] + np.sum(shifts * (centre - shifts / 2), axis=2)
        log_likelihood = np.sum(np.log(density) * present / n_rows, axis=2) + constant
        log_prior = -np.sum(shifts @ precision * shifts, axis=2) / 2
        return MixtureFits(proportions, np.log(weights), log_likelihood, log_prior)

    def compute_spread(self, layout: RaggedLayout, Z: FloatArray) -> FloatArray:
        """Return the log ratio of a batch's variance on the leading axes to a whole domain's."""
        Z, n_rows = Z[:, : len(self.separation)], layout.sizes[:, None]
        variance = layout.compute_means(Z**2) - layout.compute_means(Z) ** 2
        variance *= n_rows / np.maximum(n_rows - 1, 1)
        weights = self.separation / (1 + self.separation)
        return np.log((variance + 0.05) / (1 + self.separation)) @ weights / weights.sum()

    def compute_shift_distances(
        self, layout: RaggedLayout, Z: FloatArray, proportions: FloatArray
    ) -> FloatArray:
        """Return the squared shift per axis, against the sources', that `proportions` imply."""
        variances, directions = self._shift_axes
        shifts = (layout.compute_means(Z)[:, None] - proportions @ self.means) @ directions
        return np.mean(shifts**2 / (variances + 1 / layout.sizes[:, None, None]), axis=2)

    def compute_single_class_scores(self, layout: RaggedLayout, Z: FloatArray) -> FloatArray:
        """Return each class's log-probability of being the only one, from the batch's mean."""
        distances = self.compute_shift_distances(layout, Z, np.eye(len(self.means)))
        return log_softmax(-distances * min(Z.shape[1], OPTIONS.max_mean_dof) / 2, axis=1)

    def compute_shift_covariance(self, n_axes: int) -> FloatArray:
        """Return it on the leading axes, regularised by half an isotropic source per axis."""
        shifts, extra = self.shifts[:, :n_axes], n_axes / 2
        level = (np.sum(shifts**2) / n_axes + OPTIONS.prior_squared_shift) / max(len(shifts) - 1, 1)
        return (shifts.T @ shifts + extra * level * np.eye(n_axes)) / (len(shifts) - 1 + extra)

    @cached_property
    def _shift_axes(self) -> tuple[FloatArray, FloatArray]:
        return tuple(np.linalg.eigh(self.compute_shift_covariance(self.axes.shape[1])))  # type: ignore[return-value]
