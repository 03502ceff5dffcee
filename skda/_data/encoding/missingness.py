"""Missingness as a feature."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from skda._data.encoding.labels import Labels
from skda._data.encoding.options import OPTIONS
from skda._data.encoding.quantities import NumericParser
from skda._utils.typing import BoolArray, FloatArray


def find_misleading_sources(is_missing: BoolArray, labels: Labels) -> BoolArray:
    """Return a mask of the sources that lack a column, if their labels differ from the others'.

    Missingness would identify these sources, and so leak their class prior.
    """
    sizes, n_observed = np.bincount(labels.domain), np.bincount(labels.domain, ~is_missing)
    # Fractions are shrunk, so that a small source neither sets the standard nor fails it by chance.
    unmeasured = (n_observed + 1) / (sizes + 2) < OPTIONS.min_source_coverage * np.max(
        n_observed / (sizes + 2)
    )
    if not unmeasured.any():
        return unmeasured
    pooled = replace(labels, domain=np.zeros_like(labels.domain))
    return unmeasured & pooled.is_associated_with(unmeasured[labels.domain])


class PresenceIndicator(NamedTuple):
    """Encoder of a numeric column that had a single `value` or was missing in `fit`."""

    parser: NumericParser
    value: float

    def encode(self, numbers: FloatArray) -> FloatArray:
        """Return a binary column. Zero counts as missing unless it is `value`."""
        return (~np.isnan(numbers) & ((numbers != 0) | (self.value == 0)))[:, None].astype(float)

    def transform(self, column: pd.Series, name: str) -> FloatArray:
        """Return the indicator of a column."""
        return self.encode(self.parser.read(column, name))

    def is_missing(self, indicator: FloatArray) -> BoolArray:
        """Return a mask of the missing rows."""
        return indicator[:, 0] < 0.5

    def inverse_transform(self, indicator: FloatArray) -> FloatArray:
        """Return `value` or NaN for each row."""
        return np.where(self.is_missing(indicator), np.nan, self.value)
