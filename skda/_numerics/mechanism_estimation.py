"""Estimating a Gaussian mechanism, and the prior of its θ, from the sources."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from skda._numerics.gaussian import GRID, Block, ChangePrior, Density, GaussianMechanism
from skda._numerics.groups import count_cells
from skda._numerics.sampling import group_rows
from skda._utils.typing import FloatArray, IntArray


@dataclass(frozen=True)
class MechanismOptions:
    """The size of θ, and the strength of each prior."""

    noise_dof: float = 8.0
    max_theta_size: int = 32
    max_changing_functions: int = 6
    """θ covers the first basis functions only. Finer changes cannot be found without labels."""
    covariance_prior_rows: float = 3.0
    """The pseudo-count, per dimension, of the pooled covariance in a class's."""
    pooling_domains: float = 4.0
    """The pseudo-count of all classes' changes in one class's."""
    default_change: float = 0.25
    """The variance of θ, relative to the noise, with a single source."""
    default_domains: float = 0.2
    """The pseudo-count of `default_change`."""
    isotropic_domains: float = 0.3
    """The pseudo-count, per entry of θ, of a multiple of the noise covariance."""
    class_ridge: float = 0.05
    """The penalty on a class's coefficients on the parents."""
    cell_ridge: float = 0.5
    """The penalty on one source's change to a class's coefficients."""
    shape_bandwidth: float = 10.0
    """The smoothing, in bins, of a histogram of scalar noise. It narrows with the row count."""


OPTIONS = MechanismOptions()


