"""Counts and means within groups of rows."""

import numpy as np
from scipy import sparse

from skda._utils.typing import FloatArray, IntArray


def compute_group_means(X: FloatArray, codes: IntArray, n_groups: int) -> FloatArray:
    """Return each group's mean row, which is zero for a group without rows."""
    return make_averaging_matrix(codes, n_groups) @ X


def make_averaging_matrix(codes: IntArray, n_groups: int) -> sparse.csc_array:
    """Return the matrix of shape (n_groups, n_rows) that maps rows to their groups' means."""
    weights, n_rows = 1 / np.bincount(codes)[codes], len(codes)
    return sparse.csc_array((weights, codes, np.arange(n_rows + 1)), shape=(n_groups, n_rows))


def count_cells(y: IntArray, domain: IntArray) -> tuple[IntArray, IntArray]:
    """Return the row counts of shape (n_domains, n_classes), and each row's flat index in them."""
    n_domains, n_classes = domain.max() + 1, y.max() + 1
    cell = domain * n_classes + y
    return np.bincount(cell, minlength=n_domains * n_classes).reshape(n_domains, -1), cell
