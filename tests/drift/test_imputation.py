from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

from skda._drift.imputation import Imputer


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 2)) @ rng.normal(size=(2, 6)) + 0.6 * rng.normal(size=(3000, 6)) + 1
    return X, Imputer.fit(X), np.cov(X.T, bias=True)


def test_fill_matches_gaussian_conditional_mean(fitted):
    X, imputer, covariance = fitted
    rows = np.where(np.random.default_rng(1).random((40, 6)) < 0.4, np.nan, X[:40])
    expected, mean = rows.copy(), X.mean(axis=0)
    for row in expected:
        gap = np.isnan(row)
        slopes = covariance[gap][:, ~gap] @ np.linalg.inv(covariance[~gap][:, ~gap])
        row[gap] = mean[gap] + slopes @ (row - mean)[~gap]
    assert_allclose(imputer.impute(rows), expected, atol=1e-6)
    assert_allclose(imputer.impute(rows[:1]), expected[:1], atol=1e-6)


def test_conditional_variances_match_precision_matrix(fitted):
    _, imputer, covariance = fitted
    expected = np.linalg.inv(np.linalg.inv(covariance)[np.ix_([1, 4], [1, 4])]).diagonal()
    assert_allclose(imputer.compute_conditional_variances(np.array([1, 4])), expected)


def test_noise_restores_covariance(fitted):
    X, imputer, covariance = fitted
    filled = imputer.impute(np.where(np.arange(6) < 2, np.nan, X))
    assert np.all(filled.var(axis=0)[:2] < covariance.diagonal()[:2] - 0.3)
    filled[:, :2] += imputer.sample_noise(len(X), np.arange(2))
    assert_allclose(np.cov(filled.T), covariance, atol=0.12)


def test_draws_of_gaussian_column_are_its_conditional_quantiles(fitted):
    X, imputer, _ = fitted
    filled, column = imputer.impute(np.where(np.arange(6) == 0, np.nan, X)), np.array([0])
    draws = imputer.draw_imputations(filled, column)
    assert_array_equal(draws[:, :, 1:], np.broadcast_to(X[:, 1:], (4, 3000, 5)))
    deviation = np.sqrt(imputer.compute_conditional_variances(column))
    z_scores = (draws[:, :, 0] - filled[:, 0]) / deviation
    expected = norm.ppf([1 / 8, 3 / 8, 5 / 8, 7 / 8])
    assert_allclose(np.sort(np.median(z_scores, axis=1)), expected, atol=0.06)
    assert_array_equal(imputer.draw_imputations(filled[7:9], column), draws[:, 7:9])


def test_draws_of_indicator_are_binary_and_keep_its_frequency():
    rng = np.random.default_rng(0)
    X = np.c_[rng.random(4000) < 0.25, rng.normal(size=(4000, 2))]
    imputer = Imputer.fit(X)
    filled = imputer.impute(np.where(np.arange(3) == 0, np.nan, X))
    draws = imputer.draw_imputations(filled, np.array([0]))[:, :, 0]
    assert set(draws.ravel()) == {0, 1}
    assert draws.mean() == pytest.approx(0.25, abs=0.01)


@pytest.mark.parametrize("sign", [1, -1])
def test_draws_of_correlated_columns_move_together(sign):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 3))
    X[:, 1] = sign * X[:, 0] + 0.1 * X[:, 1]
    imputer = Imputer.fit(X)
    filled = imputer.impute(np.where(np.arange(3) < 2, np.nan, X[:1]))
    draws = imputer.draw_imputations(filled, np.arange(2))[:, 0]
    assert sign * np.corrcoef(draws.T)[0, 1] > 0.75


def test_imputer_without_quantiles_returns_conditional_mean(fitted):
    X, imputer, _ = fitted
    [completed] = replace(imputer, quantiles=None).draw_imputations(X, np.array([0]))
    assert_array_equal(completed, X)
