"""The contract of a classifier."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.class_weight import compute_class_weight

from skda._data.sources import Sources
from skda._data.targets import ClassificationTarget, is_continuous
from skda._utils.params import StrOptions
from skda._utils.typing import FloatArray, Table
from skda.base._estimator import BaseDomainEstimator

type ClassWeight = dict[Any, float] | str | None


class BaseDomainClassifier(ClassifierMixin, BaseDomainEstimator):
    """A `BaseDomainEstimator` whose `_predict_rows` returns class probabilities.

    Weights that favour a class are a decision about costs, which adaptation must not mistake for
    label shift and undo. So `_fit` gets weights that average one in each class, and the classes'
    factors, with any `class_weight`, multiply the odds at the very end.
    """

    __metadata_request__predict = {"groups": True}
    __metadata_request__predict_proba = {"groups": True}
    __metadata_request__predict_log_proba = {"groups": True}
    __metadata_request__score = {"groups": True}

    _parameter_constraints = {
        **BaseDomainEstimator._parameter_constraints,
        "class_weight": [dict, StrOptions({"balanced"}), None],
    }
    _outcome_type = ClassificationTarget
    _outcome_: ClassificationTarget
    class_weight: ClassWeight = None

    @property
    def classes_(self) -> NDArray[Any]:
        """The sorted class labels."""
        return self._outcome_.labels

    def predict_proba(self, X: Table, groups: ArrayLike | None = None) -> FloatArray:
        """Adapt to each domain in `X`, and return its rows' class probabilities.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            Unlabelled rows. The rows of one domain influence each other's result.
        groups : array-like of shape (n_samples,) or one name, default=None
            The domain of each row. Without it or the domain column, `X` is one new domain.

        Returns
        -------
        proba : ndarray of shape (n_samples, n_classes)
            Probabilities, in the order of `classes_`.
        """
        return self._apply_class_weights(self._predict_domains(X, groups))

    def predict_log_proba(self, X: Table, groups: ArrayLike | None = None) -> FloatArray:
        """Return the logarithm of `predict_proba`, which describes the parameters."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X, groups))

    def predict(self, X: Table, groups: ArrayLike | None = None) -> NDArray[Any]:
        """Return each row's likeliest class under `predict_proba`, of shape (n_samples,)."""
        likeliest = self.predict_proba(X, groups).argmax(axis=1)
        return self.classes_[likeliest]

    def score(
        self,
        X: Table,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> float:
        """Return the accuracy of ``predict(X, groups)`` against the labels `y`."""
        return accuracy_score(y, self.predict(X, groups), sample_weight=sample_weight)

    def _read_sources(
        self, X: Table, y: ArrayLike, groups: ArrayLike | None, sample_weight: ArrayLike | None
    ) -> Sources:
        sources = super()._read_sources(X, y, groups, sample_weight)
        if is_continuous(self.classes_):
            warnings.warn(
                f"y has {len(self.classes_)} different numbers, from {self.classes_[0]} to "
                f"{self.classes_[-1]}, and each is taken for a class. If y is continuous, use "
                "AugmentedDAGRegressor. If not, convert it to text to silence this.",
                stacklevel=3,
            )
        sizes = sources.counts.sum(axis=0)
        if not sizes.all():
            raise ValueError(
                f"Every row of the class {self.classes_[sizes.argmin()]} has a weight of zero. "
                "Drop those rows, or give some a positive weight."
            )
        means = sources.weighted_counts.sum(axis=0) / sizes
        self._class_factors_ = means
        if self.class_weight is not None:
            given = compute_class_weight(
                self.class_weight,
                classes=self.classes_,
                y=self.classes_,
                sample_weight=means * sizes,
            )
            if not (np.all(np.isfinite(given) & (given >= 0)) and given.any()):
                raise ValueError(
                    f"class_weight is {self.class_weight}. Give each class a finite weight of "
                    "zero or more, and some class a positive one."
                )
            self._class_factors_ = means * given
        return replace(sources, weight=sources.weight / means[sources.y])

    def _apply_class_weights(self, proba: FloatArray) -> FloatArray:
        if np.ptp(self._class_factors_) == 0:
            return proba
        odds = (proba + np.finfo(float).tiny) * self._class_factors_
        return odds / odds.sum(axis=1, keepdims=True)
