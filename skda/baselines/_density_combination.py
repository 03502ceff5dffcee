"""One classifier per source, each weighted by its source's density."""

from typing import Any

import numpy as np
from scipy.special import softmax

from skda._data.batch import Batch
from skda._data.sources import Sources
from skda._data.validation import DomainColumn
from skda._numerics.kernels import compute_squared_distances
from skda._numerics.sampling import group_rows, sample_strata
from skda._utils.blocks import split_row_blocks
from skda._utils.params import StrOptions
from skda._utils.typing import FloatArray, Seed
from skda.base._classifier import ClassWeight
from skda.baselines._base import POSITIVE
from skda.baselines._combination import BaseCombination
from skda.baselines._embeddings import KernelMeanMatcher
from skda.baselines._options import OPTIONS


class BaseDensityCombination(BaseCombination):
    """A combination that weights each source in proportion to its density at the row."""

    _parameter_constraints = {
        **BaseCombination._parameter_constraints,
        "bandwidth": [POSITIVE, StrOptions({"scott"})],
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        gamma: float | str = "scale",
        bandwidth: float | str = "scott",
        class_weight: ClassWeight = None,
        domain_column: DomainColumn = None,
        require_groups: bool = True,
        random_state: Seed = None,
    ) -> None:
        self.C = C
        self.gamma = gamma
        self.bandwidth = bandwidth
        self.class_weight = class_weight
        self.domain_column = domain_column
        self.require_groups = require_groups
        self.random_state = random_state

    def _fit(self, sources: Sources, rng: np.random.Generator) -> None:
        super()._fit(sources, rng)
        sample = sources.take(sample_strata(sources.domain, OPTIONS.max_exact_rows, rng))
        self._density_samples_ = [
            (sample.X[r], sample.weight[r]) for r in group_rows(sample.domain)
        ]
        scott = (len(sample.X) / sample.n_domains) ** (-1 / (sample.X.shape[1] + 4))
        self.bandwidth_ = scott if isinstance(self.bandwidth, str) else self.bandwidth

    def _compute_row_weights(self, X: FloatArray) -> FloatArray:
        log_densities = [
            compute_log_density(X, *centres, self.bandwidth_) for centres in self._density_samples_
        ]
        return softmax(log_densities, axis=0)


def compute_log_density(
    X: FloatArray, centres: FloatArray, weight: FloatArray, bandwidth: float
) -> FloatArray:
    """Return a Gaussian kernel density estimate's logarithm, up to a term in the bandwidth."""
    logs = np.empty(len(X))
    for rows in split_row_blocks(len(X), len(centres)):
        exponents = compute_squared_distances(X[rows], centres, -0.5 / bandwidth**2)
        maximum = exponents.max(axis=1)
        logs[rows] = maximum + np.log(np.exp(exponents - maximum[:, None]) @ weight / weight.sum())
    return logs


class SimpleAdapt(BaseDensityCombination):
    """One SVM per source, weighted at each row by the sources' densities.

    The score of class c is Σᵢ pᵢ(x) hᵢ(c | x), where pᵢ is source i's kernel density estimate
    and hᵢ its SVM. This is "simple-adapt" in Stojanov et al. (2019). It ignores the batch.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a margin violation.
    gamma : float or "scale", default="scale"
        The kernel's coefficient on the scaled features, as in :class:`sklearn.svm.SVC`.
    bandwidth : float or "scott", default="scott"
        The width of the sources' Gaussian density estimates, on the scaled features.
    class_weight : dict or "balanced", default=None
        Multiplies each class's odds, after any adaptation.
    domain_column : str or list of str, default=None
        The column or columns that name the domains. They are never features.
    require_groups : bool, default=True
        Whether `fit` raises when it gets no domains, or treats all rows as one source.
    random_state : int, RandomState instance or None, default=None
        Seeds the calibration's folds and the low-rank features.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    domains_ : ndarray of shape (n_domains,)
        The sources, in order of first appearance.
    bandwidth_ : float
        The width of the density estimates.

    Examples
    --------
    >>> from skda.baselines import SimpleAdapt
    >>> from skda.datasets import make_rotated_digits
    >>> data = make_rotated_digits(classes=(1, 4, 7), random_state=0)
    >>> X, y, groups, new = data.X, data.y, data.groups, data.groups == 2
    >>> model = SimpleAdapt(random_state=0).fit(X[~new], y[~new], groups=groups[~new])
    >>> model.score(X[new], y[new]) > 0.85
    True
    """


