"""The Gaussian process, against scikit-learn's and against refitting."""

import numpy as np
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel

from skda._numerics.gaussian_process import GaussianProcess, compute_fourier_features

SETTINGS = np.array([[0.01, 0.01], [5.0, 0.01], [0.01, 5.0]])
PRIOR = np.array([0.6, 0.3, 0.1])


def test_fourier_features_approximate_the_gaussian_kernel():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20, 3))
    features = compute_fourier_features(X, rng.normal(size=(3, 20_000)))
    assert_allclose(features @ features.T, rbf_kernel(X, gamma=0.5), atol=0.03)


def test_one_setting_is_ridge_regression():
    rng = np.random.default_rng(0)
    X, targets = rng.normal(size=(12, 5)), rng.normal(size=(12, 2))
    coef = (
        GaussianProcess([X[:, :2], X[:, 2:]], np.array([[4.0, 4.0]]), 0.1)
        .compute_posterior(targets, np.ones(1))
        .coef
    )
    assert_allclose(coef, Ridge(alpha=0.25, fit_intercept=False).fit(X, targets).coef_.T)


def test_evidence_selects_informative_block():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 6))
    targets = X[:, 3:].sum(axis=1, keepdims=True) + 0.3 * rng.normal(size=(40, 1))
    coef = (
        GaussianProcess([X[:, :3], X[:, 3:]], SETTINGS, 0.1).compute_posterior(targets, PRIOR).coef
    )
    assert_allclose(coef[:, 0], [0, 0, 0, 1, 1, 1], atol=0.1)


def test_leave_one_out_predictions_equal_refit():
    rng = np.random.default_rng(0)
    X, targets = rng.normal(size=(8, 4)), rng.normal(size=(8, 3))
    leave_one_out = (
        GaussianProcess([X[:, :1], X[:, 1:]], SETTINGS, 0.1)
        .compute_posterior(targets, PRIOR)
        .leave_one_out
    )
    for row in range(len(X)):
        rest, others = np.delete(X, row, axis=0), np.delete(targets, row, axis=0)
        coef = (
            GaussianProcess([rest[:, :1], rest[:, 1:]], SETTINGS, 0.1)
            .compute_posterior(others, PRIOR)
            .coef
        )
        assert_allclose(leave_one_out[row], X[row] @ coef)
