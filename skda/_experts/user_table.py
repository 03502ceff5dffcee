"""Writing a batch's converted and imputed values back into the user's own table."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial.distance import cdist

from skda._data.batch import take_rows
from skda._data.encoding import TableEncoder
from skda._data.encoding.cells import StringColumn
from skda._data.encoding.options import OPTIONS
from skda._experts.base import ScoredBatch
from skda._utils.typing import BoolArray, FloatArray, Table


class Categories(NamedTuple):
    """Some values of a categorical feature that the encoder stores, the most frequent first."""

    values: list[Any]
    encoded: FloatArray
    """Shape (n_values, n_columns of the feature)."""
    dtype: pd.CategoricalDtype | None
    """The feature's dtype if it is categorical, with these values only."""

    def impute_column(self, column: pd.Series, rows: BoolArray, X: FloatArray) -> Any:
        """Return the cells of `column`, with the value that is nearest to `X` in `rows`."""
        cells, dtype = column.to_numpy(object, copy=True), self.dtype
        cells[rows] = np.array(self.values, object)[cdist(X, self.encoded).argmin(axis=1)]
        if dtype is None:
            return cells
        # An estimator may read the codes, so the categories keep their order.
        if column.dtype == "category" and dtype.categories.isin(column.cat.categories).all():
            return pd.Categorical(cells, dtype=column.dtype)
        found = pd.Categorical(cells).categories
        return pd.Categorical(cells, dtype.categories.union(found, sort=False), dtype.ordered)


@dataclass(frozen=True)
class TableCorrector:
    """What an estimator saw of each feature, so that it can read the corrected rows.

    A missing value is imputed, unless the estimator saw one in that feature.
    """

    encoder: TableEncoder
    has_missing: BoolArray
    empty_dtypes: list[str]
    """Each feature's dtype where a batch has no value of it, from which to infer one."""
    categories: dict[int, Categories]

    @classmethod
    def fit(cls, table: Table, encoder: TableEncoder) -> Self | None:
        """Return None for a sparse matrix, which an estimator receives unchanged."""
        if sparse.issparse(table) or encoder.dense is not None:
            return None
        frame, features = pd.DataFrame(table), np.flatnonzero(encoder.is_categorical).tolist()
        found = {i: _find_categories(table, i, encoder) for i in features}
        return cls(
            encoder,
            has_missing=frame.isna().to_numpy().any(axis=0),
            empty_dtypes=list(map(_get_nullable_dtype, frame.dtypes)),
            categories={i: categories for i, categories in found.items() if categories.values},
        )

    def correct_table(self, batch: ScoredBatch) -> Table:
        """Return the batch's table with those values replaced in which `batch.X` differs."""
        table = batch.original.table
        frame = pd.DataFrame(table)
        is_missing = frame.isna().to_numpy()
        empty = np.flatnonzero(is_missing.all(axis=0)).tolist()
        frame = frame.copy(deep=False)
        for i in empty if isinstance(table, pd.DataFrame) else ():
            if frame.iloc[:, i].dtype.name != self.empty_dtypes[i]:
                frame.isetitem(i, pd.Series(None, frame.index, self.empty_dtypes[i]))
        replaced = self._correct_numbers(frame, batch) | self._impute_categories(
            frame, batch, is_missing & ~self.has_missing
        )
        if not (empty or replaced):
            return table
        for i, column in replaced.items():
            frame.isetitem(i, column)
        return frame if isinstance(table, pd.DataFrame) else frame.to_numpy()

    def _correct_numbers(self, frame: pd.DataFrame, batch: ScoredBatch) -> dict[int, pd.Series]:
        encoder, columns = self.encoder, self.encoder.columns
        indices = np.flatnonzero(columns.plain[encoder.numeric])
        variables = encoder.numeric[indices]
        features, encoded = columns.origin[variables], columns.variable.searchsorted(variables)
        before, after = batch.original.packed[:, variables], batch.X[:, encoded]
        changed = (after != before) & ~(np.isnan(before) & self.has_missing[features])
        changed &= ~columns.discrete[encoded] | np.isnan(before)
        if not changed.any():
            return {}
        values, replaced = encoder.scaling.take(indices).inverse_transform(after), {}
        for i in np.flatnonzero(changed.any(axis=0)):
            column = frame.iloc[:, features[i]]
            if column.dtype.kind in "iu":
                limits = np.iinfo(getattr(column.dtype, "numpy_dtype", column.dtype))
                values[:, i] = values[:, i].round().clip(limits.min, limits.max)
            if column.dtype.kind in "fiu" or not isinstance(batch.original.table, pd.DataFrame):
                replacement = pd.Series(values[:, i], column.index).astype(column.dtype)
                replaced[features[i]] = column.mask(changed[:, i], replacement.array)
        return replaced

    def _impute_categories(
        self, frame: pd.DataFrame, batch: ScoredBatch, is_imputed: BoolArray
    ) -> dict[int, pd.Series]:
        """Give those cells, and excluded features, the category that is nearest to `batch.X`."""
        feature, replaced = self.encoder.columns.feature, {}
        is_excluded = batch.excluded[feature.searchsorted(np.arange(frame.shape[1]))]
        is_imputed = is_imputed | is_excluded
        for i in self.categories.keys() & np.flatnonzero(is_imputed.any(axis=0)).tolist():
            rows = is_imputed[:, i]
            X = batch.X[np.ix_(rows, feature == i)]
            cells = self.categories[i].impute_column(frame.iloc[:, i], rows, X)
            replaced[i] = pd.Series(cells, frame.index, self.empty_dtypes[i])
        return replaced


def _get_nullable_dtype(dtype: Any) -> str:
    """Return the name of a like dtype that holds missing values. A name has no categories."""
    if isinstance(dtype, pd.ArrowDtype) and dtype.kind == "O":
        return "object"
    return "float64" if dtype.kind in "iub" else str(dtype)


def _find_categories(table: Table, feature: int, encoder: TableEncoder) -> Categories:
    column, columns = pd.DataFrame(table).iloc[: OPTIONS.max_fit_rows, feature], encoder.columns
    codes = StringColumn.from_series(column, encoder.names[feature]).codes
    _, first_rows, counts = np.unique(codes, return_index=True, return_counts=True)
    rows = first_rows[np.argsort(-counts, kind="stable")[: OPTIONS.max_categories]]
    packed = encoder.pack(take_rows(table, rows))
    is_stored = ~encoder.find_unknown(packed)[:, columns.origin.searchsorted(feature)]
    encoded = columns.unpack(packed[is_stored])[:, columns.feature == feature]
    values = column.iloc[rows[is_stored]]
    dtype = values.cat.remove_unused_categories().dtype if values.dtype == "category" else None
    return Categories(values.tolist(), encoded, dtype)
