"""Tables and columns of other libraries than pandas, such as polars and Arrow."""

import sys
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd


def convert_to_pandas(data: Any) -> Any:
    """Return another library's table or column as pandas' own, and anything else as it is."""
    if isinstance(data, pd.DataFrame | pd.Series | np.ndarray):
        return data
    wrapped = wrap_native(data)
    if isinstance(wrapped, nw.LazyFrame):
        wrapped = wrapped.collect()
    if isinstance(wrapped, nw.DataFrame):
        return pd.DataFrame(
            {column.name: _convert_column(column) for column in wrapped.iter_columns()}
        )
    return _convert_column(wrapped) if isinstance(wrapped, nw.Series) else data


def get_column_names(table: Any) -> Any:
    """Return the names of a table's columns, of which an array has none."""
    if isinstance(table, pd.DataFrame) or is_dask_frame(table):
        return table.columns
    wrapped = wrap_native(table)
    is_table = isinstance(wrapped, nw.DataFrame | nw.LazyFrame)
    return wrapped.collect_schema().names() if is_table else []


def wrap_native(data: Any) -> Any:
    """Return a table or column as narwhals' own, and anything else as it is."""
    if _is_instance(data, "pyarrow", "RecordBatch"):  # which narwhals does not support
        data = sys.modules["pyarrow"].table(data)
    elif is_dask_frame(data) or _is_instance(data, "dask.dataframe", "Series"):
        data = data.compute()  # narwhals needs a plugin for Dask
    return nw.from_native(data, pass_through=True, allow_series=True)


def is_dask_frame(data: Any) -> bool:
    """Return whether `data` is a Dask DataFrame, without importing Dask."""
    return _is_instance(data, "dask.dataframe", "DataFrame")


def _is_instance(data: Any, module: str, name: str) -> bool:
    """Return `isinstance(data, module.name)`, without importing `module`."""
    return isinstance(data, getattr(sys.modules.get(module), name, ()))


def _convert_column(column: Any) -> pd.Series:
    """Convert by way of NumPy, since polars' own conversion needs pyarrow."""
    if column.dtype in (nw.Categorical, nw.Enum):
        return _convert_column(column.cast(nw.String)).astype("category")
    is_numpy = not (column.dtype.is_nested() or column.dtype in (nw.Int128, nw.UInt128))
    values = column.to_numpy() if is_numpy else column.to_list()
    is_objects = isinstance(values, list) or values.dtype == object
    return pd.Series(values, name=column.name, dtype=object if is_objects else None)
