"""Gradient boosting on all rows of a large table, with native splits on many categories."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skda._data.batch import Batch
from skda._data.sources import Sources
from skda._numerics.trees import TreeEnsemble, fit_full_boosting, select_tree_inputs
from skda._utils.blocks import split_row_blocks
from skda._utils.typing import FloatArray, IntArray


@dataclass(frozen=True)
class FullBoosting:
    """Trees on some encoded columns, and on the identity of each target-encoded category.

    They do not read the target encoding itself. Its cross-fitted values reveal a row's fold, and
    deep trees recover the labels from that. A category is identified by its final score.
    """

    trees: TreeEnsemble
    columns: IntArray
    variables: IntArray
    """The packed variable of each target-encoded feature's first score."""
    levels: list[FloatArray]
    """The sorted final scores of each such feature's categories."""

    @classmethod
    def fit(cls, sources: Sources, columns: IntArray, n_outputs: int, seed: int) -> Self:
        """`columns` are the encoded columns to use. Any target-encoded ones are replaced."""
        layout, variables, levels = sources.columns, np.arange(0), []
        if sources.category_scores is not None:
            variables = sources.encoder.find_target_encoded_variables()
            is_used = np.isin(layout.origin[variables], layout.feature[columns])
            columns = columns[~np.isin(layout.feature[columns], layout.origin[variables])]
            scores = np.where(is_used, sources.category_scores, np.nan)
            levels = [np.unique(values[~np.isnan(values)]) for values in scores.T]
        n_inputs, batch = len(columns) + len(levels), sources.to_batch()
        model = cls(TreeEnsemble("", np.arange(n_inputs)), columns, variables, levels)
        rows = np.empty((len(sources.y), n_inputs), dtype=np.float32)
        for block in split_row_blocks(len(rows), len(layout.variable)):
            chunk = batch.take(block)
            rows[block] = model.make_inputs(chunk.X, chunk)
        trees = fit_full_boosting(rows, sources.y, n_outputs, len(levels), seed)
        return cls(trees, columns, variables, levels)

    def predict(self, X: FloatArray, original: Batch) -> FloatArray:
        """Return the expected targets, given the corrected rows and the batch that they are of."""
        return self.trees.predict(self.make_inputs(X, original))

    def make_inputs(self, X: FloatArray, original: Batch) -> FloatArray:
        """Return what the trees read: the numeric columns, and then the category codes."""
        inputs, scores = [select_tree_inputs(X, self.columns)], original.category_scores
        scores = original.packed[:, self.variables] if scores is None else scores
        for levels, values in zip(self.levels, scores.T, strict=False):
            indices = levels.searchsorted(values - 1e-9)
            is_known = np.abs(np.append(levels, np.inf)[indices] - values) < 1e-9
            inputs.append(np.where(is_known, indices, np.nan)[:, None])
        return np.hstack(inputs, dtype=np.float32)
