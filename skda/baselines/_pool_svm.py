"""One support vector machine on all the sources."""

from typing import Any

import numpy as np

from skda._data.sources import Sources
from skda._data.validation import DomainColumn
from skda._utils.typing import FloatArray, Seed
from skda.base._classifier import ClassWeight
from skda.baselines._base import BaseSVMBaseline


class PoolSVM(BaseSVMBaseline):
    """A calibrated Gaussian-kernel SVM on the pooled sources, with no adaptation.

    Up to 8,000 rows it is the model that :class:`sklearn.svm.SVC` fits. Above that, the kernel
    is approximated by 1,000 Nyström features, on a stratified sample of 100,000 rows at most.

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
    require_groups : bool, default=False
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
    >>> from skda.baselines import PoolSVM
    >>> from skda.datasets import make_rotated_digits
    >>> data = make_rotated_digits(classes=(1, 4, 7), random_state=0)
    >>> X, y, new = data.X, data.y, data.groups == 2
    >>> model = PoolSVM(random_state=0).fit(X[~new], y[~new])
    >>> model.score(X[new], y[new]) > 0.85
    True
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        gamma: float | str = "scale",
        class_weight: ClassWeight = None,
        domain_column: DomainColumn = None,
        require_groups: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.C = C
        self.gamma = gamma
        self.class_weight = class_weight
        self.domain_column = domain_column
        self.require_groups = require_groups
        self.random_state = random_state

    def _fit(self, sources: Sources, rng: np.random.Generator) -> None:
        self._svm_ = self._fit_svm(sources, rng)

    def _predict_rows(self, X: FloatArray, inferred: Any) -> FloatArray:
        return self._svm_.predict_proba(X, len(self.classes_))
