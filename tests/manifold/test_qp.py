import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from skda._manifold import qp
from skda._manifold.kernel_pca import Manifold
from skda._numerics.kernels import Nystrom
from tests.manifold.test_classifier import sample_domain


@pytest.fixture(scope="module", params=[2, 3], ids="{} classes".format)
def batch(request, make_shifted_domains):
    """A target's features, its initial class probabilities, and the sources' manifolds."""
    n_classes = request.param
    X, y, groups = make_shifted_domains(n_domains=5, n_rows=45, n_classes=n_classes)
    nystrom = Nystrom.fit(X, 12, np.random.default_rng(0), centroid_rows=1)
    is_source = groups < 4
    manifolds = [
        Manifold.fit(nystrom.embed(X[is_source & (y == c)], groups[is_source & (y == c)], 4))
        for c in range(n_classes)
    ]
    return nystrom.transform(X[~is_source]), softmax(X[~is_source, :n_classes], axis=1), manifolds


@pytest.mark.parametrize("anchor", [1e-3, 1.0])
def test_barrier_method_matches_cvxpy(batch, anchor):
    features, start, manifolds = batch
    n, n_classes = start.shape
    problem, damping = qp.ReconstructionProblem(*batch, anchor), 3.0
    gamma = np.random.default_rng(0).dirichlet(np.full(n_classes, 9))
    W = problem.improve_ratios(gamma, np.zeros((len(problem.sizes), n_classes)))
    actual = problem.make_convex_model(gamma, W, damping).solve()

    centred = features - features.mean(axis=0)
    R = centred @ centred.T @ np.linalg.inv(centred @ centred.T + qp.OPTIONS.smoothing * np.eye(n))
    A = cp.Variable((n, n_classes))
    D = start / start.mean(axis=0) - 1
    B = 1 + problem.kept * D + R @ A
    embeddings, current = B.T @ features / n, problem.compute_embeddings(W)
    gradients = np.array([m.compute_error(mu)[1] for m, mu in zip(manifolds, current, strict=True)])
    objective = (
        cp.sum_squares(features.mean(axis=0) - gamma @ embeddings)
        + qp.OPTIONS.manifold_weight * cp.sum(cp.multiply(gradients, embeddings))
        + damping / 2 * cp.sum_squares(embeddings - current)
        + anchor * cp.sum_squares(A - (1 - problem.kept) * D) / n
    )
    constraints = [B >= 0, qp.OPTIONS.max_ratio >= B, cp.sum(B, axis=0) == n]
    cp.Problem(cp.Minimize(objective), constraints).solve(solver=cp.CLARABEL)
    assert B.value.min() < 1e-5  # a bound is active
    assert_allclose(problem.fixed_ratios + problem.basis @ actual, B.value, atol=2e-3)


def test_optimize_proportions_minimises_objective(batch):
    problem = qp.ReconstructionProblem(*batch, 0.1)
    W = np.zeros((len(problem.sizes), len(batch[2])))
    W = problem.improve_ratios(problem.start_proportions, W)
    best = problem.optimize_proportions(W)
    others = np.random.default_rng(0).dirichlet(2000 * best, 50)
    assert (
        problem.compute_objective(best, W)
        <= min(problem.compute_objective(g, W) for g in others) + 1e-9
    )


@pytest.mark.parametrize("anchor", [1e-3, 1.0])
def test_objective_is_monotonic_and_constraints_hold(batch, anchor):
    result = qp.reconstruct_batch(*batch, qp.SolverSettings(anchor, 200, 1e-5))
    assert np.all(np.diff(result.objective) <= 0)
    assert result.objective[-1] < result.objective[0]
    ratios = result.compute_ratios(*batch[:2])
    assert 0 <= ratios.min() <= ratios.max() <= qp.OPTIONS.max_ratio
    assert_allclose(ratios.mean(axis=0), 1)
    assert_allclose(result.proportions.sum(), 1)
    joint = result.proportions * ratios
    assert_allclose(result.predict_proba(*batch[:2]), joint / joint.sum(axis=1)[:, None], atol=1e-3)


@pytest.fixture(scope="module", params=[0.15, 0.5, 0.8])
def rings(request):
    """A target's labels and initial probabilities, and the solver's proportions and probabilities.

    The estimator's good initialisation would hide the solver's effect. This one is a linear model
    of two rings, so any accuracy above its own comes from the sources' manifolds.
    """
    rng = np.random.default_rng(0)
    domains = [sample_domain(angle, 0.5, 200, rng) for angle in np.arange(1, 30) * 2 * np.pi / 30]
    X, y = map(np.concatenate, zip(*domains, strict=True))
    groups, nystrom = np.repeat(np.arange(29), 200), Nystrom.fit(X, 100, rng, width=2)
    manifolds = [Manifold.fit(nystrom.embed(X[y == c], groups[y == c], 29)) for c in (0, 1)]
    X_new, y_new = sample_domain(0, request.param, 400, rng)
    features, start = nystrom.transform(X_new), LogisticRegression().fit(X, y).predict_proba(X_new)
    result = qp.reconstruct_batch(features, start, manifolds, qp.SolverSettings(0.01, 200, 1e-5))
    return y_new, start, result.proportions, result.predict_proba(features, start)


def test_theorem_2_solver_recovers_class_prior(rings):
    y, start, proportions, _ = rings
    assert start[:, 1].mean() == pytest.approx(0.5, abs=0.05)
    assert proportions[1] == pytest.approx(y.mean(), abs=0.05)


def test_solver_improves_wrong_pooled_start(rings):
    y, start, _, proba = rings
    assert np.mean(start.argmax(axis=1) == y) < 0.9
    assert np.mean(proba.argmax(axis=1) == y) > 0.95


def test_solver_improves_noisy_start():
    rng = np.random.default_rng(0)
    X, y = sample_domain(0, 0.5, 300, rng)
    nystrom = Nystrom.fit(X, 30, rng)
    domains = [sample_domain(angle, 0.5, 100, rng) for angle in (-0.4, -0.2, 0.2, 0.4)]
    manifolds = [
        Manifold.fit(np.vstack([nystrom.embed(rows[labels == c]) for rows, labels in domains]))
        for c in (0, 1)
    ]
    start = softmax(np.eye(2)[y] + rng.normal(size=(300, 2)), axis=1)
    result = qp.reconstruct_batch(
        nystrom.transform(X), start, manifolds, qp.SolverSettings(1, 50, 1e-4)
    )
    assert np.mean(start.argmax(axis=1) == y) < 0.8
    assert np.mean(result.predict_proba(nystrom.transform(X), start).argmax(axis=1) == y) > 0.95


def test_solver_warns_at_max_iter(batch):
    with pytest.warns(ConvergenceWarning, match="Raise qp_max_iter"):
        result = qp.reconstruct_batch(*batch, qp.SolverSettings(1e-3, 1, 0))
    assert len(result.objective) == 2
