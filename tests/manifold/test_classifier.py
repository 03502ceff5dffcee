import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal, spearmanr
from sklearn.linear_model import LogisticRegression

from skda import ManifoldReconstructionClassifier
from skda.datasets import make_rotated_digits

parametrize_solver = pytest.mark.parametrize("solver", ["em", "qp"])


def fit_classifier(X, y, groups, **params):
    params = {"adaptation": "full", "random_state": 0} | params
    return ManifoldReconstructionClassifier(**params).fit(X, y, groups=groups)


def compute_centres(angle):
    """Two classes at radii 4 and 7, and 0.5 radians apart, that turn with the domain."""
    points = np.array([4, 7]) * np.exp(1j * (angle + np.array([0, 0.5])))
    return np.c_[points.real, points.imag]


def sample_domain(angle, positive_fraction, n_rows, rng):
    y = (np.arange(n_rows) < positive_fraction * n_rows).astype(int)
    return compute_centres(angle)[y] + 0.8 * rng.normal(size=(n_rows, 2)), y


@pytest.fixture(scope="module")
def circle():
    rng = np.random.default_rng(0)
    angles = np.arange(1, 14) * 2 * np.pi / 14
    X, y = zip(*(sample_domain(a, rng.uniform(0.2, 0.8), 80, rng) for a in angles), strict=True)
    return np.vstack(X), np.concatenate(y), np.repeat(np.arange(13), 80)


def test_theorem_1_leading_coordinate_recovers_angle():
    data = make_rotated_digits(np.arange(0, 70, 10), classes=(0, 1, 4, 7), random_state=0)
    is_source = data.groups != 3
    model = fit_classifier(data.X[is_source], data.y[is_source], data.groups[is_source])
    target = model.adapt(data.X[~is_source]).coordinates_
    leading = np.insert(model.source_coordinates_, 3, target, axis=0)[..., 0]
    for coordinate in leading.T:
        assert abs(spearmanr(coordinate, data.angles).statistic) > 0.9
        assert np.argsort(coordinate)[3] == 3


@parametrize_solver
@pytest.mark.parametrize("positive_fraction", [0.15, 0.5, 0.8])
def test_theorem_2_class_prior_is_recovered_on_curved_manifold(circle, solver, positive_fraction):
    rng = np.random.default_rng(1)
    X, _ = sample_domain(0, positive_fraction, 400, rng)
    adapted = fit_classifier(*circle, solver=solver).adapt(X)
    assert_allclose(adapted.class_prior_, [1 - positive_fraction, positive_fraction], atol=0.04)
    assert adapted.score(*sample_domain(0, positive_fraction, 400, rng)) > 0.9
    if solver == "qp":
        assert adapted.objective_[-1] < adapted.objective_[0]


@parametrize_solver
@pytest.mark.parametrize("positive_fraction", [0.15, 0.8])
def test_density_ratios_approximate_true_ratios(circle, solver, positive_fraction):
    X, _ = sample_domain(0, positive_fraction, 400, np.random.default_rng(1))
    densities = np.column_stack([multivariate_normal(c, 0.8**2).pdf(X) for c in compute_centres(0)])
    expected = densities / (densities @ [1 - positive_fraction, positive_fraction])[:, None]
    actual = fit_classifier(*circle, solver=solver).adapt(X).density_ratios_
    error, spread = (np.abs(ratios - expected).mean(axis=0) for ratios in (actual, 1))
    assert np.all(error < spread / 2)


@parametrize_solver
def test_adaptation_corrects_swapped_classes(solver):
    """Each class moves to where the other one was, so pooling swaps them."""
    rng = np.random.default_rng(0)
    groups, y = np.repeat(np.arange(9), 120), np.tile([0, 1], 540)
    X = rng.normal(size=(len(y), 2)) + np.c_[4 * y + 2 * groups, 0.3 * groups]
    is_source = groups != 4
    sources = X[is_source], y[is_source], groups[is_source]
    assert fit_classifier(*sources, adaptation="none").score(X[~is_source], y[~is_source]) < 0.5
    adapted = fit_classifier(*sources, solver=solver, adaptation="auto").adapt(X[~is_source])
    assert adapted.score(X[~is_source], y[~is_source]) > 0.8
    if solver == "qp":
        assert adapted.objective_[-1] < adapted.objective_[0]


def test_qp_predictions_are_order_invariant_and_picklable(make_shifted_domains):
    X, y, groups = make_shifted_domains(n_classes=3)
    is_source = groups < 3
    model = fit_classifier(X[is_source], y[is_source], groups[is_source], solver="qp")
    proba = model.predict_proba(X[~is_source])
    assert_allclose(model.predict_proba(X[~is_source][::-1])[::-1], proba, atol=1e-9)
    adapted = pickle.loads(pickle.dumps(model.adapt(X[~is_source])))
    assert_allclose(adapted.predict_proba(X[~is_source][:1]), proba[:1], atol=1e-9)
    assert len(adapted.objective_) > 1
    assert np.all(np.diff(adapted.objective_) <= 0)


