"""An SVM whose kernel compares two rows and also the marginal distributions of their domains.

A product of Gaussian kernels is one Gaussian kernel on the concatenated inputs. So both classes
append the embedding of a row's domain to the row, each divided by its width.
"""

from abc import abstractmethod
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import linalg

from skda._data.batch import Batch
from skda._data.limits import Limit
from skda._data.sources import Sources
from skda._data.validation import DomainColumn
from skda._numerics.kernels import (
    compute_gaussian_kernel,
    compute_mean_embeddings,
    compute_median_width,
)
from skda._numerics.weights import compute_weighted_embeddings
from skda._utils.params import Interval, StrOptions
from skda._utils.typing import FloatArray, IntArray, Seed
from skda.base._classifier import ClassWeight
from skda.baselines._base import POSITIVE, BaseSVMBaseline
from skda.baselines._embeddings import KernelMeanEmbeddings
from skda.baselines._options import OPTIONS
from skda.baselines._svm import CalibratedSVM, fit_gaussian_svm, fit_linear_svm

EXACT_ROW_LIMIT = Limit(
    OPTIONS.max_exact_rows,
    "source rows in MargKernel",
    "Use LMP, which is the same method on random features.",
)


@dataclass(frozen=True)
class FourierFeatures:
    """Random features whose inner products estimate the Gaussian kernel."""

    frequencies: FloatArray

    @classmethod
    def sample(
        cls, n_inputs: int, n_frequencies: int, width: float, rng: np.random.Generator
    ) -> Self:
        return cls(rng.normal(scale=1 / width, size=(n_inputs, n_frequencies)))

    def transform(self, X: FloatArray) -> FloatArray:
        phases = X @ self.frequencies
        return np.hstack([np.cos(phases), np.sin(phases)]) / np.sqrt(phases.shape[1])


class BaseMarginalTransfer(BaseSVMBaseline):
    """The method, apart from how it represents embeddings and solves for the SVM."""

    _parameter_constraints = {
        **BaseSVMBaseline._parameter_constraints,
        "domain_width": [POSITIVE, StrOptions({"median"})],
    }

    domain_width: float | str

    @abstractmethod
    def _embed_sources(self, sources: Sources, rng: np.random.Generator) -> FloatArray:
        """Prepare `_embed_batch`, and return one embedding per source."""

    @abstractmethod
    def _embed_batch(self, X: FloatArray) -> FloatArray:
        """Return the embedding of a batch."""

    @abstractmethod
    def _fit_augmented_svm(
        self, augmented: FloatArray, y: IntArray, costs: FloatArray, rng: np.random.Generator
    ) -> CalibratedSVM:
        """Fit an SVM with a Gaussian kernel of width 1."""

    def _fit(self, sources: Sources, rng: np.random.Generator) -> None:
        embeddings = self._embed_sources(sources, rng)
        is_median = isinstance(self.domain_width, str)
        self.domain_width_ = (
            compute_median_width(embeddings) if is_median else float(self.domain_width)
        )
        self._kernel_width_ = self._compute_kernel_width(sources.X)
        self._source_embeddings_ = embeddings / self.domain_width_
        sources = sources.sample(OPTIONS.max_rows, rng)
        augmented = np.hstack(
            [sources.X / self._kernel_width_, self._source_embeddings_[sources.domain]]
        )
        sizes = np.bincount(sources.domain)
        costs = self.C * sources.weight * sizes.mean() / sizes[sources.domain]
        self._svm_ = self._fit_augmented_svm(augmented, sources.y, costs, rng)

    def _infer(self, batch: Batch) -> FloatArray:
        return clip_distance(
            self._embed_batch(batch.X) / self.domain_width_, self._source_embeddings_
        )

    def _predict_rows(self, X: FloatArray, inferred: Any) -> FloatArray:
        augmented = np.hstack([X / self._kernel_width_, np.tile(inferred, (len(X), 1))])
        return self._svm_.predict_proba(augmented, len(self.classes_))

    def _describe(self, inferred: Any) -> dict[str, Any]:
        return {
            "similarities_": compute_gaussian_kernel(inferred[None], self._source_embeddings_, 1.0)[
                0
            ]
        }


