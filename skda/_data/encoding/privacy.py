"""Selection of the strings that a fitted model may hold.

A hash of a name can be tested against candidate names, with or without a stored salt. So a string
that may belong to one person is dropped, together with every statistic of its rows.
"""

from typing import Any

import numpy as np

from skda._data.encoding.labels import Labels, build_indicator_matrix
from skda._data.encoding.options import OPTIONS
from skda._utils.typing import BoolArray, IntArray


def select_categories(codes: IntArray, labels: Labels) -> BoolArray:
    """Return a mask of the categories that are frequent enough to store, given each row's code."""
    indicators = build_indicator_matrix(codes)
    counts, is_shared = _count_occurrences(indicators, labels)
    common_count = max(OPTIONS.common_fraction * len(codes), OPTIONS.min_shared_rows)
    min_rows = np.where(is_shared, OPTIONS.min_shared_rows, OPTIONS.min_unshared_rows)
    # An identifier has no common value, and the label is often constant within a person's rows.
    if counts.max() < common_count and _is_label_constant_within(indicators, codes, labels):
        min_rows = np.where(is_shared, OPTIONS.min_unshared_rows, np.inf)
    is_stored = counts >= np.minimum(min_rows, common_count)
    if is_stored.sum() > OPTIONS.max_categories and labels.has_grouped_folds:
        is_stored &= is_shared  # the others would have no out-of-fold score to learn from
    return is_stored


def select_tokens(indicators: Any, labels: Labels) -> BoolArray:
    """Return a mask of the columns of a row-by-token matrix that are frequent enough to store."""
    counts, is_shared = _count_occurrences(indicators.T, labels)
    min_unshared_rows = np.inf if labels.has_grouped_folds else OPTIONS.min_unshared_rows
    return counts >= np.where(is_shared, OPTIONS.min_shared_rows, min_unshared_rows)


def _count_occurrences(indicators: Any, labels: Labels) -> tuple[IntArray, BoolArray]:
    """Return each string's row count, and whether it occurs in several sources."""
    by_source = (indicators @ build_indicator_matrix(labels.domain).T).tocsr()
    return by_source.sum(axis=1), np.diff(by_source.indptr) > 1


def _is_label_constant_within(indicators: Any, codes: IntArray, labels: Labels) -> bool:
    """Return whether the categories leave almost none of the labels' variance unexplained."""
    targets, counts = labels.outcome.make_targets(labels.y), indicators.sum(axis=1)
    residuals = targets - (indicators @ targets / counts.clip(1)[:, None])[codes]
    within_variance = np.sum(residuals**2) / max(len(codes) - np.count_nonzero(counts), 1)
    return bool(within_variance < OPTIONS.min_within_variance * targets.var(axis=0).sum())
