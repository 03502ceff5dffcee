"""The values that are excluded from a domain's moments, and the moments of the others."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skda._data.sources import Sources
from skda._numerics.alignment import Moments
from skda._numerics.nan_statistics import fill_nan_with_zero
from skda._numerics.sampling import group_rows
from skda._utils.blocks import split_row_blocks
from skda._utils.typing import FloatArray
from skda.preprocessing._options import OPTIONS


@dataclass(frozen=True)
class OutlierRule:
    """A value is an outlier if it is further from a domain's bulk than all the classes extend.

    The bulk is the range between two quantiles. Fences from the bulk alone would exclude a rare,
    distant class, or the tail of a skewed column.
    """

    span: FloatArray
    """The range that the classes cover in a source, without each class's extreme values."""
    bulk_range: FloatArray
    """That of the sources. A domain with a wider bulk gets proportionally wider fences."""

    @classmethod
    def fit(cls, sources: Sources) -> Self:
        """Fit on sources that hold only the measurement columns."""
        X = sources.X.copy()
        for rows in filter(len, group_rows(sources.domain)):
            X[rows] -= _compute_tail_values(X[rows], 0.25).mean(axis=0)
        classes = filter(len, group_rows(sources.y))
        tails = np.vstack(
            [_compute_tail_values(X[r], OPTIONS.class_tail_fraction) for r in classes]
        )
        low, high = _compute_tail_values(X, OPTIONS.bulk_tail_fraction)
        return cls(np.fmax.reduce(tails) - np.fmin.reduce(tails), high - low)

    def compute_fences(self, X: FloatArray, factor: FloatArray | float = 1.0) -> FloatArray:
        """Return one domain's lower and upper fences. `factor` converts to the sources' units."""
        low, high = _compute_tail_values(X, OPTIONS.bulk_tail_fraction)
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = np.maximum(factor * (high - low) / self.bulk_range, 1)
            # The scale of a mostly constant column does not show in its bulk.
            ratio = np.where(high > low, ratio, OPTIONS.max_hidden_scale)
            width = OPTIONS.fence_factor * ratio * self.span / factor
        return np.where(width > 0, [high - width, low + width], [[-np.inf], [np.inf]])


def mask_outliers(X: FloatArray, fences: FloatArray) -> FloatArray:
    """Return `X` with NaN beyond the fences."""
    return np.where((fences[0] > X) | (fences[1] < X), np.nan, X)


def compute_trimmed_moments(X: FloatArray, fences: FloatArray) -> Moments:
    """Return ``Moments.from_rows(mask_outliers(X, fences))``, in one pass over the rows."""
    # Sums about one of the values avoid cancellation.
    origin = fill_nan_with_zero(X[np.isnan(X).argmin(axis=0), np.arange(X.shape[1])]).clip(*fences)
    size, total, squares = np.zeros((3, len(origin)))
    for rows in split_row_blocks(*X.shape):
        block, is_inlier = X[rows] - origin, (X[rows] >= fences[0]) & (X[rows] <= fences[1])
        block[~is_inlier] = 0
        size += np.count_nonzero(is_inlier, axis=0)
        total += block.sum(axis=0)
        squares += np.einsum("ij,ij->j", block, block)
    mean = total / np.maximum(size, 1)
    variance = (squares - total * mean) / np.maximum(size - 1, 1)
    return Moments(size, np.where(size > 0, origin + mean, 0), variance)


def _compute_tail_values(X: FloatArray, fraction: float) -> FloatArray:
    """Return each column's extremes without `fraction` of its values, rounded up, at each end."""
    size = np.sum(~np.isnan(X), axis=0)
    tail = np.minimum(np.ceil(fraction * size).astype(int), size // 4)
    return np.take_along_axis(np.sort(X, axis=0), np.array([tail, size - 1 - tail]), axis=0)
