"""Vectorisation over many small batches, as one padded array with a leading axis for the batch.

Inference on a batch is hundreds of calls on small arrays, whose time is mostly call overhead. A
padded array pays that once. No batch affects another's result.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skda._utils.typing import ExpertScores, FloatArray

MAX_PADDED_CELLS = 16_000
"""The most rows times classes in a padded array. Larger ones exceed the processor's cache."""


class RaggedLayout:
    """The sizes of some batches, whose rows are consecutive in a *flat* array."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self.sizes = np.array(sizes)
        self.present = np.arange(max(sizes)) < self.sizes[:, None]
        ends = self.sizes.cumsum().tolist()
        self.rows = [slice(end - size, end) for end, size in zip(ends, sizes, strict=True)]

    def pad(self, flat: FloatArray, fill: float = np.nan) -> FloatArray:
        """Return an array of shape (n_batches, largest size, n_columns)."""
        padded = np.full((*self.present.shape, flat.shape[1]), fill, dtype=float)
        padded[self.present] = flat
        return padded

    def repeat(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return each batch's values once for each of its rows."""
        return np.repeat(values, self.sizes, axis=0)

    def compute_means(self, flat: FloatArray) -> FloatArray:
        """Return each batch's mean row."""
        sums = np.add.reduceat(flat, [rows.start for rows in self.rows])
        return (sums.T / self.sizes).T

    def split_scores(self, scores: ExpertScores) -> list[ExpertScores]:
        """Return each batch's part of some flat scores."""
        return [{name: values[rows] for name, values in scores.items()} for rows in self.rows]


def concatenate_batches(arrays: Sequence[FloatArray]) -> tuple[RaggedLayout, FloatArray]:
    """Return the layout of some batches, and their flat rows."""
    return RaggedLayout([len(array) for array in arrays]), np.concatenate(arrays)


def map_by_size[T, R](
    function: Callable[[list[T]], Sequence[R]], items: Sequence[T], sizes: Sequence[int]
) -> list[R]:
    """Return a result per item, from calls of `function` on lists of items of similar `sizes`."""
    results: list[Any] = [None] * len(items)
    pending = sorted(range(len(items)), key=sizes.__getitem__, reverse=True)
    while pending:
        count = max(MAX_PADDED_CELLS // sizes[pending[0]], 1)
        indices, pending = pending[:count], pending[count:]
        for index, result in zip(indices, function([items[i] for i in indices]), strict=True):
            results[index] = result
    return results
