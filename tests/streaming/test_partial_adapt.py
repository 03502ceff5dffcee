"""`partial_adapt` on the estimators, and through wrappers."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import skda
from skda import (
    AugmentedDAGClassifier,
    AugmentedDAGRegressor,
    Harmonizer,
    ManifoldReconstructionClassifier,
)
from skda.baselines import PoolSVM
from tests.streaming.helpers import draw_rows, feed_stream, fit_classifier, mask_labels


def draw_shifted_domains(rng, n_domains=6):
    groups = np.repeat(np.arange(n_domains), 100)
    return *draw_rows(len(groups), rng, shift=2 * rng.normal(size=(n_domains, 2))[groups]), groups


def draw_rotation(rng, n_rows=1500):
    return draw_rows(n_rows, rng, angle=np.linspace(0, 2.1, n_rows))


@pytest.mark.parametrize("estimator", [AugmentedDAGClassifier, ManifoldReconstructionClassifier])
def test_stream_reaches_batch_accuracy(estimator, rng):
    model = estimator(random_state=0).fit(*draw_shifted_domains(rng))
    X, y = draw_rows(300, rng, shift=[3.5, 3])
    streamed, _ = feed_stream(model, X, 10)
    assert streamed.score(X, y) > model.score(X, y) - 0.02 > 0.9
    assert (streamed.n_samples_seen_, streamed.last_drift_) == (300, None)
    assert not hasattr(model, "n_samples_seen_")


@pytest.mark.parametrize("chunk_size", [1, 150])
def test_gradual_drift_is_tracked(classifier, rng, chunk_size):
    X, y = draw_rotation(rng, 900)
    model, predicted = feed_stream(classifier, X, chunk_size)
    assert model.is_tracking_
    assert np.mean(predicted == y) > 0.9
    assert model.score(X[-100:], y[-100:]) > 0.95
    assert classifier.score(X[-100:], y[-100:]) < 0.1
    assert "drift" in str(skda.assess(model, X[-100:]))


def test_tracking_is_off_without_adaptation(rng):
    model, _ = feed_stream(fit_classifier(adaptation="none"), draw_rotation(rng)[0], 150)
    assert model.last_drift_ is not None
    assert not model.is_tracking_


def test_drift_of_uninformative_column_keeps_batch_model(rng):
    X, y = draw_rows(1300, rng)
    X = np.c_[X, rng.normal(np.r_[np.zeros(300), np.linspace(0, 3, 1000)])]
    model = AugmentedDAGClassifier(random_state=0).fit(X[:300], y[:300], np.arange(300) % 3)
    model, predicted = feed_stream(model, X[300:])
    assert not model.is_tracking_
    assert np.mean(predicted == y[300:]) > 0.98


def test_abrupt_change_restarts_stream(classifier, rng):
    model, _ = feed_stream(classifier, draw_rows(1000, rng, angle=np.linspace(0, 3.1, 1000))[0])
    X, y = draw_rows(200, rng)
    model, predicted = feed_stream(model, X)
    assert (model.last_drift_, model.is_tracking_) == (1050, False)
    assert np.mean(predicted == y) > 0.97


def test_runs_of_one_class_are_no_drift_and_do_not_bias_later_rows(classifier, rng):
    X, y = draw_rows(900, rng)
    model, _ = feed_stream(classifier, X[y == 0][:30], 10)
    assert model.score(X, y) > 0.95
    model, predicted = feed_stream(classifier, X[np.argsort(y)], 20)
    assert model.last_drift_ is None
    assert np.mean(predicted == np.sort(y)) > 0.97


def test_labels_replace_tracker_that_is_wrong(classifier, rng):
    model, _ = feed_stream(classifier, draw_rotation(rng)[0], 100)
    X, y = draw_rows(100, rng, angle=2.1)
    y = (y + 1) % 3  # the classes are back in their original positions
    assert model.score(X, y) < 0.1
    assert model.partial_adapt(X[:20], y=y[:20]).score(X, y) > 0.95


def test_state_size_is_bounded(classifier, rng):
    def feed_rows(model):
        for _ in range(3):
            X, y = draw_rows(2000, rng)
            model = model.partial_adapt(X, y=mask_labels(y, range(200)))
        return model

    early = feed_rows(classifier)
    assert len(pickle.dumps(feed_rows(early))) < 1.01 * len(pickle.dumps(early))


def test_receiver_is_unchanged_and_does_not_alias_chunk(rng):
    model = fit_classifier(estimator=LogisticRegression())
    X, y = draw_rows(200, rng)
    buffer = X[:20].copy()
    model = model.partial_adapt(buffer, y=y[:20])
    before, buffer[:] = pickle.dumps(model), 0
    feed_stream(model, X)
    assert pickle.dumps(model) == before


def test_empty_chunk_and_invalid_chunk_change_nothing(classifier, rng):
    X, _ = draw_rows(60, rng)
    model = classifier.partial_adapt(X)
    with pytest.raises(ValueError, match="expecting 2 features"):
        model.partial_adapt(X[:, :1])
    for empty in (X[:0], [], pd.DataFrame()):
        assert model.partial_adapt(empty).n_samples_seen_ == 60
        assert_array_equal(model.partial_adapt(empty).predict_proba(X), model.predict_proba(X))
    with pytest.raises(NotFittedError):
        AugmentedDAGClassifier().partial_adapt(X)


@pytest.mark.filterwarnings("ignore::skda.ShiftWarning")
@pytest.mark.parametrize("value", [np.nan, 0.0, 1e12])
@pytest.mark.parametrize("noise", [0, 30])
def test_stream_recovers_from_filler_rows(classifier, rng, value, noise):
    X, y = draw_rows(700, rng)
    X[200:300] = value + noise * rng.normal(size=(100, 2))
    model, predicted = feed_stream(classifier, X)
    assert np.isfinite(model.predict_proba(X)).all()
    assert np.mean(predicted[300:] == y[300:]) > 0.95


@pytest.mark.parametrize("n_rows", [130, 630])
def test_saved_copy_resumes_exactly(classifier, rng, tmp_path, n_rows):
    X, y = draw_rotation(rng, 900)
    model, _ = feed_stream(classifier.partial_adapt(X[:5], y=[*y[:4], 7]), X[5:n_rows], 30)
    skda.save_model(model, tmp_path / "stream.skda")
    resumed, _ = feed_stream(skda.load_model(tmp_path / "stream.skda"), X[n_rows:], 30)
    expected, _ = feed_stream(model, X[n_rows:], 30)
    assert_array_equal(resumed.predict_proba(X), expected.predict_proba(X))


def test_late_labels_accumulate_and_add_no_rows(classifier, rng):
    X, y = draw_rows(200, rng)
    y = np.where(y == 2, 1, y)
    model, _ = feed_stream(classifier, X)
    for start in range(0, 30, 3):
        model = model.partial_adapt(X[start : start + 3], y=y[start : start + 3])
    assert model.n_samples_seen_ == 200
    assert skda.assess(model.partial_adapt(X[:3], y=y[:3]), X).n_labels == 30
    assert model.score(X, y) > 0.95


def test_copy_from_adapt_keeps_its_inference_labels_and_prior(classifier, rng):
    X, y = draw_rows(500, rng)
    y = np.where(y == 2, 1, y)
    adapted = classifier.adapt(X[:150], y=mask_labels(y[:150], range(40)))
    assert_array_equal(adapted.partial_adapt(X[150:160]).predict_proba(X), adapted.predict_proba(X))
    assert adapted.partial_adapt(X[150:]).score(X, y) > 0.95
    assert adapted.partial_adapt(X[150:151], y=y[150:151]).score(X, y) > 0.95
    adapted = classifier.adapt(X[:50], class_prior=[0.5, 0.5, 0]).partial_adapt(X[50:])
    assert 2 not in adapted.predict(X)
    assert not hasattr(adapted.adapt(X), "n_samples_seen_")


def test_model_without_initial_tracker_streams(classifier, rng):
    model = pickle.loads(pickle.dumps(classifier))
    del model._initial_tracker_  # as in a model from version 0.2
    X, y = draw_rows(300, rng)
    assert np.mean(feed_stream(model, X)[1] == y) > 0.97


def test_user_estimator_streams_table_with_text(rng):
    X, y = draw_rows(500, rng)
    table = pd.DataFrame(X, columns=["a", "b"]).assign(colour=rng.choice(["red", "blue"], 500))
    select = FunctionTransformer(lambda frame: frame[["a", "b"]])
    model = AugmentedDAGClassifier(estimator=make_pipeline(select, LogisticRegression()))
    model.set_params(random_state=0).fit(table[:300], y[:300], np.arange(300) % 3)
    assert np.mean(feed_stream(model, table[300:], 20)[1] == y[300:]) > 0.97


def test_regressor_follows_sensor_offset_and_labels(rng):
    groups, y = np.repeat(np.arange(8), 80), rng.normal(size=640)
    X = rng.normal((y + 2 * rng.normal(size=8)[groups])[:, None], 0.3, size=(640, 2))
    model = AugmentedDAGRegressor(random_state=0).fit(X, y, groups)
    y, offset = rng.normal(size=1000), np.repeat([-2, 2], 500)
    X = rng.normal((y + offset)[:, None], 0.3, size=(1000, 2))
    model, predicted = feed_stream(model, X)
    assert model.last_drift_ > 500
    assert np.sqrt(np.mean((predicted - y)[np.r_[100:500, 700:1000]] ** 2)) < 0.5
    assert model.partial_adapt(X[-20:], y=y[-20:] + 1).score(X[-200:], y[-200:] + 1) > 0.8


def test_harmonizer_streams_inside_pipeline(rng):
    X, y, groups = draw_shifted_domains(rng)
    harmonizer = Harmonizer(random_state=0).fit(X, y, groups)
    classifier = make_pipeline(StandardScaler(), LogisticRegression())
    model = make_pipeline(harmonizer, classifier.fit(harmonizer.transform(X, groups), y))
    for shift in ([4, 4], [-4, -3]):
        X, y = draw_rows(400, rng, shift=shift)
        for start in range(0, 400, 20):
            model = skda.partial_adapt(model, X[start : start + 20])
        assert model.score(X, y) > 0.95
        assert_allclose(model[0].transform(X), harmonizer.transform(X), atol=0.6)
    assert model[0].last_drift_ > 400
    assert skda.partial_adapt(model, X[:0])[0].n_samples_seen_ == 800


def test_baseline_is_rejected(rng):
    X, y = draw_rows(60, rng)
    with pytest.raises(TypeError, match="PoolSVM has no partial_adapt"):
        skda.partial_adapt(PoolSVM().fit(X, y), X)


def test_variation_between_runs_does_not_engage_tracker(classifier, rng):
    X, y = draw_rows(1500, rng)
    order = np.lexsort((y, np.arange(1500) // 180))
    X, y = X[order], y[order]
    run = np.cumsum(np.diff(y, prepend=0) != 0)
    model, _ = feed_stream(classifier, X + rng.normal(size=(run.max() + 1, 2))[run])
    assert not model.is_tracking_
    assert not model._stream_.has_gradual_drift


def test_large_sorted_chunk_is_sampled_evenly(classifier, rng):
    X, y = draw_rows(30_000, rng)
    assert_allclose(classifier.partial_adapt(X[np.argsort(y)]).class_prior_, 1 / 3, atol=0.06)


def test_labels_of_outdated_rows_do_not_replace_tracker(classifier, rng):
    X, y = draw_rotation(rng)
    model = feed_stream(classifier, X, 100)[0].partial_adapt(X[:50], y=y[:50])
    assert model.is_tracking_
    assert model.score(X[-100:], y[-100:]) > 0.95


def test_inference_is_repeated_more_often_where_adaptation_gains(rng):
    X, y = draw_rows(640, rng, shift=4 * rng.normal(size=(8, 2)).repeat(80, axis=0))
    shifted = AugmentedDAGClassifier(random_state=0).fit(X, y, np.arange(640) // 80)
    counts = []
    for model in (fit_classifier(), shifted):
        positions = set()
        for chunk in np.split(draw_rows(200, rng)[0], 20):
            model = model.partial_adapt(chunk)
            positions.add(model._stream_.last_inference)
        counts.append(len(positions))
    assert counts[1] >= counts[0] + 3
