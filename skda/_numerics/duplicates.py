"""Repeated rows: telling copies from rows that are equal by chance."""

import numpy as np
import pandas as pd

from skda._numerics.sampling import compute_row_keys
from skda._utils.typing import FloatArray, IntArray

MAX_TESTED_COLUMNS = 50


def find_copy_groups(X: FloatArray) -> IntArray:
    """Return for each row the index of the first row of which it is a copy, or its own index.

    Equal rows are copies if the columns' value frequencies make such a match improbable. In a table
    of few discrete columns they are not, since new rows will repeat them too.
    """
    codes, indices = pd.factorize(compute_row_keys(X))[0], np.arange(len(X))
    first = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
    if len(first) == len(X):
        return indices
    log_probability = np.zeros(len(first))
    for column in X[first, :MAX_TESTED_COLUMNS].T:
        values = pd.factorize(column, use_na_sentinel=False)[0]
        log_probability += np.log(np.bincount(values)[values] / len(first))
    is_improbable = log_probability + np.log(len(X)) < np.log(1e-4)
    return np.where(is_improbable[codes], first[codes], indices)
