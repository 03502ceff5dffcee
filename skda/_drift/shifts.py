"""How far a domain's columns lie from the sources', and how far the sources lie from each other."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skda._data.columns import Columns
from skda._data.sources import Sources
from skda._numerics.groups import compute_group_means
from skda._utils.typing import FloatArray, IntArray


@dataclass(frozen=True)
class FeatureShifts:
    """Standardised mean differences from the average source, in deviations within a source."""

    columns: Columns
    used: IntArray | slice
    mean: FloatArray
    deviation: FloatArray
    greatest: FloatArray
    """For each feature, the size of the greatest shift of one source from the others."""
    distances: FloatArray
    """Each source's `distance` from the others."""

    @classmethod
    def fit(cls, sources: Sources, used: IntArray | slice) -> Self:
        """`used` are the encoded columns that count towards a distance."""
        X, domain, n_domains = sources.X, sources.domain, sources.n_domains
        means, counts = _compute_observed_means(X, domain, n_domains)
        n_seen = np.count_nonzero(counts, axis=0)
        mean = means.sum(axis=0) / n_seen.clip(1)
        degrees_of_freedom = (counts.sum(axis=0) - n_seen).clip(1)
        scatter = np.nansum((X - means[domain]) ** 2, axis=0)
        # The lower bound keeps a few rows of a rare category from counting as a large shift.
        deviation = np.sqrt(scatter / degrees_of_freedom).clip(0.2)
        shifts = (counts > 0) * (means - mean) / deviation * n_seen / (n_seen - 1).clip(1)
        greatest = _aggregate_by_feature(np.abs(shifts).max(axis=0), sources.columns)
        distances = _compute_distance(shifts[:, used], counts[:, used])
        return cls(sources.columns, used, mean, deviation, greatest, distances)

    def compute_shifts(self, X: FloatArray) -> tuple[FloatArray, float]:
        """Return each feature's shift, which is NaN if it has no value, and their `distance`."""
        (means,), (counts,) = _compute_observed_means(X, np.zeros(len(X), dtype=int), 1)
        shifts = (counts > 0) * (means - self.mean) / self.deviation
        distance = _compute_distance(shifts[self.used], counts[self.used])
        return _aggregate_by_feature(np.where(counts, shifts, np.nan), self.columns), float(
            distance
        )


def _compute_observed_means(
    X: FloatArray, codes: IntArray, n_groups: int
) -> tuple[FloatArray, FloatArray]:
    """Return each group's means ignoring NaN, and the number of values in each."""
    fractions = compute_group_means(1.0 - np.isnan(X), codes, n_groups)
    means = compute_group_means(np.nan_to_num(X), codes, n_groups) / fractions.clip(1e-12)
    return means, fractions * np.bincount(codes)[:, None]


def _aggregate_by_feature(shifts: FloatArray, columns: Columns) -> FloatArray:
    """Return a number's own shift, and for any other feature the size of its columns' greatest."""
    first = columns.feature.searchsorted(np.arange(len(columns.names)))
    is_number = columns.plain[columns.variable[first]]
    return np.where(is_number, shifts[first], np.maximum.reduceat(np.abs(shifts), first))


def _compute_distance(shifts: FloatArray, counts: FloatArray) -> FloatArray:
    """Return the root mean square of the shifts, each reduced by two standard errors."""
    excess = np.maximum(np.abs(shifts) - 2 / np.sqrt(counts.clip(1)), 0)
    return np.sqrt(np.mean(excess**2, axis=-1))
