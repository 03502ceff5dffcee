"""Detection and correction of columns that have drifted from the sources."""

from skda._drift.columns import ColumnDriftDetector
from skda._drift.correction import ColumnCorrection, ShiftWarning

__all__ = ["ColumnCorrection", "ColumnDriftDetector", "ShiftWarning"]
