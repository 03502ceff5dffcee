"""Linear regression with a random intercept per domain."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skda._numerics.groups import compute_group_means
from skda._numerics.mechanism_estimation import OPTIONS, regularize_covariance
from skda._utils.typing import FloatArray, IntArray


@dataclass(frozen=True)
class RandomIntercepts:
    """``values = design @ coef + intercepts[domain] + noise``, with normal intercepts and noise."""

    coef: FloatArray
    intercepts: FloatArray
    noise: FloatArray
    between: FloatArray
    """The covariances of the noise and of the intercepts."""

    @classmethod
    def fit(
        cls,
        design: FloatArray,
        values: FloatArray,
        domain: IntArray,
        changing: bool,
        min_variance: FloatArray | float = 1e-4,
    ) -> Self:
        """The first column of `design` is the constant. Unless `changing`, no domain differs."""
        sizes, k = np.bincount(domain), values.shape[1]
        reliability = (changing * sizes / (sizes + 5))[:, None]
        design_means, means = (
            compute_group_means(array, domain, len(sizes)) for array in (design, values)
        )
        gram = design.T @ design - design_means.T @ (sizes[:, None] * reliability * design_means)
        cross = design.T @ values - design_means.T @ (sizes[:, None] * reliability * means)
        coef = np.linalg.solve(
            gram + np.diag([1e-9] + [OPTIONS.class_ridge] * (len(gram) - 1)), cross
        )
        intercepts = reliability * (means - design_means @ coef)
        residuals = values - design @ coef - intercepts[domain]
        scatter = residuals.T @ residuals
        noise = (scatter + k * np.diag(np.diag(scatter)) / len(domain)) / len(domain)
        noise += min_variance * np.eye(k)
        between = changing * regularize_covariance(intercepts.T @ intercepts, len(sizes) - 1, noise)
        return cls(coef, intercepts, noise, between)
