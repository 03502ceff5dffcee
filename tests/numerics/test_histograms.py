"""Ordinal classes, such as positions along a corridor."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

from skda import AugmentedDAGClassifier
from skda._numerics.class_prior import ClassPriorAssumption
from skda._numerics.histograms import BIN_WIDTH, N_BINS, OPTIONS, Histograms
from skda._numerics.ordering import MIN_ORDINAL_POINTS, compute_ordinal_ranks

N_CLASSES, N_SIGNALS = 10, 12
UNIFORM_PRIOR = ClassPriorAssumption(
    np.full(N_CLASSES, 1000), np.full(N_CLASSES, 1 / N_CLASSES), True
)
NONE_EXCLUDED = np.zeros(N_SIGNALS, dtype=bool)


def make_signal_strengths(n_domains, seed):
    """Return signals that decay with distance, with an offset per domain, class and signal."""
    rng = np.random.default_rng(seed)
    y, groups = np.tile(np.arange(N_CLASSES), 30 * n_domains), np.arange(n_domains).repeat(300)
    distances = np.arange(N_CLASSES)[:, None] - np.linspace(0, N_CLASSES - 1, N_SIGNALS)
    means = 1.5 - 0.45 * np.abs(distances) + rng.normal(0, 0.5, (n_domains, *distances.shape))
    return means[groups, y] + rng.normal(0, 0.3, (len(y), N_SIGNALS)), y, groups


@pytest.fixture(scope="module")
def model():
    X, y, _ = make_signal_strengths(3, seed=0)
    return Histograms.fit(X, y, np.ones(N_SIGNALS), np.bincount(y) / len(y))


def test_ordinal_ranks_follow_curve_for_any_row_order():
    order = np.random.default_rng(0).permutation(12)
    points = np.c_[np.cos(order / 6), np.sin(order / 6)]
    ranks, is_ordinal = compute_ordinal_ranks(points)
    assert is_ordinal
    assert_array_equal(np.abs(ranks - ranks[order.argmin()]), order)


def test_ordinal_ranks_prefer_given_order_to_adjacent_swap():
    points = np.array([0, 1, 2, 4, 3, 5, 6, 7, 8, 9.0])[:, None]
    assert_array_equal(compute_ordinal_ranks(points)[0], np.arange(10))


@pytest.mark.parametrize(
    "points",
    [
        np.random.default_rng(0).normal(size=(12, 5)),
        np.zeros((12, 2)),
        np.arange(MIN_ORDINAL_POINTS - 1.0)[:, None],
    ],
    ids=["scattered", "equal", "few"],
)
def test_unordered_points_are_not_ordinal(points):
    assert not compute_ordinal_ranks(points)[1]


def test_density_is_kernel_estimate_over_values_and_adjacent_classes(model):
    X, y, _ = make_signal_strengths(3, seed=0)
    centres = BIN_WIDTH * (np.arange(N_BINS) - N_BINS // 2)
    values = X[:, model.columns[0]].clip(centres[0], centres[-1])
    for rank in 0, 4:
        weights = norm.pdf(y, rank, OPTIONS.rank_bandwidth)
        kernels = norm.pdf(centres[:, None], values, OPTIONS.source_bandwidth)
        expected = kernels @ weights / weights.sum() + OPTIONS.density_floor
        assert_allclose(model.density[: len(centres), rank], expected, atol=0.01)


def test_adapted_histograms_improve_accuracy(model):
    gains = []
    for seed in range(1, 5):
        X, y, _ = make_signal_strengths(1, seed)
        tables = np.log(model.density), model.infer_table(X, UNIFORM_PRIOR, NONE_EXCLUDED)
        before, after = (
            np.mean(model.compute_scores(X, table).argmax(axis=1) == y) for table in tables
        )
        gains.append(after - before)
    assert np.mean(gains) > 0.1


def test_excluded_column_does_not_affect_scores(model):
    (X, _, _), excluded = make_signal_strengths(1, seed=1), np.arange(N_SIGNALS) < 3
    actual, perturbed = (
        model.compute_scores(rows, model.infer_table(rows, UNIFORM_PRIOR, excluded))
        for rows in (X, X - excluded)
    )
    assert_allclose(actual, perturbed)


def test_histogram_expert_is_used_only_for_ordinal_classes():
    X, y, groups = make_signal_strengths(3, seed=0)
    fitted = AugmentedDAGClassifier(random_state=0).fit(X, y * 7 % N_CLASSES, groups)
    assert fitted.weights_["whole"].idxmax() == "histograms"

    X = np.random.default_rng(0).normal(size=(len(y), N_CLASSES)) + 3 * np.eye(N_CLASSES)[y]
    assert (
        "histograms" not in AugmentedDAGClassifier(random_state=0).fit(X, y, groups).weights_.index
    )
