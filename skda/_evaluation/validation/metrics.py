"""Discrimination and calibration of predictions. A score that the rows do not define is NaN."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from scipy.stats import rankdata
from sklearn.metrics import average_precision_score

from skda._evaluation.validation.estimates import (
    Estimate,
    compute_standard_error,
    estimate_fraction,
    estimate_loss,
    estimate_proportion,
    make_wald_estimate,
)
from skda._utils.typing import BoolArray, FloatArray, IntArray

MIN_PROBABILITY = 1e-6
"""Probabilities are clipped to this distance from 0 and 1 before a logarithm or a logit."""


def score_binary(
    is_event: BoolArray, is_flagged: BoolArray, score: FloatArray | None, is_probability: bool
) -> dict[str, Estimate]:
    """Score the decisions `is_flagged`, and the ranking and calibration of `score`, if any."""
    scores = {}
    if score is not None:
        scores["roc_auc"] = estimate_roc_auc(is_event[:, None], score[:, None])
        scores["average_precision"] = estimate_average_precision(is_event, score)
    if score is not None and is_probability:
        risk = score.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY)
        log_odds, ones = logit(risk), np.ones((len(risk), 1))
        scores |= {
            "brier_score": estimate_loss((score - is_event) ** 2),
            "log_loss": estimate_loss(-np.log(np.where(is_event, risk, 1 - risk))),
            "calibration_slope": fit_logistic(np.c_[ones, log_odds], is_event, 0.0),
            "calibration_intercept": fit_logistic(ones, is_event, log_odds),
            "observed_expected_ratio": estimate_observed_expected_ratio(is_event, risk),
        }
    is_correct = is_event == is_flagged
    subsets = {
        "sensitivity": is_event,
        "specificity": ~is_event,
        "ppv": is_flagged,
        "npv": ~is_flagged,
    }
    scores |= {name: _estimate_rate(is_correct[rows]) for name, rows in subsets.items()}
    return scores | _score_decisions(is_event.astype(int), is_correct)


def score_multiclass(
    y: IntArray, predicted: IntArray, score: FloatArray | None, is_probability: bool
) -> dict[str, Estimate]:
    """Score class codes, and the (n_rows, n_classes) matrix `score`, if any."""
    scores = _score_decisions(y, y == predicted)
    if score is None:
        return scores
    is_class = y[:, None] == np.arange(score.shape[1])
    scores["roc_auc"] = estimate_roc_auc(is_class, score)
    if is_probability:
        scores["brier_score"] = estimate_loss(np.sum((score - is_class) ** 2, axis=1))
        scores["log_loss"] = estimate_loss(-np.log(score[is_class].clip(MIN_PROBABILITY, 1)))
    return scores


def score_regression(y: FloatArray, predicted: FloatArray) -> dict[str, Estimate]:
    """Score continuous predictions. The slope's standard error is HC1, for unequal variances."""
    residuals, y_centered = y - predicted, y - y.mean()
    r2 = slope = Estimate()
    if np.ptp(y) and not residuals.any():
        r2 = Estimate(1.0, 1.0, 1.0)
    elif np.ptp(y):
        mse, variance = float(np.mean(residuals**2)), float(y.var())
        standard_error = compute_standard_error(residuals**2 / mse - y_centered**2 / variance)
        r2 = make_wald_estimate(np.log(mse / variance), standard_error, lambda z: 1 - np.exp(z))
    if np.ptp(predicted) and len(y) > 2:
        centered = predicted - predicted.mean()
        influence = centered / (centered @ centered)
        value = influence @ y_centered
        variance = np.sum((influence * (y_centered - value * centered)) ** 2)
        slope = make_wald_estimate(value, np.sqrt(variance * len(y) / (len(y) - 2)))
    intercept = make_wald_estimate(float(residuals.mean()), compute_standard_error(residuals))
    return {
        "rmse": estimate_loss(residuals**2, power=0.5),
        "mae": estimate_loss(np.abs(residuals)),
        "r2": r2,
        "calibration_slope": slope,
        "calibration_intercept": intercept,
    }


def estimate_roc_auc(is_class: BoolArray, score: FloatArray) -> Estimate:
    """Return the mean one-vs-rest AUC over the columns that define one, with DeLong's variance."""
    counts, row_count = is_class.sum(axis=0), len(is_class)
    columns = np.flatnonzero((counts > 0) & (counts < row_count))
    if not len(columns):
        return Estimate()
    areas, influence = [], np.zeros(row_count)
    for column in columns:
        positive, ranks = is_class[:, column], rankdata(score[:, column])
        for rows, sign in (positive, 1), (~positive, -1):
            count = int(rows.sum())
            placements = (ranks[rows] - rankdata(score[rows, column])) / (row_count - count)
            deviations = sign * (placements - placements.mean())
            influence[rows] += deviations / np.sqrt(count * max(count - 1, 1))
            if sign == 1:
                areas.append(placements.mean())
    min_count = np.minimum(counts, row_count - counts)[columns].min()
    # One row has no variance of its own, so DeLong's would be far too small.
    is_estimable = min_count > 1 or len(columns) > 2
    standard_error = np.linalg.norm(influence) / len(columns) if is_estimable else np.nan
    return estimate_fraction(float(np.mean(areas)), float(standard_error), min_count)


