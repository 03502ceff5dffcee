"""The θ of the label: a domain's class proportions, under a Dirichlet prior.

Scores have shape (..., n_rows, n_classes). Leading axes are separate batches, and a row of NaN is
padding.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import gammaln, softmax

from skda._utils.typing import FloatArray, IntArray

UNINFORMATIVE_CONCENTRATION = 0.5
"""The Dirichlet parameter of class proportions about which nothing is known."""
SINKHORN_SLACK = 3.0
"""A class with this many expected rows has its count matched half way."""


class ClassPriorAssumption(NamedTuple):
    """What is assumed of a batch's class proportions, before an expert models its rows."""

    concentration: FloatArray
    """The parameters of their Dirichlet prior."""
    initial_proportions: FloatArray
    """A first estimate."""
    is_representative: Any
    """Whether the batch is assumed to be a random sample of a domain like the sources."""

    @classmethod
    def stack_batches(cls, assumptions: Sequence[Self]) -> Self:
        """Return the assumption of several batches, whose fields each have a row per batch."""
        concentration, proportions, is_representative = map(
            np.array, zip(*assumptions, strict=True)
        )
        return cls(concentration, proportions, is_representative[:, None])


def fit_dirichlet(counts: IntArray | FloatArray) -> FloatArray:
    """Return the Dirichlet parameters, of shape (n_classes,), of a new domain's proportions.

    `counts` has shape (n_domains, n_classes). The variance between domains is its posterior mean
    under their Dirichlet-multinomial likelihood. Its maximum would take two sources that agree by
    chance for proof that the proportions never change. A single source gives ten rows per class.
    """
    sizes = counts.sum(axis=1)
    weights = 1 / (sizes + counts.shape[1])  # domains count equally, unless they are tiny
    mean = weights @ counts / (weights @ sizes)
    if len(counts) == 1:
        return 10.0 * len(mean) * mean
    totals = np.geomspace(1, 1e4, 40)
    log_likelihood = [
        np.sum(gammaln(counts + total * mean) - gammaln(total * mean))
        - np.sum(gammaln(sizes + total) - gammaln(total))
        for total in totals
    ]
    return mean * (1 / (softmax(log_likelihood) @ (1 / (1 + totals))) - 1)


def estimate_source_proportions(counts: IntArray | FloatArray) -> FloatArray:
    """Return the posterior mean of each source's class proportions under `fit_dirichlet`."""
    posterior = counts + fit_dirichlet(counts)
    return posterior / posterior.sum(axis=1, keepdims=True)


def infer_proportions(
    scores: FloatArray, alpha: FloatArray, start: FloatArray | None = None, max_iter: int = 30
) -> FloatArray:
    """Return the posterior mean of a batch's class proportions under Dirichlet(`alpha`), by EM.

    `scores` is log p(x | class) up to a constant per row.
    """
    return ClassLikelihood.from_scores(scores).infer_proportions(alpha, start, max_iter)


def fit_sinkhorn_weights(
    scores: FloatArray, proportions: FloatArray, max_iter: int = 20
) -> FloatArray:
    """Return the log class weights that make the predicted counts follow `proportions`.

    In a new domain each class's scores are biased by some factor. Sinkhorn scaling removes it, as
    far as the batch is large enough for its counts to be reliable.
    """
    return np.log(ClassLikelihood.from_scores(scores).fit_weights(proportions, max_iter))


class ClassLikelihood(NamedTuple):
    """p(x | class), for several steps on the same scores."""

    values: FloatArray
    """Shape (..., n_classes, n_rows). With the rows last, sums over a few classes are fast."""
    present: FloatArray
    """Shape (..., 1, n_rows). It is 1 for a row, and 0 for padding."""

    @classmethod
    def from_scores(cls, scores: FloatArray, floor: float = 1e-12) -> Self:
        scores = np.ascontiguousarray(scores.mT)
        maximum = scores.max(axis=-2, keepdims=True)
        return cls(np.fmax(np.exp(scores - maximum), floor), 1.0 - np.isnan(maximum))

    def infer_proportions(
        self, alpha: FloatArray, start: FloatArray | None, max_iter: int
    ) -> FloatArray:
        """See the function `infer_proportions`."""
        concentration = alpha.sum(axis=-1, keepdims=True)
        total = concentration + self.present.sum(axis=-1)
        proportions = alpha / concentration if start is None else start
        for _ in range(max_iter):
            proportions = (alpha + proportions * self.compute_expected_counts(proportions)) / total
        return proportions

    def fit_weights(self, proportions: FloatArray, max_iter: int) -> FloatArray:
        """Return the exponential of `fit_sinkhorn_weights`."""
        n_rows = self.present.sum(axis=-1)
        exponent = 1 - SINKHORN_SLACK / (n_rows * proportions + SINKHORN_SLACK)
        weights = proportions
        for _ in range(max_iter):
            weights = proportions * (n_rows / self.compute_expected_counts(weights)) ** exponent
        return weights

    def compute_expected_counts(self, weights: FloatArray) -> FloatArray:
        """Return each class's predicted count, per unit of its weight."""
        normalizers = self.present / (weights[..., None, :] @ self.values)
        return (normalizers @ self.values.mT)[..., 0, :]

    def compute_posterior(self, weights: FloatArray) -> FloatArray:
        """Return the rows' class probabilities, shaped as `values`, and zero for padding."""
        normalizers = self.present / (weights[..., None, :] @ self.values)
        return self.values * weights[..., None] * normalizers
