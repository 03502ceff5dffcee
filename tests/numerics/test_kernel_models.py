from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

from skda._numerics import kernel_models
from skda._numerics.kernel_models import (
    FourierLogistic,
    KernelLogistic,
    KernelRidge,
    fit_logistic,
    fit_ridge,
)
from skda._numerics.softmax import softmax


@pytest.mark.parametrize("n_classes", [2, 3])
def test_fit_logistic_matches_scikit_learn(make_shifted_domains, n_classes):
    X, y, _ = make_shifted_domains(n_classes=n_classes)
    expected = LogisticRegression(tol=1e-8).fit(X, y).predict_proba(X)
    assert_allclose(softmax(fit_logistic(X + 50, y, 1e-8).predict(X + 50)), expected, atol=1e-4)


@pytest.mark.parametrize("n_domains", [None, 2, 6])
def test_fit_ridge_recovers_coefficients(n_domains):
    rng, coef = np.random.default_rng(0), np.array([2.0, -1.0, 0.0])
    X, domain = rng.normal(size=(600, 3)), n_domains and np.arange(600) % n_domains
    model = fit_ridge(X, X @ coef + 5 + 0.1 * rng.normal(size=600), domain)
    assert_allclose(model.coef, coef[:, None], atol=0.02)
    assert_allclose(model.intercept, [5], atol=0.02)


def test_fit_ridge_shrinks_slope_that_differs_between_domains():
    rng, domain = np.random.default_rng(0), np.arange(300) % 3
    X = rng.normal(size=(300, 1))
    y = np.array([3, -1, -0.5])[domain] * X[:, 0]
    assert abs(fit_ridge(X, y, domain).coef.item()) < 0.5 * abs(fit_ridge(X, y).coef.item())


def test_fit_ridge_projects_wide_table_on_principal_axes(monkeypatch):
    monkeypatch.setattr(kernel_models, "OPTIONS", replace(kernel_models.OPTIONS, max_ridge_axes=5))
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(200, 3))
    X = factors @ rng.normal(size=(3, 40)) + 1e-3 * rng.normal(size=(200, 40))
    assert_allclose(fit_ridge(X, factors[:, 0]).predict(X), factors[:, :1], atol=0.01)


@pytest.mark.parametrize("cls", [KernelLogistic, FourierLogistic])
@pytest.mark.parametrize("radii", [[1.2], [0.9, 1.5]], ids=["2 classes", "3 classes"])
def test_kernel_classifier_separates_concentric_classes(cls, radii):
    rng = np.random.default_rng(0)
    X, X_new = rng.normal(size=(2, 1000, 2))
    y, y_new = (np.digitize(np.linalg.norm(rows, axis=1), radii) for rows in (X, X_new))
    proba = cls.fit(X, y, rng).predict(X_new)
    assert_allclose(proba.sum(axis=1), 1)
    assert np.mean(proba.argmax(axis=1) == y_new) > 0.93


def test_kernel_ridge_learns_nonlinear_link_in_wide_table():
    rng = np.random.default_rng(0)
    X, X_new = rng.normal(size=(2, 1000, 30)) / np.sqrt(30)
    y, y_new = (np.tanh(3 * rows.sum(axis=1)) for rows in (X, X_new))
    linear = fit_ridge(X, y)
    model = KernelRidge.fit(X, y, np.arange(1000) % 3, linear, rng)
    error, linear_error = (np.mean((m.predict(X_new)[:, 0] - y_new) ** 2) for m in (model, linear))
    assert error < 0.5 * linear_error


def test_fit_ridge_recovers_weak_direction_of_collinear_columns():
    rng = np.random.default_rng(0)
    common, weak = rng.normal(size=(2, 60))
    X = (common[:, None] + 1e-3 * np.outer(weak, rng.normal(size=100))) / 10
    assert_allclose(fit_ridge(X, weak).predict(X)[:, 0], weak, atol=0.05)
