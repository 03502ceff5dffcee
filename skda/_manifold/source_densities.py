"""Each class in each source, as an embedding and as a density, and where a batch lies among them.

A curved manifold is flat near any one point. A chart is such a neighbourhood: the sources near a
batch, with the weights that interpolate between them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from skda._data.sources import Sources
from skda._manifold.covariances import estimate_cell_covariances
from skda._manifold.curve import Curve
from skda._manifold.kernel_pca import Manifold, project_embeddings
from skda._numerics.gaussian import Block, Density, GaussianMechanism
from skda._numerics.kernels import Nystrom, compute_median_width
from skda._numerics.mechanism_estimation import fit_mechanism
from skda._numerics.ragged import RaggedLayout
from skda._numerics.sampling import group_rows
from skda._utils.typing import FloatArray, IntArray


@dataclass(frozen=True)
class DensityOptions:
    """The size of the embeddings and of the interpolation."""

    n_landmarks: int = 200
    """With half as many, the embeddings no longer separate a rotated 3 from a rotated 8."""
    kernel_width: float = 0.5
    """In median distances."""
    max_sources: int = 100
    """The largest sources span the manifolds, and have their own covariances."""
    n_interpolated_sources: int = 10
    half_weight_rows: int = 5
    """A class with this many rows in a source counts half in the interpolation."""


OPTIONS = DensityOptions()


class InterpolationWeights(NamedTuple):
    """The sources near each batch. Both arrays have a row per batch."""

    sources: IntArray
    weights: FloatArray
    """Interpolate between the sources. They sum to one, and negative ones extrapolate."""


@dataclass(frozen=True)
class SourceDensities:
    """The sources' class-conditional distributions."""

    counts: FloatArray
    """The weight of each class in each source, of shape (n_domains, n_classes)."""
    nystrom: Nystrom
    embeddings: FloatArray
    """Shape (n_domains, n_classes, n_landmarks). A missing class gets its mean over the others."""
    manifolds: Sequence[Manifold]
    """One for each class."""
    spanning: IntArray
    """The sources that the curve passes through."""
    curve: Curve
    average: GaussianMechanism
    by_source: Sequence[Density]
    """One for each source."""

    @classmethod
    def fit(cls, sources: Sources, min_variance: FloatArray, rng: np.random.Generator) -> Self:
        X, counts = sources.X, sources.counts
        nystrom = Nystrom.fit(
            X, OPTIONS.n_landmarks, rng, OPTIONS.kernel_width * compute_median_width(X)
        )
        embeddings = nystrom.embed(X, sources.cell, counts.size).reshape(*counts.shape, -1)
        present = (counts > 0)[..., None]
        embeddings = np.where(present, embeddings, embeddings.sum(axis=0) / present.sum(axis=0))
        manifolds = [
            Manifold.fit(embeddings[_find_largest(sizes), label])
            for label, sizes in enumerate(counts.T)
        ]
        average, densities = fit_mechanism(
            make_block(X), sources.y, sources.domain, True, min_variance
        )
        spanning, domains = _find_largest(counts.sum(axis=1)), group_rows(sources.domain)
        cells = [
            [X[rows[sources.y[rows] == label]] for label in range(sources.n_classes)]
            for rows in (domains[source] for source in spanning)
        ]
        covariances = estimate_cell_covariances(cells, average.density.covariance, min_variance)
        for source, covariance in zip(spanning, covariances, strict=True):
            densities[source] = replace(densities[source], covariance=covariance)
        coordinates = project_embeddings(manifolds, embeddings[spanning]).reshape(len(spanning), -1)
        curve = Curve.fit(coordinates, embeddings[spanning])
        return cls(
            sources.weighted_counts,
            nystrom,
            embeddings,
            manifolds,
            spanning,
            curve,
            average,
            densities,
        )

    def locate_batches(self, layout: RaggedLayout, X: FloatArray) -> InterpolationWeights:
        """Return each batch's weights, averaged over its posterior position on the curve."""
        n_batches = len(layout.sizes)
        embeddings = self.nystrom.embed(X, layout.repeat(np.arange(n_batches)), n_batches)
        weights = self.curve.compute_posterior(embeddings, layout.sizes) @ self.curve.weights
        neighbours = np.argsort(-np.abs(weights), axis=1)[:, : OPTIONS.n_interpolated_sources]
        weights = np.take_along_axis(weights, neighbours, axis=1)
        remainder = 1 - weights.sum(axis=1, keepdims=True)
        return InterpolationWeights(
            self.spanning[neighbours], weights + remainder / neighbours.shape[1]
        )

    def compute_scores(
        self, layout: RaggedLayout, X: FloatArray, chart: InterpolationWeights
    ) -> FloatArray:
        """Return the interpolated log p(x | class), of shape (n_rows, n_classes)."""
        scores = np.zeros((len(X), self.counts.shape[1]))
        for source in np.unique(chart.sources).tolist():
            weights = layout.repeat(np.sum(chart.weights, axis=1, where=chart.sources == source))
            rows = np.flatnonzero(weights)
            log_density = self.by_source[source].evaluate(make_block(X[rows]))[0]
            scores[rows] += weights[rows, None] * log_density
        return scores

    def interpolate_mechanism(self, chart: InterpolationWeights) -> GaussianMechanism:
        """Return the model of some new domains, each around the centre of its chart."""
        coef, covariance = map(
            np.array, zip(*map(self._interpolate_density, *chart, strict=True), strict=True)
        )
        centres = replace(self.average.density, coef=coef, covariance=covariance)
        return GaussianMechanism(centres, self.average.prior)

    def _interpolate_density(
        self, sources: IntArray, weights: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the classes' means and covariances. Negative weights would make these invalid."""
        counts = self.counts[sources]
        weights = weights.clip(0)[:, None] * (counts / (counts + OPTIONS.half_weight_rows) + 1e-3)
        weights /= weights.sum(axis=0)
        neighbours = [self.by_source[source] for source in sources]
        return (
            np.einsum("dc,dcij->cij", weights, [density.coef for density in neighbours]),
            np.einsum("dc,dcij->cij", weights, [density.covariance for density in neighbours]),
        )


def make_block(X: FloatArray) -> Block:
    """Return the rows as the values of a mechanism whose only parent is the label."""
    return Block(X, np.ones((len(X), 1)))


def _find_largest(sizes: IntArray) -> IntArray:
    """Return the sorted indices of up to `max_sources` of the largest sizes, none of them zero."""
    order = np.argsort(-sizes, kind="stable")[: OPTIONS.max_sources]
    return np.sort(order[sizes[order] > 0])
