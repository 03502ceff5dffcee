"""Algorithm 1 of Stojanov et al. (2019), anchored at an initial posterior.

With p that posterior and γ⁰ its mean over the rows, its density ratios are 1 + D = p / γ⁰. A
fraction h of D is kept row by row, and the rest must pass through the smoother R:
B = 1 + h D + RA. It minimises

    ‖μ − Σ_c γ_c μ_c‖² + λ_f Σ_c ‖Φ(μ_c) − P_q Φ(μ_c)‖² + λ_A ‖A − (1 − h) D‖² / n + ε ‖γ − γ⁰‖²

where μ is the batch's embedding and μ_c its mean under the weights B[:, c]. γ is on the simplex,
and each column of B has mean one and lies between 0 and B_max. The first two terms are Eqs. 11 and
12. Every soft labelling makes the first zero, and the second favours blurred classes, so the
optimum is useless without the third.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skda._manifold.barrier import DUALITY_GAP, BoxConstrainedQP
from skda._manifold.kernel_pca import Manifold
from skda._numerics.simplex import solve_simplex_qp
from skda._utils.typing import FloatArray


@dataclass(frozen=True)
class QPOptions:
    """The constants of the objective."""

    manifold_weight: float = 1.0
    """λ_f."""
    smoothing: float = 0.1
    """λ_B."""
    max_ratio: float = 10.0
    """B_max, which is raised for a rare class."""
    prior_anchor: float = 0.0001
    """ε, which makes γ unique where the classes' embeddings coincide."""
    kept_fraction: float = 0.25
    """h. With much more, the bounds on B leave no room to relabel a row."""
    smoothing_rows: int = 100
    """h rises to one in a much smaller batch, whose rows are too few to smooth each other."""
    max_rank: int = 60


OPTIONS = QPOptions()


class SolverSettings(NamedTuple):
    """The user's choices."""

    anchor: float
    """λ_A."""
    max_iter: int
    tol: float


@dataclass(frozen=True)
class Reconstruction:
    """A batch's class proportions γ and density ratios B, as a function of any row."""

    proportions: FloatArray
    start_proportions: FloatArray
    kept: float
    mean: FloatArray
    coef: FloatArray
    """Gives RA from features less their `mean`."""
    objective: FloatArray
    """At the start, and after each round."""

    def compute_ratios(self, features: FloatArray, start: FloatArray) -> FloatArray:
        """Return B, of shape (n_rows, n_classes). It is within its bounds on the batch only."""
        fixed = 1 + self.kept * (start / self.start_proportions - 1)
        return fixed + (features - self.mean) @ self.coef

    def predict_proba(self, features: FloatArray, start: FloatArray) -> FloatArray:
        """Return Eq. 13, normalised over the classes."""
        joint = self.proportions * self.compute_ratios(features, start).clip(0) + 1e-12
        return joint / joint.sum(axis=1, keepdims=True)


