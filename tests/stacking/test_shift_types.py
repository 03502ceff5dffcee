"""Unrepresentative batches and degenerate sources, through both classifiers."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from skda import AugmentedDAGClassifier, ManifoldReconstructionClassifier
from skda._data.batch import Batch
from skda._stacking import diagnostics


def make_domains(positive_fractions, n_rows, seed, spread=0.4):
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(len(positive_fractions)), n_rows)
    y = rng.random(len(groups)) < np.array(positive_fractions)[groups]
    offsets = rng.normal(0, spread, (len(positive_fractions), 4))
    return rng.normal(size=(len(y), 4)) + y[:, None] + offsets[groups], y, groups


@pytest.fixture(scope="module", params=[AugmentedDAGClassifier, ManifoldReconstructionClassifier])
def fit_classifier(request):
    return lambda *data, **params: request.param(random_state=0, **params).fit(*data)


@pytest.fixture(scope="module")
def model(fit_classifier):
    return fit_classifier(*make_domains([0.5] * 6, 300, seed=0))


@pytest.fixture(scope="module")
def pooled():
    return LogisticRegression().fit(*make_domains([0.5] * 6, 300, seed=0)[:2])


def test_feature_shift_along_discriminant_is_corrected(model, pooled):
    X, y, _ = make_domains([0.5], 600, seed=1, spread=0)
    adapted = model.adapt(X + 0.45)
    assert adapted.batch_kind_["whole"] > 1 / 3  # the two explanations are about equally likely
    assert adapted.score(X + 0.45, y) > pooled.score(X + 0.45, y) + 0.05


@pytest.mark.parametrize("positive_fraction", [0.1, 0.85])
def test_label_shift_is_not_feature_shift(model, pooled, positive_fraction):
    errors = []
    for seed in range(2, 7):  # a site's own shift may be attributed to part of the change
        X, y, _ = make_domains([positive_fraction], 600, seed=seed)
        adapted = model.adapt(X)
        assert adapted.batch_kind_.idxmax() != "whole"
        assert seed > 2 or adapted.batch_kind_.idxmax() == "skewed"
        errors.append([adapted.class_prior_[1], pooled.predict_proba(X)[:, 1].mean()] - y.mean())
    error, unadapted_error = np.abs(errors).mean(axis=0)
    assert error < 0.6 * unadapted_error
    assert adapted.class_prior_ == pytest.approx(adapted.predict_proba(X).mean(axis=0))


def test_single_class_batch_is_predicted_as_that_class(model):
    X, _, _ = make_domains([1.0], 200, seed=3)
    assert model.predict(X).mean() > 0.98


def test_filtered_batch_keeps_calibration(fit_classifier):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3500, 3))
    risk = expit(1.5 * X[:, 0] + X[:, 1])
    model = fit_classifier(X[:2000], rng.random(2000) < risk[:2000], np.arange(2000) % 4)
    low = 2000 + np.flatnonzero(X[2000:, 0] < -0.8)
    adapted = model.adapt(X[low])
    assert adapted.batch_kind_.idxmax() == "filtered"
    assert adapted.class_prior_[1] == pytest.approx(risk[low].mean(), abs=0.05)


def test_three_way_interaction_is_learned(fit_classifier):
    X = np.random.default_rng(0).normal(size=(1500, 5))
    y = (X[:, 0] > 0) ^ (X[:, 1] > 0) ^ (X[:, 2] > 0)
    assert fit_classifier(X[:1200], y[:1200], np.arange(1200) % 3).score(X[1200:], y[1200:]) > 0.8


@pytest.mark.parametrize(
    ("positive_fractions", "n_rows"),
    [([0.5] * 900, 1), ([0.0, 1.0] * 10, 45)],
    ids=["one row", "one class"],
)
def test_tiny_and_single_class_sources_match_pooled_accuracy(
    fit_classifier, positive_fractions, n_rows
):
    X, y, groups = make_domains(positive_fractions, n_rows, seed=4, spread=0.3)
    X_new, y_new, names = make_domains([0.5] * 5, 300, seed=5, spread=0.3)
    pooled = LogisticRegression().fit(X, y).score(X_new, y_new)
    assert fit_classifier(X, y, groups).score(X_new, y_new, groups=-1 - names) > pooled - 0.025


def test_multiplicative_shift_of_log_normal_columns_is_removed(fit_classifier):
    scores = []
    for seed in range(6, 10):
        X, y, groups = make_domains([0.5] * 6, 250, seed=seed, spread=1.5)
        X, is_source = np.exp(X), groups < 5
        model = fit_classifier(X[is_source], y[is_source], groups[is_source])
        scores.append(model.score(X[~is_source], y[~is_source]))
    assert np.mean(scores) > 0.8  # 0.75 without adaptation


def test_inner_estimator_receives_original_labels(fit_classifier):
    X, y, groups = make_domains([0.2] * 3, 100, seed=7)
    inner = LogisticRegression(class_weight={"ill": 4})
    model = fit_classifier(
        X, np.where(y, "ill", "well"), groups, estimator=inner, adaptation="none"
    )
    favoured = model._model_.ensemble.pooled.estimators["logisticregression"].predict_proba(X)[:, 0]
    assert favoured.mean() > y.mean() + 0.05


def test_very_large_shift_is_not_single_class(model):
    X, y, _ = make_domains([0.5], 600, seed=8, spread=0)
    adapted = model.adapt(X + 2)
    assert not {"skewed", "one_class"} & set(adapted.batch_kind_.index)
    assert adapted.score(X + 2, y) > 0.7


def test_averaged_mixture_fits_beat_best_fit_when_classes_overlap(monkeypatch):
    X, y, groups = make_domains([0.5] * 36, 200, seed=0)
    X, is_source = X - 0.6 * y[:, None], groups < 6
    fitted = AugmentedDAGClassifier(random_state=0).fit(
        X[is_source], y[is_source], groups[is_source]
    )
    ensemble, encoder = fitted._model_.ensemble, fitted._encoder_
    inputs = [
        ensemble.diagnostics.extract_gate_inputs(
            ensemble.score_rows(rows, Batch(rows, encoder.columns), np.zeros(4, bool))
        )
        for rows in np.split(encoder.transform(X[~is_source]), 30)
    ]
    averaged = ensemble.diagnostics.compute_statistics(inputs)
    monkeypatch.setattr(diagnostics, "OPTIONS", replace(diagnostics.OPTIONS, temperature=1e-6))
    best = ensemble.diagnostics.compute_statistics(inputs)
    errors = [[batch.proportions[1] - 0.5 for batch in results] for results in (averaged, best)]
    error, best_fit_error = np.abs(errors).mean(axis=1)
    assert error < 0.9 * best_fit_error


def test_predict_proba_skips_low_probability_prior_assumption(model, monkeypatch):
    X, _, names = make_domains([0.5] * 20, 100, seed=9)
    expert, inferred = model._model_.method, []
    infer_states = expert.infer_states

    def record_batches(batches, max_iter):
        inferred.extend(batches)
        return infer_states(batches, max_iter)

    monkeypatch.setattr(expert, "infer_states", record_batches)
    proba, inference_count = model.predict_proba(X, groups=-1 - names), len(inferred)
    monkeypatch.setattr("skda._stacking.ensemble.MIN_ASSUMPTION_PROBABILITY", 0)
    exhaustive = model.predict_proba(X, groups=-1 - names)
    assert 20 <= inference_count < 0.85 * (len(inferred) - inference_count)
    assert np.abs(proba - exhaustive).mean() < 0.01
