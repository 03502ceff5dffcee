import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut
from sklearn.svm import SVC

from skda import baselines
from skda.baselines import PoolSVM, _svm
from skda.baselines._svm import IdentityMap, fit_gaussian_svm, fit_linear_svm

NAMES = [
    "DICA",
    "LMP",
    "DistComb",
    "DistWeight",
    "PoolSVM",
    "SimpleAdapt",
    "UniformComb",
    "WeighSample",
]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_margins_are_those_of_svc(make_shifted_domains, rng, kernel, n_classes):
    X, y, _ = make_shifted_domains(n_classes=n_classes)
    costs = rng.uniform(0.5, 2, len(y))
    reference = SVC(kernel=kernel, gamma=1 / 8, tol=1e-6, decision_function_shape="ovo")
    expected = reference.fit(X, y, sample_weight=costs).decision_function(X).reshape(len(X), -1)
    if kernel == "rbf":
        svm = fit_gaussian_svm(X, y, costs, 2.0, rng)
    else:
        svm = fit_linear_svm(IdentityMap(), X, y, costs, rng)
    function = svm.decision_function
    margins = svm.feature_map.transform(X) @ function.coef + function.intercept
    assert_allclose(margins, -expected if n_classes == 2 else expected, atol=1e-3)


@pytest.mark.parametrize("params", [{}, {"C": 5, "gamma": 0.1}])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_pool_svm_predicts_as_svc(make_shifted_domains, n_classes, params):
    X, y, groups = make_shifted_domains(n_classes=n_classes, shift=1.0)
    model = PoolSVM(random_state=0, **params).fit(X[groups > 0], y[groups > 0])
    encoded = model._pack(X)
    reference = SVC(**params).fit(encoded[groups > 0], y[groups > 0])
    assert_array_equal(model.predict(X), reference.predict(encoded))


@pytest.mark.parametrize("exact_rows", [8000, 100])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_probabilities_are_near_the_true_ones(rng, set_options, n_classes, exact_rows):
    set_options(max_exact_rows=exact_rows, n_landmarks=50)
    y = np.arange(3000) % n_classes
    X = 2 * np.eye(n_classes)[y] + rng.normal(size=(len(y), n_classes))
    truth = np.exp(2 * X) / np.exp(2 * X).sum(axis=1, keepdims=True)
    proba = fit_gaussian_svm(X[:900], y[:900], np.ones(900), 3.0, rng).predict_proba(
        X[900:], n_classes
    )
    assert log_loss(y[900:], proba) < log_loss(y[900:], truth[900:]) + 0.04


@pytest.mark.parametrize("labels", [[2, 2, 2], [0, 3], [0, 1, 1, 3, 3, 3]])
def test_few_rows_and_missing_classes(rng, labels):
    y = np.array(labels)
    X = y[:, None].astype(float)
    proba = fit_gaussian_svm(X, y, np.full(len(y), 10.0), 0.5, rng).predict_proba(X, 4)
    assert_array_equal(proba.argmax(axis=1), y)
    assert_array_equal(np.flatnonzero(proba.sum(axis=0)), np.unique(y))
    assert_allclose(proba.sum(axis=1), 1)


@pytest.mark.parametrize("name", NAMES)
def test_large_inputs_need_no_kernel_matrix(make_shifted_domains, set_options, monkeypatch, name):
    set_options(max_exact_rows=50, max_rows=250, n_landmarks=30)
    monkeypatch.delattr(_svm, "_fit_dual")
    X, y, groups = make_shifted_domains(n_rows=100, n_classes=3, shift=0.2)
    model = getattr(baselines, name)(random_state=0).fit(X[:300], y[:300], groups[:300])
    assert model.score(X[300:], y[300:]) > 0.9


@pytest.mark.parametrize("name", [*NAMES, "MargKernel"])
def test_constant_features_give_probabilities(name):
    X, y, groups = np.ones((24, 2)), np.arange(24) % 3, np.arange(24) // 12
    model = getattr(baselines, name)(random_state=0).fit(X, y, groups)
    assert_allclose(model.predict_proba(X[:2]).sum(axis=1), 1)


@pytest.mark.parametrize("name", [*NAMES, "MargKernel"])
def test_grid_search_tunes_the_kernel(make_shifted_domains, name):
    X, y, groups = make_shifted_domains(n_domains=3, n_rows=30)
    model = getattr(baselines, name)(domain_column="site", random_state=0)
    search = GridSearchCV(model, {"gamma": [1e4, 0.1]}, cv=LeaveOneGroupOut(), error_score="raise")
    search.fit(pd.DataFrame(X, columns=list("abcd")).assign(site=groups), y, groups=groups)
    assert search.best_params_ == {"gamma": 0.1}
