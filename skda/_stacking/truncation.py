"""Detection of a batch that was selected by a threshold on a relevant column."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skda._data.sources import Sources
from skda._numerics.ragged import RaggedLayout, concatenate_batches
from skda._numerics.sampling import group_rows
from skda._utils.typing import BoolArray, FloatArray, IntArray

MAX_COLUMNS, MAX_SOURCES = 8, 30


@dataclass(frozen=True)
class TruncationDetector:
    """The lengths of some columns' tails and ranges in the sources. Truncation shortens both."""

    columns: IntArray
    """The most relevant first."""
    mean: FloatArray
    deviation: FloatArray

    @classmethod
    def fit(cls, sources: Sources, relevance: FloatArray) -> Self:
        columns = np.lexsort([-relevance, sources.columns.discrete, relevance == 0])[:MAX_COLUMNS]
        columns = columns[relevance[columns] > 0]
        largest = sorted(group_rows(sources.domain), key=len)[-MAX_SOURCES:]
        domains = concatenate_batches([sources.X[np.ix_(rows, columns)] for rows in largest])
        lengths, min_variance = _compute_log_lengths(*domains), np.array([[0.05], [0.05], [0.02]])
        return cls(columns, lengths.mean(axis=0), np.sqrt(lengths.var(axis=0) + min_variance))

    def compute_score(self, layout: RaggedLayout, X: FloatArray, excluded: BoolArray) -> FloatArray:
        """Return each batch's z-score of its most truncated column.

        `X` holds the `columns`. `excluded` marks those of each batch that were imputed.
        """
        lengths = (_compute_log_lengths(layout, X) - self.mean) / self.deviation
        scores = lengths[:, :2].min(axis=1) + lengths[:, 2]
        return np.arcsinh(np.min(scores * ~excluded, axis=1))


def _compute_log_lengths(layout: RaggedLayout, X: FloatArray) -> FloatArray:
    """Return each column's lower and upper tail relative to its bulk, and its range, per batch."""
    ranks = np.rint(np.array([[0.02], [0.15], [0.85], [0.98]]) * (layout.sizes - 1)).astype(int)
    first, low, high, last = np.sort(layout.pad(X, np.inf), axis=1)[range(len(layout.sizes)), ranks]
    bulk = high - low
    tails = (np.array([low - first, last - high]) + 0.03 * bulk + 0.01) / (bulk + 0.05)
    return np.log(np.stack([*tails, last - first + 0.05], axis=1))
