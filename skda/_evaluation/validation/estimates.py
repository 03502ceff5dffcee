"""Estimates with 95% confidence intervals, and their random-effects meta-analysis."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit, ndtri, stdtrit

from skda._utils.typing import FloatArray

UPPER_QUANTILE = 0.975


class Estimate(NamedTuple):
    """A score and its interval. The other fields are on a scale on which it is about normal."""

    value: float = np.nan
    low: float = np.nan
    high: float = np.nan
    effect: float = np.nan
    standard_error: float = np.nan
    inverse_link: Callable[[Any], Any] = np.positive


def make_wald_estimate(
    effect: float, standard_error: float, inverse_link: Callable[[Any], Any] = np.positive
) -> Estimate:
    """Return `inverse_link` of `effect` and of its normal interval."""
    margin = ndtri(UPPER_QUANTILE) * standard_error
    low, high = np.sort(inverse_link(np.array([effect - margin, effect + margin])))
    return Estimate(inverse_link(effect), low, high, effect, standard_error, inverse_link)


def compute_standard_error(values: FloatArray) -> float:
    """Return the standard error of the mean, or NaN for fewer than 2 values."""
    return float(values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else np.nan


def estimate_proportion(proportion: float, count: float) -> Estimate:
    """Return Wilson's interval. The effect is the logit, with 0.5 added to both counts."""
    if not count:
        return Estimate()
    z = ndtri(UPPER_QUANTILE)
    center = (proportion * count + z**2 / 2) / (count + z**2)
    margin = z * np.sqrt(count * proportion * (1 - proportion) + z**2 / 4) / (count + z**2)
    low, high = np.clip([center - margin, center + margin], [0, proportion], [proportion, 1])
    successes, failures = proportion * count + 0.5, (1 - proportion) * count + 0.5
    standard_error = np.sqrt(1 / successes + 1 / failures)
    return Estimate(proportion, low, high, np.log(successes / failures), standard_error, expit)


def estimate_fraction(value: float, standard_error: float, min_count: float) -> Estimate:
    """Return the logit interval of a score in [0, 1].

    If `standard_error` is 0 or NaN, the score is treated as a proportion of `min_count` rows.
    """
    if not standard_error > 1e-12:
        return estimate_proportion(value, min_count)
    return make_wald_estimate(logit(value), standard_error / (value * (1 - value)), expit)


def estimate_loss(losses: FloatArray, power: float = 1.0) -> Estimate:
    """Return the mean of non-negative `losses`, raised to `power`, with a log-scale interval."""
    if not (mean := float(losses.mean())):
        return Estimate(0.0, 0.0, 0.0)
    standard_error = compute_standard_error(losses) / mean
    return make_wald_estimate(power * np.log(mean), power * standard_error, np.exp)


class RandomEffects(NamedTuple):
    """The mean over domains, its confidence interval, and a new domain's prediction interval."""

    estimate: float
    low: float
    high: float
    prediction_low: float
    prediction_high: float
    tau: float
    i_squared: float
    n_domains: int


def fit_random_effects(estimates: Sequence[Estimate]) -> RandomEffects | None:
    """Combine the estimates that have a standard error, or return None for fewer than 2.

    The variance between domains, tau², is Paule and Mandel's. With it, the Hartung-Knapp variance
    of the mean (truncated below at the usual one) is the usual one, so the confidence interval is
    Student's with k - 1 degrees of freedom. The prediction interval has k - 2, and needs k >= 3.
    """
    usable = [item for item in estimates if 1e-12 < item.standard_error < np.inf]
    if (count := len(usable)) < 2:
        return None
    effects = np.array([item.effect for item in usable])
    variances = np.array([item.standard_error for item in usable]) ** 2

    def compute_q(tau2: float) -> float:
        weights = 1 / (variances + tau2)
        return weights @ (effects - np.average(effects, weights=weights)) ** 2

    tau2, q = 0.0, compute_q(0)
    if q > count - 1:
        upper = 2 * effects.var(ddof=1)
        tau2 = brentq(lambda value: compute_q(value) - (count - 1), 0, upper, xtol=1e-12 * upper)
    weights = 1 / (variances + tau2)
    mean, variance = np.average(effects, weights=weights), 1 / weights.sum()
    inverse_link, signs = usable[0].inverse_link, np.array([-1, 1])
    margin = stdtrit(count - 1, UPPER_QUANTILE) * np.sqrt(variance)
    prediction_margin = stdtrit(count - 2, UPPER_QUANTILE) * np.sqrt(variance + tau2)
    low, high = np.sort(inverse_link(mean + signs * margin))
    new_low, new_high = np.sort(inverse_link(mean + signs * prediction_margin))
    i_squared = 1 - (count - 1) / max(q, count - 1)
    return RandomEffects(
        inverse_link(mean), low, high, new_low, new_high, np.sqrt(tau2), i_squared, count
    )
