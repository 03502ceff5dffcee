import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from skda import AugmentedDAG, AugmentedDAGClassifier, learn_augmented_dag
from skda._numerics.alignment import Moments, fit_alignment
from skda.base import ScoredBatch

RNG = np.random.default_rng


def make_classifier(**params):
    return AugmentedDAGClassifier(**{"estimator": LogisticRegression(), "random_state": 0} | params)


def make_nonlinear_domains(shifts, n_rows=300, positive_fraction=0.5, seed=0):
    """`child` is a curve of `spouse` that the label and the domain move; `stable` never changes."""
    rng = RNG(seed)
    groups = np.repeat(np.arange(len(shifts)), n_rows)
    y = (rng.random(len(groups)) < positive_fraction).astype(int)
    spouse, noise, *errors = rng.normal(size=(4, len(y)))
    child = 2 * np.cos(2 * spouse) + y + np.asarray(shifts)[groups] + 0.15 * errors[0]
    columns = {"spouse": spouse, "child": child, "stable": y + errors[1], "noise": noise}
    return pd.DataFrame(columns), y, groups


EDGES = [("y", "child"), ("spouse", "child"), ("y", "stable")]
SOURCES = make_nonlinear_domains([-0.8, -0.2, 0.3, 0.7])
X_NEW, Y_NEW, _ = make_nonlinear_domains([1.2], seed=1)


@pytest.fixture(scope="module")
def model():
    return AugmentedDAGClassifier(random_state=0).fit(*SOURCES)


def test_default_learns_graph_and_adapts(model):
    assert model.graph_ == AugmentedDAG(EDGES, changing=["child"])
    assert model.score(X_NEW, Y_NEW) > 0.95
    assert (
        make_classifier(adaptation="none", estimator=None).fit(*SOURCES).score(X_NEW, Y_NEW) < 0.8
    )


@pytest.fixture(scope="module")
def given_graph_model():
    return make_classifier(graph=AugmentedDAG(EDGES, changing=["child"]), estimator=None).fit(
        *SOURCES
    )


def test_features_outside_given_blanket_have_no_effect(given_graph_model):
    X, y, _ = make_nonlinear_domains([0.7], n_rows=4000, seed=1)  # large enough to be sampled
    for name in ("new", 3):
        perturbed = given_graph_model.predict_proba(X.assign(noise=100 * y), groups=name)
        assert_array_equal(perturbed, given_graph_model.predict_proba(X, groups=name))


def test_only_changing_mechanisms_have_theta(given_graph_model):
    shifts = given_graph_model.adapt(X_NEW.assign(stable=X_NEW.stable + 0.2)).shifts_
    assert shifts.index.tolist() == ["child"]
    assert shifts.loc["child", "shift"] == pytest.approx(1.2 / SOURCES[0].child.std(), abs=0.2)


def test_graph_matches_learn_augmented_dag(model):
    assert model.graph_.to_json() == learn_augmented_dag(*SOURCES, random_state=0).to_json()


def test_invariant_graph_predicts_row_by_row():
    model = make_classifier(graph=AugmentedDAG(EDGES), adaptation="full").fit(*SOURCES)
    assert_allclose(model.predict_proba(X_NEW)[:3], model.predict_proba(X_NEW[:3]), atol=1e-6)


def test_adaptation_handles_conditional_and_label_shift_together(model):
    X, y, _ = make_nonlinear_domains([1.2], positive_fraction=0.85, seed=1)
    assert model.adapt(X).batch_kind_["skewed"] > 0.5
    assert model.score(X, y) > 0.97


@pytest.mark.parametrize("graph", ["auto", "supernode"])
def test_graph_score_ignores_pooled_scores(graph):
    full = make_classifier(graph=graph, adaptation="full").fit(*SOURCES).adapt(X_NEW)
    expert, theta = full._model_.method, full._inferred_.theta
    X, *scores = RNG(0).normal(size=(3, 20, 4))
    batches = [ScoredBatch(X, None, np.zeros(4, bool), {"any": values[:, :2]}) for values in scores]
    first, second = (expert.predict(batch, theta) for batch in batches)
    assert list(first)[-1] == "graph"
    assert_array_equal(first["graph"], second["graph"])


