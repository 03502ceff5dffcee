"""What the classifier and the regressor share: the choice of the graph for each fit."""

from abc import abstractmethod
from functools import partial
from typing import Any

import numpy as np

from skda._dag.graph import AugmentedDAG, choose_label_name, learn_graph, make_supernode_graph
from skda._data.sources import Sources
from skda._experts.base import Expert
from skda._stacking.interface import DomainModel
from skda._utils.params import StrOptions
from skda._utils.seeds import draw_seed
from skda._utils.threads import limit_threads
from skda.base._stacking import BaseStackingEstimator


class BaseGraphEstimator(BaseStackingEstimator):
    """A `BaseStackingEstimator` with the parameter `graph` and the attribute `graph_`."""

    _parameter_constraints = {
        **BaseStackingEstimator._parameter_constraints,
        "graph": [StrOptions({"auto", "learn", "supernode"}), AugmentedDAG],
    }
    graph: str | AugmentedDAG

    @abstractmethod
    def _make_expert(self, graph: AugmentedDAG, is_binding: bool) -> Expert:
        """Return a graph's unfitted expert. If the graph `is_binding`, it holds for all experts."""

    @limit_threads()
    def _fit_model(self, sources: Sources, rng: np.random.Generator) -> DomainModel:
        if isinstance(self.graph, AugmentedDAG):
            _check_graph(self.graph, sources.columns.names)
        self.graph_ = self._choose_graph(sources, draw_seed(self.random_state), is_final=True)
        return super()._fit_model(sources, rng)

    def _fit_expert(self, sources: Sources, rng: np.random.Generator) -> Expert:
        graph = self._choose_graph(sources, int(rng.integers(2**31)), is_final=False)
        return self._fit_graph_expert(graph, sources, rng)

    def _make_final_fitter(self) -> Any:
        return partial(self._fit_graph_expert, self.graph_)

    def _fit_graph_expert(
        self, graph: AugmentedDAG, sources: Sources, rng: np.random.Generator
    ) -> Expert:
        is_binding = self.graph != "auto"
        if not is_binding and sources.n_domains <= 2:
            graph = _add_unobservable_changes(graph, sources.n_domains)
        if not graph.markov_blanket:
            graph = make_single_supernode_graph(sources)
        return self._make_expert(graph, is_binding).fit(sources, rng)

    def _choose_graph(self, sources: Sources, seed: int, is_final: bool) -> AugmentedDAG:
        if isinstance(self.graph, AugmentedDAG):
            return self.graph
        if self.graph == "supernode":
            return make_single_supernode_graph(sources)
        if is_final or self.graph == "learn":
            return learn_graph(sources, seed, stability=is_final)
        # Here the graph shapes one expert of a fold, for which a shallow search is as good.
        return learn_graph(sources, seed, stability=False, max_conditions=1)


def make_single_supernode_graph(sources: Sources) -> AugmentedDAG:
    """Return the graph in which all features together are one changing child of the label."""
    return make_supernode_graph(sources.columns.names, choose_label_name(sources.columns.names))


def _add_unobservable_changes(graph: AugmentedDAG, n_domains: int) -> AugmentedDAG:
    """Mark as changing what so few sources could not have shown to change.

    One source can show no change at all, and two often agree on the label's distribution by chance.
    """
    return graph._with_changing(graph.nodes if n_domains == 1 else [graph.label])


def _check_graph(graph: AugmentedDAG, features: tuple[str, ...]) -> None:
    if graph.label in features:
        raise ValueError(
            f"The graph calls its label {graph.label!r}, and so is a feature called. Build it with "
            f"label={choose_label_name(features)!r}."
        )
    if unknown := sorted(set(graph.nodes) - {graph.label, *features}):
        raise ValueError(
            f"The graph has the nodes {unknown}, which X does not have. Use its column names "
            f"(x0, x1, … for an array), and {graph.label!r} for the label."
        )
    if not graph.markov_blanket:
        raise ValueError(f"The graph links no feature to its label {graph.label!r}. Add an edge.")
