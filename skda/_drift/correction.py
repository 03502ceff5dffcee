"""Per-column corrections of one domain's rows, and their warnings."""

import sys
import warnings
from dataclasses import dataclass

import numpy as np

from skda._data.columns import Columns
from skda._data.encoding.scaling import Scaling
from skda._drift.options import OPTIONS
from skda._drift.units import Conversion
from skda._utils.typing import BoolArray, FloatArray, IntArray


class ShiftWarning(UserWarning):
    """Some columns of a batch are unlike the sources', and were converted or left out."""


@dataclass(frozen=True)
class ColumnCorrection:
    """A row-wise map of encoded rows."""

    conversions: dict[int, tuple[Scaling, Conversion]]
    """By encoded column."""
    excluded: BoolArray
    bounds: FloatArray
    """Shape (2, n_columns). A value outside them is treated as missing."""
    sentinels: FloatArray
    """Each column's sentinel value, before any conversion, or NaN."""
    actions: dict[str, str]
    """What was found and done, by feature."""
    clip_range: FloatArray | None = None
    """Shape (2, n_columns), if the columns share a unit. The values that are kept are clipped."""
    unit_probability: float = 0.0
    """The probability that the conversions which no other column confirmed are right."""

    def apply(self, X: FloatArray) -> FloatArray:
        """Return the rows in the sources' units, with NaN for each discarded value."""
        X = np.where(self.sentinels == X, np.nan, X)
        for column, (scaling, conversion) in self.conversions.items():
            X[:, column] = scaling.transform(conversion(scaling.inverse_transform(X[:, column])))
        X[(self.bounds[0] > X) | (self.bounds[1] < X) | self.excluded] = np.nan
        return X if self.clip_range is None else X.clip(*self.clip_range, out=X)

    def warn(self) -> None:
        """Issue a `ShiftWarning` that lists `actions`, if there are any."""
        if self.actions:
            _warn_columns("Some columns of this batch are unlike the sources':", self.actions)

    def warn_discarded(self, X: FloatArray, columns: Columns, rows: IntArray | None = None) -> None:
        """Issue a `ShiftWarning` if `apply(X)` discards a value of a column that is not excluded.

        `rows` are the positions to report for the rows of `X`, by default 0, 1, ….
        """
        is_discarded = np.isnan(self.apply(X)) & ~np.isnan(X) & ~self.excluded
        actions = {}
        for column in np.flatnonzero(is_discarded.any(axis=0)):
            positions = (np.arange(len(X)) if rows is None else rows)[is_discarded[:, column]]
            listed = ", ".join(map(str, positions[: OPTIONS.max_listed]))
            n_unlisted = len(positions) - OPTIONS.max_listed
            actions[columns.names[columns.feature[column]]] = (
                f"row {listed}" if len(positions) == 1 else f"rows {listed}"
            ) + f" and {n_unlisted} more" * (n_unlisted > 0)
        if actions:
            _warn_columns(
                "Out-of-range values were treated as missing (rows count from 0):", actions
            )


def _warn_columns(title: str, actions: dict[str, str]) -> None:
    """Issue a `ShiftWarning` with a line per column, attributed to the nearest user frame."""
    lines = [f"  {name}: {action}." for name, action in actions.items()]
    if (n_unlisted := len(lines) - OPTIONS.max_listed) > 0:
        lines[-n_unlisted:] = [f"  and {n_unlisted} more, which skda.assess lists."]
    frame, level, libraries = sys._getframe(), 1, {"skda", "sklearn", "contextlib"}
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in libraries:
        frame, level = frame.f_back, level + 1
    warnings.warn("\n".join([title, *lines]), ShiftWarning, stacklevel=level)
