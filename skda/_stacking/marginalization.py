"""Correcting the class proportions of a batch that lacks a column of class-dependent spread.

A prediction is averaged over draws of a missing column, given its regression on the others. That
regression cannot carry a class's spread, so a column that differs mainly in spread stays at its
conditional mean. This is typical of the class in which it varies least, and trees that were trained
with columns dropped at random measure the bias.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skda._data.sources import Sources
from skda._experts.pooled import select_tree_columns
from skda._numerics.relevance import find_spread_columns
from skda._numerics.selection_bias import compute_prior_factors
from skda._numerics.trees import TreeEnsemble, fit_boosting
from skda._utils.typing import BoolArray, FloatArray, IntArray


@dataclass(frozen=True)
class MarginalizationOptions:
    """The training of the trees, and the bias of imputation from which it is corrected."""

    max_rows: int = 4000
    max_dropout_rate: float = 0.7
    """Each row has its own rate up to this one, since a batch may lack one column or most."""
    bias_range: tuple[float, float] = (0.05, 0.1)
    """The largest change of a class's mean probability, between imputing and dropping."""


OPTIONS = MarginalizationOptions()


@dataclass(frozen=True)
class MarginalModel:
    """Gradient boosting that was trained on rows with random features missing."""

    trees: TreeEnsemble
    spread_columns: BoolArray
    """The continuous columns that differ between the classes more in spread than in mean."""

    @classmethod
    def fit(
        cls, sources: Sources, columns: IntArray | slice, rng: np.random.Generator
    ) -> Self | None:
        """Return None if no column differs mainly in spread."""
        sources = sources.sample(OPTIONS.max_rows, rng).resample(rng)
        # A small table is repeated, so that each row is seen under several masks.
        sources = sources.take(
            np.arange(min(2 * len(sources.y), OPTIONS.max_rows)) % len(sources.y)
        )
        rates = rng.uniform(0, OPTIONS.max_dropout_rate, (len(sources.y), 1))
        is_dropped = rng.random((len(rates), len(sources.columns.names))) < rates
        seed = int(rng.integers(2**30))
        spread_columns = find_spread_columns(sources.X, sources.y) & ~sources.columns.discrete
        if not spread_columns.any():
            return None
        X = np.where(is_dropped[:, sources.columns.feature], np.nan, sources.X)
        # Columns that differ between the classes in spread alone count too.
        squares = sources.with_values(sources.X[:, columns] ** 2)
        relevance = np.maximum(sources.select_columns(columns).relevance, squares.relevance)
        selected = np.arange(X.shape[1])[columns][select_tree_columns(relevance, 30)]
        targets = sources.outcome.make_targets(sources.y)
        return cls(fit_boosting(X, targets, selected, seed), spread_columns)

    def compute_factors(
        self, X: FloatArray, excluded: BoolArray, proba: FloatArray, prior: FloatArray
    ) -> FloatArray | None:
        """Return the factors on the odds that remove the bias of imputation from `proba`, if any.

        `X` holds a batch's imputed rows. The trees are weaker than the ensemble, so they correct
        its class proportions only, and only as far as it shares their own bias on imputed rows.
        """
        excluded = excluded & self.spread_columns
        if not excluded[self.trees.columns].any():
            return None
        marginal = self.trees.predict(np.where(excluded, np.nan, X)).mean(axis=0)
        bias, mean = self.trees.predict(X).mean(axis=0) - marginal, proba.mean(axis=0)
        weight = np.interp(np.abs(bias).max(), OPTIONS.bias_range, (0, 1))
        weight *= np.clip((mean - marginal) @ bias / (bias @ bias + 1e-12), 0, 1)
        if not weight:
            return None
        return compute_prior_factors(proba, mean + weight * (marginal - mean), prior)
