"""Features, label and domain as variables of one kind, and their features within strata."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from skda._dag.graph.options import OPTIONS
from skda._data.sources import Sources
from skda._numerics.groups import compute_group_means
from skda._numerics.nan_statistics import fill_nan_with_zero
from skda._utils.typing import BoolArray, FloatArray, IntArray

LABEL, DOMAIN = -2, -1
"""A feature's variable is its index, and these two come after the features."""


@dataclass(frozen=True)
class Variables:
    """One value per variable and row."""

    values: FloatArray
    """Of shape (n_features + 2, n_rows): numbers, which may be NaN, or codes of categories."""
    categorical: BoolArray

    @classmethod
    def from_sources(cls, sources: Sources) -> tuple[Self, list[str]]:
        """Return the variables and the features' names, in an order that the table's cannot affect.

        The order breaks every tie in the search. It starts with the features whose class means
        differ most, and ties are broken by their values, and then by their names.
        """
        columns = sources.columns
        X = columns.pack(sources.X) if len(columns.feature) > len(columns.names) else sources.X
        counts = sources.counts.sum(axis=0)
        filled = fill_nan_with_zero(X) if np.isnan(X.sum()) else X
        means = compute_group_means(filled, sources.strata, sources.n_classes)
        between = (counts @ (means - counts @ means / len(X)) ** 2).round(6)
        is_tied = pd.Index(between).duplicated(keep=False)

        def get_sort_key(i: int) -> tuple[float, bytes, str]:
            # Adding 0.0 turns -0 into 0.
            content = (filled[:, i].round(6) + 0.0).tobytes() if is_tied[i] else b""
            return -between[i], content, columns.names[i]

        order = sorted(range(len(between)), key=get_sort_key)
        values = np.empty((len(order) + 2, len(X)))
        values[:LABEL] = X.take(order, axis=1).T
        values[LABEL], values[DOMAIN] = sources.strata, sources.domain
        categorical = np.append(np.bincount(columns.feature)[order] > 1, [True, True])
        return cls(values, categorical), [columns.names[i] for i in order]

    def append_features(self, numbers: FloatArray) -> Self:
        """Return these variables, with further numeric features after the last."""
        values = np.insert(self.values, self.n_features, numbers, axis=0)
        categorical = np.insert(self.categorical, self.n_features, [False] * len(numbers))
        return type(self)(values, categorical)

    @property
    def n_features(self) -> int:
        return len(self.values) - 2

    def get_codes(self, variable: int) -> IntArray:
        return self.values[variable].astype(int)


