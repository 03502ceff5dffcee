"""Validation on held-out rows, which weights the experts for further rows of a source."""

from dataclasses import dataclass

import numpy as np

from skda._data.sources import Sources
from skda._drift.imputation import Imputer
from skda._numerics.sampling import group_rows
from skda._stacking.cross_validation import OutOfFoldScores, make_record, score_source_rows
from skda._stacking.ensemble import KNOWN, ExpertEnsemble
from skda._utils.typing import BoolArray, IntArray


@dataclass(frozen=True)
class HoldoutOptions:
    """The size of the holdout."""

    fraction: float = 0.25
    max_rows: int = 3000
    max_sources: int = 30
    refit_rows: int = 40_000
    """Up to this size, the final experts are fitted again with the holdout included."""


OPTIONS = HoldoutOptions()


def split_rows(sources: Sources, copy_groups: IntArray, rng: np.random.Generator) -> BoolArray:
    """Return the mask of the holdout. Copies stay together, and every cell keeps a training row."""
    n_rows = len(sources.y)
    is_held_out = (rng.random(n_rows) < min(OPTIONS.fraction, OPTIONS.max_rows / n_rows))[
        copy_groups
    ]
    has_training_row = np.bincount(sources.cell, ~is_held_out) > 0
    return is_held_out & has_training_row[sources.cell]


def score_holdout(
    ensemble: ExpertEnsemble, imputer: Imputer, sources: Sources, rows: IntArray, merged: IntArray
) -> list[OutOfFoldScores]:
    """Return the scores on the held-out `rows` of the largest sources, each under its own state.

    `merged` has each source's index in the ensemble.
    """
    batch = score_source_rows(ensemble, imputer, sources, rows)
    by_source = sorted(enumerate(group_rows(merged[sources.domain[rows]])), key=lambda p: len(p[1]))
    score_indices, records = np.arange(next(iter(batch.pooled.values())).shape[1]), []
    for source, members in by_source[-OPTIONS.max_sources :]:
        if len(members):
            states = ensemble.get_source_states(source)
            scores = ensemble.predict(batch.take(members), states, [KNOWN])
            records.append(make_record(KNOWN, sources, rows[members], score_indices, {}, scores))
    return records
