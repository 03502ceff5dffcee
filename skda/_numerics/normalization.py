"""Removing each domain's own location and scale from its rows."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from skda._numerics.sampling import group_rows
from skda._utils.typing import FloatArray, IntArray

PRIOR_ROWS = 3
"""The pseudo-count of the sources' moments, which keeps a small batch from defining its own."""


class DomainMoments(NamedTuple):
    """The mean and the variance of each column in one domain."""

    mean: FloatArray
    variance: FloatArray


@dataclass(frozen=True)
class DomainNormalizer:
    """Centres each domain, and divides its columns by shrunken standard deviations."""

    shrinkage: float
    """The weight of the columns' mean variance: 0 gives z-scores, and 1 keeps the geometry."""
    source_moments: DomainMoments

    @classmethod
    def fit(cls, X: FloatArray, domain: IntArray, shrinkage: float) -> Self:
        moments = [(X[rows].mean(axis=0), X[rows].var(axis=0)) for rows in group_rows(domain)]
        weights = np.bincount(domain).astype(X.dtype)
        return cls(shrinkage, DomainMoments(*np.average(moments, axis=0, weights=weights)))

    def infer_moments(self, X: FloatArray) -> DomainMoments:
        """Return the moments of one domain's rows, shrunk towards those of an average source."""
        prior, mean, total = self.source_moments, X.mean(axis=0), len(X) + PRIOR_ROWS
        deviations = X - mean
        squares = np.einsum("ij,ij->j", deviations, deviations)
        return DomainMoments(
            mean + PRIOR_ROWS / total * (prior.mean - mean),
            (squares + PRIOR_ROWS * prior.variance) / (total - 1),
        )

    def normalize_rows(self, X: FloatArray, moments: DomainMoments) -> FloatArray:
        variance = moments.variance + self.shrinkage * (moments.variance.mean() - moments.variance)
        return (X - moments.mean) / np.sqrt(variance + 1e-12)

    def normalize_domains(self, X: FloatArray, domain: IntArray) -> FloatArray:
        """Return the rows of several domains, each normalised by its own moments."""
        normalized = np.empty_like(X)
        for rows in group_rows(domain):
            subset = X[rows]
            normalized[rows] = self.normalize_rows(subset, self.infer_moments(subset))
        return normalized
