"""The regressor's contract, and its results under simulated shifts."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.linear_model import GammaRegressor, LinearRegression, LogisticRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

from skda import AugmentedDAG, AugmentedDAGClassifier, AugmentedDAGRegressor, learn_augmented_dag
from tests.base.test_common import DEGENERATE_BATCHES, EXPECTED_FAILURES, INVALID_INPUTS, TOLERANCE

MODEL = AugmentedDAGRegressor(random_state=0)
CHILDREN = AugmentedDAG([("y", "x0"), ("y", "x1")], changing=["y", "x0"])


def make_clinics(n_sites=9, n_rows=120, offset=10.0, age_shift=0.0):
    """Make three noisy readings of an age, with one offset per site. The last site's is large."""
    rng = np.random.default_rng(0)
    site = np.repeat(np.arange(n_sites), n_rows)
    age = rng.normal(50 + age_shift * rng.normal(size=n_sites)[site], 10)
    offsets = offset * np.r_[rng.normal(size=n_sites - 1), 1.5]
    X = (age + offsets[site])[:, None] + rng.normal(0, 4, size=(len(age), 3))
    is_source = site < n_sites - 1
    return X[is_source], age[is_source], site[is_source], X[~is_source], age[~is_source]


def compute_rmse(predicted, y):
    return np.sqrt(np.mean((predicted - y) ** 2))


@pytest.fixture(scope="module")
def task():
    return make_clinics()


@pytest.fixture(scope="module")
def fitted(task):
    return clone(MODEL).fit(*task[:3])


