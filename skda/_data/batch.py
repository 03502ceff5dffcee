"""The rows of one domain that is to be predicted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from skda._data.columns import Columns
from skda._numerics.sampling import sample_by_content
from skda._utils.typing import BoolArray, FloatArray, IntArray, Table


@dataclass(frozen=True)
class Batch:
    """Encoded rows of one domain, and what else is known of it.

    Parameters
    ----------
    packed : ndarray of shape (n_rows, n_variables)
        The rows, with each category as a code. `X` has an indicator per category instead.
    columns : Columns
        Which feature each column of `X` belongs to.
    source : int or None, default=None
        The index in `domains_` of the name that the rows came with, if `fit` saw that name.
    y : ndarray of shape (n_rows,) or None, default=None
        The rows' encoded labels as floats, with NaN for an unknown one. None if none was given.
    class_prior : ndarray of shape (n_classes,) or None, default=None
        The domain's class proportions, if the user knows them.
    labelled : Batch or None, default=None
        Set by `sample`: the domain's labelled rows, whether the sample holds them or not.
    rows : ndarray of shape (n_rows,) or None, default=None
        Set by `sample`: the positions of its rows in the whole batch.
    table : DataFrame, ndarray or None, default=None
        The same rows as the user passed them, if the model has an `estimator` that reads them.
    category_scores : ndarray of shape (n_rows, n_target_encoded) or None, default=None
        For the sources' rows, whose target encoding in `packed` is cross-fitted: the final score of
        each such category, which identifies it.
    is_complete : bool, default=False
        Whether the rows are a uniform sample of all those that will be predicted with their state.
    whole_odds : float, default=1.0
        A factor on the prior odds that the rows are representative of their domain.
    """

    packed: FloatArray
    columns: Columns
    source: int | None = None
    y: FloatArray | None = None
    class_prior: FloatArray | None = None
    labelled: Batch | None = None
    rows: Any = None
    table: Table = None
    category_scores: Any = None
    is_complete: bool = False
    whole_odds: float = 1.0

    @cached_property
    def X(self) -> FloatArray:
        """The encoded rows, of shape (n_rows, n_columns). They are unpacked on first use."""
        return self.columns.unpack(self.packed)

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        """Return the rows of several batches, without their labels and sources."""
        if len(batches) == 1:
            return batches[0]
        table, tables = batches[0].table, [batch.table for batch in batches]
        if isinstance(table, pd.DataFrame):
            table = pd.concat(tables)
        elif table is not None:
            table = sparse.vstack(tables, "csr") if sparse.issparse(table) else np.vstack(tables)
        return cls(np.vstack([batch.packed for batch in batches]), batches[0].columns, table=table)

    def take(self, rows: IntArray | BoolArray | slice) -> Self:
        """Return some of the rows."""
        names = "packed", "y", "table", "category_scores"
        return replace(self, **{name: take_rows(getattr(self, name), rows) for name in names})

    def sample(self, size: int, features: IntArray | slice = slice(None)) -> Self:
        """Return up to `size` rows, chosen and ordered by their values of these features alone.

        Labels do not affect the choice, since labelled rows are often not representative.
        """
        rows = sample_by_content(self.packed, size, features)
        sample = replace(self.take(rows), rows=rows)
        if self.y is None or np.isnan(self.y).all():
            return sample
        labelled = self.take(~np.isnan(self.y))
        labelled = labelled.take(sample_by_content(labelled.packed, size, features))
        return replace(sample, labelled=labelled)


def take_rows(table: Table, rows: IntArray | BoolArray | slice) -> Table:
    """Return some rows of a DataFrame, an array or a sparse matrix. None stays None."""
    if isinstance(table, pd.DataFrame):
        return table.iloc[rows]
    return None if table is None else table[rows]
