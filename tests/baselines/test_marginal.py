import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from skda._numerics.kernels import compute_gaussian_kernel, compute_median_width
from skda.baselines import LMP, MargKernel
from skda.baselines._marginal import FourierFeatures


@pytest.fixture(scope="module")
def task(make_shifted_domains):
    """Sources of 20, 60 and 60 rows, and a target."""
    X, y, groups = make_shifted_domains(shift=1.0)
    return X[40:180], y[40:180], groups[40:180], X[180:]


def compute_margins(model, X):
    """Return the SVM's decision function, which the probabilities scale by a known factor."""
    log_proba = model.predict_log_proba(X)
    return (log_proba[:, 1] - log_proba[:, 0]) / (2 * model._svm_.inverse_temperature)


@pytest.mark.parametrize("domain_width", [1.0, 1e9])
def test_marg_kernel_is_an_svm_with_the_product_kernel(task, domain_width):
    """At an infinite width the reference is the pooled SVM with equally weighted sources."""
    X, y, groups, X_new = task
    model = MargKernel(gamma=0.2, domain_width=domain_width, random_state=0).fit(X, y, groups)
    Z, domain, n = model._pack(np.vstack([X, X_new])), np.r_[groups, [3] * len(X_new)], len(X)
    width, parts = compute_median_width(Z[:n]), [Z[domain == i] for i in range(4)]
    gram = np.array([[compute_gaussian_kernel(a, b, width).mean() for a in parts] for b in parts])
    distances = gram.diagonal()[:, None] + gram.diagonal() - 2 * gram
    between = np.exp(-distances / (2 * domain_width**2))
    kernel = between[np.ix_(domain, domain)] * rbf_kernel(Z, gamma=0.2)
    weights = n / (3 * np.bincount(groups)[groups])
    reference = SVC(kernel="precomputed", tol=1e-6).fit(kernel[:n, :n], y, sample_weight=weights)
    assert_allclose(
        compute_margins(model, X_new), reference.decision_function(kernel[n:, :n]), atol=1e-3
    )
    assert_allclose(model.adapt(X_new).similarities_, between[3, :3])


def test_fourier_features_estimate_the_kernel(task):
    X = task[0][:20]
    Z = FourierFeatures.sample(4, 20_000, 2.0, np.random.default_rng(0)).transform(X)
    assert_allclose(Z @ Z.T, compute_gaussian_kernel(X, X, 2.0), atol=0.02)


@pytest.mark.parametrize("domain_width", ["median", 1e9])
def test_lmp_approaches_marg_kernel(task, domain_width):
    exact = MargKernel(domain_width=domain_width, random_state=0).fit(*task[:3])
    lmp = LMP(domain_width=domain_width, n_frequencies=5000, random_state=0).fit(*task[:3])
    assert np.abs(compute_margins(lmp, task[3]) - compute_margins(exact, task[3])).mean() < 0.06


@pytest.mark.parametrize("cls", [LMP, MargKernel])
def test_decision_boundary_follows_the_marginal_distribution(cls):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(9), 60)
    noise = rng.normal(size=len(groups))
    X, y, new = (noise + 0.5 * groups)[:, None], noise > 0, groups == 1
    informed = cls(random_state=0).fit(X[~new], y[~new], groups[~new])
    pooled = cls(domain_width=1e9, random_state=0).fit(X[~new], y[~new], groups[~new])
    assert informed.score(X[new], y[new]) > 0.85 > 0.7 > pooled.score(X[new], y[new])


@pytest.mark.parametrize("cls", [LMP, MargKernel])
def test_a_batch_unlike_every_source_is_still_classified(make_shifted_domains, cls):
    X, y, groups = make_shifted_domains(shift=0.0)
    model = cls(random_state=0).fit(X, y, groups)
    assert all(model.score(X[y == c], y[y == c]) > 0.9 for c in (0, 1))
    assert model.adapt(X[:1]).similarities_.max() == pytest.approx(np.exp(-0.5))


def test_the_exact_kernel_rejects_too_many_rows():
    rows = np.arange(8001)
    with pytest.raises(ValueError, match=r"at most 8,000 source rows.*8,001.*Use LMP"):
        MargKernel().fit(rows[:, None], rows % 2, rows % 3)
