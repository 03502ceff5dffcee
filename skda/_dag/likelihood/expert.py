"""An augmented DAG with tractable mechanisms, as an expert."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from skda._dag.graph import AugmentedDAG, make_supernode_graph
from skda._dag.likelihood.factored import FactoredModel, FactoredTheta
from skda._dag.likelihood.supernode import SupernodeModel, SupernodeTheta
from skda._data.sources import Sources
from skda._experts.base import Expert, ScoredBatch, concatenate_rows
from skda._numerics.class_prior import estimate_source_proportions
from skda._numerics.relevance import find_informative_columns
from skda._numerics.softmax import average_scores, compute_clipped_log
from skda._utils.typing import ExpertScores

MAX_FACTORED_FEATURES = 24
"""A larger blanket consists of groups of features, whose densities classify poorly alone."""


class LikelihoodState(NamedTuple):
    """One domain's θ in both models."""

    supernode: SupernodeTheta
    factored: FactoredTheta | None


class LikelihoodExpert(Expert):
    """The scores of `SupernodeModel`, with `graph` from the `FactoredModel` if there is one.

    If the graph `is_binding`, it decides which features count, and which of them change. Otherwise
    it shapes the score `graph` only, and the supernode holds every column that varies with the
    label, which compensates for what the graph's tests missed.
    """

    posterior_names = ("offsets", "shapes", "graph")

    def __init__(
        self, graph: AugmentedDAG, is_binding: bool, model_names: Collection[str] = ("kernel",)
    ) -> None:
        self.graph, self.is_binding, self.model_names = graph, is_binding, model_names

    def fit(self, sources: Sources, rng: np.random.Generator) -> Self:
        columns, graph, blanket = sources.columns, self.graph, self.graph.markov_blanket
        joint = graph
        if self.is_binding:
            self.columns = columns.get_indices(blanket)
        else:
            informative = find_informative_columns(sources.X, sources.y)
            relevant = {*blanket, *columns.feature_names_by_column[informative]} or columns.names
            joint = make_supernode_graph(relevant, graph.label)
        self.supernode = SupernodeModel.fit(sources, joint, self.model_names, rng)
        n_factors = len(graph.mechanisms) + len(graph.parents(graph.label))
        is_small = self.is_binding or len(blanket) <= MAX_FACTORED_FEATURES
        is_factored = len(blanket) == 1 or (n_factors > 1 and is_small)
        self.factored = FactoredModel.fit(sources, graph, rng) if is_factored else None
        self.prior = sources.proportions
        self.source_proportions = estimate_source_proportions(sources.weighted_counts)
        return self

    def infer_states(
        self, batches: Sequence[ScoredBatch], max_iter: int | None
    ) -> list[tuple[LikelihoodState, ExpertScores]]:
        layout, X, pooled, prior = concatenate_rows(batches)
        supernodes, proba = self.supernode.infer_thetas(layout, X, pooled, prior, max_iter)
        factored: Sequence[FactoredTheta | None] = [None] * len(batches)
        if self.factored is not None:
            start = (proba["offsets"] + proba["shapes"]) / 2
            factored, proba["graph"] = self.factored.infer_thetas(layout, X, prior, start, max_iter)
        states = map(LikelihoodState, supernodes, factored, strict=True)
        return list(zip(states, layout.split_scores(self._convert_to_scores(proba)), strict=True))

    def get_source_state(self, source: int) -> LikelihoodState:
        proportions = self.source_proportions[source]
        return LikelihoodState(
            self.supernode.get_source_theta(source, proportions),
            self.factored.get_source_theta(source, proportions) if self.factored else None,
        )

    def predict(self, batch: ScoredBatch, state: LikelihoodState) -> ExpertScores:
        proba = self.supernode.predict_proba(batch.X, average_scores(batch.pooled), state.supernode)
        if self.factored is not None and state.factored is not None:
            proba["graph"] = self.factored.predict_proba(batch.X, state.factored)
        return self._convert_to_scores(proba)

    def get_adapted_attributes(self, state: LikelihoodState) -> dict[str, Any]:
        return {"shifts_": self.supernode.describe_shift(state.supernode.shift)}

    def _convert_to_scores(self, proba: ExpertScores) -> ExpertScores:
        return {name: compute_clipped_log(values, self.prior) for name, values in proba.items()}
