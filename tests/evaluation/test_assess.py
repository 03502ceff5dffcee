import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn import metrics
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skda import (
    AugmentedDAGClassifier,
    AugmentedDAGRegressor,
    ManifoldReconstructionClassifier,
    ShiftWarning,
    assess,
)
from skda.base._wrappers import apply_output_wrappers
from skda.baselines import PoolSVM


def compute_true_scores(model, X, y):
    predicted, proba = model.predict(X), model.predict_proba(X)
    return pd.Series(
        {
            "accuracy": metrics.accuracy_score(y, predicted),
            "balanced_accuracy": metrics.balanced_accuracy_score(y, predicted),
            "log_loss": metrics.log_loss(y, proba),
            "roc_auc": metrics.roc_auc_score(y, proba[:, 1]),
            "average_precision": metrics.average_precision_score(y, proba[:, 1], pos_label="yes"),
            "sensitivity": metrics.recall_score(y, predicted, pos_label="yes"),
            "specificity": metrics.recall_score(y, predicted, pos_label="no"),
            "precision": metrics.precision_score(y, predicted, pos_label="yes"),
            "f1": metrics.f1_score(y, predicted, pos_label="yes"),
        }
    )


def contains_value(table, values):
    return (table["low"] <= values) & (values <= table["high"])


def get_width(table):
    return table["high"] - table["low"]


def mask_labels(y, labeled):
    return pd.Series(y).where(np.isin(np.arange(len(y)), labeled))


def test_intervals_cover_true_scores_and_are_narrow(clf, make_site):
    is_covered, is_within = [], []
    for X, y in map(make_site, range(10, 30)):
        assessment = assess(adapted := clf.adapt(X), X)
        prior = contains_value(assessment.class_prior, np.mean(y[:, None] == clf.classes_, axis=0))
        is_covered.append(
            [*contains_value(assessment.scores, compute_true_scores(adapted, X, y)), *prior]
        )
        is_within.append(assessment.within_sources)
    assert np.mean(is_covered, axis=0).min() >= 0.8
    assert np.mean(is_within) >= 0.9
    assert get_width(assessment.scores)["accuracy"] < 0.2
    assert assessment.class_prior["estimate"].sum() == pytest.approx(1)


def test_multiclass_has_no_binary_scores(make_shifted_domains):
    X, y, groups = make_shifted_domains(n_classes=3)
    model = ManifoldReconstructionClassifier(random_state=0).fit(X[60:], y[60:], groups[60:])
    assessment = assess(model, X[:60])
    assert list(assessment.scores.index) == ["accuracy", "balanced_accuracy", "log_loss"]
    assert contains_value(assessment.scores.loc["accuracy"], model.score(X[:60], y[:60]))
    assert list(assessment.class_prior.index) == [0, 1, 2]


@pytest.mark.parametrize("prevalence", [0.1, 0.7])
def test_class_prior_interval_covers_shifted_prevalence(clf, make_site, prevalence):
    domains = [make_site(seed, 600, prevalence) for seed in range(10, 20)]
    is_covered = [
        contains_value(assess(clf, X).class_prior.loc["yes"], np.mean(y == "yes"))
        for X, y in domains
    ]
    assert np.mean(is_covered) >= 0.8


@pytest.mark.parametrize("n_rows", [1, 10])
def test_few_rows_widen_the_intervals(clf, make_site, n_rows):
    X, _ = make_site(10, 400)
    assert (
        get_width(assess(clf, X[:n_rows]).scores)["accuracy"]
        > 2 * get_width(assess(clf, X).scores).iloc[0]
    )


def test_labels_narrow_the_intervals(clf, make_site):
    X, y = make_site(10, 400)
    none, few, many = (assess(clf, X, y=mask_labels(y, range(n))) for n in (0, 40, 300))
    for table in ("scores", "class_prior"):
        # A score that the labels move away from 1 has more sampling error.
        ratios = get_width(getattr(many, table)) / get_width(getattr(none, table))
        assert ratios.mean() < 0.95
        assert ratios.max() < 1.1
    assert get_width(few.scores).mean() < get_width(none.scores).mean()
    assert (none.n_labels, few.n_labels) == (0, 40)


def test_permuted_labels_lower_estimated_auc(clf, make_site):
    X, y = make_site(10, 400)
    y = np.random.default_rng(0).permutation(y)
    assert assess(clf, X).scores.loc["roc_auc", "low"] > 0.75
    assert assess(clf, X, y=mask_labels(y, range(200))).scores.loc["roc_auc", "estimate"] < 0.65


def test_single_class_labels_do_not_set_class_prior(clf, make_site):
    X, y = make_site(10, 400)
    assessment = assess(clf, X, y=mask_labels(y, np.flatnonzero(y == "yes")[:30]))
    assert not assessment.labels_are_fair
    assert contains_value(assessment.class_prior.loc["yes"], np.mean(y == "yes"))
    assert (
        get_width(assessment.scores)["sensitivity"]
        < get_width(assess(clf, X).scores)["sensitivity"]
    )


