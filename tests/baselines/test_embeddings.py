import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from skda._numerics.kernels import compute_gaussian_kernel
from skda.baselines._embeddings import (
    KernelMeanEmbeddings,
    KernelMeanMatcher,
    solve_mixture_weights,
)


def test_inner_products_are_mean_kernels_of_repeated_rows(make_shifted_domains):
    X, _, groups = make_shifted_domains(n_domains=3, n_rows=20)
    repeats = np.random.default_rng(0).integers(1, 5, len(X))
    embeddings = KernelMeanEmbeddings(X, groups, repeats / 2, 2.0)
    parts = [X[groups == g].repeat(repeats[groups == g], axis=0) for g in range(3)]
    expected = [[compute_gaussian_kernel(a, b, 2.0).mean() for a in parts] for b in parts]
    assert_allclose(embeddings.compute_gram(), expected)
    assert_allclose(embeddings.compute_inner_products(parts[1]), expected[1])


def test_weights_match_a_general_solver():
    points = np.random.default_rng(0).normal(size=(7, 9))
    basis, target = points[1:], points[0]
    expected = minimize(
        lambda w: np.sum((w @ basis - target) ** 2),
        np.full(6, 1 / 6),
        bounds=[(0, 1)] * 6,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-12,
    )
    assert_allclose(solve_mixture_weights(basis @ basis.T, basis @ target), expected.x, atol=1e-5)


def test_identical_groups_get_equal_weights():
    assert_allclose(solve_mixture_weights(np.ones((4, 4)), np.ones(4)), 0.25, atol=1e-5)


@pytest.mark.parametrize("max_rows", [8000, 300])
def test_matcher_recovers_mixture_weights(set_options, max_rows):
    set_options(max_exact_rows=max_rows)
    rng = np.random.default_rng(0)
    codes, new = np.repeat([0, 1, 3], [600, 300, 30]), np.repeat([0, 3], [100, 300])
    X, X_new = (5 * c[:, None] + rng.normal(size=(len(c), 2)) for c in (codes, new))
    mixture = KernelMeanMatcher.fit(X, codes, np.ones(len(X)), 5, rng)
    assert len(mixture.embeddings.X) <= max_rows
    assert_allclose(mixture.compute_weights(X_new), [0.25, 0, 0, 0.75, 0], atol=0.07)
    assert np.all(mixture.compute_weights(X_new[:1])[[0, 1, 3]] > 0.01)
