"""Testing whether labelled rows are a representative sample, or were selected by class."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, gammaln, logsumexp

from skda._numerics.class_prior import fit_sinkhorn_weights
from skda._utils.typing import FloatArray


@dataclass(frozen=True)
class SelectionOptions:
    """Prior odds are against a representative sample with informative predictions."""

    single_class_odds: float = 0.5
    equal_counts_odds: float = 0.1
    any_counts_odds: float = 0.1
    uninformative_odds: float = 0.3
    """That the predictions carry no information in this domain."""
    prior_rows: float = 5.0
    """The pseudo-count of predicted class proportions."""
    smoothing: float = 0.03
    """The weight of the class proportions in each prediction, so that no single row decides."""


OPTIONS = SelectionOptions()


def reweight_probabilities(proba: FloatArray, factors: FloatArray | None) -> FloatArray:
    """Return the probabilities with each class's odds multiplied by its factor, if any is given."""
    if factors is None:
        return proba
    odds = proba * factors + np.finfo(float).tiny
    return odds / odds.sum(axis=1, keepdims=True)


def compute_prior_factors(
    proba: FloatArray, known: FloatArray, source_prior: FloatArray
) -> FloatArray:
    """Return the factors on the odds that take a batch's probabilities to a `known` prior.

    Few rows need not match that prior. They are only moved from `source_prior`, by Bayes' rule.
    """
    assumed = (proba.sum(axis=0) + OPTIONS.prior_rows * source_prior) / (
        len(proba) + OPTIONS.prior_rows
    )
    scores = np.log(proba / assumed + 1e-300)
    return np.exp(fit_sinkhorn_weights(scores, known + 1e-12, max_iter=200)) / assumed


def compute_representative_probability(
    proba: FloatArray, targets: FloatArray, mean: FloatArray
) -> float:
    """Return the probability that the labelled rows were selected independently of their class.

    `proba` and the indicators `targets` are those rows', and `mean` is the whole batch's mean
    probability. If the labels' counts are far from `mean`, either the predictions are biased or the
    rows were selected. In the second case their predictions deviate in the labels' direction.
    """
    proba = (1 - OPTIONS.smoothing) * proba + OPTIONS.smoothing * mean
    uninformative = np.log(OPTIONS.uninformative_odds) + _compute_representative_evidence(
        np.tile(mean, (len(proba), 1)), targets, mean
    )
    representative = np.logaddexp(
        _compute_representative_evidence(proba, targets, OPTIONS.prior_rows * mean), uninformative
    )
    return float(expit(representative - _compute_selection_evidence(proba, targets, mean)))


def condition_on_selection(proba: FloatArray, targets: FloatArray, mean: FloatArray) -> FloatArray:
    """Return the probabilities of the labelled rows, given that they were chosen by class."""
    return reweight_probabilities(proba, targets.mean(axis=0) / mean)


def _compute_representative_evidence(
    proba: FloatArray, targets: FloatArray, alpha: FloatArray
) -> float:
    """Predict the labels in turn, with the odds corrected by those so far, as in Pólya's urn."""
    seen, expected = (alpha + np.cumsum(rows, axis=0) - rows for rows in (targets, proba))
    return float(
        np.log(np.sum(reweight_probabilities(proba, seen / expected) * targets, axis=1)).sum()
    )


def _compute_selection_evidence(proba: FloatArray, targets: FloatArray, mean: FloatArray) -> float:
    """Draw the labels' counts, then their order, and then a row of each label's class."""
    counts, (n_rows, n_classes) = targets.sum(axis=0), targets.shape
    log_n_designs = gammaln(n_classes + n_rows) - gammaln(n_classes) - gammaln(n_rows + 1)
    planned = OPTIONS.single_class_odds * (counts.max() == n_rows) + OPTIONS.equal_counts_odds * (
        np.ptp(counts) == 0
    )
    design = logsumexp([-log_n_designs, 0], b=[OPTIONS.any_counts_odds, planned])
    order = gammaln(counts + 1).sum() - gammaln(n_rows + 1)
    return design + order + np.log(np.sum(proba / mean * targets, axis=1)).sum()
