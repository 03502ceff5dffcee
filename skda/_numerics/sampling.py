"""Grouping rows, and drawing bounded samples of them."""

from functools import lru_cache

import numpy as np

from skda._numerics.nan_statistics import fill_nan_with_zero
from skda._utils.blocks import split_row_blocks
from skda._utils.typing import FloatArray, IntArray


def group_rows(codes: IntArray) -> list[IntArray]:
    """Return the row indices of each code from 0 to ``codes.max()``."""
    narrow = codes.astype(np.min_scalar_type(codes.max(initial=0)))  # 16 bits sort in linear time
    return np.split(np.argsort(narrow, kind="stable"), np.cumsum(np.bincount(codes))[:-1])


def sample_by_content(
    X: FloatArray, size: int, columns: IntArray | slice = slice(None)
) -> IntArray:
    """Return the indices of up to `size` rows, chosen and ordered by these columns alone.

    Rows are sorted along a fixed direction and taken at even steps, so that shuffling `X`
    changes nothing and repeated rows keep their frequency.
    """
    order = np.argsort(compute_row_keys(X, columns), kind="stable")
    if len(X) <= size:
        return order
    return order[((np.arange(size) + 0.5) * len(X) / size).astype(int)]


def compute_row_keys(X: FloatArray, columns: IntArray | slice = slice(None)) -> FloatArray:
    """Return each row's projection on a fixed direction, which is equal for equal rows."""
    direction = _get_fixed_direction(X[:1, columns].size)
    blocks = (fill_nan_with_zero(X[rows, columns]) for rows in split_row_blocks(*X.shape))
    # Unlike a BLAS product, einsum rounds every row alike.
    return np.concatenate([np.einsum("ij,j->i", block, direction) for block in blocks])


@lru_cache(8)
def _get_fixed_direction(n_columns: int) -> FloatArray:
    return np.random.default_rng(0).normal(size=n_columns)


def sample_strata(strata: IntArray, size: int, rng: np.random.Generator) -> IntArray:
    """Return the sorted indices of about `size` rows, in proportion to the strata.

    Every stratum keeps at least one row.
    """
    if len(strata) <= size:
        return np.arange(len(strata))
    return sample_fractions(strata, np.full(strata.max() + 1, size / len(strata)), rng)


def sample_fractions(strata: IntArray, fractions: FloatArray, rng: np.random.Generator) -> IntArray:
    """Return the sorted indices of each stratum's fraction of its rows, rounded up."""
    sizes, keys = np.bincount(strata), rng.random(len(strata))
    requested = np.ceil(fractions[: len(sizes)] * sizes)
    # Each stratum's rows with the least keys are drawn. Only the likely ones are sorted:
    # where (√n + 4)² rows are expected, fewer than n occur less than once in 10¹⁰ times.
    rows = np.flatnonzero(keys < ((np.sqrt(requested) + 4) ** 2 / sizes.clip(1))[strata])
    rows, sizes = rows[np.lexsort((keys[rows], strata[rows]))], np.bincount(strata[rows])
    ends = np.cumsum(sizes) - sizes + requested[: len(sizes)]
    return np.sort(rows[np.arange(len(rows)) < ends.repeat(sizes)])


def compute_class_fractions(counts: IntArray, size: int) -> FloatArray:
    """Return the fraction of each class that a sample of about `size` rows keeps.

    Each class keeps at least ``size / (4 * n_classes)`` rows, or all if it has fewer.
    """
    return np.maximum(size / counts.sum(), size / (4 * len(counts) * counts.clip(1))).clip(max=1)
