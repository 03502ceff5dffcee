"""Fast experts on the class proportions of a batch, which serve every classifier."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from skda._data.sources import Sources
from skda._experts.base import (
    SOURCE_PRIOR,
    UNINFORMATIVE_PRIOR,
    Expert,
    ScoredBatch,
    concatenate_rows,
)
from skda._numerics.class_prior import fit_sinkhorn_weights, infer_proportions
from skda._numerics.discriminant import Discriminant
from skda._numerics.histograms import Histograms
from skda._numerics.softmax import average_scores, compute_clipped_log, softmax
from skda._utils.typing import ExpertScores, FloatArray


class LabelShiftExpert(Expert):
    """Two classifiers under the class weights that a batch implies.

    `reweighted` is the mean of the pooled experts, under the class proportions that it predicts.
    `gaussian` is linear discriminant analysis, under its most likely shift and proportions.
    """

    assumptions = {"whole": (SOURCE_PRIOR,), "skewed": (UNINFORMATIVE_PRIOR,)}
    is_iterative = False

    def __init__(self, discriminant: Discriminant) -> None:
        self.discriminant = discriminant

    def fit(self, sources: Sources, rng: np.random.Generator) -> Self:
        self.prior = sources.proportions
        return self

    def infer_states(
        self, batches: Sequence[ScoredBatch], max_iter: int | None
    ) -> list[tuple[FloatArray, ExpertScores]]:
        layout, _, pooled, prior = concatenate_rows(batches)
        likelihood = layout.pad(pooled - np.log(self.prior))
        weights = fit_sinkhorn_weights(
            likelihood, infer_proportions(likelihood, prior.concentration)
        )
        states = [
            np.array([row, b.statistics.gaussian_weights[int(not b.prior.is_representative)]])
            for row, b in zip(weights, batches, strict=True)
        ]
        return list(zip(states, map(self.predict, batches, states, strict=True), strict=True))

    def predict(self, batch: ScoredBatch, state: FloatArray) -> ExpertScores:
        reweighted = average_scores(batch.pooled) - np.log(self.prior)
        gaussian = self.discriminant.compute_scores(batch.X @ self.discriminant.axes)
        proba = softmax(np.array([reweighted, gaussian]) + state[:, None])
        return dict(
            zip(["reweighted", "gaussian"], compute_clipped_log(proba, self.prior), strict=True)
        )


class SingleClassExpert(Expert):
    """Two estimates of which single class the whole batch has, which are the same for all rows."""

    assumptions = {"one_class": (SOURCE_PRIOR,)}
    is_iterative = False

    def fit(self, sources: Sources, rng: np.random.Generator) -> Self:
        return self

    def infer_state(self, batch: ScoredBatch) -> dict[str, FloatArray]:
        return {
            "batch_pooled": np.log(np.exp(average_scores(batch.pooled)).mean(axis=0)),
            "batch_mean": np.log(batch.statistics.single_class_proba + 0.01),
        }

    def predict(self, batch: ScoredBatch, state: dict[str, FloatArray]) -> ExpertScores:
        return {name: np.tile(scores, (len(batch.X), 1)) for name, scores in state.items()}


class HistogramExpert(Expert):
    """The expert `histograms` for ordinal classes, in which neighbouring classes change alike."""

    assumptions = LabelShiftExpert.assumptions
    is_iterative = False

    def __init__(self, relevance: FloatArray) -> None:
        self.relevance = relevance

    def fit(self, sources: Sources, rng: np.random.Generator) -> Self:
        self.histograms = Histograms.fit(sources.X, sources.y, self.relevance, sources.proportions)
        return self

    def infer_state(self, batch: ScoredBatch) -> Any:
        return self.histograms.infer_table(batch.X, batch.prior, batch.excluded)

    def predict(self, batch: ScoredBatch, state: FloatArray) -> ExpertScores:
        proba = softmax(self.histograms.compute_scores(batch.X, state))
        return {"histograms": compute_clipped_log(proba, self.histograms.proportions)}
