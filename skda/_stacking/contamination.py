"""The rows of a batch that must not influence inference: outliers, and copies of one row."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skda._numerics.discriminant import Discriminant
from skda._numerics.duplicates import find_copy_groups
from skda._numerics.kernels import compute_squared_distances
from skda._numerics.sampling import group_rows
from skda._utils.typing import BoolArray, FloatArray, IntArray


@dataclass(frozen=True)
class ContaminationOptions:
    """The false positive rate of the test, and when its result is applied."""

    false_positive_rate: float = 0.01
    min_fraction: float = 0.05
    """Fewer contaminating rows do not move the experts' estimates, and are kept."""
    min_class_fraction: float = 0.6
    """A class with a smaller fraction of its expected inliers has no outliers."""
    min_rows: int = 30
    max_iter: int = 6
    n_anchor_classes: int = 3
    min_anchor_rows: int = 15
    max_sources: int = 16
    max_source_rows: int = 500


OPTIONS = ContaminationOptions()


@dataclass(frozen=True)
class OutlierDetector:
    """Finds the rows that are far from every class, once the batch's own shift is removed.

    Distances are relative to the batch's median, so a noisier domain has no more outliers.
    """

    discriminant: Discriminant
    prior: FloatArray
    threshold: float
    """The ratio to the median that the sources' rows exceed at the `false_positive_rate`."""

    @classmethod
    def fit(
        cls,
        discriminant: Discriminant,
        prior: FloatArray,
        X: FloatArray,
        y: IntArray,
        domain: IntArray,
    ) -> Self:
        """Calibrate on each source as aligned by one class, which is how a skewed batch aligns.

        The threshold thus allows for the classes' own shifts.
        """
        Z, means, ratios = X @ discriminant.axes, discriminant.means, []
        for rows in sorted(group_rows(domain), key=len)[-OPTIONS.max_sources :]:
            rows = rows[:: 1 + len(rows) // OPTIONS.max_source_rows]
            counts = np.bincount(y[rows])
            for label in np.argsort(-counts, kind="stable")[: OPTIONS.n_anchor_classes]:
                if counts[label] >= min(OPTIONS.min_anchor_rows, int(counts.max())):
                    is_anchor = y[rows] == label
                    shift = Z[rows[is_anchor]].mean(axis=0) - means[label]
                    distances = compute_squared_distances(Z[rows] - shift, means).min(axis=1)
                    ratios.append(distances / (np.median(distances[is_anchor]) + 1e-3))
        threshold = np.quantile(np.concatenate(ratios), 1 - OPTIONS.false_positive_rate)
        return cls(discriminant, prior, float(threshold))

    def fit_shift(self, X: FloatArray) -> tuple[FloatArray, FloatArray, IntArray]:
        """Return the shift, each row's squared distance over the median, and its nearest class.

        The shift is fitted by trimmed k-means from the sources' position, and from the batch's
        mean, which contamination biases. The start with the smaller median distance is taken.
        """
        Z, means = X @ self.discriminant.axes, self.discriminant.means
        starts = np.zeros(Z.shape[1]), np.median(Z, axis=0) - means.mean(axis=0)
        fits = []
        for shift in starts:
            is_inlier = np.ones(len(Z), dtype=bool)
            for _ in range(OPTIONS.max_iter):
                distances = compute_squared_distances(Z - shift, means)
                nearest, distances = distances.argmin(axis=1), distances.min(axis=1)
                median = np.median(distances[is_inlier]) + 1e-3
                is_inlier = distances <= max(self.threshold, 1) * median
                shift = np.mean((Z - means[nearest])[is_inlier], axis=0)
            fits.append((np.median(distances), shift, distances / median, nearest))
        return min(fits, key=lambda fit: fit[0])[1:]

    def find_contamination(self, X: FloatArray, packed: FloatArray) -> BoolArray:
        """Return the mask of the outliers and the surplus copies, or none if they are few.

        `X` holds the corrected rows, and `packed` the same rows as they came.
        """
        mask = np.zeros(len(X), dtype=bool)
        if len(X) >= OPTIONS.min_rows:
            mask = find_copy_groups(packed) != np.arange(len(X))
            _, ratios, nearest = self.fit_shift(X[~mask])
            is_distant = ratios > max(self.threshold, 1)
            # Distant rows of a class that is otherwise underrepresented are that class, shifted.
            counts = np.bincount(nearest[~is_distant], minlength=len(self.prior))
            is_present = counts >= OPTIONS.min_class_fraction * self.prior * counts.sum()
            mask[~mask] = is_distant & is_present[nearest]
        return mask & (mask.mean() >= OPTIONS.min_fraction)
