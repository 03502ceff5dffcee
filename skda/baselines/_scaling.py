"""The baselines' encoder, which preserves the geometry of columns that share a unit."""

import numpy as np

from skda._data.encoding import Labels, TableEncoder
from skda._utils.typing import FloatArray, Table
from skda.baselines._options import OPTIONS


class CommonScaleEncoder(TableEncoder):
    """A `TableEncoder` that gives numeric columns one common scale if they appear to share a unit.

    Standardising each signal strength or pixel separately amplifies the nearly constant columns,
    which then dominate a kernel's distances.
    """

    def fit_pack(self, X: Table, labels: Labels | None = None) -> FloatArray:
        packed = super().fit_pack(X, labels)
        indices = np.flatnonzero(self.columns.plain[self.numeric])
        if labels is None or len(indices) < OPTIONS.min_common_scale_columns:
            return packed
        variables = self.numeric[indices]
        values = self.scaling.take(indices).inverse_transform(packed[:, variables])
        mean = np.nansum(values, axis=0) / np.maximum(np.sum(~np.isnan(values), axis=0), 1)
        centred = np.nan_to_num(values - mean)
        if not has_common_unit(centred, labels.residuals):
            return packed
        # The map is linear up to about 10 standard deviations, and compresses outliers beyond.
        self.scaling.centre[indices], self.scaling.spread[indices] = mean, 10 * centred.std()
        self.scaling.mean[indices], self.scaling.scale[indices] = 0, 0.1
        packed[:, variables] = self.scaling.take(indices).transform(values)
        return packed


def has_common_unit(X: FloatArray, targets: FloatArray) -> bool:
    """Return whether the centred columns of `X` can share one scale.

    No small subset of columns may dominate the variance, and the columns of low variance must not
    be the ones that explain `targets`.
    """
    variance = np.mean((X / (np.abs(X).max() or 1)) ** 2, axis=0)
    X, variance = X[:, variance > 0], variance[variance > 0]
    if len(variance) < OPTIONS.min_common_scale_columns:
        return False
    effective_fraction = variance.mean() ** 2 / np.mean(variance**2)
    relevance = np.sum((targets.T @ (X / np.linalg.norm(X, axis=0))) ** 2, axis=0)
    return bool(
        effective_fraction >= OPTIONS.min_effective_fraction
        and np.average(relevance, weights=variance) >= relevance.mean()
    )
