"""`score_samples`, and labels of a class that no source has."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import roc_auc_score

import skda
from skda import AugmentedDAGClassifier, ManifoldReconstructionClassifier
from skda._data.sources import Sources
from skda._stacking.novelty import Prototypes
from tests.streaming.helpers import draw_rows, feed_stream, mask_labels


def draw_with_new_class(rng, centre=(3, 7), shift=0.0):
    """Return 300 rows, of which every fifth has the class -1."""
    X, y = draw_rows(300, rng)
    X[::5], y[::5] = rng.normal(centre, size=(60, 2)), -1
    return X + shift, y


@pytest.mark.filterwarnings("ignore::skda.ShiftWarning")
@pytest.mark.parametrize("centre", [(3, 7), (0, 0), (200, 0)])
def test_new_class_has_low_scores(classifier, rng, centre):
    X, y = draw_with_new_class(rng, centre)
    scores = classifier.score_samples(X)
    assert roc_auc_score(y >= 0, scores) > 0.9
    assert_allclose(classifier.adapt(X).score_samples(X[:1]), scores[:1])


def test_scores_allow_for_domain_shift(rng):
    groups = np.repeat(np.arange(8), 80)
    X, y = draw_rows(640, rng, shift=4 * rng.normal(size=(8, 2))[groups])
    model = AugmentedDAGClassifier(random_state=0).fit(X, y, groups)
    X, y = draw_with_new_class(rng, centre=(6, 8), shift=-5)
    scores = model.score_samples(np.r_[X, X + 5], groups=np.repeat([-1, -2], 300))
    assert roc_auc_score(y >= 0, scores[:300]) > 0.85
    assert_allclose(scores[:300], model.score_samples(X))


@pytest.mark.parametrize("estimator", [AugmentedDAGClassifier, ManifoldReconstructionClassifier])
def test_label_adds_class_in_sorted_position(rng, estimator):
    names = np.array(["a", "c", "d", "b (new)"])
    X, y = draw_rows(300, rng)
    model = estimator(class_weight={"a": 2}, random_state=0)
    model.fit(X, names[:3].astype("U1")[y], np.arange(300) % 3)
    X, y = draw_with_new_class(rng)
    adapted = model.adapt(X, y=mask_labels(names[y], [0, 1]))
    assert_array_equal(adapted.classes_, ["a", "b (new)", "c", "d"])
    assert_array_equal(model.classes_, ["a", "c", "d"])
    assert adapted.score(X, names[y]) > 0.95
    assert_allclose(adapted.predict_proba(X).sum(axis=1), 1)
    assert_allclose(adapted.class_prior_[1], 0.2, atol=0.03)
    assert roc_auc_score(y >= 0, adapted.score_samples(X)) < 0.7
    for class_conditional in (False, True):
        assert adapted.predict_set(X, class_conditional=class_conditional)[y < 0, 1].mean() > 0.9
    assert skda.assess(adapted, X).n_rows == 300
    assert_array_equal(adapted.adapt(X).classes_, model.classes_)


def test_stream_keeps_new_classes(classifier, rng):
    X, y = draw_with_new_class(rng)
    model = classifier.partial_adapt(X[:100]).partial_adapt(X[:1], y=y[:1])
    assert model.n_samples_seen_ == 100
    model, _ = feed_stream(model, draw_rows(500, rng)[0])
    model = model.partial_adapt([[7.0, -7.0]], y=[9.0])
    assert_array_equal(model.classes_, [-1, 0, 1, 2, 9])
    assert model.score(X, y) > 0.95
    assert model.predict([[7.2, -7.1]]) == [9]


@pytest.mark.parametrize("label", ["1", 0.5, np.inf])
def test_label_of_another_type_is_rejected(classifier, rng, label):
    with pytest.raises(ValueError, match="which no source has"):
        classifier.adapt(draw_rows(2, rng)[0], y=[label, None])


def test_identifiers_as_labels_are_rejected(classifier, rng):
    with pytest.raises(ValueError, match="at most 50"):
        classifier.adapt(draw_rows(100, rng)[0], y=np.arange(100))


def test_calibrated_wrapper_rejects_new_class(classifier, rng):
    model = CalibratedClassifierCV(FrozenEstimator(classifier)).fit(*draw_rows(90, rng))
    X, y = draw_with_new_class(rng)
    with pytest.raises(ValueError, match="CalibratedClassifierCV cannot output"):
        skda.adapt(model, X, y=y)


def test_prototypes_hold_no_isolated_row(rng):
    X, y = draw_rows(300, rng)
    X[:20] = rng.normal(scale=100, size=(20, 2))
    prototypes = Prototypes.fit(Sources.from_arrays(X, y, 0 * y), np.arange(2))
    assert cdist(prototypes.centroids, X[:20]).min() > 0.5
    assert 0.5 < np.median(prototypes.compute_relative_distances(X)) < 3
