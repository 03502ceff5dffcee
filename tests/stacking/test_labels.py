"""A few labels of the new domain, and a known class prior."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skda import AugmentedDAGClassifier, AugmentedDAGRegressor, ManifoldReconstructionClassifier


def make_clusters(n_rows, rng, labels=(0, 1, 0, 1)):
    """Four make_clusters, each of one class."""
    cluster = rng.integers(4, size=n_rows)
    return 5 * np.eye(4)[cluster] + rng.normal(size=(n_rows, 4)), np.array(labels)[cluster]


def make_overlapping(n_rows, rng, prevalence=0.3):
    y = (rng.random(n_rows) < prevalence).astype(int)
    return rng.normal(size=(n_rows, 4)) + np.outer(y, [1.2, 0.8, 0, 0]), y


def mask_labels(y, rows):
    return np.where(np.isin(np.arange(len(y)), rows), y, np.nan)


def fit_model(make_data, estimator=AugmentedDAGClassifier, n_domains=4, **params):
    X, y = make_data(600, np.random.default_rng(0))
    return estimator(random_state=0, **params).fit(X, y, np.arange(600) % n_domains)


@pytest.fixture(scope="module")
def cluster_model():
    return fit_model(make_clusters)


@pytest.fixture(scope="module")
def overlap_model():
    return fit_model(make_overlapping)


@pytest.fixture
def changed_domain():
    """A domain in which one cluster has changed its class, which no unlabelled row shows."""
    return make_clusters(300, np.random.default_rng(1), labels=(0, 1, 1, 1))


@pytest.mark.parametrize(
    ("params", "name"),
    [
        ({}, None),
        ({}, 0),
        ({"adaptation": "none"}, None),
        ({"adaptation": "full"}, None),
        ({"n_domains": 1}, None),
        ({"estimator": ManifoldReconstructionClassifier}, None),
    ],
)
def test_labels_correct_their_whole_cluster(changed_domain, params, name):
    model, (X, y) = fit_model(make_clusters, **params), changed_domain
    adapted = model.adapt(X, name, y=mask_labels(y, range(30)))
    assert model.adapt(X, name).score(X, y) < 0.8
    assert adapted.score(X[30:], y[30:]) > 0.95
    assert adapted.score(X[:30], y[:30]) > 0.95
    assert_allclose(adapted.class_prior_, adapted.predict_proba(X).mean(axis=0))


def test_correction_is_invariant_to_row_order_and_batching(cluster_model, changed_domain):
    X, y = changed_domain
    labels = mask_labels(y, range(20))
    proba = cluster_model.adapt(X, y=labels).predict_proba(X)
    reversed_copy = cluster_model.adapt(X[::-1], y=labels[::-1])
    assert_allclose(reversed_copy.predict_proba(X), proba, atol=1e-7)
    assert_allclose(reversed_copy.predict_proba(X[:1]), proba[:1], atol=1e-7)


def test_labels_outside_inference_sample_are_used(cluster_model):
    X, y = make_clusters(20_000, np.random.default_rng(1), labels=(0, 1, 1, 1))
    assert cluster_model.adapt(X, y=mask_labels(y, range(30))).score(X[:500], y[:500]) > 0.95


def test_unknown_labels_and_labels_of_empty_rows_change_nothing(cluster_model, changed_domain):
    X, y = changed_domain
    X[:5] = np.nan
    for rows in ([], range(5)):
        adapted = cluster_model.adapt(X, y=mask_labels(y, rows))
        assert_allclose(adapted.predict_proba(X), cluster_model.predict_proba(X))


@pytest.mark.parametrize("n_rows", [1, 2, 5])
def test_fully_labelled_tiny_batch(cluster_model, n_rows):
    X, y = make_clusters(200, np.random.default_rng(1))
    assert cluster_model.adapt(X[:n_rows], y=y[:n_rows]).score(X[:n_rows], y[:n_rows]) == 1


@pytest.mark.parametrize("label", [0, 1])
def test_single_class_labels_keep_accuracy_and_prior(overlap_model, label):
    X, y = make_overlapping(500, np.random.default_rng(1))
    adapted = overlap_model.adapt(X, y=mask_labels(y, np.flatnonzero(y == label)[:30]))
    plain = overlap_model.adapt(X)
    assert adapted.score(X, y) > plain.score(X, y) - 0.01
    assert_allclose(adapted.class_prior_, plain.class_prior_, atol=0.02)


@pytest.mark.parametrize("counts", [(20, 20), (5, 35)])
def test_labels_chosen_by_class_do_not_set_class_prior(overlap_model, counts):
    errors, gains = [], []
    for seed in range(5):
        X, y = make_overlapping(500, np.random.default_rng(seed + 1))
        rows = np.concatenate([np.flatnonzero(y == k)[:n] for k, n in enumerate(counts)])
        plain, adapted = overlap_model.adapt(X), overlap_model.adapt(X, y=mask_labels(y, rows))
        errors.append(adapted.class_prior_[1] - plain.class_prior_[1])
        gains.append(adapted.score(X, y) - plain.score(X, y))
    assert abs(np.mean(errors)) < 0.05
    assert np.mean(gains) > -0.01


@pytest.mark.parametrize("estimator", [AugmentedDAGClassifier, AugmentedDAGRegressor])
def test_label_noise_is_not_fitted_if_held_out_errors_were_noise(estimator):
    def make_data(n_rows, rng):
        X = rng.normal(size=(n_rows, 3))
        y = 0.7 * X[:, 0] + rng.normal(size=n_rows)
        return X, y if estimator is AugmentedDAGRegressor else (y > 0).astype(int)

    rng = np.random.default_rng(0)
    model = estimator(random_state=0).fit(*make_data(1500, rng), np.arange(1500) % 15)
    X, y = make_data(2000, rng)
    draws = [mask_labels(y, range(first, first + 10)) for first in range(0, 200, 10)]
    scores = [model.adapt(X, y=labels).score(X[1000:], y[1000:]) for labels in draws]
    assert np.mean(scores) > model.adapt(X).score(X[1000:], y[1000:]) - 0.01


def test_labeled_predictions_are_leave_one_out(overlap_model):
    X, y = make_overlapping(400, np.random.default_rng(1))
    labeled = overlap_model.adapt(X, y=np.random.default_rng(2).permutation(y))._inferred_.labeled
    proba = labeled.predictions[:, 1]
    assert len(labeled.y) == len(y)
    assert proba[labeled.y == 1].mean() < proba[labeled.y == 0].mean() + 0.02


def test_adapted_copy_holds_no_row(cluster_model, changed_domain):
    X, y = changed_domain
    stored = pickle.dumps(cluster_model.adapt(X, y=mask_labels(y, range(30))))
    for rows in (X, cluster_model._pack(X)):
        for dtype in (np.float32, np.float64):
            assert not any(row.tobytes() in stored for row in rows.astype(dtype))


@pytest.mark.parametrize("n_labels", [0, 20])
def test_predictions_match_known_class_prior(overlap_model, n_labels):
    X, y = make_overlapping(600, np.random.default_rng(1), prevalence=0.8)
    adapted = overlap_model.adapt(
        X, y=mask_labels(y, range(n_labels)), class_prior={0: 0.2, 1: 0.8}
    )
    assert_allclose(adapted.class_prior_, [0.2, 0.8])
    assert_allclose(adapted.predict_proba(X).mean(axis=0), [0.2, 0.8], atol=0.01)
    assert adapted.score(X, y) > 0.82


def test_zero_class_prior_excludes_class(overlap_model):
    X, _ = make_overlapping(100, np.random.default_rng(1))
    assert not overlap_model.adapt(X, class_prior=[1, 0]).predict(X).any()


def test_small_batch_is_not_forced_to_known_class_prior(cluster_model):
    X, y = make_clusters(200, np.random.default_rng(1))
    rare = X[y == 1][:2]
    assert cluster_model.adapt(rare, class_prior=[0.7, 0.3]).predict(rare).all()


def test_labels_correct_regression_intercept_and_slope():
    def make_linear(n_rows, rng):
        X = rng.normal(size=(n_rows, 3))
        return X, X[:, 0] + X[:, 1] + 0.2 * rng.normal(size=n_rows)

    model = fit_model(make_linear, AugmentedDAGRegressor)
    X, y = make_linear(300, np.random.default_rng(1))
    y = 3 + 1.5 * y
    assert model.score(X, y) < 0
    assert model.adapt(X, y=mask_labels(y, range(10))).score(X, y) > 0.9


def test_two_exceptions_do_not_flip_their_cluster(cluster_model):
    X, y = make_clusters(300, np.random.default_rng(1))
    in_cluster = X.argmax(axis=1) == 0
    rows = np.r_[np.flatnonzero(in_cluster)[:3], np.flatnonzero(~in_cluster)[:7]]
    labels = mask_labels(y, rows)
    labels[rows[:2]] = 1
    assert cluster_model.adapt(X, y=labels).score(X, y) > 0.97
