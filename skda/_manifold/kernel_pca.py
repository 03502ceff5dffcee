"""One class's manifold: kernel PCA across domains, on their kernel mean embeddings (§2.2)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from skda._numerics.kernels import compute_gaussian_kernel, compute_median_width
from skda._utils.typing import FloatArray


@dataclass(frozen=True)
class Manifold:
    """The affine span of some embeddings in the feature space Φ of a Gaussian kernel k_μ."""

    embeddings: FloatArray
    """Shape (n_domains, n_landmarks)."""
    width: float
    kernel_means: FloatArray
    """The mean of each row of the embeddings' kernel matrix."""
    axes: FloatArray
    """Turns centred kernel values into coordinates. Shape (n_domains, n_components)."""

    @classmethod
    def fit(cls, embeddings: FloatArray) -> Self:
        """Keep every component whose eigenvalue is not zero, the largest first."""
        width = compute_median_width(embeddings)
        kernel = compute_gaussian_kernel(embeddings, embeddings, width)
        means = kernel.mean(axis=1)
        values, vectors = np.linalg.eigh(kernel - means - means[:, None] + means.mean())
        kept = np.flatnonzero(values > 1e-9)[::-1]
        axes = vectors[:, kept] / np.sqrt(values[kept])
        axes *= np.where(axes[0] < 0, -1, 1)
        return cls(embeddings, width, means, axes - axes.mean(axis=0))

    def compute_coordinates(self, embeddings: FloatArray) -> FloatArray:
        """Return ξ, of shape (len(embeddings), n_components)."""
        kernel = compute_gaussian_kernel(embeddings, self.embeddings, self.width)
        return (kernel - self.kernel_means) @ self.axes

    def compute_error(self, embedding: FloatArray) -> tuple[float, FloatArray]:
        """Return ‖Φ(μ) − P_q Φ(μ)‖² of Eq. 8 for one embedding μ, and its gradient."""
        kernel = compute_gaussian_kernel(embedding[None], self.embeddings, self.width)[0]
        coordinates = (kernel - self.kernel_means) @ self.axes
        error = 1 - 2 * kernel.mean() + self.kernel_means.mean() - coordinates @ coordinates
        slopes = -2 * (1 / len(kernel) + self.axes @ coordinates)
        return error, (slopes * kernel) @ (self.embeddings - embedding) / self.width**2


def project_embeddings(manifolds: Sequence[Manifold], embeddings: FloatArray) -> FloatArray:
    """Project embeddings of shape (n, n_classes, n_landmarks) on the classes' manifolds.

    The result has shape (n, n_classes, n_components), with zeros past a manifold's dimension.
    """
    n_components = max(manifold.axes.shape[1] for manifold in manifolds)
    coordinates = np.zeros((*embeddings.shape[:2], n_components))
    for label, manifold in enumerate(manifolds):
        values = manifold.compute_coordinates(embeddings[:, label])
        coordinates[:, label, : values.shape[1]] = values
    return coordinates
