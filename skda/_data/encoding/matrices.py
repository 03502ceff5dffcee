"""Wide sparse matrices, as a bounded number of dense variables."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from skda._data.encoding.labels import Labels
from skda._data.encoding.options import OPTIONS
from skda._data.encoding.ridge import SparseRidge, add_intercept, solve_adaptive_ridge, solve_ridge
from skda._utils.typing import FloatArray, IntArray, Table


def is_wide_sparse(X: Table) -> bool:
    """Return whether `X` is sparse and too wide to be made dense."""
    if np.shape(X)[1] <= OPTIONS.max_dense_columns:
        return False
    if isinstance(X, pd.DataFrame):
        return all(
            isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0 for dtype in X.dtypes
        )
    return sparse.issparse(X)


def count_dense_columns(X: Table) -> int:
    """Return an upper bound on the number of columns of `X` that are made dense."""
    return OPTIONS.max_dense_columns if is_wide_sparse(X) else X.shape[1]


def convert_to_csr(X: Table) -> Any:
    """Return a copy of any table of numbers as a CSR array, with no zero or duplicate stored."""
    if isinstance(X, pd.DataFrame):
        X = X.sparse.to_coo() if is_wide_sparse(X) else X.to_numpy(dtype=float, na_value=np.nan)
    matrix = sparse.csr_array(X, dtype=float, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if (infinite := np.isinf(matrix.data)).any():
        raise ValueError(
            f"Column {matrix.indices[infinite.argmax()]} contains infinity. Replace it with a "
            "finite value, or with NaN to mark it as missing."
        )
    return matrix


def select_dense_columns(matrix: Any) -> IntArray:
    """Return the indices of the densest columns, which become features of their own."""
    counts = np.bincount(matrix.indices, minlength=matrix.shape[1])
    size = np.count_nonzero(counts >= OPTIONS.min_density * matrix.shape[0])
    return np.sort(
        np.argsort(-counts, kind="stable")[: np.clip(size, 1, OPTIONS.max_dense_columns)]
    )


class SparseMatrixEncoder(NamedTuple):
    """A regression of the labels on all columns, each in units of its mean entry."""

    units: FloatArray
    model: SparseRidge

    @classmethod
    def fit(cls, matrix: Any, labels: Labels) -> tuple[Self, FloatArray]:
        """Return the encoder and the out-of-fold scores."""
        sums, counts = (
            np.bincount(matrix.indices, weights, matrix.shape[1])
            for weights in (np.abs(np.nan_to_num(matrix.data)), None)
        )
        units = np.where(sums > 0, sums / counts.clip(1), 1)
        model, scores = SparseRidge.fit(
            _compress_values(matrix, units), labels, solve_ridge, solve_adaptive_ridge
        )
        return cls(units, model), scores

    def transform(self, matrix: Any, name: str) -> FloatArray:
        """Return the scores of new rows."""
        return self.model.predict(_compress_values(matrix, self.units))

    def inverse_transform(self, scores: FloatArray) -> np.ndarray:
        """Raise ValueError, since the scores are not invertible."""
        raise ValueError("Rows of a wide sparse matrix cannot be rebuilt. Fit on a dense table.")


def _compress_values(matrix: Any, units: FloatArray) -> Any:
    values = np.arcsinh(np.nan_to_num(matrix.data) / units[matrix.indices])
    return add_intercept(sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape))
