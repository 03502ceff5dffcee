"""The M-step of the EM: each batch's θ of the changing mechanisms, given its rows' classes.

`JointUpdate` serves one mechanism of any width. `ScalarUpdate` gives the same results for many
mechanisms of one column each, as a graph has them, in a fraction of the time. Both work
on padded batches: the rows' weights in each class have shape (n_batches, n_classes, n_rows).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from skda._numerics.gaussian import (
    Block,
    ChangePrior,
    Density,
    GaussianMechanism,
    compute_inverse_cholesky,
    compute_theta_posterior,
    interpolate_log_density,
    invert_positive_definite,
)
from skda._numerics.mechanism_estimation import shrink_covariance
from skda._utils.typing import BoolArray, FloatArray


@dataclass(frozen=True)
class MStepOptions:
    """The strength of the priors on a domain's changes."""

    shared_prior_rows: float = 1.0
    """The pseudo-count, per dimension, against a change of the noise that the classes share."""
    class_prior_rows: float = 8.0
    """The same against a class-specific change."""
    slope_variance: float = 1.5
    """The prior variance of a change in the label's coefficients on its parents."""


OPTIONS = MStepOptions()


class Update:
    """The state of some θ. Each of its arrays has the batches on its first axis."""

    def select_batches(self, batches: BoolArray) -> None:
        """Keep the state of some of the batches only."""
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                setattr(self, name, value[batches])


