"""Fast statistics of a batch: the gate's features, and the class priors that experts assume."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import entr

from skda._data.sources import Sources
from skda._experts.base import SOURCE_PRIOR, Expert, ScoredBatch
from skda._numerics.class_prior import (
    UNINFORMATIVE_CONCENTRATION,
    ClassPriorAssumption,
    fit_dirichlet,
    infer_proportions,
)
from skda._numerics.discriminant import Discriminant, MixtureFits
from skda._numerics.ragged import RaggedLayout, concatenate_batches, map_by_size
from skda._numerics.random_intercepts import RandomIntercepts
from skda._numerics.softmax import average_scores, softmax
from skda._stacking.truncation import TruncationDetector
from skda._utils.typing import BoolArray, FloatArray, IntArray


@dataclass(frozen=True)
class DiagnosticOptions:
    """The sample sizes and the tempering of the statistics."""

    max_class_rows: int = 8000
    max_level_rows: int = 600
    max_evidence_rows: int = 100
    """The most rows that a representative batch counts for, since a shift misleads all alike."""
    temperature: float = 4.0
    """Divides the log-likelihoods of rival Gaussian fits, since real classes are not Gaussian."""


OPTIONS = DiagnosticOptions()


class GateInputs(NamedTuple):
    """The few numbers per row from which the statistics follow, however wide the table is."""

    scores: FloatArray
    """The mean of the pooled experts."""
    relevant_values: FloatArray
    """The columns of the `TruncationDetector`."""
    Z: FloatArray
    """The rows on the discriminant's axes."""
    excluded: BoolArray
    """Which of the relevant columns were imputed in every row."""

    def take(self, rows: IntArray) -> Self:
        return type(self)(
            self.scores[rows], self.relevant_values[rows], self.Z[rows], self.excluded
        )


class BatchStatistics(NamedTuple):
    """What is computed of a batch before any expert adapts to it."""

    gate_features: dict[str, float]
    proportions: Any = None
    """The estimated class proportions, under the uninformative prior."""
    gaussian_weights: Any = None
    """The discriminant's log class weights under the source prior and the uninformative one."""
    single_class_proba: Any = None
    """Each class's probability of being the only one, given the batch's mean."""


class Diagnostics(ABC):
    """The summaries of the sources against which a batch's statistics are computed."""

    shift_type_priors: dict[str, float]
    """The probability of each shift type before a batch is seen. The first is "whole"."""
    axes: FloatArray

    def fit(self, sources: Sources, pooled: Expert, rng: np.random.Generator) -> Self:
        """Fit on the columns that the `pooled` expert reads."""
        self.relevance = np.zeros(sources.X.shape[1])
        self.relevance[pooled.columns] = sources.select_columns(pooled.columns).relevance
        self.truncation = TruncationDetector.fit(sources, self.relevance)
        return self

    def extract_gate_inputs(self, batch: ScoredBatch) -> GateInputs:
        X, columns = batch.X, self.truncation.columns
        scores = average_scores(batch.pooled)
        return GateInputs(scores, X[:, columns], X @ self.axes, batch.excluded[columns])

    def compute_statistics(self, batches: Sequence[GateInputs]) -> list[BatchStatistics]:
        def compute_together(inputs: list[GateInputs]) -> list[BatchStatistics]:
            scores, values, Z, excluded = zip(*inputs, strict=True)
            layout, flat_scores = concatenate_batches(scores)
            features, *rest = self._compute_features(layout, flat_scores, np.concatenate(Z))
            features["truncation"] = self.truncation.compute_score(
                layout, np.concatenate(values), np.array(excluded)
            )
            table = np.transpose(list(features.values())).tolist()
            named = [dict(zip(features, row, strict=True)) for row in table]
            return list(map(BatchStatistics, named, *rest, strict=True))

        return map_by_size(compute_together, batches, [len(batch.scores) for batch in batches])

    @abstractmethod
    def make_priors(
        self, batches: Sequence[ScoredBatch], assumption: str
    ) -> list[ClassPriorAssumption]:
        """Return the class prior of each batch, which must have its `statistics`."""

    @abstractmethod
    def _compute_features(
        self, layout: RaggedLayout, scores: FloatArray, Z: FloatArray
    ) -> tuple[Any, ...]:
        """Return the fields of `BatchStatistics`, each with one entry per batch."""