def test_an_adapted_copy_is_assessed_with_its_labels(clf, make_site):
    X, y = make_site(10)
    labeled = mask_labels(y, range(20))
    assert_frame_equal(assess(clf.adapt(X, y=labeled), X).scores, assess(clf, X, y=labeled).scores)
    assert not hasattr(clf, "class_prior_")


def test_large_shift_changes_verdict_and_widens_intervals(clf, make_site):
    X, _ = make_site(10)
    unshifted, shifted_result = assess(clf, X), assess(clf, X.assign(b=X["b"] - 2, c=X["c"] + 2))
    assert (unshifted.within_sources, shifted_result.within_sources) == (True, False)
    assert shifted_result.verdict.startswith("Beyond")
    assert (
        get_width(shifted_result.scores)["accuracy"] > 1.3 * get_width(unshifted.scores)["accuracy"]
    )
    change = shifted_result.columns["shift"] - unshifted.columns["shift"]
    assert_allclose(change, [0, -2 / X["b"].std(), 2 / X["c"].std(), 0], atol=0.35)


def test_columns_report_missing_fraction_and_correction(clf, make_site):
    X, _ = make_site(10)
    with pytest.warns(ShiftWarning):
        assessment = assess(clf, X.assign(a=10 * X["a"], b=np.nan))
    assert "another unit" in assessment.columns.loc["a", "action"]
    assert list(assessment.columns["missing"]) == [0, 1, 0, 0]
    assert list(assessment.columns["shift"].isna()) == [False, True, False, False]
    assert not assessment.within_sources
    assert "'a' and 'b' needed a correction" in assessment.verdict


def test_class_coverage_matches_prediction_sets(clf, make_site):
    X, y = make_site(10, 2000, prevalence=0.1)
    members, assessment = clf.predict_set(X), assess(clf, X)
    coverage = [members[y == label, code].mean() for code, label in enumerate(clf.classes_)]
    assert contains_value(assessment.class_coverage, coverage).all()
    assert "class_conditional=True" in str(assessment)


@pytest.mark.filterwarnings("ignore::skda.ShiftWarning")
def test_unseen_category_changes_verdict(clf, make_site):
    X, _ = make_site(10)
    assessment = assess(clf, X.assign(ward=X["ward"].where(X.index >= 100, "north")))
    assert not assessment.within_sources
    assert "'ward'" in assessment.verdict


@pytest.mark.parametrize("contamination", ["unseen_class", "copies"])
def test_contamination_is_reported_and_extends_interval(clf, make_site, contamination):
    X, y = make_site(10, 400)
    extra = (
        X.iloc[[0] * 100]
        if contamination == "copies"
        else X[:100].assign(a=X["a"] + 2.5, b=X["b"] - 6)
    )
    accuracy = np.sum(clf.predict(batch := pd.concat([X, extra]))[:400] == y) / 500
    assessment = assess(clf, batch)
    assert assessment.outlier_fraction == pytest.approx(0.2, abs=0.04)
    assert "outliers" in assessment.verdict
    assert contains_value(assessment.scores.loc["accuracy"], accuracy)
    assert assess(clf, X).outlier_fraction == 0


def test_two_sites_in_one_batch_are_reported(clf, make_site):
    X, y = make_site(10, 600)
    X[["a", "b", "c"]] += np.resize([-1.0, 1.0], (600, 1))
    assessment = assess(clf, X)
    assert "several sites" in assessment.verdict
    assert contains_value(assessment.scores.loc["accuracy"], clf.score(X, y))


def test_class_added_by_labels_is_assessed(clf, make_site):
    X, y = make_site(10, 300)
    X.loc[:59, "a"] += 5
    y = np.where(X.index < 60, "new", y)
    assessment = assess(clf, X, y=mask_labels(y, range(50, 80)))
    assert "a class that no source has" in assessment.verdict
    assert contains_value(assessment.class_prior.loc["new"], 0.2)


def test_stream_drift_is_reported(clf, make_site):
    X, y = make_site(10, 600)
    X.loc[300:, ["a", "b"]] += [3, -3]
    model = clf
    for start in range(0, 600, 100):
        model = model.partial_adapt(X[start : start + 100])
    assessment = assess(model, X[500:], y=mask_labels(y[500:], range(10)))
    assert 300 <= assessment.last_drift == model.last_drift_
    assert "last drifted" in str(assessment)


def test_intervals_are_wide_without_held_out_sources(clf, fit, make_site):
    X, _ = make_site(10)
    assessment = assess(fit(AugmentedDAGClassifier(adaptation="full", random_state=0)), X)
    assert assessment.verdict.startswith("Untested")
    assert (
        get_width(assessment.scores)["accuracy"] > 2 * get_width(assess(clf, X).scores)["accuracy"]
    )


