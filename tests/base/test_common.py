"""The contract, for every estimator in the package."""

import importlib
import pickle
import pkgutil
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import skda
from skda.base import BaseDomainClassifier

# Settings that keep a slow estimator's tests quick, by class name.
FAST_PARAMS = {
    name: {"network_params": {"width": 32, "steps": 15, "batch_size": 64, "learning_rate": 0.02}}
    for name in ("PoolNN", "PoolDANN", "MDAN")
}


def discover_classifiers():
    for module in pkgutil.walk_packages(skda.__path__, "skda."):
        if module.name.endswith("__main__"):
            continue
        for name, cls in vars(importlib.import_module(module.name)).items():
            is_defined_here = isinstance(cls, type) and cls.__module__ == module.name
            if (
                is_defined_here
                and issubclass(cls, BaseDomainClassifier)
                and not name.startswith(("Base", "_"))
            ):
                yield cls(random_state=0, **FAST_PARAMS.get(name, {}))


class CGANClassifier(skda.AugmentedDAGClassifier):
    """A name of its own for the CGAN variant, in test ids and pickles."""


ESTIMATORS = [
    *discover_classifiers(),
    CGANClassifier(
        graph="supernode",
        mechanism="cgan",
        estimator=LogisticRegression(),
        adaptation="full",
        network_params={"width": 8, "steps": 100, "batch_size": 32, "learning_rate": 0.08},
        random_state=0,
    ),
]
EXPECTED_FAILURES = {
    "check_methods_subset_invariance": "the rows of a batch influence each other",
    "check_sample_weight_equivalence_on_dense_data": "a repeated row is sampled differently",
    "check_sample_weight_equivalence_on_sparse_data": "a repeated row is sampled differently",
}
TOLERANCE = {"rtol": 0, "atol": 1e-4}


class DefaultGroupsMixin:
    """Lets scikit-learn's checks, which pass no groups, fit on several domains."""

    def fit(self, X, y, groups=None, sample_weight=None):
        shape = X.shape if hasattr(X, "shape") else np.asarray(X).shape
        return super().fit(X, y, np.arange(shape[0]) % 2, sample_weight)


def add_default_groups(estimator):
    name = f"{type(estimator).__name__}WithDomains"
    cls = type(name, (DefaultGroupsMixin, type(estimator)), {"__module__": __name__})
    globals()[name] = cls  # for pickle
    return cls(**estimator.get_params(deep=False))


FIT_CACHE = {}


def get_source_arrays(sources):
    table = None if sources.table is None else repr(sources.table)
    return (
        sources.packed,
        sources.y,
        sources.domain,
        sources.weight,
        sources.outcome,
        sources.columns,
        table,
    )


def cache_fits(estimator, monkeypatch):
    """Fit once to each encoded table. Many checks give the same one in several types and formats.

    Each is still validated and encoded, and one that is encoded differently gets a fit of its own.
    """
    fit = type(estimator)._fit

    def fit_cached(self, sources, rng):
        key = joblib.hash((repr(self), get_source_arrays(sources), rng.bit_generator.state))
        if key not in FIT_CACHE:
            before = set(vars(self))
            fit(self, sources, rng)
            FIT_CACHE[key] = {name: vars(self)[name] for name in vars(self).keys() - before}
        vars(self).update(FIT_CACHE[key])

    monkeypatch.setattr(type(estimator), "_fit", fit_cached)


@parametrize_with_checks(
    [clone(e).set_params(require_groups=False) for e in ESTIMATORS]
    + [add_default_groups(e) for e in ESTIMATORS]
)
def test_scikit_learn_checks(estimator, check, monkeypatch):
    if reason := EXPECTED_FAILURES.get(check.func.__name__):
        pytest.skip(reason)
    if check.func.__name__ != "check_fit_idempotent":
        cache_fits(estimator, monkeypatch)
    check(estimator)


@pytest.fixture(scope="module", params=ESTIMATORS, ids=lambda e: type(e).__name__)
def model(request):
    return request.param


@pytest.fixture(scope="module")
def task(make_shifted_domains):
    X, y, groups = make_shifted_domains(n_classes=3)
    source = groups < 3
    return X[source], y[source], groups[source], X[~source], y[~source]


@pytest.fixture(scope="module")
def fitted(model, task):
    return clone(model).fit(*task[:3])


def assert_probabilities(proba, shape):
    assert proba.shape == shape
    assert np.all(proba >= 0)
    assert_allclose(proba.sum(axis=1), 1, atol=1e-6)


def test_accuracy_on_new_domain(fitted, task):
    assert fitted.score(*task[3:]) > 0.75


def test_fit_without_groups_raises_with_fix(model, task):
    with pytest.raises(ValueError, match=r'params=\{"groups": g\}'):
        clone(model).set_params(require_groups=True).fit(*task[:2])


