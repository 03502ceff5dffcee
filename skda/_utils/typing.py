"""Names for the array types in signatures."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.floating[Any]]
type IntArray = NDArray[np.integer[Any]]
type BoolArray = NDArray[np.bool_]
type ExpertScores = dict[str, FloatArray]
"""Several models' scores for the same rows, each of shape (n_rows, n_scores), by name."""
type Table = Any
"""Rows as users hold them: an array, a nested list or a DataFrame."""
type Seed = int | np.random.RandomState | None
