"""The bounded sets of rows that a stream keeps."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from skda._data.batch import Batch
from skda._utils.typing import BoolArray, FloatArray, IntArray, Table


@dataclass(frozen=True)
class Reservoir:
    """A random sample of a stream's rows, drawn without replacement by Gumbel priorities."""

    batch: Batch
    positions: IntArray
    """Each row's index in the stream."""
    priorities: FloatArray

    @classmethod
    def from_chunk(cls, chunk: Batch, start: int, capacity: int) -> Self:
        """Sample up to `capacity` rows of a chunk whose first row has the position `start`.

        A row's weight falls by a factor of e with every ``2 * capacity`` later rows, so that the
        sample also follows changes that are not detected, such as one of the class prior. The rows
        of one chunk have equal weights, since a large chunk may be sorted.
        """
        positions = start + np.arange(len(chunk.packed))
        noise = np.random.default_rng(start).gumbel(size=len(positions))
        return cls(chunk, positions, noise + positions[-1] / (2 * capacity)).truncate(capacity)

    def merge(self, other: Self, capacity: int) -> Self:
        """Return a sample of up to `capacity` rows of both reservoirs' streams."""
        return type(self)(
            append_rows(self.batch, other.batch),
            np.concatenate([self.positions, other.positions]),
            np.concatenate([self.priorities, other.priorities]),
        ).truncate(capacity)

    def truncate(self, capacity: int) -> Self:
        """Return a copy of the `capacity` rows of the highest priority, in their order."""
        return self.select_rows(np.sort(np.argsort(-self.priorities)[:capacity]))

    def select_rows(self, rows: IntArray | BoolArray) -> Self:
        """Return the rows that indices or a mask select."""
        return type(self)(self.batch.take(rows), self.positions[rows], self.priorities[rows])


def append_rows(earlier: Batch | None, later: Batch) -> Batch:
    """Return the rows of both batches, with their labels and the source of `later`."""
    if earlier is None:
        return later
    earlier = replace(earlier, table=_convert_table(earlier.table, later.table))
    y = None if later.y is None or earlier.y is None else np.concatenate([earlier.y, later.y])
    return replace(Batch.concatenate([earlier, later]), y=y, source=later.source)


def take_last_rows(batch: Batch, n_rows: int) -> Batch:
    """Return a copy of up to `n_rows` rows from the end of `batch`."""
    return batch.take(np.arange(max(len(batch.packed) - n_rows, 0), len(batch.packed)))


def hash_rows(packed: FloatArray) -> NDArray[np.uint64]:
    """Return a hash of each row, in single precision so that rounding errors do not change it."""
    values = np.where(np.isnan(packed), np.inf, packed.clip(-1e30, 1e30))
    return values.astype(np.float32, order="C").view(np.uint32) @ _draw_multipliers(len(values.T))


@lru_cache(4)
def _draw_multipliers(count: int) -> NDArray[np.uint64]:
    return 2 * np.random.default_rng(0).integers(2**63, size=count, dtype=np.uint64) + 1


def _convert_table(table: Table, template: Table) -> Table:
    """Return `table` in the container type of `template`, since chunks may differ in theirs."""
    if table is None or type(table) is type(template):
        return table
    values = table.toarray() if sparse.issparse(table) else np.asarray(table)
    if isinstance(template, pd.DataFrame):
        return pd.DataFrame(values, columns=template.columns)
    return type(template)(values) if sparse.issparse(template) else values
