"""A-optimal designs: the rows whose targets explain most of a Gaussian process's variance."""

from dataclasses import dataclass

import numpy as np

from skda._numerics.gaussian import compute_inverse_cholesky
from skda._numerics.kernels import compute_gaussian_kernel
from skda._utils.typing import FloatArray, IntArray


@dataclass(frozen=True)
class DesignOptions:
    """The process has a Gaussian kernel of unit variance."""

    kernel_width: float = 0.7
    noise_variance: float = 0.5
    max_rows: int = 1000
    """The rows over which the variance is summed, and among which a design is chosen."""
    max_design_rows: int = 200
    """Later rows of a design are hardly better than random ones, and are not optimised."""
    n_draws: int = 49
    """The random subsets of `is_optimized_design`, whose level is 1 / (n_draws + 1)."""


OPTIONS = DesignOptions()


def select_design(X: FloatArray, weights: FloatArray, fixed: FloatArray, n_rows: int) -> IntArray:
    """Return distinct row indices, each of which most reduces the weighted posterior variance.

    The rows `fixed` are already observed. `X` should be in random order.
    """
    pool, weights = X[: OPTIONS.max_rows], weights[: OPTIONS.max_rows]
    explained = _whiten_kernel(fixed, compute_gaussian_kernel(fixed, pool, OPTIONS.kernel_width))
    covariance = compute_gaussian_kernel(pool, pool, OPTIONS.kernel_width) - explained.T @ explained
    selected: list[int] = []
    for _ in range(min(n_rows, OPTIONS.max_design_rows)):
        variances = covariance.diagonal() + OPTIONS.noise_variance
        gains = covariance**2 @ weights / variances
        gains[selected] = -1
        selected.append(best := int(gains.argmax()))
        covariance -= np.outer(covariance[best], covariance[best] / variances[best])
    return np.r_[selected, np.delete(np.arange(len(X)), selected)][:n_rows]


def is_optimized_design(X: FloatArray, weights: FloatArray, rows: FloatArray) -> bool:
    """Return whether `rows` explain more of the variance over `X` than random subsets of it do.

    This is a Monte Carlo test. No row counts as explaining itself, so it does not matter whether
    `X` includes `rows`.
    """
    rng = np.random.default_rng(0)
    pool = rng.permutation(len(X))[: OPTIONS.max_rows]
    X, weights = X[pool], weights[pool]
    if not 2 < len(rows) <= min(len(X) / 2, OPTIONS.max_design_rows):
        return False
    subsets = (X[rng.choice(len(X), len(rows), replace=False)] for _ in range(OPTIONS.n_draws))
    explained = _compute_mean_explained(rows, X, weights) - 1e-9
    return all(_compute_mean_explained(subset, X, weights) < explained for subset in subsets)


def _compute_mean_explained(rows: FloatArray, X: FloatArray, weights: FloatArray) -> float:
    """Return the mean variance that `rows` explain, over the rows of `X` that equal none."""
    kernel = compute_gaussian_kernel(rows, X, OPTIONS.kernel_width)
    is_other = kernel.max(axis=0) < 1 - 1e-6
    variances = np.sum(_whiten_kernel(rows, kernel[:, is_other]) ** 2, axis=0)
    return float(variances @ weights[is_other] / (weights @ is_other + 1e-12))


def _whiten_kernel(rows: FloatArray, kernel: FloatArray) -> FloatArray:
    """Return F, such that observing `rows` reduces the covariance of `kernel`'s columns by FᵀF."""
    if not len(rows):
        return kernel
    covariance = compute_gaussian_kernel(rows, rows, OPTIONS.kernel_width)
    whitener = compute_inverse_cholesky(covariance + OPTIONS.noise_variance * np.eye(len(rows)))
    return whitener @ kernel
