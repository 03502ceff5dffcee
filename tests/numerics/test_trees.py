import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestClassifier

from skda._numerics.trees import fit_boosting, fit_forest

COLUMNS = np.arange(3)
parametrize_fit = pytest.mark.parametrize(
    "fit_trees",
    [
        lambda X, targets, columns, seed=0: fit_forest(X, targets, columns, 1, seed),
        lambda X, targets, columns, seed=0: fit_boosting(X, targets, columns, seed),
    ],
    ids=["forest", "boosting"],
)


def make_classes(n_classes, n_rows=1500, seed=0):
    """Return rows whose class is a sector of the plane of the first two columns."""
    X = np.random.default_rng(seed).normal(size=(n_rows, 3))
    y = ((np.arctan2(X[:, 0], X[:, 1]) / (2 * np.pi) + 0.5) * n_classes).astype(int)
    return X, np.eye(n_classes)[y]


@parametrize_fit
@pytest.mark.parametrize("n_classes", [2, 3, 8])
def test_probabilities_are_valid_and_as_accurate_as_reference_forest(fit_trees, n_classes):
    (X, targets), (X_new, expected) = make_classes(n_classes), make_classes(n_classes, seed=1)
    proba = fit_trees(X, targets, COLUMNS).predict(X_new)
    assert proba.shape == expected.shape
    assert proba.min() >= 0
    assert_allclose(proba.sum(axis=1), 1, atol=1e-5)
    reference = RandomForestClassifier(15, random_state=0).fit(X, targets.argmax(axis=1))
    y_new = expected.argmax(axis=1)
    assert np.mean(proba.argmax(axis=1) == y_new) > reference.score(X_new, y_new) - 0.04


@parametrize_fit
def test_regression_recovers_nonlinear_function(fit_trees):
    X, X_new = np.random.default_rng(0).uniform(-2, 2, size=(2, 1500, 3))
    y, expected = (np.sin(2 * rows[:, :1]) + (rows[:, 1:2] > 0) for rows in (X, X_new))
    assert np.mean((fit_trees(X, y, COLUMNS).predict(X_new) - expected) ** 2) < 0.05 * y.var()


@parametrize_fit
def test_unselected_column_has_no_effect(fit_trees):
    X, targets = make_classes(3, 300)
    model = fit_trees(X, targets, np.array([0, 2]))
    assert_array_equal(model.predict(X * [1, -5, 1]), model.predict(X))


@parametrize_fit
def test_constant_columns_give_class_proportions(fit_trees):
    X, targets = np.zeros((1000, 3)), np.eye(2)[(np.arange(1000) % 5 == 0).astype(int)]
    assert_allclose(fit_trees(X, targets, COLUMNS).predict(X[:1]), [[0.8, 0.2]], atol=0.02)


@parametrize_fit
def test_fit_is_reproducible_and_pickle_omits_cached_booster(fit_trees):
    X, targets = make_classes(3, 300)
    model = fit_trees(X, targets, COLUMNS, seed=1)
    serialized, expected = pickle.dumps(model), model.predict(X)
    assert len(pickle.dumps(model)) == len(serialized)
    assert_array_equal(pickle.loads(serialized).predict(X), expected)
    assert_array_equal(fit_trees(X, targets, COLUMNS, seed=1).predict(X), expected)


@parametrize_fit
def test_predictions_are_stable_under_rounding(fit_trees):
    X, targets = make_classes(3, 300)
    X = X.round(1)
    expected = fit_trees(X, targets, COLUMNS).predict(X)
    assert_allclose(fit_trees(X * (1 + 1e-15), targets, COLUMNS).predict(X), expected, atol=1e-9)
