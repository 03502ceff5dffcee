"""Access to the estimators nested in Pipelines, searches and other wrappers."""

import copy
from collections.abc import Callable
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from skda._data.validation import DomainColumn
from skda._utils.typing import FloatArray, IntArray, Table
from skda.base._streaming import is_empty_table

SUPPORTED_WRAPPERS = (
    "a Pipeline, ColumnTransformer, search with refit=True, FrozenEstimator, "
    "CalibratedClassifierCV, FixedThresholdClassifier or TunedThresholdClassifierCV"
)


class Call(NamedTuple):
    """An estimator inside a model, and the rows and groups as they arrive there."""

    estimator: Any
    X: Table
    groups: ArrayLike | None


def adapt(
    model: Any,
    X: Table,
    groups: ArrayLike | None = None,
    *,
    y: ArrayLike | None = None,
    class_prior: Any = None,
) -> Any:
    """Return a copy of a fitted model that is adapted to the domain of `X`.

    Every nested estimator that has an `adapt` method is adapted, on its own input.

    Parameters
    ----------
    model : estimator
        A skda estimator, bare or inside any nesting of `Pipeline`, `ColumnTransformer`, a refitted
        search, `FrozenEstimator`, `CalibratedClassifierCV`, `FixedThresholdClassifier` and
        `TunedThresholdClassifierCV`. A Pipeline with a step that adapts may end in any model.
    X : array-like or DataFrame of shape (n_samples, n_features)
        Rows of one domain, as ``model.predict`` takes them.
    groups : array-like of shape (n_samples,) or one name, default=None
        The domain's name, which matters if it is one of the sources. Every step that adapts gets
        it. Other steps get it as in `predict`: with metadata routing on, if they request it.
    y : array-like of shape (n_samples,), default=None
        The labels that are known, with None or NaN for the other rows. In a Pipeline, they go to
        the last step that adapts.
    class_prior : array-like of shape (n_classes,) or dict, default=None
        The domain's class proportions, if they are known. They go where `y` does.

    Returns
    -------
    adapted : estimator
        A model of the same type that predicts rows independently. `model` is unchanged.
    """
    return _call_adaptive_estimators("adapt", model, X, groups, y=y, class_prior=class_prior)


def partial_adapt(
    model: Any, X: Table, groups: ArrayLike | None = None, *, y: ArrayLike | None = None
) -> Any:
    """Return an adapted copy of a fitted model that has also seen the rows `X` of a stream.

    It calls the `partial_adapt` method of every nested estimator that adapts, on its own input.

    Parameters
    ----------
    model : estimator
        A fitted model that `adapt` accepts, or the result of an earlier call.
    X : array-like or DataFrame of shape (n_samples, n_features)
        The next rows of one domain: none, one or many.
    groups : array-like of shape (n_samples,) or one name, default=None
        The domain's name, as in `adapt`.
    y : array-like of shape (n_samples,), default=None
        The labels that are known, as in `adapt`. If a label arrives late, pass its row again.

    Returns
    -------
    adapted : estimator
        A model of the same type that predicts rows independently. `model` is unchanged.
    """
    if is_empty_table(X) and _get_last_adaptive_estimators(model):
        return copy.copy(model)  # scikit-learn's transformers reject an empty table
    return _call_adaptive_estimators("partial_adapt", model, X, groups, y=y)


def _call_adaptive_estimators(
    method: str, model: Any, X: Table, groups: ArrayLike | None, **supervision: Any
) -> Any:
    """Return a copy of `model` with the result of `method` for each estimator that adapts."""
    if not (label_consumers := _get_last_adaptive_estimators(model)):
        check_is_fitted(model)
        raise TypeError(
            f"{type(model).__name__} cannot adapt. Pass a skda estimator, bare or in "
            f"{SUPPORTED_WRAPPERS}."
        )
    supervision = {name: value for name, value in supervision.items() if value is not None}

    def adapt_estimator(call: Call) -> Any:
        if not hasattr(call.estimator, method):
            raise TypeError(
                f"{type(call.estimator).__name__} has no {method}. Use adapt on the rows so far, "
                "or an estimator such as AugmentedDAGClassifier."
            )
        keywords = supervision if call.estimator in label_consumers else {}
        return getattr(call.estimator, method)(call.X, call.groups, **keywords)

    adapted = _map_estimators(model, X, groups, adapt_estimator)
    _check_classes(adapted)
    return adapted


