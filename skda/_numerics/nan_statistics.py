"""Statistics of arrays with missing values. NumPy's are slow on small batches."""

import numpy as np
from numpy.typing import ArrayLike

from skda._utils.typing import FloatArray


def fill_nan_with_zero(X: FloatArray) -> FloatArray:
    """Return a copy with zero for each NaN."""
    return np.where(np.isnan(X), 0, X)


def compute_extremes(X: FloatArray) -> FloatArray:
    """Return a row of each column's least value, and one of its greatest."""
    return np.array([np.fmin.reduce(X), np.fmax.reduce(X)])


def compute_quantiles(X: FloatArray, levels: ArrayLike) -> FloatArray:
    """Return ``np.nanquantile(X, levels, axis=0)``, without its loop over the columns."""
    ordered, columns = np.sort(X, axis=0), np.arange(X.shape[1])
    positions = np.multiply.outer(np.asarray(levels), np.sum(~np.isnan(X), axis=0) - 1)
    below, above = (ordered[side(positions).astype(int), columns] for side in (np.floor, np.ceil))
    return below + positions % 1 * (above - below)