def test_single_source_is_untested_and_its_interval_covers_accuracy(make_site):
    model = AugmentedDAGClassifier(require_groups=False, random_state=0).fit(*make_site(0, 400))
    X, y = make_site(10, 400)
    assessment = assess(model, X)
    assert assessment.verdict.startswith("Untested")
    assert contains_value(assessment.scores.loc["accuracy"], model.score(X, y))
    assert assessment.scores.loc["accuracy", "estimate"] == pytest.approx(
        model.score(X, y), abs=0.1
    )


def test_images_are_assessed_without_columns():
    X, y = np.random.default_rng(0).random((40, 64)), np.arange(40) % 2
    model = AugmentedDAGClassifier(
        mechanism="cgan", image_shape=(8, 8), adaptation="none", network_params={"steps": 2}
    )
    assessment = assess(model.fit(X, y, np.arange(40) // 20), X)
    assert assessment.columns.empty
    assert "Untested" in assessment.to_html()


def test_assess_unwraps_pipeline_and_search(clf, sources, make_site):
    X, _ = make_site(10)
    pipeline = make_pipeline(FunctionTransformer(lambda X: X.drop(columns="id")), clf)
    search = GridSearchCV(pipeline, {})
    search.best_estimator_, search.refit = pipeline, True
    assert_frame_equal(assess(search, X.assign(id=1)).scores, assess(clf, X).scores)


@pytest.mark.parametrize("wrapper", ["threshold", "class_weight"])
def test_scores_include_threshold_and_class_weight(clf, fit, make_site, wrapper):
    X, y = make_site(10, 600)
    if wrapper == "threshold":
        model = FixedThresholdClassifier(FrozenEstimator(clf), threshold=0.1).fit(X, y)
    else:
        model = fit(AugmentedDAGClassifier(class_weight={"yes": 9}, random_state=0))
    assessment, plain = assess(model, X), assess(clf, X)
    assert_allclose(assessment.scores["estimate"], compute_true_scores(model, X, y), atol=0.12)
    assert (
        assessment.scores.loc["specificity", "high"] < plain.scores.loc["specificity", "estimate"]
    )
    assert_allclose(assessment.class_prior, plain.class_prior)


def test_balanced_accuracy_is_bounded_by_sensitivity_and_specificity(clf, make_site):
    X, y = make_site(10, 60, prevalence=0.1)
    scores = assess(FixedThresholdClassifier(FrozenEstimator(clf), threshold=1).fit(X, y), X).scores
    bounds = scores.loc[["sensitivity", "specificity"]].mean()
    assert scores.loc["balanced_accuracy"].between(bounds["low"], bounds["high"]).all()
    assert contains_value(scores.loc["balanced_accuracy"], 0.5)


def test_a_calibrator_is_applied(clf, make_site):
    X, y = make_site(10)
    model = CalibratedClassifierCV(FrozenEstimator(clf), method="isotonic").fit(X, y)
    assert_allclose(apply_output_wrappers(model, clf.predict_proba(X))[0], model.predict_proba(X))


def test_a_regressor_is_assessed_in_the_labels_unit():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(6), 100)
    X = rng.normal(size=(600, 2))
    y = 1000 + 100 * X[:, 0] + 10 * rng.normal(size=6)[groups] + 40 * rng.normal(size=600)
    model = AugmentedDAGRegressor(random_state=0).fit(X[100:], y[100:], groups[100:])
    X, y = X[:100], y[:100]
    predicted, assessment = model.predict(X), assess(model, X)
    scores = metrics.root_mean_squared_error, metrics.mean_absolute_error, metrics.r2_score
    assert contains_value(assessment.scores, [score(y, predicted) for score in scores]).all()
    assert contains_value(assessment.label_mean, y.mean()).all()
    assert get_width(assessment.scores)["rmse"] < 40
    with_labels = assess(model, X, y=mask_labels(y, range(50)))
    assert get_width(with_labels.label_mean).item() < get_width(assessment.label_mean).item()
    assert "RMSE" in assessment.to_html()
    assert model.held_out_["prediction"].corr(model.held_out_["y"]) > 0.85
    with pytest.raises(ValueError, match="pass some labels"):
        assess(AugmentedDAGRegressor(adaptation="full").fit(X, y, groups[:100]), X)


def test_error_messages_state_fix(clf, sources):
    with pytest.raises(ValueError, match="once per domain"):
        assess(clf, sources.X, sources.groups)
    with pytest.raises(TypeError, match="Use a main estimator"):
        assess(PoolSVM().fit(sources.X[:40], sources.y[:40], np.arange(40) % 2), sources.X)
    with pytest.raises(NotFittedError):
        assess(AugmentedDAGClassifier(), sources.X)


def test_sources_missing_counts_column_absent_from_one_source():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(4), 100)
    y = rng.random(400) < np.array([0.9, 0.3, 0.3, 0.3])[groups]
    X = pd.DataFrame(rng.normal(size=(400, 2)) + y[:, None], columns=["a", "b"])
    model = ManifoldReconstructionClassifier(adaptation="none", random_state=0)
    model.fit(X.assign(b=X.b.mask(groups == 0)), y, groups)
    assert assess(model, X[300:]).columns.loc["b", "sources_missing"] == 0.25
