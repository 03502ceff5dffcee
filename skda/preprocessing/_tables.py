"""Writing values into a copy of the input table, of any supported type."""

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from skda._data.frames import wrap_native
from skda._data.validation import DomainColumn, has_column, list_domain_columns, split_domains
from skda._utils.typing import FloatArray, IntArray, Table


def replace_features(
    X: Table, domain_column: DomainColumn, features: IntArray, values: FloatArray
) -> Table:
    """Return `X` without its domain column, and with `values` in the columns `features`."""
    table, _ = split_domains(X, None, domain_column)
    if sparse.issparse(table):
        return type(X)(_write_sparse(table, features, values))
    if not isinstance(table, pd.DataFrame):
        if isinstance(X, list | tuple):
            table = pd.DataFrame(table).infer_objects().to_numpy()
        return _write_array(table, features, values)
    table = _write_frame(table, features, values)
    if isinstance(X, pd.DataFrame):
        return table
    frame = wrap_native(X).lazy().collect()
    if has_column(X, domain_column):
        frame = frame.drop(list_domain_columns(domain_column))
    columns = [table.iloc[:, i] for i in features]
    written = (
        nw.new_series(column.name, column.to_numpy(), backend=frame.implementation)
        for column in columns
    )
    return frame.with_columns(series.fill_nan(None) for series in written).to_native()


def _write_array(table: np.ndarray, features: IntArray, values: FloatArray) -> np.ndarray:
    kind = table.dtype.kind
    dtype = table.dtype if kind == "f" else float if kind in "iub" else object
    if len(features) == table.shape[1]:
        return values.astype(dtype, copy=False)
    table = table.astype(dtype)
    table[:, features] = values
    return table


def _write_sparse(table: Table, features: IntArray, values: FloatArray) -> Table:
    others = np.setdiff1d(np.arange(table.shape[1]), features)
    written = values.astype(table.dtype if table.dtype.kind == "f" else float)
    joined = sparse.hstack([sparse.csc_array(written), table[:, others]], format="csc")
    return joined[:, np.argsort(np.r_[features, others])]


def _write_frame(table: pd.DataFrame, features: IntArray, values: FloatArray) -> pd.DataFrame:
    """Integer columns become float. Float dtypes and nullability are preserved."""
    written = pd.DataFrame(values, table.index, copy=False)
    for i, dtype in enumerate(table.dtypes.iloc[features]):
        if dtype.kind == "f" and dtype != np.float64:
            written[i] = written[i].astype(dtype)
        elif dtype.kind in "iu" and not isinstance(dtype, np.dtype):
            written[i] = written[i].astype("Float64")
    others = np.setdiff1d(np.arange(table.shape[1]), features)
    joined = pd.concat([written, table.iloc[:, others]], axis=1)
    return joined.iloc[:, np.argsort(np.r_[features, others])].set_axis(table.columns, axis=1)
