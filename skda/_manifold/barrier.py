"""Step 3 of Algorithm 1: a convex model of the objective in A, and its barrier method."""

from dataclasses import dataclass

import numpy as np

from skda._utils.typing import FloatArray

BARRIER_WEIGHTS = np.geomspace(1e-2, 1e-7, 5)
DUALITY_GAP = 2 * BARRIER_WEIGHTS[-1]
"""The solution's value is about this near to the least."""


@dataclass(frozen=True)
class BoxConstrainedQP:
    """Minimise ``‖√curvature · W‖²/2 + ‖coupling · (W @ γ)‖²/2 + ⟨slope, W⟩``.

    W has shape (rank, n_classes), and must keep ``lower <= basis @ W <= upper``. `curvature` and
    `coupling` scale its rows. W = 0 must lie strictly inside the bounds.
    """

    curvature: FloatArray
    coupling: FloatArray
    gamma: FloatArray
    slope: FloatArray
    basis: FloatArray
    """Shape (n_rows, rank)."""
    lower: FloatArray
    upper: FloatArray

    def compute_value(self, W: FloatArray) -> float:
        """Return the objective."""
        return float(np.sum(W * (self._compute_gradient(W) + self.slope))) / 2

    def solve(self) -> FloatArray:
        """Return the minimiser, which is strictly feasible however early the method stops."""
        W = np.zeros_like(self.slope)
        for total in BARRIER_WEIGHTS:
            weight = total / self.lower.size
            for _ in range(30):
                step, decrease = self._compute_newton_step(W, weight)
                if decrease < total / 20:
                    break
                W = self._search_line(W, step, decrease, weight)
        return W

    def _compute_gradient(self, W: FloatArray) -> FloatArray:
        coupled = np.outer(self.coupling**2 * (W @ self.gamma), self.gamma)
        return self.curvature[:, None] * W + coupled + self.slope

    def _compute_slacks(self, W: FloatArray) -> FloatArray:
        values = self.basis @ W
        return np.array([values - self.lower, self.upper - values])

    def _compute_newton_step(self, W: FloatArray, weight: float) -> tuple[FloatArray, float]:
        """Return the step, and the rate at which it lowers the objective with its barrier.

        The Hessian has a block per class, plus the coupling, which Woodbury's identity adds. That
        keeps the cost linear in the classes.
        """
        below, above = 1 / self._compute_slacks(W)
        gradient = self._compute_gradient(W) + weight * self.basis.T @ (above - below)
        blocks = [(self.basis.T * rows) @ self.basis for rows in weight * (below**2 + above**2).T]
        inverses = np.linalg.inv(blocks + np.diag(self.curvature))
        step = -np.einsum("cij,jc->ic", inverses, gradient)
        spread = self.gamma[:, None, None] * inverses * self.coupling
        core = np.eye(len(W)) + self.coupling[:, None] * np.tensordot(self.gamma, spread, axes=1)
        step -= (spread @ np.linalg.solve(core, self.coupling * (step @ self.gamma))).T
        return step, -np.sum(gradient * step)

    def _search_line(
        self, W: FloatArray, step: FloatArray, decrease: float, weight: float
    ) -> FloatArray:
        slacks = self._compute_slacks(W)
        closing = float(np.max(1 - self._compute_slacks(W + step) / slacks))
        for length in 0.5 ** np.arange(20) / max(1, closing / 0.9):
            candidate = W + length * step
            barrier = -weight * np.log(self._compute_slacks(candidate) / slacks).sum()
            if (
                self.compute_value(candidate) - self.compute_value(W) + barrier
                <= -length * decrease / 10
            ):
                return candidate
        return W