class DistWeight(BaseDensityCombination):
    """One SVM per source, weighted by the sources' densities and their target mixture weights.

    The target is modelled as a mixture Σ aᵢ pᵢ(x) by kernel mean matching, and the score of class
    c is Σᵢ aᵢ pᵢ(x) hᵢ(c | x). This is "dist-weight" in Stojanov et al. (2019).

    Parameters
    ----------
    C : float, default=1.0
        The cost of a margin violation.
    gamma : float or "scale", default="scale"
        The kernel's coefficient on the scaled features, as in :class:`sklearn.svm.SVC`.
    bandwidth : float or "scott", default="scott"
        The width of the sources' Gaussian density estimates, on the scaled features.
    class_weight : dict or "balanced", default=None
        Multiplies each class's odds, after any adaptation.
    domain_column : str or list of str, default=None
        The column or columns that name the domains. They are never features.
    require_groups : bool, default=True
        Whether `fit` raises when it gets no domains, or treats all rows as one source.
    random_state : int, RandomState instance or None, default=None
        Seeds the calibration's folds and the low-rank features.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    domains_ : ndarray of shape (n_domains,)
        The sources, in order of first appearance.
    bandwidth_ : float
        The width of the density estimates.
    weights_ : ndarray of shape (n_domains,)
        After `adapt`, the weights a, which sum to one.
    class_prior_ : ndarray of shape (n_classes,)
        After `adapt`, the class prior of the mixture.

    Examples
    --------
    >>> from skda.baselines import DistWeight
    >>> from skda.datasets import make_rotated_digits
    >>> data = make_rotated_digits(classes=(1, 4, 7), random_state=0)
    >>> X, y, groups, new = data.X, data.y, data.groups, data.groups == 2
    >>> model = DistWeight(random_state=0).fit(X[~new], y[~new], groups=groups[~new])
    >>> model.score(X[new], y[new]) > 0.85
    True
    """

    def _fit(self, sources: Sources, rng: np.random.Generator) -> None:
        super()._fit(sources, rng)
        self._matcher_ = KernelMeanMatcher.fit(
            sources.X, sources.domain, sources.weight, sources.n_domains, rng
        )

    def _infer(self, batch: Batch) -> FloatArray:
        return self._matcher_.compute_weights(batch.X)

    def _compute_class_factors(self, inferred: Any) -> FloatArray:
        return np.broadcast_to(inferred[:, None], self._priors_.shape)

    def _describe(self, inferred: Any) -> dict[str, Any]:
        return {"weights_": inferred, "class_prior_": inferred @ self._priors_}


class DistComb(BaseDensityCombination):
    """One SVM per source, weighted class by class to match the target.

    The target is modelled as a mixture Σ β_ic pᵢ(x | c) by kernel mean matching, and the score of
    class c is Σᵢ β_ic pᵢ(x) hᵢ(c | x) / Pᵢ(c). This is "dist-comb" in Stojanov et al. (2019) and
    "comb_classif" in Zhang et al. (2020).

    Parameters
    ----------
    C : float, default=1.0
        The cost of a margin violation.
    gamma : float or "scale", default="scale"
        The kernel's coefficient on the scaled features, as in :class:`sklearn.svm.SVC`.
    bandwidth : float or "scott", default="scott"
        The width of the sources' Gaussian density estimates, on the scaled features.
    class_weight : dict or "balanced", default=None
        Multiplies each class's odds, after any adaptation.
    domain_column : str or list of str, default=None
        The column or columns that name the domains. They are never features.
    require_groups : bool, default=True
        Whether `fit` raises when it gets no domains, or treats all rows as one source.
    random_state : int, RandomState instance or None, default=None
        Seeds the calibration's folds and the low-rank features.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    domains_ : ndarray of shape (n_domains,)
        The sources, in order of first appearance.
    bandwidth_ : float
        The width of the density estimates.
    weights_ : ndarray of shape (n_domains, n_classes)
        After `adapt`, the weights β, which sum to one.
    class_prior_ : ndarray of shape (n_classes,)
        After `adapt`, the target's class prior.

    Examples
    --------
    >>> from skda.baselines import DistComb
    >>> from skda.datasets import make_rotated_digits
    >>> data = make_rotated_digits(classes=(1, 4, 7), random_state=0)
    >>> X, y, groups, new = data.X, data.y, data.groups, data.groups == 2
    >>> model = DistComb(random_state=0).fit(X[~new], y[~new], groups=groups[~new])
    >>> model.score(X[new], y[new]) > 0.85
    True
    """

    def _fit(self, sources: Sources, rng: np.random.Generator) -> None:
        super()._fit(sources, rng)
        self._matcher_ = KernelMeanMatcher.fit(
            sources.X, sources.cell, sources.weight, sources.counts.size, rng
        )

    def _infer(self, batch: Batch) -> FloatArray:
        return self._matcher_.compute_weights(batch.X).reshape(self._priors_.shape)

    def _compute_class_factors(self, inferred: Any) -> FloatArray:
        return inferred / np.where(self._priors_ > 0, self._priors_, 1)

    def _describe(self, inferred: Any) -> dict[str, Any]:
        return {"weights_": inferred, "class_prior_": inferred.sum(axis=0)}