def test_predictions_are_invariant_to_names_and_units(model, fitted, task):
    X, y, groups, X_new, _ = task
    units = np.array([1e-8, 1, 1e8, 3])
    site_names = pd.Categorical(np.array(["z", "-1", "a"])[groups])
    renamed = clone(model).fit(X * units, np.array([-1, 0, 1])[y], groups=site_names)
    assert_array_equal(renamed.classes_, [-1, 0, 1])
    assert_allclose(renamed.predict_proba(X_new * units), fitted.predict_proba(X_new), **TOLERANCE)


def test_predictions_are_invariant_to_row_order(fitted, task):
    X_new = task[3]
    order = np.random.default_rng(0).permutation(len(X_new))
    expected = fitted.predict_proba(X_new)[order]
    assert_allclose(fitted.predict_proba(X_new[order]), expected, **TOLERANCE)


def test_groups_are_predicted_independently(fitted, task):
    a, b = task[3], task[3][:30] + 2
    actual = fitted.predict_proba(np.vstack([a, b]), groups=["a"] * len(a) + ["b"] * len(b))
    expected = np.vstack([fitted.predict_proba(a), fitted.predict_proba(b, groups="b")])
    assert_allclose(actual, expected, **TOLERANCE)


def test_prediction_does_not_mutate_estimator(fitted, task):
    X_new = task[3].copy()
    X_new.flags.writeable = False
    attributes = dict(vars(fitted))
    expected = pickle.loads(pickle.dumps(fitted)).predict_proba(X_new)
    fitted.adapt(X_new + 5)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(fitted.predict_proba, [X_new, X_new - 3, X_new]))
    assert_allclose(results[0], expected, **TOLERANCE)
    assert_allclose(results[2], expected, **TOLERANCE)
    assert vars(fitted).keys() == attributes.keys()
    assert all(getattr(fitted, name) is value for name, value in attributes.items())


def test_adapted_copy_predicts_row_by_row(fitted, task):
    X_new = task[3]
    adapted = pickle.loads(pickle.dumps(fitted.adapt(X_new)))
    proba = adapted.predict_proba(X_new)
    assert_allclose(proba, fitted.predict_proba(X_new), **TOLERANCE)
    rows = [adapted.predict_proba(row[None])[0] for row in X_new[:5]]
    assert_allclose(rows, proba[:5], **TOLERANCE)


def test_refit_resets_adapted_copy(fitted, task):
    refitted = fitted.adapt(task[3] + 3).fit(*task[:3])
    assert vars(refitted).keys() == vars(fitted).keys()
    assert_allclose(refitted.predict_proba(task[3]), fitted.predict_proba(task[3]), **TOLERANCE)


DEGENERATE_BATCHES = {
    "one row": lambda X: X[:1],
    "equal rows": lambda X: np.repeat(X[:1], 30, axis=0),
    "far away": lambda X: 1e6 + X,
    "all missing": lambda X: np.full_like(X, np.nan),
    "float32": lambda X: X.astype(np.float32),
}


@pytest.mark.parametrize("case_name", DEGENERATE_BATCHES)
def test_degenerate_batch_gives_valid_probabilities(fitted, task, case_name):
    X_new = DEGENERATE_BATCHES[case_name](task[3])
    assert_probabilities(fitted.predict_proba(X_new), (len(X_new), 3))


def test_outliers_do_not_affect_other_rows(fitted, task):
    X_new, y_new = task[3:]
    predicted = fitted.predict(np.vstack([X_new, [[1e12, -1e12, 0, 1e9]] * 2]))
    assert np.mean(predicted[:-2] == y_new) > 0.75


def test_mixed_type_dataframe(model, make_shifted_domains):
    X, y, groups = make_shifted_domains()
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(X, columns=["y", "b", "c", "d"]).assign(
        constant=7,
        copy=X[:, 0],
        empty=np.nan,
        heavy=np.exp(3 * X[:, 1]),
        nullable=pd.array(np.where(groups == 1, None, rng.integers(9, size=len(y))), dtype="Int64"),
        flag=X[:, 2] > 0,
        colour=np.where(groups == 3, "unseen", rng.choice(["red", "blue", None], len(y))),
        grade=pd.Categorical(rng.integers(3, size=len(y))),
        note=[f"row {i}" for i in range(len(y))],
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(99, size=len(y)), "D"),
        site=groups,
    )
    labels = np.array(["ill", "well"])[y]
    fitted = (
        clone(model).set_params(domain_column="site").fit(frame[groups < 3], labels[groups < 3])
    )
    assert_array_equal(fitted.feature_names_in_, frame.columns[:-1])
    assert fitted.score(frame[groups == 3], labels[groups == 3]) > 0.75
    with pytest.raises(ValueError, match="same order"):
        fitted.predict(frame.iloc[:, ::-1])


@pytest.mark.parametrize("dtype", ["Float64", "float32[pyarrow]", "Int16", "boolean"])
def test_pandas_dtypes_match_float_arrays(model, task, dtype, monkeypatch):
    cache_fits(model, monkeypatch)
    X, y, groups, X_new, _ = task
    X, X_new = ((rows > 1.5 if dtype == "boolean" else rows.round()) for rows in (X, X_new))
    typed, typed_new = (pd.DataFrame(rows).astype(dtype) for rows in (X, X_new))
    expected = clone(model).fit(X.astype(float), y, groups).predict_proba(X_new.astype(float))
    assert_allclose(clone(model).fit(typed, y, groups).predict_proba(typed_new), expected)


