"""Names and inferred types of a table's columns."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy import sparse

from skda._data.encoding.cells import StringColumn, read_cells
from skda._data.encoding.quantities import NumericParser
from skda._data.encoding.text import is_free_text
from skda._data.frames import convert_to_pandas
from skda._utils.typing import Table


def infer_column_kinds(table: Table) -> dict[str, str]:
    """Return each column's kind: "number", "date", "time", "category", "text" or "empty"."""
    frame, kinds = convert_to_frame(convert_to_pandas(table)), {}
    for i, name in enumerate(get_feature_names(frame)):
        cells = read_cells(frame.iloc[:, i], name)
        if detected := NumericParser.detect(cells, name):
            kinds[name] = "empty" if np.isnan(detected[1]).all() else detected[0].kind
        else:
            kinds[name] = (
                "text" if isinstance(cells, StringColumn) and is_free_text(cells) else "category"
            )
    return kinds


def get_feature_names(X: Table, indices: Iterable[int] | None = None) -> tuple[str, ...]:
    """Return the column names at `indices` (default: all), with `x0`, `x1`, … if unnamed."""
    labels = X.columns.tolist() if isinstance(X, pd.DataFrame) else range(np.shape(X)[1])
    selected = range(len(labels)) if indices is None else indices
    return tuple(name if isinstance(name := labels[i], str) else f"x{i}" for i in selected)


def convert_to_frame(X: Table) -> pd.DataFrame:
    """Return a DataFrame, which shares the memory of any table but a sparse one."""
    if isinstance(X, pd.DataFrame):
        return X
    return pd.DataFrame(X.toarray() if sparse.issparse(X) else X, copy=False)
