"""Compressing the tails of numeric columns, and standardising them."""

from typing import NamedTuple, Self

import numpy as np

from skda._data.encoding.options import OPTIONS
from skda._numerics.nan_statistics import compute_extremes, compute_quantiles
from skda._utils.blocks import split_row_blocks
from skda._utils.typing import BoolArray, FloatArray, IntArray


class Scaling(NamedTuple):
    """Each column's map ``(arcsinh((x - centre) / spread) - mean) / scale``.

    It is about linear up to a typical deviation, and logarithmic beyond. NaN stays NaN.
    """

    centre: FloatArray
    spread: FloatArray
    """Infinite for a constant column, which becomes zero."""
    mean: FloatArray
    scale: FloatArray
    two_valued: BoolArray

    @classmethod
    def fit(cls, numbers: FloatArray) -> Self:
        n_tuning_rows = min(len(numbers), max(OPTIONS.max_tuning_cells // numbers.shape[1], 128))
        rows = np.sort(np.random.default_rng(0).permutation(len(numbers))[:n_tuning_rows])
        parts = [
            _fit_columns(numbers[:, block], rows) for block in split_row_blocks(*numbers.T.shape)
        ]
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, columns: IntArray | int) -> Self:
        """Return the scaling of a subset of the columns, or of one."""
        return type(self)(*(values[columns] for values in self))  # type: ignore[arg-type]

    def transform(self, numbers: FloatArray) -> FloatArray:
        return (np.arcsinh((numbers - self.centre) / self.spread) - self.mean) / self.scale

    def inverse_transform(self, X: FloatArray) -> FloatArray:
        spread = np.where(np.isfinite(self.spread), self.spread, 0)
        return self.centre + spread * np.sinh(X * self.scale + self.mean)


def _fit_columns(numbers: FloatArray, tuning_rows: IntArray) -> Scaling:
    numbers = np.array(numbers, order="F")
    minimum, maximum = extremes = compute_extremes(numbers)
    numbers[:, np.isnan(minimum)], extremes[:, np.isnan(minimum)] = 0, 0
    centre = compute_quantiles(numbers, 0.5)
    spread = _compute_winsorized_mean(np.abs(numbers - centre))
    sample = np.asfortranarray(numbers[tuning_rows])
    sample = np.where(np.isnan(sample).all(axis=0), centre, sample)
    scaled = (sample - centre) / spread
    factors = np.array(OPTIONS.spread_factors)
    losses = np.array([_compute_normal_loss(scaled, factor) for factor in factors])

    # Take logarithms where they gain 0.1 nats per row plus 10 nats, so that a factor is a shift.
    is_log = (minimum > 0) & (maximum > 10 * minimum)
    log_loss = _compute_normal_loss(
        sample[:, is_log] / spread[is_log], minimum[is_log] / spread[is_log] / OPTIONS.log_range
    )
    is_log[is_log] = log_loss + 0.1 + 10 / len(sample) < losses.min(axis=0)[is_log]
    centre = np.where(is_log, 0, centre)
    spread = np.where(is_log, minimum / OPTIONS.log_range, spread * factors[losses.argmin(axis=0)])

    mean, scale = _compute_moments(np.arcsinh((numbers - centre) / spread))
    two_valued = ~np.any((numbers > minimum) & (numbers < maximum), axis=0)
    return Scaling(centre, spread, mean, np.where(scale > 0, scale, 1), two_valued)


def _compute_winsorized_mean(deviations: FloatArray) -> FloatArray:
    """Return each column's mean, capped at its 95th percentile, or infinity if all are zero."""
    cap = compute_quantiles(np.where(deviations > 0, deviations, np.nan), 0.95)
    return np.where(
        np.isnan(cap), np.inf, _compute_mean(np.fmin(deviations, cap), ~np.isnan(deviations))
    )


def _compute_normal_loss(values: FloatArray, spread: FloatArray | float) -> FloatArray:
    """Return each column's mean negative log-likelihood, if its arcsinh is normal.

    It is infinite for a bimodal result, such as a sensor's floor and its readings, where maximum
    likelihood would expand the floor's noise and compress the readings.
    """
    # Single precision is enough to choose a spread by, and several times faster.
    values, present = (values / spread).clip(-1e15, 1e15).astype(np.float32), ~np.isnan(values)
    mean, scale = _compute_moments(compressed := np.arcsinh(values))
    standard = (compressed - mean) / (scale + 1e-12)
    squares = standard**2
    # Kurtosis less squared skewness is 3 if normal, 1.8 if uniform, and 1 for two values.
    is_bimodal = (
        _compute_mean(squares**2, present) - _compute_mean(squares * standard, present) ** 2 < 1.8
    )
    loss = np.log(spread * scale + 1e-12) + _compute_mean(np.log1p(values**2), present) / 2
    return np.where(is_bimodal, np.inf, loss)


def _compute_moments(values: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return each column's mean and standard deviation."""
    present = ~np.isnan(values)
    mean = _compute_mean(values, present)
    return mean, np.sqrt(_compute_mean((values - mean) ** 2, present))


def _compute_mean(values: FloatArray, present: BoolArray) -> FloatArray:
    return values.mean(axis=0, where=present.all() or present)