def test_mechanism_is_nonlinear_in_parent():
    def compute_accuracy(edges):
        graph = AugmentedDAG(edges, changing=["child"])
        return make_classifier(graph=graph, adaptation="full").fit(*SOURCES).score(X_NEW, Y_NEW)

    assert compute_accuracy(EDGES) > 0.95
    assert compute_accuracy([("y", "child"), ("y", "stable")]) < 0.8


def test_shift_in_label_parent_is_not_removed():
    rng = RNG(0)
    groups = np.repeat(np.arange(5), 400)
    X = (rng.normal(size=2000) + np.array([-1, -0.3, 0.3, 1, 1.5])[groups])[:, None]
    y = X[:, 0] + 0.3 * rng.normal(size=2000) > 0
    graph, is_source = AugmentedDAG([("x0", "y")], changing=["x0"]), groups < 4
    model = make_classifier(graph=graph).fit(X[is_source], y[is_source], groups[is_source])
    assert model.score(X[~is_source], y[~is_source]) > 0.94
    fully_adapted = model.set_params(adaptation="full").fit(
        X[is_source], y[is_source], groups[is_source]
    )
    assert fully_adapted.adapt(X[~is_source]).class_prior_[1] == pytest.approx(
        y[~is_source].mean(), abs=0.03
    )


@pytest.mark.parametrize(
    "positive_fractions", [[0.5] * 4, [0.2, 0.4, 0.6, 0.7]], ids=["even", "varied"]
)
def test_class_prior_is_recovered(positive_fractions):
    rng, groups = RNG(0), np.repeat(np.arange(7), 500)
    y = rng.random(3500) < np.array([*positive_fractions, 0.9, 0.9, 0.9])[groups]
    X, is_source = rng.normal(size=(3500, 2)) + 1.5 * y[:, None], groups < 4
    model = make_classifier().fit(X[is_source], y[is_source], groups[is_source])
    errors = [model.adapt(X[groups == name]).class_prior_[1] - 0.9 for name in (4, 5, 6)]
    assert np.abs(errors).mean() < 0.04


def test_single_rows_of_known_source_use_its_parameters(model):
    X, y, _ = make_nonlinear_domains([0.7], n_rows=40, seed=2)
    named = [model.predict(X[i : i + 1], groups=3)[0] for i in range(40)]
    unnamed = model.predict(X, groups=-1 - np.arange(40))
    assert np.mean(named == y) > 0.92 > np.mean(unnamed == y)


def test_reused_source_name_is_treated_as_new_domain(model):
    assert_allclose(model.predict_proba(X_NEW, groups=0), model.predict_proba(X_NEW))


def test_listed_estimators_are_cloned_and_seeded():
    listed = [GaussianNB(), make_pipeline(StandardScaler(), DecisionTreeClassifier(max_features=1))]
    first, second = (make_classifier(estimator=listed, n_jobs=n).fit(*SOURCES) for n in (1, 2))
    assert first.score(X_NEW, Y_NEW) > 0.9
    assert_allclose(first.predict_proba(X_NEW), second.predict_proba(X_NEW), atol=1e-6)
    assert not hasattr(listed[0], "classes_")


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"graph": AugmentedDAG([("y", "age")])}, r"\['age'\], which X does not have"),
        ({"graph": AugmentedDAG([("child", "noise")])}, "links no feature"),
        ({"graph": AugmentedDAG([("noise", "child")], label="noise")}, "label='y'"),
        ({"estimator": [StandardScaler()]}, "predict_proba"),
        ({"estimator": []}, "predict_proba"),
    ],
)
def test_invalid_parameters_raise(params, message):
    with pytest.raises(ValueError, match=message):
        make_classifier(**params).fit(*SOURCES)


def test_alignment_separates_feature_shift_from_label_shift(make_shifted_domains):
    X, y, groups = make_shifted_domains(n_domains=9, n_rows=1000, shift=1)
    alignment, _, aligned = fit_alignment(X, y, groups, np.arange(4) < 3)
    assert_array_equal(aligned[:, 3].round(9), X[:, 3].round(9))
    one_class = aligned[y == 0] + np.array([0, 0.5, 0, 0.5])
    actual = alignment.infer_shift(Moments.from_rows(one_class), np.array([1.0, 0.0]))
    assert_allclose(actual.shift, [0, 0.5, 0, 0], atol=0.02)