@parametrize_with_checks(
    [clone(MODEL).set_params(require_groups=False)],
    expected_failed_checks=lambda _: EXPECTED_FAILURES,
    xfail_strict=False,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_site_offset_is_removed(fitted, task):
    X, y, _, X_new, y_new = task
    assert compute_rmse(LinearRegression().fit(X, y).predict(X_new), y_new) > 5.5
    assert compute_rmse(fitted.predict(X_new), y_new) < 4
    assert fitted.validation_["adapted_mse"].mean() < fitted.validation_["pooled_mse"].mean() / 2


@pytest.mark.parametrize("end", [slice(None, 30), slice(-30, None)], ids=["young", "old"])
def test_batch_selected_by_label_is_not_recentred(end):
    X, y, site, X_new, y_new = make_clinics(offset=2.0)
    rows = np.argsort(y_new)[end]
    predicted = clone(MODEL).fit(X, y, site).predict(X_new[rows])
    assert abs(predicted.mean() - y_new[rows].mean()) < 0.4 * abs(y_new[rows].mean() - 50)


def test_invariant_child_separates_label_shift_from_offset():
    rng = np.random.default_rng(0)
    site = np.repeat(np.arange(9), 200)
    y = rng.normal(size=len(site)) + np.r_[rng.normal(size=8), 1][site]
    X = np.c_[y + np.r_[rng.normal(size=8), -1][site], y] + rng.normal(0, 0.5, (len(y), 2))
    is_source = site < 8
    model = (
        clone(MODEL)
        .set_params(graph=CHILDREN, adaptation="full")
        .fit(X[is_source], y[is_source], site[is_source])
    )
    adapted = model.adapt(X[~is_source])
    assert adapted.label_mean_ == pytest.approx(y[~is_source].mean(), abs=0.15)
    assert adapted.shifts_.index.tolist() == ["x0"]
    assert adapted.shifts_.loc["x0", "shift"] < -0.3
    assert compute_rmse(adapted.predict(X[~is_source]), y[~is_source]) == pytest.approx(
        1 / 3, abs=0.06
    )


def test_known_source_uses_its_offset(fitted, task):
    X, y, site = task[:3]
    assert compute_rmse(fitted.predict(X, groups=site), y) < 3


def test_labels_correct_unobservable_level(fitted, task):
    X_new, y_new = task[3], task[4] + 20
    adapted = fitted.adapt(X_new, y=[*y_new[:10], *[None] * (len(y_new) - 10)])
    assert compute_rmse(adapted.predict(X_new), y_new) < 5
    with pytest.raises(ValueError, match="no classes"):
        fitted.adapt(X_new, class_prior=[0.5, 0.5])


def test_intervals_cover_and_nest(fitted, task):
    X_new, y_new = task[3:]
    wide, narrow = fitted.predict_interval(X_new), fitted.predict_interval(X_new, coverage=0.5)
    assert np.mean((wide[:, 0] <= y_new) & (y_new <= wide[:, 1])) == pytest.approx(0.9, abs=0.1)
    assert np.all(np.diff(np.c_[wide[:, 0], narrow, wide[:, 1]]) > 0)


def test_predictions_are_invariant_to_units_and_order(fitted, task):
    X, y, site, X_new, _ = task
    units = np.array([1e-8, 1, 1e8])
    other = clone(MODEL).fit(X * units, y / 1000 - 7, np.array(list("zyxwvuts"))[site])
    predicted = other.predict(X_new[::-1] * units)[::-1]
    assert_allclose((predicted + 7) * 1000, fitted.predict(X_new), **TOLERANCE)


def test_adapted_copy_predicts_row_by_row(fitted, task):
    adapted = pickle.loads(pickle.dumps(fitted.adapt(task[3])))
    rows = [adapted.predict(row[None])[0] for row in task[3][:5]]
    assert_allclose(rows, fitted.predict(task[3])[:5], **TOLERANCE)


@pytest.mark.parametrize("case", DEGENERATE_BATCHES)
def test_degenerate_batch_gives_bounded_predictions(fitted, task, case):
    y, predicted = task[1], fitted.predict(DEGENERATE_BATCHES[case](task[3]))
    assert np.all(np.abs(predicted - (y.min() + y.max()) / 2) <= 0.751 * np.ptp(y))


DEGENERATE_SOURCES = {
    "one source": lambda y, site: (y, 0 * site),
    "tiny sources": lambda y, site: (y, np.arange(len(y)) // 3),
    "sources cut by the label": lambda y, site: (y, np.digitize(y, [45, 55])),
    "mostly zeros": lambda y, site: (np.maximum(y - 55, 0), site),
}


@pytest.mark.parametrize("case", DEGENERATE_SOURCES)
def test_degenerate_sources(case):
    X, y, site, X_new, y_new = make_clinics(n_sites=4, offset=0)
    predicted = clone(MODEL).fit(X, *DEGENERATE_SOURCES[case](y, site)).predict(X_new)
    assert np.corrcoef(predicted, y_new)[0, 1] > 0.6


def test_estimator_for_positive_labels_on_mixed_table():
    X, y, site, X_new, y_new = make_clinics(n_sites=4, offset=0)
    is_source = pd.DataFrame(X, columns=list("aby")).assign(
        site=site, senior=np.where(y > 60, "y", None)
    )
    batch = pd.DataFrame(X_new, columns=list("aby")).assign(site=9, senior="unseen")
    model = clone(MODEL).set_params(estimator=GammaRegressor(alpha=0), domain_column="site")
    assert model.fit(is_source, y).score(batch, y_new) > 0.8
    with pytest.raises(ValueError, match="no classifier"):
        model.set_params(estimator=LogisticRegression()).fit(is_source, y)


def test_sample_weight_is_applied():
    X, y, site, X_new, y_new = make_clinics(n_sites=4, offset=0)
    weight = np.resize([1, 1e-3, 0], len(y))
    model = clone(MODEL).fit(X, y + np.resize([0, 30, 1e9], len(y)), site, weight)
    assert compute_rmse(model.predict(X_new), y_new) < 4


INVALID_LABELS = {
    "one value only": lambda X, y, g: (X, 0 * y, g),
    "y contains infinity": lambda X, y, g: (X, [np.inf, *y[1:]], g),
    "AugmentedDAGClassifier": lambda X, y, g: (X, np.where(y > 50, "old", "young"), g),
    **{
        message: corrupt
        for message, corrupt in INVALID_INPUTS.items()
        if message != "one class only"
    },
}


@pytest.mark.parametrize("message", INVALID_LABELS)
def test_invalid_input_raises(task, message):
    with pytest.raises((ValueError, TypeError), match=message):
        clone(MODEL).fit(*INVALID_LABELS[message](*task[:3]))


def test_classifier_on_continuous_label_names_regressor(task):
    X, y, site = task[:3]
    classifier = AugmentedDAGClassifier(graph="supernode", adaptation="full")
    with pytest.raises(ValueError, match="AugmentedDAGRegressor"):
        classifier.fit(X, y, site)
    with pytest.warns(UserWarning, match="AugmentedDAGRegressor"):
        classifier.fit(X[:240], y[:240].round(), site[:240])


@pytest.mark.parametrize("decimals", [0, 3])
def test_graph_of_continuous_label(decimals):
    rng = np.random.default_rng(0)
    site, y = rng.integers(4, size=1200), rng.normal(50, 10, size=1200).round(decimals)
    X = np.c_[y + 10 * site, y, 0 * y] + rng.normal(0, 15, size=(1200, 3))
    graph = learn_augmented_dag(X, y, site)
    assert set(graph.markov_blanket) == {"x0", "x1"}
    assert set(graph.changing) == {"x0"}
