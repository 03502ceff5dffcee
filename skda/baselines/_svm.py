"""The calibrated support vector machine that the kernel baselines share.

Up to `OPTIONS.max_exact_rows` rows it is libsvm's one-vs-one SVM, on a kernel matrix that the
calibration folds and the final fit share. Above that it is a linear one-vs-rest SVM on explicit
features. The probabilities are a temperature-scaled softmax of the class scores, so calibration
never changes the predicted class.

`CalibratedClassifierCV` would calibrate SVC's votes, which fit several classes worse than margins
do, and it rejects a class with fewer rows than folds, which a small source often has.
"""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from scipy import sparse
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.linear_model import SGDClassifier
from sklearn.svm import SVC

from skda._numerics.kernels import Nystrom, compute_gaussian_kernel
from skda._numerics.sampling import group_rows, sample_strata
from skda._utils.blocks import split_row_blocks
from skda._utils.typing import FloatArray, IntArray
from skda.baselines._options import OPTIONS


class FeatureMap(Protocol):
    def transform(self, X: FloatArray) -> FloatArray: ...


@dataclass(frozen=True)
class IdentityMap:
    def transform(self, X: FloatArray) -> FloatArray:
        return X


@dataclass(frozen=True)
class GaussianKernelMap:
    """Maps a row to its kernel values at the support vectors."""

    support_vectors: FloatArray
    width: float

    def transform(self, X: FloatArray) -> FloatArray:
        return compute_gaussian_kernel(X, self.support_vectors, self.width)


@dataclass(frozen=True)
class SVMDecisionFunction:
    """Class scores from margins that are affine in the features."""

    classes: IntArray
    coef: Any
    """A dense or sparse array of shape (n_features, n_margins)."""
    intercept: FloatArray
    is_pairwise: bool
    """Whether there is one margin per pair of classes, in SVC's order, or one per class."""

    def compute_scores(self, features: FloatArray) -> FloatArray:
        """Return each class's minimum margin, which is positive only if it wins all its pairs."""
        margins = features @ self.coef + self.intercept
        if not self.is_pairwise:
            return margins
        first, second = np.triu_indices(len(self.classes), 1)
        minima = [
            np.hstack([margins[:, first == c], -margins[:, second == c]]).min(axis=1)
            for c in range(len(self.classes))
        ]
        return np.column_stack(minima)


@dataclass(frozen=True)
class CalibratedSVM:
    """A feature map, a decision function on its output, and the softmax's inverse temperature."""

    feature_map: FeatureMap
    decision_function: SVMDecisionFunction
    inverse_temperature: float

    def predict_proba(self, X: FloatArray, n_classes: int) -> FloatArray:
        """Return probabilities of shape (len(X), n_classes), which are 0 for an unseen class."""
        proba, function = np.zeros((len(X), n_classes)), self.decision_function
        for rows in split_row_blocks(len(X), function.coef.shape[0]):
            scores = function.compute_scores(self.feature_map.transform(X[rows]))
            proba[rows, function.classes] = softmax(self.inverse_temperature * scores, axis=1)
        return proba


def fit_gaussian_svm(
    X: FloatArray, y: IntArray, costs: FloatArray, width: float, rng: np.random.Generator
) -> CalibratedSVM:
    """Fit an SVM with a Gaussian kernel. `costs` is SVC's `C` for each row."""
    if np.ptp(y) == 0:
        constant = SVMDecisionFunction(y[:1], np.zeros((X.shape[1], 1)), np.zeros(1), False)
        return CalibratedSVM(IdentityMap(), constant, 1.0)
    if len(X) > OPTIONS.max_exact_rows:
        nystrom = Nystrom.fit(X, OPTIONS.n_landmarks, rng, width, centroid_rows=1)
        return _fit_primal(nystrom, X, y, costs, rng)
    function, support, factor = _fit_dual(compute_gaussian_kernel(X, X, width), y, costs, rng)
    return CalibratedSVM(GaussianKernelMap(X[support], width), function, factor)


def fit_linear_svm(
    feature_map: FeatureMap, X: FloatArray, y: IntArray, costs: FloatArray, rng: np.random.Generator
) -> CalibratedSVM:
    """Fit a linear SVM on ``feature_map.transform(X)``, whose rows should have a norm near 1."""
    if len(X) > OPTIONS.max_exact_rows:
        return _fit_primal(feature_map, X, y, costs, rng)
    Z = feature_map.transform(X)
    function, support, factor = _fit_dual(Z @ Z.T, y, costs, rng)
    return CalibratedSVM(feature_map, replace(function, coef=Z[support].T @ function.coef), factor)


