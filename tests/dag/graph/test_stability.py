import numpy as np
import pytest

from skda import learn_augmented_dag
from skda._dag.graph import learn_graph
from skda._dag.graph.independence import FeatureTest, compute_evidence
from skda._dag.graph.residuals import Residuals
from skda._dag.graph.stability import StabilitySelection, compute_member_shifts
from skda._dag.graph.variables import LABEL
from skda._data.sources import Sources
from skda.datasets import make_figure1
from tests.dag.graph.test_independence import make_variables
from tests.dag.graph.test_learn import make_noise


def test_a_sample_of_blocks_equals_a_test_of_those_blocks_alone():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 8, 3, 2, 400))
    y += 0.05 * x
    dof, kept = np.full(8, 400.0), rng.random((5, 8)).argsort(axis=1) < 4
    actual = compute_evidence(
        Residuals.from_values(x), Residuals.from_values(y), dof, kept.astype(float)
    )
    separate = [
        compute_evidence(Residuals.from_values(x[k]), Residuals.from_values(y[k]), dof[k])[0]
        for k in kept
    ]
    np.testing.assert_allclose(actual, separate, rtol=0.01, atol=0.01)


@pytest.mark.parametrize("n_domains", [2, 3, 8, 100])
def test_null_stability_is_about_alpha(n_domains):
    X, y, groups = make_noise(41, 1200, n_domains)
    X += y[:, None]
    data = make_variables(X.T, y, groups)
    subsampling = StabilitySelection(FeatureTest(data), data, 0.05, np.random.default_rng(0))
    assert (
        0.01
        < np.mean([subsampling.compute_edge_stability(v, v + 1, {LABEL}) for v in range(40)])
        < 0.09
    )
    assert (
        0.01 < np.mean([subsampling.compute_theta_stability(v, {LABEL}) for v in range(40)]) < 0.09
    )


def test_effect_in_one_source_has_stability_one_half():
    X, y, groups = make_noise(3, 2400, 8)
    X[:, 0] += y + 0.3 * groups
    X[:, 1] += y + 2 * (groups == 0)
    X[:, 2] += 2 * y * (groups == 0)
    graph = learn_augmented_dag(X, y, groups, alpha=0.01)
    assert graph.edge_stability("y", "x0") == graph.edge_stability("y", "x1") == 1
    assert graph.theta_stability("x0") == 1
    assert graph.theta_stability("x1") == pytest.approx(0.5, abs=0.15)
    assert graph.edge_stability("y", "x2") == pytest.approx(0.5, abs=0.15)


def test_a_change_that_is_opposite_in_two_classes_is_stable():
    X, y, groups = make_noise(1, n_domains=2)
    X[:, 0] += (2 * y - 1) * (0.5 + groups)
    assert learn_augmented_dag(X, y, groups).theta_stability("x0") == 1


@pytest.mark.parametrize("n_domains", [1, 2, 5])
def test_stability_covers_all_edges_and_thetas_and_does_not_change_the_graph(n_domains):
    data = make_figure1(n_domains, 800, random_state=0)
    sources = Sources.from_arrays(data.X, data.y, data.groups)
    graph, plain = (learn_graph(sources, 0, stability=flag) for flag in (True, False))
    assert graph == plain
    assert hash(graph) == hash(plain)
    assert all(0 <= graph.edge_stability(*edge) <= 1 for edge in graph.edges)
    assert all(0 <= graph.theta_stability(name) <= 1 for name in graph.changing)
    assert str(graph).count("%") == len(graph.edges) + len(graph.changing) > 0
    assert "%" not in str(plain)


def test_shifts_are_in_standard_deviations_and_ignore_the_class_prior():
    X, _, groups = make_noise(2, 4000, 40)
    y = (np.random.default_rng(1).random(4000) < (groups + 5) / 50).astype(int)
    X[:, 0] += 0.75 * (-1) ** groups
    X[:, 1] += 3 * y
    shifts = compute_member_shifts(Sources.from_arrays(X, y, groups), ["x0", "x1"])
    assert shifts == pytest.approx({"x0": 0.75 / 1.25, "x1": 0}, abs=0.05)
