"""One classifier on source rows that are weighted to resemble the new domain."""

from dataclasses import replace
from typing import Any

import numpy as np

from skda._data.batch import Batch
from skda._data.sources import Sources
from skda._utils.typing import FloatArray
from skda.baselines._base import BaseSVMBaseline
from skda.baselines._embeddings import KernelMeanMatcher
from skda.baselines._svm import CalibratedSVM


class WeighSample(BaseSVMBaseline):
    """An SVM on the pooled sources, with each class of each source weighted to match the target.

    This is "weigh" in Zhang et al. (2020). The target is modelled as a mixture Σ β_ic pᵢ(x | c)
    by kernel mean matching, and a row of class c in source i gets the weight β_ic / n_ic.
    Every batch trains a new SVM, so the estimator and its pickle hold the source rows.
    Call `adapt` to train once for a domain.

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
    weights_ : ndarray of shape (n_domains, n_classes)
        After `adapt`, the weights β, which sum to one.
    class_prior_ : ndarray of shape (n_classes,)
        After `adapt`, the target's class prior.

    Examples
    --------
    >>> from skda.baselines import WeighSample
    >>> from skda.datasets import make_rotated_digits
    >>> data = make_rotated_digits(classes=(1, 4, 7), random_state=0)
    >>> X, y, groups, new = data.X, data.y, data.groups, data.groups == 2
    >>> model = WeighSample(random_state=0).fit(X[~new], y[~new], groups=groups[~new])
    >>> model.score(X[new], y[new]) > 0.85
    True
    """

    def _fit(self, sources: Sources, rng: np.random.Generator) -> None:
        self._sources_ = sources
        self._matcher_ = KernelMeanMatcher.fit(
            sources.X, sources.cell, sources.weight, sources.counts.size, rng
        )
        self._seed_ = rng.integers(2**31)

    def _infer(self, batch: Batch) -> tuple[FloatArray, CalibratedSVM]:
        sources, weights = self._sources_, self._matcher_.compute_weights(batch.X)
        ratios = len(sources.y) * weights[sources.cell] / sources.counts.flat[sources.cell]
        matched = replace(sources, weight=sources.weight * ratios)
        return weights, self._fit_svm(matched, np.random.default_rng(self._seed_))

    def _predict_rows(self, X: FloatArray, inferred: Any) -> FloatArray:
        _, svm = inferred
        return svm.predict_proba(X, len(self.classes_))

    def _describe(self, inferred: Any) -> dict[str, Any]:
        weights = inferred[0].reshape(-1, len(self.classes_))
        return {"weights_": weights, "class_prior_": weights.sum(axis=0)}
