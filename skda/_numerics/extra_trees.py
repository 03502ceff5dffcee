"""Extremely randomised trees (Geurts et al. 2006), all grown together level by level.

LightGBM's forests are slower at this depth, and split only between bins. Thresholds that are
uniform over a node's range make the mean of the trees interpolate between the rows.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from skda._utils.typing import FloatArray, IntArray

MAX_DEPTH = 40
"""It ends the search in nodes whose rows are equal and have different labels."""


class ExtraTrees(NamedTuple):
    """The nodes of all trees, the roots first."""

    n_trees: int
    feature: IntArray
    """The column that a node tests. It is negative for a leaf."""
    threshold: FloatArray
    """For a leaf of a regression tree, its value."""
    target: IntArray
    """A leaf's class. Otherwise the child for values up to `threshold`, which the other follows."""

    @classmethod
    def fit(
        cls,
        X: FloatArray,
        y: NDArray[Any],
        n_trees: int,
        rng: np.random.Generator,
        min_split_rows: int = 2,
    ) -> Self:
        """`y` holds class codes or, as floats, a continuous label."""
        X, is_continuous = np.ascontiguousarray(X, dtype=np.float32), y.dtype.kind == "f"
        # Gini impurity is the variance of the class indicators, so one criterion serves both.
        codes, values = (np.zeros(len(y), int), y) if is_continuous else (y, np.ones(len(y)))
        rows, nodes = np.tile(np.arange(len(y)), n_trees), np.repeat(np.arange(n_trees), len(y))
        levels: list[tuple[IntArray, FloatArray, IntArray]] = []
        n_nodes, prior_rows = 0, 1.0 if is_continuous else 1 / (len(y) + 1)
        parents: FloatArray = np.zeros((n_trees, codes.max() + 1))
        while len(parents):
            sums = _sum_cells(nodes, codes[rows], parents.shape, values[rows])
            sizes = np.bincount(nodes, minlength=len(sums))
            is_split = (sizes >= min_split_rows) & (len(levels) < MAX_DEPTH)
            is_split &= is_continuous or np.count_nonzero(sums, axis=1) > 1
            # A child is empty if every candidate column was constant in its parent.
            means = (sums + prior_rows * parents) / (sizes + prior_rows)[:, None]
            target = means.argmax(axis=1).astype(np.int32)
            feature, threshold = np.full_like(target, -1), np.float32(is_continuous * means[:, 0])
            levels.append((feature, threshold, target))
            n_nodes, parents = n_nodes + len(sums), means[is_split].repeat(2, axis=0)
            if is_split.any():
                rows, nodes = rows[is_split[nodes]], (is_split.cumsum() - 1)[nodes[is_split[nodes]]]
                split = _choose_splits(
                    X, rows, nodes, codes[rows], values[rows], sums[is_split], rng
                )
                feature[is_split], threshold[is_split] = split
                target[is_split] = n_nodes + 2 * np.arange(is_split.sum())
                nodes = 2 * nodes + (X[rows, split[0][nodes]] > split[1][nodes])
                order = np.argsort(nodes, kind="stable")
                rows, nodes = rows[order], nodes[order]
        return cls(n_trees, *map(np.concatenate, zip(*levels, strict=True)))

    def map_columns(self, columns: IntArray) -> Self:
        """Return the trees for a wider table, whose `columns` they were fitted on."""
        return self._replace(
            feature=np.where(self.feature < 0, self.feature, columns[self.feature])
        )

    def predict_proba(self, X: FloatArray, n_classes: int) -> FloatArray:
        """Return the fraction of the trees that vote for each class."""
        rows, classes = np.tile(np.arange(len(X)), self.n_trees), self.target[self._find_leaves(X)]
        return _sum_cells(rows, classes, (len(X), n_classes)) / self.n_trees

    def predict(self, X: FloatArray) -> FloatArray:
        """Return the mean of the regression trees, of shape (n_rows, 1)."""
        values = self.threshold[self._find_leaves(X)].reshape(self.n_trees, -1)
        return values.mean(axis=0, dtype=float)[:, None]

    def _find_leaves(self, X: FloatArray) -> IntArray:
        """Return each row's leaf in the first tree, then in the second, and so on."""
        X, leaves = np.ascontiguousarray(X, np.float32), np.arange(self.n_trees).repeat(len(X))
        active = np.flatnonzero(self.feature[leaves] >= 0)
        nodes, offsets = leaves[active], active % max(len(X), 1) * X.shape[1]
        while len(active):
            is_larger = X.take(offsets + self.feature.take(nodes)) > self.threshold.take(nodes)
            leaves[active] = nodes = self.target.take(nodes) + is_larger
            if not (is_inner := self.feature.take(nodes) >= 0).all():
                active, nodes, offsets = active[is_inner], nodes[is_inner], offsets[is_inner]
        return leaves


def _choose_splits(
    X: FloatArray,
    rows: IntArray,
    nodes: IntArray,
    codes: IntArray,
    values: FloatArray,
    sums: FloatArray,
    rng: np.random.Generator,
) -> tuple[IntArray, FloatArray]:
    """Return each node's column and threshold of least variance, among a few random ones.

    `nodes` is sorted, and gives the node of each of `rows`. A row adds its entry of `values` to
    the column `codes` of its node's `sums`.
    """
    n_nodes, n_columns = len(sums), X.shape[1]
    starts, cells = nodes.searchsorted(np.arange(n_nodes)), nodes * sums.shape[1] + codes
    n_candidates = int(np.sqrt(n_columns) * (2 if sums.shape[1] == 1 else 1))
    features = rng.integers(n_columns, size=(n_candidates, n_nodes))
    thresholds, purities = rng.random(features.shape, dtype=np.float32), np.zeros(features.shape)
    offsets, sizes = rows * n_columns, np.bincount(nodes)
    for feature, threshold, purity in zip(features, thresholds, purities, strict=True):
        column = X.take(offsets + feature[nodes])
        low, high = np.minimum.reduceat(column, starts), np.maximum.reduceat(column, starts)
        threshold[:] = low + threshold * (high - low)
        is_right = column > threshold[nodes]
        right = np.bincount(cells, is_right * values, sums.size).reshape(sums.shape)
        right_sizes = np.bincount(nodes, is_right)
        for side, size in (right, right_sizes), (sums - right, sizes - right_sizes):
            purity += np.einsum("nk,nk->n", side, side) / np.maximum(size, 1)
    best = purities.round(6).argmax(axis=0), np.arange(n_nodes)
    return features[best], thresholds[best]


def _sum_cells(
    groups: IntArray, codes: IntArray, shape: tuple[int, ...], values: FloatArray | None = None
) -> FloatArray:
    return np.bincount(groups * shape[1] + codes, values, shape[0] * shape[1]).reshape(shape) * 1.0