def fit_mechanism(
    block: Block,
    y: IntArray,
    domain: IntArray,
    changing: bool,
    min_variance: FloatArray | float = 1e-4,
) -> tuple[GaussianMechanism, list[Density]]:
    """Return the mechanism, and its density in each domain.

    The values of `block` should have variances near one.
    """
    counts, cell_index = count_cells(y, domain)
    n_classes = counts.shape[1]
    k, q = block.values.shape[1], block.basis.shape[1]
    p = (
        min(q, OPTIONS.max_changing_functions, max(1, OPTIONS.max_theta_size // k))
        if changing
        else 0
    )
    cells = {cell: rows for cell, rows in enumerate(group_rows(cell_index)) if len(rows)}
    gram, cross = np.zeros((counts.size, q, q)), np.zeros((counts.size, q, k))
    for cell, rows in cells.items():
        basis = block.basis[rows]
        gram[cell], cross[cell] = basis.T @ basis, basis.T @ block.values[rows]
    shape = counts.shape
    coef, changes = _fit_coefficients(gram.reshape(*shape, q, q), cross.reshape(*shape, q, k), p)

    domain_coef = coef + np.pad(changes, [(0, 0), (0, 0), (0, q - p), (0, 0)])
    scatter = np.zeros((n_classes, k, k))
    noise = block.values.copy()
    for cell, rows in cells.items():
        noise[rows] -= block.basis[rows] @ domain_coef.reshape(-1, q, k)[cell]
        scatter[cell % n_classes] += noise[rows].T @ noise[rows]
    n_free = np.maximum(counts - 1, 0).sum(axis=0)
    pooled = (scatter.sum(axis=0) + np.eye(k)) / (n_free.sum() + 1) + min_variance * np.eye(k)
    covariance = shrink_covariance(
        scatter, n_free, pooled, OPTIONS.covariance_prior_rows * k
    ) + min_variance * np.eye(k)

    shapes = None
    if k == 1:
        shapes = _fit_shapes(noise[:, 0] / np.sqrt(covariance[y, 0, 0]), y)
    density = Density(coef, covariance, OPTIONS.noise_dof, shapes)
    prior = _fit_prior(changes, counts, pooled) if changing else None
    return GaussianMechanism(density, prior), [
        replace(density, coef=specific) for specific in domain_coef
    ]


def shrink_covariance(
    scatter: FloatArray, size: FloatArray | IntArray, target: FloatArray, prior_size: float
) -> FloatArray:
    """Return ``scatter / size`` for each class, shrunk to `target` with weight `prior_size`."""
    return (scatter + prior_size * target) / (size + prior_size)[..., None, None]


def _fit_coefficients(gram: FloatArray, cross: FloatArray, p: int) -> tuple[FloatArray, FloatArray]:
    """Return each class's coefficients, and each cell's change to the first `p` of their rows.

    This solves one ridge regression in both, with the cells' changes eliminated first.
    """
    q = gram.shape[-1]
    cell_solution = np.linalg.solve(
        gram[..., :p, :p] + OPTIONS.cell_ridge * np.eye(p), gram[..., :p, :]
    )
    penalty = np.diag([1e-9] + [OPTIONS.class_ridge] * (q - 1))
    precision = (gram - gram[..., :p] @ cell_solution).sum(axis=0) + penalty
    information = (cross - cell_solution.swapaxes(2, 3) @ cross[..., :p, :]).sum(axis=0)
    # A class with few rows follows the other classes' dependence on the parents.
    separate = np.linalg.solve(precision, information)
    common = np.average(separate, axis=0, weights=gram[..., 0, 0].sum(axis=0))
    coef = np.linalg.solve(precision, information + penalty @ common)
    unexplained = (cross - gram @ coef)[..., :p, :]
    return coef, np.linalg.solve(gram[..., :p, :p] + OPTIONS.cell_ridge * np.eye(p), unexplained)


def _fit_shapes(noise: FloatArray, y: IntArray) -> FloatArray:
    """Return each class's log-density at `GRID`: a smooth histogram, on a heavy-tailed floor."""
    floor = (1 + GRID**2 / 2) ** -1.5 / np.sqrt(8)
    bins = np.searchsorted((GRID[1:] + GRID[:-1]) / 2, noise)
    shapes = []
    for rows in group_rows(y):
        counts = np.bincount(bins[rows], minlength=len(GRID)).astype(float)
        smooth = gaussian_filter1d(
            counts, OPTIONS.shape_bandwidth * len(rows) ** -0.2
        ) / np.gradient(GRID)
        shapes.append(np.log(smooth / len(rows) + (0.02 + 5 / len(rows)) * floor))
    return np.array(shapes)


def _fit_prior(changes: FloatArray, counts: IntArray, noise: FloatArray) -> ChangePrior:
    """Split the sources' changes into a part common to the classes and a class-specific part."""
    n_domains, n_classes, p, _ = changes.shape
    changes = changes.reshape(n_domains, n_classes, -1)
    unit = np.kron(np.eye(p), noise)
    reliability = counts / (counts + 5)
    common = np.einsum("dc,dcm->dm", reliability, changes) / reliability.sum(axis=1, keepdims=True)
    common *= 1 - 1 / n_classes
    specific = np.sqrt(reliability)[..., None] * (changes - common[:, None])
    scatter = specific.transpose(1, 2, 0) @ specific.swapaxes(0, 1)
    n_free = reliability.sum(axis=0) - reliability.max(axis=0)
    pooled = regularize_covariance(scatter.sum(axis=0), n_free.sum(), unit)
    loadings = np.linalg.cholesky(regularize_covariance(common.T @ common, n_domains - 1, unit))
    return ChangePrior(
        np.tile(loadings, (n_classes, 1, 1)),
        shrink_covariance(scatter, n_free, pooled, OPTIONS.pooling_domains),
    )


def regularize_covariance(scatter: FloatArray, size: float, unit: FloatArray) -> FloatArray:
    """Return ``scatter / size``, shrunk to a multiple of `unit` where domains are few."""
    m = len(unit)
    total = np.trace(np.linalg.solve(unit, scatter)) / m
    level = (total + OPTIONS.default_domains * OPTIONS.default_change) / (
        size + OPTIONS.default_domains
    )
    return (scatter + OPTIONS.isotropic_domains * m * level * unit) / (
        size + OPTIONS.isotropic_domains * m
    )
