"""Self-training of a discriminant on one unlabelled domain, against statistics of the sources.

Rows arrive normalised per domain. Each iteration fits the class means to the sources' labels and
the domain's soft labels, balances the predicted classes towards a prior, and diffuses the result
over the domain's neighbourhood graph. The total covariance does not depend on the labels, so one
factorisation serves all iterations. All arrays are float32.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import linalg, sparse

from skda._numerics.sampling import group_rows
from skda._numerics.softmax import softmax
from skda._utils.typing import FloatArray, IntArray


@dataclass(frozen=True)
class SelfTrainingOptions:
    """The settings of one variant. A pair holds the values of the first iteration and the last."""

    n_axes: int = 400
    n_landmarks: int = 0
    """The most landmarks of a Gaussian kernel that each side supplies. Zero is a linear model."""
    landmark_rows: int = 3
    """The number of neighbouring rows of which a landmark is the mean."""
    kernel_precision: float = 2.0
    is_whitened: bool = True
    """Whether distances discount the directions in which the sources' classes are wide."""
    graph_penalty: float = 1.0
    """The weight of the covariance of the differences between rows and their neighbours."""
    n_neighbors: int = 10
    diffusion_steps: int = 2
    diffusion_rate: float = 0.5
    n_iter: int = 30
    graph_update_iter: int | None = 15
    """From this iteration, neighbours are the rows with similar class scores."""
    ridges: tuple[float, float] = (2e-2, 2e-4)
    """The fraction of the total variance that is added to each feature's."""
    inverse_temperatures: tuple[float, float] = (1.0, 12.0)
    """Soft labels keep the early errors reversible."""
    balancing: tuple[float, float] = (1.0, 0.6)
    """See `balance_classes`. The domain's class proportions are never quite the sources'."""
    output_temperature: float = 4.0
    """Divides the final logits, which are fitted to their own labels and so are overconfident."""


LINEAR_OPTIONS = SelfTrainingOptions()
KERNEL_OPTIONS = SelfTrainingOptions(
    n_axes=160,
    n_landmarks=250,
    is_whitened=False,
    graph_penalty=5.0,
    n_neighbors=7,
    diffusion_steps=10,
    diffusion_rate=0.9,
    n_iter=20,
    graph_update_iter=None,
    ridges=(5e-3, 2e-4),
    inverse_temperatures=(1.5, 12.0),
)


class ClassMoments(NamedTuple):
    """The covariances of labelled features: with each other, and with the class indicators."""

    features: FloatArray
    classes: FloatArray

    @classmethod
    def from_features(cls, features: FloatArray, y: IntArray, n_classes: int) -> Self:
        centered = features - features.mean(axis=0)
        indicators = np.eye(n_classes, dtype=np.float32)[y]
        return cls(centered.T @ centered / len(y), indicators.T @ centered / len(y))


class Discriminant(NamedTuple):
    """Class scores that are linear in embedded rows, or in their kernel with `landmarks`."""

    landmarks: FloatArray | None
    coef: FloatArray
    intercept: FloatArray


