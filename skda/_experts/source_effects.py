"""The expert for further rows of a source, which has the source as a feature."""

from typing import Self

import numpy as np

from skda._data.sources import Sources
from skda._experts.base import SOURCE_PRIOR, Expert, ScoredBatch
from skda._experts.pooled import select_tree_columns
from skda._numerics.trees import fit_boosting
from skda._utils.typing import ExpertScores, FloatArray, IntArray


class SourceBoosting(Expert):
    """Gradient boosting on the columns and the source, which continues from the pooled boosting.

    With a user's estimator there is no such start, since its in-sample scores may be perfect.
    """

    assumptions = {"known": (SOURCE_PRIOR,)}

    def __init__(self, pooled: Expert) -> None:
        self.pooled, self.columns = pooled, pooled.columns

    def fit(self, sources: Sources, rng: np.random.Generator) -> Self:
        self.target, self.prior, X = sources.outcome, sources.proportions, sources.X
        selected = select_tree_columns(sources.select_columns(self.columns).relevance)
        columns: IntArray = np.r_[np.arange(X.shape[1])[self.columns][selected], X.shape[1]]
        start, targets = None, self.target.make_targets(sources.y)
        if "boosting" in getattr(self.pooled, "models", ()):
            batch = ScoredBatch(X, sources.to_batch(), np.zeros(X.shape[1], bool), {})
            start = self.pooled.predict(batch, None)["boosting"]
        self.trees = fit_boosting(
            np.c_[X, sources.domain],
            targets,
            columns,
            int(rng.integers(2**30)),
            start=start,
            weight=sources.weight,
            is_last_categorical=True,
            round_factor=2 if targets.shape[1] > 2 else 1,  # many classes have few rounds
        )
        self.has_start = start is not None
        return self

    def get_source_state(self, source: int) -> int:
        return int(source)

    def predict(self, batch: ScoredBatch, state: int) -> ExpertScores:
        start: FloatArray | None = batch.pooled["boosting"] if self.has_start else None
        predictions = self.trees.predict(np.c_[batch.X, np.full(len(batch.X), state)], start)
        return {"source_boosting": self.target.apply_link(predictions, self.prior)}
