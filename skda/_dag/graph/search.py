"""Learning the augmented DAG around the label."""

from collections.abc import Callable, Iterable
from itertools import combinations

import numpy as np
import pandas as pd

from skda._dag.graph import kci
from skda._dag.graph.changes import ChangeTest
from skda._dag.graph.grouping import group_features
from skda._dag.graph.independence import FeatureTest, Test
from skda._dag.graph.names import Edge, check_edges, choose_label_name
from skda._dag.graph.options import OPTIONS
from skda._dag.graph.orientation import DirectedEdge, find_supernodes, orient_edges
from skda._dag.graph.result import SearchResult
from skda._dag.graph.skeleton import Skeleton, screen_features, screen_pairs, search_skeleton
from skda._dag.graph.stability import StabilitySelection
from skda._dag.graph.structure import AugmentedDAG
from skda._dag.graph.variables import DOMAIN, LABEL, Variables
from skda._data.sources import Sources
from skda._numerics.sampling import compute_class_fractions

TESTS: dict[str, Callable[[Variables], Test]] = {"features": FeatureTest, "kci": kci.KernelTest}


def learn_graph(
    sources: Sources,
    seed: int,
    *,
    stability: bool,
    test: str = "features",
    alpha: float = 0.05,
    max_conditions: int = 3,
    required: Iterable[Edge] = (),
    forbidden: Iterable[Edge] = (),
) -> AugmentedDAG:
    """Learn the graph from a sample of the sources, as `learn_augmented_dag` describes.

    The graph is the same with and without `stability`.
    """
    rng = np.random.default_rng(seed)
    sources = _sample_sources(sources, rng)
    variables, order = Variables.from_sources(sources)
    names = _make_variable_names(tuple(order))
    required_edges, banned_edges = _read_constraints(required, forbidden, names)
    required_nodes = {v for edge in required_edges for v in edge}
    constrained = required_nodes.union(*banned_edges)

    # If the domain nearly determines the label, no test can condition on the domain.
    is_confounded = np.count_nonzero(sources.counts) < 1.5 * sources.n_domains
    excluded = {a for a, b in banned_edges if b == LABEL and (b, a) in banned_edges}
    features = [v for v in range(variables.n_features) if v not in excluded]
    skeleton = Skeleton(TESTS[test](variables), alpha, max_conditions)
    conditions = frozenset(() if is_confounded else {DOMAIN})
    relevant = screen_features(skeleton.test, features, alpha, conditions)
    unconstrained = [v for v in relevant if v not in constrained]

    groups: dict[int, list[int]] = {}
    if is_confounded:
        groups = dict.fromkeys(unconstrained[:1], unconstrained)
        nodes = {LABEL, DOMAIN, *required_nodes, *_replace_by_groups(relevant, groups)}
        for a, b in combinations(nodes, 2):
            skeleton.add_edge(a, b)
        dag = orient_edges(skeleton, required_edges, banned_edges)
    elif len(unconstrained) > OPTIONS.max_relevant:
        member_lists, components = group_features(variables, unconstrained, alpha)
        groups = dict(enumerate(member_lists, variables.n_features))
        names |= {v: names[members[0]] for v, members in groups.items()}
        variables = variables.append_features(components)
        skeleton = Skeleton(TESTS[test](variables), alpha, max_conditions)
        # One component shows neither a group's conditional independence of the label nor how its
        # mechanism changes. So each group is a child, and there is no test of joint changes.
        edges = [*required_edges, *((LABEL, v) for v in groups)]
        search_skeleton(skeleton, _replace_by_groups(relevant, groups), (), edges)
        dag = orient_edges(skeleton, edges, banned_edges)
    else:
        others = [v for v in features if v not in relevant]
        relevant += screen_pairs(skeleton.test, others, alpha)
        search_skeleton(skeleton, relevant, range(variables.n_features), required_edges)
        can_permute = sources.n_domains >= OPTIONS.min_domains
        change_test = ChangeTest(variables, rng) if can_permute else None
        dag = orient_edges(skeleton, required_edges, banned_edges, change_test)

    result = SearchResult(dag, required_nodes, groups, names)
    graph = result.build_graph(find_supernodes(dag))
    expected = {
        (names[a], names[b]): (a, b) in required_edges for a, b in required_edges + banned_edges
    }
    if any(_has_edge(graph, *edge) != is_required for edge, is_required in expected.items()):
        graph = result.build_graph([])  # the supernodes violate a constraint
    if not stability:
        return graph
    fast_test = skeleton.test if isinstance(skeleton.test, FeatureTest) else FeatureTest(variables)
    subsampling = None if is_confounded else StabilitySelection(fast_test, variables, alpha, rng)
    return result.add_support(graph, sources, subsampling)


def _replace_by_groups(features: list[int], groups: dict[int, list[int]]) -> list[int]:
    """Replace each group's first member by the group's variable, and drop its other members."""
    variable = {member: v for v, members in groups.items() for member in members}
    return list(dict.fromkeys(variable.get(feature, feature) for feature in features))


def _has_edge(graph: AugmentedDAG, parent: str, child: str) -> bool:
    return child in graph.nodes and parent in graph.parents(child)


def _sample_sources(sources: Sources, rng: np.random.Generator) -> Sources:
    """Return about `OPTIONS.max_rows` rows, from few enough domains that each keeps some.

    Rare classes are subsampled less. Selecting rows by the label alone changes neither its blanket
    nor the mechanisms of its children.
    """
    n_rows, n_domains = len(sources.strata), sources.n_domains
    if n_rows <= OPTIONS.max_rows:
        return sources
    n_kept = max(OPTIONS.min_sampled_domains, n_domains * OPTIONS.max_rows // n_rows)
    rows = np.flatnonzero(rng.permutation(n_domains)[sources.domain] < n_kept)
    fractions = compute_class_fractions(np.bincount(sources.strata[rows]), OPTIONS.max_rows)
    return sources.take(rows[rng.random(len(rows)) < fractions[sources.strata[rows]]])


def _make_variable_names(features: tuple[str, ...]) -> dict[int, str]:
    index = pd.Index(features)
    if index.has_duplicates:
        raise ValueError(
            f"Several columns are named {index[index.duplicated()][0]!r}, and a graph's node "
            "names must be unique. Rename them."
        )
    return dict(enumerate(features)) | {LABEL: choose_label_name(features)}


def _read_constraints(
    required: Iterable[Edge], forbidden: Iterable[Edge], names: dict[int, str]
) -> tuple[list[DirectedEdge], list[DirectedEdge]]:
    required_edges, banned_edges = sorted(check_edges(required)), sorted(check_edges(forbidden))
    variable = {name: v for v, name in names.items()}
    if unknown := sorted(set().union(*required_edges, *banned_edges) - variable.keys()):
        raise ValueError(
            f"The required or forbidden edges name {unknown}, which X does not have. Use its "
            f"column names (x0, x1, … for an array), and {names[LABEL]!r} for the label."
        )
    if conflicts := sorted(set(required_edges) & set(banned_edges)):
        raise ValueError(f"The edges {conflicts} are both required and forbidden. Choose one.")
    AugmentedDAG(required_edges, label=names[LABEL])  # raises on a cycle
    return (
        [(variable[a], variable[b]) for a, b in required_edges],
        [(variable[a], variable[b]) for a, b in banned_edges],
    )