def _check_classes(model: Any) -> None:
    """Raise if a calibration or a threshold wraps a classifier to which a label added a class."""
    is_fixed = CalibratedClassifierCV | FixedThresholdClassifier | TunedThresholdClassifierCV
    if isinstance(model, is_fixed) and any(
        getattr(final, "_new_classes_", None) for final in _get_final_estimators(model)
    ):
        raise ValueError(
            f"y has a class that no source has, which a fitted {type(model).__name__} cannot "
            "output. Adapt the classifier inside it, or add the rows to the sources and fit again."
        )
    for child in _unwrap_model(model)[0]:
        _check_classes(child)


def find_final_call(model: Any, X: Table, groups: ArrayLike | None = None) -> Call:
    """Return the skda estimator in which a fitted model ends, and its input for `X`."""
    final_estimators = _get_final_estimators(model)
    if len(final_estimators) > 1:
        raise TypeError(
            f"This {type(model).__name__} combines {len(final_estimators)} fitted estimators. "
            "Pass one of them. CalibratedClassifierCV has a single one with ensemble=False."
        )
    if not hasattr(final_estimators[0], "adapt"):
        check_is_fitted(final_estimators[0])
        raise TypeError(
            f"The model ends in {type(final_estimators[0]).__name__}. Pass a skda estimator, "
            f"bare or at the end of {SUPPORTED_WRAPPERS}."
        )
    calls = []

    def record_call(call: Call) -> Any:
        calls.append(call)
        return call.estimator

    _map_estimators(model, X, groups, record_call)
    return calls[-1]


def apply_output_wrappers(model: Any, proba: FloatArray) -> tuple[FloatArray, IntArray]:
    """Return the probabilities and class codes that a model outputs for its classifier's `proba`.

    Class weights, calibration and a threshold are not included in out-of-fold probabilities.
    """
    (classifier,) = _get_final_estimators(model)
    outer = _replace_final_estimator(model, _IdentityClassifier(classifier.classes_))
    proba = classifier._apply_class_weights(proba)
    return outer.predict_proba(proba), classifier.classes_.searchsorted(outer.predict(proba))


def find_domain_column(model: Any) -> DomainColumn:
    """Return the domain column of the first fitted estimator in a model that has one."""
    if children := _unwrap_model(model)[0]:
        return next(filter(None, map(find_domain_column, children)), None)
    return getattr(model, "_domain_column_", None)


class _IdentityClassifier(ClassifierMixin, BaseEstimator):
    """A classifier whose input rows are its class probabilities."""

    def __init__(self, classes: NDArray[Any]) -> None:
        self.classes = self.classes_ = classes

    def fit(self, X: FloatArray, y: ArrayLike) -> _IdentityClassifier:
        return self

    def predict_proba(self, X: FloatArray) -> FloatArray:
        return X

    def predict(self, X: FloatArray) -> NDArray[Any]:
        return self.classes_[np.argmax(X, axis=1)]


def _replace_final_estimator(model: Any, estimator: Any) -> Any:
    """Return a model's wrappers around another last estimator, without the steps before it."""
    children, rewrap = _unwrap_model(model)
    if not children:
        return estimator
    inner = _replace_final_estimator(children[-1], estimator)
    return inner if isinstance(model, Pipeline) else rewrap([inner])


def _map_estimators(
    model: Any, X: Table, groups: ArrayLike | None, visit: Callable[[Call], Any]
) -> Any:
    """Return a copy of `model`, with each estimator that adapts replaced by `visit` of it."""
    children, rewrap = _unwrap_model(model)
    if not children:
        if hasattr(model, "adapt"):
            return visit(Call(model, X, groups))
        if _contains_adaptive_estimator(model):
            raise TypeError(
                f"{type(model).__name__} contains an estimator that adapts, but is not a "
                f"supported wrapper. Use {SUPPORTED_WRAPPERS}."
            )
        return model
    if isinstance(model, Pipeline):
        return rewrap(_map_pipeline_steps(model, X, groups, visit))
    inputs = [X] * len(children)
    if isinstance(model, ColumnTransformer):  # X need not have the columns that are dropped
        inputs = [
            _safe_indexing(X, columns, axis=1) if _contains_adaptive_estimator(child) else None
            for _, child, columns in model.transformers_
        ]
    return rewrap(
        [
            _map_estimators(child, rows, groups, visit)
            for child, rows in zip(children, inputs, strict=True)
        ]
    )


