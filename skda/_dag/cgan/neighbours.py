"""Label propagation among the real rows of a batch.

Generated classes only approximate the real ones, so the decision boundary of a classifier that is
trained on them crosses the batch's clusters. Averaging over neighbours restores one label each.
"""

from dataclasses import dataclass
from typing import Self

from sklearn.neighbors import BallTree

from skda._dag.cgan.options import OPTIONS
from skda._utils.typing import FloatArray, IntArray


@dataclass(frozen=True)
class Neighbours:
    """A batch's rows, and their class probabilities after propagation."""

    scale: FloatArray
    """Each column's factor in the distances."""
    points: FloatArray
    """The rows, multiplied by `scale`."""
    proba: FloatArray

    @classmethod
    def fit(cls, X: FloatArray, proba: FloatArray, scale: FloatArray) -> Self | None:
        """Return None if the batch is so small that most neighbours are of other classes."""
        if len(X) < 2 * OPTIONS.n_neighbours * proba.shape[1]:
            return None
        points = scale * X
        indices = _find_neighbours(points, points)
        for _ in range(OPTIONS.n_propagation_steps):
            proba = proba[indices].mean(axis=1)
        return cls(scale, points, proba)

    def predict_proba(self, X: FloatArray) -> FloatArray:
        """Return the mean probabilities of each row's neighbours in the batch."""
        return self.proba[_find_neighbours(self.points, self.scale * X)].mean(axis=1)


def _find_neighbours(points: FloatArray, queries: FloatArray) -> IntArray:
    return BallTree(points, 30).query(queries, OPTIONS.n_neighbours, return_distance=False)
