"""Exact kernel mean embeddings of groups of source rows, and kernel mean matching."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from skda._data.limits import Limit
from skda._numerics.kernels import (
    compute_gaussian_kernel,
    compute_mean_embeddings,
    compute_median_width,
)
from skda._numerics.sampling import group_rows
from skda._numerics.simplex import solve_simplex_qp
from skda._numerics.weights import compute_weighted_embeddings
from skda._utils.typing import FloatArray, IntArray
from skda.baselines._options import OPTIONS

GROUP_LIMIT = Limit(
    4000,
    "sources, or pairs of a source and a class, in this baseline",
    "Join small domains, or use PoolSVM.",
)


@dataclass(frozen=True)
class KernelMeanEmbeddings:
    """The embeddings μ of groups of rows, represented by the rows."""

    X: FloatArray
    codes: IntArray
    """Each row's group. No group is empty."""
    weight: FloatArray
    width: float

    def evaluate(self, X: FloatArray) -> FloatArray:
        """Return each embedding's value at each row, of shape (len(X), n_groups)."""
        kernel = partial(compute_gaussian_kernel, Y=X, width=self.width)
        return compute_weighted_embeddings(kernel, self.X, self.codes, self.weight).T

    def compute_gram(self) -> FloatArray:
        """Return the inner products ⟨μ_g, μ_h⟩, of shape (n_groups, n_groups)."""
        return compute_weighted_embeddings(self.evaluate, self.X, self.codes, self.weight)

    def compute_inner_products(self, X: FloatArray) -> FloatArray:
        """Return the inner products with the embedding of `X`, of shape (n_groups,)."""
        return compute_mean_embeddings(self.evaluate, X)[0]


@dataclass(frozen=True)
class KernelMeanMatcher:
    """Approximates a batch's distribution by a mixture of groups of source rows."""

    source_fractions: FloatArray
    """Each group's fraction of the total source weight. The other fields omit empty groups."""
    embeddings: KernelMeanEmbeddings
    gram: FloatArray

    @classmethod
    def fit(
        cls,
        X: FloatArray,
        codes: IntArray,
        weight: FloatArray,
        n_groups: int,
        rng: np.random.Generator,
    ) -> Self:
        fractions = np.bincount(codes, weight, n_groups) / weight.sum()
        width = OPTIONS.matching_width * compute_median_width(X)
        present, codes = np.unique(codes, return_inverse=True)
        GROUP_LIMIT.check(len(present))
        if len(X) > OPTIONS.max_exact_rows:
            size = max(1, OPTIONS.max_exact_rows // len(present))
            sample = np.concatenate([rng.permutation(rows)[:size] for rows in group_rows(codes)])
            X, codes, weight = X[sample], codes[sample], weight[sample]
        embeddings = KernelMeanEmbeddings(X, codes, weight, width)
        return cls(fractions, embeddings, embeddings.compute_gram())

    def compute_weights(self, X: FloatArray) -> FloatArray:
        """Return the weights, of shape (n_groups,), of the mixture that is nearest to `X`.

        The pooled sources count as one more row, so that no class gets the weight 0.
        """
        weights = np.zeros(len(self.source_fractions))
        products = self.embeddings.compute_inner_products(X)
        weights[self.source_fractions > 0] = solve_mixture_weights(self.gram, products)
        return (len(X) * weights + self.source_fractions) / (len(X) + 1)


def solve_mixture_weights(gram: FloatArray, products: FloatArray) -> FloatArray:
    """Minimise wᵀ gram w − 2 productsᵀw over the simplex. A small ridge makes w unique."""
    return solve_simplex_qp(gram + 1e-8 * np.eye(len(gram)), products)
