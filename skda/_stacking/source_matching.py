"""The test of whether a batch that carries a source's name is really from that source."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import nnls

from skda._data.sources import Sources
from skda._numerics.groups import compute_group_means
from skda._numerics.kernels import Nystrom
from skda._utils.typing import FloatArray, IntArray

TOLERANCE = 6.0
"""A batch is clearly unlike a source at this multiple of the distance that sampling explains."""


@dataclass(frozen=True)
class SourceEmbeddings:
    """The kernel mean embedding of each class in each source, and the variance around it."""

    nystrom: Nystrom
    embeddings: FloatArray
    """Shape (n_domains, n_classes, n_landmarks)."""
    variance: FloatArray
    """Shape (n_domains,)."""
    counts: IntArray

    @classmethod
    def fit(cls, sources: Sources, rng: np.random.Generator) -> Self:
        X, counts = sources.X, sources.counts
        nystrom = Nystrom.fit(X, 64, rng)
        features = nystrom.transform(X)
        embeddings = compute_group_means(features, sources.cell, counts.size)
        squares = np.sum((features - embeddings[sources.cell]) ** 2, axis=1)
        scatter = np.bincount(sources.domain, squares) + features.var(axis=0).sum()
        variance = scatter / (np.maximum(counts - 1, 0).sum(axis=1) + 1)
        return cls(nystrom, embeddings.reshape(*counts.shape, -1), variance, counts)

    def resembles(self, X: FloatArray, source: int) -> bool:
        """Return whether the rows could be a mixture of the source's classes."""
        present = self.counts[source] > 0
        classes = self.embeddings[source, present]
        batch = self.nystrom.embed(X)[0]
        # A heavy last row constrains the proportions to sum to one.
        proportions, distance = nnls(
            np.vstack([classes.T, np.full(len(classes), 100)]), np.r_[batch, 100]
        )
        sampling = 1 / len(X) + np.sum(proportions**2 / self.counts[source, present])
        return bool(distance**2 <= TOLERANCE * self.variance[source] * sampling)
