from dataclasses import replace

import numpy as np
from numpy.testing import assert_allclose

from skda._data.sources import Sources
from skda._manifold import source_densities
from skda._manifold.kernel_pca import project_embeddings
from skda._numerics.ragged import concatenate_batches


def make_sources(positions, n_rows, rng):
    """Return two classes that differ in column 1, with a domain shift in column 0."""
    domain = np.repeat(np.arange(len(positions)), n_rows)
    y = np.arange(len(domain)) % 2
    X = np.c_[np.array(positions)[domain], 3 * y] + rng.normal(size=(len(y), 2))
    return Sources.from_arrays(X, y, domain)


def test_interpolation_weights_are_centred_on_batch():
    rng, positions = np.random.default_rng(0), 2.0 * np.arange(-7, 8)
    fitted = source_densities.SourceDensities.fit(
        make_sources(positions, 200, rng), np.full(2, 1e-3), rng
    )
    chart = fitted.locate_batches(
        *concatenate_batches([make_sources([9.0], 400, rng).X, make_sources([-5.0], 300, rng).X])
    )
    assert set(positions[chart.sources[0, np.argsort(chart.weights[0])[-2:]]]) == {8, 10}
    assert_allclose(np.sum(chart.weights * positions[chart.sources], axis=1), [9, -5], atol=0.3)
    assert_allclose(
        fitted.interpolate_mechanism(chart).density.coef[0, :, 0], [[9, 0], [9, 3]], atol=1
    )


def test_manifold_size_is_limited_to_max_sources(monkeypatch):
    monkeypatch.setattr(
        source_densities, "OPTIONS", replace(source_densities.OPTIONS, max_sources=4)
    )
    rng = np.random.default_rng(0)
    fitted = source_densities.SourceDensities.fit(
        make_sources(range(9), 20, rng), np.full(2, 1e-3), rng
    )
    assert project_embeddings(fitted.manifolds, fitted.embeddings).shape == (9, 2, 3)
    assert fitted.by_source[8].covariance is fitted.average.density.covariance
