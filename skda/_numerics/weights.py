"""Row weights within groups of rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from skda._numerics.groups import compute_group_means
from skda._numerics.kernels import compute_mean_embeddings
from skda._utils.typing import FloatArray, IntArray


def normalize_group_weights(weight: FloatArray, codes: IntArray) -> FloatArray:
    """Return the weights, scaled to a mean of one within each group."""
    return weight / compute_group_means(weight, codes, codes.max() + 1)[codes]


def compute_weighted_embeddings(
    features: Callable[[FloatArray], FloatArray], X: FloatArray, codes: IntArray, weight: FloatArray
) -> FloatArray:
    """Return the weighted mean of ``features(X)`` in each group from 0 to ``codes.max()``."""
    relative = normalize_group_weights(weight, codes)

    def weighted(rows: Any) -> FloatArray:
        return relative[rows, None] * features(X[rows])

    indices: Any = np.arange(len(X))
    return compute_mean_embeddings(weighted, indices, codes, codes.max() + 1)
