"""Cross-fitted ridge regression, which reduces many sparse columns to a few dense scores.

On the indicators of a column's categories, this is target encoding.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from skda._data.encoding.labels import Labels
from skda._data.encoding.options import OPTIONS
from skda._utils.typing import FloatArray, IntArray

type Solver = Callable[..., FloatArray]


class SparseRidge(NamedTuple):
    """The `weights` of the `used` columns, which have at least two entries."""

    used: IntArray
    weights: FloatArray

    @classmethod
    def fit(cls, matrix: Any, labels: Labels, *solvers: Solver) -> tuple[Self, FloatArray]:
        """Return the model with the least cross-validated error, and its out-of-fold scores."""
        used, targets, folds = _find_recurring_columns(matrix), labels.residuals, labels.folds
        design = matrix[:, used]
        rows = np.random.default_rng(0).permutation(len(folds))[: OPTIONS.max_tuning_rows]
        sample = design[rows][:, _find_recurring_columns(design[rows])]

        def compute_error(solve: Solver) -> float:
            scores = _cross_fit(solve, sample, targets[rows], folds[rows])
            return float(np.sum((targets[rows] - scores) ** 2))

        best = min(
            (
                partial(solver, penalty=size)
                for solver in solvers
                for size in OPTIONS.ridge_penalties
            ),
            key=compute_error,
        )
        return cls(used, best(design, targets)), _cross_fit(best, design, targets, folds)

    def predict(self, matrix: Any) -> FloatArray:
        """Return the scores of new rows."""
        return matrix[:, self.used] @ self.weights


def _find_recurring_columns(matrix: Any) -> IntArray:
    return np.flatnonzero(np.bincount(matrix.indices, minlength=matrix.shape[1]) > 1)


def _cross_fit(solve: Solver, design: Any, targets: FloatArray, folds: IntArray) -> FloatArray:
    scores = np.zeros(targets.shape)
    for fold in np.unique(folds):
        is_test = folds == fold
        scores[is_test] = design[is_test] @ solve(design[~is_test], targets[~is_test])
    return scores


def solve_ridge(design: Any, targets: FloatArray, penalty: float | FloatArray) -> FloatArray:
    """Solve (XᵀX + diag(penalty)) W = XᵀT by conjugate gradients, to 1% relative error.

    The system is scaled to a unit diagonal, so indicators of one column take a single iteration.
    """
    scale, transposed = (_compute_gram_diagonal(design) + penalty) ** -0.5, design.T
    right = scale * (transposed @ targets)

    def multiply_gram(flat: FloatArray) -> FloatArray:
        weights = scale * flat.reshape(right.shape)
        return np.ravel(scale * (transposed @ (design @ weights) + penalty * weights))

    gram = LinearOperator((right.size, right.size), multiply_gram, dtype=float)
    return scale * cg(gram, right.ravel(), rtol=0.01, maxiter=50)[0].reshape(right.shape)


def solve_adaptive_ridge(design: Any, targets: FloatArray, penalty: float) -> FloatArray:
    """Solve with a lower penalty on each column of higher univariate relevance (1 for noise)."""
    explained = np.sum((design.T @ targets) ** 2, axis=1, keepdims=True) / (
        _compute_gram_diagonal(design) + 1
    )
    chance = np.sum(targets**2) / max(len(targets), 1) + 1e-300
    return solve_ridge(design, targets, penalty / (0.5 + explained / chance))


def add_intercept(matrix: Any) -> Any:
    """Return a sparse matrix with a constant column, large enough for no penalty to matter."""
    constant = sparse.csr_array(np.full((matrix.shape[0], 1), 10.0))
    return sparse.hstack([matrix, constant], format="csr")


def _compute_gram_diagonal(design: Any) -> FloatArray:
    """Return the diagonal of XᵀX, as a column."""
    return np.bincount(design.indices, design.data**2, design.shape[1])[:, None].astype(float)