def _map_pipeline_steps(
    pipeline: Pipeline, X: Table, groups: ArrayLike | None, visit: Callable[[Call], Any]
) -> list[Any]:
    """Map each step in order, on the output of the already mapped steps before it."""
    routed = {}
    if groups is not None and get_config()["enable_metadata_routing"]:
        router = pipeline.get_metadata_routing()
        routed = router.route_params(caller="predict", params={"groups": groups})
    *head, (_, last) = pipeline.steps
    steps = []
    for name, step in head:
        steps.append(_map_estimators(step, X, groups, visit))
        if step not in (None, "passthrough"):
            X = steps[-1].transform(X, **(routed[name].transform if routed else {}))
    return [*steps, _map_estimators(last, X, groups, visit)]


def _unwrap_model(model: Any) -> tuple[list[Any], Callable[[list[Any]], Any]]:
    """Return the fitted estimators of a wrapper, and a function that copies it with others."""
    if isinstance(model, FrozenEstimator):  # first, since it forwards its estimator's attributes
        return [model.estimator], lambda children: FrozenEstimator(*children)
    if isinstance(model, Pipeline | ColumnTransformer):
        name = "steps" if isinstance(model, Pipeline) else "transformers_"
        return _unwrap_entries(
            model, name, lambda entry: entry[1], lambda entry, child: (entry[0], child, *entry[2:])
        )
    if isinstance(model, CalibratedClassifierCV):
        return _unwrap_entries(
            model,
            "calibrated_classifiers_",
            lambda pair: pair.estimator,
            lambda pair, child: _replace_attribute(pair, "estimator", child),
        )
    if isinstance(model, FixedThresholdClassifier | TunedThresholdClassifierCV):
        # A fixed threshold around a fitted estimator needs no fit of its own.
        name = "estimator_" if hasattr(model, "estimator_") else "estimator"
    elif hasattr(model, "best_estimator_"):
        name = "best_estimator_"
    else:
        return [], lambda _: model
    return [getattr(model, name)], lambda children: _replace_attribute(model, name, *children)


def _unwrap_entries(
    model: Any, name: str, get_child: Callable[[Any], Any], set_child: Callable[[Any, Any], Any]
) -> tuple[list[Any], Callable[[list[Any]], Any]]:
    """Return `_unwrap_model` of a wrapper whose attribute `name` lists one entry per estimator."""
    entries = getattr(model, name, [])
    return [*map(get_child, entries)], lambda children: _replace_attribute(
        model, name, [*map(set_child, entries, children, strict=True)]
    )


def _replace_attribute(original: Any, name: str, value: Any) -> Any:
    copied = copy.copy(original)
    setattr(copied, name, value)
    return copied


def _get_final_estimators(model: Any) -> list[Any]:
    """Return the estimators that produce a model's output: several for an ensemble."""
    children = _unwrap_model(model)[0]
    children = children[-1:] if isinstance(model, Pipeline) else children
    return [final for child in children for final in _get_final_estimators(child)] or [model]


def _get_last_adaptive_estimators(model: Any) -> list[Any]:
    """Return the estimators that adapt, and that no other one follows in a Pipeline."""
    if not (children := _unwrap_model(model)[0]):
        return [model] if hasattr(model, "adapt") else []
    per_child = [*filter(None, map(_get_last_adaptive_estimators, children))]
    return [*chain(*(per_child[-1:] if isinstance(model, Pipeline) else per_child))]


def _contains_adaptive_estimator(model: Any) -> bool:
    """Return whether any nested estimator adapts, including in an unsupported wrapper."""
    nested = model.get_params(deep=True).values() if isinstance(model, BaseEstimator) else ()
    return any(map(_get_last_adaptive_estimators, [model, *nested]))
