"""The stacking estimator for classes."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from skda._data.validation import split_domains
from skda._numerics.groups import compute_group_means
from skda._stacking.conformal import (
    compute_class_conditional_sets,
    compute_lac_score,
    compute_robust_threshold,
)
from skda._utils.typing import BoolArray, FloatArray, Table
from skda.base._classifier import BaseDomainClassifier
from skda.base._open_set import BaseOpenSetClassifier
from skda.base._stacking import BaseStackingEstimator


class BaseReplayClassifier(BaseOpenSetClassifier):
    """A classifier whose experts are weighted by cross-validation over its sources.

    A subclass supplies `_fit_expert(sources, rng)`, which returns a fitted :class:`Expert`.
    """

    _parameter_constraints = {
        **BaseDomainClassifier._parameter_constraints,
        **BaseStackingEstimator._parameter_constraints,
    }

    def predict_set(
        self,
        X: Table,
        groups: ArrayLike | None = None,
        coverage: float = 0.9,
        *,
        class_conditional: bool = False,
    ) -> BoolArray:
        """Return for each row a set of classes that is likely to contain its label.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            Unlabelled rows, as in `predict_proba`.
        groups : array-like of shape (n_samples,) or one name, default=None
            The domain of each row.
        coverage : float, default=0.9
            The fraction of rows whose set should contain their class, on average over new domains.
            It is calibrated on the held-out sources, and on any labels that `adapt` received.
        class_conditional : bool, default=False
            Whether `coverage` applies to the rows of each class. By default it applies to all rows
            together, and the sets can miss most rows of a rare class.

        Returns
        -------
        members : ndarray of bool, of shape (n_samples, n_classes)
            In the order of `classes_`. A set always contains the class that `predict` gives.
        """
        check_is_fitted(self)
        proba = self._predict_domains(X, groups)
        if class_conditional:
            members = self._compute_class_conditional_sets(proba, X, groups, coverage)
        else:
            members = 1 - proba <= self._compute_set_threshold(coverage)
        members[np.arange(len(proba)), self._apply_class_weights(proba).argmax(axis=1)] = True
        return members

    def _compute_set_threshold(self, coverage: float) -> float:
        calibration = self._get_held_out_predictions(), self._get_labeled_predictions()
        return compute_robust_threshold(compute_lac_score, *calibration, coverage)

    def _compute_class_conditional_sets(
        self, proba: FloatArray, X: Table, groups: ArrayLike | None, coverage: float
    ) -> BoolArray:
        """A class that was added by labels has no calibration rows, and is in every set."""
        known = self.classes_.searchsorted(self._outcome_.labels)
        if hasattr(self, "_inferred_"):
            prior = np.asarray(vars(self)["class_prior_"])[known]
            row_count = getattr(self, "n_samples_seen_", self._adapted_row_count_)
        else:
            domains = split_domains(X, groups, self._domain_column_)[1]
            codes = np.zeros(len(proba), int) if domains is None else pd.factorize(domains)[0]
            prior = compute_group_means(proba, codes, codes.max() + 1)[codes]
            row_count = np.bincount(codes)[codes, None]
        calibration = self._get_held_out_predictions(), self._get_labeled_predictions()
        members = np.ones(proba.shape, dtype=bool)
        members[:, known] = compute_class_conditional_sets(
            proba[:, known], prior, row_count, *calibration, coverage
        )
        return members

    def _format_predictions(self, predictions: FloatArray) -> dict[str, FloatArray]:
        names = [f"proba_{label}" for label in self.classes_]
        return dict(zip(names, self._apply_class_weights(predictions).T, strict=True))
