"""Labels for supervised encoding, which uses within-source effects only."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import chdtrc

from skda._data.encoding.options import OPTIONS
from skda._data.targets import Target
from skda._utils.typing import BoolArray, FloatArray, IntArray


@dataclass(frozen=True)
class Labels:
    """The source rows' encoded labels and their domains' codes."""

    y: NDArray[Any]
    outcome: Target
    domain: IntArray

    def take(self, rows: IntArray | BoolArray | slice) -> Self:
        """Return a subset of the rows."""
        return replace(self, y=self.y[rows], domain=self.domain[rows])

    @cached_property
    def residuals(self) -> FloatArray:
        """The targets centred per source, so that no encoding learns a source's class prior."""
        targets = self.outcome.make_targets(self.y)
        if targets.shape[1] == 2:  # each class is the other's complement
            targets = targets[:, 1:]
        residuals = _subtract_group_means(targets, self.domain)
        if np.allclose(residuals, 0):  # each source has one class
            residuals = targets - targets.mean(axis=0)
        if residuals.shape[1] <= OPTIONS.max_targets:
            return residuals
        axes = np.linalg.eigh(residuals.T @ residuals)[1][:, ::-1]
        return residuals @ axes[:, : OPTIONS.max_targets]

    @property
    def has_grouped_folds(self) -> bool:
        """Whether each source is in one fold, which requires that none has half of the rows."""
        return bool(2 * np.bincount(self.domain).max() < len(self.y))

    @cached_property
    def folds(self) -> IntArray:
        """Each row's fold, for cross-fitting."""
        sizes = np.bincount(self.domain)
        if not self.has_grouped_folds:
            return np.random.default_rng(0).permutation(len(self.y)) % OPTIONS.n_folds
        fold, fold_sizes = np.zeros(len(sizes), dtype=int), np.zeros(OPTIONS.n_folds)
        for source in np.argsort(-sizes, kind="stable"):
            fold[source] = fold_sizes.argmin()
            fold_sizes[fold[source]] += sizes[source]
        return fold[self.domain]

    def is_associated_with(self, mask: BoolArray) -> bool:
        """Test whether `mask` is associated with the label, consistently across sources.

        This is the Cochran–Mantel–Haenszel test. In addition, the z-score must exceed 2 without the
        strongest source, and -3 in every source.
        """
        sums = build_indicator_matrix(self.domain)
        sizes = np.bincount(self.domain).clip(1)[:, None]
        indicator = _subtract_group_means(mask[:, None].astype(float), self.domain)
        residuals = _subtract_group_means(self.residuals, self.domain)
        spread = sums @ indicator**2 / sizes
        effect = (indicator * residuals).sum(axis=0)
        variance = (spread * (sums @ residuals**2)).sum(axis=0) + 1e-12
        if chdtrc(len(effect), np.sum(effect**2 / variance)) > OPTIONS.significance_level:
            return False
        projection = residuals @ (effect / variance)[:, None]
        effects, variances = (
            sums @ (indicator * projection),
            spread * (sums @ projection**2) + 1e-12,
        )
        if np.count_nonzero(np.bincount(self.domain)) == 1:
            return True
        z = effects / np.sqrt(variances)
        others = np.arange(len(z)) != z.argmax()
        support = effects[others].sum() / np.sqrt(variances[others].sum())
        return bool(support > 2 and z.min() > -3)


def build_indicator_matrix(groups: IntArray) -> Any:
    """Return the sparse group-by-row indicators, whose product with rows sums each group."""
    return sparse.csc_array((np.ones(len(groups)), groups, np.arange(len(groups) + 1)))


def _subtract_group_means(values: FloatArray, groups: IntArray) -> FloatArray:
    return (
        values
        - (build_indicator_matrix(groups) @ values / np.bincount(groups).clip(1)[:, None])[groups]
    )
