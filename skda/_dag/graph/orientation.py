"""Steps 2 and 3 of Appendix A3: from a skeleton to a DAG with supernodes."""

from collections import deque
from collections.abc import Callable, Collection
from itertools import combinations

import numpy as np
from scipy.sparse.csgraph import connected_components

from skda._dag.graph.changes import Family
from skda._dag.graph.options import OPTIONS
from skda._dag.graph.skeleton import Skeleton
from skda._dag.graph.variables import DOMAIN, LABEL
from skda._numerics.sampling import group_rows

type DirectedEdge = tuple[int, int]


class PartialDAG:
    """A skeleton whose edges are oriented one at a time, without creating a cycle."""

    def __init__(self, skeleton: Skeleton) -> None:
        self.skeleton = skeleton
        self.parents: dict[int, set[int]] = {
            v: set() for v in [LABEL, DOMAIN, *skeleton.neighbours]
        }
        self.coupled: list[DirectedEdge] = []
        """Pairs whose mechanisms change together, whichever of them is the parent."""
        self._queue: deque[DirectedEdge] = deque()

    def is_undirected(self, a: int, b: int) -> bool:
        """Return whether `a` and `b` have an undirected edge."""
        adjacent = b in self.skeleton.neighbours.get(a, ())
        return adjacent and a not in self.parents[b] and b not in self.parents[a]

    def get_undirected_edges(self) -> list[DirectedEdge]:
        """Return the edges without a direction, outwards from the label, the nearer end first."""
        neighbours = self.skeleton.neighbours
        order = [LABEL, *sorted(neighbours[LABEL] - {DOMAIN})]
        order += sorted(neighbours.keys() - {*order, DOMAIN})
        return [(a, b) for a, b in combinations(order, 2) if self.is_undirected(a, b)]

    def find_ancestors(self, node: int) -> set[int]:
        ancestors: set[int] = set()
        frontier = {node}
        while frontier := set().union(*(self.parents[child] for child in frontier)) - ancestors:
            ancestors |= frontier
        return ancestors

    def orient(self, parent: int, child: int) -> bool:
        """Orient an undirected edge, unless that would create a cycle. Return success."""
        if not self.is_undirected(parent, child) or child in self.find_ancestors(parent):
            return False
        self.parents[child].add(parent)
        self._queue.append((parent, child))
        return True

    def propagate(self) -> None:
        """Extend each edge a → b along b — c, if b is needed to separate a from c.

        A child that is mistaken for a parent can no longer be adapted. So an edge is oriented
        into the label only if b explains a dependence significant at `OPTIONS.label_parent_alpha`.
        """
        skeleton, cutoff = self.skeleton, -np.log(OPTIONS.label_parent_alpha)
        while self._queue:
            a, b = self._queue.popleft()
            for c in sorted(skeleton.neighbours[b]):
                given = skeleton.separators.get(frozenset((a, c)), frozenset())
                if b in given and (c != LABEL or skeleton.get_evidence(a, c, given - {b}) > cutoff):
                    self.orient(b, c)


def orient_edges(
    skeleton: Skeleton,
    required: Collection[DirectedEdge] = (),
    forbidden: Collection[DirectedEdge] = (),
    change_test: Callable[[Family, Family], float] | None = None,
) -> PartialDAG:
    """Orient every edge, by the first rule that applies to it and creates no cycle.

    The rules are: away from the domain; the user's constraints; v-structures; propagation;
    independent changes; and last, away from the label. The domain represents every θ, so the
    paper's two rules about θ are the v-structures and the propagation that involve it.
    """
    dag = PartialDAG(skeleton)
    for node in sorted(skeleton.neighbours[DOMAIN]):
        dag.orient(DOMAIN, node)
    for parent, child in required:
        dag.orient(parent, child)
    for a, b in forbidden:
        if dag.is_undirected(a, b) and ((b, a) in forbidden or not dag.orient(b, a)):
            skeleton.remove_edge(a, b)

    for a, collider, b in _find_v_structures(skeleton):
        if collider not in dag.parents[a] | dag.parents[b]:
            dag.orient(a, collider)
            dag.orient(b, collider)
    dag.propagate()
    if change_test is not None:
        _orient_by_changes(dag, change_test)

    # The label's edges come first, so that no arbitrary choice elsewhere propagates into it.
    for a, b in dag.get_undirected_edges():
        if a != LABEL:
            dag.propagate()
        if not dag.orient(a, b):
            dag.orient(b, a)
    return dag


def find_supernodes(dag: PartialDAG) -> list[set[int]]:
    """Return the groups of the label's children that are to be modelled jointly.

    Children merge if they change together. So does whatever lies on a path between members. The
    label precedes them all, and never merges.
    """
    children = {v for v, parents in dag.parents.items() if LABEL in parents}
    pairs = [pair for pair in dag.coupled if children.issuperset(pair)]
    nodes = sorted(dag.parents)
    adjacency = np.array([[a in dag.parents[b] for b in nodes] for a in nodes])
    for a, b in ((nodes.index(a), nodes.index(b)) for a, b in pairs):
        adjacency[a, b] = adjacency[b, a] = True
    parts = group_rows(connected_components(adjacency, connection="strong")[1])
    return [{nodes[i] for i in part} for part in parts if len(part) > 1]


def _find_v_structures(skeleton: Skeleton) -> list[tuple[int, int, int]]:
    """Return the triples a → collider ← b, the best supported first.

    One that involves the label decides the blanket, so its ends must also prove dependent given
    the collider: weak edges alone would make them look independent without it.
    """
    triples = []
    for collider in sorted(skeleton.neighbours.keys() - {DOMAIN}):
        for a, b in combinations(sorted(skeleton.neighbours[collider]), 2):
            given = skeleton.separators.get(frozenset((a, b)))
            if given is None or collider in given:
                continue
            if LABEL not in (a, collider, b):
                triples.append((0.0, a, collider, b))
            elif (evidence := skeleton.get_evidence(a, b, given | {collider})) > skeleton.threshold:
                triples.append((evidence, a, collider, b))
    return [triple[1:] for triple in sorted(triples, reverse=True)]


def _orient_by_changes(dag: PartialDAG, change_test: Callable[[Family, Family], float]) -> None:
    """Orient an edge of changing variables if only one direction makes the changes independent."""
    skeleton = dag.skeleton
    neighbourhood = skeleton.neighbours[LABEL] | {LABEL}
    changing = skeleton.neighbours[DOMAIN] & neighbourhood

    def test_changes(cause: int, effect: int) -> float:
        # Until an edge at the label is directed, it counts as pointing to the feature.
        assumed = set() if LABEL in (cause, effect) else {LABEL}
        of_cause, of_effect = (
            frozenset(dag.parents[v] - {DOMAIN} | {p for p in assumed if dag.is_undirected(p, v)})
            for v in (cause, effect)
        )
        return change_test((cause, of_cause), (effect, of_effect | {cause}))

    for a, b in dag.get_undirected_edges():
        if changing.issuperset((a, b)) and dag.is_undirected(a, b):
            forward, backward = (
                test_changes(*edge) > skeleton.threshold for edge in ((a, b), (b, a))
            )
            if forward and backward:
                dag.coupled.append((a, b))
            elif forward or backward:
                dag.orient(*((b, a) if forward else (a, b)))
                dag.propagate()
