"""The tunable values of `assess`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class AssessmentOptions:
    """A `spread` is the prior standard deviation of an estimate's error beyond sampling."""

    level: float = 0.9
    max_sample_cells: int = 10**7
    min_sample_rows: int = 2000
    prior_sources: int = 3
    """The prior, which has no bias, weighs as much as this many held-out sources."""
    proportion_prior_sources: int = 6
    """The same for a proportion, whose prior spread follows each batch's diagnostics."""
    label_noise: float = 1.5
    """Multiplies the standard error from labelled rows. They are not independent tests, since each
    trained the model that predicts the others."""

    proportion_spread: float = 0.02
    prior_spread: float = 0.01
    """Of a score, and of a class proportion, on the arcsine scale."""
    log_loss_spread: float = 0.035
    """On the square-root scale."""
    prior_disagreement_weight: float = 12.0
    row_disagreement_weight: float = 8.0
    """A classifier's spreads grow, in quadrature, by these multiples of the total variation between
    the adapted and the pooled predictions: of their means, and per row."""

    prior_error: float = 0.1
    """The predicted class prior errs by this fraction of the predicted error rate, plus its
    distance from the pooled one."""
    prior_error_exponent: float = 0.4
    """Shrinks towards 1 the ratio of the held-out sources' squared errors to those."""
    prior_posterior_weight: float = 0.3
    """The weight of the method's posterior in the predicted class prior."""
    bias_prior_sources: int = 10
    """The held-out sources' median error in the class prior counts by half at this many."""
    label_shift_probability: float = 0.25
    label_shift_variance: float = 0.2
    """How often a class prior is unrelated to the sources', and its squared distance then."""
    missed_label_shift: float = 2.0
    """Label shift may exceed the predicted one by this multiple of the error rate's square root."""
    max_outlier_fraction: float = 0.1
    max_excess_scatter: float = 0.15
    """A batch with more is beyond the sources."""

    error_spread: float = 0.2
    """Of a regressor's RMSE and MAE, on the log scale."""
    unexplained_spread: float = 0.3
    """Of 1 - R², on the log scale."""
    mean_spread: float = 0.4
    """Of the mean label, as a fraction of the RMSE."""

    distance_level: float = 0.975
    """The fraction of domains like the sources whose feature distance must pass."""
    distance_offset: float = 0.05
    distance_spread: float = 0.3
    """Of log(distance + distance_offset)."""
    max_missing_increase: float = 0.25
    """In a column's fraction of missing values and unseen categories, beyond sampling."""
    min_extra_spreads: float = 2.0
    max_extra_spreads: float = 6.0
    """The range of the extra error of a domain that is beyond the sources, or untested."""
    max_regression_extra_spreads: float = 3.0
    """Lower, since a regressor's spreads are factors."""


OPTIONS = AssessmentOptions()
