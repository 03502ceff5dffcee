"""A linear-Gaussian mechanism whose coefficients differ between domains.

In class c of a domain, the k values of a row are ``basis @ (W[c] + θ[c]) + noise``. The basis is a
constant, followed by any features of the parents. θ moves the first few rows of W only, and has
the prior ``θ[c] = loadings[c] @ u + specific[c]``, where u ~ N(0, I) is common to the classes and
specific[c] ~ N(0, spread[c]).

Any array may have leading axes before those that are documented, for several batches.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dtrtri

from skda._utils.blocks import split_row_blocks
from skda._utils.typing import FloatArray

GRID_STEP, GRID_SIDE = 1 / 16, 64
GRID = np.sinh(GRID_STEP * np.arange(-GRID_SIDE, GRID_SIDE + 1))
"""Where the shape of scalar noise is tabulated: finely at the centre, coarsely in the tails."""


class Block(NamedTuple):
    """One mechanism's values and basis functions on some rows."""

    values: FloatArray
    """Shape (n_rows, k)."""
    basis: FloatArray
    """Shape (n_rows, q)."""


@dataclass(frozen=True)
class Density:
    """The distribution of the values in one domain, given the class and the basis."""

    coef: FloatArray
    """Shape (n_classes, q, k)."""
    covariance: FloatArray
    """Shape (n_classes, k, k)."""
    dof: float
    """The noise is Student's t with these degrees of freedom, or Gaussian if they are infinite."""
    shapes: FloatArray | None = None
    """For k = 1, each class's log-density of standardised noise at `GRID`, in place of the t's."""

    def compute_residuals(self, block: Block) -> FloatArray:
        """Return the noise that each class implies, of shape (n_classes, k, n_rows)."""
        means = _apply_class_maps(self.coef.mT, [block.basis])
        return np.subtract(block.values.mT[..., None, :, :], means, out=means)

    def evaluate(self, block: Block) -> tuple[FloatArray, FloatArray]:
        """Return the log-density up to a constant, and the weight that t noise gives each row.

        Both have shape (n_rows, n_classes).
        """
        (whitener, log_volume), (n_classes, k, _) = self._whitening, self.covariance.shape[-3:]
        parts = []
        for rows in split_row_blocks(block.values.shape[-2], n_classes * k):
            white = _apply_class_maps(whitener, Block(*(part[..., rows, :] for part in block)))
            parts.append(np.einsum("...kn,...kn->...n", white, white))
        distance, power = np.concatenate(parts, axis=-1), self.dof + k
        if np.isinf(self.dof):
            log_density, weight = -distance / 2, np.ones_like(distance)
        else:
            weight = power / (self.dof + distance)
            if self.shapes is None:
                log_density = power / 2 * np.log(weight)
            else:
                log_density = interpolate_log_density(
                    _apply_class_maps(whitener, block)[..., 0, :], self.shapes
                )
        return (log_density - log_volume).mT, weight.mT

    @cached_property
    def _whitening(self) -> tuple[FloatArray, FloatArray]:
        """Each class's map to noise of unit variance, and the log volume of its own noise."""
        inverse = compute_inverse_cholesky(self.covariance)
        log_volume = -np.log(np.diagonal(inverse, axis1=-2, axis2=-1)).sum(axis=-1, keepdims=True)
        return np.concatenate([inverse, -inverse @ self.coef.mT], axis=-1), log_volume


def compute_inverse_cholesky(covariance: FloatArray) -> FloatArray:
    """Return the inverse of each matrix's Cholesky factor, which whitens noise of that covariance.

    NumPy has no inverse for triangular matrices, and its general one takes twice as long.
    """
    if covariance.shape[-1] == 1:
        return covariance**-0.5
    roots = np.linalg.cholesky(covariance)
    inverses = [dtrtri(root.T)[0].T for root in roots.reshape(-1, *roots.shape[-2:])]
    return np.reshape(inverses, roots.shape)


def invert_positive_definite(covariance: FloatArray) -> FloatArray:
    """Return the inverse of each positive definite matrix."""
    root = compute_inverse_cholesky(covariance)
    return root.mT @ root


def _apply_class_maps(maps: FloatArray, block: Sequence[FloatArray]) -> FloatArray:
    """Apply every class's matrix in one product. The result has shape (n_classes, k, n_rows)."""
    *batches, n_classes, k, width = maps.shape
    inputs = np.concatenate(block, axis=-1).mT
    mapped = maps.reshape(*batches, n_classes * k, width) @ inputs
    return mapped.reshape(*mapped.shape[:-2], n_classes, k, -1)


def interpolate_log_density(noise: FloatArray, shapes: FloatArray) -> FloatArray:
    """Interpolate tables at `GRID`, of shape (..., len(GRID)), at noise of shape (..., n_rows)."""
    position = np.arcsinh(noise)
    position /= GRID_STEP
    position.clip(-GRID_SIDE, GRID_SIDE - 1e-9, out=position)
    position += np.arange(GRID_SIDE, shapes.size, len(GRID)).reshape(*shapes.shape[:-1], 1)
    left = position.astype(np.intp)
    position -= left
    start = shapes.take(left)
    position *= shapes.take(left + 1) - start
    position += start
    return position


@dataclass(frozen=True)
class ChangePrior:
    """The prior of θ. A class's θ has m = p k entries: the first p rows of its coefficients."""

    loadings: FloatArray
    """Shape (n_classes, m, n_factors)."""
    spread: FloatArray
    """Shape (n_classes, m, m)."""


@dataclass(frozen=True)
class GaussianMechanism:
    """The density in an average domain and, unless it is invariant, how it changes."""

    density: Density
    prior: ChangePrior | None


def compute_theta_posterior(
    prior: ChangePrior, precision: FloatArray, information: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the mean (n_classes, m) and each class's covariance (n_classes, m, m) of θ.

    The log-likelihood of θ[c] is ``information[c] @ θ[c] - θ[c] @ precision[c] @ θ[c] / 2``.
    The factors are solved for first, which keeps the cost linear in the classes.
    """
    loadings, spread = prior.loadings, prior.spread
    shrinkage = np.linalg.inv(np.eye(spread.shape[-1]) + spread @ precision)
    specific_covariance, shrunk_loadings, column = (
        shrinkage @ spread,
        shrinkage @ loadings,
        information[..., None],
    )
    factor_precision = (loadings.mT @ precision @ shrunk_loadings).sum(axis=-3, keepdims=True)
    factor_covariance = invert_positive_definite(np.eye(loadings.shape[-1]) + factor_precision)
    factors = factor_covariance @ (shrunk_loadings.mT @ column).sum(axis=-3, keepdims=True)
    mean = shrunk_loadings @ factors + specific_covariance @ column
    return mean[
        ..., 0
    ], specific_covariance + shrunk_loadings @ factor_covariance @ shrunk_loadings.mT
