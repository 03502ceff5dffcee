"""Graphs of more relevant features than the search takes one by one."""

import numpy as np
import pytest

from skda import AugmentedDAG, learn_augmented_dag
from skda._dag.graph.options import OPTIONS
from tests.dag.graph.test_learn import make_names, make_noise


def make_blocks(n_blocks, size, n_rows=900):
    """Return features that each read one factor, with either sign, and the factors' noise."""
    X, y, groups = make_noise(n_blocks * (size + 1), n_rows)
    factors, X = X[:, :n_blocks], X[:, n_blocks:]
    signs = (-1) ** np.arange(X.shape[1])
    return 0.6 * X + signs * (factors + y[:, None]).repeat(size, axis=1), y, groups, factors


@pytest.mark.parametrize(("n_blocks", "size"), [(1, 40), (3, 10), (8, 4), (5, 400)])
def test_correlated_blocks_are_the_supernodes(n_blocks, size):
    X, y, groups, _ = make_blocks(n_blocks, size)
    graph = learn_augmented_dag(X, y, groups)
    expected = {make_names(range(i * size, (i + 1) * size)) for i in range(n_blocks)}
    assert set(graph.supernodes) == expected
    assert graph.children("y") == make_names(range(n_blocks * size))


def test_the_search_finds_edges_and_changes_among_groups():
    X, y, groups, factors = make_blocks(4, 10)
    X[:, 10:20] += (-1) ** np.arange(10) * (0.7 * factors[:, [0]] + groups[:, None])
    X[:, 35] += groups
    graph = learn_augmented_dag(X, y, groups, alpha=0.01)
    assert graph == AugmentedDAG(
        [("y", "x0"), ("y", "x10"), ("y", "x20"), ("y", "x30"), ("x0", "x10")],
        changing=["x10", "x30"],
        supernodes=[make_names(range(i, i + 10)) for i in (0, 10, 20, 30)],
    )
    assert next(iter(graph.member_shifts("x30"))) == "x35"
    assert graph.edge_stability("x3", "x17") == graph.theta_stability("x17") == 1


def test_changes_that_cancel_in_the_component_are_found():
    X, y, groups, _ = make_blocks(1, 30)
    X[:, [0, 1]] += groups[:, None]
    graph = learn_augmented_dag(X, y, groups, alpha=0.01)
    assert graph.changing == make_names(range(30))
    assert set(list(graph.member_shifts("x0"))[:2]) == {"x0", "x1"}
    assert graph.theta_stability("x0") == 1


def test_many_blocks_give_few_groups():
    X, y, groups, _ = make_blocks(30, 3)
    graph = learn_augmented_dag(X, y, groups)
    assert len(graph.supernodes) == OPTIONS.max_groups
    assert graph.markov_blanket == make_names(range(90))


def test_uncorrelated_features_stay_ungrouped_up_to_max_nodes():
    X, y, groups = make_noise(300)
    X += 0.15 * y[:, None]
    X[:, 7] += y
    graph = learn_augmented_dag(X, y, groups)
    (rest,) = graph.supernodes
    assert len(rest) > 40
    assert "x7" in set(graph.markov_blanket) - set(rest)
    assert len(graph.mechanisms) <= OPTIONS.max_nodes


def test_categorical_and_missing_values_join_their_block():
    X, y, groups, _ = make_blocks(2, 15)
    table = X.astype(object)
    table[:, 0] = np.array(["low", "middle", "high"])[np.digitize(X[:, 0], [1, 2])]
    table[::5, 20] = np.nan
    graph = learn_augmented_dag(table, y, groups)
    assert set(graph.supernodes) == {make_names(range(15)), make_names(range(15, 30))}
