"""Cross-validation over domains: the experts' scores on batches of held-out sources."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skda._data.sources import Sources
from skda._drift.imputation import Imputer
from skda._experts.base import ScoredBatch
from skda._numerics.duplicates import find_copy_groups
from skda._numerics.ragged import RaggedLayout
from skda._numerics.sampling import group_rows
from skda._numerics.softmax import PROBABILITY_FLOOR
from skda._stacking.ensemble import KNOWN, POOLED, ExpertEnsemble, ScoresByShiftType
from skda._stacking.gate import GateSample
from skda._stacking.shift_simulation import OPTIONS as SIMULATION
from skda._stacking.shift_simulation import simulate_batches
from skda._utils.serialization import PrePickledList
from skda._utils.threads import limit_threads
from skda._utils.typing import BoolArray, ExpertScores, IntArray

type EnsembleFitter = Callable[[Sources, np.random.Generator], ExpertEnsemble]


@dataclass(frozen=True)
class FoldOptions:
    """The number and the size of the folds."""

    n_folds: int = 3
    max_training_rows: int = 8000
    max_batch_rows: int = 700
    max_batches: float = 16
    """The most held-out sources that one fold predicts."""
    joined_batch_rows: int = 200
    """Sources that are tiny or of one class are joined into batches of this size."""
    max_iter: int = 3
    """The first iterations of an expert's EM bring most of its gain, enough to weight it by."""
    max_training_cells: int = 2**21
    min_training_rows: int = 500

    def limit_cells(self, n_columns: int) -> FoldOptions:
        """Return the options with fewer rows for a wide table. A batch gets a third as many."""
        n_rows = max(self.max_training_cells // n_columns, self.min_training_rows)
        return replace(
            self,
            max_training_rows=min(self.max_training_rows, n_rows),
            max_batch_rows=min(self.max_batch_rows, n_rows // 3),
        )


OPTIONS = FoldOptions()


@dataclass(frozen=True)
class OutOfFoldScores:
    """One batch of held-out rows, and the scores of experts that were fitted without them."""

    shift_type: str
    rows: IntArray
    """Indices into the sources."""
    y: NDArray[Any]
    is_learnable: BoolArray
    """Whether the fold was fitted on the row's class. If not, the row says nothing of an expert."""
    gate_features: dict[str, float]
    scores: ScoresByShiftType
    """Those of every shift type for a whole batch, and else the pooled ones and its own."""


class Fold(NamedTuple):
    """The results of one training set."""

    batches: list[OutOfFoldScores]
    gate_samples: list[GateSample]
    in_domain: Sequence[OutOfFoldScores] = ()
    """The pooled scores on any unseen rows of the training domains."""


class FoldRows(NamedTuple):
    """The masks of one fold's rows."""

    training: BoolArray
    held_out: BoolArray
    in_domain: BoolArray


def drop_shared_rows(sources: Sources) -> tuple[Sources, IntArray]:
    """Keep a record that several sources hold in one of them, and return the rows' copy groups too.

    Repeated records would defeat the models' regularisation. Copies whose labels disagree are
    repeated observations instead, and all are kept. So is one row of each source and class.
    """
    groups = find_copy_groups(sources.packed)
    is_shared = _assign_by_group(sources.domain, groups) != sources.domain
    if not is_shared.any() or np.any(sources.y != sources.y[groups]):
        return sources, groups
    is_shared[np.unique(sources.cell, return_index=True)[1]] = False
    sources = sources.take(~is_shared)
    return sources, find_copy_groups(sources.packed)


def split_domains(
    sources: Sources, copy_groups: IntArray, is_reserved: BoolArray
) -> list[FoldRows]:
    """Return each fold's rows. One source gives no folds, and none trains on `is_reserved` rows.

    A row with copies in several folds is held out in one of those only, and there not trained on.
    """
    fold = sources.domain % OPTIONS.n_folds
    assigned = _assign_by_group(fold, copy_groups)
    folds = []
    for index in range(OPTIONS.n_folds):
        is_other, is_held_out = (
            (fold != index) & (assigned != index),
            (fold == index) & (assigned == index),
        )
        folds.append(FoldRows(is_other & ~is_reserved, is_held_out, is_other & is_reserved))
    # A few rows neither train nor test anything.
    min_rows = max(min(SIMULATION.min_batch_rows, len(fold) // 20), 1)
    return [rows for rows in folds if min(rows.training.sum(), rows.held_out.sum()) >= min_rows]


@limit_threads()
def run_fold(
    fit_ensemble: EnsembleFitter,
    imputer: Imputer,
    sources: Sources,
    masks: FoldRows,
    options: FoldOptions,
    rng: np.random.Generator,
) -> list[Fold]:
    """Fit on the other sources, and predict simulated batches of the held-out ones as new.

    The result holds one fold, or none if the other sources have a single class.
    """
    training, is_held_out = sources.take(masks.training), masks.held_out
    target, y, score_indices = sources.outcome.restrict(training.y)
    if target.n_strata < 2:
        return []
    training = replace(training, y=y, outcome=target).thin(options.max_training_rows, rng)
    ensemble = fit_ensemble(training, rng)
    domains = _sample_held_out_domains(sources, is_held_out, options, rng)
    rows, diagnostics = np.concatenate(domains), ensemble.diagnostics
    held_out = score_source_rows(ensemble, imputer, sources, rows)
    inputs, shift_types = diagnostics.extract_gate_inputs(held_out), diagnostics.shift_type_priors
    slices = RaggedLayout(list(map(len, domains))).rows
    scored, for_gate = simulate_batches(
        slices, inputs.relevant_values, sources.strata[rows], shift_types, rng
    )
    statistics = diagnostics.compute_statistics([inputs.take(b.rows) for b in scored + for_gate])
    batches = [
        replace(held_out.take(batch.rows), statistics=values)
        for batch, values in zip(scored, statistics, strict=False)
    ]
    # A whole batch is scored under every shift type, so that the gate's mixture can be evaluated.
    requested = [shift_types if b.shift_type == "whole" else [b.shift_type] for b in scored]
    probas = [dict.fromkeys(names, 1.0) for names in requested]
    results = ensemble.infer_states(batches, probas, options.max_iter)
    records = [
        make_record(
            b.shift_type, sources, rows[b.rows], score_indices, values.gate_features, scores
        )
        for b, values, (_, scores) in zip(scored, statistics, results, strict=False)
    ]
    gate_samples = [
        GateSample(batch.shift_type, batch.is_small, values.gate_features)
        for batch, values in zip(for_gate, statistics[len(scored) :], strict=True)
    ]
    in_domain = []
    if len(rows := np.flatnonzero(masks.in_domain)):
        scores = {POOLED: score_source_rows(ensemble, imputer, sources, rows).pooled}
        in_domain = [make_record(KNOWN, sources, rows, score_indices, {}, scores)]
    return PrePickledList([Fold(records, gate_samples, in_domain)])


def score_source_rows(
    ensemble: ExpertEnsemble, imputer: Imputer, sources: Sources, rows: IntArray
) -> ScoredBatch:
    """Return some of the sources' rows, imputed and with the pooled scores."""
    original = sources.to_batch().take(rows)
    X = imputer.impute(original.X)
    return ensemble.score_rows(X, original, np.zeros(X.shape[1], bool))


def make_record(
    shift_type: str,
    sources: Sources,
    rows: IntArray,
    score_indices: IntArray,
    gate_features: dict[str, float],
    scores: ScoresByShiftType,
) -> OutOfFoldScores:
    """Store scores as float32. A class outside `score_indices` gets log(PROBABILITY_FLOOR)."""
    targets = sources.outcome.make_targets(sources.y[rows])
    is_learnable = np.delete(targets, score_indices, axis=1).sum(axis=1) == 0
    padded: ExpertScores = {}
    for name, values in {k: v for group in scores.values() for k, v in group.items()}.items():
        padded[name] = np.full(targets.shape, np.log(PROBABILITY_FLOOR), dtype=np.float32)
        padded[name][:, score_indices] = values
    scores = {key: {name: padded[name] for name in group} for key, group in scores.items()}
    return OutOfFoldScores(shift_type, rows, sources.y[rows], is_learnable, gate_features, scores)


def _assign_by_group(values: IntArray, copy_groups: IntArray) -> IntArray:
    """Return for each row the value of one arbitrary member of its group, the same for all."""
    order, group_values = np.random.default_rng(0).permutation(len(values)), values.copy()
    group_values[copy_groups[order]] = values[order]
    return group_values[copy_groups]


def _sample_held_out_domains(
    sources: Sources, is_held_out: BoolArray, options: FoldOptions, rng: np.random.Generator
) -> Sequence[IntArray]:
    """Return a sample of each held-out source's rows, with tiny and one-class sources joined."""
    batches, pending, indices = [], np.arange(0), np.flatnonzero(is_held_out)
    for members in filter(len, group_rows(sources.domain[indices])):
        rows = rng.permutation(indices[members])[: options.max_batch_rows]
        if len(rows) >= SIMULATION.min_batch_rows and np.ptp(sources.strata[rows]):
            batches.append(rows)
        else:
            pending = np.r_[pending, rows]
            if len(pending) >= options.joined_batch_rows and np.ptp(sources.strata[pending]):
                batches.append(pending)
                pending = np.arange(0)
        if len(batches) == options.max_batches:
            break
    return [rng.permutation(r)[: options.max_batch_rows] for r in [*batches, pending] if len(r)]
