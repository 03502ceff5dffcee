"""The class prior of a batch, from its predictions and from those for the held-out sources.

Adaptation can mistake a shift of the features for label shift, and is then far from the pooled
model. The estimate is the posterior mean under a mixture of two normal priors: the sources'
variation, and arbitrary label shift, which keeps a clear finding.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import softmax

from skda._evaluation.assessment.options import OPTIONS
from skda._stacking.validation import LabeledPredictions
from skda._utils.typing import FloatArray


class PredictedPrior(NamedTuple):
    """A batch's mean class probabilities, and the expected squared norm of their error."""

    mean: FloatArray
    variance: float

    @classmethod
    def from_predictions(
        cls, proba: FloatArray, pooled: FloatArray | None, posterior: FloatArray | None
    ) -> Self:
        mean, error = proba.mean(axis=0), OPTIONS.prior_error * compute_error_rate(proba)
        if pooled is not None:
            error += compute_total_variation(mean, pooled.mean(axis=0))
        if posterior is not None:
            mean += OPTIONS.prior_posterior_weight * (posterior.mean(axis=0) - mean)
        return cls(mean, error**2)


@dataclass(frozen=True)
class ClassPriorEstimator:
    """How the sources' class priors vary, and how their predicted ones erred."""

    center: FloatArray
    variance: float
    """The expected squared distance of a new domain's class prior from `center`."""
    bias: FloatArray
    error_factor: float
    """Multiplies the variance of a `PredictedPrior`."""

    @classmethod
    def fit(cls, held_out: Sequence[LabeledPredictions], source_priors: FloatArray) -> Self:
        """`source_priors` has a row for each of at least two held-out sources."""
        count, center = len(held_out), np.median(source_priors, axis=0) + 1e-12
        predicted = [
            PredictedPrior.from_predictions(b.predictions, b.pooled, b.posterior) for b in held_out
        ]
        errors = source_priors - [prior.mean for prior in predicted]
        ratio = (np.sum(errors**2) + 1e-3) / (sum(prior.variance for prior in predicted) + 1e-3)
        return cls(
            center / center.sum(),
            float(source_priors.var(axis=0, ddof=1).sum()) * (1 + 3 / count),
            np.median(errors, axis=0) * count / (count + OPTIONS.bias_prior_sources),
            float(ratio) ** OPTIONS.prior_error_exponent,
        )

    def estimate_prior(self, predicted: PredictedPrior) -> FloatArray:
        # The bias is bounded, so that it neither removes a rare class nor adds an absent one.
        prior = predicted.mean + self.bias.clip(-predicted.mean / 2, predicted.mean)
        prior /= prior.sum()
        offset, noise = self.center - prior, self.error_factor * predicted.variance
        variances = noise + self.variance + np.array([1e-12, OPTIONS.label_shift_variance])
        log_weights = np.log([1 - OPTIONS.label_shift_probability, OPTIONS.label_shift_probability])
        log_weights -= (len(prior) - 1) * (offset @ offset / variances + np.log(variances)) / 2
        return prior + softmax(log_weights) @ (noise / variances) * offset


def compute_total_variation(first: FloatArray, second: FloatArray) -> Any:
    return np.abs(first - second).sum(axis=-1) / 2


def compute_error_rate(proba: FloatArray) -> float:
    """Return the error rate that calibrated probabilities imply."""
    return max(1 - float(proba.max(axis=1).mean()), 0)
