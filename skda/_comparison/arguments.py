"""Checking the arguments of `compare`, and giving each method and scorer a name."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.metrics import check_scoring
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline

from skda._comparison.run import Scorer, list_named_columns, score_neg_log_loss
from skda._comparison.scores import DETAILS, KEYS
from skda._comparison.skada_model import is_skada_model, is_skada_regressor
from skda._data.targets import ClassificationTarget, RegressionTarget, check_labels
from skda._data.validation import (
    DomainColumn,
    check_domains,
    infer_domain_column,
    require_column,
    split_domains,
)
from skda._utils.typing import Table


def name_methods(estimators: Any) -> dict[str, Any]:
    """Return a clone of each estimator, under its key or else the name of its class."""
    if isinstance(estimators, dict):
        methods = {str(name): clone(model) for name, model in estimators.items()}
    else:
        methods = {}
        for model in estimators if isinstance(estimators, list | tuple) else [estimators]:
            name = stem = _get_class_name(model)
            count = 1
            while name in methods:
                name = f"{stem} {(count := count + 1)}"
            methods[name] = clone(model)
    if not methods:
        raise ValueError("estimators is empty. Pass at least one classifier or regressor.")
    return methods


def are_regressors(methods: dict[str, Any]) -> bool:
    """Return whether the methods are regressors. Raise if only some are."""
    tagged = {name: model for name, model in methods.items() if hasattr(model, "__sklearn_tags__")}
    regressors = [
        name
        for name, model in tagged.items()
        if (is_skada_regressor if is_skada_model(model) else is_regressor)(model)
    ]
    if regressors and any(map(is_classifier, tagged.values())):
        raise ValueError(
            f"{regressors} are regressors, and others are not. Compare one task at a time."
        )
    return bool(regressors)


def _get_class_name(model: Any) -> str:
    if not isinstance(model, Pipeline):
        return type(model).__name__
    if is_skada_model(model):  # its steps are selectors, and the final one seldom names the method
        steps = (getattr(step, "base_estimator", step) for _, step in model.steps)
        return " + ".join(map(_get_class_name, steps))
    return _get_class_name(model[-1])


def name_scorers(scoring: Any) -> dict[str, Scorer]:
    """Return each scorer under its key or its name. A single function is called "score"."""
    if not isinstance(scoring, dict):
        listed = scoring if isinstance(scoring, list | tuple) else [scoring]
        scoring = {scorer if isinstance(scorer, str) else "score": scorer for scorer in listed}
        if len(scoring) < len(listed):
            raise ValueError("Two scorers have the same name. Name them in a dict.")
    if not scoring or scoring.keys() & {*KEYS, *DETAILS, "outputs"}:
        raise ValueError(
            f"Give at least one scorer, and name none of them {[*KEYS, *DETAILS, 'outputs']}."
        )
    return {
        name: score_neg_log_loss if scorer == "neg_log_loss" else check_scoring(scoring=scorer)
        for name, scorer in scoring.items()
    }


def find_domain_column(methods: dict[str, Any], X: Table, groups: ArrayLike | None) -> DomainColumn:
    """Return the domain column, which no method may use as a feature."""
    named = set().union(*map(list_named_columns, methods.values()))
    if len(named) > 1:
        raise ValueError(f"The estimators name the domain columns {sorted(named)}. Choose one.")
    return named.pop() if named else infer_domain_column(X, groups)


def check_data(
    X: Table, y: ArrayLike, groups: ArrayLike | None, column: DomainColumn, regress: bool
) -> tuple[Table, NDArray[Any], NDArray[Any]]:
    """Check the labels and the domains. The features are for each estimator to check."""
    require_column(X, column)
    if sparse.issparse(X):
        X = X.tocsr()
    elif not hasattr(X, "iloc"):
        table = np.asarray(X)
        X = np.asarray(X, dtype=object) if table.dtype.kind in "US" else table
    if column is not None:
        groups = split_domains(X, groups, column)[1]
    if groups is None or isinstance(groups, str):
        raise ValueError("compare needs the domain of each row. Pass groups or domain_column.")
    (RegressionTarget if regress else ClassificationTarget).read(y, X.shape[0])
    labels = check_labels(y, X.shape[0])
    return X, labels.astype(float) if regress else labels, check_domains(groups, X.shape[0])


def check_counts(n_domains: int, n_sources: int | None, grids: Mapping[str, Any]) -> None:
    """Raise if there are too few domains to hold one out, draw the sources, or tune."""
    if n_domains < 2:
        raise ValueError("There is one domain only. Holding one out takes two or more.")
    if n_sources is not None and n_sources >= n_domains:
        raise ValueError(
            f"{n_domains} domains leave {n_domains - 1} sources, not {n_sources}. Ask for fewer."
        )
    for grid in grids.values():
        if len(ParameterGrid(grid)) and (n_sources or n_domains - 1) < 2:
            raise ValueError("Tuning holds out a source, so it needs two. Drop param_grids.")