class Strata:
    """The rows, split by the label, the domain, both or neither, and arranged in blocks.

    Each large stratum is a block, and the small ones share a block. Blocks are padded with zeros
    to one length, so that one matrix product serves them all.
    """

    def __init__(self, variables: Variables, given: frozenset[int]) -> None:
        self._variables = variables
        n_rows = variables.values.shape[1]
        key = np.zeros(n_rows, dtype=int)
        for variable in sorted(given):
            key = key * (variables.get_codes(variable).max() + 1) + variables.get_codes(variable)
        _, stratum, sizes = np.unique(key, return_inverse=True, return_counts=True)
        self._order = np.argsort(stratum, kind="stable")
        self._stratum = stratum[self._order]
        self._sizes, self._starts = sizes, np.cumsum(sizes) - sizes
        self._offset = 4.0 * self._stratum
        self._first_rank = self._starts[self._stratum].astype(np.float32)
        self._angle_per_rank = (np.pi / sizes[self._stratum]).astype(np.float32)

        large = sizes >= (OPTIONS.min_cell_rows if LABEL in given else OPTIONS.min_domain_rows)
        block = _split_large_blocks(np.where(large[self._stratum], self._stratum, -1))
        self._block_indices = get_block_indices(block)
        self.mask = (self._block_indices < n_rows).astype(np.float32)
        self.dof = np.bincount(block, 1 - 1 / sizes[self._stratum]).astype(float)
        self.flat_indices = np.empty(n_rows, dtype=int)
        """Each row's index in the flattened blocks."""
        rows = self._order[self._block_indices[self.mask > 0]]
        self.flat_indices[rows] = np.flatnonzero(self.mask)

    def compute_features(self, variable: int, n_cosines: int) -> FloatArray:
        """Return features that are centred in each stratum, of shape (n_blocks, width, n_rows).

        Categories have indicators, and numbers their `compute_cosines`.
        """
        if not self._variables.categorical[variable]:
            return self.compute_cosines([variable], n_cosines)[:, 0]
        codes = self._variables.get_codes(variable).take(self._order) % OPTIONS.max_categories
        indicators = np.flatnonzero(np.bincount(codes))[:, None] == codes
        return self._centre_features(indicators.astype(np.float32))

    def compute_cosines(self, numbers: Sequence[int], n_cosines: int) -> FloatArray:
        """Return numeric variables' features, of shape (n_blocks, n_numbers, n_cosines, n_rows).

        They are cosines of the rank in the stratum, in which a missing value counts as the highest.
        Low frequencies have the largest weights, as most dependence is smooth.
        """
        values = self._variables.values.take(numbers, axis=0).take(self._order, axis=1)
        rank = _compute_midranks(self._offset + np.fmin(np.arctan(values), 2))
        angle = (rank - self._first_rank) * self._angle_per_rank
        frequency = np.arange(1, n_cosines + 1, dtype=np.float32)[:, None]
        raw = np.cos(frequency * angle[:, None])
        raw *= frequency**-0.5
        blocks = self._centre_features(raw.reshape(-1, raw.shape[2]))
        return blocks.reshape(len(blocks), len(numbers), n_cosines, -1)

    def compute_moments(self, numbers: Sequence[int]) -> FloatArray:
        """Like `compute_cosines`, but without sorting: the clipped value and its square."""
        values = self._variables.values.take(numbers, axis=0).astype(np.float32)
        clipped = np.fmin(np.maximum(values.take(self._order, axis=1), -2), 2)
        raw = np.stack([clipped, clipped**2 / 2], axis=1)
        blocks = self._centre_features(raw.reshape(-1, raw.shape[2]))
        return blocks.reshape(len(blocks), len(numbers), 2, -1)

    def _centre_features(self, raw: FloatArray) -> FloatArray:
        """Centre the sorted rows' features in each stratum, and arrange them in blocks."""
        means = np.add.reduceat(raw, self._starts, axis=1) / self._sizes.astype(np.float32)
        raw -= means.repeat(self._sizes, axis=1)
        return arrange_blocks(raw, self._block_indices)


def get_block_indices(block: IntArray) -> IntArray:
    """Return the row indices of each block, padded to one length with ``len(block)``."""
    lengths = np.bincount(block)
    block_indices = np.full((len(lengths), lengths.max()), len(block))
    block_indices[np.arange(lengths.max()) < lengths[:, None]] = np.argsort(block, kind="stable")
    return block_indices


def arrange_blocks(features: FloatArray, block_indices: IntArray) -> FloatArray:
    """Return (width, n_rows) features as zero-padded blocks, given `get_block_indices`."""
    padded = np.zeros((len(features), features.shape[1] + 1), dtype=features.dtype)
    padded[:, :-1] = features
    return padded.take(block_indices, axis=1, mode="clip").swapaxes(0, 1)


def _compute_midranks(values: FloatArray) -> FloatArray:
    """Return each row's ranks from 0.5, with their mean for ties. SciPy's `rankdata` is slower."""
    n_columns = values.shape[1]
    starts = np.arange(0, values.size, n_columns)[:, None]
    order = (values.argsort() + starts).ravel()
    ordered = values.take(order)
    is_bound = np.concatenate([[True], ordered[1:] != ordered[:-1], [True]])
    is_bound[::n_columns] = True
    (bounds,) = is_bound.nonzero()
    ranks = np.empty(values.size)
    ranks[order] = (0.5 * (bounds[:-1] + bounds[1:])).repeat(bounds[1:] - bounds[:-1])
    return (ranks.reshape(values.shape) - starts).astype(np.float32)


def _split_large_blocks(block: IntArray) -> IntArray:
    """Number the blocks from 0, and split any of over twice the mean length into equal pieces."""
    _, block, lengths = np.unique(block, return_inverse=True, return_counts=True)
    pieces = np.ceil(lengths / (2 * lengths.mean())).astype(int)
    position = np.argsort(np.argsort(block, kind="stable")) - (np.cumsum(lengths) - lengths)[block]
    return (np.cumsum(pieces) - pieces)[block] + position * pieces[block] // lengths[block]
