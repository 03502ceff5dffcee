"""Classifiers and regressors by name."""

import ast
from abc import abstractmethod
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn import ensemble, linear_model

import skda
import skda.baselines
from skda._data.sources import Sources
from skda._utils.seeds import set_random_states
from skda._utils.typing import FloatArray, Seed
from skda.base import BaseDomainClassifier, BaseDomainEstimator, BaseDomainRegressor

DEFAULT_METHODS = {
    False: ("AugmentedDAGClassifier", "PoolSVM", "logistic", "forest", "boosting"),
    True: ("AugmentedDAGRegressor", "linear", "forest", "boosting"),
}
"""Keyed by whether --regress is given. The first is the default of `skda predict`."""


class _PooledBase(BaseDomainEstimator):
    """One of scikit-learn's models on the pooled sources, encoded as for every method."""

    def __init__(self, *, random_state: Seed = None) -> None:
        self.domain_column = None
        self.require_groups = False
        self.random_state = random_state


class _Logistic(_PooledBase, BaseDomainClassifier):
    def _fit(self, sources: Sources, rng: np.random.Generator) -> None:
        model = linear_model.LogisticRegression(max_iter=1000)
        model.fit(sources.X, sources.y, sample_weight=sources.weight / sources.weight.mean())
        self._coef_, self._intercept_ = model.coef_, model.intercept_

    def _predict_rows(self, X: FloatArray, inferred: Any) -> FloatArray:
        logits = X @ self._coef_.T + self._intercept_
        return softmax(np.c_[np.zeros(len(X)), logits] if logits.shape[1] == 1 else logits, axis=1)


class _Linear(_PooledBase, BaseDomainRegressor):
    def _fit(self, sources: Sources, rng: np.random.Generator) -> None:
        model = linear_model.RidgeCV(np.logspace(-2, 4, 7))
        model.fit(sources.X, sources.y, sample_weight=sources.weight / sources.weight.mean())
        self._coef_, self._intercept_ = model.coef_, model.intercept_

    def _predict_rows(self, X: FloatArray, inferred: Any) -> FloatArray:
        return (X @ self._coef_ + self._intercept_)[:, None]


class _Pooled(_PooledBase):
    """A tree ensemble, which handles missing values itself."""

    _keeps_missing = True

    @abstractmethod
    def _make_estimator(self, sources: Sources) -> Any:
        """Return the model, not yet fitted."""

    def _fit(self, sources: Sources, rng: np.random.Generator) -> None:
        model = set_random_states(self._make_estimator(sources), int(rng.integers(2**31)))
        X = np.where(np.isnan(sources.X).all(axis=0), 0, sources.X)  # all-NaN cannot be binned
        weight = sources.weight if np.ptp(sources.weight) else None  # equal weights only cost time
        self._model_ = model.fit(X, sources.y, sample_weight=weight)

    def _predict_rows(self, X: FloatArray, inferred: Any) -> FloatArray:
        if isinstance(self, BaseDomainRegressor):
            return self._model_.predict(X)[:, None]
        return self._model_.predict_proba(X)


class _Forest(_Pooled, BaseDomainClassifier):
    def _make_estimator(self, sources: Sources) -> Any:
        return ensemble.RandomForestClassifier()


class _Boosting(_Pooled, BaseDomainClassifier):
    def _make_estimator(self, sources: Sources) -> Any:
        # Early stopping uses a stratified split, which needs two rows of every class.
        can_stop = sources.counts.sum(axis=0).min() > 1
        return ensemble.HistGradientBoostingClassifier(early_stopping="auto" if can_stop else False)


class _ForestRegressor(_Pooled, BaseDomainRegressor):
    def _make_estimator(self, sources: Sources) -> Any:
        return ensemble.RandomForestRegressor()


class _BoostingRegressor(_Pooled, BaseDomainRegressor):
    def _make_estimator(self, sources: Sources) -> Any:
        return ensemble.HistGradientBoostingRegressor()


def list_methods(regress: bool) -> dict[str, type[BaseDomainEstimator]]:
    """Return every public estimator of one task by name, and the pooled models."""
    public = {
        name: vars(module)[name] for module in (skda, skda.baselines) for name in module.__all__
    }
    public |= {"linear": _Linear} if regress else {"logistic": _Logistic}
    public["forest"] = _ForestRegressor if regress else _Forest
    public["boosting"] = _BoostingRegressor if regress else _Boosting
    base = BaseDomainRegressor if regress else BaseDomainClassifier
    return {k: v for k, v in public.items() if isinstance(v, type) and issubclass(v, base)}


def make_method(specification: str, regress: bool = False) -> BaseDomainEstimator:
    """Build an estimator from ``Name`` or ``Name(parameter=literal, ...)``. No code is run."""
    name, bracket, rest = specification.partition("(")
    if (cls := list_methods(regress).get(name.strip())) is None:
        cause = f"There is no method {name!r}."
        if name.strip() in list_methods(not regress):
            cause = f"{name} {'does not take' if regress else 'needs'} --regress."
        raise ValueError(f"{cause} Choose among {', '.join(list_methods(regress))}.")
    try:
        match ast.parse(f"f({rest if bracket else ')'}", mode="eval").body:
            case ast.Call(func=ast.Name(), args=[], keywords=keywords):
                params = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in keywords}
            case _:
                raise SyntaxError
    except SyntaxError, TypeError, ValueError:
        raise ValueError(
            f"Cannot parse the method {specification}. Name each parameter, and quote text: "
            "\"PoolSVM(C=10, gamma='scale')\"."
        ) from None
    model = cls().set_params(**params)
    model._validate_params()
    return model