def test_sources_of_unequal_size(model, make_shifted_domains):
    X, y, groups = make_shifted_domains(n_rows=500, shift=0.2)
    is_source = (groups == 0) | ((groups < 3) & (np.arange(len(y)) % 100 == 0))
    fitted = clone(model).fit(X[is_source], y[is_source], groups[is_source])
    assert fitted.score(X[groups == 3], y[groups == 3]) > 0.9


DEGENERATE_SOURCES = {
    "one source": lambda y, groups: groups == 0,
    "a source lacks a class": lambda y, groups: (groups != 0) | (y != 0),
    "a class in one source": lambda y, groups: (groups == 0) | (y != 0),
    "a source of three rows": lambda y, groups: np.arange(len(y)) > 56,
    "one class per source": lambda y, groups: y == groups,
    "a class of one row": lambda y, groups: (y != 0) | (np.cumsum(y == 0) == 1),
}


@pytest.mark.parametrize("case_name", DEGENERATE_SOURCES)
def test_degenerate_sources(model, task, case_name):
    X, y, groups, X_new, y_new = task
    if isinstance(model, CGANClassifier) and case_name == "one class per source":
        # The generators alone cannot tell a source's θ from its class. The stacked ensemble can.
        model = clone(model).set_params(adaptation="auto")
    rows = DEGENERATE_SOURCES[case_name](y, groups)
    proba = clone(model).fit(X[rows], y[rows], groups=groups[rows]).predict_proba(X_new)
    assert_probabilities(proba, (len(X_new), 3))
    assert np.mean(proba.argmax(axis=1) == y_new) > 0.55


def test_collinear_sparse_and_constant_columns(model, make_shifted_domains):
    X, y, groups = make_shifted_domains(shift=0.2)
    sparse_columns = X * (np.random.default_rng(0).random(X.shape) < 0.05)
    constant_in_source = np.where(groups == 1, 0, X[:, 2])
    table = np.c_[
        X, X[:, 0] - X[:, 1], X[:, 0].round(), X[:, 1] > 1.5, sparse_columns, constant_in_source
    ]
    source_rows = np.flatnonzero(groups < 3)
    by_label = source_rows[np.argsort(y[source_rows], kind="stable")]
    fitted = clone(model).fit(table[by_label], y[by_label] == 1, groups=groups[by_label])
    assert fitted.score(table[groups == 3], y[groups == 3] == 1) > 0.8


def test_identical_sources_and_training_set_as_target(model, task):
    X, y = task[0][:60], task[1][:60]
    fitted = clone(model).fit(np.tile(X, (3, 1)), np.tile(y, 3), groups=np.repeat([0, 1, 2], 60))
    assert fitted.score(X, y) > 0.85
    assert fitted.score(X, y, groups=0) > 0.85


def test_unseen_class_does_not_affect_other_rows(fitted, task):
    X_new, y_new = task[3:]
    unseen_rows = np.random.default_rng(0).normal(size=(10, 4)) + np.array([0, 0, 0, 4])
    assert np.mean(fitted.predict(np.vstack([X_new, unseen_rows]))[:-10] == y_new) > 0.7


def test_rare_class_is_ranked_correctly(model, make_shifted_domains):
    X, y, groups = make_shifted_domains(n_rows=600, shift=0.2)
    kept = (y == 0) | (groups == 3) | (np.cumsum(y) % 100 == 0)
    is_source, is_target = kept & (groups < 3), groups == 3
    proba = (
        clone(model)
        .fit(X[is_source], y[is_source], groups=groups[is_source])
        .predict_proba(X[is_target])
    )
    assert roc_auc_score(y[is_target], proba[:, 1]) > 0.8


INVALID_INPUTS = {
    "one per row": lambda X, y, g: (X, y[1:], g),
    "one domain per row": lambda X, y, g: (X, y, g[1:]),
    "one class only": lambda X, y, g: (X, 0 * y, g),
    "'x0' contains infinity": lambda X, y, g: (np.where(X > 2, np.inf, X)[:, :2], y, g),
    "y is missing": lambda X, y, g: (X, [None, *y[1:]], g),
    "groups is missing": lambda X, y, g: (X, y, [np.nan, *g[1:]]),
    "pd.concat": lambda X, y, g: ([pd.DataFrame(X)] * 2, y, g),
}


@pytest.mark.parametrize("message", INVALID_INPUTS)
def test_invalid_input_raises_and_keeps_fitted_state(fitted, task, message):
    before = joblib.hash(fitted.predict_proba(task[3]))
    with pytest.raises((ValueError, TypeError), match=message):
        fitted.fit(*INVALID_INPUTS[message](*task[:3]))
    assert joblib.hash(fitted.predict_proba(task[3])) == before
