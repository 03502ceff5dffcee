"""The θ of each changing column that all classes share: a shift and a log scale."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from skda._numerics.groups import count_cells
from skda._numerics.sampling import group_rows
from skda._utils.typing import BoolArray, FloatArray, IntArray

MIN_VARIANCE = 0.02
"""Added to variances, so that a column that is constant in one domain is not amplified."""
DEFAULT_VARIANCE = np.array([[0.1], [0.02]])
"""The prior variances of the shift and of the log scale, with a single source."""


class Moments(NamedTuple):
    """Each column's number of observed values, their mean and their variance."""

    size: FloatArray
    mean: FloatArray
    variance: FloatArray

    @classmethod
    def from_rows(cls, X: FloatArray) -> Self:
        size = np.sum(~np.isnan(X), axis=0).astype(float)
        mean = np.nansum(X, axis=0) / np.maximum(size, 1)
        return cls(size, mean, np.nansum((X - mean) ** 2, axis=0) / np.maximum(size - 1, 1))


class Shift(NamedTuple):
    """One domain's columns are the aligned ones, scaled about `centre` and then shifted."""

    centre: FloatArray
    shift: FloatArray
    log_scale: FloatArray

    def align_rows(self, X: FloatArray) -> FloatArray:
        """Return the rows with the shift and the scale removed."""
        return self.centre + (X - self.centre - self.shift) * np.exp(-self.log_scale)


@dataclass(frozen=True)
class Alignment:
    """The classes' moments in an average domain, and the prior variance of a domain's `Shift`."""

    means: FloatArray
    variances: FloatArray
    prior_variance: FloatArray
    """Shape (2, n_columns). It is zero for a column that has no θ."""

    def infer_shift(self, moments: Moments, proportions: FloatArray) -> Shift:
        """Return the posterior mean of a domain's shift, given its class proportions."""
        centre, measured, noise = _measure_shift(self.means, self.variances, moments, proportions)
        return Shift(centre, *(measured * self.prior_variance / (self.prior_variance + noise)))


def fit_alignment(
    X: FloatArray, y: IntArray, domain: IntArray, changing: BoolArray
) -> tuple[Alignment, list[Shift], FloatArray]:
    """Return the alignment of the `changing` columns, each domain's shift, and the aligned rows.

    The classes' moments and the shifts depend on each other, so they are estimated in turn.
    """
    domains, classes, (counts, _) = group_rows(domain), group_rows(y), count_cells(y, domain)
    observed = [
        (Moments.from_rows(X[rows]), class_counts / len(rows))
        for rows, class_counts in zip(domains, counts, strict=True)
    ]
    aligned = X.copy()
    for _ in range(3):
        _, means, variances = np.stack([Moments.from_rows(aligned[r]) for r in classes], axis=1)
        measurements = [_measure_shift(means, variances, *pair)[1:] for pair in observed]
        measured, noise = np.stack(measurements, axis=1)
        alignment = Alignment(means, variances, _estimate_prior_variance(measured, noise, changing))
        shifts = [alignment.infer_shift(*pair) for pair in observed]
        for rows, shift in zip(domains, shifts, strict=True):
            aligned[rows] = shift.align_rows(X[rows])
    return alignment, shifts, aligned


def _measure_shift(
    means: FloatArray, variances: FloatArray, moments: Moments, proportions: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the mean that `proportions` imply, the deviation from it, and its sampling variance.

    Measuring against the class proportions keeps label shift from being taken for a column shift.
    """
    centre = proportions @ means
    variance = proportions @ (variances + (means - centre) ** 2) + MIN_VARIANCE
    measured = [moments.mean - centre, np.log((moments.variance + MIN_VARIANCE) / variance) / 2]
    noise = [variance / np.maximum(moments.size, 1e-12), 1 / np.maximum(moments.size - 1, 1e-12)]
    return centre, np.array(measured), np.array(noise)


def _estimate_prior_variance(
    measured: FloatArray, noise: FloatArray, changing: BoolArray
) -> FloatArray:
    """Return the variance of θ net of sampling noise, averaged with its mean over the columns."""
    n_domains = len(measured)
    if n_domains == 1 or not changing.any():
        return DEFAULT_VARIANCE * changing
    excess = measured**2 * n_domains / (n_domains - 1) - noise
    variance = np.average(excess, axis=0, weights=1 / (noise + 0.05) ** 2).clip(0)
    return (variance + variance[:, changing].mean(axis=1, keepdims=True)) / 2 * changing
