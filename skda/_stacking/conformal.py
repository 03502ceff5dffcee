"""Conformal prediction in which sources, and not rows, are the sample.

The errors of one source's rows are correlated. So the scores of all held-out sources are pooled
with equal weight per source, and the threshold covers a random row of a random source.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skda._stacking.validation import LabeledPredictions
from skda._utils.typing import BoolArray, FloatArray

type Nonconformity = Callable[[FloatArray, NDArray[Any]], FloatArray]
"""Takes predictions and encoded labels, and returns each row's nonconformity score."""


@dataclass(frozen=True)
class ConformalOptions:
    """The weights of the calibration rows, and the guarantee of the robust threshold."""

    held_out_weight: float = 30
    """All held-out sources together weigh as much as this many labelled rows of the domain."""
    source_fraction: float = 0.95
    miss_factor: float = 2
    """`source_fraction` of the sources miss at most `miss_factor` times the requested rate."""
    prior_rows: float = 20
    """The pseudo-count of the calibration rows' class prior, against a batch's."""


OPTIONS = ConformalOptions()


def compute_conformal_threshold(
    score: Nonconformity,
    held_out: Sequence[LabeledPredictions],
    labeled: LabeledPredictions | None,
    coverage: float,
) -> float:
    """Return the score that the fraction `coverage` of a new domain's rows should not exceed.

    `labeled` are the domain's labelled rows. The result is infinite if there are too few rows.
    """
    if not (isinstance(coverage, Real) and 0 < coverage < 1):
        raise ValueError(f"coverage must be between 0 and 1, such as 0.9; got {coverage!r}.")
    parts = [(batch, OPTIONS.held_out_weight / len(held_out)) for batch in held_out]
    if labeled is not None:
        parts.append((labeled, len(labeled.y)))
    if not parts:
        raise ValueError(
            "Coverage is calibrated on held-out sources, and this model has none: it has images, "
            "too few rows, or adaptation='full'. Fit on two or more sources with "
            "adaptation='auto', or label some rows and use the copy from adapt(X, y=...)."
        )
    scores = np.concatenate([score(batch.predictions, batch.y) for batch, _ in parts])
    weights = np.concatenate([np.full(len(b.y), total / len(b.y)) for b, total in parts])
    # The finite-sample correction: the test row's own score may be the highest.
    scores, weights = np.r_[scores, np.inf], np.r_[weights, weights.mean()]
    return float(np.quantile(scores, coverage - 1e-12, weights=weights, method="inverted_cdf"))


def compute_robust_threshold(
    score: Nonconformity,
    held_out: Sequence[LabeledPredictions],
    labeled: LabeledPredictions | None,
    coverage: float,
) -> float:
    """Return the conformal threshold, raised if it covers some sources far less than on average.

    The increase shrinks with the number of `labeled` rows.
    """
    threshold = compute_conformal_threshold(score, held_out, labeled, coverage)
    if not held_out:
        return threshold
    min_coverage = max(1 - OPTIONS.miss_factor * (1 - coverage), 0)
    required = [np.quantile(score(b.predictions, b.y), min_coverage) for b in held_out]
    increase = np.quantile(required, OPTIONS.source_fraction, method="inverted_cdf") - threshold
    label_count = len(labeled.y) if labeled else 0
    return threshold + max(float(increase), 0) / (1 + label_count / OPTIONS.held_out_weight)


def compute_class_conditional_sets(
    proba: FloatArray,
    prior: FloatArray,
    row_count: Any,
    held_out: Sequence[LabeledPredictions],
    labeled: LabeledPredictions | None,
    coverage: float,
) -> BoolArray:
    """Return sets that cover each class separately, with a conformal threshold per class.

    `prior` is the mean prediction over the `row_count` rows of each row's domain. Probabilities are
    divided by it, so that label shift does not change a class's scores. A class with too few
    calibration rows for `coverage` is in every set.
    """
    compute_conformal_threshold(compute_lac_score, held_out, labeled, coverage)  # validates them
    means = [batch.predictions.mean(axis=0) for batch in held_out]
    mean_prior = np.mean(means, axis=0) if means else 1 / proba.shape[1]

    def remove_prior(values: FloatArray, mean: FloatArray, count: Any) -> FloatArray:
        ratios = (values + 1e-300) / (count * mean + OPTIONS.prior_rows * mean_prior + 1e-12)
        return ratios / ratios.sum(axis=1, keepdims=True)

    held_out = [
        replace(batch, predictions=remove_prior(batch.predictions, mean, len(batch.y)))
        for batch, mean in zip(held_out, means, strict=True)
    ]
    if labeled is not None:
        labeled = replace(labeled, predictions=remove_prior(labeled.predictions, prior, row_count))
    thresholds = np.full(proba.shape[1], np.inf)
    for code in range(len(thresholds)):
        batches = [batch.take(batch.y == code) for batch in held_out if code in batch.y]
        rows = labeled.take(labeled.y == code) if labeled and code in labeled.y else None
        if batches or rows:
            thresholds[code] = compute_conformal_threshold(
                compute_lac_score, batches, rows, coverage
            )
    return 1 - remove_prior(proba, prior, row_count) <= thresholds


def compute_lac_score(proba: FloatArray, y: NDArray[Any]) -> FloatArray:
    """Return 1 minus the probability of each row's class, which gives the smallest sets."""
    return 1 - proba[np.arange(len(y)), y]
