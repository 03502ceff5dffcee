"""Finding the few columns that matter in a table that is mostly noise."""

from dataclasses import dataclass
from itertools import chain

import numpy as np
from scipy.special import ndtri

from skda._data.sources import Sources
from skda._numerics.groups import compute_group_means
from skda._numerics.relevance import FALSE_POSITIVE_COUNT, find_informative_columns
from skda._utils.typing import BoolArray, IntArray


@dataclass(frozen=True)
class ScreeningOptions:
    """When a table is reduced, and how it is tested."""

    min_columns: int = 100
    max_relevant_fraction: float = 0.1
    """Where more columns pass the test, many that fail it carry a little evidence too."""
    n_tested_sources: int = 5
    """The largest are tested one by one. More would admit more columns by chance."""


OPTIONS = ScreeningOptions()


def screen_columns(sources: Sources) -> IntArray | slice:
    """Return the columns that vary with the label, and those that are correlated with them.

    The label is tested within single sources too, since its effect on a column may reverse with the
    domain and cancel overall.
    """
    if sources.X.shape[1] < OPTIONS.min_columns:
        return slice(None)
    largest = np.argsort(-sources.counts.sum(axis=1), kind="stable")[: OPTIONS.n_tested_sources]
    parts = chain([sources], (sources.take(sources.domain == source) for source in largest))
    relevant = np.any([find_informative_columns(part.X, part.y) for part in parts], axis=0)
    if 0 < relevant.mean() <= OPTIONS.max_relevant_fraction:
        relevant |= _find_correlated_columns(sources, relevant)
    return (
        np.flatnonzero(relevant)
        if 0 < relevant.mean() <= OPTIONS.max_relevant_fraction
        else slice(None)
    )


def _find_correlated_columns(sources: Sources, known: BoolArray) -> BoolArray:
    """Return the mask of the columns whose noise correlates with a known one's, in any class."""
    noise = (
        sources.X - compute_group_means(sources.X, sources.cell, sources.counts.size)[sources.cell]
    )
    threshold = -ndtri(FALSE_POSITIVE_COUNT / (2 * known.size * known.sum() * sources.n_classes))
    is_correlated = np.zeros_like(known)
    for label in range(sources.n_classes):
        rows = noise[sources.strata == label]
        rows /= np.linalg.norm(rows, axis=0) + 1e-9
        is_correlated |= (
            np.abs(rows[:, known].T @ rows).max(axis=0) * np.sqrt(len(rows)) > threshold
        )
    return is_correlated
