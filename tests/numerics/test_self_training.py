import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_circles
from sklearn.neighbors import kneighbors_graph

from skda._numerics.extra_trees import ExtraTrees
from skda._numerics.normalization import DomainNormalizer
from skda._numerics.self_training import (
    KERNEL_OPTIONS,
    LINEAR_OPTIONS,
    SelfTrainer,
    balance_classes,
    build_neighbor_graph,
    compute_leading_axes,
)


def predict_self_trained(X, y, X_new, options):
    X, X_new = (np.float32(rows - rows.mean(axis=0)) for rows in (X, X_new))
    trainer = SelfTrainer.fit(X, y, options, np.random.default_rng(0))
    discriminant = trainer.infer_discriminant(X_new, np.bincount(y) / len(y))
    return trainer.compute_logits(X_new, discriminant).argmax(axis=1)


def test_graph_matches_scikit_learn():
    Z = np.random.default_rng(0).normal(size=(60, 5)).astype(np.float32)
    directed = kneighbors_graph(Z, 4).toarray()
    expected = (directed + directed.T) / (directed + directed.T).sum(axis=1, keepdims=True)
    assert_allclose(build_neighbor_graph(Z, 4).toarray(), expected, atol=1e-6)


@pytest.mark.parametrize("strength", [0, 1])
def test_balancing_matches_prior_or_changes_nothing(strength):
    proba, prior = np.random.default_rng(0).dirichlet([6, 2, 1], 3000), np.array([0.2, 0.3, 0.5])
    balanced, _ = balance_classes(proba, prior, strength, n_iter=50)
    assert_allclose(balanced.mean(axis=0), prior if strength else proba.mean(axis=0), atol=0.005)


@pytest.mark.parametrize("n_columns", [8, 300])
def test_leading_axes_span_low_rank_rows(n_columns):
    rng = np.random.default_rng(0)
    X = np.float32(rng.normal(size=(100, 5)) @ rng.normal(size=(5, n_columns)))
    axes = compute_leading_axes(X, 5, rng)
    assert_allclose(X @ axes @ axes.T, X, atol=1e-3)


def test_self_training_follows_classes_that_moved():
    rng = np.random.default_rng(0)
    y, means = np.arange(900) % 6, rng.normal(size=(6, 60))
    moved = 0.4 * means + rng.normal(size=means.shape)
    X, X_new = means[y] + rng.normal(size=(900, 60)), moved[y] + rng.normal(size=(900, 60))
    nearest = np.linalg.norm((X_new - X_new.mean(0))[:, None] - means + means.mean(0), axis=2)
    assert np.mean(nearest.argmin(axis=1) == y) < 0.9
    assert np.mean(predict_self_trained(X, y, X_new, LINEAR_OPTIONS) == y) > 0.99


def test_kernel_variant_separates_concentric_classes():
    (X, y), (X_new, y_new) = (
        make_circles(400, noise=0.05, factor=0.3, random_state=seed) for seed in (0, 1)
    )
    assert np.mean(predict_self_trained(X, y, X_new, KERNEL_OPTIONS) == y_new) > 0.97


def test_boundary_lies_between_imbalanced_classes():
    rng, y = np.random.default_rng(0), np.int64(np.arange(1000) % 10 == 0)
    X, X_new = (2 * y[:, None] + rng.normal(size=(1000, 5)) for _ in range(2))
    assert np.mean(predict_self_trained(X, y, X_new, LINEAR_OPTIONS) == y) > 0.95


def test_normalizer_removes_location_and_scale_of_large_domain():
    rng = np.random.default_rng(0)
    normalizer = DomainNormalizer.fit(rng.normal(size=(200, 3)), np.zeros(200, int), shrinkage=0)
    X = 5 + [1, 2, 3] * rng.normal(size=(5000, 3))
    normalized = normalizer.normalize_rows(X, normalizer.infer_moments(X))
    assert_allclose([normalized.mean(axis=0), normalized.std(axis=0) - 1], 0, atol=0.01)


def test_extra_trees_interpolate_and_generalize():
    rng = np.random.default_rng(0)
    X = np.float32(rng.normal(size=(1500, 4)))
    y = (X[:, 0] * X[:, 1] > 0) + 2 * (X[:, 2] > 0)
    trees = ExtraTrees.fit(X[:1000], y[:1000], 20, rng)
    assert_array_equal(trees.predict_proba(X[:1000], 4), np.eye(4)[y[:1000]])
    assert np.mean(trees.predict_proba(X[1000:], 4).argmax(axis=1) == y[1000:]) > 0.85


def test_extra_trees_vote_for_majority_of_equal_rows():
    trees = ExtraTrees.fit(np.zeros((5, 2)), np.array([0, 1, 1, 1, 0]), 3, np.random.default_rng(0))
    assert_array_equal(trees.predict_proba(np.array([[0, 0], [1, 1]]), 2), [[0, 1], [0, 1]])


def test_extra_regression_trees_interpolate_between_rows():
    rng, grid = np.random.default_rng(0), np.linspace(0, 1, 50)[:, None]
    X = np.repeat([[0.0], [1.0]], 100, axis=0)
    trees = ExtraTrees.fit(X, 4 * X[:, 0], 1000, rng, min_split_rows=101)
    assert_allclose(trees.predict(grid), 4 * grid, atol=0.2)
    wide = np.c_[rng.normal(size=(50, 2)), grid]
    assert_array_equal(trees.map_columns(np.array([2])).predict(wide), trees.predict(grid))
