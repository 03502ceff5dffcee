"""Experts that normalise each domain on its own, and so need no variation between the sources.

Both assume that a batch is representative: normalisation takes label shift for a feature shift.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skda._data.encoding.scaling import Scaling
from skda._data.sources import Sources
from skda._experts.base import SOURCE_PRIOR, Expert, ScoredBatch
from skda._numerics.class_prior import fit_dirichlet
from skda._numerics.extra_trees import ExtraTrees
from skda._numerics.groups import compute_group_means
from skda._numerics.normalization import DomainMoments, DomainNormalizer
from skda._numerics.self_training import (
    KERNEL_OPTIONS,
    LINEAR_OPTIONS,
    Discriminant,
    SelfTrainer,
    normalize_lengths,
)
from skda._numerics.softmax import compute_clipped_log, softmax
from skda._utils.typing import ExpertScores, FloatArray, IntArray


@dataclass(frozen=True)
class NormalizedExpertOptions:
    """The settings of the experts on normalised domains."""

    max_rows: int = 4000
    homogeneous_batch_rows: int = 2000
    """A neighbourhood graph in many dimensions needs more rows than the other experts do."""
    min_homogeneous_columns: int = 64
    max_spread_ratio: float = 10.0
    """Columns share a unit if the 95th percentile of their spreads is within this factor of the
    median."""
    z_score_shrinkage: float = 0.01
    error_exponent: float = 6.0
    """A variant's weight is its validation error rate to the power of minus this."""
    min_variant_weight: float = 0.1
    n_trees: int = 50
    min_shift_fraction: float = 0.4
    """Shifts are large if this fraction of the within-class variance lies between sources."""
    min_prior_concentration: float = 100.0
    """The sources share a class prior if it varies no more than in samples of this many rows."""


OPTIONS = NormalizedExpertOptions()


class SelfTrainingExpert(Expert):
    """The expert `self_training`: a linear and a kernel `SelfTrainer`, weighted by validation.

    Homogeneous columns keep their geometry: numbers are read in the user's unit, as rows of unit
    length. Other columns are read as z-scores of their encoded values.
    """

    assumptions = {"whole": (SOURCE_PRIOR,)}
    is_iterative = False

    def __init__(self, columns: IntArray | slice, is_homogeneous: bool) -> None:
        self.columns, self.is_homogeneous = columns, is_homogeneous

    def fit(self, sources: Sources, rng: np.random.Generator) -> Self:
        self.prior, sources = sources.proportions, sources.sample(OPTIONS.max_rows, rng)
        self.scaling = None
        if self.is_homogeneous:
            self.preferred_batch_rows = OPTIONS.homogeneous_batch_rows
            if sources.columns.plain.all():
                self.scaling = _to_float32(sources.encoder.scaling.take(self.columns))
        X, variants = self._read_rows(sources.X), []
        # Distances need the columns' relative scales, which a linear discriminant mostly undoes.
        for options, shrinkage in (LINEAR_OPTIONS, 0.5), (KERNEL_OPTIONS, 1.0):
            normalizer = DomainNormalizer.fit(
                X, sources.domain, shrinkage if self.is_homogeneous else OPTIONS.z_score_shrinkage
            )
            normalized = normalizer.normalize_domains(X, sources.domain)
            variants.append((normalizer, SelfTrainer.fit(normalized, sources.y, options, rng)))
        errors = np.array([trainer.validation_error for _, trainer in variants])
        weights = softmax(-OPTIONS.error_exponent * np.log(errors))
        kept = np.flatnonzero(weights >= OPTIONS.min_variant_weight)
        self.variants, self.weights = (
            [variants[i] for i in kept],
            weights[kept] / sum(weights[kept]),
        )
        return self

    def infer_state(self, batch: ScoredBatch) -> list[tuple[DomainMoments, Discriminant]]:
        X, state = self._read_rows(batch.X), []
        for normalizer, trainer in self.variants:
            moments = normalizer.infer_moments(X)
            normalized = normalizer.normalize_rows(X, moments)
            state.append((moments, trainer.infer_discriminant(normalized, self.prior)))
        return state

    def predict(
        self, batch: ScoredBatch, state: list[tuple[DomainMoments, Discriminant]]
    ) -> ExpertScores:
        X = self._read_rows(batch.X)
        logits = [
            trainer.compute_logits(normalizer.normalize_rows(X, moments), discriminant)
            for (normalizer, trainer), (moments, discriminant) in zip(
                self.variants, state, strict=True
            )
        ]
        proba = softmax(np.tensordot(self.weights, logits, axes=1))
        return {"self_training": compute_clipped_log(proba, self.prior)}

    def _read_rows(self, X: FloatArray) -> FloatArray:
        X = X[:, self.columns].astype(np.float32)
        return X if self.scaling is None else normalize_lengths(self.scaling.inverse_transform(X))


