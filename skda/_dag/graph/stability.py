"""The stability of a learned graph under subsampling, and the shifts of supernode members.

Subsamples are drawn without replacement, as in stability selection (Meinshausen and Bühlmann 2010).
A bootstrap would repeat sources, which inflates the test's type I error.
"""

from collections.abc import Collection

import numpy as np

from skda._dag.graph.independence import (
    FeatureTest,
    combine_bonferroni,
    compute_evidence,
    compute_gamma_evidence,
)
from skda._dag.graph.options import OPTIONS
from skda._dag.graph.residuals import Residuals, compute_concentration
from skda._dag.graph.variables import DOMAIN, LABEL, Variables, arrange_blocks, get_block_indices
from skda._data.sources import Sources
from skda._numerics.groups import compute_group_means
from skda._utils.typing import FloatArray, IntArray


class StabilitySelection:
    """Repeats a test on random halves of the sources, and counts how often it rejects.

    The residuals are computed once, from all rows. Their moments are summed once per unit (a
    source, several sources or a partition of one), and a subsample adds up its units' sums.
    """

    def __init__(
        self, test: FeatureTest, variables: Variables, alpha: float, rng: np.random.Generator
    ) -> None:
        self._test, self._threshold = test, -np.log(alpha)
        self._classes, domain = variables.get_codes(LABEL), variables.get_codes(DOMAIN)
        n_domains = domain.max() + 1
        if n_domains >= OPTIONS.min_domains:
            shape = (1, min(n_domains, OPTIONS.max_subsampling_units))
            self._unit: IntArray = rng.permutation(n_domains)[domain] % shape[1]
            source = np.arange(shape[1])
        else:
            shape = (n_domains, OPTIONS.n_source_partitions)
            rank = np.argsort(np.lexsort((rng.random(len(domain)), self._classes, domain)))
            self._unit = domain * shape[1] + rank % shape[1]
            source = np.arange(n_domains).repeat(shape[1])
        draws = rng.random((OPTIONS.n_subsamples, *shape)).argsort(axis=2) < shape[1] / 2
        self._block_indices = get_block_indices(self._unit)
        n_units = len(self._block_indices)
        self._subsamples = draws.reshape(len(draws), -1)[:, :n_units].astype(np.float32)
        self._source_indicators = np.unique(source)[:, None] == source[:n_units]

    def compute_edge_stability(self, parent: int, child: int, others: Collection[int]) -> float:
        """Return the fraction of subsamples that reject independence, given the other parents."""
        given, residuals = frozenset({DOMAIN, *others}), []
        for variable, interact in zip(sorted((parent, child)), (True, False), strict=True):
            rows = self._test.get_residual_rows(variable, given, interact)
            residuals += [Residuals.from_values(arrange_blocks(rows, self._block_indices)[:, None])]
        dof = self._test.get_dof(given) * np.bincount(self._unit) / len(self._unit)
        evidence = compute_evidence(residuals[0], residuals[1], dof, self._subsamples)
        return float(np.mean(evidence > self._threshold))

    def compute_theta_stability(self, variable: int, parents: Collection[int]) -> float:
        """Return the fraction of subsamples whose sources differ in `variable`, given `parents`.

        This is an analysis of variance of the residuals, over all classes and class by class.
        """
        residuals = self._test.get_residual_rows(variable, frozenset(parents), True).T
        strata = [np.zeros_like(self._classes), *[self._classes] * (LABEL in parents)]
        evidence = np.array([self._compute_anova_evidence(residuals, s) for s in strata])
        return float(np.mean(combine_bonferroni(evidence) > self._threshold))

    def _compute_anova_evidence(self, residuals: FloatArray, stratum: IntArray) -> FloatArray:
        """Return, per subsample, -log p for the sources having equal means in every stratum."""
        n_units, n_strata = len(self._block_indices), stratum.max() + 1
        cell = self._unit * n_strata + stratum
        sizes = np.bincount(cell, minlength=n_units * n_strata)
        totals = sizes[:, None] * compute_group_means(residuals, cell, len(sizes))
        indicators = self._subsamples[:, None] * self._source_indicators
        counts, sums = (
            np.tensordot(indicators, moment.reshape(n_units, n_strata, -1), 1)
            for moment in (sizes.astype(np.float32), totals.astype(np.float32))
        )
        between = _sum_mean_squares(sums, counts).sum(axis=1)
        between -= _sum_mean_squares(sums.sum(axis=1), counts.sum(axis=1))
        dof = np.maximum(np.count_nonzero(counts[..., 0], axis=1) - 1, 0)
        variance = compute_group_means(np.vecdot(residuals, residuals), stratum, n_strata)
        shape = 2 * compute_concentration(residuals.T @ residuals)
        return compute_gamma_evidence(between, dof @ variance, shape * dof @ variance**2)


def compute_member_shifts(sources: Sources, members: Collection[str]) -> dict[str, float]:
    """Return how far each feature's class means move between sources, in standard deviations.

    This is the root mean square, corrected for sampling noise. A feature of several encoded
    columns has their largest.
    """
    columns = sources.columns.get_indices(members)
    X = sources.X.take(columns, axis=1)
    X[np.isnan(X)] = 0
    X -= X.mean(axis=0)
    counts = sources.counts
    by_cell, by_class = (
        sizes @ compute_group_means(X, codes, len(sizes)) ** 2
        for codes, sizes in [(sources.cell, counts.ravel()), (sources.strata, counts.sum(axis=0))]
    )
    total, n_cells = np.einsum("rc,rc->c", X, X), np.count_nonzero(counts)
    noise = (total - by_cell) * (n_cells - counts.any(axis=0).sum()) / max(len(X) - n_cells, 1)
    shifts = np.sqrt(np.maximum(by_cell - by_class - noise, 0) / np.maximum(total, 1e-9))
    order = np.argsort(shifts)  # of equal keys, a dictionary keeps the last
    names = sources.columns.feature_names_by_column[columns[order]]
    return dict(zip(names.tolist(), shifts[order].round(2).tolist(), strict=True))


def _sum_mean_squares(sums: FloatArray, counts: FloatArray) -> FloatArray:
    """Return the sum of squares that the strata's means explain, over the last two axes."""
    return np.einsum("...kf,...kf->...", sums, sums / np.maximum(counts, 1))
