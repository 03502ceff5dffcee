import numpy as np
import pytest
from numpy.testing import assert_allclose

from skda._manifold.covariances import (
    compute_contrasts,
    estimate_cell_covariances,
    estimate_distance_from_identity,
)


@pytest.mark.parametrize("n", [1, 2, 7])
def test_contrasts_are_orthonormal_and_sum_to_zero(n):
    matrix = compute_contrasts(np.eye(n))
    assert_allclose(matrix @ matrix.T, np.eye(n - 1), atol=1e-12)
    assert_allclose(matrix.sum(axis=1), 0, atol=1e-12)


def test_distance_estimate_is_unbiased_in_tiny_samples():
    variances = np.array([3, 1, 1, 0.2])
    samples = np.random.default_rng(0).normal(size=(3000, 5, 4)) * np.sqrt(variances)
    assert estimate_distance_from_identity(samples) == pytest.approx(
        np.sum((variances - 1) ** 2), rel=0.1
    )


@pytest.mark.parametrize("change", [0, 0.8])
def test_cell_covariances_are_pooled_unless_sources_differ(change):
    rng = np.random.default_rng(0)
    variances = 1 + change * rng.choice([-1, 1], size=(20, 6))
    cells = [[5 + rng.normal(size=(60, 6)) * np.sqrt(row), np.empty((0, 6))] for row in variances]
    actual = np.array(estimate_cell_covariances(cells, np.tile(np.eye(6), (2, 1, 1)), np.zeros(6)))
    error = np.abs(np.diagonal(actual[:, 0], axis1=1, axis2=2) - variances).mean()
    assert error < (0.2 if change else 0.05)
    assert_allclose(actual[:, 1], np.tile(np.eye(6), (20, 1, 1)))
