"""A mixture of Student distributions whose components belong to classes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.cluster import KMeans

from skda._numerics.gaussian import compute_inverse_cholesky
from skda._streaming.options import OPTIONS
from skda._utils.typing import FloatArray, IntArray


@dataclass(frozen=True)
class ClassMixture:
    """One or more multivariate Student components per class.

    A missing value (NaN) has a residual of zero under every component.
    """

    membership: FloatArray
    """Indicators of each component's class, of shape (n_components, n_classes)."""
    weights: FloatArray
    means: FloatArray
    whiteners: FloatArray
    """The inverse Cholesky factor of each component's scale matrix."""

    @classmethod
    def fit(cls, X: FloatArray, y: IntArray, n_classes: int) -> Self:
        """Fit complete, labelled rows, and split each class as far as the BIC improves."""
        clusters = [
            (label, rows) for label in np.unique(y) for rows in _split_clusters(X[y == label])
        ]
        membership = np.eye(n_classes)[[label for label, _ in clusters]]
        return cls(membership, *_fit_components([rows for _, rows in clusters]))

    def compute_distances(self, X: FloatArray) -> FloatArray:
        """Return squared Mahalanobis distances, of shape (n_components, n_rows)."""
        whitened = compute_residuals(X, self.means) @ self.whiteners.mT
        return np.einsum("cnd,cnd->cn", whitened, whitened)

    def compute_log_joint(self, distances: FloatArray) -> FloatArray:
        """Return log(weight × density) at the result of `compute_distances`, up to a constant."""
        dof, n_columns = OPTIONS.degrees_of_freedom, self.means.shape[1]
        log_scales = np.log(np.einsum("cii->ci", self.whiteners)).sum(axis=1)
        offsets = np.log(self.weights + 1e-12) + log_scales
        return offsets[:, None] - (dof + n_columns) / 2 * np.log1p(distances / dof)

    def compute_responsibilities(self, distances: FloatArray) -> FloatArray:
        """Return the components' posterior probabilities, of shape (n_components, n_rows)."""
        log_joint = self.compute_log_joint(distances)
        joint = np.exp(np.maximum(log_joint - log_joint.max(axis=0), -50))
        return joint / joint.sum(axis=0)

    def predict_proba(self, X: FloatArray) -> FloatArray:
        """Return class probabilities, of shape (n_rows, n_classes)."""
        return self.compute_responsibilities(self.compute_distances(X)).T @ self.membership


def compute_residuals(X: FloatArray, means: FloatArray) -> FloatArray:
    """Return `X` minus each mean, of shape (n_components, n_rows, n_columns), with 0 for NaN."""
    return np.where(np.isnan(X), 0, X - means[:, None])


def compute_robust_weights(distances: FloatArray, n_columns: int) -> FloatArray:
    """Return the row weights of the Student distribution's M step, given squared distances."""
    return (OPTIONS.degrees_of_freedom + n_columns) / (OPTIONS.degrees_of_freedom + distances)


def pool_covariances(scatters: FloatArray, counts: FloatArray) -> FloatArray:
    """Return the covariance of all components together, shrunk towards its diagonal."""
    n_columns, total = scatters.shape[-1], counts.sum()
    pooled, shrinkage = scatters.sum(axis=0) / total, n_columns / (n_columns + total)
    return (1 - shrinkage) * pooled + np.diag(shrinkage * np.diag(pooled) + OPTIONS.min_variance)


def compute_whiteners(scatters: FloatArray, counts: FloatArray) -> FloatArray:
    """Return each component's whitener, with its covariance shrunk towards the pooled one."""
    prior_count = OPTIONS.pooled_rows_per_entry * scatters[0].size
    shrunk = scatters + prior_count * pool_covariances(scatters, counts)
    return compute_inverse_cholesky(shrunk / (counts + prior_count)[:, None, None])


def _fit_components(clusters: list[FloatArray]) -> tuple[FloatArray, FloatArray, FloatArray]:
    counts = np.array([len(rows) for rows in clusters], dtype=float)
    means = np.array([rows.mean(axis=0) for rows in clusters])
    residuals = [rows - mean for rows, mean in zip(clusters, means, strict=True)]
    scatters = np.array([rows.T @ rows for rows in residuals])
    return counts / counts.sum(), means, compute_whiteners(scatters, counts)


def _split_clusters(X: FloatArray) -> list[FloatArray]:
    """Return the k-means partition of one class's rows that has the best penalised likelihood."""
    n_rows, n_columns = X.shape
    n_parameters = (n_columns + 1) * (n_columns + 2) // 2
    penalty = n_parameters / 2 * np.log(n_rows) + OPTIONS.component_cost * n_rows
    max_count = min(OPTIONS.max_components, len(np.unique(X, axis=0)) // (3 * n_parameters))
    partitions = [[X]]
    for count in range(2, max_count + 1):
        codes = KMeans(count, n_init=1, random_state=0).fit_predict(X)
        partitions.append([X[codes == code] for code in np.unique(codes)])

    def score_partition(clusters: list[FloatArray]) -> float:
        mixture = ClassMixture(np.ones((len(clusters), 1)), *_fit_components(clusters))
        log_joint = mixture.compute_log_joint(mixture.compute_distances(X))
        return np.logaddexp.reduce(log_joint).sum() - penalty * len(clusters)

    return max(partitions, key=score_partition) if max_count > 1 else [X]