def clip_distance(point: FloatArray, others: FloatArray) -> FloatArray:
    """Move `point` straight towards the nearest of `others`, until it is at most 1 away.

    Far from every source the kernel vanishes, and the SVM would predict one class for all rows.
    """
    distances = np.linalg.norm(others - point, axis=1)
    nearest = others[distances.argmin()]
    return nearest + (point - nearest) / max(1.0, distances.min())


class MargKernel(BaseMarginalTransfer):
    """An SVM with the exact product of a kernel between domains and a kernel between rows.

    The kernel between x in domain i and x′ in domain j is exp(−‖μᵢ − μⱼ‖² / 2σ²) k(x, x′), where
    μ is a domain's kernel mean embedding and σ is `domain_width`. All sources have equal
    weight. This is "marg-kernel" in Stojanov et al. (2019). A batch that is further than σ from
    every source is moved towards the nearest one, to a distance of σ.

    It takes 8,000 source rows at most, and holds them. :class:`LMP` takes any number.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a margin violation.
    gamma : float or "scale", default="scale"
        The kernel's coefficient on the scaled features, as in :class:`sklearn.svm.SVC`.
    domain_width : float or "median", default="median"
        The width of the kernel between embeddings: by default, their median distance.
    class_weight : dict or "balanced", default=None
        Multiplies each class's odds, after any adaptation.
    domain_column : str or list of str, default=None
        The column or columns that name the domains. They are never features.
    require_groups : bool, default=True
        Whether `fit` raises when it gets no domains, or treats all rows as one source.
    random_state : int, RandomState instance or None, default=None
        Seeds the calibration's folds.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    domains_ : ndarray of shape (n_domains,)
        The sources, in order of first appearance.
    domain_width_ : float
        The width of the kernel between embeddings.
    similarities_ : ndarray of shape (n_domains,)
        After `adapt`, the kernel between the target and each source.

    Examples
    --------
    >>> from skda.baselines import MargKernel
    >>> from skda.datasets import make_rotated_digits
    >>> data = make_rotated_digits(classes=(1, 4, 7), random_state=0)
    >>> X, y, groups, new = data.X, data.y, data.groups, data.groups == 2
    >>> model = MargKernel(random_state=0).fit(X[~new], y[~new], groups=groups[~new])
    >>> model.score(X[new], y[new]) > 0.85
    True
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        gamma: float | str = "scale",
        domain_width: float | str = "median",
        class_weight: ClassWeight = None,
        domain_column: DomainColumn = None,
        require_groups: bool = True,
        random_state: Seed = None,
    ) -> None:
        self.C = C
        self.gamma = gamma
        self.domain_width = domain_width
        self.class_weight = class_weight
        self.domain_column = domain_column
        self.require_groups = require_groups
        self.random_state = random_state

    def _embed_sources(self, sources: Sources, rng: np.random.Generator) -> FloatArray:
        """Use coordinates in the embeddings' span, and one more for the orthogonal residual."""
        EXACT_ROW_LIMIT.check(len(sources.y))
        self._embeddings_ = KernelMeanEmbeddings(
            sources.X, sources.domain, sources.weight, compute_median_width(sources.X)
        )
        # Identical sources make the Gram matrix singular.
        gram = self._embeddings_.compute_gram() + 1e-12 * np.eye(sources.n_domains)
        self._cholesky_factor_ = linalg.cholesky(gram, lower=True)
        return np.pad(self._cholesky_factor_, [(0, 0), (0, 1)])

    def _embed_batch(self, X: FloatArray) -> FloatArray:
        coordinates = linalg.solve_triangular(
            self._cholesky_factor_, self._embeddings_.compute_inner_products(X), lower=True
        )
        residual = (
            compute_gaussian_kernel(X, X, self._embeddings_.width).mean()
            - coordinates @ coordinates
        )
        return np.append(coordinates, np.sqrt(max(residual, 0)))

    def _fit_augmented_svm(
        self, augmented: FloatArray, y: IntArray, costs: FloatArray, rng: np.random.Generator
    ) -> CalibratedSVM:
        return fit_gaussian_svm(augmented, y, costs, 1.0, rng)


