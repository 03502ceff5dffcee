"""The residuals of variables' features, given the conditions of an independence test."""

from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import combinations, product
from typing import NamedTuple, Self

import numpy as np

from skda._dag.graph.options import OPTIONS
from skda._dag.graph.variables import DOMAIN, LABEL, Strata, Variables
from skda._utils.typing import FloatArray

STRATIFIERS = frozenset({LABEL, DOMAIN})
"""The conditions that split the rows into strata. Other conditions are regressed out."""


class Regression(NamedTuple):
    """Per block: any regressors, their inverse Gram matrix, and the residual degrees of freedom."""

    basis: FloatArray | None
    inverse: FloatArray | None
    dof: FloatArray


class Residuals(NamedTuple):
    """The residuals of some variables' features, with the moments of the null distribution."""

    values: FloatArray
    """Of shape (n_blocks, n_variables, n_features, n_rows), padded with zeros."""
    squares: FloatArray
    """The squared values, summed over the features."""
    concentration: FloatArray
    """Per variable: one entry for each block, and a last one for the pooled blocks."""

    @classmethod
    def from_values(cls, values: FloatArray) -> Self:
        gram = values @ values.mT
        gram = np.concatenate([gram, gram.sum(axis=0, keepdims=True)])
        return cls(values, np.einsum("bvfr,bvfr->bvr", values, values), compute_concentration(gram))


class Residualizer:
    """Computes residuals, and caches the strata and features that they need."""

    def __init__(self, variables: Variables) -> None:
        self._categorical = variables.categorical
        self.get_strata = get_strata = cache(lambda split: Strata(variables, split))
        self._get_cached_features = lru_cache(256)(
            lambda split, variable, size: get_strata(split).compute_features(variable, size)
        )

    def prepare_regression(self, given: frozenset[int]) -> Regression:
        """Prepare the ridge regression on the conditions `given`, in each block."""
        split = given & STRATIFIERS
        dof = self.get_strata(split).dof
        if given == split:
            return Regression(None, None, dof)
        basis = self._make_basis(split, sorted(given - split))
        gram = basis @ basis.mT
        inverse = np.linalg.inv(gram + 0.01 * np.eye(gram.shape[1]))
        # `dof` already accounts for the intercept, through the strata's means.
        return Regression(basis, inverse, dof + 1 - (inverse * gram).sum(axis=(1, 2)))

    def compute_residuals(
        self,
        variables: Sequence[int],
        given: frozenset[int],
        fit: Regression,
        interact: bool,
        use_ranks: bool = True,
    ) -> Residuals:
        """Return the variables' residuals and, if `interact`, their products with the conditions.

        The products detect a dependence whose sign varies with a numeric condition.
        """
        split, size = given & STRATIFIERS, OPTIONS.n_cosines
        if len(variables) == OPTIONS.chunk_size and not self._categorical.take(variables).any():
            strata = self.get_strata(split)  # a chunk's features are too many to cache
            values = (
                strata.compute_cosines(variables, size)
                if use_ranks
                else strata.compute_moments(variables)
            )
        else:
            values = _stack_padded([self._get_features(split, v, size) for v in variables])
        if fit.basis is not None and fit.inverse is not None:
            flat = values.reshape(len(values), -1, values.shape[-1])
            weights = (flat @ fit.basis.mT @ fit.inverse).astype(flat.dtype)
            values = (flat - weights @ fit.basis).reshape(values.shape)
        if interact and (numeric := [v for v in sorted(given) if not self._categorical[v]]):
            trends = (self._get_features(split, v, 1) / len(numeric) ** 0.5 for v in numeric)
            values = np.concatenate([values, *(values * t[:, None] for t in trends)], axis=2)
        return Residuals.from_values(values)

    def _get_features(self, split: frozenset[int], variable: int, size: int) -> FloatArray:
        if self._categorical[variable]:
            return self._get_cached_features(split, variable, 0)
        cached_size = OPTIONS.n_cosines if size <= OPTIONS.n_cosines else OPTIONS.basis_sizes[0][0]
        return self._get_cached_features(split, variable, cached_size)[:, :size]

    def _make_basis(self, split: frozenset[int], conditions: list[int]) -> FloatArray:
        """Return an intercept, each condition's features, and products of the smoothest ones."""
        strata, count = self.get_strata(split), len(conditions)
        max_size = max(int(strata.dof.mean()) // OPTIONS.rows_per_regressor, 2 * count)
        size, n_interacting = OPTIONS.basis_sizes[min(count, 3) - 1]
        size = min(size, max_size // count)
        features = [self._get_features(split, variable, size) for variable in conditions]
        factors = [
            (a[:, i : i + 1], b[:, j : j + 1])
            for i, j in sorted(product(range(n_interacting), repeat=2), key=sum)
            for a, b in combinations(features, 2)
            if i < a.shape[1] and j < b.shape[1]
        ]
        products = [a * b for a, b in factors[: max_size - size * count]]
        return np.concatenate([strata.mask[:, None], *features, *products], axis=1)


def compute_concentration(gram: FloatArray) -> FloatArray:
    """Return Σλ² / (Σλ)² over each matrix's eigenvalues, the inverse of its effective rank."""
    return np.einsum("...fg,...fg->...", gram, gram) / (np.einsum("...ff->...", gram) ** 2 + 1e-12)


def _stack_padded(arrays: list[FloatArray]) -> FloatArray:
    """Stack the variables' features along axis 1, padding the narrower ones with zeros."""
    if len(arrays) == 1:
        return arrays[0][:, None]
    n_blocks, _, n_rows = arrays[0].shape
    width = max(array.shape[1] for array in arrays)
    stacked = np.zeros((n_blocks, len(arrays), width, n_rows), dtype=np.float32)
    for i, array in enumerate(arrays):
        stacked[:, i, : array.shape[1]] = array
    return stacked
