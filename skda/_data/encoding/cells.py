"""Normalisation of pandas' column types to numbers or factorised strings."""

import unicodedata
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from pandas.api import types

from skda._utils.typing import FloatArray, IntArray

MISSING_STRING = ""


class NumericColumn(NamedTuple):
    """Values of a numeric dtype: a "number", or a "date" or "time" in seconds."""

    kind: str
    values: FloatArray


class StringColumn(NamedTuple):
    """A factorised column. `strings[0]` is `MISSING_STRING`."""

    strings: list[str]
    codes: IntArray
    """Each row's index in `strings`."""
    is_text: bool
    """Whether the strings may be parsed as numbers. False for a categorical dtype."""

    @classmethod
    def from_series(cls, column: pd.Series, name: str) -> Self:
        is_text = not isinstance(column.dtype, pd.CategoricalDtype)
        try:
            codes, values = pd.factorize(column)
        except TypeError, NotImplementedError:  # some values are lists or dicts
            if column.dropna().map(types.is_list_like).mean() > 0.5:
                raise ValueError(
                    f"Column {name!r} holds lists or records. Give each of their parts a column, "
                    "or join a list of words into one text."
                ) from None
            codes, values = pd.factorize(column.map(_format_value, na_action="ignore"))
            is_text = False
        return cls([MISSING_STRING, *map(_format_value, values.tolist())], codes + 1, is_text)

    def count_rows(self) -> IntArray:
        """Return the row count of each string."""
        return np.bincount(self.codes, minlength=len(self.strings))


def convert_to_numpy_dtype(column: pd.Series) -> pd.Series:
    """Return an Arrow or a sparse column in the NumPy type that holds the same values."""
    if isinstance(column.dtype, pd.SparseDtype):
        return column.sparse.to_dense()
    if isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind not in "fiubU":
        return column.array.__arrow_array__().to_pandas(date_as_object=False)
    return column


def read_cells(column: pd.Series, name: str) -> NumericColumn | StringColumn:
    """Return a column's numbers if its dtype is numeric or temporal, and else its strings."""
    column = convert_to_numpy_dtype(column)
    if isinstance(column.dtype, pd.IntervalDtype):
        column = pd.Series(column.array.mid)
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        column = column.dt.tz_convert(None)
    kind = column.dtype.kind
    if kind == "c":
        raise ValueError(f"Complex data not supported: split column {name!r} into two real ones.")
    if kind in "mM":
        return NumericColumn(
            "date" if kind == "M" else "time", convert_to_seconds(column.to_numpy())
        )
    if kind in "fiub":
        return NumericColumn("number", column.to_numpy(dtype=float, na_value=np.nan))
    numeric_types = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
    if column.dtype == object and types.infer_dtype(column) in numeric_types:
        return NumericColumn("number", column.where(column.notna(), np.nan).to_numpy(dtype=float))
    return StringColumn.from_series(column, name)


def convert_to_seconds(times: np.ndarray) -> FloatArray:
    """Return durations as seconds, and dates as seconds since 1970, whatever their range."""
    per_second = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[np.datetime_data(times.dtype)[0]]
    return np.where(np.isnat(times), np.nan, times.astype(np.int64) / per_second)


def normalize_text(string: str) -> str:
    """Return `string` in NFKC form, case-folded and with whitespace collapsed."""
    return " ".join(unicodedata.normalize("NFKC", string).casefold().split())


def _format_value(value: object) -> str:
    """Format 1 and 1.0 identically, since a missing value casts integers to floats."""
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()
