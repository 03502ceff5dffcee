"""Quadratic programs over the weights of a mixture, in cvxpy."""

import threading
from contextlib import suppress

import numpy as np

from skda._utils.typing import FloatArray

_LOCK = threading.Lock()  # cvxpy has global state


def solve_simplex_qp(gram: FloatArray, products: FloatArray) -> FloatArray:
    """Minimise wᵀ gram w − 2 productsᵀw over w ≥ 0 with Σw = 1, for a positive definite `gram`."""
    import cvxpy as cp

    scale = gram.diagonal().min()  # the solver's tolerances are absolute
    with _LOCK:
        variable = cp.Variable(len(gram), nonneg=True)
        objective = (
            cp.quad_form(variable, cp.psd_wrap(gram / scale)) - 2 * products / scale @ variable
        )
        problem = cp.Problem(cp.Minimize(objective), [cp.sum(variable) == 1])
        with suppress(cp.SolverError):  # it leaves the status None
            problem.solve(solver="CLARABEL")
    if problem.status not in {"optimal", "optimal_inaccurate"}:
        raise FloatingPointError(
            f"The quadratic program for the mixture weights ended with status {problem.status!r}. "
            "Choose a solver or an estimator that does not use cvxpy."
        )
    weights = np.asarray(variable.value).clip(0)
    return weights / weights.sum()
