from concurrent.futures import ThreadPoolExecutor

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from skda._numerics.simplex import solve_simplex_qp


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_solution_is_simplex_projection_at_any_scale(scale):
    weights = solve_simplex_qp(scale * np.eye(3), scale * np.array([0.9, 0.5, -0.4]))
    assert_allclose(weights, [0.7, 0.3, 0], atol=1e-6)


def test_concurrent_solves_return_their_own_weights():
    rng = np.random.default_rng(0)
    points, expected = rng.normal(size=(4, 9)), rng.dirichlet(np.full(4, 3), 12)
    gram = points @ points.T
    with ThreadPoolExecutor(3) as pool:
        actual = list(pool.map(lambda weights: solve_simplex_qp(gram, gram @ weights), expected))
    assert_allclose(actual, expected, atol=1e-5)


def test_solver_recovers_600_weights():
    expected = np.random.default_rng(0).dirichlet(np.full(600, 3))
    assert_allclose(solve_simplex_qp(np.eye(600), expected), expected, atol=1e-4)


def test_failed_solve_raises(monkeypatch):
    monkeypatch.setattr(cp.Problem, "status", "infeasible")
    with pytest.raises(FloatingPointError, match="status 'infeasible'"):
        solve_simplex_qp(np.eye(2), np.ones(2))
