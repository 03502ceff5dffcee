import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from sklearn.decomposition import KernelPCA
from sklearn.metrics.pairwise import rbf_kernel

from skda._manifold.kernel_pca import Manifold

EMBEDDINGS, NEW = np.split(np.random.default_rng(0).normal(size=(9, 4)), [6])


def test_coordinates_match_kernel_pca():
    manifold = Manifold.fit(EMBEDDINGS)
    reference = KernelPCA(5, kernel="rbf", gamma=0.5 / manifold.width**2).fit(EMBEDDINGS)
    signs = np.sign(reference.transform(EMBEDDINGS)[0])
    assert_allclose(manifold.compute_coordinates(NEW), signs * reference.transform(NEW), atol=1e-9)


@pytest.mark.parametrize("sources", [[0], [0, 1], [0, 0, 1], range(6)])
def test_error_is_zero_at_every_source(sources):
    manifold = Manifold.fit(EMBEDDINGS[sources])
    assert_allclose([manifold.compute_error(row)[0] for row in EMBEDDINGS[sources]], 0, atol=1e-9)


def test_error_is_distance_to_affine_span():
    manifold = Manifold.fit(EMBEDDINGS)
    kernel = rbf_kernel(np.vstack([EMBEDDINGS, NEW[0]]), gamma=0.5 / manifold.width**2)
    features = np.linalg.cholesky(kernel)
    differences = features[1:] - features[0]
    residual = np.linalg.lstsq(differences[:-1].T, differences[-1], rcond=None)[1]
    assert_allclose(manifold.compute_error(NEW[0])[0], residual)


def test_error_gradient_matches_finite_differences():
    manifold = Manifold.fit(EMBEDDINGS)
    numeric = approx_fprime(NEW[0], lambda embedding: manifold.compute_error(embedding)[0])
    assert_allclose(manifold.compute_error(NEW[0])[1], numeric, atol=1e-6)
