"""Univariate dependence of each column on the label."""

import numpy as np
from scipy.special import fdtrc

from skda._numerics.groups import compute_group_means, count_cells
from skda._utils.typing import BoolArray, FloatArray, IntArray

FALSE_POSITIVE_COUNT = 0.2
"""The expected number of columns that `find_informative_columns` admits by chance."""


def compute_feature_relevance(X: FloatArray, y: IntArray, domain: IntArray) -> FloatArray:
    """Return a scale for each column that grows with the variance that `y` explains in a domain.

    Distances and principal components of the scaled columns follow the classes, not the noise.
    """
    counts, cell = count_cells(y, domain)
    if np.count_nonzero(counts) == len(counts):  # one class per domain
        counts, cell = count_cells(y, domain := 0 * domain)
    X = X - compute_group_means(X, domain, len(counts))[domain]
    total = np.einsum("ij,ij->j", X, X) + 1e-9
    between = counts.ravel() @ compute_group_means(X, cell, counts.size) ** 2
    chance = (np.count_nonzero(counts) - len(counts)) / len(X)
    explained = np.maximum(between / total - chance, 0)
    scale = (explained + 0.02 * explained.sum() / max(len(explained), 1) + 1e-9) ** 0.25
    return scale / np.sqrt(np.sum(scale**2) / max(len(scale), 1))


def find_informative_columns(X: FloatArray, y: IntArray) -> BoolArray:
    """Return the mask of the columns that pass an analysis of variance between the classes."""
    X, sizes = X - X.mean(axis=0), np.bincount(y, minlength=2)
    between = sizes @ compute_group_means(X, y, len(sizes)) ** 2
    within = np.maximum(np.einsum("ij,ij->j", X, X) - between, 1e-9)
    dof = len(sizes) - 1, max(len(X) - len(sizes), 1)
    return fdtrc(*dof, between / dof[0] * dof[1] / within) < FALSE_POSITIVE_COUNT / X.shape[1]


def find_spread_columns(X: FloatArray, y: IntArray) -> BoolArray:
    """Return a mask of the columns whose classes differ more in spread than in mean.

    The class explains more of the variance of their absolute residuals than of their own.
    """

    def split_variance(values: FloatArray) -> tuple[FloatArray, FloatArray]:
        residuals = values - compute_group_means(values, y, y.max() + 1)[y]
        return residuals, 1 - residuals.var(axis=0) / (values.var(axis=0) + 1e-12)

    residuals, explained = split_variance(X)
    return split_variance(np.abs(residuals))[1] > explained