def estimate_average_precision(is_event: BoolArray, score: FloatArray) -> Estimate:
    """Return the average precision, with the interval of a proportion of the events."""
    if is_event.all() or not is_event.any():
        return Estimate()
    return estimate_proportion(
        min(average_precision_score(is_event, score), 1.0), int(is_event.sum())
    )


def estimate_observed_expected_ratio(is_event: BoolArray, risk: FloatArray) -> Estimate:
    """Return the event rate and its Wilson interval, divided by the mean `risk`."""
    rate, expected = _estimate_rate(is_event), risk.mean()
    corrected = expit(rate.effect)
    effect, standard_error = np.log(corrected / expected), (1 - corrected) * rate.standard_error
    value, low, high = np.array(rate[:3]) / expected
    return Estimate(value, low, high, effect, standard_error, np.exp)


def fit_logistic(design: FloatArray, is_event: BoolArray, offset: FloatArray | float) -> Estimate:
    """Return the last coefficient of a logistic regression, or NaN if it has no finite maximum.

    Newton's steps are capped at 2 in the log-odds, since an extreme `offset` makes them overshoot.
    """
    coefficients = np.zeros(design.shape[1])
    if is_event.all() or not is_event.any():
        return Estimate()
    for _ in range(100):
        fitted = expit(design @ coefficients + offset)
        information = design.T * (fitted * (1 - fitted)) @ design
        if np.linalg.cond(information) > 1e12:
            break
        covariance = np.linalg.inv(information)
        step = covariance @ design.T @ (is_event - fitted)
        if (change := np.abs(design @ step).max()) < 1e-8:
            return make_wald_estimate(coefficients[-1], np.sqrt(covariance[-1, -1]))
        coefficients += step * min(1, 2 / change)
    return Estimate()


def compute_calibration(y: FloatArray | BoolArray, predicted: FloatArray) -> pd.DataFrame:
    """Return the mean prediction and outcome in up to 10 quantile bins of at least 20 rows."""
    bin_count = int(np.clip(len(y) // 20, 1, 10))
    bins = (rankdata(predicted) - 0.5) * bin_count // len(y)
    records = []
    for rows in (bins == index for index in np.unique(bins)):
        outcomes = y[rows].astype(float)
        observed = (
            estimate_proportion(outcomes.mean(), len(outcomes))
            if y.dtype == bool
            else make_wald_estimate(outcomes.mean(), compute_standard_error(outcomes))
        )
        records.append((len(outcomes), predicted[rows].mean(), *observed[:3]))
    return pd.DataFrame(records, columns=["n_rows", "predicted", "observed", "low", "high"])


def compute_decision_curve(is_event: BoolArray, risk: FloatArray) -> pd.DataFrame:
    """Return the net benefit of treating the rows with `risk` >= each threshold, all, and none."""
    thresholds = np.r_[np.arange(1, 10) / 1000, np.arange(1, 100) / 100]
    true_positives, false_positives = (
        (rows.sum() - np.sort(risk[rows]).searchsorted(thresholds)) / len(risk)
        for rows in (is_event, ~is_event)
    )
    odds, prevalence = thresholds / (1 - thresholds), is_event.mean()
    net_benefits = {
        "model": true_positives - odds * false_positives,
        "treat_all": prevalence - odds * (1 - prevalence),
        "treat_none": 0.0,
    }
    return pd.DataFrame(net_benefits, pd.Index(thresholds, name="threshold"))


def _estimate_rate(is_success: BoolArray) -> Estimate:
    return estimate_proportion(is_success.sum() / max(len(is_success), 1), len(is_success))


def _score_decisions(y: IntArray, is_correct: BoolArray) -> dict[str, Estimate]:
    counts, balanced = np.bincount(y), Estimate()
    if np.count_nonzero(counts) > 1:
        recall, counts = (
            np.bincount(y, is_correct)[counts > 0] / counts[counts > 0],
            counts[counts > 0],
        )
        standard_error = np.sqrt(np.sum(recall * (1 - recall) / counts)) / len(counts)
        effective_count = len(counts) ** 2 / np.sum(1 / counts)
        balanced = estimate_fraction(recall.mean(), standard_error, effective_count)
    return {"accuracy": _estimate_rate(is_correct), "balanced_accuracy": balanced}
