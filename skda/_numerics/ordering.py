"""The order of points along a curve."""

import numpy as np
from scipy.spatial.distance import pdist, squareform
from scipy.stats import spearmanr

from skda._utils.typing import FloatArray, IntArray

MIN_ORDINAL_POINTS, MIN_RANK_CORRELATION = 8, 0.85
"""The criterion for an ordinal arrangement. Fewer points often meet it by chance."""


def compute_ordinal_ranks(points: FloatArray) -> tuple[IntArray, bool]:
    """Return each point's rank on a short path through all, and whether they are ordinal.

    They are if their distances correlate with the differences of their ranks. The given order is
    kept if it qualifies, since noise swaps some neighbours on the shortest path.
    """
    given, distances = np.arange(len(points)), pdist(points)
    if len(points) < MIN_ORDINAL_POINTS or not np.ptp(distances):
        return given, False

    def is_ordinal(ranks: IntArray) -> bool:
        return bool(spearmanr(distances, pdist(ranks[:, None])).statistic >= MIN_RANK_CORRELATION)

    if is_ordinal(given):
        return given, True
    # A tour through one more point, at no distance from any other, is a path with free ends.
    tour = np.argsort(find_short_tour(np.pad(squareform(distances**2), (0, 1))))
    ranks = (tour[:-1] - tour[-1] - 1) % len(tour)
    return ranks, is_ordinal(ranks)


def find_short_tour(distances: FloatArray) -> IntArray:
    """Return the order of a short closed tour: by nearest neighbours, then improved by 2-opt."""
    visited = [int(distances.sum(axis=1).argmax())]
    while len(visited) < len(distances):
        remaining = np.setdiff1d(np.arange(len(distances)), visited)
        visited.append(remaining[distances[visited[-1], remaining].argmin()])
    order = np.array(visited)
    while True:
        successors = np.roll(order, -1)
        edges = distances[order, successors]
        crossed = distances[np.ix_(order, order)] + distances[np.ix_(successors, successors)]
        gains = np.triu(edges[:, None] + edges - crossed, 1)
        first, last = np.unravel_index(gains.argmax(), gains.shape)
        if gains[first, last] < 1e-9:
            return order
        order[first + 1 : last + 1] = order[last:first:-1]
