import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import skda
from skda._data.encoding import TableEncoder
from skda._data.reading import SourceTable
from skda._data.targets import ClassificationTarget
from skda._experts.self_training import SelfTrainingExpert, has_large_shifts
from skda._stacking.single_source import simulate_class_shift

CLASSIFIERS = [skda.AugmentedDAGClassifier, skda.ManifoldReconstructionClassifier]


def sample_rows(means, n_rows, seed, prior=None):
    rng = np.random.default_rng(seed)
    y = rng.choice(len(means), n_rows, p=prior)
    return means[y] + rng.normal(size=(n_rows, means.shape[1])), y


def fit_single_source(X, y, classifier=skda.AugmentedDAGClassifier, **params):
    return classifier(require_groups=False, random_state=0, **params).fit(X, y)


MEANS = 2.5 * np.eye(3, 5)
WIDE_MEANS = 0.7 * np.random.default_rng(0).normal(size=(8, 80))


@pytest.fixture(scope="module", params=CLASSIFIERS)
def model(request):
    return fit_single_source(*sample_rows(MEANS, 400, 0), request.param)


@pytest.fixture(scope="module")
def wide_model():
    return fit_single_source(*sample_rows(WIDE_MEANS, 400, 0))


def test_feature_shift_is_removed(model):
    X, y = sample_rows(MEANS + np.array([2, -1.5, 0, 1, -1]), 400, 1)
    pooled = fit_single_source(*sample_rows(MEANS, 400, 0), type(model), adaptation="none")
    assert model.score(X, y) > max(0.83, pooled.score(X, y) + 0.1)


@pytest.mark.parametrize("prior", [[0.8, 0.15, 0.05], [0, 0, 1]])
def test_label_shift_is_not_removed(model, prior):
    assert model.score(*sample_rows(MEANS, 300, 1, prior)) > 0.88


def test_batch_from_another_instrument_is_rescaled(model):
    X, y = sample_rows(MEANS, 400, 1)
    with pytest.warns(skda.ShiftWarning, match="many columns are out of range"):
        assert model.score(40 + [3, 0.2, 7, 1, 5] * X, y) > 0.88


def test_single_row_gets_pooled_prediction(model):
    assert model.adapt(MEANS[:1]).batch_kind_.to_dict() == {"pooled": 1.0}


def test_sets_cover_shifted_domain_without_validation_table(model):
    X, y = sample_rows(0.7 * MEANS + 1, 400, 1)
    members = model.predict_set(X, coverage=0.9)
    assert members[np.arange(len(y)), y].mean() > 0.9
    assert members.sum(axis=1).mean() < 2.5
    assert model.validation_.empty
    assert model.held_out_.empty


def test_homogeneous_classes_that_moved_are_followed(wide_model):
    moved = 0.5 * WIDE_MEANS + 0.7 * np.random.default_rng(2).normal(size=WIDE_MEANS.shape)
    X, y = sample_rows(moved + 0.5, 800, 1)
    assert wide_model.weights_["whole"].idxmax() == "self_training"
    assert wide_model.score(X, y) > 0.95


def test_adapted_copy_predicts_row_by_row_and_has_bounded_size(wide_model):
    X, _ = sample_rows(WIDE_MEANS + 0.5, 1800, 1)
    small, large = wide_model.adapt(X[:900]), wide_model.adapt(X)
    assert_allclose(large.predict_proba(X[:3]), large.predict_proba(X)[:3], atol=1e-4)
    index = list(map(type, wide_model._model_.ensemble.adaptive)).index(SelfTrainingExpert)
    sizes = [len(pickle.dumps(copy._inferred_.expert_states[index])) for copy in (small, large)]
    assert sizes[1] == sizes[0]


def test_simulated_shift_moves_class_means_towards_each_other():
    y = np.arange(40) % 2
    scores = 4.0 * np.eye(2)[y]
    shifted = simulate_class_shift(scores, y, 1.0, np.random.default_rng(0))
    assert_allclose(np.unique(shifted[np.arange(40), y]), [1, 3])


@pytest.mark.parametrize(("prior_range", "expected"), [(0.0, True), (0.12, False)])
def test_large_shifts_need_sources_of_one_class_prior(prior_range, expected):
    rng, groups = np.random.default_rng(0), np.arange(2000) % 4
    y = (rng.random(2000) < 0.5 + prior_range * (-1) ** groups).astype(int)
    X = rng.normal(y[:, None] + 3 * rng.normal(size=(4, 5))[groups])
    sources = SourceTable.read(X, groups, None).encode(y, ClassificationTarget, TableEncoder())
    assert has_large_shifts(sources) == expected
