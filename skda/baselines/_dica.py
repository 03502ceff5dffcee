"""Domain-invariant component analysis, on Nyström features.

With centred features Z, the centred kernel matrix is K = ZZᵀ. The method's coefficients B then
matter only through W = ZᵀB, since KB = ZW, and its eigenproblems shrink to the size of Z's columns.
"""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from skda._data.sources import Sources
from skda._data.validation import DomainColumn
from skda._numerics.kernels import Nystrom
from skda._numerics.weights import compute_weighted_embeddings
from skda._utils.blocks import split_row_blocks
from skda._utils.params import Interval
from skda._utils.typing import FloatArray, Seed, Table
from skda.base._classifier import ClassWeight
from skda.baselines._base import POSITIVE, BaseSVMBaseline
from skda.baselines._options import OPTIONS
from skda.baselines._svm import IdentityMap, fit_linear_svm


@dataclass(frozen=True)
class Moments:
    """The sufficient statistics of the centred features Z and the centred class indicators Y.

    A row of weight two counts as two rows.
    """

    mean: FloatArray
    scatter: FloatArray
    """ZᵀZ."""
    between_domains: FloatArray
    """ZᵀQZ, the covariance of the sources' embeddings."""
    label_scatter: FloatArray
    """ZᵀY."""
    class_counts: FloatArray

    @classmethod
    def from_sources(cls, sources: Sources, nystrom: Nystrom) -> Self:
        X, counts = sources.X, sources.weighted_counts.sum(axis=0)
        domains, classes = (
            compute_weighted_embeddings(nystrom.kernel, X, codes, sources.weight)
            @ nystrom.projection
            for codes in (sources.domain, sources.y)
        )
        domains -= domains.mean(axis=0)
        mean, roots = counts @ classes / counts.sum(), np.sqrt(sources.weight)[:, None]
        centred = (
            roots[r] * (nystrom.transform(X[r]) - mean) for r in split_row_blocks(len(X), len(mean))
        )
        scatter = np.asarray(sum(Z.T @ Z for Z in centred))
        between = domains.T @ domains / len(domains)
        return cls(mean, scatter, between, (classes - mean).T * counts, counts)


def compute_supervised_directions(
    moments: Moments, alpha: float, epsilon: float = 1e-4
) -> FloatArray:
    """Return ZᵀB for L(L + nεI)⁻¹K²B = SBΓ, with L = YYᵀ and S = KQK + K + αI, best first.

    The left side lies in the span of Y, so B = S⁻¹YT for a small matrix T. The problem is not
    symmetric: a pair of complex eigenvectors is replaced by a real basis of their plane.
    """
    scatter, counts = moments.scatter, moments.class_counts
    n_rows = counts.sum()
    system = scatter + scatter @ moments.between_domains + alpha * np.eye(len(scatter))
    span = np.linalg.solve(system, moments.label_scatter)
    labels = np.diag(counts + n_rows * epsilon) - np.outer(counts, counts) / n_rows
    values, vectors = np.linalg.eig(
        np.linalg.solve(labels, moments.label_scatter.T @ scatter @ span)
    )
    best = np.argsort(-np.abs(values), kind="stable")[:-1]
    return span @ (vectors.real + vectors.imag)[:, best]


def compute_unsupervised_directions(
    moments: Moments, alpha: float, n_components: int
) -> FloatArray:
    """Return ZᵀB for K²B = SBΓ, best first. It is solved in the basis of K's eigenvectors."""
    values, vectors = linalg.eigh(moments.scatter, driver="evd")
    root = vectors * np.sqrt(np.maximum(values, 0))
    right = root.T @ moments.between_domains @ root + np.diag(np.maximum(values, 0) + alpha)
    best = max(len(values) - n_components, 0), len(values) - 1
    return root @ linalg.eigh(np.diag(values**2), right, subset_by_index=best)[1][:, ::-1]


def whiten_directions(directions: FloatArray, covariance: FloatArray) -> FloatArray:
    """Make the components uncorrelated, with a total variance of 1.

    Each changes by earlier ones only, so the leading components keep their span.
    """
    n_components = directions.shape[1]
    lengths = np.linalg.norm(directions, axis=0)
    directions = directions / np.where(lengths > 0, lengths, 1)
    factor = linalg.cholesky(directions.T @ covariance @ directions + 1e-12 * np.eye(n_components))
    white = linalg.solve_triangular(factor, directions.T, trans="T").T
    signs = np.sign(white[np.abs(white).argmax(axis=0), np.arange(n_components)])
    return white * signs / np.sqrt(n_components)


