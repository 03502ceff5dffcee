"""Tests of paired scores."""

import numpy as np
from scipy.stats import wilcoxon

from skda._utils.typing import FloatArray

ALPHA = 0.05


def compute_wilcoxon_p(differences: FloatArray) -> float:
    """Return the two-sided p-value of Wilcoxon's signed-rank test, or NaN if a pair is missing."""
    if not np.isfinite(differences).all():
        return np.nan
    # Rounding keeps equal scores tied, whatever the order in which their repeats were summed.
    nonzero = np.round(differences, 12)
    nonzero = nonzero[nonzero != 0]
    return float(wilcoxon(nonzero).pvalue) if len(nonzero) > 1 else 1.0


def adjust_holm(p: FloatArray) -> FloatArray:
    """Return Holm's adjusted p-values. A NaN stays NaN, and counts as a test."""
    order = np.argsort(p)
    adjusted = np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(adjusted, 1)


def count_required_targets(n_tests: int) -> int:
    """Return the fewest targets with which an adjusted p-value can fall below `ALPHA`."""
    return int(np.log2(2 * n_tests / ALPHA)) + 1
