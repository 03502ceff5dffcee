"""Drift of continuous columns: a change of unit, or a constant value."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skda._data.encoding.scaling import Scaling
from skda._data.sources import Sources
from skda._drift.correction import ColumnCorrection
from skda._drift.imputation import Imputer
from skda._drift.options import OPTIONS
from skda._drift.units import Conversion, Normal, UnitEvidence, compute_log_magnitude
from skda._numerics.nan_statistics import compute_extremes, compute_quantiles
from skda._numerics.sampling import group_rows
from skda._utils.typing import BoolArray, FloatArray, IntArray


@dataclass(frozen=True)
class ContinuousColumns:
    """Statistics of some encoded `columns` of the sources, in the user's units."""

    columns: IntArray
    scaling: Scaling
    names: list[str]
    quantiles: FloatArray
    """At `OPTIONS.quantile_levels`."""
    magnitude: FloatArray
    source_magnitudes: FloatArray
    """The minimum and maximum log magnitude over the sources."""
    class_magnitudes: FloatArray
    """The same over the sources and the classes."""
    varies: BoolArray
    """Whether the column varies within most sources."""
    common: FloatArray
    """Rows of values that may fill a batch, such as a class's floor, or NaN."""
    is_homogeneous: bool = False
    """Whether the columns share a unit, so that a value common in one is valid in all."""
    n_rows: int = 1000
    """The sample size of these statistics and of the imputer."""

    @classmethod
    def fit(
        cls, sources: Sources, columns: IntArray, scaling: Scaling, is_homogeneous: bool
    ) -> Self:
        numbers = _decode_columns(sources.X.take(columns, axis=1), scaling)
        domains, classes = (
            [numbers[rows] for rows in group_rows(codes) if len(rows) >= OPTIONS.min_rows]
            for codes in (sources.domain, sources.strata)
        )
        magnitudes = np.array([*map(compute_log_magnitude, [numbers, *domains, *classes])])
        return cls(
            columns,
            scaling,
            names=sources.columns.feature_names_by_column[columns].tolist(),
            quantiles=compute_quantiles(numbers, OPTIONS.quantile_levels),
            magnitude=magnitudes[0],
            source_magnitudes=compute_extremes(magnitudes[: 1 + len(domains)]),
            class_magnitudes=compute_extremes(magnitudes),
            varies=2 * np.sum([*map(is_constant, domains)], axis=0) <= len(domains),
            common=np.array([*map(_find_common_value, [numbers, *classes])]),
            is_homogeneous=is_homogeneous,
            n_rows=len(numbers),
        )

    def find_constant_columns(self, X: FloatArray, batch_range: FloatArray) -> IntArray:
        """Return the encoded columns that are constant in `X`, and not in the sources."""
        minimum, maximum = batch_range[:, self.columns]
        if not np.any(minimum == maximum):
            return self.columns[:0]
        common = np.unique(self.common)[:, None] if self.is_homogeneous else self.common
        is_common = np.isclose(_decode_columns(minimum, self.scaling), common, atol=0).any(axis=0)
        columns = self.columns[(minimum == maximum) & self.varies & ~is_common]
        return columns[is_constant(X[:, columns])]

    def add_conversions(
        self, X: FloatArray, correction: ColumnCorrection, imputer: Imputer, accepts_all: bool
    ) -> ColumnCorrection:
        """Return `correction` with the confirmed conversions or all, and an action for each."""
        observed = np.where(correction.sentinels == X, np.nan, X)
        numbers = _decode_columns(observed.take(self.columns, axis=1), self.scaling)
        factors = np.exp(self.magnitude - compute_log_magnitude(numbers))
        is_anomalous, is_candidate = self._find_unit_candidates(
            numbers, factors, correction.excluded[self.columns]
        )
        if not is_candidate.any():
            return correction

        others = correction.apply(X)
        others[:, self.columns[is_anomalous]] = np.nan
        means, variances = imputer.impute(others), np.empty(len(self.columns))
        variances[is_anomalous] = imputer.compute_conditional_variances(self.columns[is_anomalous])
        # A regression on k independent columns explains k / n_rows of the variance by chance.
        chance = OPTIONS.chance_margin * imputer.factors.shape[1] / self.n_rows
        proposals = {}
        for i in np.flatnonzero(is_candidate).tolist():
            column, rows = self.columns[i], ~np.isnan(numbers[:, i])
            evidence = UnitEvidence(
                numbers[rows, i],
                self.scaling.take(i),
                conditional=Normal(means[rows, column], variances[i]),
                marginal=Normal(imputer.mean[column], imputer.marginal_variances[column]),
            )
            if proposal := evidence.propose_conversion(self.quantiles[:, i], factors[i], chance):
                proposals[i] = proposal

        # Among many columns an anomaly is likelier, and other anomalies that no unit explains
        # indicate a real shift of the domain. Both raise the required gain. A real shift is rarely
        # by a power of ten, so such a factor offsets one anomaly.
        multiplier = max(1, np.sqrt(len(self.columns) / OPTIONS.reference_column_count))
        n_unexplained = is_anomalous.sum() - sum(p.is_confirmed for p in proposals.values())
        conversions, actions, probabilities = {}, {}, []
        for i, (conversion, relative_gain, is_confirmed) in proposals.items():
            is_decimal = not conversion.offset and self._is_power_of_ten(factors[i], i)
            n_anomalies = max(int(n_unexplained) + is_confirmed - is_decimal, 1)
            if relative_gain <= multiplier * n_anomalies**2:
                continue
            if is_confirmed or accepts_all:
                conversions[int(self.columns[i])] = self.scaling.take(i), conversion
                action = "it seems to be in another unit, so it was"
            else:
                probabilities.append(OPTIONS.unconfirmed_probabilities[int(is_decimal)])
                action = (
                    "it may be in another unit, but no other column confirms it, so the prediction "
                    "partly assumes that it must be"
                )
            actions[self.names[i]] = f"{action} {conversion}"
        probability = min(probabilities, default=0.0)
        return replace(
            correction, conversions=conversions, actions=actions, unit_probability=probability
        )

    def match_quantiles(self, X: FloatArray, correction: ColumnCorrection) -> ColumnCorrection:
        """Return `correction`, with every column rescaled if it would discard much of several.

        One column out of range is a fault. Many are another instrument, whose values still rank
        the rows. Each column's median and interdecile range are then matched to the sources'.
        """
        observed = np.where(correction.sentinels == X, np.nan, X)[:, self.columns]
        is_discarded = np.isnan(correction.apply(X)[:, self.columns]) & ~np.isnan(observed)
        is_used = ~correction.excluded[self.columns]
        n_affected = np.sum(is_used & (is_discarded.mean(axis=0) >= OPTIONS.warning_fraction))
        if n_affected < max(OPTIONS.min_instrument_columns, is_used.sum() / 3):
            return correction
        levels = OPTIONS.quantile_levels[1:-1]
        low, median, high = compute_quantiles(_decode_columns(observed, self.scaling), levels)
        source_low, source_median, source_high = self.quantiles[1:-1]
        conversions, actions = {}, {}
        for i in np.flatnonzero(is_used & (high > low) & (source_high > source_low)).tolist():
            factor = float((source_high[i] - source_low[i]) / (high[i] - low[i]))
            conversion = Conversion(factor, float(source_median[i] - factor * median[i]))
            conversions[int(self.columns[i])] = self.scaling.take(i), conversion
            actions[self.names[i]] = f"many columns are out of range, so it was {conversion}"
        return replace(correction, conversions=conversions, actions=actions)

    def _is_power_of_ten(self, factor: float, column: int) -> bool:
        """Return whether `factor` is one, to within the variation of the column between sources."""
        variation = np.ptp(self.source_magnitudes[:, column]) / np.log(10)
        distance = abs(np.log10(factor) - np.round(np.log10(factor)))
        return bool(distance < np.clip(variation, *OPTIONS.decimal_distances))

    def _find_unit_candidates(
        self, numbers: FloatArray, factors: FloatArray, excluded: BoolArray
    ) -> tuple[BoolArray, BoolArray]:
        """Return masks of the anomalous columns, and of those that a unit may explain."""
        magnitude, tolerance = self.magnitude - np.log(factors), np.log(OPTIONS.candidate_factor)
        is_anomalous, is_unlike_classes = (
            (magnitude < minimum - tolerance) | (magnitude > maximum + tolerance)
            for minimum, maximum in (self.source_magnitudes, self.class_magnitudes)
        )
        if is_anomalous.sum() > 1:  # a batch of one class moves several columns at once
            is_anomalous = is_unlike_classes
        is_outside = (numbers < self.quantiles[0]) | (numbers > self.quantiles[-1])
        is_mostly_outside = 2 * is_outside.sum(axis=0) > (~np.isnan(numbers)).sum(axis=0)
        is_anomalous = (is_anomalous | is_mostly_outside) & ~excluded
        if is_anomalous.any():
            has_values = np.sum(np.abs(numbers) > 0, axis=0) >= OPTIONS.min_rows
            is_anomalous &= has_values & ~is_constant(numbers)
        is_far = np.abs(np.log10(factors)) > OPTIONS.min_log_factor
        return is_anomalous, is_anomalous & (is_far | is_mostly_outside)


def is_constant(numbers: FloatArray) -> BoolArray:
    """Return a mask of the columns with at least `min_rows` values, all equal."""
    has_enough_rows = np.sum(~np.isnan(numbers), axis=0) >= OPTIONS.min_rows
    return has_enough_rows & (np.fmin.reduce(numbers) == np.fmax.reduce(numbers))


def _decode_columns(encoded: FloatArray, scaling: Scaling) -> FloatArray:
    """Return encoded values in the user's units, with exact zeros."""
    is_zero = np.abs(encoded - scaling.transform(np.zeros(encoded.shape[-1]))) < 1e-12
    return np.where(is_zero, 0, scaling.inverse_transform(encoded))


def _find_common_value(numbers: FloatArray) -> FloatArray:
    """Return a value in `common_fraction` of each column's rows, or NaN."""
    ordered, span = np.sort(numbers, axis=0), int(OPTIONS.common_fraction * len(numbers)) + 1
    return np.fmin.reduce(np.where(ordered[span:] == ordered[:-span], ordered[span:], np.nan))
