"""Interventional Shapley values by antithetic permutation sampling.

A path starts at a background row and takes the explained row's values one feature at a time, in a
random order. Each feature is credited with the change of output at its step, so the credits of a
path sum to the difference between its two rows exactly. Every order is also run in reverse, which
makes the estimate exact for a model with interactions of at most two features.
"""

from collections.abc import Callable

import numpy as np

from skda._utils.typing import FloatArray, IntArray

MAX_CHUNK_CELLS = 2**21


def compute_shapley_values(
    predict: Callable[[IntArray], FloatArray],
    value_codes: IntArray,
    outputs: FloatArray,
    row_count: int,
    starts: IntArray,
    rng: np.random.Generator,
) -> FloatArray:
    """Return values of shape (row_count, n_features, n_outputs).

    The first `row_count` rows of `value_codes` and `outputs` are explained, and each index in
    `starts` begins a pair of paths. A step between equal codes is not evaluated.
    `predict` takes, for each hybrid row and feature, the index of the row that supplies the value.
    """
    feature_count = value_codes.shape[1]
    orders = rng.permuted(np.tile(np.arange(feature_count), (len(starts), 1)), axis=1)
    starts, orders = np.r_[starts, starts], np.r_[orders, orders[:, ::-1]]
    ranks = orders.argsort(axis=1)

    values = np.zeros((row_count, feature_count, outputs.shape[1]))
    chunk_size = max(MAX_CHUNK_CELLS // feature_count, 1)
    block_size = max(2 * chunk_size // orders.size, 1)
    for block_start in range(0, row_count, block_size):
        block = np.arange(block_start, min(block_start + block_size, row_count))
        is_step = value_codes[block][:, orders] != value_codes[starts[:, None], orders]
        block_index, path, rank = np.nonzero(is_step)
        row = block[block_index]
        is_first = np.diff(block_index * len(starts) + path, prepend=-1) != 0
        after = outputs[row]
        # The last step of a path arrives at the explained row, whose output is known.
        pending = np.flatnonzero(~np.roll(is_first, -1))
        for chunk_start in range(0, len(pending), chunk_size):
            steps = pending[chunk_start : chunk_start + chunk_size]
            is_replaced = ranks[path[steps]] <= rank[steps, None]
            after[steps] = predict(
                np.where(is_replaced, row[steps, None], starts[path[steps], None])
            )
        before = np.where(is_first[:, None], outputs[starts[path]], np.roll(after, 1, axis=0))
        np.add.at(values, (row, orders[path, rank]), after - before)
    return values / len(starts)
