"""All the experts that were fitted on one training set."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from skda._data.batch import Batch
from skda._experts.base import SOURCE_PRIOR, UNINFORMATIVE_PRIOR, Expert, ScoredBatch
from skda._numerics.ragged import map_by_size
from skda._stacking.diagnostics import Diagnostics
from skda._utils.typing import BoolArray, ExpertScores, FloatArray

POOLED, KNOWN = "pooled", "known"
"""The two sets of weights that are no shift type: without adaptation, and for a source's rows."""
MIN_ASSUMPTION_PROBABILITY = 0.25
"""An iterative expert skips a less probable assumption, and reuses its scores under the other."""

type ScoresByShiftType = dict[str, ExpertScores]
type ExpertStates = list[dict[str, Any]]
"""For each adaptive expert, its state under each assumption."""


@dataclass(frozen=True)
class ExpertEnsemble:
    """The pooled expert, the adaptive ones, and the diagnostics that precede their inference."""

    pooled: Expert
    adaptive: Sequence[Expert]
    """The last is the method's main expert."""
    diagnostics: Diagnostics
    stacks_pooled: bool = True
    """Whether the pooled scores have weights in every shift type, besides the adaptive ones."""

    def score_rows(self, X: FloatArray, original: Batch, excluded: BoolArray) -> ScoredBatch:
        """Return corrected rows with the pooled scores."""
        batch = ScoredBatch(X, original, excluded, {})
        return replace(batch, pooled=self.pooled.predict(batch, None))

    def infer_states(
        self,
        batches: Sequence[ScoredBatch],
        shift_probas: Sequence[Mapping[str, float]],
        max_iter: int | None = None,
    ) -> list[tuple[ExpertStates, ScoresByShiftType]]:
        """Infer what each batch's probable shift types need. Batches need their `statistics`."""
        assumed: dict[str, list[ScoredBatch]] = {}
        for assumption in (SOURCE_PRIOR, UNINFORMATIVE_PRIOR):
            make_priors = partial(self.diagnostics.make_priors, assumption=assumption)
            priors = map_by_size(make_priors, batches, [len(batch.X) for batch in batches])
            assumed[assumption] = [
                replace(b, prior=p) for b, p in zip(batches, priors, strict=True)
            ]
        states: list[ExpertStates] = [[{} for _ in self.adaptive] for _ in batches]
        scores: list[ExpertStates] = [[{} for _ in self.adaptive] for _ in batches]
        for e, expert in enumerate(self.adaptive):
            keys = [
                (i, a) for i, p in enumerate(shift_probas) for a in _list_assumptions(expert, p)
            ]
            inputs = [assumed[assumption][i] for i, assumption in keys]
            sizes = [next(iter(batch.pooled.values())).size for batch in inputs]
            results = map_by_size(partial(expert.infer_states, max_iter=max_iter), inputs, sizes)
            for (i, assumption), result in zip(keys, results, strict=True):
                states[i][e][assumption], scores[i][e][assumption] = result
        grouped = map(self._group_scores, batches, scores, shift_probas, strict=True)
        return list(zip(states, grouped, strict=True))

    def get_source_states(self, source: int) -> ExpertStates:
        """Return the states that a source's labelled rows gave."""
        states = [expert.get_source_state(source) for expert in self.adaptive]
        return [{} if state is None else {SOURCE_PRIOR: state} for state in states]

    def predict(
        self, batch: ScoredBatch, states: ExpertStates, shift_types: Collection[str]
    ) -> ScoresByShiftType:
        """Return the scores of some shift types, each row's from that row alone."""
        scores = [
            {assumption: expert.predict(batch, state) for assumption, state in inferred.items()}
            for expert, inferred in zip(self.adaptive, states, strict=True)
        ]
        return self._group_scores(batch, scores, shift_types)

    def _group_scores(
        self, batch: ScoredBatch, scores: ExpertStates, shift_types: Collection[str]
    ) -> ScoresByShiftType:
        grouped = {POOLED: batch.pooled}
        for shift_type in (name for name in shift_types if name != POOLED):
            group = grouped[shift_type] = dict(
                batch.pooled if self.stacks_pooled or shift_type == KNOWN else {}
            )
            for expert, by_assumption in zip(self.adaptive, scores, strict=True):
                assumptions = (
                    (SOURCE_PRIOR,) if shift_type == KNOWN else expert.assumptions.get(shift_type)
                )
                for assumption in assumptions if assumptions and by_assumption else ():
                    named = by_assumption.get(assumption) or next(iter(by_assumption.values()))
                    group |= {expert.format_score_name(k, assumption): v for k, v in named.items()}
        return grouped


def _list_assumptions(expert: Expert, shift_proba: Mapping[str, float]) -> list[str]:
    """Return the assumptions under which an expert is inferred on a batch."""
    totals: dict[str, float] = {}
    for shift_type, probability in shift_proba.items():
        for assumption in expert.assumptions.get(shift_type, ()):
            totals[assumption] = totals.get(assumption, 0) + probability
    threshold = min(MIN_ASSUMPTION_PROBABILITY, max(totals.values(), default=0))
    return [name for name, total in totals.items() if total >= threshold * expert.is_iterative]
