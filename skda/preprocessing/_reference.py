"""The reference domain, which is the average source, and a domain's correction towards it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skda._data.sources import Sources
from skda._numerics.alignment import MIN_VARIANCE, Alignment, Moments, fit_alignment
from skda._numerics.groups import compute_group_means
from skda._numerics.sampling import group_rows
from skda._utils.typing import FloatArray, IntArray
from skda.preprocessing._correction import AffineCorrection, clip_z_scores, match_class_means
from skda.preprocessing._options import OPTIONS


@dataclass(frozen=True)
class ReferenceDomain:
    """The class moments of the average source, standardised by `mean` and within-source `std`."""

    mean: FloatArray
    std: FloatArray
    alignment: Alignment
    relevance: FloatArray
    """Each column's relevance to the class."""
    n_rows: int

    @classmethod
    def fit(cls, sources: Sources) -> Self:
        """Fit on sources that hold only the measurement columns."""
        offsets = fit_source_offsets(sources)
        centred = sources.X - offsets[sources.domain]
        _, mean, variance = Moments.from_rows(centred)
        std = np.sqrt(variance + 1e-6 * np.mean(offsets**2, axis=0))
        std = np.where(std > 1e-12 * np.abs(mean), std, 1)
        alignment, _, aligned = fit_alignment(
            (centred - mean) / std, sources.y, sources.domain, np.ones(len(std), dtype=bool)
        )
        alignment.prior_variance[0] += np.mean((offsets / std) ** 2, axis=0)
        relevance = sources.with_values(clip_z_scores(aligned)).relevance
        return cls(mean, std, alignment, relevance, len(aligned))

    def standardize_rows(self, X: FloatArray) -> FloatArray:
        return (X - self.mean) / self.std

    def fit_column_correction(
        self, moments: Moments, prior: FloatArray, scale_weight: float = 1.0
    ) -> AffineCorrection:
        """Return the shift and scale of each column, for a domain with the class prior `prior`.

        `scale_weight` multiplies the log scales.
        """
        size, mean, variance = moments
        # `Alignment` adds a floor to every variance, which would bias a small scale.
        variance = np.maximum(variance / self.std**2 - MIN_VARIANCE, 0)
        moments = Moments(size, self.standardize_rows(mean), variance)
        prior_variance, threshold = self.alignment.prior_variance, OPTIONS.significant_z_score**2
        unshrunk = replace(self.alignment, prior_variance=1e6 + prior_variance)
        _, *measured = unshrunk.infer_shift(moments, prior)
        significant = (np.square(measured) - threshold / np.maximum(size, 1)) * (size > threshold)
        alignment = replace(self.alignment, prior_variance=np.maximum(prior_variance, significant))
        centre, shift, log_scale = alignment.infer_shift(moments, prior)
        centre, weights = self.mean + self.std * centre, np.empty((len(centre), 0))
        mean, std = centre + self.std * shift, self.std * np.exp(scale_weight * log_scale)
        return AffineCorrection(mean, std, centre, self.std, weights, weights.T)

    def fit_source_corrections(self, sources: Sources) -> list[AffineCorrection]:
        """Return each source's column correction, which uses only the counts of its labels."""
        return [
            self.fit_column_correction(Moments.from_rows(sources.X[rows]), counts / len(rows))
            for rows, counts in zip(group_rows(sources.domain), sources.counts, strict=True)
        ]

    def add_class_correction(
        self,
        correction: AffineCorrection,
        X: FloatArray,
        proba: FloatArray,
        membership: FloatArray | None = None,
    ) -> AffineCorrection:
        """Extend a column correction by `match_class_means` on some of the domain's rows."""
        z = (X - correction.mean) / correction.std
        proba = sharpen_probabilities(proba, OPTIONS.class_exponent)
        membership = proba if membership is None else membership
        weights, offsets = match_class_means(
            z, proba, membership, self.alignment.means, self.relevance
        )
        return replace(correction, weights=weights, offsets=offsets)

    def compute_class_distances(self, X: FloatArray, y: IntArray) -> tuple[float, float]:
        """Return the mean squared error of the centred class means, and its value by chance."""
        residuals = self.standardize_rows(X) - self.alignment.means[y]
        z = clip_z_scores(residuals - Moments.from_rows(residuals).mean)
        between = float(np.mean(compute_group_means(z, y, y.max() + 1)[y] ** 2))
        n_classes = len(np.unique(y))
        noise = (float(np.mean(z**2)) - between) * (n_classes - 1) / max(len(y) - n_classes, 1)
        return between, noise * max(1 - len(y) / self.n_rows, 0)


def sharpen_probabilities(proba: FloatArray, exponent: float) -> FloatArray:
    """Return `proba` raised to `exponent`, and normalised along the last axis."""
    return proba**exponent / np.sum(proba**exponent, axis=-1, keepdims=True)


def fit_source_offsets(sources: Sources) -> FloatArray:
    """Return the source effects in each column's least-squares fit of class plus source.

    They average zero. An effect that is confounded between a source and a class goes to the class.
    """
    is_observed = ~np.isnan(sources.X)
    values = np.where(is_observed, sources.X - Moments.from_rows(sources.X).mean, 0)
    # Both have the shape (n_columns, n_classes, n_domains).
    sizes, totals = (
        compute_group_means(part, sources.cell, sources.counts.size)
        .reshape(*sources.counts.shape, -1)
        .T
        * sources.counts.T
        for part in (is_observed.astype(float), values)
    )
    source_sizes = np.maximum(sizes.sum(axis=1, keepdims=True), 1)
    fractions = (1 - 1e-3) * sizes / source_sizes  # a small ridge resolves the confounding
    gram = np.eye(sources.n_classes) * (sizes.sum(axis=2, keepdims=True) + 1e-9)
    gram -= fractions @ sizes.mT
    residuals = totals - fractions * totals.sum(axis=1, keepdims=True)
    means = np.linalg.solve(gram, residuals.sum(axis=2, keepdims=True))
    return ((totals - sizes * means).sum(axis=1) / source_sizes[:, 0]).T
