"""One classifier per source, combined by the weights that each method gives them."""

from typing import Any

import numpy as np

from skda._data.sources import Sources
from skda._numerics.sampling import group_rows
from skda._utils.typing import FloatArray
from skda.baselines._base import BaseSVMBaseline


class BaseCombination(BaseSVMBaseline):
    """Score class c by Σᵢ wᵢ(x) · factor_ic · hᵢ(c | x), where hᵢ is source i's SVM.

    The weight wᵢ is proportional to the mean `sample_weight` of source i.
    """

    def _fit(self, sources: Sources, rng: np.random.Generator) -> None:
        parts = map(sources.take, group_rows(sources.domain))
        self._svms_ = [self._fit_svm(part, rng) for part in parts]
        totals = sources.weighted_counts.sum(axis=1, keepdims=True)
        self._priors_ = sources.weighted_counts / totals
        self._source_weights_ = totals / sources.counts.sum(axis=1, keepdims=True)

    def _compute_row_weights(self, X: FloatArray) -> FloatArray:
        """Return each source's weight at each row, of shape (n_domains, len(X))."""
        return np.ones((len(self._svms_), len(X)))

    def _compute_class_factors(self, inferred: Any) -> FloatArray:
        """Return the weight of each class of each source, of shape (n_domains, n_classes)."""
        return np.ones_like(self._priors_)

    def _predict_rows(self, X: FloatArray, inferred: Any) -> FloatArray:
        scores = np.zeros((len(X), len(self.classes_)))
        terms = zip(
            self._svms_,
            self._source_weights_ * self._compute_row_weights(X),
            self._compute_class_factors(inferred),
            strict=True,
        )
        for svm, row_weights, factors in terms:
            scores += row_weights[:, None] * factors * svm.predict_proba(X, len(self.classes_))
        return scores / scores.sum(axis=1, keepdims=True)


class UniformComb(BaseCombination):
    """The mean of the class probabilities of one SVM per source.

    This is "uniform" in Stojanov et al. (2019). It does not use the batch. A source with
    a single class would always predict it, so the pooled SVM replaces that source's SVM.

    Parameters
    ----------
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
        Seeds the calibration's folds and the low-rank features.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    domains_ : ndarray of shape (n_domains,)
        The sources, in order of first appearance.

    Examples
    --------
    >>> from skda.baselines import UniformComb
    >>> from skda.datasets import make_rotated_digits
    >>> data = make_rotated_digits(classes=(1, 4, 7), random_state=0)
    >>> X, y, groups, new = data.X, data.y, data.groups, data.groups == 2
    >>> model = UniformComb(random_state=0).fit(X[~new], y[~new], groups=groups[~new])
    >>> model.score(X[new], y[new]) > 0.85
    True
    """

    def _fit(self, sources: Sources, rng: np.random.Generator) -> None:
        super()._fit(sources, rng)
        if (has_one_class := np.count_nonzero(sources.counts, axis=1) == 1).any():
            pooled = self._fit_svm(sources, rng)
            for source in np.flatnonzero(has_one_class):
                self._svms_[source] = pooled
