"""A curve through the sources' kernel-PCA coordinates, and where on it a batch may lie.

The sources' shortest tour gives each a position. A Gaussian process in that position takes any
point on the curve back to a pre-image, which is a weighted sum of the sources' embeddings. Between
distant sources the process is uncertain, and accepts a batch that it matches roughly. Beside a
source it is certain, so a branch that merely resembles the batch is rejected.
"""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

from skda._numerics.ordering import find_short_tour
from skda._utils.typing import FloatArray, IntArray

STEPS = np.arange(4) / 4
"""The positions from each source on towards the next."""


@dataclass(frozen=True)
class CurveOptions:
    """The noise model of a batch's embedding."""

    error_dof: float = 10.0
    """The independent directions that an embedding's error counts for."""
    row_variance: float = 0.3
    """The variance of one row's features in those directions."""
    proportion_ridge: float = 0.05
    """Keeps the class proportions near equal along directions in which classes hardly differ."""


OPTIONS = CurveOptions()


class PeriodicProcess(NamedTuple):
    """A periodic Gaussian process with an unknown mean, seen with noise at some angles."""

    angles: FloatArray
    length: float
    noise: float

    def compute_kernel(self, positions: FloatArray) -> FloatArray:
        """Return the covariance of the signal at `positions` with that at the angles."""
        return np.exp((np.cos(positions[:, None] - self.angles) - 1) / self.length**2)

    def compute_covariance(self) -> FloatArray:
        """Return the covariance of the observations."""
        return self.compute_kernel(self.angles) + self.noise * np.eye(len(self.angles))

    def fit_scale(self, values: FloatArray) -> tuple[float, float]:
        """Return the variance that suits `values`, which have a row per angle, and its deviance."""
        n = len(values)
        centring = np.eye(n) - 1 / n
        covariance = centring @ self.compute_covariance() @ centring + 1 / n
        deviations = centring @ values
        scale = np.sum(deviations * np.linalg.solve(covariance, deviations)) / max(n - 1, 1) + 1e-12
        return scale, (n - 1) * np.log(scale) + np.linalg.slogdet(covariance)[1]

    def compute_kriging_weights(self, positions: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return each position's weights on the observations, and its predictive variance."""
        ones = np.ones((len(self.angles), 1))
        system = np.block([[self.compute_covariance(), ones], [ones.T, 0]])
        known = np.c_[self.compute_kernel(positions), np.ones(len(positions))]
        solved = np.linalg.solve(system, known.T).T
        return solved[:, :-1], 1 + self.noise - np.sum(solved * known, axis=1)


@dataclass(frozen=True)
class Curve:
    """Positions along a closed curve. An open one is closed by a long stretch without sources."""

    weights: FloatArray
    """Shape (n_positions, n_sources). Each row interpolates the sources, and sums to one."""
    variances: FloatArray
    """The expected squared distance of a domain's embedding from each position's pre-image."""
    inverses: FloatArray
    """Of each position's inner products of the classes' pre-images, with the ridge added."""
    ridge: float
    embeddings: FloatArray
    """Shape (n_sources, n_classes, n_landmarks)."""

    @classmethod
    def fit(cls, coordinates: FloatArray, embeddings: FloatArray) -> Self:
        """`coordinates` has one row for each source in `embeddings`."""
        distances = cdist(coordinates, coordinates) + 1e-9
        order = find_short_tour(distances)
        edges = distances[order, np.roll(order, -1)][:, None]
        positions = (np.cumsum(edges, axis=0) + edges * (STEPS - 1)) * 2 * np.pi / edges.sum()
        angles = positions[np.argsort(order), 0]
        # The likelihood needs only the inner products, which this square factor keeps.
        values = np.linalg.qr(embeddings.reshape(len(order), -1).T)[1].T
        grid = product(np.geomspace(0.1, 1.6, 9), np.geomspace(0.01, 10, 7))
        processes = (PeriodicProcess(angles, length, noise) for length, noise in grid)
        process = min(processes, key=lambda candidate: candidate.fit_scale(values)[1])
        weights, variances = process.compute_kriging_weights(positions.ravel())
        images = (np.tensordot(row, embeddings, axes=1) for row in weights)
        grams = np.array([image @ image.T for image in images])
        n_classes = grams.shape[1]
        ridge = (
            OPTIONS.proportion_ridge * (np.trace(grams.mean(axis=0)) / n_classes - grams.mean())
            + 1e-9
        )
        inverses = np.linalg.inv(grams + ridge * np.eye(n_classes))
        scale = process.fit_scale(embeddings.mean(axis=1))[0]
        return cls(weights, scale * variances, inverses, ridge, embeddings)

    def compute_posterior(self, embeddings: FloatArray, n_rows: IntArray) -> FloatArray:
        """Return each batch's probability of each position, under any class proportions.

        The error of Eq. 11 is the least of γ' G γ − 2 γ' s + ‖e‖² over all γ that sum to one,
        where G has the classes' inner products with each other, and s those with the embedding e.
        """
        products = np.tensordot(self.weights, self.embeddings @ embeddings.T, axes=1)
        free = self.inverses @ products
        constraint = (1 - free.sum(axis=1)) ** 2 / self.inverses.sum(axis=(1, 2))[:, None]
        errors = np.sum(embeddings**2, axis=1) - np.sum(products * free, axis=1) + constraint
        errors -= self.ridge / products.shape[1]
        variances = self.variances[:, None] + OPTIONS.row_variance / n_rows
        return softmax(-OPTIONS.error_dof / 2 * (errors / variances + np.log(variances)).T, axis=1)
