"""The class mixture, the drift tracker and the reservoir, on plain arrays."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from skda._data.batch import Batch
from skda._data.columns import Columns
from skda._streaming.mixture import ClassMixture
from skda._streaming.options import OPTIONS
from skda._streaming.rows import Reservoir, hash_rows
from skda._streaming.state import compute_mean_squared_t
from skda._streaming.tracker import DriftTracker
from tests.streaming.helpers import CENTRES, draw_rows


def fit_tracker(rng):
    return DriftTracker.fit(*draw_rows(600, rng), 3, can_track=True)


def test_mixture_probabilities_match_scipy(rng):
    X, y = draw_rows(200, rng)
    mixture = ClassMixture.fit(X, y, 3)
    shapes = np.linalg.inv(mixture.whiteners.mT @ mixture.whiteners)
    joint = mixture.weights * np.transpose(
        [
            stats.multivariate_t(mean, shape, OPTIONS.degrees_of_freedom).pdf(X)
            for mean, shape in zip(mixture.means, shapes, strict=True)
        ]
    )
    assert_allclose(mixture.predict_proba(X), joint / joint.sum(axis=1, keepdims=True), atol=1e-9)


def test_mixture_splits_only_multimodal_class(rng):
    X, y = draw_rows(600, rng)
    assert_array_equal(ClassMixture.fit(X, y.clip(max=1), 2).membership.sum(axis=0), [1, 2])


def test_overlapping_classes_are_not_identifiable(rng):
    y = rng.integers(2, size=600)
    X = rng.normal(np.c_[y, 6 * rng.integers(2, size=600)])
    assert not DriftTracker.fit(X, y, 2, can_track=True).is_identifiable
    assert fit_tracker(rng).is_identifiable


def test_stationary_means_converge_like_running_mean(rng):
    tracker = fit_tracker(rng)
    for _ in range(40):
        tracker = tracker.update(draw_rows(50, rng)[0])
    # One block alone has a standard error of 0.25.
    assert_allclose(tracker.mixture.means, CENTRES, atol=0.15)
    assert tracker.compute_drift() < 0.3


def test_absent_class_follows_shared_drift(rng):
    tracker = fit_tracker(rng)
    for step in range(30):
        X, y = draw_rows(60, rng, shift=0.2 * step)
        tracker = tracker.update(X if step < 15 else X[y < 2])
    assert_allclose(tracker.mixture.means, CENTRES + 5.8, atol=0.7)
    assert tracker.compute_drift() > 5


def test_abrupt_change_is_jump_and_not_label_shift(rng):
    tracker = fit_tracker(rng)
    for _ in range(4):
        tracker = tracker.update(draw_rows(100, rng)[0])
    X, y = draw_rows(150, rng)
    assert not tracker.detect_abrupt_change(X[y == 0])
    assert not tracker.detect_abrupt_change(X + 1)
    assert tracker.detect_abrupt_change(X + 8)


def test_reservoir_samples_with_exponential_decay():
    reservoir = None
    for start in range(0, 6000, 100):
        chunk = Batch(np.arange(start, start + 100.0)[:, None], Columns.numeric(1))
        sample = Reservoir.from_chunk(chunk, start, 300)
        reservoir = reservoir.merge(sample, 300) if reservoir else sample
    assert_array_equal(reservoir.batch.packed[:, 0], reservoir.positions)
    assert len(np.unique(reservoir.positions)) == 300
    assert 550 < np.mean(6000 - reservoir.positions) < 800


def test_mean_squared_t_has_unit_mean_under_null_hypothesis(rng):
    X, is_new = rng.normal(size=(100, 2000)), np.arange(100) >= 70
    assert_allclose(compute_mean_squared_t(X, is_new), 1, atol=0.1)
    assert compute_mean_squared_t(X + is_new[:, None], is_new) > 10


def test_row_hash_depends_on_row_alone():
    packed = np.array([[1, np.nan], [np.nan, 1], [1, 0], [-1, 0], [1e300, 0], [1, np.nan]])
    hashes = hash_rows(packed)
    assert len(set(hashes)) == 5
    assert hashes[0] == hashes[5] == hash_rows(packed[:1])[0]
