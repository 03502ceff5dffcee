"""From a directed graph of variables to an `AugmentedDAG` of the user's columns."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from skda._dag.graph.orientation import PartialDAG
from skda._dag.graph.stability import StabilitySelection, compute_member_shifts
from skda._dag.graph.structure import AugmentedDAG
from skda._dag.graph.support import Support
from skda._dag.graph.variables import DOMAIN, LABEL
from skda._data.sources import Sources


@dataclass(frozen=True)
class SearchResult:
    """The oriented graph, and the mapping from its variables to features."""

    dag: PartialDAG
    required_nodes: set[int]
    """The variables that are kept even outside the label's blanket."""
    groups: dict[int, list[int]]
    """The features of each variable that represents a group."""
    names: dict[int, str]

    def build_graph(self, merged: Collection[Collection[int]]) -> AugmentedDAG:
        """Return the graph of the blanket, in which each set of `merged` is one supernode."""
        parents, names = self.dag.parents, self.names
        family = {LABEL, *(v for v in parents if LABEL in parents[v])}.union(*merged)
        nodes = family.union(self.required_nodes, *(parents[v] for v in family)) - {DOMAIN}
        unmerged = [{v} for v in self.groups.keys() - set().union(*merged)]
        return AugmentedDAG(
            [(names[parent], names[v]) for v in nodes for parent in parents[v] & nodes],
            label=names[LABEL],
            changing=[names[v] for v in nodes if self._find_change(v) is not None],
            supernodes=[
                [names[member] for v in group for member in self.groups.get(v, [v])]
                for group in (*merged, *unmerged)
            ],
        )

    def add_support(
        self, graph: AugmentedDAG, sources: Sources, subsampling: StabilitySelection | None
    ) -> AugmentedDAG:
        """Return `graph` with its members' shifts and, given `subsampling`, its stabilities."""
        names, nodes, changing = self.names, set(graph.nodes), set(graph.changing)
        edges, thetas = {}, {}
        for v in self.dag.parents.keys() - {DOMAIN}:
            if subsampling is None or names[v] not in nodes:
                continue
            parents = self.dag.parents[v] - {DOMAIN}
            parent_names = set(graph.parents(names[v]))
            for p in (p for p in parents if names[p] in parent_names):
                edges[names[p], names[v]] = subsampling.compute_edge_stability(p, v, parents - {p})
            if names[v] in changing and (changed := self._find_change(v)) is not None:
                thetas[names[v]] = subsampling.compute_theta_stability(changed, parents)
        members = changing & set().union(*graph.supernodes)
        shifts = compute_member_shifts(sources, members) if members else {}
        return graph._with_support(Support(edges, thetas, shifts))

    def _find_change(self, variable: int) -> int | None:
        """Return the variable if it changes, or else a member of its group that does, or None."""
        skeleton, parents = self.dag.skeleton, self.dag.parents[variable]
        # A mechanism is invariant only given the parents that it has after orientation.
        if DOMAIN in parents or not skeleton.is_independent(DOMAIN, variable, parents):
            return variable
        if members := self.groups.get(variable):
            evidence = skeleton.test([DOMAIN], members, frozenset(parents))[0]
            if evidence.max() > skeleton.threshold + np.log(len(members)):
                return members[evidence.argmax()]
        return None
