"""The shared inference, against exact posteriors and slow references."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, stats
from scipy.special import gammaln, softmax

from skda._dag.likelihood.factored import EM_OPTIONS
from skda._numerics.class_prior import fit_dirichlet, fit_sinkhorn_weights, infer_proportions
from skda._numerics.em import EMOptions, run_variational_em
from skda._numerics.gaussian import (
    GRID,
    Block,
    ChangePrior,
    Density,
    GaussianMechanism,
    compute_theta_posterior,
    interpolate_log_density,
)
from skda._numerics.m_step import JointUpdate, ScalarUpdate
from skda._numerics.mechanism_estimation import OPTIONS, fit_mechanism
from skda._numerics.ragged import RaggedLayout

EXACT = EMOptions(max_iter=100, row_weight=1, density_weight=1, match_counts=False)
MEANS, COMMON_VARIANCE, CLASS_VARIANCE, ALPHA = (
    np.array([-2.0, 2.0]),
    1.0,
    0.3,
    np.array([4.0, 4.0]),
)


def compute_exact_posterior(x):
    """Sum over all labellings of x = MEANS[y] + θ[y] + N(0, 1), with θ and π integrated out."""
    labellings = np.array(list(product([0, 1], repeat=len(x))))
    prior = COMMON_VARIANCE + CLASS_VARIANCE * np.eye(2)
    log_weights, thetas, priors = [], [], []
    for y in labellings:
        counts = np.bincount(y, minlength=2)
        covariance = prior[y][:, y] + np.eye(len(x))
        evidence = stats.multivariate_normal.logpdf(x, MEANS[y], covariance)
        log_weights.append(evidence + gammaln(ALPHA + counts).sum())
        thetas.append(prior[:, y] @ np.linalg.solve(covariance, x - MEANS[y]))
        priors.append((ALPHA + counts) / (ALPHA.sum() + len(x)))
    weights = softmax(log_weights)
    return weights @ labellings, weights @ thetas, weights @ priors


def infer_conjugate(x, prior, options=EXACT, dof=np.inf, shapes=None):
    density = Density(MEANS.reshape(2, 1, 1), np.ones((2, 1, 1)), dof, shapes)
    block = Block(x[:, None], np.ones((len(x), 1)))
    no_classifier, start = np.zeros((len(x), 2)), np.full((len(x), 2), 0.5)
    evidence = no_classifier, ALPHA[None], start, options
    [actual], scores = run_variational_em(
        RaggedLayout([len(x)]), [GaussianMechanism(density, prior)], [block], *evidence
    )
    return actual, softmax(scores, axis=1)


def test_em_matches_exact_posterior_of_conjugate_model():
    x = np.array([-1.6, -1.2, -0.9, -0.4, 0.5, 2.6, 3.0, 3.1, 3.4, 4.0])
    prior = ChangePrior(
        np.full((2, 1, 1), np.sqrt(COMMON_VARIANCE)), np.full((2, 1, 1), CLASS_VARIANCE)
    )
    actual, proba = infer_conjugate(x, prior)
    labels, theta, proportions = compute_exact_posterior(x)
    # Mean-field inference is not exact, but it is far nearer than no adaptation.
    assert_allclose(proba[:, 1], labels, atol=0.08)
    assert np.abs(softmax(x[:, None] * MEANS, axis=1)[:, 1] - labels).max() > 0.6
    assert_allclose(actual.densities[0].coef.ravel() - MEANS, theta, atol=0.08)
    assert_allclose(actual.proportions, proportions, atol=0.01)


def test_default_em_options_approximate_exact_posterior():
    rng, shapes = np.random.default_rng(0), np.tile(-(GRID**2) / 2, (2, 1))
    prior = ChangePrior(
        np.full((2, 1, 1), np.sqrt(COMMON_VARIANCE)), np.full((2, 1, 1), CLASS_VARIANCE)
    )
    errors = []
    for _ in range(20):
        means = rng.multivariate_normal(MEANS, COMMON_VARIANCE + CLASS_VARIANCE * np.eye(2))
        x = rng.normal(means[rng.integers(2, size=8)])
        adapted = infer_conjugate(x, prior, EM_OPTIONS, OPTIONS.noise_dof, shapes)[1]
        unadapted = softmax(x[:, None] * MEANS, axis=1)
        errors.append(
            np.abs([adapted[:, 1], unadapted[:, 1]] - compute_exact_posterior(x)[0]).mean(axis=1)
        )
    adapted, unadapted = np.mean(errors, axis=0)
    # Rows count by half and the noise is learnt, so this is further off than plain mean field.
    assert adapted < 0.05
    assert unadapted > 0.075


def test_em_stops_at_tolerance():
    x = np.random.default_rng(0).normal(np.repeat(MEANS + 1.5, 100))
    prior = ChangePrior(np.ones((2, 1, 1)), np.full((2, 1, 1), CLASS_VARIANCE))
    converged = infer_conjugate(x, prior, replace(EXACT, max_iter=10**9, tolerance=1e-5))[1]
    assert_allclose(converged, infer_conjugate(x, prior)[1], atol=1e-3)


@pytest.mark.parametrize("learn_noise", [False, True])
def test_scalar_update_matches_joint_update(learn_noise):
    rng = np.random.default_rng(0)
    y, domain = rng.integers(3, size=(2, 300))
    blocks = [
        Block(rng.gamma(1 + y + domain)[:, None], np.c_[np.ones(300), rng.normal(size=(300, q))])
        for q in (0, 2, 9)
    ]
    mechanisms = [fit_mechanism(block, y, domain, True)[0] for block in blocks]
    blocks = [Block(*(part.reshape(2, 150, -1) for part in block)) for block in blocks]
    vectorised = ScalarUpdate(mechanisms, blocks)
    separate = [JointUpdate(*pair) for pair in zip(mechanisms, blocks, strict=True)]
    for row_weights in rng.dirichlet(np.ones(3), size=(3, 2, 150)).swapaxes(2, 3):
        expected = sum(update.run_step(row_weights, learn_noise) for update in separate)
        assert_allclose(vectorised.run_step(row_weights, learn_noise), expected)
    for actual, update in zip(vectorised.get_densities(1), separate, strict=True):
        assert_allclose(actual.coef, update.get_densities(1)[0].coef)
        assert_allclose(actual.covariance, update.get_densities(1)[0].covariance)


@pytest.mark.parametrize("options", [EMOptions(), replace(EM_OPTIONS, tolerance=0.01)])
def test_vectorised_em_matches_separate_batches(options):
    rng = np.random.default_rng(0)
    y, domain = rng.integers(3, size=(2, 300))
    blocks = [
        Block(rng.normal((y + domain)[:, None], size=(300, k)), np.c_[np.ones(300), y % 2][:, :q])
        for k, q in [(1, 1), (1, 2), (3, 2), (2, 1)]
    ]
    mechanisms = [fit_mechanism(block, y, domain, i < 3)[0] for i, block in enumerate(blocks)]
    scores, parents = rng.normal(size=(2, 300, 3))
    alphas, start = rng.uniform(1, 5, size=(3, 3)), softmax(scores, axis=1)

    def run_em(layout, rows, alpha):
        views = [Block(values[rows], basis[rows]) for values, basis in blocks]
        evidence = scores[rows], alpha, start[rows], options, parents[rows]
        return views, *run_variational_em(layout, mechanisms, views, *evidence)

    layout = RaggedLayout([1, 199, 100])
    _, posteriors, vectorised = run_em(layout, slice(None), alphas)
    for rows, size, alpha, actual in zip(
        layout.rows, layout.sizes, alphas, posteriors, strict=True
    ):
        views, _, separate = run_em(RaggedLayout([size]), rows, alpha[None])
        assert_allclose(vectorised[rows], separate)
        assert_allclose(actual.compute_log_joint(views, parents[rows]), separate)


def test_interpolate_log_density_is_constant_beyond_grid():
    noise, shapes = np.array([[-1e9, -0.3, 2.0, 1e9]] * 2), np.array([-np.abs(GRID), GRID])
    expected = [np.interp(noise[0], GRID, shape) for shape in shapes]
    assert_allclose(interpolate_log_density(noise, shapes), expected, atol=2e-3)


def test_invariant_mechanism_keeps_coefficients():
    actual, _ = infer_conjugate(np.array([3.0, 4.0, 5.0]), None)
    assert_allclose(actual.densities[0].coef.ravel(), MEANS)


def test_factored_posterior_matches_dense_posterior():
    rng = np.random.default_rng(0)
    spread, precision = (a @ a.swapaxes(1, 2) for a in rng.normal(size=(2, 3, 4, 4)))
    precision[2] = 0  # a class without rows
    loadings, information = rng.normal(size=(3, 4, 2)), rng.normal(size=(3, 4))
    mean, covariance = compute_theta_posterior(
        ChangePrior(loadings, spread), precision, information
    )
    stacked = loadings.reshape(12, 2)
    prior = stacked @ stacked.T + linalg.block_diag(*spread)
    dense = np.linalg.inv(np.linalg.inv(prior) + linalg.block_diag(*precision))
    assert_allclose(mean.ravel(), dense @ information.ravel())
    assert_allclose(covariance[1], dense[4:8, 4:8])


def test_density_matches_students_t():
    rng = np.random.default_rng(0)
    roots, coef = rng.normal(size=(2, 3, 3)), rng.normal(size=(2, 1, 3))
    shapes, values = roots @ roots.swapaxes(1, 2), rng.normal(size=(5, 3))
    actual = Density(coef, shapes, 8).evaluate(Block(values, np.ones((5, 1))))[0]
    expected = [stats.multivariate_t.logpdf(values, coef[c, 0], shapes[c], df=8) for c in (0, 1)]
    assert np.ptp(actual.T - expected) < 1e-9


def test_fit_mechanism_recovers_slopes_noise_and_theta_variance():
    rng = np.random.default_rng(0)
    domain, y = np.repeat(np.arange(60), 100), rng.integers(2, size=6000)
    parent, theta = rng.normal(size=6000), 0.7 * rng.normal(size=60)
    values = y + (2 * y - 1) * parent + theta[domain] + 0.3 * rng.normal(size=6000)
    block = Block(values[:, None], np.c_[np.ones(6000), parent])
    mechanism, by_domain = fit_mechanism(block, y, domain, True)
    assert_allclose(mechanism.density.coef[:, 1, 0], [-1, 1], atol=0.03)
    assert_allclose(mechanism.density.covariance.ravel(), 0.09, rtol=0.1)
    assert_allclose([density.coef[0, 0, 0] for density in by_domain], theta, atol=0.2)
    loadings, spread = mechanism.prior.loadings[0], mechanism.prior.spread[0]
    of_intercept, of_slope = np.diag(loadings @ loadings.T + spread)
    assert 0.4 < of_intercept / theta.var() < 1.5
    assert of_slope < 0.05 * of_intercept


@pytest.mark.parametrize("concentration", [3, 30, 300])
def test_fit_dirichlet_recovers_concentration(concentration):
    rng = np.random.default_rng(0)
    priors = rng.dirichlet(concentration * np.array([0.5, 0.3, 0.2]), size=400)
    alpha = fit_dirichlet(rng.multinomial(1000, priors))
    assert alpha.sum() == pytest.approx(concentration, rel=0.2)


def test_fit_dirichlet_shrinks_concentration_for_two_sources():
    same = np.array([[250, 250]])
    assert fit_dirichlet(same.repeat(2, 0)).sum() < 0.1 * fit_dirichlet(same.repeat(20, 0)).sum()


def test_infer_proportions_recovers_truth_and_keeps_prior_for_one_row():
    rng = np.random.default_rng(0)
    x = rng.normal(np.where(rng.random(4000) < 0.8, 1, -1))
    scores = np.c_[-x, x]
    assert_allclose(infer_proportions(scores, np.ones(2)), [0.2, 0.8], atol=0.02)
    assert_allclose(infer_proportions(scores[:1], np.full(2, 20.0)), 0.5, atol=0.02)


def test_sinkhorn_weights_remove_score_bias():
    scores = np.random.default_rng(0).normal(size=(1000, 3)) + np.array([3, 0, 0])
    expected = np.array([0.2, 0.3, 0.5])
    proba = softmax(scores + fit_sinkhorn_weights(scores, expected), axis=1)
    assert_allclose(proba.mean(axis=0), expected, atol=0.01)
