"""The cells of a table that are measurements, which a domain may have shifted."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skda._data.encoding import TableEncoder
from skda._data.encoding.scaling import Scaling
from skda._data.sources import Sources
from skda._utils.typing import FloatArray, IntArray
from skda.preprocessing._options import OPTIONS


@dataclass(frozen=True)
class MeasurementColumns:
    """The columns to harmonise."""

    features: IntArray
    """Their indices in the input table."""
    variables: IntArray
    """Their indices in the packed rows."""
    columns: IntArray
    """Their indices in the encoded rows."""
    scaling: Scaling
    sentinels: FloatArray
    """Each column's value that is no measurement, or NaN."""

    @classmethod
    def fit(cls, X: FloatArray, encoder: TableEncoder) -> Self:
        """Select among the numeric features, given encoded rows. "5 kg" is text, and is omitted."""
        layout = encoder.columns
        with_units = [index for index, parser in encoder.quantities.items() if parser.unit]
        is_plain = layout.plain & ~np.isin(layout.origin, with_units)
        indices = np.flatnonzero(is_plain[encoder.numeric])
        columns = layout.variable.searchsorted(encoder.numeric[indices])
        is_kept = np.array([_is_continuous(X[:, column]) for column in columns], dtype=bool)
        indices, columns = indices[is_kept], columns[is_kept]
        parts: Any = encoder.scaling if is_kept.any() else np.empty((len(Scaling._fields), 0))
        scaling = Scaling(*(part[indices] for part in parts))
        sentinels = np.array([*map(_find_sentinel, scaling.inverse_transform(X[:, columns]).T)])
        features = layout.feature[columns]
        if encoder.dense is not None:
            features = encoder.dense[features]
        return cls(features, layout.variable[columns], columns, scaling, sentinels)

    def extract_values(self, unscaled: FloatArray) -> FloatArray:
        """Return the measurements of packed rows, with NaN for sentinels. It may be a view."""
        is_all = len(self.variables) == unscaled.shape[1]
        return self._mask_sentinels(unscaled if is_all else unscaled[:, self.variables])

    def restore_sentinels(self, X: FloatArray, unscaled: FloatArray) -> FloatArray:
        """Copy the sentinels of packed rows into their corrected measurements `X`, in place."""
        indices = np.flatnonzero(~np.isnan(self.sentinels))
        corrected, original = X[:, indices], unscaled[:, self.variables[indices]]
        X[:, indices] = np.where(np.isnan(corrected), original, corrected)
        return X

    def extract_sources(self, sources: Sources) -> Sources:
        """Return the sources with only their measurements."""
        X = self.scaling.inverse_transform(sources.packed.take(self.variables, axis=1))
        return sources.with_values(self._mask_sentinels(X))

    def _mask_sentinels(self, X: FloatArray) -> FloatArray:
        if np.isnan(self.sentinels).all():
            return X
        tolerance = 1e-9 * (np.abs(self.sentinels) + self.scaling.spread)
        return np.where(np.abs(X - self.sentinels) <= tolerance, np.nan, X)


def _is_continuous(column: FloatArray) -> bool:
    """Codes repeat. A rare signal also has few values, but only its mode repeats."""
    counts = np.sort(np.unique(column[~np.isnan(column)], return_counts=True)[1])
    return len(counts) > max(2, min(OPTIONS.max_code_values, counts[:-1].sum() / 2))


def _find_sentinel(column: FloatArray) -> float:
    """Return the mode if it is frequent and no other value is within a standard deviation."""
    observed = column[~np.isnan(column)]
    values, counts = np.unique(observed, return_counts=True)
    mode = values[counts.argmax()]
    others = observed[observed != mode]
    is_frequent = counts.max() > max(2, OPTIONS.min_sentinel_fraction * len(observed))
    return float(mode) if is_frequent and np.abs(others - mode).min() > others.std() else np.nan
