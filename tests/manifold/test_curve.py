import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from skda._manifold.curve import STEPS, Curve, PeriodicProcess
from skda._numerics.ordering import find_short_tour


def make_embeddings(angles):
    """Return two classes on a closed curve that nearly self-intersects at an angle of π."""
    rotation = np.exp(1j * np.asarray(angles))[:, None]
    points = np.dstack([rotation**2 * [1, 1], 0.3 * rotation * [1, 1], 0.6 * rotation * [1, -1]])
    return 0.2 * np.dstack([points.real, points.imag])


def fit_curve(angles):
    return Curve.fit(make_embeddings(angles).reshape(len(angles), -1), make_embeddings(angles))


@pytest.mark.parametrize("n", [1, 2, 3, 30])
def test_short_tour_follows_circle(n):
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, n)
    points = np.c_[np.cos(angles), np.sin(angles)]
    ranks = np.argsort(np.argsort(angles))[find_short_tour(cdist(points, points))]
    assert sorted(ranks) == list(range(n))
    assert set(np.diff(ranks) % n) in ({1}, {n - 1}, set())


def test_kriging_matches_gaussian_process_with_vague_mean():
    process, positions = PeriodicProcess(np.array([0, 0.5, 2, 4]), 0.7, 0.1), np.array([0.2, 5])
    weights, variances = process.compute_kriging_weights(positions)
    cross = process.compute_kernel(positions) + 1e4
    expected = cross @ np.linalg.inv(process.compute_covariance() + 1e4)
    assert_allclose(weights, expected, atol=1e-3)
    assert_allclose(variances, 1.1 + 1e4 - np.sum(expected * cross, axis=1), atol=1e-3)


@pytest.mark.parametrize("positive_fraction", [0.1, 0.5, 1])
def test_posterior_recovers_embedding_between_sources_for_any_class_prior(positive_fraction):
    angles, (truth,) = np.arange(2, 19) * np.pi / 10, make_embeddings([0])
    curve = fit_curve(angles)
    weights = (
        curve.compute_posterior([[1 - positive_fraction, positive_fraction]] @ truth, 1000)[0]
        @ curve.weights
    )
    assert_allclose(np.tensordot(weights, make_embeddings(angles), axes=1), truth, atol=0.05)


def test_posterior_keeps_both_branches_for_ambiguous_batch():
    angles = np.arange(20) * np.pi / 10
    curve = fit_curve(angles)
    [posterior] = curve.compute_posterior(make_embeddings([0, np.pi]).mean(axis=(0, 1))[None], 200)
    nearest = curve.weights.argmax(axis=1)
    assert len(posterior) == len(STEPS) * len(angles)
    assert posterior[nearest == 0].sum() > 0.3
    assert posterior[nearest == 10].sum() > 0.3
