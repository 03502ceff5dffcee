"""Each class's covariance in each source, shrunk as far as the sources turn out to be alike."""

from collections.abc import Sequence

import numpy as np

from skda._numerics.gaussian import compute_inverse_cholesky
from skda._numerics.mechanism_estimation import shrink_covariance
from skda._utils.typing import FloatArray

SHRINKAGE_FRACTION = 0.25
"""The fraction of one source's optimal shrinkage applied, since a chart averages several."""


def estimate_cell_covariances(
    cells: Sequence[Sequence[FloatArray]], common: FloatArray, min_variance: FloatArray
) -> list[FloatArray]:
    """Return the classes' covariances in each source.

    `cells[source][label]` holds rows, and `common` has each class's covariance over all sources.
    Under a Wishart prior worth ν rows, k whitened columns have covariances that lie k² / ν from the
    identity, in squared distance. So that distance gives ν.
    """
    noise = [list(map(compute_contrasts, source)) for source in cells]
    whiteners = compute_inverse_cholesky(common).swapaxes(1, 2)
    white = [
        rows @ matrix for parts in noise for rows, matrix in zip(parts, whiteners, strict=True)
    ]
    prior_size = (
        SHRINKAGE_FRACTION
        * common.shape[1] ** 2
        / max(estimate_distance_from_identity(white), 1e-3)
    )
    sizes = np.array([list(map(len, parts)) for parts in noise])
    scatters = np.array([[rows.T @ rows for rows in parts] for parts in noise])
    scatters += sizes[..., None, None] * np.diag(min_variance)
    return [
        shrink_covariance(*parts, common, prior_size) for parts in zip(scatters, sizes, strict=True)
    ]


def compute_contrasts(rows: FloatArray) -> FloatArray:
    """Return one row fewer, uncorrelated and of mean zero, by Householder's reflection."""
    root = np.sqrt(max(len(rows), 1))
    return rows[1:] - (rows.sum(axis=0) / root + rows[:1]) / (root + 1)


def estimate_distance_from_identity(samples: Sequence[FloatArray]) -> float:
    """Estimate the mean ‖Σ − I‖² over samples of mean zero, free of their sampling noise.

    It is the mean of ⟨xx' − I, yy' − I⟩ over all pairs of distinct rows within a sample.
    """
    total, n_pairs = 0.0, 0
    for rows in samples:
        (n, k), squares = rows.shape, np.sum(rows**2, axis=1)
        products = np.sum((rows.T @ rows) ** 2) - squares @ squares
        total += products + (n - 1) * (n * k - 2 * squares.sum())
        n_pairs += n * (n - 1)
    return total / max(n_pairs, 1)
