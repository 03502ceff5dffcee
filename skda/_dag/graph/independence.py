"""Conditional independence tests between features, the label and the domain."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import batched

import numpy as np
from scipy.special import log_ndtr

from skda._dag.graph.options import OPTIONS
from skda._dag.graph.residuals import STRATIFIERS, Residualizer, Residuals
from skda._dag.graph.variables import Variables
from skda._utils.typing import FloatArray

type Test = Callable[[Sequence[int], Sequence[int], frozenset[int]], FloatArray]
"""``test(first, second, given)`` is the evidence of dependence, -log p, for each pair."""


class FeatureTest:
    """A conditional independence test on a few features of each variable, linear in the rows.

    Conditioning on the label or the domain splits the rows into strata. Other conditions are
    regressed out within each block of strata. The statistic is the squared cross-covariance of
    the residuals, as in RCIT (Strobl et al. 2019), with cosines of the rank as the features.
    """

    def __init__(self, variables: Variables) -> None:
        self._residualizer = residualizer = Residualizer(variables)
        self._get_regression = get_regression = lru_cache(64)(residualizer.prepare_regression)
        # No cache refers to `self`, so reference counting frees the arrays with the test.
        self._get_residuals = lru_cache(64)(
            lambda subset, given, interact: residualizer.compute_residuals(
                subset, given, get_regression(given), interact
            )
        )

    def __call__(
        self, first: Sequence[int], second: Sequence[int], given: frozenset[int]
    ) -> FloatArray:
        if len(second) <= OPTIONS.max_exact_tests:
            return self._test_chunks(first, second, given, use_ranks=True)
        evidence = self._test_chunks(first, second, given, use_ranks=False)
        best = np.argsort(-evidence.max(axis=0), kind="stable")[: OPTIONS.n_confirmed_tests]
        evidence[:, best] = self._test_chunks(first, [second[i] for i in best], given, True)
        return evidence

    def _test_chunks(
        self, first: Sequence[int], second: Sequence[int], given: frozenset[int], use_ranks: bool
    ) -> FloatArray:
        left = self._get_residuals(tuple(first), given, True)
        fit, evidence = self._get_regression(given), []
        for chunk in batched(second, OPTIONS.chunk_size, strict=False):
            if len(second) == 1:
                right = self._get_residuals(chunk, given, False)
            else:
                right = self._residualizer.compute_residuals(chunk, given, fit, False, use_ranks)
            evidence.append(compute_evidence(left, right, fit.dof)[0])
        return np.concatenate(evidence, axis=1)

    def get_residual_rows(self, variable: int, given: frozenset[int], interact: bool) -> FloatArray:
        """Return one variable's residuals in row order, of shape (width, n_rows)."""
        blocks = self._get_residuals((variable,), given, interact).values[:, 0]
        indices = self._residualizer.get_strata(given & STRATIFIERS).flat_indices
        return blocks.swapaxes(0, 1).reshape(blocks.shape[1], -1).take(indices, axis=1)

    def get_dof(self, given: frozenset[int]) -> float:
        """Return the residual degrees of freedom, summed over the blocks."""
        return float(self._get_regression(given).dof.sum())


def compute_evidence(
    x: Residuals, y: Residuals, dof: FloatArray, subsamples: FloatArray | None = None
) -> FloatArray:
    """Return -log p for the independence of each variable in `x` and each in `y`.

    Two statistics are combined by Bonferroni's rule. The pooled one detects a weak dependence that
    the blocks share. The sum over blocks detects one whose sign differs between blocks.

    Parameters
    ----------
    x, y : Residuals
        In the same blocks.
    dof : ndarray of shape (n_blocks,)
        The residual degrees of freedom of each block.
    subsamples : ndarray of shape (n_subsamples, n_blocks), default=None
        Indicators of each subsample's blocks. By default, one subsample has all blocks.

    Returns
    -------
    evidence : ndarray of shape (n_subsamples, n_variables_x, n_variables_y)
    """
    n_blocks, _, _, n_rows = x.values.shape
    indicators = np.ones((1, n_blocks), dtype=np.float32) if subsamples is None else subsamples

    def sum_blocks(moment: FloatArray) -> FloatArray:
        return (indicators @ moment.reshape(n_blocks, -1)).reshape(-1, *moment.shape[1:])

    left, right = (r.values.reshape(n_blocks, -1, n_rows) for r in (x, y))
    cross = (left @ right.mT).reshape(*x.values.shape[:3], *y.values.shape[1:3])
    # The null mean has two estimates. The homoscedastic one is too low if the variances are
    # correlated, and the robust one if both variables are rare events.
    x_sums, y_sums = x.squares.sum(axis=2), y.squares.sum(axis=2)
    homoscedastic = x_sums[:, :, None] * y_sums[:, None] / np.fmax(dof, 1)[:, None, None]
    robust = x.squares @ y.squares.mT
    shape = 2 * x.concentration[:, :, None] * y.concentration[:, None]

    mean = np.maximum(homoscedastic, robust)
    blockwise = [sum_blocks(m) for m in (_sum_squares(cross), mean, mean**2 * shape[:-1])]
    if n_blocks == 1:
        return compute_gamma_evidence(*blockwise)
    mean = np.maximum(sum_blocks(homoscedastic), sum_blocks(robust))
    pooled = _sum_squares(sum_blocks(cross)), mean, mean**2 * shape[-1]
    return combine_bonferroni(compute_gamma_evidence(*np.array([blockwise, pooled]).swapaxes(0, 1)))


def combine_bonferroni(evidence: FloatArray) -> FloatArray:
    """Return the Bonferroni-corrected -log p of the strongest test along the first axis."""
    return np.maximum(evidence.max(axis=0) - np.log(len(evidence)), 0)


def compute_gamma_evidence(
    statistic: FloatArray | float, mean: FloatArray, variance: FloatArray
) -> FloatArray:
    """Return -log p under a gamma null, by Wilson and Hilferty's cube root, which cannot overflow.

    A `mean` near zero comes from a variable with zero residuals, and gives p = 1.
    """
    ratio = (variance + 1e-12) / (9 * mean**2 + 1e-12)
    score = (np.cbrt(np.maximum(statistic, 0) / (mean + 1e-12)) - 1 + ratio) / np.sqrt(ratio)
    return np.where(mean > 1e-4, -log_ndtr(-score.astype(float)), 0.0)


def _sum_squares(cross: FloatArray) -> FloatArray:
    return np.einsum("bvfwg,bvfwg->bvw", cross, cross)
