"""The column drift detector of `Harmonizer`."""

from dataclasses import replace

import numpy as np

from skda._drift import ColumnCorrection, ColumnDriftDetector
from skda._numerics.nan_statistics import compute_extremes
from skda._utils.typing import FloatArray, IntArray


class UnitDriftDetector(ColumnDriftDetector):
    """Warns only of a measurement that is in another unit, or constant.

    Any other shift is what harmonising removes.
    """

    measurement_columns: IntArray
    """Indices into the encoded rows."""

    def detect_drift(
        self, packed: FloatArray, used: IntArray | slice = slice(None), accepts_all: bool = False
    ) -> ColumnCorrection:
        drift, layout = super().detect_drift(packed, used, accepts_all), self.encoder.columns
        if not drift.actions:
            return drift
        columns = self.measurement_columns
        minimum, maximum = compute_extremes(packed)[:, layout.variable[columns]]
        is_constant = drift.excluded[columns] & (minimum == maximum)
        is_converted = self.get_conversions(drift)[0] != 1
        names = layout.feature_names_by_column[columns[is_constant | is_converted]]
        return replace(drift, actions={name: drift.actions[name] for name in names.tolist()})

    def get_conversions(self, drift: ColumnCorrection) -> FloatArray:
        """Return the factors and offsets that convert the measurements to the sources' units."""
        conversions = np.repeat([[1.0], [0.0]], len(drift.excluded), axis=1)
        for column, (_, conversion) in drift.conversions.items():
            conversions[:, column] = conversion
        return conversions[:, self.measurement_columns]
