"""The contract of a regressor."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from skda._data.sources import Sources
from skda._data.targets import RegressionTarget
from skda._data.validation import check_weights
from skda._utils.typing import FloatArray, Table
from skda.base._estimator import BaseDomainEstimator


class BaseDomainRegressor(RegressorMixin, BaseDomainEstimator):
    """A `BaseDomainEstimator` for a continuous label.

    `_fit` gets standardised labels, and `_predict_rows` returns such, of shape (n_rows, 1).
    """

    __metadata_request__predict = {"groups": True}
    __metadata_request__score = {"groups": True}

    _outcome_type = RegressionTarget
    _outcome_: RegressionTarget

    def predict(self, X: Table, groups: ArrayLike | None = None) -> FloatArray:
        """Adapt to each domain in `X`, and return its rows' expected labels.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            Unlabelled rows. The rows of one domain influence each other's result.
        groups : array-like of shape (n_samples,) or one name, default=None
            The domain of each row. Without it or the domain column, `X` is one new domain.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            Predictions, in the label's unit.
        """
        scores = self._predict_domains(X, groups)
        return self._decode_predictions(scores[:, 0])

    def score(
        self,
        X: Table,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> float:
        """Return the R² of ``predict(X, groups)`` against the labels `y`."""
        return r2_score(y, self.predict(X, groups), sample_weight=sample_weight)

    def _decode_predictions(self, scores: FloatArray) -> FloatArray:
        """Return scores in the label's unit. They are negative only if a label has been."""
        target, labeled = (
            self._outcome_,
            getattr(getattr(self, "_inferred_", None), "labeled", None),
        )
        is_signed = target.given_range[0] < 0
        if labeled is not None:
            is_signed |= bool(target.decode(labeled.y).min() < -1e-9 * target.scale)
        return target.decode(scores).clip(-np.inf if is_signed else 0)

    def _read_sources(
        self, X: Table, y: ArrayLike, groups: ArrayLike | None, sample_weight: ArrayLike | None
    ) -> Sources:
        """Standardise the labels by the rows that count, since stacking shrinks towards zero."""
        sources = super()._read_sources(X, y, groups, sample_weight)
        if sample_weight is None:
            return sources
        weight = check_weights(sample_weight, len(np.asarray(y)))
        values = np.asarray(y, dtype=float).ravel()[weight > 0]
        outcome, labels = RegressionTarget.read(values, len(values))
        values = outcome.decode(labels)
        outcome = replace(outcome, centre=float(np.average(values, weights=sources.weight)))
        self._outcome_, labels, _ = outcome.restrict(outcome.encode(values))
        return replace(sources, y=labels, outcome=self._outcome_)