class LMP(BaseMarginalTransfer):
    """The method of :class:`MargKernel` on random Fourier features, for any number of rows.

    This is "LMP" in Zhang et al. (2020): learning marginal predictors. One set of random features
    gives the domains' embeddings. A second one, of a row joined to its domain's embedding, feeds
    a linear SVM.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a margin violation.
    gamma : float or "scale", default="scale"
        The kernel's coefficient on the scaled features, as in :class:`sklearn.svm.SVC`.
    domain_width : float or "median", default="median"
        The width of the kernel between embeddings: by default, their median distance.
    n_frequencies : int, default=1000
        The number of random frequencies behind the SVM. Each gives a cosine and a sine.
    class_weight : dict or "balanced", default=None
        Multiplies each class's odds, after any adaptation.
    domain_column : str or list of str, default=None
        The column or columns that name the domains. They are never features.
    require_groups : bool, default=True
        Whether `fit` raises when it gets no domains, or treats all rows as one source.
    random_state : int, RandomState instance or None, default=None
        Seeds the random features and the calibration's folds.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    domains_ : ndarray of shape (n_domains,)
        The sources, in order of first appearance.
    domain_width_ : float
        The width of the kernel between embeddings.
    similarities_ : ndarray of shape (n_domains,)
        After `adapt`, the kernel between the target and each source.

    Examples
    --------
    >>> from skda.baselines import LMP
    >>> from skda.datasets import make_rotated_digits
    >>> data = make_rotated_digits(classes=(1, 4, 7), random_state=0)
    >>> X, y, groups, new = data.X, data.y, data.groups, data.groups == 2
    >>> model = LMP(random_state=0).fit(X[~new], y[~new], groups=groups[~new])
    >>> model.score(X[new], y[new]) > 0.85
    True
    """

    _parameter_constraints = {
        **BaseMarginalTransfer._parameter_constraints,
        "n_frequencies": [Interval(Integral, 1, None, closed="left")],
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        gamma: float | str = "scale",
        domain_width: float | str = "median",
        n_frequencies: int = 1000,
        class_weight: ClassWeight = None,
        domain_column: DomainColumn = None,
        require_groups: bool = True,
        random_state: Seed = None,
    ) -> None:
        self.C = C
        self.gamma = gamma
        self.domain_width = domain_width
        self.n_frequencies = n_frequencies
        self.class_weight = class_weight
        self.domain_column = domain_column
        self.require_groups = require_groups
        self.random_state = random_state

    def _embed_sources(self, sources: Sources, rng: np.random.Generator) -> FloatArray:
        X = sources.X
        self._fourier_ = FourierFeatures.sample(
            X.shape[1], OPTIONS.n_embedding_frequencies, compute_median_width(X), rng
        )
        return compute_weighted_embeddings(
            self._fourier_.transform, X, sources.domain, sources.weight
        )

    def _embed_batch(self, X: FloatArray) -> FloatArray:
        return compute_mean_embeddings(self._fourier_.transform, X)[0]

    def _fit_augmented_svm(
        self, augmented: FloatArray, y: IntArray, costs: FloatArray, rng: np.random.Generator
    ) -> CalibratedSVM:
        fourier = FourierFeatures.sample(augmented.shape[1], self.n_frequencies, 1.0, rng)
        return fit_linear_svm(fourier, augmented, y, costs, rng)