def _fit_dual(
    kernel: FloatArray, y: IntArray, costs: FloatArray, rng: np.random.Generator
) -> tuple[SVMDecisionFunction, IntArray, float]:
    """Return the result of `_solve_dual`, and a cross-validated inverse temperature."""
    codes = np.unique(y, return_inverse=True)[1]
    fold = np.full(len(y), -1)  # a class's only row is never held out
    for rows in group_rows(codes):
        if len(rows) > 1:
            fold[rng.permutation(rows)] = np.arange(len(rows)) % OPTIONS.n_calibration_folds
    held_out = fold >= 0
    scores = np.empty((len(y), codes.max() + 1))
    for k in np.unique(fold[held_out]):
        train, test = np.flatnonzero(fold != k), np.flatnonzero(fold == k)
        function, support = _solve_dual(kernel[np.ix_(train, train)], y[train], costs[train])
        scores[test] = function.compute_scores(kernel[np.ix_(test, train[support])])
    factor = _fit_temperature(scores[held_out], codes[held_out], (costs / costs.mean())[held_out])
    return *_solve_dual(kernel, y, costs), factor


def _solve_dual(
    kernel: FloatArray, y: IntArray, costs: FloatArray
) -> tuple[SVMDecisionFunction, IntArray]:
    """Return a decision function on the kernel at the support vectors, and their indices."""
    svm = SVC(kernel="precomputed", tol=OPTIONS.solver_tol, random_state=0)
    svm.fit(kernel, y, sample_weight=costs.copy())
    n_classes, n_support = len(svm.classes_), len(svm.support_)
    pair = np.zeros((n_classes, n_classes), dtype=int)
    pair[np.triu_indices(n_classes, 1)] = np.arange(len(svm.intercept_))
    # dual_coef_ lists each support vector's coefficient against every other class, in order.
    pairs_of_class = (pair + pair.T)[~np.eye(n_classes, dtype=bool)].reshape(n_classes, -1)
    columns = np.repeat(pairs_of_class, svm.n_support_, axis=0).ravel()
    rows = np.repeat(np.arange(n_support), n_classes - 1)
    sign = -1 if n_classes == 2 else 1  # only with two classes is the second one positive
    coef = sparse.csc_array((sign * svm.dual_coef_.T.ravel(), (rows, columns)))
    return SVMDecisionFunction(svm.classes_, coef, sign * svm.intercept_, True), svm.support_


def _fit_primal(
    feature_map: FeatureMap, X: FloatArray, y: IntArray, costs: FloatArray, rng: np.random.Generator
) -> CalibratedSVM:
    """Minimise the hinge loss by averaged stochastic gradient descent.

    With many more rows than features there is little overfitting, so the temperature is fitted on
    the training rows.
    """
    codes = np.unique(y, return_inverse=True)[1]
    rows = sample_strata(codes, OPTIONS.max_rows, rng)
    weights = costs[rows] / costs[rows].mean()
    Z = np.empty((len(rows), feature_map.transform(X[:1]).shape[1]), dtype=np.float32)
    for block in split_row_blocks(*Z.shape):
        Z[block] = feature_map.transform(X[rows[block]])
    svm = SGDClassifier(
        alpha=1 / costs[rows].sum(),
        max_iter=OPTIONS.n_epochs,
        tol=None,
        average=OPTIONS.n_epochs // 2 * len(rows),
        random_state=rng.integers(2**31),
    ).fit(Z, y[rows], sample_weight=weights)
    is_binary = len(svm.classes_) == 2
    sign = -1 if is_binary else 1
    function = SVMDecisionFunction(
        svm.classes_, sign * svm.coef_.T, sign * svm.intercept_, is_binary
    )
    factor = _fit_temperature(function.compute_scores(Z), codes[rows], weights)
    return CalibratedSVM(feature_map, function, factor)


def _fit_temperature(scores: FloatArray, y: IntArray, weights: FloatArray) -> float:
    """Return the inverse temperature that minimises the log loss.

    A log-normal prior keeps it finite when every row is classified correctly.
    """
    scores = scores.astype(float)

    def compute_loss(log_factor: float) -> float:
        log_proba = log_softmax(np.exp(log_factor) * scores, axis=1)
        return log_factor**2 / 2 - weights @ log_proba[np.arange(len(y)), y]

    return float(np.exp(minimize_scalar(compute_loss, bounds=(-7, 7)).x))
