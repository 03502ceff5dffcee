"""The maps, against their definitions."""

import numpy as np
from numpy.testing import assert_allclose

from skda._data.sources import Sources
from skda._numerics.alignment import Moments
from skda.preprocessing._correction import AffineCorrection, match_class_means
from skda.preprocessing._outliers import OutlierRule, compute_trimmed_moments, mask_outliers
from skda.preprocessing._reference import fit_source_offsets


def test_source_offsets_equal_least_squares():
    rng = np.random.default_rng(0)
    domain = rng.integers(3, size=600)
    y = rng.binomial(2, np.array([0.1, 0.5, 0.9])[domain])
    X = rng.normal(size=(600, 2)) + 2 * y[:, None] + rng.normal(size=(3, 2))[domain]
    X[rng.random(600) < 0.3, 1] = np.nan
    for column, actual in zip(
        X.T, fit_source_offsets(Sources.from_arrays(X, y, domain)).T, strict=True
    ):
        is_observed = ~np.isnan(column)
        design = np.c_[np.eye(3)[domain], np.eye(3)[y]][is_observed]
        effects = np.linalg.lstsq(design, column[is_observed])[0][:3]
        assert_allclose(actual, effects - effects[domain[is_observed]].mean(), atol=0.01)


def test_blockwise_moments_equal_direct_moments():
    rng = np.random.default_rng(0)
    values = rng.standard_t(1, size=(3000, 100)) + 1e6 * rng.integers(2, size=100)
    values[rng.random(values.shape) < 0.2] = np.nan
    values[:, 0] = np.nan
    fences = OutlierRule(np.full(100, 20.0), np.full(100, 10.0)).compute_fences(values[:500])
    assert_allclose(
        compute_trimmed_moments(values, fences), Moments.from_rows(mask_outliers(values, fences))
    )


def test_match_class_means_preserves_overall_mean():
    rng = np.random.default_rng(0)
    membership = np.eye(3)[np.arange(3000) % 3]
    means = 4 * (np.eye(3, 5) - np.eye(3, 5).mean(axis=0))
    domain_means = means + rng.normal(scale=0.5, size=means.shape)
    z = membership @ domain_means + rng.normal(scale=0.5, size=(3000, 5))
    z -= z.mean(axis=0)
    weights, offsets = match_class_means(z, membership, membership, means, np.ones(5))
    before, after = (membership.T @ rows / 1000 - means for rows in (z, z - z @ weights @ offsets))
    assert np.linalg.norm(after) < 0.2 * np.linalg.norm(before)
    assert_allclose(after.mean(axis=0), 0, atol=1e-9)


def test_match_class_means_preserves_distant_unshifted_class():
    membership = np.eye(2)[(np.arange(3000) < 60).astype(int)]
    means = np.array([[-0.2, 0], [9.8, 0]])
    z = membership @ means + np.random.default_rng(0).normal(scale=0.3, size=(3000, 2))
    weights, offsets = match_class_means(z, membership, membership, means, np.ones(2))
    assert np.abs(z.clip(-6, 6) @ weights @ offsets).max() < 0.15


def test_inverse_is_exact_with_missing_values_and_outliers():
    rng = np.random.default_rng(0)
    mean, centre = rng.normal(size=(2, 6))
    std, reference_std = rng.uniform(0.5, 2, (2, 6))
    weights, offsets = 0.3 * rng.normal(size=(2, 6, 3))
    correction = AffineCorrection(mean, std, centre, reference_std, weights, offsets.T)
    values = 3 * rng.standard_t(2, size=(500, 6))
    values[rng.random(values.shape) < 0.2] = np.nan
    assert_allclose(correction.inverse_transform(correction.transform(values)), values, atol=1e-9)
