"""The split of regression experts into a batch's level and its rows' deviations from that.

The experts that best rank a batch's rows need not be those that best estimate its mean. A site
with larger houses is more expensive than their size explains, and one whose sensor reads high is
no more polluted. So the two parts are weighted separately.
"""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from skda._data.sources import Sources
from skda._experts.base import SOURCE_PRIOR, Expert, ScoredBatch
from skda._experts.pooled import PooledModels
from skda._numerics.alignment import Moments, fit_alignment
from skda._numerics.random_intercepts import RandomIntercepts
from skda._utils.typing import ExpertScores, FloatArray, IntArray

MAX_SPREAD_RATIO = 1.5
"""An expert extrapolates if its deviations in a batch exceed this multiple both of the sources'
labels' and of the median pooled model's."""


class LevelState(NamedTuple):
    """The state of the wrapped expert, and the batch mean of each of its scores."""

    inner: Any
    levels: dict[str, float] | None
    """None for a source, whose labels gave its level."""
    factors: dict[str, float] | None = None
    """Shrink the deviations of a score that extrapolates, such as a linear model's on spectra from
    another instrument. No held-out source need have shown that failure."""


class LevelDecomposition(Expert):
    """Gives `<name>_within` for each score of a fitted expert, and `<name>_level` if `has_level`.

    Without an `expert` it splits the pooled scores, which share one `level`: their median, which
    ignores a linear model that extrapolates. A small batch's mean is shrunk by `prior_rows`.
    """

    is_iterative = False

    def __init__(self, expert: Expert | None, prior_rows: float, has_level: bool = False) -> None:
        self.expert, self.prior_rows, self.has_level = expert, prior_rows, has_level
        self.assumptions = dict.fromkeys(["whole", "one_class", "filtered"], (SOURCE_PRIOR,))
        if expert is not None:
            self.assumptions, self.columns = expert.assumptions, expert.columns

    def fit(self, sources: Sources, rng: np.random.Generator) -> Self:
        return self

    def infer_states(self, batches: Any, max_iter: int | None) -> list[tuple[Any, ExpertScores]]:
        inferred = [(None, batch.pooled) for batch in batches]
        if self.expert is not None:
            inferred = self.expert.infer_states(batches, max_iter)
        results = []
        for batch, (state, scores) in zip(batches, inferred, strict=True):
            count = len(batch.X) + self.prior_rows
            levels = {name: float(values.sum() / count) for name, values in scores.items()}
            pooled = _compute_spreads(batch.pooled, count)
            limit = MAX_SPREAD_RATIO * max(float(np.median(list(pooled.values()))), 1)
            spreads = _compute_spreads(scores, count)
            factors = {name: (limit / max(spread, limit)) ** 2 for name, spread in spreads.items()}
            level_state = LevelState(state, levels, factors)
            results.append((level_state, self._split_scores(scores, level_state)))
        return results

    def get_source_state(self, source: int) -> LevelState | None:
        if self.expert is None:
            return None
        return LevelState(self.expert.get_source_state(source), None)

    def predict(self, batch: ScoredBatch, state: LevelState) -> ExpertScores:
        scores = batch.pooled if self.expert is None else self.expert.predict(batch, state.inner)
        return self._split_scores(scores, state)

    def get_adapted_attributes(self, state: LevelState) -> dict[str, Any]:
        return {} if self.expert is None else self.expert.get_adapted_attributes(state.inner)

    def format_score_name(self, name: str, assumption: str) -> str:
        stem, separator, part = name.rpartition("_")
        return stem + assumption + separator + part

    def _split_scores(self, scores: ExpertScores, state: LevelState) -> ExpertScores:
        levels, factors = state.levels, state.factors or {}
        if levels is None:
            return scores
        parts = {
            f"{name}_within": factors.get(name, 1) * (values - levels[name])
            for name, values in scores.items()
        }
        constants = {f"{name}_level": level for name, level in levels.items() if self.has_level}
        if self.expert is None:
            constants = {"level": float(np.median(list(levels.values())))}
        ones = np.ones_like(next(iter(scores.values())))
        return parts | {name: level * ones for name, level in constants.items()}


def _compute_spreads(scores: ExpertScores, count: float) -> dict[str, float]:
    """Return each score's root mean square deviation from its level, its sum over `count`."""
    return {name: float(np.sqrt(np.mean((v - v.sum() / count) ** 2))) for name, v in scores.items()}


class CentredState(NamedTuple):
    """A domain's column means, and its label mean if that is known."""

    centre: FloatArray
    level: float = 0.0


class CentredRegressors(Expert):
    """Regressors on rows and labels less their domain's mean, which no offset can mislead."""

    assumptions = {"whole": (SOURCE_PRIOR,)}

    def __init__(self, columns: IntArray | slice) -> None:
        self.columns = columns

    def fit(self, sources: Sources, rng: np.random.Generator) -> Self:
        numeric = ~sources.columns.discrete[self.columns]
        sources = sources.select_columns(self.columns)
        X, y, domain = sources.X, sources.y, sources.domain
        self.alignment, shifts, _ = fit_alignment(X, 0 * domain, domain, numeric)
        self.centres = np.array([shift.shift for shift in shifts])
        labels = RandomIntercepts.fit(np.ones((len(y), 1)), y[:, None], domain, changing=True)
        self.levels = labels.intercepts[:, 0]
        centred = replace(sources, packed=X - self.centres[domain], y=y - self.levels[domain])
        self.regressors = PooledModels(["linear_forest", "kernel"]).fit(centred, rng)
        return self

    def infer_state(self, batch: ScoredBatch) -> CentredState:
        moments = Moments.from_rows(batch.X[:, self.columns])
        return CentredState(self.alignment.infer_shift(moments, np.ones(1)).shift)

    def get_source_state(self, source: int) -> CentredState:
        return CentredState(self.centres[source], self.levels[source])

    def predict(self, batch: ScoredBatch, state: CentredState) -> ExpertScores:
        scores = self.regressors.compute_scores(batch.X[:, self.columns] - state.centre)
        return {f"centred_{name}": values + state.level for name, values in scores.items()}
