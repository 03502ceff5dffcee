"""An invertible map that keeps counts non-negative, and fractions within [0, 1]."""

from typing import Any, NamedTuple, Self

import numpy as np

from skda._utils.typing import BoolArray, FloatArray
from skda.preprocessing._options import OPTIONS


class ValueBounds(NamedTuple):
    """The columns' bounds for one domain. A lower and an upper row make each 2-D field.

    Clipping would tie values and lose them. Instead, a value at a distance `d` past the start of a
    bound's `margin` is placed ``margin**2 / (margin + d)`` inside the bound. This is monotonic and
    smooth, and it changes no value outside the margin.
    """

    output_limits: FloatArray
    """Infinite where a column has no bound."""
    margin: FloatArray
    input_limits: FloatArray
    """The same limits in the domain's units."""
    is_respected: BoolArray
    """Whether the domain's own values are within each limit."""

    @classmethod
    def fit(cls, X: FloatArray, std: FloatArray) -> Self:
        """Return the bounds of the sources' measurements: [0, 1], [0, inf) or none."""
        tolerance = 1e-9 * std  # decoding the sources has rounding errors
        is_non_negative = ~np.any(-tolerance > X, axis=0)
        is_fraction = is_non_negative & ~np.any(1 + tolerance < X, axis=0)
        limits = np.where([is_non_negative, is_fraction], [[0], [1]], [[-np.inf], [np.inf]])
        return cls(limits, OPTIONS.bound_margin * std, limits, np.ones(limits.shape, dtype=bool))

    def adapt_to_domain(self, X: FloatArray, factor: FloatArray, offset: FloatArray) -> Self:
        """Return the bounds of a domain whose values `x` give ``X = factor * x + offset``."""
        lower, upper = self.output_limits
        return self._replace(
            input_limits=(self.output_limits - offset) / factor,
            is_respected=~np.any([lower > X, upper < X], axis=1),
        )

    def compress_values(self, X: FloatArray, original: FloatArray) -> None:
        """Move `X` within the bounds in place, except where `original` also violates them."""
        for sign, limit, input_limit in zip(
            (1, -1), self.output_limits, self.input_limits, strict=True
        ):
            rows, columns, distance = self._find_marginal_cells(X, sign, limit)
            margin = self.margin[columns]
            is_exempt = (distance < 0) & (
                sign * (original[rows, columns] - input_limit[columns]) < 0
            )
            compressed = limit[columns] + sign * margin**2 / (2 * margin - distance)
            X[rows, columns] = np.where(is_exempt, X[rows, columns], compressed)

    def expand_values(self, X: FloatArray) -> FloatArray:
        """Invert `compress_values`. A value at a bound or beyond it is unchanged."""
        X = X.copy()
        for sign, limit in zip((1, -1), self.output_limits, strict=True):
            cells = self._find_marginal_cells(X, sign, limit)
            rows, columns, distance = (values[cells[2] > 0] for values in cells)
            margin = self.margin[columns]
            X[rows, columns] = limit[columns] + sign * margin * (2 - margin / distance)
        return X

    def clip_inverse(self, X: FloatArray, harmonized: FloatArray) -> FloatArray:
        """Clip `X` to the limits that the domain respects, unless `harmonized` violates them."""
        lower, upper = np.where(self.is_respected, self.input_limits, [[-np.inf], [np.inf]])
        is_exempt = (harmonized < self.output_limits[0]) | (harmonized > self.output_limits[1])
        return np.where(is_exempt, X, X.clip(lower, upper))

    def _find_marginal_cells(self, X: FloatArray, sign: int, limit: FloatArray) -> tuple[Any, ...]:
        """Return the rows, columns and signed distances of the cells in a margin or beyond it."""
        rows, columns = np.nonzero(limit + self.margin > X if sign > 0 else limit - self.margin < X)
        return rows, columns, sign * (X[rows, columns] - limit[columns])
