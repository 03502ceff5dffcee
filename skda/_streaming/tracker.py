"""Following each class through a stream without labels.

The component means of a `ClassMixture` are a random walk, with one part per component and one that
all components share. Each block of rows takes a few EM steps whose M step is a Kalman update. The
variances of the walk are averaged over candidates by their evidence, so old rows are forgotten only
as fast as the means are seen to move.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np
from scipy.special import gammaln

from skda._data.sources import Sources
from skda._numerics.gaussian import compute_inverse_cholesky
from skda._numerics.groups import compute_group_means
from skda._numerics.softmax import softmax
from skda._streaming.mixture import (
    ClassMixture,
    compute_residuals,
    compute_robust_weights,
    compute_whiteners,
    pool_covariances,
)
from skda._streaming.options import OPTIONS
from skda._utils.blocks import split_row_blocks
from skda._utils.typing import BoolArray, FloatArray, IntArray


@dataclass(frozen=True)
class DriftTracker:
    """A class mixture, and the statistics with which the next block of rows updates it."""

    columns: IntArray
    """The encoded columns that it reads. Its public methods take rows with all columns."""
    mixture: ClassMixture
    """Its weights are the long-run proportions."""
    scatters: FloatArray
    scatter_counts: FloatArray
    mean_covariance: FloatArray
    """Between the components' means, per whitened column: shape (n_components, n_components)."""
    rate_evidence: FloatArray
    concentration_evidence: FloatArray
    row_counts: FloatArray
    """The stream's rows that each component has received."""
    anchors: FloatArray
    """The means from which drift is measured. They are NaN until `anchor_rows` rows arrived."""
    anchor_variances: FloatArray
    typical_distance: float = np.inf
    """The running median of the rows' squared distance to the nearest anchored component."""
    is_identifiable: bool = False
    """Whether the classes are clusters that EM can follow without labels."""
    source_error: float = 1.0
    """The error rate on the sources, after EM without their labels."""

    @classmethod
    def fit(
        cls,
        X: FloatArray,
        y: IntArray,
        n_classes: int,
        can_track: bool,
        candidates: IntArray | slice = slice(None),
    ) -> Self:
        """Return the initial tracker of labelled rows, on the most informative `candidates`."""
        X, columns = np.nan_to_num(X), np.arange(X.shape[1])[candidates]
        class_means = compute_group_means(X[:, columns], y, n_classes)
        explained = class_means[y].var(axis=0) / (X[:, columns].var(axis=0) + 1e-9)
        columns = np.sort(columns[np.argsort(-explained, kind="stable")[: OPTIONS.max_columns]])
        if n_classes > OPTIONS.max_classes:
            y, can_track = np.zeros_like(y), False
        mixture = ClassMixture.fit(X[:, columns], y, n_classes)
        n_components = len(mixture.weights)
        counts = np.minimum(len(X) * mixture.weights, OPTIONS.covariance_memory)
        covariances = np.linalg.inv(mixture.whiteners.mT @ mixture.whiteners)
        tracker = cls(
            columns,
            mixture,
            scatters=counts[:, None, None] * covariances,
            scatter_counts=counts,
            mean_covariance=np.eye(n_components) + 1,
            rate_evidence=np.zeros(len(OPTIONS.drift_rates) ** 2),
            concentration_evidence=np.zeros(len(OPTIONS.concentrations)),
            row_counts=np.zeros(n_components),
            anchors=np.full_like(mixture.means, np.nan),
            anchor_variances=np.zeros(n_components),
        )
        return tracker._test_identifiability(X, y) if can_track else tracker

    @property
    def is_anchored(self) -> BoolArray:
        """For each component, whether it has an anchor."""
        return ~np.isnan(self.anchors[:, 0])

    @property
    def has_stable_proportions(self) -> bool:
        """Whether recent blocks mixed the classes alike, as opposed to runs of one class."""
        return _average_concentration(self.concentration_evidence) > OPTIONS.stable_concentration

    def predict_proba(self, X: FloatArray) -> FloatArray:
        """Return class probabilities, each row's from that row alone."""
        blocks = split_row_blocks(len(X), self.mixture.means.size)
        return np.vstack([self.mixture.predict_proba(X[rows, self.columns]) for rows in blocks])

    def update(self, X: FloatArray, class_proba: FloatArray | None = None) -> Self:
        """Return the tracker after a block of rows.

        `class_proba`, of shape (n_rows, n_classes), replaces the mixture's own class probabilities.
        """
        X = X[:, self.columns]
        (n_rows, n_columns), previous = X.shape, self.mixture
        whitener, mixture = self._compute_pooled_whitener(), previous
        for _ in range(OPTIONS.n_iter if class_proba is None else 2):
            distances = mixture.compute_distances(X)
            responsibilities = mixture.compute_responsibilities(distances)
            if class_proba is not None:
                class_totals = previous.membership.T @ responsibilities
                responsibilities *= previous.membership @ (class_proba.T / (class_totals + 1e-300))
                responsibilities += 1e-12
            counts = responsibilities.sum(axis=1)
            responsibilities **= OPTIONS.sharpness
            responsibilities /= responsibilities.sum(axis=0)
            row_weights = responsibilities * compute_robust_weights(distances, n_columns)
            precisions = row_weights.sum(axis=1) + 1e-6
            residuals = compute_residuals(X, previous.means)
            innovations = (row_weights[:, None] @ residuals)[:, 0] / precisions[:, None]
            gain, mean_covariance, rate_evidence = self._compute_kalman_gain(
                innovations @ whitener.T, precisions, n_rows
            )
            means = previous.means + gain @ innovations
            residuals = compute_residuals(X, means)
            decay = np.maximum(np.exp(-counts / OPTIONS.covariance_memory), OPTIONS.min_decay)
            scatters = (residuals.mT * row_weights[:, None]) @ residuals
            scatters += decay[:, None, None] * self.scatters
            scatter_counts = decay * self.scatter_counts + responsibilities.sum(axis=1)
            weights, concentration_evidence = self._estimate_block_weights(counts)
            mixture = ClassMixture(
                previous.membership, weights, means, compute_whiteners(scatters, scatter_counts)
            )
        n_seen = float(self.row_counts.sum())
        memory = min(OPTIONS.proportion_memory, n_seen + 10 * OPTIONS.min_block_rows)
        weights = (memory * previous.weights + counts) / (memory + n_rows)
        distance = self._compute_median_distance(X)
        if np.isfinite(self.typical_distance):
            distance = np.nanmean([distance, self.typical_distance])
        updated = replace(
            self,
            mixture=replace(mixture, weights=weights),
            scatters=scatters,
            scatter_counts=scatter_counts,
            mean_covariance=mean_covariance,
            rate_evidence=rate_evidence,
            concentration_evidence=concentration_evidence,
            row_counts=self.row_counts + responsibilities.sum(axis=1),
            typical_distance=float(distance) if np.isfinite(distance) else np.inf,
        )
        return updated.set_anchors(~self.is_anchored)

    def set_anchors(self, is_selected: BoolArray | bool = True) -> Self:
        """Return the tracker with the selected components anchored at their current means."""
        is_selected = is_selected & (self.row_counts >= OPTIONS.anchor_rows)
        variances = np.diag(self.mean_covariance)
        return replace(
            self,
            anchors=np.where(is_selected[:, None], self.mixture.means, self.anchors),
            anchor_variances=np.where(is_selected, variances, self.anchor_variances),
        )

    def compute_drift(self) -> float:
        """Return the root mean square distance of the means from their anchors, less its noise."""
        shifts = np.matvec(self.mixture.whiteners, np.nan_to_num(self.mixture.means - self.anchors))
        noise = shifts.shape[1] * (self.anchor_variances + np.diag(self.mean_covariance))
        squares = np.sum(shifts**2, axis=1) - noise * self.is_anchored
        return float(np.sqrt(max(self.mixture.weights @ squares, 0)))

    def detect_abrupt_change(self, X: FloatArray) -> bool:
        """Return whether the rows moved so far that a class could be mistaken for another.

        Their squared distance to the nearest component must also have more than doubled.
        """
        mixture = self.mixture
        is_other_class = mixture.membership @ mixture.membership.T == 0
        separations = mixture.compute_distances(mixture.means)[is_other_class]
        margin = OPTIONS.abrupt_fraction**2 * separations.min() if separations.size else 0
        excess = self._compute_median_distance(X[:, self.columns]) - self.typical_distance
        return bool(excess > max(margin, self.typical_distance + 1))

    def _compute_median_distance(self, X: FloatArray) -> float:
        """Return NaN unless most rows are nearest to an anchored component."""
        distances = self.mixture.compute_distances(X)
        nearest = distances.min(axis=0)[self.is_anchored[distances.argmin(axis=0)]]
        return float(np.median(nearest)) if 2 * len(nearest) > len(X) else np.nan

    def _compute_pooled_whitener(self) -> FloatArray:
        return compute_inverse_cholesky(pool_covariances(self.scatters, self.scatter_counts))

    def _compute_kalman_gain(
        self, innovations: FloatArray, precisions: FloatArray, n_rows: int
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the gain, the means' posterior covariance, and each drift rate's log evidence."""
        rates = n_rows * np.array([*product(OPTIONS.drift_rates, repeat=2)])[..., None, None]
        priors = self.mean_covariance + rates[:, 0] * np.eye(len(precisions)) + rates[:, 1]
        noise = np.diag(1 / precisions)
        squares = np.sum(np.linalg.inv(priors + noise) * (innovations @ innovations.T), axis=(1, 2))
        log_determinants = innovations.shape[1] * np.linalg.slogdet(priors + noise)[1]
        evidence = OPTIONS.evidence_decay * self.rate_evidence - (squares + log_determinants) / 2
        prior = np.tensordot(softmax(evidence), priors, axes=1)
        gain = prior @ np.linalg.inv(prior + noise)
        return gain, prior - gain @ prior, evidence - evidence.max()

    def _estimate_block_weights(self, counts: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return a block's proportions, and each concentration's Dirichlet-multinomial evidence."""
        concentrations, weights = np.array(OPTIONS.concentrations), self.mixture.weights + 1e-9
        alphas = concentrations[:, None] * weights
        evidence = (
            OPTIONS.evidence_decay * self.concentration_evidence
            + np.sum(gammaln(alphas + counts) - gammaln(alphas), axis=1)
            - (gammaln(concentrations + counts.sum()) - gammaln(concentrations))
        )
        posterior = counts + _average_concentration(evidence) * weights
        return posterior / posterior.sum(), evidence - evidence.max()

    def _test_identifiability(self, X: FloatArray, y: IntArray) -> Self:
        """Return the tracker with a record of how well the classes survive EM without labels."""
        rows = np.random.default_rng(0).permutation(len(X))[: OPTIONS.max_source_rows // 4]
        converged = self.update(X[rows]).update(X[rows]).update(X[rows])
        is_correct = converged.predict_proba(X).argmax(axis=1) == y
        recalls = [is_correct[y == label].mean() for label in np.unique(y)]
        accuracy, chance = min(is_correct.mean(), np.mean(recalls)), 1 / len(recalls)
        is_identifiable = bool(accuracy > chance + OPTIONS.min_cluster_accuracy * (1 - chance))
        return replace(
            self, is_identifiable=is_identifiable, source_error=float(1 - is_correct.mean())
        )


def _average_concentration(evidence: FloatArray) -> float:
    return float(np.exp(softmax(evidence) @ np.log(OPTIONS.concentrations)))


def fit_source_tracker(sources: Sources, used: IntArray | slice, can_track: bool) -> DriftTracker:
    """Return the initial tracker of an average source, on the continuous `used` columns if any."""
    sources = sources.sample(OPTIONS.max_source_rows, np.random.default_rng(0))
    X, y, n_classes = np.nan_to_num(sources.X), sources.strata, sources.n_classes
    residuals = X - compute_group_means(X, y, n_classes)[y]
    X -= compute_group_means(residuals, sources.domain, sources.n_domains)[sources.domain]
    columns = np.arange(X.shape[1])[used]
    continuous = columns[~sources.columns.discrete[columns]]
    candidates = continuous if len(continuous) else columns if len(columns) else slice(None)
    return DriftTracker.fit(X, y, n_classes, can_track and len(continuous) > 0, candidates)