class ReconstructionProblem:
    """The objective for one batch, and a step in each of its variables.

    K_B is the kernel matrix of the centred features, whose leading eigenvectors, scaled to a mean
    square of one, are `basis`. The variable is W, with RA = ``basis @ W``. In these terms R and
    the map to the embeddings are diagonal, and B's columns keep their means.
    """

    def __init__(
        self, features: FloatArray, start: FloatArray, manifolds: Sequence[Manifold], anchor: float
    ) -> None:
        n = len(features)
        self.manifolds = manifolds
        self.mean, self.start_proportions = features.mean(axis=0), start.mean(axis=0)
        self.kept, contrast = (
            max(OPTIONS.kept_fraction, 1 - n / OPTIONS.smoothing_rows),
            start / self.start_proportions - 1,
        )
        self.fixed_ratios = 1 + self.kept * contrast
        self.fixed_embeddings = self.fixed_ratios.T @ features / n
        self.max_ratios = np.maximum(OPTIONS.max_ratio, 1 / self.start_proportions)

        centred = features - self.mean
        values, vectors = np.linalg.eigh(centred.T @ centred)
        top = np.flatnonzero(values > 1e-3 * OPTIONS.smoothing)[-OPTIONS.max_rank :]
        self.axes, self.sizes = vectors[:, top], np.sqrt(values[top] / n)
        self.basis = centred @ self.axes / self.sizes
        gains = values[top] / (values[top] + OPTIONS.smoothing)
        self.anchor_curvature = anchor / gains**2
        self.anchored = (1 - self.kept) * gains[:, None] * (self.basis.T @ contrast) / n

    def compute_embeddings(self, W: FloatArray) -> FloatArray:
        """Return each μ_c, of shape (n_classes, n_landmarks)."""
        return self.fixed_embeddings + (W.T * self.sizes) @ self.axes.T

    def compute_objective(self, gamma: FloatArray, W: FloatArray) -> float:
        """Return the value that the module's docstring defines."""
        return (
            np.sum((self.mean - gamma @ self.compute_embeddings(W)) ** 2)
            + OPTIONS.manifold_weight * self._compute_errors(W)[0]
            + np.sum(self.anchor_curvature @ (W - self.anchored) ** 2)
            + OPTIONS.prior_anchor * np.sum((gamma - self.start_proportions) ** 2)
        )

    def optimize_proportions(self, W: FloatArray) -> FloatArray:
        """Step 2: return the γ that minimises the objective."""
        deviations = self.compute_embeddings(W) - self.mean
        gram = deviations @ deviations.T + OPTIONS.prior_anchor * np.eye(len(deviations))
        return solve_simplex_qp(gram, OPTIONS.prior_anchor * self.start_proportions)

    def make_convex_model(
        self, gamma: FloatArray, W: FloatArray, damping: float
    ) -> BoxConstrainedQP:
        """Return the objective in W, with the manifold's term linearised at the current `W`.

        That term is not convex. With enough `damping` of the embeddings' moves, the model bounds
        the objective from above and touches it at `W`, so that its minimiser lowers it.
        """
        residual = self.mean - gamma @ self.fixed_embeddings
        gradient = OPTIONS.manifold_weight * self._compute_errors(W)[1].T - 2 * np.outer(
            residual, gamma
        )
        damped = damping * self.sizes**2
        linear_term = damped[:, None] * W + 2 * self.anchor_curvature[:, None] * self.anchored
        return BoxConstrainedQP(
            curvature=2 * self.anchor_curvature + damped,
            coupling=np.sqrt(2) * self.sizes,
            gamma=gamma,
            slope=self.sizes[:, None] * (self.axes.T @ gradient) - linear_term,
            basis=self.basis,
            lower=-self.fixed_ratios,
            upper=self.max_ratios - self.fixed_ratios,
        )

    def improve_ratios(self, gamma: FloatArray, W: FloatArray) -> FloatArray:
        """Step 3: return a W that is no worse, with as little damping as will do."""
        current = self.compute_objective(gamma, W)
        min_damping = OPTIONS.manifold_weight / np.mean(
            [manifold.width**2 for manifold in self.manifolds]
        )
        for damping in min_damping * 4.0 ** np.arange(10):
            model = self.make_convex_model(gamma, W, damping)
            candidate = model.solve()
            predicted_decrease = model.compute_value(W) - model.compute_value(candidate)
            if predicted_decrease < DUALITY_GAP:
                break
            if current - self.compute_objective(gamma, candidate) > predicted_decrease / 2:
                return candidate
        return W

    def _compute_errors(self, W: FloatArray) -> tuple[float, FloatArray]:
        """Return the classes' total error off their manifolds, and its gradient in each μ_c."""
        errors, gradients = zip(
            *map(Manifold.compute_error, self.manifolds, self.compute_embeddings(W), strict=True),
            strict=True,
        )
        return sum(errors), np.array(gradients)


def reconstruct_batch(
    features: FloatArray, start: FloatArray, manifolds: Sequence[Manifold], settings: SolverSettings
) -> Reconstruction:
    """Alternate between γ and A until the objective stops falling.

    Parameters
    ----------
    features : ndarray of shape (n_rows, n_landmarks)
        The batch's kernel features.
    start : ndarray of shape (n_rows, n_classes)
        The initial estimate of its class probabilities, none of them zero.
    manifolds : sequence of Manifold
        One for each class, in the space of `features`.
    settings : Settings
        The anchor's strength, and when to stop.
    """
    problem = ReconstructionProblem(features, start, manifolds, settings.anchor)
    gamma = problem.start_proportions
    W: FloatArray = np.zeros((len(problem.sizes), len(gamma)))
    history = [problem.compute_objective(gamma, W)]
    for _ in range(settings.max_iter):
        W = problem.improve_ratios(gamma, W)
        # The solver's tolerance must not undo a γ that is already optimal.
        gamma = min(
            gamma, problem.optimize_proportions(W), key=partial(problem.compute_objective, W=W)
        )
        history.append(problem.compute_objective(gamma, W))
        if history[-2] - history[-1] <= settings.tol * len(manifolds):
            break
    else:
        warnings.warn(
            f"The objective was still falling after qp_max_iter={settings.max_iter} iterations. "
            "Raise qp_max_iter, qp_tol or qp_anchor, or use solver='em'.",
            ConvergenceWarning,
            stacklevel=2,
        )
    coef = (problem.axes / problem.sizes) @ W
    return Reconstruction(
        gamma, problem.start_proportions, problem.kept, problem.mean, coef, np.array(history)
    )