@parametrize_solver
def test_known_source_uses_its_own_coordinates(circle, solver):
    X, y, groups = circle
    model, rows = fit_classifier(*circle, solver=solver), groups == 5
    adapted = model.adapt(X[rows], groups=5)
    assert adapted.score(X[rows], y[rows]) > 0.95
    distances = np.linalg.norm(model.source_coordinates_ - adapted.coordinates_, axis=2)
    assert distances.argmin(axis=0).tolist() == [5, 5]


SOURCES = {
    "one": (lambda y, groups: groups == 0, 0),
    "two": (lambda y, groups: groups < 2, 1),
    "one lacks a class": (lambda y, groups: (groups < 3) & ((groups > 0) | (y > 0)), 2),
}


@parametrize_solver
@pytest.mark.parametrize("case_name", SOURCES)
def test_few_sources_and_tiny_batches(make_shifted_domains, solver, case_name):
    X, y, groups = make_shifted_domains(n_classes=3)
    X = np.hstack([X, np.random.default_rng(0).normal(size=(len(X), 46))])
    select, n_components = SOURCES[case_name]
    is_source, X_new, y_new = select(y, groups), X[groups == 3], y[groups == 3]
    model = fit_classifier(X[is_source], y[is_source], groups[is_source], solver=solver)
    is_missing = np.isnan(model.source_coordinates_).any(axis=2)
    assert np.argwhere(is_missing).tolist() == ([[0, 0]] if "lacks" in case_name else [])
    # Copies of one row are treated as a representative sample, which lowers the accuracy.
    for batch, min_accuracy in (X_new[:20], 0.55), (X_new[:1], 0.55), (X_new[[0] * 5], 0.5):
        adapted = model.adapt(batch)
        assert adapted.coordinates_.shape == (3, n_components)
        assert np.isfinite(adapted.coordinates_).all()
        assert adapted.score(X_new, y_new) > min_accuracy


def test_adaptation_none_predicts_with_given_estimator(circle):
    model = fit_classifier(*circle, estimator=LogisticRegression(), adaptation="none")
    assert model.score(*circle[:2]) < 0.7  # the rings are not linearly separable
    assert model.adapt(circle[0][:50]).coordinates_.shape == (2, 12)


def test_similar_manifold_branch_does_not_swap_classes():
    """Half a turn away, a source has the batch's two clusters with their labels exchanged."""
    rng = np.random.default_rng(0)
    groups, y = np.repeat([0, *range(3, 22)], 120), np.tile([0, 1], 1200)
    rotation = np.exp(2j * np.pi * groups / 24)
    points = np.c_[3 * rotation**2, 1.5 * rotation, 2 * (2 * y - 1) * rotation]
    X = np.c_[points.real, points.imag] + rng.normal(size=(len(y), 6))
    is_source = groups > 0
    assert (
        fit_classifier(X[is_source], y[is_source], groups[is_source]).score(
            X[~is_source], y[~is_source]
        )
        > 0.9
    )


def test_full_adaptation_ignores_pooled_scores_after_inference(circle, monkeypatch):
    X, _ = sample_domain(0, 0.5, 200, np.random.default_rng(1))
    adapted = fit_classifier(*circle).adapt(X)
    proba = adapted.predict_proba(X)
    pooled = adapted._model_.ensemble.pooled
    names = list(pooled.models)

    def predict_uniform(batch, state):
        return dict.fromkeys(names, np.full((len(batch.X), 2), np.log(0.5)))

    monkeypatch.setattr(pooled, "predict", predict_uniform)
    assert_allclose(adapted.predict_proba(X), proba)


@pytest.mark.parametrize("n_columns", [1, 2])
def test_vectorised_groups_match_separate_calls(circle, n_columns):
    X, y, groups = circle
    model, rng = fit_classifier(X[:, :n_columns], y, groups), np.random.default_rng(1)
    cases = [(0, 0.2, 90), (2, 0.6, 40), (1, 0.4, 5), (3, 0.5, 4)]  # small: fewer iterations
    batches = [sample_domain(*case, rng)[0][:, :n_columns] for case in cases]
    actual = model.predict_proba(np.vstack(batches), np.repeat([*"abcd"], [90, 40, 5, 4]))
    assert_allclose(actual, np.vstack(list(map(model.predict_proba, batches))), atol=1e-7)
