"""Comparison of a batch's columns with the sources'."""

from dataclasses import replace
from typing import Self

import numpy as np

from skda._data.encoding import TableEncoder
from skda._data.encoding.scaling import Scaling
from skda._data.sources import Sources
from skda._drift.continuous import ContinuousColumns, is_constant
from skda._drift.correction import ColumnCorrection
from skda._drift.imputation import Imputer
from skda._drift.options import OPTIONS
from skda._numerics.nan_statistics import compute_extremes, fill_nan_with_zero
from skda._numerics.sampling import sample_by_content
from skda._utils.threads import limit_threads
from skda._utils.typing import BoolArray, FloatArray, IntArray

MAX_ROWS = 5000
"""Sample size for the statistics of the sources."""


class ColumnDriftDetector:
    """Statistics of the sources' columns, which `detect_drift` compares with a batch.

    Attributes
    ----------
    range : ndarray of shape (2, n_columns)
        The sources' encoded minima and maxima, which are infinite except for plain numbers.
    margin : ndarray of shape (n_columns,)
        The distance beyond `range` from which a value is discarded.
    leading, first_columns : ndarray of shape (n_features,)
        Each feature's first packed variable, and its first encoded column.
    unknown_fraction : ndarray of shape (n_features,)
        The sources' fraction of missing values and infrequent categories.
    clip_range : ndarray of shape (2, n_columns) or None
        If the columns share a unit, `range` is the table's. A value that is valid but extreme for
        its own column would then dominate the row, so it is clipped to this range.
    matches_quantiles : bool
        Whether a batch with many columns out of range is rescaled, and not discarded. That suits a
        single source, whose range says nothing of the variation between domains.
    """

    clip_range: FloatArray | None = None
    matches_quantiles: bool = False

    @limit_threads()
    def fit(self, sources: Sources, encoder: TableEncoder, rng: np.random.Generator) -> Self:
        self.encoder, columns = encoder, sources.columns
        self.leading = columns.origin.searchsorted(np.arange(len(columns.names)))
        self.first_columns = columns.variable.searchsorted(self.leading)
        self.range = np.repeat([[-np.inf], [np.inf]], len(columns.variable), axis=1)
        self.margin = np.zeros(len(columns.variable))
        self.continuous: ContinuousColumns | None = None
        sample = sources.sample(min(MAX_ROWS, _count_sample_rows(len(columns.variable))), rng)
        self.imputer = Imputer.fit(sample.X)
        self.unknown_fraction = encoder.find_unknown(sample.packed)[:, self.leading].mean(axis=0)
        if not len(indices := np.flatnonzero(columns.plain[encoder.numeric])):
            return self

        variables, scaling = encoder.numeric[indices], encoder.scaling.take(indices)
        plain = columns.variable.searchsorted(variables)
        extremes = compute_extremes(sources.packed)[:, variables]
        shared_range = _find_shared_range(extremes, scaling)
        low, high = extremes if shared_range is None else shared_range
        self.range[:, plain] = low - 1e-9, high + 1e-9
        self.margin[plain] = OPTIONS.range_margin * (high - low)
        if shared_range is not None:
            self.clip_range = self.range.copy()
            margin = OPTIONS.range_margin * np.ptp(extremes, axis=0)
            self.clip_range[:, plain] = extremes + np.array([-margin, margin])
        ordered = np.sort(sample.X.T[plain])
        n_values = np.sum(ordered[:, 1:] > ordered[:, :-1], axis=1) + 1
        if len(indices := np.flatnonzero(n_values >= OPTIONS.min_unique_values)):
            self.continuous = ContinuousColumns.fit(
                sample, plain[indices], scaling.take(indices), shared_range is not None
            )
        return self

    def detect_drift(
        self, packed: FloatArray, used: IntArray | slice = slice(None), accepts_all: bool = False
    ) -> ColumnCorrection:
        """Return the correction of a batch, for the encoded columns `used`.

        If it `accepts_all`, it has the conversions that no other column confirms too.
        """
        if len(packed) > (n_rows := _count_sample_rows(len(self.margin))):
            packed = packed[sample_by_content(packed, n_rows)]
        X, is_used = self.encoder.columns.unpack(packed), np.zeros(len(self.margin), dtype=bool)
        is_used[used] = True
        batch_range, constant = compute_extremes(X), np.zeros_like(is_used)
        bounds = self.range + np.array([-self.margin, self.margin])
        sentinels = _find_sentinels(X, batch_range, self.range)
        correction = ColumnCorrection({}, ~is_used, bounds, sentinels, {}, self.clip_range)
        n_distinct_rows = len(set(fill_nan_with_zero(X[:, used]).sum(axis=1).tolist()))
        if n_distinct_rows >= OPTIONS.min_rows and self.continuous is not None:
            correction = self.continuous.add_conversions(X, correction, self.imputer, accepts_all)
            if self.matches_quantiles:
                correction = self.continuous.match_quantiles(X, correction)
            correction = self._expand_bounds(X, correction, self.continuous.columns)
            constant[self.continuous.find_constant_columns(X, batch_range)] = True
        return self._exclude_features(packed, X, correction, constant, n_distinct_rows)

    def _expand_bounds(
        self, X: FloatArray, correction: ColumnCorrection, columns: IntArray
    ) -> ColumnCorrection:
        """Expand the bounds in the direction of a column's shift, so that its tail is kept."""
        values = np.sort(fill_nan_with_zero(correction.apply(X)).T[columns])
        low, high = values.T[[len(X) // 4, 3 * len(X) // 4]]
        bounds, margin = correction.bounds.copy(), self.margin[columns]
        bounds[:, columns] += [high.clip(-margin, 0), low.clip(0, margin)]
        return replace(correction, bounds=bounds)

    def _exclude_features(
        self,
        packed: FloatArray,
        X: FloatArray,
        correction: ColumnCorrection,
        constant: BoolArray,
        n_distinct_rows: int,
    ) -> ColumnCorrection:
        """Exclude the features that cannot be corrected, and report the partly unusable ones."""
        columns, corrected = self.encoder.columns, correction.apply(X).take(self.first_columns, 1)
        is_unknown = self.encoder.find_unknown(packed).take(self.leading, axis=1)
        unknown = is_unknown.sum(axis=0) / len(X)
        discarded = (np.isnan(corrected) & ~is_unknown).sum(axis=0) / len(X)
        is_unusable = unknown + discarded >= OPTIONS.max_missing_fraction - 1e-9
        has_discarded = discarded >= OPTIONS.warning_fraction
        min_excess = OPTIONS.min_unseen_excess + n_distinct_rows**-0.5
        has_unseen = (unknown - self.unknown_fraction > min_excess) & self.encoder.is_categorical
        constant, is_used = constant[self.first_columns], ~correction.excluded[self.first_columns]
        features = np.flatnonzero(is_used & (is_unusable | has_discarded | has_unseen | constant))
        if not len(features):
            return correction

        can_exclude = n_distinct_rows >= OPTIONS.min_rows or np.min(unknown + discarded) > 1 - 1e-9
        actions, excluded = dict(correction.actions), np.zeros_like(is_used)
        for i in features:
            if is_unusable[i] and discarded[i]:
                reason = "its values are far beyond the sources'"
            elif is_unusable[i] and self.unknown_fraction[i] < 0.5:
                reason = "it is empty or has only unseen categories"
            elif constant[i]:
                reason = "it is constant"
            elif has_discarded[i] and is_constant(corrected[:, i]):
                reason = "it seems to be coded in another way"
            else:
                reason = ""
            if reason and can_exclude:
                action, excluded[i] = f"{reason}, so it was left out", True
            elif has_discarded[i]:
                action = f"{discarded[i]:.0%} of it is out of range, and was treated as missing"
            elif has_unseen[i]:
                action = f"{unknown[i]:.0%} of it is missing or in unseen categories"
            else:
                continue
            name = columns.names[i]
            actions[name] = f"{actions[name]}; {action}" if name in actions else action
        excluded = correction.excluded | excluded[columns.feature]
        return replace(correction, excluded=excluded, actions=actions)


def _count_sample_rows(n_columns: int) -> int:
    """Return the number of rows that bounds the cost of a table's column statistics."""
    return max(OPTIONS.max_sample_cells // n_columns, OPTIONS.min_sample_rows)


def _find_shared_range(extremes: FloatArray, scaling: Scaling) -> FloatArray | None:
    """Return `extremes` widened to the table's range, or None unless the columns share a unit.

    Pixels, embeddings and spectra do: a value that is valid in most columns is valid in all.
    """
    low, high = scaling.inverse_transform(extremes)[:, ~scaling.two_valued]
    if len(low) < OPTIONS.homogeneous_column_count:
        return None
    small, large = np.nanquantile(np.maximum(-low, high), [0.1, 0.9])
    if large > OPTIONS.max_homogeneous_ratio * small:
        return None
    shared = np.array([[np.nanquantile(low, 0.1)], [np.nanquantile(high, 0.9)]])
    return compute_extremes(np.r_[extremes, scaling.transform(shared)])


def _find_sentinels(X: FloatArray, batch_range: FloatArray, source_range: FloatArray) -> FloatArray:
    """Return each column's recurring, isolated extreme outside `source_range`, or NaN."""
    sentinels = np.full(X.shape[1], np.nan)
    for side, extreme, limit in zip((-1, 1), batch_range, source_range, strict=True):
        if len(columns := np.flatnonzero(side * extreme > side * limit)):
            distances = side * (extreme[columns] - X[:, columns])
            counts = np.sum(distances == 0, axis=0)
            is_isolated = np.sum(distances < OPTIONS.sentinel_distance, axis=0) == counts
            columns = columns[is_isolated & (counts >= OPTIONS.min_rows)]
            sentinels[columns] = extreme[columns]
    return sentinels
