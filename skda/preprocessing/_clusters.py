"""The class prior of a domain whose classes are separate Gaussian clusters.

The stacked model averages over feature shift and label shift, which suits a prediction but leaves
part of the shift in a table. Gaussian classes with one shift and scale per column identify both. If
that model is misspecified, a wrong prior rescales the rows until they confirm it. It therefore
counts only if the domain is multimodal as it predicts, and decides alone only if it fits the
sources. Otherwise it refutes a single class, which a domain on a smaller scale resembles.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import logsumexp, softmax

from skda._data.sources import Sources
from skda._numerics.alignment import Moments
from skda._numerics.class_prior import UNINFORMATIVE_CONCENTRATION, infer_proportions
from skda._numerics.discriminant import Discriminant
from skda._numerics.groups import compute_group_means
from skda._numerics.nan_statistics import fill_nan_with_zero
from skda._numerics.sampling import group_rows
from skda._utils.typing import FloatArray
from skda.preprocessing._class_model import ClassPosterior
from skda.preprocessing._correction import AffineCorrection, clip_z_scores
from skda.preprocessing._options import OPTIONS
from skda.preprocessing._reference import ReferenceDomain


@dataclass(frozen=True)
class ClusterModel:
    """Linear discriminant analysis of the harmonised sources."""

    reference: ReferenceDomain
    discriminant: Discriminant
    fits_sources: bool = True

    @classmethod
    def fit(
        cls, sources: Sources, reference: ReferenceDomain, corrections: Sequence[AffineCorrection]
    ) -> Self:
        """Fit on the sources' measurements."""
        z = np.empty_like(sources.X)
        for rows, correction in zip(group_rows(sources.domain), corrections, strict=True):
            z[rows] = reference.standardize_rows(correction.transform(sources.X[rows]))
        z = clip_z_scores(z)
        model = cls(reference, Discriminant.fit(z, sources.y, sources.domain, reference.relevance))
        return replace(model, fits_sources=model._is_valid(sources, z @ model.axes))

    @property
    def axes(self) -> FloatArray:
        """The axes that separate the classes."""
        return self.discriminant.axes[:, : len(self.discriminant.separation)]

    def refine_posterior(
        self, posterior: ClassPosterior, X: FloatArray, source_prior: FloatArray
    ) -> ClassPosterior:
        """Return the `posterior` of one domain's rows, as their clusters correct it."""
        weight = 1.0 if self.fits_sources else posterior.single_class_probability
        initial_prior = posterior.prior if self.fits_sources else source_prior
        if not weight or (proba := self.predict_proba(X, initial_prior)) is None:
            return posterior
        return ClassPosterior.from_proba(weight * proba + (1 - weight) * posterior.proba)

    def predict_proba(self, X: FloatArray, initial_prior: FloatArray) -> FloatArray | None:
        """Classify one domain's rows, or return None if a single Gaussian fits them as well."""
        prior, Z = self._infer_prior(X, initial_prior)
        joint = self.discriminant.compute_scores(Z) + np.log(prior)
        mixture_likelihood = np.mean(logsumexp(joint, axis=1) - np.sum(Z**2, axis=1) / 2)
        centred = Z - Z.mean(axis=0)
        gaussian_likelihood = -(Z.shape[1] + np.linalg.slogdet(centred.T @ centred / len(Z))[1]) / 2
        min_gain = max(OPTIONS.min_row_gain, OPTIONS.min_total_gain / len(Z))
        is_clustered = mixture_likelihood - gaussian_likelihood > min_gain
        return softmax(joint, axis=1) if is_clustered else None

    def _is_valid(self, sources: Sources, Z: FloatArray) -> bool:
        """Return whether the sources share their class means, and their priors are recovered."""
        residuals = Z - self.discriminant.means[sources.y, : Z.shape[1]]
        cell_means = compute_group_means(residuals, sources.cell, sources.counts.size)[sources.cell]
        chance = np.count_nonzero(sources.counts) / len(Z)
        if np.mean(cell_means**2) - chance > OPTIONS.max_class_shift:
            return False
        errors = []
        for rows in sorted(group_rows(sources.domain), key=len)[-OPTIONS.max_checked_sources :]:
            prior = sources.outcome.make_targets(sources.y[rows]).mean(axis=0)
            errors.append(np.abs(self._infer_prior(sources.X[rows], prior)[0] - prior).sum() / 2)
        return bool(np.mean(errors) <= OPTIONS.max_prior_error)

    def _infer_prior(self, X: FloatArray, prior: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Alternate between the correction and the prior. Also return the projected rows."""
        reference, axes, moments = self.reference, self.axes, Moments.from_rows(X)
        centred = fill_nan_with_zero(X - moments.mean)
        alpha = np.full(len(prior), UNINFORMATIVE_CONCENTRATION)
        for _ in range(OPTIONS.max_cluster_iter):
            correction = reference.fit_column_correction(moments, prior)
            mean = reference.standardize_rows(correction.transform(moments.mean[None]))
            Z = centred @ (axes / correction.std[:, None]) + (mean * (moments.size > 0)) @ axes
            scores, previous = self.discriminant.compute_scores(Z), prior
            prior = infer_proportions(scores, alpha, prior + 1e-9, 10)
            if np.abs(prior - previous).max() < OPTIONS.cluster_tolerance:
                break
        return prior, Z
