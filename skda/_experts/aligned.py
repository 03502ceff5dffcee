"""Experts that apply the pooled one to rows from which a domain's shift was removed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from skda._data.sources import Sources
from skda._experts.base import SOURCE_PRIOR, Expert, ScoredBatch
from skda._numerics.alignment import Moments, Shift, fit_alignment
from skda._numerics.class_prior import fit_sinkhorn_weights
from skda._numerics.components import compute_principal_axes
from skda._numerics.softmax import average_scores, compute_clipped_log, softmax
from skda._utils.typing import ExpertScores, FloatArray


class AlignedState(NamedTuple):
    """A domain's shift, and the log class weights that match its class proportions."""

    shift: Shift
    log_weights: FloatArray


class AlignedClassifier(Expert):
    """The expert `aligned`: the user's estimators on corrected rows, without a second fit."""

    def __init__(self, pooled: Expert) -> None:
        self.pooled, self.columns = pooled, pooled.columns

    def fit(self, sources: Sources, rng: np.random.Generator) -> Self:
        movable = sources.columns.plain[sources.columns.variable] & ~sources.columns.discrete
        self.alignment = fit_alignment(sources.X, sources.y, sources.domain, movable)[0]
        self.movable, self.prior = movable, sources.proportions
        return self

    def infer_states(
        self, batches: Sequence[ScoredBatch], max_iter: int | None
    ) -> list[tuple[AlignedState, ExpertScores]]:
        results = []
        for batch in batches:
            proportions = batch.prior.initial_proportions
            shift = self.alignment.infer_shift(Moments.from_rows(batch.X), proportions)
            likelihood = self._compute_likelihood(batch, shift)
            state = AlignedState(shift, fit_sinkhorn_weights(likelihood, proportions))
            results.append((state, self._name_scores(likelihood + state.log_weights)))
        return results

    def predict(self, batch: ScoredBatch, state: AlignedState) -> ExpertScores:
        return self._name_scores(self._compute_likelihood(batch, state.shift) + state.log_weights)

    def _compute_likelihood(self, batch: ScoredBatch, shift: Shift) -> FloatArray:
        X = np.where(self.movable, shift.align_rows(batch.X), batch.X)
        return average_scores(self.pooled.predict(replace(batch, X=X), None)) - np.log(self.prior)

    def _name_scores(self, scores: FloatArray) -> ExpertScores:
        return {"aligned": compute_clipped_log(softmax(scores), self.prior)}


@dataclass(frozen=True)
class TransferOptions:
    """The test that tells an instrument's offset from a change of the population."""

    max_axes: int = 20
    half_weight_distance: float = 2.0
    """The median squared shift per principal axis, in variances, that is removed by half."""
    min_weight: float = 0.02


OPTIONS = TransferOptions()


class TransferState(NamedTuple):
    """A domain's offset in the columns' own units, and the weight of the rows without it."""

    offset: FloatArray
    weight: float


class CalibrationTransfer(Expert):
    """The pooled regressors on a new instrument, given a single source.

    Another population moves the rows along the few directions in which the source's rows vary.
    Another instrument moves them along nearly all principal axes, and such an offset is removed.
    """

    assumptions = {"whole": (SOURCE_PRIOR,)}

    def __init__(self, pooled: Expert) -> None:
        self.pooled, self.columns = pooled, pooled.columns

    def fit(self, sources: Sources, rng: np.random.Generator) -> Self:
        columns, encoder = sources.columns, sources.encoder
        encoded = columns.variable.searchsorted(encoder.numeric)
        is_used = np.isin(encoded, np.arange(len(columns.variable))[self.columns])
        indices = np.flatnonzero(
            columns.plain[encoder.numeric] & ~columns.discrete[encoded] & is_used
        )
        self.movable, self.scaling = encoded[indices], encoder.scaling.take(indices)
        values = self.scaling.inverse_transform(sources.X[:, self.movable])
        self.mean, deviation = values.mean(axis=0), values.std(axis=0) + 1e-12
        standard = (values - self.mean) / deviation
        axes = compute_principal_axes(standard, min(OPTIONS.max_axes, len(values) // 3 + 1))
        self.whitener = axes / deviation[:, None] / ((standard @ axes).std(axis=0) + 1e-6)
        return self

    def infer_state(self, batch: ScoredBatch) -> TransferState:
        values = self._get_values(batch)
        offset = values.mean(axis=0) - self.mean
        # One row's own deviation, or a small batch's, is no offset.
        excess = max(np.median((offset @ self.whitener) ** 2) - 4 / len(values), 0)
        weight = 1 - 1 / (1 + (excess / OPTIONS.half_weight_distance) ** 2)
        return TransferState(offset, weight * (weight >= OPTIONS.min_weight and len(values) >= 5))

    def predict(self, batch: ScoredBatch, state: TransferState) -> ExpertScores:
        scores = batch.pooled
        if state.weight:
            X = batch.X.copy()
            X[:, self.movable] = self.scaling.transform(self._get_values(batch) - state.offset)
            centred = self.pooled.predict(replace(batch, X=X), None)
            scores = {k: v + state.weight * (centred[k] - v) for k, v in scores.items()}
        return {f"transfer_{name}": values for name, values in scores.items()}

    def _get_values(self, batch: ScoredBatch) -> FloatArray:
        """Return the values as they came, since a large offset puts them out of range."""
        original, corrected = batch.original.X[:, self.movable], batch.X[:, self.movable]
        return self.scaling.inverse_transform(np.where(np.isnan(original), corrected, original))
