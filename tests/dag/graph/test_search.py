"""The skeleton and its orientation, with d-separation in place of a statistical test."""

from itertools import combinations

import networkx
import numpy as np
import pytest

from skda._dag.graph.changes import ChangeTest
from skda._dag.graph.orientation import find_supernodes, orient_edges
from skda._dag.graph.skeleton import Skeleton, screen_features, search_skeleton
from skda._dag.graph.variables import DOMAIN, LABEL, Variables

FIGURE_1 = [(0, LABEL), (LABEL, 1), (3, 1), (LABEL, 2), (1, 2), (LABEL, 4), (3, 5), (2, 6)]


def find_skeleton(edges, changing=(), n_features=7):
    truth = networkx.DiGraph([*edges, *((DOMAIN, v) for v in changing)])
    truth.add_nodes_from([LABEL, DOMAIN, *range(n_features)])

    def query_oracle(first, second, given):
        def is_dependent(a, b):
            return a == b or not networkx.is_d_separator(truth, a, b, set(given))

        return 100.0 * np.array([[is_dependent(a, b) for b in second] for a in first])

    skeleton = Skeleton(query_oracle, 0.05, max_conditions=n_features)
    search_skeleton(
        skeleton,
        screen_features(query_oracle, range(n_features), 0.05, frozenset({DOMAIN})),
        range(n_features),
        (),
    )
    return skeleton, truth


def find_blanket(parents):
    family = {LABEL, *(v for v in parents if LABEL in parents[v])}
    return family.union(*(parents[v] for v in family)) - {LABEL, DOMAIN}


@pytest.mark.parametrize("seed", range(25))
def test_oracle_gives_the_exact_blanket(seed):
    rng = np.random.default_rng(seed)
    order = rng.permutation([LABEL, *range(5)]).tolist()
    edges = [pair for pair in combinations(order, 2) if rng.random() < 0.35]
    skeleton, truth = find_skeleton(edges, [v for v in order if rng.random() < 0.4], 5)
    assert skeleton.neighbours[LABEL] == set(networkx.all_neighbors(truth, LABEL))
    assert find_blanket(orient_edges(skeleton).parents) == find_blanket(
        {v: set(truth.pred[v]) for v in truth}
    )


def test_figure_1_is_oriented_but_for_the_edge_between_changing_roots():
    skeleton, _ = find_skeleton(FIGURE_1, [0, LABEL, 1, 2, 5])
    parents = orient_edges(skeleton).parents
    assert parents[1] == {DOMAIN, LABEL, 3}
    assert parents[2] == {DOMAIN, LABEL, 1}
    assert parents[4] == {LABEL}
    assert parents[0] == {DOMAIN, LABEL}


@pytest.mark.parametrize("changing", [0, LABEL])
@pytest.mark.parametrize("edge", [(0, LABEL), (LABEL, 0)])
def test_one_theta_orients_an_edge(edge, changing):
    parents = orient_edges(find_skeleton([edge], [changing], 1)[0]).parents
    assert edge[0] in parents[edge[1]]


def test_independent_changes_overrule_the_tie_break():
    skeleton, _ = find_skeleton([(0, LABEL)], [0, LABEL], 1)
    dag = orient_edges(skeleton, change_test=lambda cause, effect: 9.0 * (cause[0] == LABEL))
    assert dag.parents[LABEL] == {DOMAIN, 0}


def test_dependent_changes_merge_children_but_never_the_label():
    edges = [(LABEL, 0), (LABEL, 1), (LABEL, 2), (0, 1)]
    skeleton, _ = find_skeleton(edges, [LABEL, 0, 1, 2], 3)
    dag = orient_edges(skeleton, change_test=lambda cause, effect: 9.0)
    assert find_supernodes(dag) == [{0, 1}]
    assert dag.parents[LABEL] == {DOMAIN}


@pytest.mark.parametrize("seed", range(20))
def test_inconsistent_test_results_still_give_a_dag(seed):
    rng = np.random.default_rng(seed)
    skeleton = Skeleton(lambda a, b, given: rng.exponential(15, (len(a), len(b))), 0.05, 3)
    search_skeleton(skeleton, range(6), range(9), ())
    dag = orient_edges(skeleton, change_test=lambda cause, effect: rng.exponential(3))
    assert not dag.get_undirected_edges()
    assert networkx.is_directed_acyclic_graph(networkx.DiGraph(dag.parents))


@pytest.mark.parametrize("shared", [False, True])
def test_change_test_on_linear_mechanisms(shared):
    rng = np.random.default_rng(0)
    domain, none, rejections = np.repeat(np.arange(12), 100), frozenset(), []
    for _ in range(20):
        first, second = 0.5 * rng.normal(size=(2, 12))[:, domain]
        cause = first + rng.normal(size=len(domain))
        effect = cause + (-first if shared else second) + rng.normal(size=len(domain))
        variables = Variables(np.array([cause, effect, domain, domain]), np.arange(4) > 1)
        rejections.append(ChangeTest(variables, rng)((0, none), (1, none | {0})) > -np.log(0.05))
    assert np.mean(rejections) > 0.8 if shared else np.mean(rejections) < 0.25
