"""Imputation of missing values, by their conditional mean or by several draws."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from skda._drift.options import OPTIONS
from skda._numerics.components import compute_principal_axes
from skda._numerics.nan_statistics import compute_quantiles, fill_nan_with_zero
from skda._utils.typing import FloatArray, IntArray


@dataclass(frozen=True)
class Imputer:
    """Probabilistic PCA of encoded rows. Its precision matrix is (I − F Fᵀ) / noise."""

    mean: FloatArray
    factors: FloatArray
    """F, of shape (n_columns, n_factors)."""
    noise: float
    quantiles: FloatArray | None = None
    """Each column's values at the centres of equal bins of probability. Version 0.2 stored none."""

    @classmethod
    def fit(cls, X: FloatArray) -> Self:
        centred = fill_nan_with_zero(X)
        mean = centred.mean(axis=0)
        centred -= mean
        axes = compute_principal_axes(centred, OPTIONS.max_factors)
        variances = np.mean((centred @ axes) ** 2, axis=0)
        total = np.einsum("ij,ij->", centred, centred) / len(X)
        residual_variance = (total - variances.sum()) / max(len(axes) - len(variances), 1)
        noise = max(residual_variance, OPTIONS.min_noise_variance)
        quantiles = compute_quantiles(X, _make_bin_centres(OPTIONS.n_imputation_quantiles))
        factors = axes * np.sqrt(1 - noise / variances.clip(noise))
        return cls(mean, factors, noise, fill_nan_with_zero(quantiles))

    def impute(self, X: FloatArray) -> FloatArray:
        """Return `X` with each NaN at its conditional mean.

        Conjugate gradients solve each row independently, and exactly up to 10 missing values.
        """
        is_missing = np.isnan(X)
        if not is_missing.any():
            return X
        rows, columns = (
            np.flatnonzero(is_missing.any(axis=1)),
            np.flatnonzero(is_missing.any(axis=0)),
        )
        cells, factors = np.ix_(rows, columns), self.factors[columns]
        mask = is_missing[cells]
        residual = mask * (fill_nan_with_zero(X[rows] - self.mean) @ self.factors @ factors.T)
        solution, direction = np.zeros_like(residual), residual.copy()
        size = _dot_rows(residual, residual)
        for _ in range(min(mask.sum(axis=1).max(), 10)):
            product = mask * (direction - direction @ factors @ factors.T)
            step = size / (_dot_rows(direction, product) + 1e-30)
            solution += step * direction
            residual -= step * product
            size, previous_size = _dot_rows(residual, residual), size
            direction = residual + size / (previous_size + 1e-30) * direction
        filled = X.copy()
        filled[cells] = np.where(mask, self.mean[columns] + solution, X[cells])
        return filled

    def draw_imputations(self, X: FloatArray, columns: IntArray) -> FloatArray:
        """Return a copy of the imputed rows `X` per draw of `columns`, on a new first axis.

        A conditional mean is typical of the class in which a column varies least, and is no valid
        count or indicator. A Gaussian copula gives the draws the sources' distribution instead.
        They are a Latin hypercube that all rows share, so a row's draws depend on it alone. Its
        ranks follow the columns' correlation, since independent draws favour the widest class.
        """
        if self.quantiles is None or not len(columns):
            return X[None]
        deviations = np.sqrt(self.compute_conditional_variances(columns))
        scales = np.sqrt(self.marginal_variances[columns])
        ranks = self.sample_noise(OPTIONS.n_imputations, columns).argsort(axis=0).argsort(axis=0)
        z_scores = ndtri(_make_bin_centres(OPTIONS.n_imputations))[ranks[:, None]]
        n_bins, centred = len(self.quantiles), X[:, columns] - self.mean[columns]
        bins = (n_bins * ndtr((centred + deviations * z_scores) / scales)).astype(int)
        completed = X[None].repeat(len(z_scores), axis=0)
        completed[..., columns] = self.quantiles[bins.clip(max=n_bins - 1), columns]
        return completed

    def sample_noise(self, n_rows: int, columns: IntArray) -> FloatArray:
        """Return stratified draws of `columns` about their conditional means, given the others."""
        factors, rng = self.factors[columns], np.random.default_rng(0)
        values, vectors = np.linalg.eigh(factors.T @ factors)
        loadings = factors @ vectors / np.sqrt(1 - values)
        strata = ndtri(_make_bin_centres(n_rows))[:, None]
        shared, specific = (rng.permuted(strata.repeat(n, 1), axis=0) for n in loadings.T.shape)
        return np.sqrt(self.noise) * (shared @ loadings.T + specific)

    @cached_property
    def marginal_variances(self) -> FloatArray:
        """The variance of each column, given no other."""
        return self.compute_conditional_variances(np.arange(len(self.mean)))

    def compute_conditional_variances(self, columns: IntArray) -> FloatArray:
        """Return the variance of each of some columns, given all the other columns."""
        factors = self.factors[columns]
        core = np.linalg.inv(np.eye(factors.shape[1]) - factors.T @ factors)
        return self.noise * (1 + np.sum(factors @ core * factors, axis=1))


def _make_bin_centres(n_bins: int) -> FloatArray:
    return (np.arange(n_bins) + 0.5) / n_bins


def _dot_rows(a: FloatArray, b: FloatArray) -> FloatArray:
    return np.einsum("ij,ij->i", a, b)[:, None]
