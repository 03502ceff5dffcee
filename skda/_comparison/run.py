"""One run: tuning, fitting and scoring one method on one split."""

import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from joblib import parallel_config
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import GridSearchCV, GroupKFold, ParameterGrid
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from skda._comparison.predictions import CachedModel, collect_outputs
from skda._comparison.skada_model import SkadaModel, is_skada_model, list_components
from skda._comparison.splits import Split
from skda._data.validation import list_domain_columns
from skda._numerics.sampling import group_rows
from skda._utils.seeds import set_random_states
from skda._utils.typing import IntArray, Table
from skda.model_selection import ForwardDomainSplit

type Scorer = Callable[..., float]


@dataclass(frozen=True)
class MethodSpecification:
    """A method, and how it is tuned and scored."""

    estimator: Any
    grid: Any
    scorers: dict[str, Scorer]
    domain_columns: tuple[str, ...]
    classes: NDArray[Any] | None
    """The classes of all domains. None in regression."""


def run_method(
    method: MethodSpecification,
    X: Table,
    y: NDArray[Any],
    groups: NDArray[Any],
    split: Split,
    is_nested: bool,
) -> dict[str, Any]:
    """Return a run's scores, times and outputs, or its error. If `is_nested`, it starts no jobs."""
    record: dict[str, Any] = {}
    try:
        with parallel_config(backend="sequential") if is_nested else nullcontext():
            start = time.perf_counter()
            trainer = _Trainer(method, X, y, groups, split.seed)
            params = {} if method.grid is None else trainer.tune(split)
            model = trainer.fit(params, split.train)
            X_target = trainer.get_target_features(split.test, split.train)
            if isinstance(model, SkadaModel):
                model.fit_target(X_target)
            fitted = time.perf_counter()
            cached = CachedModel(model, X_target)
            for metric, scorer in method.scorers.items():
                # A user's own function may need the estimator itself, and not a proxy.
                is_standard = hasattr(scorer, "set_score_request") or scorer is score_neg_log_loss
                try:
                    score = scorer(cached if is_standard else model, X_target, y[split.test])
                    record[metric] = float(score)
                except Exception as error:
                    record.setdefault("error", f"{type(error).__name__}: {error}")
            record.update(fit_time=fitted - start, score_time=time.perf_counter() - fitted)
            with suppress(Exception):  # with such a scorer, a model need not predict one label
                record["outputs"] = collect_outputs(cached, X_target, method.classes)
        record["params"] = ", ".join(f"{name}={value!r}" for name, value in params.items())
    except Exception as error:  # reported in the table, so that the other methods still run
        record["error"] = f"{type(error).__name__}: {error}"
    return record


@dataclass(frozen=True)
class _Trainer:
    method: MethodSpecification
    X: Table
    y: NDArray[Any]
    groups: NDArray[Any]
    seed: int

    def __sklearn_clone__(self) -> Self:
        return self  # so that a search copies no data

    def tune(self, split: Split, max_folds: int = 3) -> dict[str, Any]:
        """Return the parameters with the best first metric, over sources held out in turn."""
        rows = split.train
        if split.train_periods is None:
            codes, names = pd.factorize(self.groups[rows])
            folds = list(GroupKFold(min(len(names), max_folds)).split(rows, groups=codes))
        else:
            folds = list(ForwardDomainSplit().split(rows, groups=split.train_periods))[-max_folds:]
        grid = {"params": list(ParameterGrid(self.method.grid))}
        search = GridSearchCV(_Candidate(self), grid, cv=folds, refit=False, error_score="raise")
        return search.fit(rows).best_params_["params"]

    def fit(self, params: dict[str, Any], rows: IntArray) -> Any:
        model = clone(self.method.estimator).set_params(**clone(params, safe=False))
        set_random_states(model, self.seed)
        if is_skada_model(model):
            model = SkadaModel(model, regress=self.method.classes is None)
        return fit_with_groups(model, self._get_features(rows), self.y[rows], self.groups[rows])

    def get_target_features(self, rows: IntArray, train: IntArray) -> Table:
        """Return a held-out domain's features, under a name that no source has."""
        X = self._get_features(rows)
        for column in self._get_used_columns():
            names = self.X[column].iloc[train].drop_duplicates()
            if names.dtype.kind in "iuf":
                X = X.assign(**{column: int(names.max()) + 1})
            else:
                X = X.assign(**{column: "new" + "_" * max(len(str(name)) for name in names)})
        return X

    def _get_features(self, rows: IntArray) -> Table:
        X = self.X.iloc[rows] if hasattr(self.X, "iloc") else self.X[rows]
        unused = list({*self.method.domain_columns} - self._get_used_columns())
        return X.drop(columns=unused) if unused else X

    def _get_used_columns(self) -> set[str]:
        """Return the domain columns that the estimator names as its own."""
        return {*self.method.domain_columns} & set().union(
            *list_named_columns(self.method.estimator)
        )


class _Candidate(BaseEstimator):
    """A point of the grid, fitted and scored on rows given by their indices."""

    def __init__(self, trainer: _Trainer, params: Any = None) -> None:
        self.trainer = trainer
        self.params = params

    def fit(self, rows: IntArray, y: None = None) -> Self:
        self.model_, self.rows_ = self.trainer.fit(self.params, rows), rows
        return self

    def score(self, rows: IntArray, y: None = None) -> float:
        """Return the sum over these domains, so that all domains have equal weight."""
        trainer, scorer = self.trainer, next(iter(self.trainer.method.scorers.values()))
        scores = []
        for indices in group_rows(pd.factorize(trainer.groups[rows])[0]):
            X = trainer.get_target_features(rows[indices], self.rows_)
            scores.append(scorer(self.model_, X, trainer.y[rows[indices]]))
        return np.nansum(scores)


def fit_with_groups(model: Any, X: Table, y: NDArray[Any], groups: NDArray[Any]) -> Any:
    """Fit a model, and pass `groups` to each of its estimators and splitters that takes them."""
    if has_fit_parameter(model, "groups"):
        return model.fit(X, y, groups=groups)
    with config_context(enable_metadata_routing=True):
        for part in list_components(model):
            accepts_groups = hasattr(part, "set_fit_request") and has_fit_parameter(part, "groups")
            if accepts_groups and part.get_metadata_routing().fit.requests.get("groups") is None:
                part.set_fit_request(groups=True)
        if _routes_groups(model):
            return model.fit(X, y, groups=groups)
    # A search over an estimator that has no routing, such as AdaBoost, can still split by group.
    with config_context(enable_metadata_routing=False):
        splits = hasattr(model, "cv") and get_routing_for_object(model.cv).consumes(
            "split", ["groups"]
        )
        return model.fit(X, y, groups=groups) if splits else model.fit(X, y)


def list_named_columns(model: Any) -> set[tuple[str, ...]]:
    """Return the `domain_column` of each of a model's estimators, splitters and scorers."""
    columns = (getattr(component, "domain_column", None) for component in list_components(model))
    return {tuple(list_domain_columns(column)) for column in columns if column}


def score_neg_log_loss(model: Any, X: Table, y: NDArray[Any]) -> float:
    """Score as scikit-learn does, even if the target and the sources differ in their classes."""
    true_class_proba = (model.predict_proba(X) * (y[:, None] == model.classes_)).sum(axis=1)
    return float(np.log(np.maximum(true_class_proba, np.finfo(float).eps)).mean())


def _routes_groups(model: Any) -> bool:
    with suppress(NotImplementedError):
        return bool(get_routing_for_object(model).consumes("fit", ["groups"]))
    return False
