"""Classes that no source has, learned from a few labelled rows and the unlabelled ones."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from skda._streaming.mixture import (
    ClassMixture,
    compute_residuals,
    compute_robust_weights,
    compute_whiteners,
)
from skda._streaming.options import OPTIONS
from skda._utils.blocks import split_row_blocks
from skda._utils.typing import FloatArray, IntArray


@dataclass(frozen=True)
class NewClasses:
    """A mixture with one component for each known class, followed by one for each new class.

    It decides only between the new classes and the known ones as a whole.
    """

    labels: NDArray[Any]
    """The new classes, in the order in which they were first labelled."""
    label_counts: FloatArray
    columns: IntArray
    mixture: ClassMixture

    def add_labels(self, X: FloatArray, codes: IntArray, labels: NDArray[Any]) -> Self:
        """Return the model with rows of the classes ``labels[codes]`` averaged into its means.

        `labels` starts with the present ones. The result is usable after `refit`.
        """
        padding = (0, len(labels) - len(self.labels))
        old_counts = np.pad(self.label_counts, padding).clip(max=OPTIONS.anchor_rows)
        means = np.pad(self.mixture.means, (padding, (0, 0)))
        indicators = np.eye(len(labels))[codes].T
        counts = old_counts + indicators.sum(axis=1)
        sums = old_counts[:, None] * means[-len(labels) :]
        sums += indicators @ np.nan_to_num(X[:, self.columns])
        means[-len(labels) :] = sums / counts[:, None]
        return type(self)(labels, counts, self.columns, replace(self.mixture, means=means))

    def refit(self, X: FloatArray, known_proba: FloatArray) -> Self:
        """Return the model after EM on a domain's rows, given their known classes' probabilities.

        The current means of the new classes count as their labelled rows.
        """
        X, (n_rows, n_known) = X[:, self.columns], known_proba.shape
        prior_means = self.mixture.means.copy()
        prior_counts = np.r_[np.full(n_known, 1e-6), self.label_counts]
        n_classes, n_columns = prior_means.shape
        known = known_proba.T**OPTIONS.sharpness
        known /= known.sum(axis=0)
        responsibilities = np.vstack([known, np.zeros((len(self.labels), n_rows))])
        row_weights, residuals = responsibilities, compute_residuals(X, prior_means)
        for iteration in range(OPTIONS.new_class_iterations):
            totals = row_weights.sum(axis=1) + prior_counts
            means = prior_means + (row_weights[:, None] @ residuals)[:, 0] / totals[:, None]
            centred, counts = compute_residuals(X, means), responsibilities.sum(axis=1)
            scatters = (centred.mT * row_weights[:, None]) @ centred + np.eye(n_columns) / n_classes
            weights = counts + prior_counts if iteration else np.where(counts, counts, counts.max())
            mixture = ClassMixture(
                np.eye(n_classes),
                weights / weights.sum(),
                means,
                compute_whiteners(scatters, counts),
            )
            distances = mixture.compute_distances(X)
            new = mixture.compute_responsibilities(distances)[n_known:]
            responsibilities = np.vstack([known * np.maximum(1 - new.sum(axis=0), 0), new])
            row_weights = responsibilities * compute_robust_weights(distances, n_columns)
        return replace(self, mixture=mixture)

    def extend_proba(self, X: FloatArray, known_proba: FloatArray) -> FloatArray:
        """Return the probabilities of the known classes, followed by those of the new ones."""
        blocks = split_row_blocks(len(X), self.mixture.means.size)
        proba = np.vstack([self.mixture.predict_proba(X[rows, self.columns]) for rows in blocks])
        known, new = np.hsplit(proba, [known_proba.shape[1]])
        return np.hstack([known_proba * known.sum(axis=1, keepdims=True), new])

    @classmethod
    def create_empty(cls, columns: IntArray, n_known: int) -> Self:
        """Return the model without a new class, to which `add_labels` adds the first."""
        unused = np.empty(0)
        mixture = ClassMixture(unused, unused, np.zeros((n_known, len(columns))), unused)
        return cls(unused, unused, columns, mixture)