class JointUpdate(Update):
    """The update of one mechanism."""

    def __init__(self, mechanism: GaussianMechanism, block: Block) -> None:
        assert mechanism.prior is not None
        self.source, self.prior = mechanism.density, mechanism.prior
        (self.values, self.basis), n_batches = block, len(block.values)
        self.source_coef = _broadcast_to_batches(self.source.coef, n_batches)
        self.noise = self.source_noise = _broadcast_to_batches(self.source.covariance, n_batches)
        self.inverse = _broadcast_to_batches(
            invert_positive_definite(self.source.covariance), n_batches
        )
        p = self.prior.spread.shape[-1] // self.values.shape[2]
        self.changing_basis = self.basis[..., :p].swapaxes(1, 2)
        self.gram = _compute_gram(self.changing_basis)
        self.robustness: FloatArray | None = None
        self.noise_changed = False

    def run_step(self, row_weights: FloatArray, learn_noise: bool) -> FloatArray:
        """Take each row's weight in each class, and return its new log-density there."""
        weights = row_weights if self.robustness is None else row_weights * self.robustness
        if self.noise_changed:
            self.inverse = invert_positive_definite(self.noise)
        self.noise_changed = learn_noise
        (coef, coef_covariance), block = self._update_coef(weights), Block(self.values, self.basis)
        if learn_noise:
            residuals = replace(self.source, coef=coef).compute_residuals(block)
            residuals *= np.sqrt(weights)[:, :, None]
            scatter = residuals @ residuals.swapaxes(2, 3)
            self.noise = _learn_noise(self.source_noise, scatter, row_weights.sum(axis=2))
        self.density = replace(self.source, coef=coef, covariance=self.noise + coef_covariance)
        log_density, robustness = self.density.evaluate(block)
        self.robustness = robustness.swapaxes(1, 2)
        return log_density.swapaxes(1, 2)

    def get_densities(self, batch: int) -> list[Density]:
        """Return one batch's density after the last step."""
        coef, covariance = self.density.coef[batch], self.density.covariance[batch]
        return [replace(self.source, coef=coef, covariance=covariance)]

    def _update_coef(self, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the posterior mean of the coefficients, and the noise variance that they add."""
        *cells, n_rows = weights.shape
        p, k = self.changing_basis.shape[1], self.values.shape[2]
        weighted = (weights[:, :, None] * self.changing_basis[:, None]).reshape(
            len(weights), -1, n_rows
        )
        gram = (weighted @ self.basis).reshape(*cells, p, -1)
        cross = (weighted @ self.values).reshape(*cells, p, k) - gram @ self.source_coef
        precision = gram[..., :, None, :p, None] * self.inverse[..., None, :, None, :]
        information = (cross @ self.inverse).reshape(*cells, -1)
        mean, covariance = compute_theta_posterior(
            self.prior, precision.reshape(*cells, p * k, -1), information
        )
        coef = self.source_coef.copy()
        coef[:, :, :p] += mean.reshape(*cells, p, k)
        return coef, np.einsum(
            "bfg,bcfigj->bcij", self.gram, covariance.reshape(*cells, p, k, p, k)
        )


class ScalarUpdate(Update):
    """The update of scalar mechanisms, on arrays (n_batches, n_mechanisms, n_classes, n_rows)."""

    def __init__(self, mechanisms: Sequence[GaussianMechanism], blocks: Sequence[Block]) -> None:
        self.source, n_batches = [item.density for item in mechanisms], len(blocks[0].values)
        priors = [item.prior for item in mechanisms if item.prior is not None]
        self.sizes = [prior.spread.shape[-1] for prior in priors]
        self.prior = ChangePrior(
            _stack_padded([prior.loadings for prior in priors]),
            _stack_padded([prior.spread for prior in priors]),
        )
        self.tails = (
            np.array([density.shapes for density in self.source]),
            np.array([density.dof for density in self.source])[:, None, None],
        )
        bases = [b.basis[..., :p].swapaxes(1, 2) for b, p in zip(blocks, self.sizes, strict=True)]
        self.basis = _stack_padded(bases, axis=1)
        self.products = np.einsum("bjfn,bjgn->bjnfg", self.basis, self.basis, order="C")
        self.gram = _compute_gram(self.basis)
        residuals = list(map(Density.compute_residuals, self.source, blocks, strict=True))
        self.residuals = np.stack(residuals, axis=1)[..., 0, :]
        self.source_coef = _stack_padded(
            [_broadcast_to_batches(item.coef, n_batches) for item in self.source], axis=1
        )
        noises = [_broadcast_to_batches(item.covariance, n_batches) for item in self.source]
        self.noise = self.source_noise = np.stack(noises, axis=1)[..., 0]
        self.robustness: FloatArray | float = 1.0

    def run_step(self, row_weights: FloatArray, learn_noise: bool) -> FloatArray:
        """Take each row's weight in each class, and return its new log-density there."""
        weights, p = row_weights[:, None] * self.robustness, self.basis.shape[2]
        precision = weights @ self.products.reshape(*self.products.shape[:3], -1) / self.noise
        information = (weights * self.residuals) @ self.basis.swapaxes(2, 3) / self.noise
        self.theta, covariance = compute_theta_posterior(
            self.prior, precision.reshape(*information.shape, p), information
        )
        noise = self.residuals - self.theta @ self.basis
        if learn_noise:
            scatter = np.einsum("...n,...n,...n->...", weights, noise, noise)[..., None]
            self.noise = self._learn_noise(scatter, row_weights.sum(axis=2)[:, None, :, None])
        self.variance = self.noise + np.einsum("bjfg,bjcfg->bjc", self.gram, covariance)[..., None]
        noise /= np.sqrt(self.variance)
        shapes, dof = self.tails
        log_density = interpolate_log_density(noise, shapes)
        self.robustness = (dof + 1) / (noise**2 + dof)
        return log_density.sum(axis=1) - np.log(self.variance).sum(axis=1) / 2

    def get_densities(self, batch: int) -> list[Density]:
        """Return one batch's densities after the last step."""
        coef = self.source_coef[batch].copy()
        coef[:, :, : self.basis.shape[2], 0] += self.theta[batch]
        return [
            Density(
                class_coef[:, : source.coef.shape[-2]],
                variance[..., None],
                source.dof,
                source.shapes,
            )
            for source, class_coef, variance in zip(
                self.source, coef, self.variance[batch], strict=True
            )
        ]

    def _learn_noise(self, scatter: FloatArray, size: FloatArray) -> FloatArray:
        total = size.sum(axis=2, keepdims=True)
        expected = np.sum(size * self.source_noise, axis=2, keepdims=True) / total
        observed = scatter.sum(axis=2, keepdims=True) + OPTIONS.shared_prior_rows * expected
        target = self.source_noise * observed / (total + OPTIONS.shared_prior_rows) / expected
        return (scatter + OPTIONS.class_prior_rows * target) / (size + OPTIONS.class_prior_rows)


class SlopeUpdate(Update):
    """The update of the change in how the label depends on its parents."""

    def __init__(self, parents: FloatArray, n_classes: int) -> None:
        n_batches, _, q = parents.shape
        self.parents, self.slopes = parents, np.zeros((n_batches, q, n_classes))
        self.rate = np.linalg.inv(
            parents.swapaxes(1, 2) @ parents / 2 + np.eye(q) / OPTIONS.slope_variance
        )

    def run_step(self, logits: FloatArray, proba: FloatArray) -> FloatArray:
        """Step towards the logistic regression of `proba` by Böhning's bound. Return its scores."""
        logits = np.nan_to_num(logits)  # padding has no parents, so any number will do
        for _ in range(3):
            errors = proba - softmax(logits + self._compute_scores(), axis=1)
            gradient = (errors @ self.parents).swapaxes(1, 2) - self.slopes / OPTIONS.slope_variance
            self.slopes = self.slopes + self.rate @ gradient
        return self._compute_scores()

    def _compute_scores(self) -> FloatArray:
        return self.slopes.swapaxes(1, 2) @ self.parents.swapaxes(1, 2)


def _broadcast_to_batches(matrices: FloatArray, n_batches: int) -> FloatArray:
    """Return a matrix per batch and class, where all batches may have shared them."""
    return np.broadcast_to(matrices, (n_batches, *matrices.shape[-3:]))


def _compute_gram(basis: FloatArray) -> FloatArray:
    """Return the mean products of functions (..., p, n_rows), the first of which is constant."""
    gram = basis @ basis.mT
    return gram / gram[..., :1, :1]


def _stack_padded(arrays: Sequence[FloatArray], axis: int = 0) -> FloatArray:
    """Stack arrays on a new axis, with zeros after the end of the smaller ones."""
    stacked = np.zeros((len(arrays), *np.max([array.shape for array in arrays], axis=0)))
    for slot, array in zip(stacked, arrays, strict=True):
        slot[tuple(map(slice, array.shape))] = array
    return np.moveaxis(stacked, 0, axis)


def _learn_noise(source: FloatArray, scatter: FloatArray, size: FloatArray) -> FloatArray:
    """Return each class's noise covariance: first a shared change, then a class-specific one.

    Without the first step, a direction in which the whole batch is narrow, such as an imputed
    column, would be learnt fastest by the largest class, which would then take every row.
    """
    k, total = scatter.shape[-1], size.sum(axis=1)[:, None, None]
    expected = np.sum(size[..., None, None] * source, axis=1) / total
    observed = (scatter.sum(axis=1) + OPTIONS.shared_prior_rows * k * expected) / (
        total + OPTIONS.shared_prior_rows * k
    )
    inverse = compute_inverse_cholesky(expected)
    values, vectors = np.linalg.eigh(inverse @ observed @ inverse.swapaxes(1, 2))
    rotation = vectors.swapaxes(1, 2) @ inverse
    stretch = expected @ (rotation.swapaxes(1, 2) * np.sqrt(values)[:, None]) @ rotation
    target = stretch[:, None] @ source @ stretch[:, None].swapaxes(2, 3)
    return shrink_covariance(scatter, size, target, OPTIONS.class_prior_rows * k)
