import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.special import expit, logit
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from statsmodels.stats.meta_analysis import combine_effects
from statsmodels.stats.proportion import proportion_confint

from skda._evaluation import validate_model, validate_predictions
from skda._evaluation.validation.estimates import fit_random_effects, make_wald_estimate


def make_risks(seed=0, row_count=600):
    rng = np.random.default_rng(seed)
    log_odds = rng.normal(-1, 1.5, row_count)
    return (rng.random(row_count) < expit(0.7 * log_odds + 0.3)).astype(int), expit(log_odds)


def validate_risks(y, risk, **options):
    return validate_predictions(y, proba=np.c_[1 - risk, risk], classes=[0, 1], **options)


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 2)), rng.permutation(300) + 1000, ["a", "b"])
    return X, X["a"] + rng.normal(size=300)


def test_point_estimates_match_scikit_learn():
    y, risk = make_risks()
    risk = risk.round(2).clip(0.01, 0.99)
    decisions = risk >= 0.3
    expected = {
        "roc_auc": metrics.roc_auc_score(y, risk),
        "average_precision": metrics.average_precision_score(y, risk),
        "brier_score": metrics.brier_score_loss(y, risk),
        "log_loss": metrics.log_loss(y, risk),
        "observed_expected_ratio": y.sum() / risk.sum(),
        "sensitivity": metrics.recall_score(y, decisions),
        "specificity": metrics.recall_score(y, decisions, pos_label=0),
        "ppv": metrics.precision_score(y, decisions),
        "npv": metrics.precision_score(y, decisions, pos_label=0),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, decisions),
    }
    estimates = validate_risks(y, risk, threshold=0.3).scores["estimate"]
    assert estimates[list(expected)].to_dict() == pytest.approx(expected)


@pytest.mark.parametrize("offset", [0, -5])
def test_calibration_and_proportions_match_statsmodels(offset):
    y, risk = make_risks()
    log_odds = logit(risk) + offset
    scores, family = validate_risks(y, expit(log_odds)).scores, sm.families.Binomial()
    fits = {
        "calibration_slope": sm.GLM(y, sm.add_constant(log_odds), family).fit(),
        "calibration_intercept": sm.GLM(y, np.ones(len(y)), family, offset=log_odds).fit(),
    }
    for name, fit in fits.items():
        expected = [fit.params[-1], *fit.conf_int()[-1]]
        np.testing.assert_allclose(scores.loc[name], expected, atol=1e-4)
    interval = proportion_confint(np.sum(log_odds[y == 1] > 0), y.sum(), method="wilson")
    np.testing.assert_allclose(scores.loc["sensitivity", ["low", "high"]], interval, atol=1e-12)


def test_auc_interval_matches_pairwise_delong():
    y, risk = make_risks(row_count=150)
    risk = risk.round(1)
    wins = (1 + np.sign(risk[y == 1, None] - risk[y == 0])) / 2
    variance = sum(wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1))
    auc = wins.mean()
    margin = stats.norm.ppf(0.975) * np.sqrt(variance) / (auc * (1 - auc))
    expected = expit(logit(auc) + margin * np.array([0, -1, 1]))
    np.testing.assert_allclose(validate_risks(y, risk).scores.loc["roc_auc"], expected)


def test_intervals_cover_population_scores():
    truth = validate_risks(*make_risks(999, 100_000)).scores["estimate"]
    samples = [validate_risks(*make_risks(seed, 300)).scores for seed in range(100)]
    coverage = pd.DataFrame([truth.between(row["low"], row["high"]) for row in samples]).mean()
    assert coverage.min() >= 0.88
    assert coverage.mean() <= 0.975


def test_random_effects_match_statsmodels():
    rng = np.random.default_rng(0)
    errors = rng.uniform(0.1, 0.4, 8)
    effects = rng.normal(1, np.hypot(errors, 0.5))
    fit = fit_random_effects(list(map(make_wald_estimate, effects, errors, strict=True)))
    expected = combine_effects(effects, errors**2, method_re="pm", use_t=True)
    assert (fit.estimate, fit.tau**2, fit.i_squared) == pytest.approx(
        (expected.mean_effect_re, expected.tau2, expected.i2), rel=1e-4
    )
    assert (fit.low, fit.high) == pytest.approx(expected.conf_int()[3], rel=1e-4)
    margin = stats.t.ppf(0.975, 6) * np.sqrt(expected.tau2 + expected.var_eff_w_re)
    assert fit.prediction_high - fit.estimate == pytest.approx(margin, rel=1e-4)


def test_decision_curve_and_calibration_bins_match_definitions():
    y, risk = make_risks()
    result = validate_risks(y, risk)
    net_benefit = np.mean((risk >= 0.2) * np.where(y, 1, -0.25))
    assert result.decision_curve.loc[0.2, "model"] == pytest.approx(net_benefit)
    assert result.decision_curve.loc[0.2, "treat_all"] == pytest.approx(
        np.where(y, 1, -0.25).mean()
    )
    observed = y[risk.argsort()].reshape(10, -1).mean(axis=1)
    np.testing.assert_allclose(result.calibration["observed"], observed)


