"""The labelled rows, as numerical code sees them."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from skda._data.batch import Batch, take_rows
from skda._data.columns import Columns
from skda._data.targets import ClassificationTarget, Target
from skda._numerics.relevance import compute_feature_relevance
from skda._numerics.sampling import compute_class_fractions, sample_fractions, sample_strata
from skda._utils.serialization import PrePickledList
from skda._utils.typing import BoolArray, FloatArray, IntArray, Table

MAX_COPIED_BYTES = 2**25
"""Fewer are faster to copy to a job than to share: joblib takes 0.1 s to remove a shared file."""


@dataclass(frozen=True)
class Sources:
    """Encoded, labelled and weighted rows of the source domains.

    Parameters
    ----------
    packed : ndarray of shape (n_rows, n_variables)
        The rows, with each category as a code. `X` has an indicator per category instead.
    y : ndarray of shape (n_rows,)
        The encoded labels: for a classifier, indices into `classes_`. A class may have no row.
    domain : ndarray of shape (n_rows,)
        Codes from 0 to ``n_domains - 1``, each of which has a row.
    weight : ndarray of shape (n_rows,)
        How much each row counts. It is positive, and 1 for an ordinary row.
    outcome : Target
        The type of `y`, and its encoding.
    columns : Columns
        Which feature each column of `X` belongs to.
    encoder : TableEncoder or None, default=None
        The fitted map from the user's table to `packed`.
    table : DataFrame, ndarray or None, default=None
        The same rows as the user passed them, if the model has an `estimator` that reads them.
    positions : ndarray of shape (n_rows,) or None, default=None
        Each row's position in the table that `fit` received.
    category_scores : ndarray or None, default=None
        See `Batch`.
    """

    packed: FloatArray
    y: NDArray[Any]
    domain: IntArray
    weight: FloatArray
    outcome: Target
    columns: Columns
    encoder: Any = None
    table: Table = None
    positions: Any = None
    category_scores: Any = None

    @classmethod
    def from_arrays(cls, X: FloatArray, y: IntArray, domain: IntArray) -> Self:
        """Return sources of numeric rows with equal weights, given codes of classes and domains."""
        classes = ClassificationTarget(np.arange(y.max() + 1))
        return cls(X, y, domain, np.ones(len(y)), classes, Columns.numeric(X.shape[1]))

    @cached_property
    def X(self) -> FloatArray:
        """The encoded rows, of shape (n_rows, n_columns). They are unpacked on first use."""
        return self.columns.unpack(self.packed)

    @property
    def n_domains(self) -> int:
        """The number of sources."""
        return int(self.domain.max()) + 1

    @property
    def n_classes(self) -> int:
        """The number of classes, or of the outcome's strata."""
        return self.outcome.n_strata

    @cached_property
    def strata(self) -> IntArray:
        """Each row's class, or its stratum of the outcome."""
        return self.outcome.assign_strata(self.y)

    @property
    def cell(self) -> IntArray:
        """Each row's (domain, class) pair, as a flat index into `counts`."""
        return self.domain * self.n_classes + self.strata

    @cached_property
    def counts(self) -> IntArray:
        """The number of rows in each cell, of shape (n_domains, n_classes)."""
        return self._count_cells(None)

    @cached_property
    def weighted_counts(self) -> FloatArray:
        """The weight in each cell, of shape (n_domains, n_classes)."""
        return self._count_cells(self.weight)

    @property
    def proportions(self) -> FloatArray:
        """Each class's fraction of the weight."""
        return self.weighted_counts.sum(axis=0) / self.weight.sum()

    @cached_property
    def relevance(self) -> FloatArray:
        """For each encoded column, a scale that grows with its dependence on the label."""
        return compute_feature_relevance(self.X, self.strata, self.domain)

    def to_batch(self) -> Batch:
        """Return the rows without their labels and domains."""
        return Batch(
            self.packed, self.columns, table=self.table, category_scores=self.category_scores
        )

    def select_columns(self, columns: IntArray | slice) -> Self:
        """Return the rows on some encoded columns. A slice is all of them."""
        if isinstance(columns, slice) or len(columns) == len(self.columns.variable):
            return self
        layout = replace(Columns.numeric(len(columns)), discrete=self.columns.discrete[columns])
        return replace(self, packed=self.X[:, columns], columns=layout)

    def with_values(self, X: FloatArray) -> Self:
        """Return the same labelled rows, described by other numbers."""
        return replace(self, packed=X, columns=Columns.numeric(X.shape[1]))

    def take(self, rows: IntArray | BoolArray) -> Self:
        """Return some rows, with the domains that remain renumbered in the same order."""
        domain = self.domain[rows]
        domain = (np.cumsum(np.bincount(domain) > 0) - 1)[domain]
        names = "packed", "y", "weight", "table", "positions", "category_scores"
        return replace(self, domain=domain, **{n: take_rows(getattr(self, n), rows) for n in names})

    def sample(self, size: int, rng: np.random.Generator) -> Self:
        """Return about `size` rows at most, with no cell left empty that was not."""
        return self if len(self.y) <= size else self.take(sample_strata(self.cell, size, rng))

    def thin(self, size: int, rng: np.random.Generator) -> Self:
        """Like `sample`, but keep more rows of the rare classes, at a lower weight."""
        if len(self.y) <= size:
            return self
        fractions = compute_class_fractions(self.counts.sum(axis=0), size)
        subset = self.take(sample_fractions(self.cell, np.tile(fractions, self.n_domains), rng))
        return replace(subset, weight=subset.weight * (fractions.min() / fractions)[subset.strata])

    def merged(self, min_rows: int) -> IntArray:
        """Return a new code for each domain, under which those of fewer rows are all one."""
        small = self.counts.sum(axis=1) < min_rows
        return np.unique(
            np.where(small, small.argmax(), np.arange(len(small))), return_inverse=True
        )[1]

    def resample(self, rng: np.random.Generator) -> Self:
        """Return about as many rows, of equal weight, with each repeated as its weight says.

        Systematic resampling drops few rows where the weights are alike. No cell is left empty.
        """
        if np.ptp(self.weight) < 1e-9:
            return self
        order = rng.permutation(len(self.y))
        order = order[np.argsort(self.cell[order], kind="stable")]
        copies = np.diff(np.floor(np.cumsum(self.weight[order]) + rng.random()), prepend=0)
        firsts = np.flatnonzero(np.diff(self.cell[order], prepend=-1))
        copies[firsts[np.add.reduceat(copies, firsts) == 0]] = 1
        subset = self.take(np.repeat(order, copies.astype(int)))
        return replace(subset, weight=np.ones(len(subset.y)))

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what is cached, and keep joblib from sharing small rows through a file."""
        state = {field.name: getattr(self, field.name) for field in fields(self)}
        wrap = PrePickledList if self.packed.nbytes < MAX_COPIED_BYTES else list
        return state | {"packed": wrap([self.packed])}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, packed=state["packed"][0])

    def _count_cells(self, weight: FloatArray | None) -> NDArray[Any]:
        size = self.n_domains * self.n_classes
        return np.bincount(self.cell, weight, size).reshape(-1, self.n_classes)
