"""Supervised encoding of free text."""

import re
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from skda._data.encoding.cells import MISSING_STRING, NumericColumn, StringColumn, read_cells
from skda._data.encoding.labels import Labels
from skda._data.encoding.options import OPTIONS
from skda._data.encoding.privacy import select_tokens
from skda._data.encoding.ridge import SparseRidge, add_intercept, solve_adaptive_ridge, solve_ridge
from skda._utils.typing import FloatArray

UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
"""Thai, Japanese and Chinese put no spaces between words, so each character counts as one."""
TOKEN = rf"[{UNSPACED}]|[^\W{UNSPACED}]+|[^\w\s.,]"
SPACED = re.compile(rf"[{UNSPACED}]|[^\s{UNSPACED};|,]+")


def is_free_text(cells: StringColumn) -> bool:
    """Return whether a column's values have several tokens and seldom recur."""
    strings = cells.strings[1:]
    n_rows = np.count_nonzero(cells.codes)
    if not cells.is_text or len(strings) <= max(
        OPTIONS.max_categories, n_rows / OPTIONS.max_rows_per_text
    ):
        return False
    sample = strings[:: 1 + len(strings) // 1000]
    return sum(len(SPACED.findall(text)) for text in sample) > OPTIONS.min_tokens_per_text * len(
        sample
    )


class TextEncoder(NamedTuple):
    """A regression of the labels on hashed token indicators."""

    model: SparseRidge

    @classmethod
    def fit(cls, cells: StringColumn, labels: Labels) -> tuple[Self, FloatArray]:
        """Return the encoder, which ignores rare tokens, and the out-of-fold scores."""
        matrix = _hash_tokens(cells.strings)[cells.codes]
        matrix.data *= select_tokens(matrix, labels)[matrix.indices]
        matrix.eliminate_zeros()
        model, scores = SparseRidge.fit(
            add_intercept(matrix), labels, solve_ridge, solve_adaptive_ridge
        )
        return cls(model), _mask_missing(scores, cells)

    def transform(self, column: pd.Series, name: str) -> FloatArray:
        """Return the scores of a column."""
        cells = read_cells(column, name)
        if isinstance(cells, NumericColumn):
            if not np.isnan(cells.values).all():
                raise ValueError(
                    f"Column {name!r} held text in fit, and now holds {cells.kind}s. Pass its text."
                )
            cells = StringColumn([MISSING_STRING], np.zeros(len(column), dtype=int), True)
        scores = self.model.predict(add_intercept(_hash_tokens(cells.strings)))
        return _mask_missing(scores[cells.codes], cells)

    def inverse_transform(self, scores: FloatArray) -> np.ndarray:
        """Return missing values, since the scores are not invertible."""
        return np.full(len(scores), None)


def _hash_tokens(texts: list[str]) -> Any:
    from sklearn.feature_extraction.text import HashingVectorizer

    hasher = HashingVectorizer(
        token_pattern=TOKEN, n_features=2**20, binary=True, norm=None, alternate_sign=False
    )
    return sparse.csr_array(hasher.transform(texts))


def _mask_missing(scores: FloatArray, cells: StringColumn) -> FloatArray:
    scores[np.array([string == MISSING_STRING for string in cells.strings])[cells.codes]] = np.nan
    return scores
