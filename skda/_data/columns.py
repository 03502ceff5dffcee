"""How encoded columns relate to the user's features.

A *feature* is a column of the user's table. *Packed* rows hold a number or a category's code for
each *variable*. Most features are one variable, and a few are several, such as a number and whether
it is missing. *Encoded* rows have an indicator per category. Rows stay packed until they are
sampled or scored.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from skda._utils.typing import BoolArray, FloatArray, IntArray

NOT_GIVEN: Any = None


@dataclass(frozen=True)
class Columns:
    """How the encoded columns relate to the packed variables, and those to the user's features."""

    names: tuple[str, ...]
    """The name of each feature: `x0`, `x1`, … where the table has none."""
    variable: IntArray
    """For each encoded column, the index of its packed variable. It never decreases."""
    discrete: BoolArray
    """For each encoded column, whether it indicates a category or has two values at most."""
    origin: IntArray = NOT_GIVEN
    """For each packed variable, the index of its feature. By default each feature has one."""
    plain: BoolArray = NOT_GIVEN
    """For each packed variable, whether it is a numeric feature itself, and not made from one."""

    def __post_init__(self) -> None:
        if self.origin is NOT_GIVEN:
            object.__setattr__(self, "origin", np.arange(len(self.names)))
        if self.plain is NOT_GIVEN:
            object.__setattr__(self, "plain", np.bincount(self.variable) == 1)

    @classmethod
    def numeric(cls, n_columns: int) -> Self:
        """Return columns that are each a many-valued feature of their own."""
        names = tuple(f"x{i}" for i in range(n_columns))
        return cls(names, np.arange(n_columns), np.zeros(n_columns, dtype=bool))

    @cached_property
    def feature(self) -> IntArray:
        """For each encoded column, the index of its feature."""
        return self.origin[self.variable]

    @property
    def feature_names_by_column(self) -> np.ndarray:
        """For each encoded column, the name of its feature."""
        return np.array(self.names)[self.feature]

    def get_indices(self, features: Iterable[str]) -> IntArray:
        """Return the indices of some features' encoded columns."""
        requested = set(features)
        return np.flatnonzero(np.array([name in requested for name in self.names])[self.feature])

    def unpack(self, packed: FloatArray) -> FloatArray:
        """Return encoded rows, from rows in which each variable of several columns is a code."""
        if len(self.variable) == len(self.origin):
            return packed
        X, starts = packed.take(self.variable, axis=1), _find_run_starts(self.variable)
        coded = np.flatnonzero(np.diff(starts)[self.variable] > 1)
        X[:, coded] = X[:, coded] == coded - starts[self.variable[coded]]
        return X

    def repack(self, X: FloatArray) -> FloatArray:
        """Undo `unpack`, in a new array. A code is that of the variable's greatest column."""
        starts = _find_run_starts(self.variable)
        packed = X.take(starts[:-1], axis=1)
        for i in np.flatnonzero(np.diff(starts) > 1):
            packed[:, i] = X[:, starts[i] : starts[i + 1]].argmax(axis=1)
        return packed

    def pack(self, X: FloatArray) -> FloatArray:
        """Return one value per feature, which is a code if the feature has several columns.

        The code of several numbers combines the first one's octile and the next two's signs.
        """
        octiles = np.array([-1.15, -0.67, -0.32, 0, 0.32, 0.67, 1.15])  # of the standard normal
        packed, starts = self.repack(X), _find_run_starts(self.origin)
        values = packed.take(starts[:-1], axis=1)
        for i in np.flatnonzero(np.diff(starts) > 1):
            signs = packed[:, starts[i] + 1 : starts[i + 1]][:, :2] > 0
            values[:, i] = octiles.searchsorted(values[:, i]) + signs @ [8, 16][: signs.shape[1]]
        return values


def _find_run_starts(index: IntArray) -> IntArray:
    """Return where each value of a sorted index begins, and where the last one ends."""
    return index.searchsorted(np.arange(index[-1] + 2))
