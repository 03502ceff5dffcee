from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics

from skda._data.targets import ClassificationTarget
from skda._evaluation.assessment.class_prior import ClassPriorEstimator
from skda._evaluation.assessment.classification import ClassificationStatistics
from skda._evaluation.assessment.diagnostics import BatchDiagnostics
from skda._evaluation.assessment.intervals import (
    ArcsineScale,
    Error,
    Scale,
    Statistic,
    compute_interval,
)
from skda._evaluation.assessment.options import OPTIONS
from skda._stacking.validation import LabeledPredictions


@pytest.fixture
def statistics():
    return ClassificationStatistics(
        ClassificationTarget(np.arange(2)), lambda proba: (proba, proba.argmax(axis=1)), []
    )


def make_calibrated(n_rows):
    rng = np.random.default_rng(0)
    risk = rng.beta(1, 2, n_rows).round(1).clip(0.05, 0.95)
    return np.c_[1 - risk, risk], (rng.random(n_rows) < risk).astype(int)


def test_observed_statistics_match_scikit_learn(statistics):
    proba, y = make_calibrated(200)
    predicted = proba.argmax(axis=1)
    expected = [
        metrics.accuracy_score(y, predicted),
        metrics.balanced_accuracy_score(y, predicted),
        metrics.log_loss(y, proba),
        metrics.roc_auc_score(y, proba[:, 1]),
        metrics.average_precision_score(y, proba[:, 1]),
        metrics.recall_score(y, predicted),
        metrics.recall_score(y, predicted, pos_label=0),
        metrics.precision_score(y, predicted),
        metrics.f1_score(y, predicted),
        1 - y.mean(),
        y.mean(),
    ]
    assert_allclose(
        [
            statistic.value
            for statistic in statistics.compute_observed(LabeledPredictions(proba, y)).values()
        ],
        expected,
    )


def test_calibrated_probabilities_imply_the_observed_statistics(statistics):
    proba, y = make_calibrated(50_000)
    observed = statistics.compute_observed(LabeledPredictions(proba, y))
    for name, expected in statistics.compute_expected(proba).items():
        assert expected.value == pytest.approx(observed[name].value, abs=0.01)


def test_disagreement_with_pooled_model_shrinks_prior_and_widens_intervals(statistics):
    proba = make_calibrated(500)[0]
    estimator = ClassPriorEstimator(np.full(2, 0.5), 0.002, np.zeros(2), 1.0)
    source_priors = np.array([[0.48, 0.52], [0.52, 0.48]])
    statistics = replace(statistics, source_priors=source_priors, prior_estimator=estimator)
    agreeing, disagreeing = (
        replace(statistics, diagnostics=BatchDiagnostics(pooled)).compute_expected(proba)
        for pooled in (proba, np.full_like(proba, 0.5))
    )
    assert agreeing["class_prior", 1].value < 0.4 < disagreeing["class_prior", 1].value
    assert disagreeing["accuracy"].spread_factor > 2 * agreeing["accuracy"].spread_factor


def test_alternative_value_extends_one_side_of_interval():
    statistic = Statistic(5, 100, Scale(1))
    actual = compute_interval(statistic._replace(alternatives=(3, 4)), [])
    assert_allclose(actual, compute_interval(statistic, []) - [0, 2, 0])


def test_score_of_absent_class_is_omitted(statistics):
    actual = statistics.compute_observed(
        LabeledPredictions(make_calibrated(20)[0], np.zeros(20, dtype=int))
    )
    assert {"roc_auc", "sensitivity", "specificity"} & set(actual) == {"specificity"}


def test_interval_matches_student_t():
    actual = compute_interval(
        Statistic(5, np.inf, Scale(2, is_biased=False)), [Error(2, 0), Error(-2, 0)]
    )
    assert_allclose(actual, stats.t.ppf([0.5, 0.05, 0.95], 2 + OPTIONS.prior_sources, 5, 2))


def test_constant_bias_is_removed():
    assert compute_interval(Statistic(5, 1, Scale(1, is_biased=True)), [Error(-1, 0)] * 300)[
        0
    ] == pytest.approx(4, 0.01)


def test_labels_update_a_normal_prior_by_bayes_rule():
    held_out = [Error(1, 0), Error(-1, 0)] * 500
    actual = compute_interval(
        Statistic(0, np.inf, Scale(1, is_biased=False)), held_out, Error(2, 1 / OPTIONS.label_noise)
    )
    assert_allclose(actual, stats.norm.ppf([0.5, 0.05, 0.95], 1, np.sqrt(0.5)), atol=0.01)


def test_labels_dominate_conflicting_prior():
    actual = compute_interval(
        Statistic(0, np.inf, Scale(0.1, is_biased=False)), [], Error(20, 1 / OPTIONS.label_noise)
    )
    assert_allclose(actual, stats.norm.ppf([0.5, 0.05, 0.95], 20), atol=0.3)


def test_sampling_alone_gives_a_binomial_interval():
    actual = compute_interval(
        Statistic(0.8, 50, ArcsineScale(0, is_biased=False)), [Error(0, 0)] * 1000
    )
    exact = stats.binomtest(40, 50).proportion_ci(0.9, "wilson")
    assert_allclose(actual, [0.8, *exact], atol=0.015)
