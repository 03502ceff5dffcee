"""The affine map from one domain's measurements to the reference domain."""

from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import ridge_regression

from skda._numerics.nan_statistics import fill_nan_with_zero
from skda._utils.blocks import split_row_blocks
from skda._utils.typing import FloatArray
from skda.preprocessing._bounds import ValueBounds
from skda.preprocessing._options import OPTIONS


@dataclass(frozen=True)
class AffineCorrection:
    """The map ``reference_mean + reference_std * (z - z @ weights @ offsets)``.

    Here ``z = (x - mean) / std``. `weights` and `offsets`, of shapes (n_columns, k) and
    (k, n_columns), move a row by its linear scores of k classes. A column correction has k = 0.
    """

    mean: FloatArray
    std: FloatArray
    reference_mean: FloatArray
    reference_std: FloatArray
    weights: FloatArray
    offsets: FloatArray
    bounds: ValueBounds | None = None
    """If given, the result is then compressed into these bounds."""

    @property
    def shift(self) -> FloatArray:
        """Each column's mean minus the reference domain's, in the input's units."""
        return self.mean - self.reference_mean

    @property
    def shift_distance(self) -> float:
        """The norm of the shift, in standard deviations."""
        return float(np.linalg.norm(self.shift / self.reference_std))

    def transform(self, X: FloatArray) -> FloatArray:
        """Return the corrected measurements. NaN stays NaN."""
        result, std = np.empty(X.shape), self.reference_std
        weights, offsets = self.weights / std[:, None], self.offsets * std
        for rows in split_row_blocks(*X.shape):
            block = np.subtract(X[rows], self.mean, out=result[rows])
            block *= std / self.std
            if len(offsets):
                block -= clip_z_scores(block, std) @ weights @ offsets
            block += self.reference_mean
            if self.bounds is not None:
                self.bounds.compress_values(block, X[rows])
        return result

    def inverse_transform(self, X: FloatArray) -> FloatArray:
        """Invert `transform`, by Newton's method on each row's scores.

        The scores are linear in the values within `max_z_score`, so most rows take one step.
        """
        expanded = X if self.bounds is None else self.bounds.expand_values(X)
        z = (expanded - self.reference_mean) / self.reference_std
        scores = np.zeros((len(z), len(self.offsets)))
        for _ in range(OPTIONS.max_newton_iter):
            estimate = z + scores @ self.offsets
            error = clip_z_scores(estimate) @ self.weights - scores
            if np.all(np.abs(error) < 1e-12):
                break
            is_linear = np.abs(estimate) < OPTIONS.max_z_score
            slopes = np.stack([is_linear @ (self.offsets * w).T for w in self.weights.T], axis=1)
            scores += np.linalg.solve(np.eye(len(self.offsets)) - slopes, error[..., None])[..., 0]
        result = self.mean + self.std * (z + scores @ self.offsets)
        return result if self.bounds is None else self.bounds.clip_inverse(result, X)


def clip_z_scores(z: FloatArray, std: FloatArray | float = 1.0) -> FloatArray:
    """Return centred values clipped at `max_z_score` times `std`, with zero for NaN."""
    limit = OPTIONS.max_z_score * std
    z = np.minimum(np.maximum(z, -limit), limit)
    z[np.isnan(z)] = 0
    return z


def match_class_means(
    z: FloatArray, proba: FloatArray, membership: FloatArray, means: FloatArray, scale: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the `weights` and `offsets` that move a domain's class means towards `means`.

    The linear map of least displacement moves the rows by their regression on the classes: a ridge
    regression of `proba`, which must not depend on these rows' labels, on ``z * scale``.
    `membership` defines the class means: one-hot labels if known, and else `proba`. The domain's
    overall mean is preserved.
    """
    is_observed, penalty = ~np.isnan(z), OPTIONS.displacement_penalty
    # The class means use unclipped values. Clipped ones would move a distant class outwards.
    unclipped, z = (
        (values - values.sum(axis=0) / np.maximum(is_observed.sum(axis=0), 1)) * is_observed
        for values in (fill_nan_with_zero(z), clip_z_scores(z))
    )
    coef = ridge_regression(z * scale, proba, OPTIONS.score_penalty * len(z), check_input=False)
    weights = scale[:, None] * coef.T
    scores, counts = z @ weights, membership.T @ is_observed
    centre = np.sum(counts * means, axis=0) / np.maximum(counts.sum(axis=0), 1)
    errors = membership.T @ unclipped - counts * (means - centre)
    score_totals = membership.T @ scores
    score_means = score_totals / (membership.sum(axis=0)[:, None] + 1)
    regularizer = penalty * (scores.T @ scores + np.diag(penalty * proba.sum(axis=0) + 3))
    gram = score_means.T @ score_totals + regularizer
    return weights, np.linalg.solve(gram, score_means.T @ errors)
