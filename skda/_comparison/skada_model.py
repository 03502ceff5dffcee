"""Running skada's estimators, which fit on the sources and the unlabelled target together."""

from inspect import signature
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator, clone, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if

from skda._utils.typing import FloatArray, Table


def list_components(model: Any) -> list[Any]:
    """Return a model and its nested parameters, which include its steps and inner estimators."""
    return [model, *model.get_params().values()]


def is_skada_model(model: Any) -> bool:
    """Return whether any component derives from a class of skada, without importing skada."""
    classes = (cls for component in list_components(model) for cls in type(component).__mro__)
    return any(cls.__module__.partition(".")[0] == "skada" for cls in classes)


def is_skada_regressor(model: Any) -> bool:
    """skada's selectors hide their estimator's tags, and its own regressors have none."""
    estimators = [c for c in list_components(model) if isinstance(c, BaseEstimator)]
    return any(is_regressor(e) or type(e).__name__.endswith("Regressor") for e in estimators)


class SkadaModel(BaseEstimator):
    """Gives a skada estimator this library's protocol: `fit` on sources, then predict a batch.

    The estimator is fitted by `fit_target`, again for each batch, with the batch's labels masked.
    """

    def __init__(self, estimator: Any, regress: bool) -> None:
        self.estimator = estimator
        self.regress = regress

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.regress:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        else:
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        return tags

    def fit(self, X: Table, y: NDArray[Any], groups: NDArray[Any]) -> Self:
        if not self.regress:  # skada needs integer classes, and reserves -1
            self.classes_, y = np.unique(y, return_inverse=True)
        self._sources, self._target = (X, y, pd.factorize(groups)[0] + 1), None
        return self

    def fit_target(self, X_target: Table) -> None:
        if X_target is self._target:
            return
        X, y, source_ids = self._sources
        if isinstance(X, pd.DataFrame):
            X = pd.concat([X, X_target], ignore_index=True)
        else:
            X = (sparse.vstack if sparse.issparse(X) else np.concatenate)([X, X_target])
        self._target_ids = np.full(X_target.shape[0], -source_ids.max() - 1)
        y = np.r_[y, np.full(X_target.shape[0], np.nan if self.regress else -1)]
        self._fitted = clone(self.estimator)
        with config_context(enable_metadata_routing=True):
            self._fitted.fit(X, y, sample_domain=np.r_[source_ids, self._target_ids])
        self._target = X_target

    def predict(self, X: Table) -> NDArray[Any]:
        predictions = self._call("predict", X)
        return predictions if self.regress else self.classes_[predictions.astype(int)]

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Table) -> FloatArray:
        return self._call("predict_proba", X)

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    def decision_function(self, X: Table) -> FloatArray:
        return self._call("decision_function", X)

    def _call(self, method: str, X: Table) -> NDArray[Any]:
        self.fit_target(X)
        predict = getattr(self._fitted, method)
        # Without sample_domain, which some estimators reject, skada takes the rows as the target.
        is_accepted = "sample_domain" in signature(predict).parameters
        is_routed = isinstance(self._fitted, Pipeline)
        metadata = {"sample_domain": self._target_ids} if is_accepted or is_routed else {}
        with config_context(enable_metadata_routing=True):
            return np.asarray(predict(X, **metadata))
