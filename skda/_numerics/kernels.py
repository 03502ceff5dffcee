"""The Gaussian kernel, its low-rank features, and kernel mean embeddings."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg
from scipy.spatial.distance import pdist

from skda._numerics.groups import make_averaging_matrix
from skda._numerics.sampling import sample_by_content
from skda._utils.blocks import split_row_blocks
from skda._utils.typing import FloatArray, IntArray

CENTROID_ROWS = 3
"""A landmark is the mean of this many neighbours, so that a saved model holds no row."""


def compute_median_width(X: FloatArray) -> float:
    """Return the median distance between distinct rows, or 1 if all rows are equal.

    It is taken over a bounded sample, which does not depend on the order of the rows.
    """
    distances = pdist(X[sample_by_content(X, 300)])
    distances = distances[distances > 1e-9 * distances.max(initial=0)]
    return float(np.median(distances)) if len(distances) else 1.0


def compute_squared_distances(X: FloatArray, Y: FloatArray, factor: float = 1.0) -> FloatArray:
    """Return `factor` ‖x − y‖², of shape (len(X), len(Y)). The rows should be about centred."""
    squares = _expand_rows(X) @ _expand_centers(Y)
    squares.clip(0, np.inf, out=squares)  # rounding may cross zero
    return np.multiply(squares, factor, out=squares)


def compute_gaussian_kernel(X: FloatArray, Y: FloatArray, width: float) -> FloatArray:
    """Return exp(−‖x − y‖² / 2 width²), of shape (len(X), len(Y))."""
    return _apply_gaussian_kernel(X, _expand_centers(Y, -0.5 / width**2))


def _apply_gaussian_kernel(X: FloatArray, centers: FloatArray) -> FloatArray:
    exponents = _expand_rows(X) @ centers
    # Rounding raises the kernel by 1e-11 at most, unless a narrow width magnifies it.
    if centers[-1].min(initial=0) < -1e4:
        exponents.clip(-np.inf, 0, out=exponents)
    return np.exp(exponents, out=exponents)


def _expand_rows(X: FloatArray) -> FloatArray:
    """Return the left factor of ‖x‖² + ‖y‖² − 2 x·y. One product saves passes over the result."""
    norms = np.einsum("ij,ij->i", X, X)[:, None]
    return np.concatenate([X, norms, np.ones_like(norms)], axis=1)


def _expand_centers(Y: FloatArray, factor: float = 1.0) -> FloatArray:
    """Return `factor` times the right factor, whose last row has the squared norms."""
    norms = np.einsum("ij,ij->i", Y, Y)[:, None]
    return factor * np.concatenate([-2 * Y, np.ones_like(norms), norms], axis=1).T


def draw_centroids(X: FloatArray, n_groups: int, size: int, rng: np.random.Generator) -> FloatArray:
    """Return the means of up to `n_groups` disjoint groups of `size` neighbouring rows.

    Each group starts from a random row, and takes the nearest ones that are still free.
    """
    size = min(size, len(X))
    n_groups = min(n_groups, len(X) // size)
    pool = X[rng.choice(len(X), min(n_groups * (2 * size - 1), len(X)), replace=False)]
    sums, others = pool[:n_groups].copy(), pool[n_groups:]
    distances, taken = compute_squared_distances(sums, others), np.zeros(len(others))
    for group in np.repeat(np.arange(n_groups), size - 1):
        nearest = (distances[group] + taken).argmin()
        sums[group] += others[nearest]
        taken[nearest] = np.inf
    return sums / size


@dataclass(frozen=True)
class Nystrom:
    """Features whose inner products approximate the Gaussian kernel, and match it at landmarks.

    The features come from a Cholesky factor. Unlike eigenvectors, it has no arbitrary signs, so
    rounding in the input changes them by rounding only.
    """

    landmarks: FloatArray
    width: float
    projection: FloatArray
    """Turns kernel values at the landmarks into features."""

    @classmethod
    def fit(
        cls,
        X: FloatArray,
        n_landmarks: int,
        rng: np.random.Generator,
        width: float | None = None,
        centroid_rows: int = CENTROID_ROWS,
    ) -> Self:
        """Draw up to `n_landmarks` centroids as landmarks. The default width is the median one."""
        landmarks = draw_centroids(X, n_landmarks, centroid_rows, rng)
        width = compute_median_width(X) if width is None else width
        identity = np.eye(len(landmarks))
        # Repeated rows would make the kernel matrix singular.
        kernel = compute_gaussian_kernel(landmarks, landmarks, width) + 1e-6 * identity
        return cls(landmarks, width, linalg.solve_triangular(linalg.cholesky(kernel), identity))

    def transform(self, X: FloatArray) -> FloatArray:
        """Return the features, of shape (len(X), len(landmarks))."""
        return self.combine(X, self.projection)

    def combine(self, X: FloatArray, coef: FloatArray) -> FloatArray:
        """Return ``kernel(X) @ coef``, holding one block of the kernel at a time."""
        combined = np.empty((len(X), coef.shape[1]))
        for rows in split_row_blocks(len(X), len(coef)):
            combined[rows] = self.kernel(X[rows]) @ coef
        return combined

    def kernel(self, X: FloatArray) -> FloatArray:
        """Return the kernel between `X` and the landmarks."""
        return _apply_gaussian_kernel(X, self._centers)

    @cached_property
    def _centers(self) -> FloatArray:
        return _expand_centers(self.landmarks, -0.5 / self.width**2)

    def embed(self, X: FloatArray, codes: IntArray | None = None, n_groups: int = 1) -> FloatArray:
        """Return `compute_mean_embeddings` under `transform`, without projecting each row."""
        return compute_mean_embeddings(self.kernel, X, codes, n_groups) @ self.projection


def compute_mean_embeddings(
    features: Callable[[FloatArray], FloatArray],
    X: FloatArray,
    codes: IntArray | None = None,
    n_groups: int = 1,
) -> FloatArray:
    """Return the mean of ``features(X)`` within each group, holding one block of rows at a time.

    Parameters
    ----------
    features : callable
        Maps rows to an array of shape (n_rows, n_components).
    X : ndarray of shape (n_samples, n_features)
        The rows.
    codes : ndarray of shape (n_samples,), default=None
        Each row's group, from 0 to ``n_groups - 1``. By default all rows are in group 0.
    n_groups : int, default=1
        The number of groups.

    Returns
    -------
    embeddings : ndarray of shape (n_groups, n_components)
        A group without rows gets zeros.
    """
    codes = np.zeros(len(X), dtype=int) if codes is None else codes
    averaging = make_averaging_matrix(codes, n_groups)
    chunks = split_row_blocks(len(X), features(X[:1]).shape[1])
    return np.asarray(sum(averaging[:, rows] @ features(X[rows]) for rows in chunks))
