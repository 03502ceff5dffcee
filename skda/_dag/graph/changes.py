"""Whether two mechanisms change independently across domains (Huang et al. 2020)."""

from functools import cache

import numpy as np

from skda._dag.graph.options import OPTIONS
from skda._dag.graph.variables import DOMAIN, Strata, Variables, arrange_blocks, get_block_indices
from skda._utils.typing import FloatArray

type Family = tuple[int, frozenset[int]]
"""A variable and its parents."""


class ChangeTest:
    """A permutation test of whether two mechanisms change together, with domains as the sample.

    In each domain, a mechanism is the regression of a variable's features on its parents'. The
    statistic is HSIC between the two mechanisms' Gaussian kernels over the largest domains.
    """

    def __init__(self, variables: Variables, rng: np.random.Generator) -> None:
        pooled, domain = Strata(variables, frozenset()), variables.get_codes(DOMAIN)
        largest = np.argsort(np.bincount(domain), kind="stable")[-OPTIONS.max_permuted_domains :]
        n = len(largest)
        self._block_indices = get_block_indices(domain)[largest]
        self._features = cache(lambda v: pooled.compute_features(v, OPTIONS.n_mechanism_cosines)[0])
        self._get_kernel = cache(self._compute_domain_kernel)
        self._pairs = i, j = np.triu_indices(n)
        self._counts = np.where(i == j, 1, 2)
        orders = rng.permuted(np.tile(np.arange(n), (OPTIONS.n_permutations, 1)), axis=1)
        self._permuted_pairs = orders[:, i] * n + orders[:, j]

    def __call__(self, a: Family, b: Family) -> float:
        """Return -log p for the two mechanisms changing independently."""
        first, second = self._counts * self._get_kernel(*a)[self._pairs], self._get_kernel(*b)
        null = second.take(self._permuted_pairs) @ first
        n_extreme = np.count_nonzero(null >= second[self._pairs] @ first - 1e-9)
        return -np.log((1 + n_extreme) / (1 + OPTIONS.n_permutations))

    def _compute_domain_kernel(self, child: int, parents: frozenset[int]) -> FloatArray:
        """Return the centred kernel between the domains' regressions, on the pooled parents."""
        target = self._features(child)
        basis = np.vstack([np.ones_like(target[0]), *map(self._features, sorted(parents))])
        ridge = np.eye(len(basis))
        gram = basis @ basis.T
        # Each domain's regression is shrunk towards the pooled regression.
        pooled = np.linalg.solve(gram + ridge, basis @ target.T).astype(basis.dtype)
        X = arrange_blocks(basis, self._block_indices)
        residuals = arrange_blocks(target - pooled.T @ basis, self._block_indices)
        weights = np.linalg.solve(X @ X.mT + ridge, X @ residuals.mT)
        inner = np.tensordot(weights, gram @ weights, axes=([1, 2], [1, 2]))
        distances = np.diag(inner)[:, None] + np.diag(inner) - 2 * inner
        median = np.median(distances[self._pairs][self._counts == 2])
        kernel = np.exp(-distances / (2 * median + 1e-12))
        kernel -= kernel.mean(axis=0)
        return kernel - kernel.mean(axis=1, keepdims=True)
