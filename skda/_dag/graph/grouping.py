"""Clustering features that are too many to search one by one."""

from collections.abc import Sequence

import numpy as np
from scipy.cluster.hierarchy import fcluster, ward
from scipy.spatial.distance import squareform

from skda._dag.graph.options import OPTIONS
from skda._dag.graph.variables import DOMAIN, LABEL, Variables
from skda._numerics.groups import compute_group_means, make_averaging_matrix
from skda._numerics.sampling import group_rows
from skda._utils.typing import FloatArray, IntArray


def group_features(
    variables: Variables, features: Sequence[int], alpha: float
) -> tuple[list[list[int]], FloatArray]:
    """Return groups of two or more features, and the first principal component of each.

    Correlations are computed within each class of each domain, so that neither the label nor a
    shift induces them. Uncorrelated features stay ungrouped, up to `OPTIONS.max_nodes` groups and
    features in all; the last in `features` beyond that form one more group.
    """
    numbers = _to_numeric(variables, features)
    y, domain = variables.get_codes(LABEL), variables.get_codes(DOMAIN)
    cells, cell = np.unique(domain * (y.max() + 1) + y, return_inverse=True)
    means = numbers @ make_averaging_matrix(cell, len(cells)).T.astype(np.float32).toarray()
    within = numbers - means.take(cell, axis=1)
    scale = np.sqrt(np.vecdot(within, within)) + 1e-6
    within /= scale[:, None]

    clusters, uncorrelated = _cluster_rows(within, max(len(cell) - len(cells), 1), alpha)
    n_single = max(OPTIONS.max_nodes - len(clusters) - 1, 0)
    groups = [group for group in (*clusters, uncorrelated[n_single:]) if len(group) > 1]
    components = np.empty((len(groups), len(cell)))
    for component, group in zip(components, groups, strict=True):
        component[:] = _compute_first_loadings(within[group]) / scale[group] @ numbers[group]
        component /= component.std() + 1e-6
    return [[features[i] for i in group] for group in groups], components


def _cluster_rows(within: FloatArray, dof: int, alpha: float) -> tuple[list[IntArray], IntArray]:
    """Return Ward's clusters of the correlated rows of `within`, and the uncorrelated rows.

    The squared height of a merge is the variance of the contrast between its two clusters. They
    stay split if that exceeds the null value, which is the upper edge of the Marchenko-Pastur law.
    """
    sample = np.linspace(0, len(within) - 1, min(len(within), OPTIONS.max_clustered)).astype(int)
    correlation = np.abs(within @ within[sample].T)
    correlation[sample, np.arange(len(sample))] = 0
    significant = dof * correlation**2 > 2 * np.log(correlation.size / alpha)
    is_correlated = significant.any(axis=1)
    is_correlated[sample] |= significant.any(axis=0)
    if is_correlated[sample].sum() < 2:
        return [], np.arange(len(within))

    sample, correlation = sample[is_correlated[sample]], correlation[:, is_correlated[sample]]
    tree = ward(squareform(np.sqrt(1 - correlation[sample].clip(max=1)), checks=False))
    n_clusters = 1 + np.count_nonzero(tree[:, 2] > 1 + np.sqrt(len(sample) / dof))
    labels = fcluster(tree, min(n_clusters, OPTIONS.max_groups), "maxclust") - 1
    cluster = compute_group_means(correlation.T, labels, labels.max() + 1).argmax(axis=0)
    cluster[sample] = labels
    indices = np.flatnonzero(is_correlated)
    return [indices[rows] for rows in group_rows(cluster[indices])], np.flatnonzero(~is_correlated)


def _to_numeric(variables: Variables, features: Sequence[int]) -> FloatArray:
    """Return mean-imputed numbers, and for a categorical feature the indicator of its mode."""
    numbers = variables.values.astype(np.float32)[features]
    numbers[np.isnan(numbers)] = 0
    for i in np.flatnonzero(variables.categorical[features]):
        codes = variables.get_codes(features[int(i)])
        numbers[i] = codes == np.bincount(codes).argmax()
    return numbers


def _compute_first_loadings(rows: FloatArray, n_iter: int = 5) -> FloatArray:
    """Return the loadings of the rows on their first principal component, by power iteration."""
    axis = rows @ rows[0]
    for _ in range(n_iter):
        axis = rows @ (axis @ rows)
        axis /= np.linalg.norm(axis) + 1e-6
    return axis
