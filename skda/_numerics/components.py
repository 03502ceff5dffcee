"""Dimensionality reduction for Gaussian densities."""

import numpy as np
from scipy import linalg
from sklearn.utils.extmath import randomized_svd

from skda._utils.typing import BoolArray, FloatArray

DISCRETE_VARIANCE = 0.03
"""The least noise variance of a two-valued column, which may be constant within a class."""


def reduce_columns(
    X: FloatArray, discrete: BoolArray, max_axes: int
) -> tuple[FloatArray, FloatArray]:
    """Return the axes to model `X` on, and the least noise variance along each.

    They are its own columns or, beyond `max_axes` of those, principal components.
    """
    axes = compute_principal_axes(X, max_axes) if X.shape[1] > max_axes else np.eye(X.shape[1])
    return axes, 1e-3 + DISCRETE_VARIANCE * discrete @ axes**2


def compute_principal_axes(X: FloatArray, n_axes: int) -> FloatArray:
    """Return up to `n_axes` leading right singular vectors of `X`, as columns."""
    n_columns = X.shape[1]
    n_axes = min(n_axes, *X.shape)
    if n_columns > 300:
        return randomized_svd(X, n_axes, n_iter=3, random_state=0)[2].T
    return linalg.eigh(X.T @ X, subset_by_index=(n_columns - n_axes, n_columns - 1))[1][:, ::-1]