class DICA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseSVMBaseline):
    """Domain-invariant component analysis (Muandet et al., 2013), followed by a linear SVM.

    It finds kernel features that vary little between the sources and keep what predicts the
    label or, in the unsupervised form, the most variance. `transform` returns them, uncorrelated
    on the sources and with a total variance of 1. Nothing depends on the batch.

    Parameters
    ----------
    n_components : int, default=None
        The maximum number of components to keep. The supervised form has n_classes − 1, and keeps
        all by default. The unsupervised form keeps 20 by default.
    supervised : bool, default=True
        Whether the components depend on the labels. False gives UDICA.
    alpha : float, default=0.1
        The ridge on the components' coefficients.
    n_landmarks : int, default=1000
        The rank of the kernel's Nyström approximation. With no more rows than this, it is exact.
    C : float, default=1.0
        The cost of a margin violation.
    gamma : float or "scale", default="scale"
        The kernel's coefficient on the scaled features, as in :class:`sklearn.svm.SVC`.
    class_weight : dict or "balanced", default=None
        Multiplies each class's odds, after any adaptation.
    domain_column : str or list of str, default=None
        The column or columns that name the domains. They are never features.
    require_groups : bool, default=True
        Whether `fit` raises when it gets no domains, or treats all rows as one source.
    random_state : int, RandomState instance or None, default=None
        Seeds the landmarks and the calibration's folds.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    domains_ : ndarray of shape (n_domains,)
        The sources, in order of first appearance.
    n_components_ : int
        The number of components.

    Examples
    --------
    >>> from skda.baselines import DICA
    >>> from skda.datasets import make_rotated_digits
    >>> data = make_rotated_digits(classes=(1, 4, 7), random_state=0)
    >>> X, y, groups, new = data.X, data.y, data.groups, data.groups == 2
    >>> model = DICA(random_state=0).fit(X[~new], y[~new], groups=groups[~new])
    >>> model.score(X[new], y[new]) > 0.85
    True
    >>> model.transform(X).shape
    (542, 2)
    """

    _parameter_constraints = {
        **BaseSVMBaseline._parameter_constraints,
        "n_components": [Interval(Integral, 1, None, closed="left"), None],
        "supervised": ["boolean"],
        "alpha": [POSITIVE],
        "n_landmarks": [Interval(Integral, 1, None, closed="left")],
    }

    def __init__(
        self,
        *,
        n_components: int | None = None,
        supervised: bool = True,
        alpha: float = 0.1,
        n_landmarks: int = 1000,
        C: float = 1.0,
        gamma: float | str = "scale",
        class_weight: ClassWeight = None,
        domain_column: DomainColumn = None,
        require_groups: bool = True,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.supervised = supervised
        self.alpha = alpha
        self.n_landmarks = n_landmarks
        self.C = C
        self.gamma = gamma
        self.class_weight = class_weight
        self.domain_column = domain_column
        self.require_groups = require_groups
        self.random_state = random_state

    def transform(self, X: Table) -> FloatArray:
        """Return the components of each row, of shape (n_samples, `n_components_`)."""
        return self._compute_components(self._read_batches(X, None)[0].X)

    def fit_transform(
        self,
        X: Table,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> FloatArray:
        """Return ``fit(X, y, groups, sample_weight).transform(X)``."""
        return self.fit(X, y, groups, sample_weight).transform(X)

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def _fit(self, sources: Sources, rng: np.random.Generator) -> None:
        width = self._compute_kernel_width(sources.X)
        self._nystrom_ = Nystrom.fit(sources.X, self.n_landmarks, rng, width, centroid_rows=1)
        moments = Moments.from_sources(sources, self._nystrom_)
        if self.supervised:
            directions = compute_supervised_directions(moments, self.alpha)[:, : self.n_components]
        else:
            n_components = self.n_components or OPTIONS.n_unsupervised_components
            directions = compute_unsupervised_directions(moments, self.alpha, n_components)
        directions = whiten_directions(directions, moments.scatter / sources.weight.sum())
        self.n_components_ = directions.shape[1]
        self._coef_ = self._nystrom_.projection @ directions
        self._offset_ = moments.mean @ directions
        components, costs = self._compute_components(sources.X), self.C * sources.weight
        self._svm_ = fit_linear_svm(IdentityMap(), components, sources.y, costs, rng)

    def _compute_components(self, X: FloatArray) -> FloatArray:
        return self._nystrom_.combine(X, self._coef_) - self._offset_

    def _predict_rows(self, X: FloatArray, inferred: Any) -> FloatArray:
        return self._svm_.predict_proba(self._compute_components(X), len(self.classes_))
