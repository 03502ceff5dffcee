"""Linear and kernel models that store coefficients and landmarks, and no training row."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from skda._numerics.components import compute_principal_axes
from skda._numerics.gaussian_process import compute_fourier_features
from skda._numerics.kernels import Nystrom
from skda._numerics.softmax import expand_binary_coef, softmax
from skda._utils.typing import FloatArray, IntArray


@dataclass(frozen=True)
class KernelOptions:
    """The size and the regularisation of the kernel models."""

    landmark_factor: float = 3.0
    """The landmark count is this times the square root of the row count."""
    max_landmarks: int = 300
    n_ridge_landmarks: int = 150
    kernel_scale: float = 5.0
    """The factor on the kernel features. A larger one lowers their penalty against linear ones."""
    n_fourier_axes: int = 40
    n_frequencies: int = 150
    max_ridge_axes: int = 500


OPTIONS = KernelOptions()


@dataclass(frozen=True)
class LinearModel:
    """The map ``X @ coef + intercept``, with one column of `coef` per output."""

    coef: FloatArray
    intercept: FloatArray

    def predict(self, X: FloatArray) -> FloatArray:
        return X @ self.coef + self.intercept


def fit_logistic(X: FloatArray, y: IntArray, tol: float) -> LinearModel:
    """Return the logits of a logistic regression, with one output per class."""
    mean = X.mean(axis=0)
    model = LogisticRegression(tol=tol, max_iter=1000).fit(X - mean, y)
    coef = np.vstack([model.coef_.T, model.intercept_ - model.coef_ @ mean]).astype(float)
    coef = expand_binary_coef(coef)
    return LinearModel(coef[:-1], coef[-1])


def fit_ridge(X: FloatArray, y: FloatArray, domain: IntArray | None = None) -> LinearModel:
    """Fit with the penalty that best predicts held-out domains or, with under three, rows."""
    axes: FloatArray = np.eye(X.shape[1])
    if X.shape[1] > OPTIONS.max_ridge_axes:
        axes = compute_principal_axes(X - X.mean(axis=0), OPTIONS.max_ridge_axes)
    # Spectra are collinear and nearly free of noise, so their best penalty is very small.
    Z, penalties = X @ axes, np.logspace(-7, 3, 21)
    if domain is not None and domain.max() >= 2:
        # With one copy of y per penalty, a single Gram matrix per fold serves them all.
        copies, cv = np.tile(y[:, None], len(penalties)), PredefinedSplit(domain % 4)
        errors = cross_val_predict(Ridge(penalties, solver="cholesky"), Z, copies, cv=cv) - copies
        penalties = penalties[[np.sum(errors**2, axis=0).argmin()]]
    model = RidgeCV(penalties).fit(Z, y)
    return LinearModel(axes @ model.coef_[:, None], np.array([model.intercept_]))


@dataclass(frozen=True)
class KernelLogistic:
    """Logistic regression on the columns and on their Nyström features."""

    nystrom: Nystrom
    """Without its projection, which is folded into `kernel_coef`."""
    kernel_coef: FloatArray
    linear: LinearModel

    @classmethod
    def fit(cls, X: FloatArray, y: IntArray, rng: np.random.Generator) -> Self:
        n_landmarks = min(int(OPTIONS.landmark_factor * len(X) ** 0.5), OPTIONS.max_landmarks)
        nystrom, norm, scale = (
            Nystrom.fit(X, n_landmarks, rng),
            X.shape[1] ** 0.5,
            OPTIONS.kernel_scale,
        )
        features = np.hstack([scale * nystrom.transform(X), X / norm], dtype=np.float32)
        model = fit_logistic(features, y, tol=1e-3)
        kernel_coef, linear_coef = np.split(model.coef, [len(nystrom.landmarks)])
        linear = LinearModel(linear_coef / norm, model.intercept)
        kernel_coef = scale * nystrom.projection @ kernel_coef
        return cls(replace(nystrom, projection=np.empty((0, 0))), kernel_coef, linear)

    def predict(self, X: FloatArray) -> FloatArray:
        """Return the class probabilities."""
        return softmax(self.nystrom.combine(X, self.kernel_coef) + self.linear.predict(X))


@dataclass(frozen=True)
class FourierLogistic:
    """Logistic regression on principal components and on their random Fourier features.

    It is faster than `KernelLogistic` on wide rows, which it multiplies with one narrow matrix.
    """

    projection: LinearModel
    frequencies: FloatArray
    linear: LinearModel

    @classmethod
    def fit(cls, X: FloatArray, y: IntArray, rng: np.random.Generator) -> Self:
        mean = X.mean(axis=0)
        axes = compute_principal_axes(X - mean, OPTIONS.n_fourier_axes)
        axes = axes / (np.sqrt((X @ axes).var(axis=0).sum()) + 1e-9)
        projection = LinearModel(axes, -mean @ axes)
        frequencies = rng.normal(scale=np.sqrt(2), size=(axes.shape[1], OPTIONS.n_frequencies))
        features = _append_fourier_features(projection.predict(X), frequencies)
        return cls(projection, frequencies, fit_logistic(features, y, tol=3e-3))

    def predict(self, X: FloatArray) -> FloatArray:
        """Return the class probabilities."""
        features = _append_fourier_features(self.projection.predict(X), self.frequencies)
        return softmax(self.linear.predict(features))


def _append_fourier_features(Z: FloatArray, frequencies: FloatArray) -> FloatArray:
    features = OPTIONS.kernel_scale * compute_fourier_features(Z, frequencies)
    return np.hstack([features, Z], dtype=np.float32)


@dataclass(frozen=True)
class KernelRidge:
    """Ridge regression on Nyström features of the columns and of a linear model's prediction.

    That prediction counts in the distance as much as all columns together, so the kernel can make
    it nonlinear even in a wide table.
    """

    linear: LinearModel
    nystrom: Nystrom
    ridge: LinearModel

    @classmethod
    def fit(
        cls,
        X: FloatArray,
        y: FloatArray,
        domain: IntArray,
        linear: LinearModel,
        rng: np.random.Generator,
    ) -> Self:
        rows = np.c_[X, linear.predict(X)]
        nystrom = Nystrom.fit(rows, OPTIONS.n_ridge_landmarks, rng)
        return cls(linear, nystrom, fit_ridge(nystrom.transform(rows), y, domain))

    def predict(self, X: FloatArray) -> FloatArray:
        return self.ridge.predict(self.nystrom.transform(np.c_[X, self.linear.predict(X)]))