@pytest.mark.filterwarnings("error")
def test_degenerate_domains_give_nan_and_stay_out_of_summary():
    y, risk = make_risks()
    y, risk = np.r_[y, 0, 0, 1, 0, 0, 1, 1], np.r_[risk, 0, 0.2, 1, 0.1, 0.2, 0.8, 0.9]
    groups = [*"abc" * 200, "no events", "no events", "one row", *["separated"] * 4]
    result = validate_risks(y, risk, groups=groups)
    assert result.by_domain.loc["no events", ["n_rows", "n_events"]].tolist() == [2, 0]
    assert result.by_domain["roc_auc"].isna().sum() == 2
    assert result.by_domain.loc["separated", "roc_auc_low"] < 0.5
    counts = result.random_effects.loc[["roc_auc", "calibration_slope"], "n_domains"]
    assert counts.tolist() == [4, 3]
    assert "Forest plot by domain" in result.to_html()


def test_subgroups_by_name_with_missing_and_continuous_values(table):
    X, target = table
    model = LogisticRegression().fit(X, target > 0)
    sex = np.resize(["<b>f", "m", None], len(X))
    result = validate_model(model, X.assign(sex=sex), target > 0, by=["sex", "a"])
    assert result.by_subgroup.loc["sex", "n_rows"].to_dict() == {
        "<b>f": 100,
        "m": 100,
        "missing": 100,
    }
    assert result.by_subgroup.loc["a", "n_rows"].tolist() == [75] * 4
    expected = validate_model(model, X[sex == "m"], target[sex == "m"] > 0).scores["estimate"]
    np.testing.assert_allclose(result.by_subgroup.loc[("sex", "m"), expected.index], expected)
    assert result.predictions.index.equals(X.index)
    page = result.to_html()
    assert "<b>f" not in page
    assert all(name in page for name in ("&lt;b&gt;f", "Calibration plot", "Decision curve"))


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_each_domain_is_adapted_separately_without_labels(clf, make_site, is_wrapped):
    (X_a, y_a), (X_b, y_b) = make_site(10), make_site(11)
    X_b["a"] += 1
    order = np.random.default_rng(0).permutation(300)
    X, y = pd.concat([X_a, X_b]).iloc[order], np.r_[y_a, y_b][order]
    groups, model = np.repeat(["p", "q"], 150)[order], make_pipeline(clf) if is_wrapped else clf
    result = validate_model(model, X, y, groups)
    np.testing.assert_allclose(result.predictions["proba_yes"], clf.predict_proba(X, groups)[:, 1])
    assert result.scores.loc["accuracy", "estimate"] == clf.score(X, y, groups=groups)
    assert result.random_effects["prediction_low"].isna().all()


def test_decisions_follow_wrapper_threshold(table):
    X, target = table
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.2).fit(X, target > 0)
    sensitivity = validate_model(model, X, target > 0).scores.loc["sensitivity", "estimate"]
    assert sensitivity == metrics.recall_score(target > 0, model.predict(X))


def test_classifier_without_probabilities_has_no_calibration(table):
    X, target = table
    model = LinearSVC().fit(X, target > 0)
    result = validate_model(model, X, target > 0, np.arange(300) % 3)
    expected = metrics.roc_auc_score(target > 0, model.decision_function(X))
    assert result.scores.loc["roc_auc", "estimate"] == pytest.approx(expected)
    assert "Calibration" not in result.to_html()


def test_multiclass_scores_match_scikit_learn(table):
    X, target = table
    y = np.array(["low", "mid", "top"])[np.digitize(target, [-0.7, 0.7])]
    model = LogisticRegression().fit(X, y)
    result, proba = validate_model(model, X, y, np.arange(300) % 3), model.predict_proba(X)
    expected = {
        "roc_auc": metrics.roc_auc_score(y, proba, multi_class="ovr"),
        "brier_score": metrics.brier_score_loss(y, proba),
        "log_loss": metrics.log_loss(y, proba),
    }
    assert result.scores["estimate"][list(expected)].to_dict() == pytest.approx(expected)
    recall = metrics.recall_score(y, model.predict(X), average=None)
    np.testing.assert_allclose(result.by_class["sensitivity"], recall)
    assert "Calibration plot" in result.to_html()


def test_regression_scores_match_statsmodels(table):
    X, y = table
    model = LinearRegression().fit(X[:20], y[:20])
    result, predicted = validate_model(model, X, y, np.arange(300) % 3), model.predict(X)
    fit = sm.OLS(y.to_numpy(), sm.add_constant(predicted)).fit(cov_type="HC1")
    expected = [fit.params[1], *fit.conf_int()[1]]
    np.testing.assert_allclose(result.scores.loc["calibration_slope"], expected)
    assert result.scores["estimate"][["rmse", "r2"]].tolist() == pytest.approx(
        [metrics.root_mean_squared_error(y, predicted), model.score(X, y)]
    )
    assert (result.scores["low"] < result.scores["high"]).all()
    assert "Calibration plot" in result.to_html()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": ["yes"] * 300}, "the label 'yes'"),
        ({"y": [None] + [1] * 299}, "missing in 1 rows"),
        ({"y": [1] * 299}, "299 labels"),
        ({"by": "sex"}, "by names 'sex'"),
        ({"by": np.zeros(5)}, "by has 5 rows"),
        ({"threshold": 20}, "between 0 and 1"),
    ],
)
def test_invalid_arguments_raise(table, arguments, message):
    X, target = table
    y = (target > 0).astype(int)
    with pytest.raises(ValueError, match=message):
        validate_model(LogisticRegression().fit(X, y), X, **{"y": y} | arguments)
