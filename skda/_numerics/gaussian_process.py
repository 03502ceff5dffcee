"""Gaussian process regression on explicit features, averaged over some settings by evidence."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from skda._numerics.gaussian import compute_inverse_cholesky
from skda._utils.typing import FloatArray


class Posterior(NamedTuple):
    """The posterior mean, given some targets."""

    coef: FloatArray
    """Of the features of all blocks, concatenated, of shape (n_features, n_targets)."""
    leave_one_out: FloatArray
    """Each row's prediction from the other rows, of shape (n_rows, n_targets)."""


def compute_fourier_features(X: FloatArray, frequencies: FloatArray) -> FloatArray:
    """Return random Fourier features.

    If `frequencies` are standard normal, their inner products approximate exp(−‖x − y‖² / 2).
    """
    phases = (X @ frequencies).astype(np.float32)  # single precision is many times faster
    return np.hstack([np.cos(phases), np.sin(phases)], dtype=float) / np.sqrt(phases.shape[1])


class GaussianProcess:
    """A sum of linear kernels, one per block of features, with white noise.

    Each row of `settings` gives the blocks' variances as multiples of the noise variance. That is
    unknown, and is integrated out, so a setting's evidence is a Student density. The columns of the
    targets are taken for one observation, as the residuals of a row's classes move together.
    `prior_squares` is added to their sum of squares, as a prior on the noise variance.
    """

    def __init__(
        self, blocks: Sequence[FloatArray], settings: FloatArray, prior_squares: float
    ) -> None:
        self.blocks, self.settings, self.prior_squares = blocks, settings, prior_squares
        kernels = np.tensordot(settings, [block @ block.T for block in blocks], axes=1)
        self.whiteners = compute_inverse_cholesky(kernels + np.eye(len(blocks[0])))
        self.log_det = -2 * np.log(np.einsum("sii->si", self.whiteners)).sum(axis=1)

    def compute_log_evidence(self, targets: FloatArray) -> FloatArray:
        """Return each setting's log marginal likelihood, up to a constant."""
        squares = self.prior_squares + np.sum((self.whiteners @ targets) ** 2, axis=(1, 2))
        return -(self.log_det + len(targets) * np.log(squares)) / 2

    def compute_posterior(self, targets: FloatArray, prior: FloatArray) -> Posterior:
        """Return the posterior mean, given the settings' prior probabilities.

        A row's leave-one-out prediction also excludes it from the settings' evidence.
        """
        n_rows, dual = len(targets), self.whiteners.mT @ (self.whiteners @ targets)
        weights = softmax(np.log(prior) + self.compute_log_evidence(targets))
        duals = np.tensordot(self.settings.T * weights, dual, axes=1)
        coef = np.vstack([block.T @ d for block, d in zip(self.blocks, duals, strict=True)])

        diagonal = np.sum(self.whiteners**2, axis=1)
        errors = dual / diagonal[..., None]
        total = np.sum(dual * targets, axis=(1, 2))[:, None]
        squares = self.prior_squares + np.maximum(total - np.sum(dual * errors, axis=2), 0)
        log_det = self.log_det[:, None] + np.log(diagonal)
        log_evidence = -(log_det + (n_rows - 1) * np.log(squares)) / 2
        weights = softmax(np.log(prior)[:, None] + log_evidence, axis=0)
        return Posterior(coef, targets - np.einsum("si,sik->ik", weights, errors))
