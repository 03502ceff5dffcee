"""Intervals for a statistic of a new domain, from its errors on the held-out sources.

Each statistic is transformed to a scale on which its error is about normal. The sources are the
sample, so the next domain's error follows Student's t. Labelled rows update that by Bayes' rule.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from skda._evaluation.assessment.options import OPTIONS
from skda._utils.typing import FloatArray


@dataclass(frozen=True)
class Scale:
    """A variance-stabilising transform. This one is the identity."""

    spread: float
    """The prior standard deviation of the error beyond sampling."""
    is_biased: bool = True
    """Whether an error that the held-out sources share is expected in the new domain too."""
    prior_sources: ClassVar[int] = OPTIONS.prior_sources

    def transform(self, value: float, n_rows: float) -> float:
        return value

    def inverse_transform(self, z: FloatArray, n_rows: float) -> FloatArray:
        return z

    def compute_standard_error(self, n_rows: float) -> float:
        return n_rows**-0.5


class ArcsineScale(Scale):
    """Anscombe's transform of a proportion."""

    prior_sources = OPTIONS.proportion_prior_sources

    def transform(self, value: float, n_rows: float) -> float:
        return np.arcsin(np.sqrt((value * n_rows + 3 / 8) / (n_rows + 3 / 4)))

    def inverse_transform(self, z: FloatArray, n_rows: float) -> FloatArray:
        smoothed = np.sin(z.clip(0, np.pi / 2)) ** 2
        return np.clip((smoothed * (n_rows + 3 / 4) - 3 / 8) / n_rows, 0, 1)

    def compute_standard_error(self, n_rows: float) -> float:
        return (4 * n_rows + 2) ** -0.5


class RootScale(Scale):
    """For a mean loss that is often near zero, where a logarithm would be unstable."""

    def transform(self, value: float, n_rows: float) -> float:
        return np.sqrt(value)

    def inverse_transform(self, z: FloatArray, n_rows: float) -> FloatArray:
        return z.clip(0) ** 2


class LogScale(Scale):
    """For a positive value with a unit, whose error is multiplicative."""

    def transform(self, value: float, n_rows: float) -> float:
        return np.log(value + 1e-12)

    def inverse_transform(self, z: FloatArray, n_rows: float) -> FloatArray:
        return np.exp(z)


class Statistic(NamedTuple):
    """A score, a class proportion or a mean label, with its effective sample size."""

    value: float
    n_rows: float
    scale: Scale
    spread_factor: float = 1.0
    """The batch's multiple of `Scale.spread`."""
    alternatives: tuple[float, ...] = ()
    """Its values under other explanations of the batch. The interval extends as far around them."""


type Statistics = dict[Any, Statistic]


class Error(NamedTuple):
    """The observed minus the expected value of a statistic, on its scale."""

    value: float
    standard_error: float
    spread_factor: float = 1.0


def compute_errors(expected: Statistics, observed: Statistics) -> dict[Any, Error]:
    """Return the error of each statistic that both have."""
    errors = {}
    for name in expected.keys() & observed.keys():
        value, n_rows, scale, spread_factor, _ = expected[name]
        n_rows = min(n_rows, observed[name].n_rows)
        errors[name] = Error(
            scale.transform(observed[name].value, n_rows) - scale.transform(value, n_rows),
            scale.compute_standard_error(n_rows),
            spread_factor,
        )
    return errors


def compute_interval(
    expected: Statistic,
    held_out: Sequence[Error],
    labeled: Error | None = None,
    extra_spreads: float = 0.0,
) -> FloatArray:
    """Return the estimate of a statistic, and the lower and upper end of its interval.

    `held_out` has its errors on the held-out sources, and `labeled` its error on this domain's
    labelled rows. `extra_spreads` is a further error, as a multiple of `Scale.spread`.
    """
    value, n_rows, scale, spread_factor, alternatives = expected
    errors, standard_errors, factors = np.reshape(held_out, (-1, 3)).T
    dof, center = len(errors) + scale.prior_sources, scale.transform(value, n_rows)
    bias, variance_factor = 0.0, spread_factor**2
    if len(errors):
        # The median, since one source on which the model failed says little about the next.
        bias = scale.is_biased * np.median(errors) * len(errors) / dof
        ratio = estimate_variance_ratio(
            errors - bias, factors * scale.spread, standard_errors, scale.prior_sources
        )
        # The ratio is not extrapolated to a larger spread than the sources had.
        variance_factor += (ratio - 1) * min(spread_factor**2, np.mean(factors**2))
    variance = (variance_factor + extra_spreads**2) * scale.spread**2
    widths = np.full(2, np.sqrt(variance + scale.compute_standard_error(n_rows) ** 2))
    levels = 0.5 + np.array([0, -0.5, 0.5]) * OPTIONS.level
    offsets = [scale.transform(other, n_rows) - center for other in (value, *alternatives)]
    widths += np.abs([min(offsets), max(offsets)]) / stdtrit(dof, levels[2])
    if labeled is None:
        quantiles = widths[[0, 0, 1]] * stdtrit(dof, levels)
    else:
        noise = OPTIONS.label_noise * labeled.standard_error
        quantiles = _compute_posterior_quantiles(widths, dof, labeled.value - bias, noise, levels)
    return scale.inverse_transform(center + bias + quantiles, n_rows)


def estimate_variance_ratio(
    errors: FloatArray,
    spreads: FloatArray | float,
    standard_errors: FloatArray | float = 0.0,
    prior_sources: int = OPTIONS.prior_sources,
) -> float:
    """Return the ratio of the errors' variance beyond sampling to `spreads`², shrunk towards 1.

    An error has less weight the more its `standard_errors` dominate its spread.
    """
    variances = np.broadcast_to(spreads**2 + standard_errors**2, errors.shape) + 1e-300
    excess = max(float(np.sum((errors**2 - standard_errors**2) / variances)), 0)
    weight = float(np.sum(spreads**2 / variances))
    return (excess + prior_sources) / (weight + prior_sources)


def _compute_posterior_quantiles(
    widths: FloatArray, dof: int, observed: float, noise: float, levels: FloatArray
) -> FloatArray:
    """Return quantiles under a t prior, with `widths` below and above 0, and a normal observation.

    The prior's tails are heavy, so an observation that contradicts it dominates.
    """
    steps = (np.arange(500) + 0.5) / 500
    prior_grid = np.where(steps < 0.5, *widths) * stdtrit(dof, steps)
    grid = np.sort(np.r_[prior_grid, observed + 2 * noise * ndtri(steps)])
    width = np.where(grid < 0, *widths)
    log_prior = -(dof + 1) / 2 * np.log1p((grid / width) ** 2 / dof) - np.log(width)
    log_density = log_prior - ((grid - observed) / noise) ** 2 / 2
    density = np.exp(log_density - log_density.max())
    mass = np.r_[0, np.cumsum(np.diff(grid) * (density[1:] + density[:-1]))]
    return np.interp(levels, mass / mass[-1], grid)
