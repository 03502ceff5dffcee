"""Variational EM over a batch's labels, its class proportions and each mechanism's θ."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skda._numerics.class_prior import ClassLikelihood
from skda._numerics.gaussian import Block, Density, GaussianMechanism
from skda._numerics.m_step import JointUpdate, ScalarUpdate, SlopeUpdate
from skda._numerics.ragged import RaggedLayout
from skda._utils.typing import FloatArray

type Updates = dict[tuple[int, ...], JointUpdate | ScalarUpdate]
"""The M-steps of the changing mechanisms, by the indices of those that each serves."""


@dataclass(frozen=True)
class EMOptions:
    """The settings of the EM. With both weights at 1, it is plain mean-field inference."""

    max_iter: int = 10
    row_weight: float = 1 / 3
    """A row's weight in θ's posterior, since both its label and the model are uncertain."""
    density_weight: float = 0.5
    """The power of the densities in the E-step."""
    noise_iter: int = 0
    """The number of initial iterations that also learn the noise covariances."""
    match_counts: bool = True
    """Whether class scores are rescaled until the predicted counts follow the proportions."""
    tolerance: float = 0.0
    """A batch has converged once under this fraction of its rows changes class."""

    def limit_iterations(self, max_iter: int | None) -> Self:
        """Return the options with at most `max_iter` iterations, unless that is None."""
        return replace(self, max_iter=min(self.max_iter, max_iter or self.max_iter))


@dataclass(frozen=True)
class MechanismPosterior:
    """A domain's inferred mechanisms, which classify its rows one by one."""

    densities: Sequence[Density]
    density_weight: float
    proportions: FloatArray
    log_weights: FloatArray
    """Each class's log prior weight."""
    slopes: FloatArray | None = None
    """The change in how the label depends on its parents, of shape (q, n_classes)."""

    def compute_log_joint(
        self, blocks: Sequence[Block], parents: FloatArray | None = None
    ) -> FloatArray:
        """Return what θ adds to the class scores of each row."""
        log_density = sum(d.evaluate(b)[0] for d, b in zip(self.densities, blocks, strict=True))
        slope_scores = 0 if parents is None or self.slopes is None else parents @ self.slopes
        return self.density_weight * log_density + slope_scores + self.log_weights


def run_variational_em(
    layout: RaggedLayout,
    mechanisms: Sequence[GaussianMechanism],
    blocks: Sequence[Block],
    scores: FloatArray,
    alpha: FloatArray,
    start: FloatArray,
    options: EMOptions,
    parents: FloatArray | None = None,
) -> tuple[list[MechanismPosterior], FloatArray]:
    """Approximate the posterior of Eq. 4 in Zhang et al. (2020) for each of some batches.

    Parameters
    ----------
    layout : RaggedLayout
        The batches, whose rows follow each other in the arrays below.
    mechanisms, blocks : sequences of equal length
        The label's children, and each one's view of the rows. A mechanism that differs between
        the batches has a leading axis for them.
    scores : ndarray of shape (n_rows, n_classes)
        Log evidence for each class from elsewhere, such as a classifier or the label's parents.
        It leaves out the class prior.
    alpha : ndarray of shape (n_batches, n_classes)
        The Dirichlet prior of the class proportions.
    start : ndarray of shape (n_rows, n_classes)
        The initial estimate of the rows' class probabilities.
    options : EMOptions
        The weights and the stopping rule.
    parents : ndarray of shape (n_rows, q), default=None
        Features of the label's parents, if the label's dependence on them changes. `scores` must
        then be the evidence of those parents alone.

    Returns
    -------
    posteriors : list of MechanismPosterior
        One for each batch.
    log_joint : ndarray of shape (n_rows, n_classes)
        Each row's `compute_log_joint`. With `scores` added, these are its class scores.
    """
    # Within the loop, arrays have the shape (n_batches, n_classes, n_rows).
    scores, proba = layout.pad(scores).swapaxes(1, 2).copy(), layout.pad(start, 0).swapaxes(1, 2)
    invariant = np.zeros_like(start)
    for mechanism, block in zip(mechanisms, blocks, strict=True):
        if mechanism.prior is None:
            invariant += mechanism.density.evaluate(block)[0]
    invariant = layout.pad(invariant, 0).swapaxes(1, 2).copy()
    updates = _make_updates(layout, mechanisms, blocks)
    label = None if parents is None else SlopeUpdate(layout.pad(parents, 0), start.shape[1])
    counts = alpha + proba.sum(axis=2)
    proportions = counts / counts.sum(axis=1, keepdims=True)
    active, results = np.arange(len(alpha)), {}
    for iteration in range(1, options.max_iter + 1):
        row_weights = np.multiply(options.row_weight, proba, order="C")
        learn_noise = iteration <= options.noise_iter
        log_density = sum(
            (update.run_step(row_weights, learn_noise) for update in updates.values()), invariant
        )
        added = options.density_weight * log_density
        if label is not None:
            added += label.run_step(scores + np.log(proportions)[..., None], proba)
        likelihood = ClassLikelihood.from_scores((scores + added).swapaxes(1, 2))
        weights = proportions = likelihood.infer_proportions(alpha, proportions, max_iter=5)
        if options.match_counts and updates:
            weights = likelihood.fit_weights(proportions, max_iter=12)
        previous, proba = proba, likelihood.compute_posterior(weights)

        sizes, log_weights = layout.sizes[active], np.log(weights)
        change = np.abs(proba - previous).sum(axis=(1, 2)) / (2 * sizes)
        is_active = (change >= options.tolerance) & (iteration < options.max_iter)
        for i in np.flatnonzero(~is_active).tolist():
            densities = _get_densities(mechanisms, updates, i)
            slopes = None if label is None else label.slopes[i]
            posterior = MechanismPosterior(
                densities, options.density_weight, proportions[i], log_weights[i], slopes
            )
            results[active[i]] = posterior, added[i, :, : sizes[i]].T + log_weights[i]
        if not is_active.any():
            break
        if not is_active.all():
            active, scores, invariant, alpha, proportions, proba = (
                array[is_active] for array in (active, scores, invariant, alpha, proportions, proba)
            )
            for update in [*updates.values(), *([label] if label else [])]:
                update.select_batches(is_active)
    posteriors, log_joints = zip(*map(results.__getitem__, sorted(results)), strict=True)
    return list(posteriors), np.vstack(log_joints)


def _get_densities(
    mechanisms: Sequence[GaussianMechanism], updates: Updates, batch: int
) -> list[Density]:
    """Return each mechanism's density in one batch, as the updates have it now."""
    densities = [mechanism.density for mechanism in mechanisms]
    for indices, update in updates.items():
        for index, density in zip(indices, update.get_densities(batch), strict=True):
            densities[index] = density
    return densities


def _make_updates(
    layout: RaggedLayout, mechanisms: Sequence[GaussianMechanism], blocks: Sequence[Block]
) -> Updates:
    changing = {
        i: Block(layout.pad(block.values, 0), layout.pad(block.basis, 0))
        for i, block in enumerate(blocks)
        if mechanisms[i].prior is not None
    }
    scalar = tuple(i for i in changing if mechanisms[i].density.shapes is not None)
    updates: Updates = {
        (i,): JointUpdate(mechanisms[i], block) for i, block in changing.items() if i not in scalar
    }
    if scalar:
        updates[scalar] = ScalarUpdate(
            [mechanisms[i] for i in scalar], [changing[i] for i in scalar]
        )
    return updates
