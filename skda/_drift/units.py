"""Distinguishing a change of unit from a real shift of a column.

A real shift moves a column together with the columns that are correlated with it, and a change of
unit moves it alone. The likelihood of a row is that of the column's value times that of the other
columns given the value. A conversion is proposed if it raises the product. It is confirmed only if
it raises the second factor, since any return to the source range raises the first.
"""

from typing import NamedTuple

import numpy as np

from skda._data.encoding.scaling import Scaling
from skda._drift.options import OPTIONS
from skda._numerics.nan_statistics import fill_nan_with_zero
from skda._utils.typing import FloatArray


class Conversion(NamedTuple):
    """The map from a batch's values to the sources' unit."""

    factor: float
    offset: float = 0.0

    def __call__(self, values: FloatArray) -> FloatArray:
        return self.factor * values + self.offset

    def __str__(self) -> str:
        steps = [f"multiplied by {self.factor:.3g}"] * bool(self.factor != 1)
        return " and ".join(steps + [f"shifted by {self.offset:.3g}"] * bool(self.offset))


class Normal(NamedTuple):
    """The distribution of a column's encoded values, with one mean or a mean per row."""

    mean: FloatArray
    variance: float


class Proposal(NamedTuple):
    """A conversion, its gain over the minimum gain, and whether the other columns confirm it."""

    conversion: Conversion
    relative_gain: float
    is_confirmed: bool


class UnitEvidence(NamedTuple):
    """A column's observed `values` in the user's units, and their distribution in the sources."""

    values: FloatArray
    scaling: Scaling
    conditional: Normal
    """Given the other columns."""
    marginal: Normal

    def propose_conversion(
        self, source_quantiles: FloatArray, factor: float, chance: float
    ) -> Proposal | None:
        """Return the conversion that best explains the values, or None if none gains enough.

        `factor` is the ratio of the sources' geometric mean magnitude to theirs, and `chance` the
        fraction of the marginal gain that spurious correlations may add to the conditional one.
        """
        values, (minimum, low, middle, high, maximum) = self.values, source_quantiles
        bonuses = {Conversion(factor): 0.0}
        if abs(np.log10(factor)) > OPTIONS.min_log_factor:
            bonuses[Conversion(10.0 ** np.round(np.log10(factor)))] = OPTIONS.power_of_ten_bonus
        batch_low, batch_middle, batch_high = np.quantile(values, OPTIONS.quantile_levels[1:-1])
        shift = Conversion(1.0, middle - batch_middle)
        if np.mean((values < minimum) | (values > maximum)) >= 0.9 and batch_low < batch_high:
            stretch = (high - low) / (batch_high - batch_low)
            bonuses |= {Conversion(stretch, middle - stretch * batch_middle): 0.0, shift: 0.0}

        min_gain = max(OPTIONS.min_gain, OPTIONS.min_total_gain / np.count_nonzero(values))
        row_gains = {key: self._compute_gains(key, self.conditional) for key in {*bonuses, shift}}
        gains = {key: float(by_row.mean()) for key, by_row in row_gains.items()}
        scores = {
            conversion: gains[conversion] + bonus
            for conversion, bonus in bonuses.items()
            if gains[conversion] > min_gain
            # A few extreme values must not decide for all rows.
            and np.median(row_gains[conversion]) > 0
            # A factor would distort a column that a plain shift explains as well.
            and gains[conversion] + bonus >= gains[shift]
            # No conversion brings a column of mixed units into the source range.
            and np.mean((minimum <= conversion(values)) & (conversion(values) <= maximum)) > 2 / 3
        }
        if not scores:
            return None
        best = max(scores, key=scores.__getitem__)
        marginal_gain = float(self._compute_gains(best, self.marginal).mean())
        min_support = OPTIONS.min_support + chance * max(marginal_gain, 0)
        return Proposal(best, gains[best] / min_gain, gains[best] - marginal_gain > min_support)

    def _compute_gains(self, conversion: Conversion, normal: Normal) -> FloatArray:
        """Return the nats by which `conversion` raises the likelihood of each nonzero value."""
        converted = np.array([self.values, conversion(self.values)])
        errors = (self.scaling.transform(converted) - normal.mean) ** 2 / normal.variance
        slopes = 1 / np.hypot(converted - self.scaling.centre, self.scaling.spread)
        before, after = (np.log(slopes + 1e-300) - errors / 2)[:, self.values != 0]
        return after + np.log(conversion.factor + 1e-300) - before


def compute_log_magnitude(numbers: FloatArray) -> FloatArray:
    """Return each column's mean log absolute value, ignoring zeros and NaN."""
    sizes = np.abs(fill_nan_with_zero(numbers))
    is_zero = sizes == 0
    counts = len(sizes) - is_zero.sum(axis=0)
    return np.log(sizes + is_zero).sum(axis=0) / np.where(counts, counts, np.nan)
