"""A model for ordinal classes, such as the positions along a corridor.

Given the class, each column has a histogram, which may take any shape in a new domain. A class is
likely to resemble itself or its neighbours in some source, which gives an unlabelled row's
approximate rank. The batch's own histograms, fitted by EM, then put the class boundaries between
its clusters.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import softmax

from skda._numerics.class_prior import ClassLikelihood, ClassPriorAssumption
from skda._numerics.groups import compute_group_means, make_averaging_matrix
from skda._numerics.ordering import compute_ordinal_ranks
from skda._numerics.relevance import find_informative_columns
from skda._utils.typing import BoolArray, FloatArray, IntArray

N_BINS, BIN_WIDTH = 65, 1 / 8
"""The bins are centred on the sources' mean. Their width is in standard deviations."""


@dataclass(frozen=True)
class HistogramOptions:
    """The smoothing of the histograms, and their weights."""

    max_columns: int = 24
    source_bandwidth: float = 0.3
    """In standard deviations. It also allows for a shift."""
    batch_bandwidth: float = 0.2
    rank_bandwidth: float = 0.7
    """The smoothing of the sources' histograms over neighbouring classes."""
    density_floor: float = 0.005
    source_exponent: float = 0.25
    batch_exponent: float = 0.7
    prior_rows: float = 2.0
    """The pseudo-count of the sources' histogram in a batch's."""
    anchor_weight: float = 0.5
    """The weight of the sources' class prior, per row. Without it a class absorbs its neighbour."""
    max_iter: int = 10


OPTIONS = HistogramOptions()


@dataclass(frozen=True)
class Histograms:
    """Each class's density in each bin of the most relevant columns."""

    columns: IntArray
    density: FloatArray
    """Shape (n_columns * N_BINS, n_classes), as are the tables that `infer_table` returns."""
    proportions: FloatArray

    @classmethod
    def fit(cls, X: FloatArray, y: IntArray, relevance: FloatArray, prior: FloatArray) -> Self:
        columns, ranks, _ = find_class_order(X, y, relevance)
        frequencies = make_averaging_matrix(y, len(prior)) @ _encode_bins(X[:, columns])
        kernel = softmax(-(((ranks[:, None] - ranks) / OPTIONS.rank_bandwidth) ** 2) / 2, axis=0)
        density = _smooth_counts(frequencies.T @ kernel, _make_kernel(OPTIONS.source_bandwidth))
        return cls(columns, density + OPTIONS.density_floor, prior)

    def infer_table(
        self, X: FloatArray, prior: ClassPriorAssumption, excluded: BoolArray
    ) -> FloatArray:
        """Return what each bin adds to the class scores. An `excluded` column adds nothing."""
        used = ~excluded[self.columns]
        bins, kernel = _encode_bins(X[:, self.columns]), _make_kernel(OPTIONS.batch_bandwidth)
        cells = bins.indices.reshape(len(X), -1)[:, used]
        source_table = OPTIONS.source_exponent * np.log(self.density)
        anchor = source_table[cells].sum(axis=1)
        scores, proportions = anchor / OPTIONS.source_exponent / 2, prior.initial_proportions
        alpha = prior.concentration + OPTIONS.anchor_weight * len(X) * self.proportions
        for _ in range(OPTIONS.max_iter):
            likelihood = ClassLikelihood.from_scores(scores)
            proportions = likelihood.infer_proportions(alpha, proportions, max_iter=5)
            proba = likelihood.compute_posterior(likelihood.fit_weights(proportions, 20)).T
            sizes = proba.sum(axis=0) + OPTIONS.prior_rows
            counts = _smooth_counts(bins.T @ proba, kernel) + OPTIONS.prior_rows * self.density
            density = counts / sizes + OPTIONS.density_floor
            # A row that counted in its own histograms would only confirm its class.
            leave_one_out = density[cells] - (kernel[0, 0] * proba / sizes)[:, None]
            scores = anchor + OPTIONS.batch_exponent * np.log(leave_one_out.prod(axis=1))
        weights = ClassLikelihood.from_scores(scores).fit_weights(proportions, 20)
        table = source_table + OPTIONS.batch_exponent * np.log(density)
        return table * np.repeat(used, N_BINS)[:, None] + np.log(weights) / len(used)

    def compute_scores(self, X: FloatArray, table: FloatArray) -> FloatArray:
        """Return each row's log-probabilities up to a constant, given `infer_table`'s result."""
        return _encode_bins(X[:, self.columns]) @ table


def find_class_order(
    X: FloatArray, y: IntArray, relevance: FloatArray
) -> tuple[IntArray, IntArray, bool]:
    """Return the columns to model, and `compute_ordinal_ranks` of the class means in them."""
    relevance = relevance * find_informative_columns(X, y)
    columns = np.argsort(-relevance)[: np.clip(np.count_nonzero(relevance), 1, OPTIONS.max_columns)]
    return columns, *compute_ordinal_ranks(compute_group_means(X[:, columns], y, y.max() + 1))


def _encode_bins(X: FloatArray) -> sparse.csr_array:
    """Return a matrix with a one for each value, in its row and in its column's bin."""
    n_rows, n_columns = X.shape
    bins = (np.rint(X / BIN_WIDTH) + N_BINS // 2).clip(0, N_BINS - 1).astype(int)
    cells = bins + N_BINS * np.arange(n_columns)
    parts = np.ones(cells.size), cells.ravel(), n_columns * np.arange(n_rows + 1)
    return sparse.csr_array(parts, shape=(n_rows, n_columns * N_BINS))


def _make_kernel(bandwidth: float) -> FloatArray:
    """Return the density that a value in each bin adds to each other bin."""
    centres = BIN_WIDTH * np.arange(N_BINS) / bandwidth
    return np.exp(-((centres[:, None] - centres) ** 2) / 2) / (bandwidth * np.sqrt(2 * np.pi))


def _smooth_counts(counts: FloatArray, kernel: FloatArray) -> FloatArray:
    return (kernel @ counts.reshape(-1, N_BINS, counts.shape[1])).reshape(counts.shape)