@dataclass(frozen=True)
class SelfTrainer:
    """An embedding of normalised rows, and the sources' statistics in it. It holds no row."""

    options: SelfTrainingOptions
    axes: FloatArray
    moments: ClassMoments | None
    """The sources' moments for a linear model. A kernel's features depend on the batch, so it has
    `prototypes` instead: means of neighbouring rows of one class."""
    prototypes: FloatArray
    prototype_classes: IntArray
    validation_error: float
    """The error rate on a third of the rows, of the discriminant of the others."""

    @classmethod
    def fit(
        cls, X: FloatArray, y: IntArray, options: SelfTrainingOptions, rng: np.random.Generator
    ) -> Self:
        """`y` has a row of every class."""
        n_classes, axes = y.max() + 1, compute_leading_axes(X, options.n_axes, rng)
        Z = X @ axes
        if options.is_whitened:
            means = np.array([Z[rows].mean(axis=0) for rows in group_rows(y)])
            residuals = Z - means[y]
            values, vectors = linalg.eigh(residuals.T @ residuals)
            values = values.clip(0) / (values.mean() + 1e-9)
            rotation = vectors / np.sqrt(1 + values)
            axes, Z = axes @ rotation, Z @ rotation
        scale = np.sqrt(np.mean(Z**2) * Z.shape[1]) + np.float32(1e-9)
        axes, Z = axes / scale, compress_norms(Z / scale)
        error = _compute_validation_error(Z, y, options, rng)
        if not options.n_landmarks:
            return cls(
                options, axes, ClassMoments.from_features(Z, y, n_classes), Z[:0], y[:0], error
            )
        fraction = min(1 / 2, 4 * options.n_landmarks / len(y))
        parts = [
            average_neighbors(Z[rows], int(np.ceil(fraction * len(rows))), options, rng)
            for rows in group_rows(y)
        ]
        classes = np.repeat(np.arange(n_classes), list(map(len, parts)))
        return cls(options, axes, None, np.concatenate(parts), classes, error)

    def infer_discriminant(self, X: FloatArray, prior: FloatArray) -> Discriminant:
        """Return the discriminant of a domain whose class proportions are about `prior`."""
        options, rng = self.options, np.random.default_rng(0)
        features = Z = compress_norms(X @ self.axes)
        moments, landmarks, basis = self.moments, None, None
        if moments is None:
            count = min(options.n_landmarks, len(Z) // options.landmark_rows)
            from_sources = rng.permutation(self.prototypes)[: options.n_landmarks]
            landmarks = np.concatenate([from_sources, average_neighbors(Z, count, options, rng)])
            basis = _compute_kernel_basis(landmarks, options)
            features, prototypes = (
                compute_kernel(rows, landmarks, options) @ basis for rows in (Z, self.prototypes)
            )
            moments = ClassMoments.from_features(prototypes, self.prototype_classes, len(prior))
        mean, graph = features.mean(axis=0), build_neighbor_graph(Z, options.n_neighbors)
        coef, intercept = run_self_training(features - mean, graph, moments, prior, options)
        intercept = intercept - mean @ coef
        return Discriminant(landmarks, coef if basis is None else basis @ coef, intercept)

    def compute_logits(self, X: FloatArray, discriminant: Discriminant) -> FloatArray:
        """Return each row's class scores, from that row alone."""
        features = compress_norms(X @ self.axes)
        if discriminant.landmarks is not None:
            features = compute_kernel(features, discriminant.landmarks, self.options)
        return features @ discriminant.coef + discriminant.intercept


def run_self_training(
    features: FloatArray,
    graph: sparse.csr_array,
    moments: ClassMoments,
    prior: FloatArray,
    options: SelfTrainingOptions,
) -> tuple[FloatArray, FloatArray]:
    """Return the coefficients and the intercepts of the logits, for centred `features`.

    The sources and the domain have equal weight, whatever their sizes.
    """
    n_rows, n_classes = len(features), len(prior)
    prior, roughness = prior.astype(np.float32), features - graph @ features
    covariance = (moments.features + features.T @ features / n_rows) / 2
    penalty = options.graph_penalty / n_rows * (roughness.T @ roughness)
    variances, axes = linalg.eigh(covariance + penalty, driver="evd", check_finite=False)
    features, source_part = features @ axes, moments.classes @ axes
    variances, total = variances.clip(0), float(np.trace(covariance)) + 1e-6
    # Standardised scores need a lower temperature to separate few classes than to separate many.
    contrast = math.log(n_classes + 1) / math.sqrt(n_classes)
    schedules = options.ridges, options.inverse_temperatures, options.balancing
    class_covariances = source_part
    schedule: list[Any] = np.column_stack(
        [np.geomspace(a, b, options.n_iter) for a, b in schedules]
    ).tolist()
    for iteration, (ridge, inverse_temperature, strength) in enumerate(schedule):
        whitener = 1 / np.sqrt(variances + ridge * total)
        coef = whitener[:, None] * _compute_directions(class_covariances * whitener, prior)
        logits = features @ coef
        if iteration == options.graph_update_iter:
            graph = build_neighbor_graph(normalize_lengths(logits), options.n_neighbors)
        scale = contrast * inverse_temperature / (float(logits.std()) + 1e-6)
        logits -= (offsets := _compute_offsets(class_covariances, coef, prior))
        proba = softmax(np.maximum(scale * logits, scale * logits.max(axis=1)[:, None] - 30))
        labels, factors = balance_classes(proba * prior, prior, strength)
        diffused = labels
        for _ in range(options.diffusion_steps):
            diffused = labels + options.diffusion_rate * (graph @ diffused - labels)
        labels = balance_classes(diffused, prior, strength)[0]
        class_covariances = (source_part + labels.T @ features / n_rows) / 2
    intercept = np.log(factors * prior) - scale * offsets
    return scale / options.output_temperature * axes @ coef, intercept / options.output_temperature


def balance_classes(
    odds: FloatArray, prior: FloatArray, strength: float, n_iter: int = 5
) -> tuple[FloatArray, FloatArray]:
    """Return probabilities whose means approach `prior`, and the factors on `odds` (Sinkhorn).

    A `strength` of 1 matches the expected counts, unless they are small, and 0 changes nothing.
    """
    counts, factors = len(odds) * prior, np.ones_like(prior)
    exponent = strength * counts / (counts + 1)
    for _ in range(n_iter):
        factors = (counts / (1 / (odds @ factors) @ odds)) ** exponent
    return odds * factors / (odds @ factors)[:, None], factors


def build_neighbor_graph(Z: FloatArray, n_neighbors: int) -> sparse.csr_array:
    """Return the row-stochastic matrix of the symmetric nearest-neighbour graph."""
    n_rows, n_neighbors = len(Z), max(min(n_neighbors, len(Z) - 1), 1)
    closeness = _compute_closeness(Z, Z)
    np.fill_diagonal(closeness, -np.inf)
    neighbors = _find_largest(closeness, n_neighbors).ravel()
    edges = np.ones(len(neighbors), np.float32), neighbors, n_neighbors * np.arange(n_rows + 1)
    directed = sparse.csr_array(edges, shape=(n_rows, n_rows))
    symmetric = directed + directed.T
    return sparse.csr_array(sparse.diags_array(1 / symmetric.sum(axis=1)) @ symmetric)


def average_neighbors(
    Z: FloatArray, count: int, options: SelfTrainingOptions, rng: np.random.Generator
) -> FloatArray:
    """Return the means of the neighbourhoods of `count` random rows."""
    closeness = _compute_closeness(Z[rng.permutation(len(Z))[:count]], Z)
    return Z[_find_largest(closeness, min(options.landmark_rows, len(Z)))].mean(axis=1)


def compress_norms(Z: FloatArray) -> FloatArray:
    """Shrink rows of mean square norm 1 towards a sphere. In few dimensions the norm is kept."""
    slack = 10 / Z.shape[1]
    return Z * np.sqrt((1 + slack) / (np.einsum("ij,ij->i", Z, Z) + slack))[:, None]


def normalize_lengths(X: FloatArray) -> FloatArray:
    """Return the rows at unit length. A row of zeros stays so."""
    return X / (np.sqrt(np.einsum("ij,ij->i", X, X))[:, None] + np.float32(1e-30))


def compute_kernel(
    Z: FloatArray, landmarks: FloatArray, options: SelfTrainingOptions
) -> FloatArray:
    """Return the Gaussian kernel between embedded rows and landmarks."""
    exponent = _compute_closeness(Z, landmarks) - np.einsum("ij,ij->i", Z, Z)[:, None] / 2
    return np.exp(options.kernel_precision * exponent)


def compute_leading_axes(X: FloatArray, n_axes: int, rng: np.random.Generator) -> FloatArray:
    """Return up to `n_axes` orthonormal columns that span about the leading principal axes."""
    if X.shape[1] <= n_axes:
        return np.eye(X.shape[1], dtype=np.float32)
    if X.shape[1] <= 2 * n_axes:
        return linalg.eigh(X.T @ X, driver="evd")[1][:, -n_axes:]
    basis = X.T @ rng.standard_normal((len(X), min(n_axes + 20, len(X) - 1)), dtype=np.float32)
    basis = X.T @ linalg.qr(X @ basis, mode="economic", check_finite=False)[0]
    basis = linalg.qr(basis, mode="economic", check_finite=False)[0]
    projected = X @ basis
    return basis @ linalg.eigh(projected.T @ projected, driver="evd")[1][:, -n_axes:]


def _compute_directions(class_covariances: FloatArray, prior: FloatArray) -> FloatArray:
    """Return the unit directions of the class means, in the metric of the between-class scatter."""
    means = class_covariances / np.sqrt(prior)[:, None]
    directions = means.T @ (means @ means.T)
    return directions / (np.sqrt(np.einsum("jk,kj->k", directions, means).clip(0)) + 1e-12)


def _compute_offsets(
    class_covariances: FloatArray, directions: FloatArray, prior: FloatArray
) -> FloatArray:
    """Return the offsets of the scores that put the boundaries midway between the class means.

    A rare class is further from the overall mean. The means are taken to be equidistant, so that
    equal class proportions give no offset.
    """
    radius = np.mean(np.einsum("kj,jk->k", class_covariances, directions) / prior)
    radii = np.sqrt(np.maximum(1 - 2 * prior + prior @ prior, 0))
    return radius * (radii / radii.mean() - 1) * (len(prior) / (2 * len(prior) - 2))


def _compute_validation_error(
    Z: FloatArray, y: IntArray, options: SelfTrainingOptions, rng: np.random.Generator
) -> float:
    order, n_classes = rng.permutation(len(y)), y.max() + 1
    test, train = np.split(order, [(len(y) + 2) // 3])
    n_errors = 0
    if options.n_landmarks:
        # This variant relies on its graph, so it is no better than a vote of the neighbours.
        neighbors = _find_largest(_compute_closeness(Z[test], Z[train]), min(3, len(train)))
        votes = np.eye(n_classes)[y[train][neighbors]]
        n_errors = int(np.sum((votes.sum(axis=1) + votes[:, 0] / 2).argmax(axis=1) != y[test]))
        landmarks = Z[train[: 2 * options.n_landmarks]]
        Z = compute_kernel(Z, landmarks, options) @ _compute_kernel_basis(landmarks, options)
    covariance, classes = ClassMoments.from_features(Z[train], y[train], n_classes)
    whitener = _compute_whitener(covariance, options.ridges[-1] * float(np.trace(covariance)))
    coef = whitener @ _compute_directions(classes @ whitener, np.bincount(y) / len(y))
    is_wrong = ((Z[test] - Z[train].mean(axis=0)) @ coef).argmax(axis=1) != y[test]
    # The pseudo-counts keep a difference of a few errors from deciding between the variants.
    return float((max(is_wrong.sum(), n_errors) + 10) / (len(test) + 20))


def _compute_kernel_basis(landmarks: FloatArray, options: SelfTrainingOptions) -> FloatArray:
    """Return the map from kernel values to Nyström features."""
    return _compute_whitener(compute_kernel(landmarks, landmarks, options), 1e-3)


def _compute_whitener(covariance: FloatArray, ridge: float) -> FloatArray:
    """Return W for which W Wᵀ is the inverse of ``covariance + ridge * I``."""
    regularized = covariance + (ridge + 1e-9) * np.eye(len(covariance), dtype=np.float32)
    return linalg.lapack.strtri(linalg.cholesky(regularized, check_finite=False))[0]


def _compute_closeness(rows: FloatArray, others: FloatArray) -> FloatArray:
    """Return minus half the squared distances, up to a constant per row."""
    closeness = rows @ others.T
    closeness -= np.einsum("ij,ij->i", others, others) / 2
    return closeness


def _find_largest(values: FloatArray, count: int) -> IntArray:
    """Return the indices of each row's `count` largest values, and overwrite those."""
    rows, indices = np.arange(len(values)), np.empty((len(values), count), dtype=int)
    for column in indices.T:  # for a small count, several times as fast as argpartition
        column[:] = values.argmax(axis=1)
        values[rows, column] = -np.inf
    return indices
