"""`select_rows_to_label`, and the optimal design behind it."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skda import AugmentedDAGClassifier, AugmentedDAGRegressor, select_rows_to_label
from skda._numerics.design import OPTIONS, is_optimized_design, select_design
from skda.baselines import PoolSVM


def make_clusters(n_rows, seed):
    rng = np.random.default_rng(seed)
    cluster = rng.integers(4, size=n_rows)
    return rng.normal(8 * np.eye(4)[cluster]), cluster


@pytest.fixture(scope="module", params=[AugmentedDAGClassifier, AugmentedDAGRegressor])
def model(request):
    X, cluster = make_clusters(300, 0)
    return request.param(random_state=0).fit(X, cluster, np.arange(300) % 3)


def test_design_matches_greedy_search_of_posterior_variance():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(40, 2)), rng.random(40)
    kernel = rbf_kernel(X, gamma=0.5 / OPTIONS.kernel_width**2)

    def compute_variance(rows):
        observed = kernel[np.ix_(rows, rows)] + OPTIONS.noise_variance * np.eye(len(rows))
        return weights @ np.diag(kernel - kernel[rows].T @ np.linalg.solve(observed, kernel[rows]))

    rows = [0, 1]
    for _ in range(5):
        rows.append(min(set(range(40)) - set(rows), key=lambda i: compute_variance([*rows, i])))
    assert_array_equal(select_design(X, weights, X[:2], 5), rows[2:])


def test_design_larger_than_the_pool_has_distinct_rows():
    X = np.random.default_rng(0).normal(size=(OPTIONS.max_rows + 50, 2))
    rows = select_design(X, np.ones(len(X)), X[:0], len(X) - 1)
    assert len(set(rows)) == len(rows) == len(X) - 1


def test_selection_covers_every_cluster(model):
    X, cluster = make_clusters(3000, 1)
    rows = select_rows_to_label(make_pipeline(model), X, 4)
    assert sorted(cluster[rows]) == [0, 1, 2, 3]
    assert_array_equal(select_rows_to_label(model, X, 4), rows)


@pytest.mark.parametrize("method", ["adapt", "partial_adapt"])
def test_selection_avoids_labelled_clusters(model, method):
    X, cluster = make_clusters(200, 1)
    is_labelled = (cluster < 2) & (np.arange(200) < 40)
    adapted = getattr(model, method)(X, y=np.where(is_labelled, cluster, np.nan))
    assert sorted(cluster[select_rows_to_label(adapted, X, 2)]) == [2, 3]
    remaining = select_rows_to_label(adapted, X, np.sum(~is_labelled))
    assert_array_equal(np.sort(remaining), np.flatnonzero(~is_labelled))


def test_duplicate_and_empty_rows_are_selected_last(model):
    X = np.r_[np.full((20, 4), np.nan), np.repeat(8 * np.eye(4), 5, axis=0)]
    assert sorted(select_rows_to_label(model, X, 4) // 5) == [4, 5, 6, 7]
    assert len(set(select_rows_to_label(model, X, 30))) == 30


def test_invalid_arguments_are_rejected(model):
    X, cluster = make_clusters(30, 1)
    with pytest.raises(ValueError, match="only 30 rows"):
        select_rows_to_label(model, X, 31)
    with pytest.raises(ValueError, match="n_rows"):
        select_rows_to_label(model, X, 0)
    with pytest.raises(TypeError, match="adapts without labels"):
        select_rows_to_label(make_pipeline(StandardScaler(), PoolSVM()).fit(X, cluster), X, 3)


def test_design_is_distinguished_from_random_rows():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(400, 5)) / 2 + rng.integers(3, size=(400, 1)), np.ones(400)
    rows = select_design(X, weights, X[:0], 10)
    assert is_optimized_design(X, weights, X[rows])
    assert is_optimized_design(np.delete(X, rows, axis=0), weights[10:], X[rows])
    subsets = [rng.permutation(400)[:10] for _ in range(30)]
    assert sum(is_optimized_design(X, weights, X[subset]) for subset in subsets) <= 2
    assert not is_optimized_design(X, weights, X[X[:, 0].argsort()[:10]])
