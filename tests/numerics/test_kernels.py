import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist
from sklearn.metrics.pairwise import rbf_kernel

from skda._numerics.kernels import (
    Nystrom,
    compute_gaussian_kernel,
    compute_mean_embeddings,
    compute_median_width,
    draw_centroids,
)


@pytest.fixture
def X():
    return np.random.default_rng(0).normal(size=(1000, 3))


def fit_nystrom(X, n_landmarks):
    return Nystrom.fit(X, n_landmarks, np.random.default_rng(0), centroid_rows=1)


def test_median_width(X):
    assert compute_median_width(X[:50]) == pytest.approx(np.median(pdist(X[:50])))
    assert compute_median_width(X) == pytest.approx(np.median(pdist(X)), rel=0.05)
    assert compute_median_width(X[::-1]) == compute_median_width(X)


def test_median_width_ignores_repeated_rows():
    assert compute_median_width(np.array([[0.0]] * 99 + [[3.0]])) == 3
    assert compute_median_width(np.ones((5, 2))) == compute_median_width(np.ones((1, 2))) == 1


def test_gaussian_kernel(X):
    assert_allclose(
        compute_gaussian_kernel(X[:9], X[5:20], 2), rbf_kernel(X[:9], X[5:20], gamma=1 / 8)
    )


@pytest.mark.parametrize(("n_rows", "error"), [(1, 1e-5), (40, 1e-5), (1000, 0.05)])
def test_nystrom_reproduces_kernel(X, n_rows, error):
    X = X[:n_rows]
    nystrom = fit_nystrom(X, 200)
    features = nystrom.transform(X)
    assert_allclose(features @ features.T, compute_gaussian_kernel(X, X, nystrom.width), atol=error)


@pytest.mark.parametrize(("n_rows", "n_groups"), [(3, 1), (20, 6), (100, 10)])
def test_centroids_are_means_of_disjoint_groups(n_rows, n_groups):
    weights = draw_centroids(np.eye(n_rows), 10, 3, np.random.default_rng(0))
    assert_allclose(np.sort(weights)[:, -3:], np.full((n_groups, 3), 1 / 3))
    assert np.count_nonzero(weights, axis=0).max() == 1


def test_centroids_approximate_kernel_as_well_as_rows(X):
    def compute_error(size):
        nystrom = Nystrom.fit(X, 50, np.random.default_rng(0), centroid_rows=size)
        features = nystrom.transform(X)
        return np.abs(features @ features.T - compute_gaussian_kernel(X, X, nystrom.width)).mean()

    assert compute_error(3) < 1.5 * compute_error(1)


def test_nystrom_on_constant_data():
    X = np.zeros((30, 2))
    assert_allclose(np.sum(fit_nystrom(X, 10).transform(X) ** 2, axis=1), 1, atol=1e-5)


def test_nystrom_is_stable_under_rounding(X):
    assert_allclose(
        fit_nystrom(X * (1 + 1e-15), 300).transform(X), fit_nystrom(X, 300).transform(X), atol=1e-7
    )


def test_embeddings_are_group_means(X, monkeypatch):
    monkeypatch.setattr("skda._utils.blocks.BLOCK_CELLS", 64)
    codes = 2 * (X[:, 0] > 1)
    expected = [np.sin(X[codes == 0]).mean(0), [0] * 3, np.sin(X[codes == 2]).mean(0), [0] * 3]
    assert_allclose(compute_mean_embeddings(np.sin, X, codes, 4), expected)


def test_inner_product_of_embeddings_is_mean_kernel(X):
    nystrom = fit_nystrom(X[:100], 100)
    a, b = X[:30], X[30:100]
    product = nystrom.embed(a) @ nystrom.embed(b).T
    assert_allclose(product, compute_gaussian_kernel(a, b, nystrom.width).mean(), atol=1e-6)


@pytest.mark.parametrize("width", [1e-9, 1e-3, 1.0])
def test_rounding_keeps_kernel_at_most_one(width):
    X = np.random.default_rng(0).normal(size=(200, 30))
    assert compute_gaussian_kernel(X, X, width).max() < 1 + 1e-11