class AlignedForestExpert(Expert):
    """The expert `aligned_forest`: extremely randomised trees on each domain's own z-scores."""

    assumptions = dict.fromkeys(["whole", "skewed", "filtered"], (SOURCE_PRIOR,))
    """Where the shifts are large, it may be the best expert even though its assumption fails."""
    is_iterative = False

    def __init__(self, columns: IntArray | slice) -> None:
        self.columns = columns

    def fit(self, sources: Sources, rng: np.random.Generator) -> Self:
        self.prior, sources = sources.proportions, sources.sample(OPTIONS.max_rows, rng)
        X = sources.X[:, self.columns]
        self.normalizer = DomainNormalizer.fit(X, sources.domain, OPTIONS.z_score_shrinkage)
        normalized = self.normalizer.normalize_domains(X, sources.domain)
        self.trees = ExtraTrees.fit(normalized, sources.y, OPTIONS.n_trees, rng)
        self.class_weight = self.prior / sources.counts.sum(axis=0)
        return self

    def infer_state(self, batch: ScoredBatch) -> DomainMoments:
        return self.normalizer.infer_moments(batch.X[:, self.columns])

    def predict(self, batch: ScoredBatch, state: DomainMoments) -> ExpertScores:
        X = self.normalizer.normalize_rows(batch.X[:, self.columns], state)
        odds = self.class_weight * self.trees.predict_proba(X, len(self.prior))
        proba = odds / odds.sum(axis=1, keepdims=True)
        return {"aligned_forest": np.log(proba + self.prior / OPTIONS.n_trees)}


def has_homogeneous_columns(sources: Sources) -> bool:
    """Return whether the columns are many and share a unit: pixels, an embedding or indicators."""
    columns = sources.columns
    if len(columns.variable) < OPTIONS.min_homogeneous_columns:
        return False
    if not columns.plain.all():
        return bool(columns.discrete.all())
    rows = sources.packed[:: max(len(sources.y) // 500, 1)]
    spreads = np.nanstd(sources.encoder.scaling.inverse_transform(rows), axis=0)
    if len(spreads := spreads[spreads > 0]) < OPTIONS.min_homogeneous_columns:
        return False
    median, high = np.quantile(spreads, [0.5, 0.95])
    return bool(high < OPTIONS.max_spread_ratio * median)


def has_large_shifts(sources: Sources) -> bool:
    """Return whether the sources differ much in their columns' means, and little in class prior."""
    if fit_dirichlet(sources.weighted_counts).sum() < OPTIONS.min_prior_concentration:
        return False
    X = np.nan_to_num(sources.X[:, ~sources.columns.discrete])
    X = X - compute_group_means(X, sources.y, sources.n_classes)[sources.y]
    shifts = compute_group_means(X, sources.domain, sources.n_domains)[sources.domain]
    return bool(np.sum(shifts**2) > OPTIONS.min_shift_fraction * np.sum(X**2))


def _to_float32(scaling: Scaling) -> Scaling:
    return Scaling._make(v if v.dtype == bool else v.astype(np.float32) for v in scaling)
