from dataclasses import astuple, replace

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy import linalg
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline

from skda._data.sources import Sources
from skda._numerics.kernels import Nystrom
from skda.baselines import DICA
from skda.baselines._dica import Moments


@pytest.fixture(scope="module")
def task(make_shifted_domains):
    """Sources of 15, 40 and 40 rows, and a target."""
    X, y, groups = make_shifted_domains(n_rows=40, n_classes=4, shift=2.0)
    return X[25:120], y[25:120], groups[25:120], X[120:]


def make_q_matrix(groups):
    sizes, m = np.bincount(groups)[groups], groups.max() + 1
    return np.where(groups[:, None] == groups, m - 1, -1) / (m**2 * np.outer(sizes, sizes))


def compute_reference_dica(X, y, groups, X_new, supervised):
    """Return the new rows' components, from the eigenproblem on rows × rows matrices."""
    n = len(X)
    H, raw = np.eye(n) - 1 / n, rbf_kernel(X, gamma=0.3)
    K, L = H @ raw @ H, H @ (y[:, None] == y) @ H
    left = L @ np.linalg.solve(L + n * 1e-4 * np.eye(n), K @ K) if supervised else K @ K
    values, B = linalg.eig(left / n, K @ make_q_matrix(groups) @ K + K + 0.1 * np.eye(n))
    K_new = (rbf_kernel(X_new, X, gamma=0.3) - raw.mean(axis=0)) @ H
    return K_new @ B[:, np.argsort(-values.real)].real


@pytest.mark.parametrize("supervised", [True, False])
def test_components_solve_the_full_eigenproblem(task, supervised):
    X, y, groups, X_new = task
    model = DICA(n_components=3, supervised=supervised, gamma=0.3, random_state=0).fit(X, y, groups)
    expected = compute_reference_dica(model._pack(X), y, groups, model._pack(X_new), supervised)
    for m in (1, 2, 3):
        assert linalg.subspace_angles(model.transform(X_new)[:, :m], expected[:, :m]).max() < 1e-4


def test_the_penalty_is_the_variance_of_the_embeddings(task):
    X, y, groups, _ = task
    nystrom = Nystrom.fit(X, 20, np.random.default_rng(0))
    Z, Q = nystrom.transform(X), make_q_matrix(groups)
    moments = Moments.from_sources(Sources.from_arrays(X, y, groups), nystrom)
    assert_allclose(Q.sum(axis=1), 0, atol=1e-12)
    assert_allclose(moments.between_domains, Z.T @ Q @ Z, atol=1e-12)


def test_a_weight_counts_as_repeated_rows(task):
    X, y, groups, _ = task
    rng = np.random.default_rng(0)
    nystrom, sources = Nystrom.fit(X, 20, rng), Sources.from_arrays(X, y, groups)
    repeats = rng.integers(1, 5, len(y))
    weighted = Moments.from_sources(replace(sources, weight=repeats), nystrom)
    repeated = Moments.from_sources(sources.take(np.arange(len(y)).repeat(repeats)), nystrom)
    for actual, expected in zip(astuple(weighted), astuple(repeated), strict=True):
        assert_allclose(actual, expected, atol=1e-9)


@pytest.mark.parametrize(
    ("params", "width"), [({}, 3), ({"n_components": 9}, 3), ({"supervised": False}, 20)]
)
def test_components_are_whitened(task, params, width):
    model = DICA(random_state=0, **params)
    components = model.fit_transform(*task[:3])
    assert_allclose(components.mean(axis=0), 0, atol=1e-8)
    assert_allclose(np.cov(components.T, bias=True), np.eye(width) / width, atol=1e-6)
    assert list(model.get_feature_names_out()) == [f"dica{i}" for i in range(width)]


def test_pipelines_pass_the_domains(task, site_table):
    X, y, groups, X_new = task
    pipeline = make_pipeline(DICA(random_state=0), LogisticRegression())
    expected = DICA(random_state=0).fit(X, y, groups).transform(X_new)
    assert_allclose(pipeline.fit(X, y, dica__groups=groups)[0].transform(X_new), expected)
    with sklearn.config_context(enable_metadata_routing=True):
        assert_allclose(pipeline.fit(X, y, groups=groups)[0].transform(X_new), expected)
    weight = 1 + (X[:, 0] > 0)
    weighted = pipeline.fit(X, y, dica__groups=groups, dica__sample_weight=weight)[0]
    expected = DICA(random_state=0).fit(X, y, groups, weight).transform(X_new)
    assert_allclose(weighted.transform(X_new), expected)
    pipeline.set_params(dica__domain_column="site").set_output(transform="pandas")
    assert pipeline.fit(*site_table).score(*site_table) > 0.9
