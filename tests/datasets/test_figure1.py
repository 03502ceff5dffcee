import numpy as np
import pytest
from scipy.stats import kruskal

from skda.datasets._figure1 import make_figure1


def test_graph_is_the_factorisation_of_the_paper():
    graph = make_figure1(2, 10, random_state=0).graph
    assert {node: graph.parents(node) for node in graph.nodes} == {
        "x0": (),
        "y": ("x0",),
        "x1": ("x3", "y"),
        "x2": ("x1", "y"),
        "x3": (),
        "x4": ("y",),
        "x5": ("x3",),
        "x6": ("x2",),
    }
    assert graph.changing == ("x0", "x1", "x2", "x5", "y")


def test_nodes_are_standardised_over_all_domains_and_only_changing_ones_move():
    data = make_figure1(5, 400, random_state=0)
    np.testing.assert_allclose(data.X.mean(axis=0), 0, atol=1e-12)
    np.testing.assert_allclose(data.X.std(axis=0), 1)
    assert set(data.y) == {0, 1}
    changing, invariant = (kruskal(*data.X[:, i].reshape(5, -1)).pvalue for i in (0, 3))
    assert changing < 1e-6
    assert invariant > 0.01


def test_sizes_per_domain_and_seeds():
    first, again, other = (make_figure1(3, [5, 20, 7], random_state=seed) for seed in (0, 0, 1))
    assert np.bincount(first.groups).tolist() == [5, 20, 7]
    np.testing.assert_array_equal(first.X, again.X)
    assert not np.allclose(first.X, other.X)


@pytest.mark.parametrize(("n_domains", "n_samples"), [(0, 10), (2, 0), (3, [10, 10])])
def test_bad_sizes(n_domains, n_samples):
    with pytest.raises(ValueError, match="one for each domain"):
        make_figure1(n_domains, n_samples)