class ClassificationDiagnostics(Diagnostics):
    """Statistics that separate label shift from a shift of the features."""

    shift_type_priors = {"whole": 0.4, "skewed": 0.23, "one_class": 0.1, "filtered": 0.27}

    def fit(self, sources: Sources, pooled: Expert, rng: np.random.Generator) -> Self:
        self.prior, self.concentration = sources.proportions, fit_dirichlet(sources.weighted_counts)
        sources = sources.thin(OPTIONS.max_class_rows, rng)
        super().fit(sources, pooled, rng)
        self.discriminant = Discriminant.fit(sources.X, sources.y, sources.domain, self.relevance)
        self.axes = self.discriminant.axes
        return self

    def make_priors(
        self, batches: Sequence[ScoredBatch], assumption: str
    ) -> list[ClassPriorAssumption]:
        if assumption != SOURCE_PRIOR:
            alpha = np.full(len(self.prior), UNINFORMATIVE_CONCENTRATION)
            return [ClassPriorAssumption(alpha, b.statistics.proportions, False) for b in batches]
        layout, scores = concatenate_batches([average_scores(batch.pooled) for batch in batches])
        # Raising the prior to a power tempers the evidence of the rows.
        power = layout.sizes[:, None] / OPTIONS.max_evidence_rows
        alphas = self.concentration + power * np.maximum(self.concentration - 1, 0)
        proportions = infer_proportions(layout.pad(scores - np.log(self.prior)), alphas)
        return [ClassPriorAssumption(*pair, True) for pair in zip(alphas, proportions, strict=True)]

    def _compute_features(
        self, layout: RaggedLayout, scores: FloatArray, Z: FloatArray
    ) -> tuple[Any, ...]:
        alpha, proba = np.full(len(self.prior), UNINFORMATIVE_CONCENTRATION), softmax(scores)
        predicted = layout.compute_means(proba)
        inferred = infer_proportions(layout.pad(scores - np.log(self.prior)), alpha, max_iter=20)
        information = entr(predicted).sum(axis=1) - layout.compute_means(entr(proba)).sum(axis=1)

        # The first start is fixed at the source prior. The others are averaged by their posterior
        # probability: on a flat likelihood, the best alone would jump between the extremes.
        prior = np.broadcast_to(self.prior, predicted.shape)
        extremes = np.eye(len(alpha))[[predicted.argmin(axis=1), predicted.argmax(axis=1)]]
        starts = np.stack([prior, prior, inferred, *(0.9 * extremes + 0.1 * prior)], axis=1)
        alphas = np.vstack([1e5 * self.prior, np.tile(alpha, (4, 1))])
        fits = self.discriminant.fit_mixtures(layout, Z, alphas, starts)
        log_posterior = layout.sizes[:, None] * fits.log_likelihood + fits.log_prior
        weights = softmax(log_posterior[:, 1:] / OPTIONS.temperature)
        free = MixtureFits(*(np.einsum("bs,bs...->b...", weights, field[:, 1:]) for field in fits))
        gain = np.maximum(free.log_likelihood - fits.log_likelihood[:, 0], 0)
        distances = self.discriminant.compute_shift_distances(layout, Z, fits.proportions[:, 1:])
        features = {
            "prior_distance": np.sqrt((1 - np.sqrt(inferred * self.prior).sum(axis=1)).clip(0)),
            "max_proportion": inferred.max(axis=1),
            "information": np.log(information + 0.02),
            "free_prior_gain": np.log(gain + 1 / layout.sizes + 0.001),
            "spread": self.discriminant.compute_spread(layout, Z),
            "shift_distance": np.log(distances.min(axis=1) + 0.1),
        }
        # The three estimates have different biases: towards the sources, away, and by shape.
        proportions = (predicted + inferred + free.proportions) / 3
        gaussian_weights = np.stack([fits.log_weights[:, 0], free.log_weights], axis=1)
        single_class = np.exp(self.discriminant.compute_single_class_scores(layout, Z))
        return features, proportions, gaussian_weights, single_class


class RegressionDiagnostics(Diagnostics):
    """A selected batch is off centre, and narrow in its predictions or in a column."""

    shift_type_priors = {"whole": 0.7, "one_class": 0.1, "filtered": 0.2}

    def fit(self, sources: Sources, pooled: Expert, rng: np.random.Generator) -> Self:
        super().fit(sources, pooled, rng)
        self.axes, sample = (
            np.empty((len(self.relevance), 0)),
            sources.sample(OPTIONS.max_level_rows, rng),
        )
        rows = ScoredBatch(sample.X, sample.to_batch(), self.relevance < 0, {})
        scores = average_scores(pooled.predict(rows, None))
        fit = RandomIntercepts.fit(np.ones_like(scores), scores, sample.domain, changing=True)
        self.prior_rows, self.spread = (fit.noise / fit.between).item(), np.sqrt(fit.noise.item())
        return self

    def make_priors(
        self, batches: Sequence[ScoredBatch], assumption: str
    ) -> list[ClassPriorAssumption]:
        return [ClassPriorAssumption(np.ones(1), np.ones(1), assumption == SOURCE_PRIOR)] * len(
            batches
        )

    def _compute_features(
        self, layout: RaggedLayout, scores: FloatArray, Z: FloatArray
    ) -> tuple[Any, ...]:
        mean, square = (layout.compute_means(scores[:, 0] ** power) for power in (1, 2))
        features = {
            "mean_offset": np.arcsinh(np.abs(mean) / self.spread),
            "prediction_spread": np.log(np.sqrt((square - mean**2).clip(0)) / self.spread + 0.05),
        }
        return (features,)
