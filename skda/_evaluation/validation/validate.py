"""From a model's predictions to the tables of a `Validation`."""

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from skda._data.frames import convert_to_pandas
from skda._data.targets import check_labels
from skda._data.validation import check_domains, has_column, list_domain_columns
from skda._evaluation.validation import metrics
from skda._evaluation.validation.estimates import Estimate, RandomEffects, fit_random_effects
from skda._evaluation.validation.result import Validation
from skda._numerics.sampling import group_rows
from skda._utils.typing import FloatArray, IntArray, Table
from skda.base._estimator import BaseDomainEstimator
from skda.base._wrappers import find_domain_column

type Scorer = Callable[[Any], dict[str, Estimate]]
"""Takes row indices or a slice, and returns those rows' scores."""


def validate_model(
    model: Any,
    X: Table,
    y: ArrayLike,
    groups: ArrayLike | str | None = None,
    *,
    by: Any = None,
    threshold: float | None = None,
) -> Validation:
    """Score a fitted model against labels that it never receives.

    Parameters
    ----------
    model : estimator
        Any fitted scikit-learn classifier or regressor. One that adapts does so to each domain of
        `X` separately, without `y`. An adapted copy stays as it is.
    X : array-like or DataFrame of shape (n_samples, n_features)
        Rows on which `model` was not trained, as ``model.predict`` takes them.
    y : array-like of shape (n_samples,)
        The true labels, in the order of the rows. With 2 classes, ``classes_[1]`` is the event.
    groups : array-like of shape (n_samples,) or str, default=None
        The domain of each row, a column of `X`, or one name for all rows. By default it is the
        model's domain column, if `X` has it.
    by : str, list of str, array-like or DataFrame, default=None
        The variables that define subgroups, or their names in `X`. Each is tabulated separately.
        A numeric one with more than 10 values is cut at its quartiles.
    threshold : float, default=None
        With 2 classes, the probability from which a row is classified as an event. By default the
        decisions are those of ``model.predict``.

    Returns
    -------
    validation : Validation
        Print it, show it in a notebook, or save it as a page.

    Examples
    --------
    >>> from skda import AugmentedDAGClassifier
    >>> from skda.datasets import make_figure1
    >>> data = make_figure1(n_domains=6, n_samples=100, random_state=0)
    >>> old = data.groups < 3
    >>> clf = AugmentedDAGClassifier(random_state=0).fit(data.X[old], data.y[old], data.groups[old])
    >>> validation = validate_model(clf, data.X[~old], data.y[~old], data.groups[~old])
    >>> validation.by_domain["n_rows"].to_dict()
    {3: 100, 4: 100, 5: 100}
    """
    table = convert_to_pandas(X)
    row_count = table.shape[0] if hasattr(table, "shape") else len(table)
    domain_column = find_domain_column(model)
    named = [groups] if isinstance(groups, str) and has_column(table, groups) else []
    if named or (groups is None and has_column(table, domain_column)):
        groups = table[named or list_domain_columns(domain_column)]
    if isinstance(by, str) or (isinstance(by, list) and len(by) != row_count):
        names = [by] if isinstance(by, str) else by
        if absent := [name for name in names if not has_column(table, str(name))]:
            raise ValueError(
                f"by names {absent[0]!r}, which is not a column of X. Pass column names, or one "
                f"value for each of the {row_count} rows."
            )
        by, named = table[names], named + names
    # A column that only defines the domains or subgroups is no input of the model.
    inputs = [*getattr(model, "feature_names_in_", named), *list_domain_columns(domain_column)]
    if unused := [name for name in named if name not in inputs]:
        X = table.drop(columns=unused)

    y = _read_labels(y, row_count)
    domains = None if groups is None else check_domains(groups, row_count)
    outputs: dict[str, Any] = {}
    if not is_classifier(model):
        outputs["predictions"] = _call_by_domain(model, "predict", X, domains)
    else:
        outputs["classes"] = model.classes_
        if hasattr(model, "predict_proba"):
            outputs["proba"] = _call_by_domain(model, "predict_proba", X, domains)
        elif hasattr(model, "decision_function"):
            outputs["decision_values"] = _call_by_domain(model, "decision_function", X, domains)
        if not isinstance(model, BaseDomainEstimator):
            outputs["predictions"] = _call_by_domain(model, "predict", X, domains)
    return validate_predictions(
        y,
        **outputs,
        groups=domains,
        by=by,
        threshold=threshold,
        index=table.index if isinstance(table, pd.DataFrame | pd.Series) else None,
        name=type(model).__name__,
    )


def validate_predictions(
    y: ArrayLike,
    *,
    predictions: ArrayLike | None = None,
    proba: ArrayLike | None = None,
    decision_values: ArrayLike | None = None,
    classes: Any = None,
    groups: ArrayLike | None = None,
    by: Any = None,
    threshold: float | None = None,
    index: Any = None,
    name: str = "the model",
) -> Validation:
    """Return what `validate_model` does, from predictions that were already made.

    A regressor has `predictions` only. A classifier has `classes`, and `predictions` (labels) or
    `proba` (n_rows, n_classes) or both; `predictions` default to the most probable class.
    `by` holds values, not column names. `index` labels the rows, and `name` the model.
    """
    labels = _read_labels(y, len(np.asarray(predictions if proba is None else proba)))
    rows, counts = pd.DataFrame({"y": labels}), {"n_rows": np.ones(len(labels), dtype=int)}
    if threshold is not None and (proba is None or np.shape(classes) != (2,)):
        raise ValueError("threshold applies to the probabilities of 2 classes only. Omit it.")
    if classes is None:
        values = (
            _read_numbers(labels, "y"),
            _read_numbers(np.asarray(predictions).ravel(), "predictions"),
        )
        rows["prediction"] = values[1]
        fields: dict[str, Any] = {"calibration": metrics.compute_calibration(*values)}

        score: Scorer = partial(_score_regression, *values)
    else:
        classes = np.asarray(classes)
        codes = _encode_labels(labels, classes)
        matrix = _read_class_scores(proba, decision_values, len(classes))
        decisions = _compute_decisions(predictions, matrix, classes, threshold)
        rows["prediction"] = classes[decisions]
        if proba is not None:
            rows = rows.join(pd.DataFrame(matrix, columns=[f"proba_{label}" for label in classes]))
        score, fields = _tabulate_classes(codes, decisions, matrix, proba is not None, classes)
        if len(classes) == 2:
            counts["n_events"] = codes

    if groups is not None:
        rows.insert(0, "domain", check_domains(groups, len(rows)))
        fields["by_domain"], estimates = _tabulate_subsets(rows["domain"], score, counts)
        fields["random_effects"] = _combine_domains(estimates)
    if by is not None:
        tables = {
            variable: _tabulate_subsets(values_of_rows, score, counts)[0]
            for variable, values_of_rows in _read_subgroups(by, len(rows)).items()
        }
        fields["by_subgroup"] = pd.concat(tables, names=["variable", "value"])
    scores = {metric: estimate[:3] for metric, estimate in score(slice(None)).items()}
    return Validation(
        scores=pd.DataFrame(scores, index=["estimate", "low", "high"]).T,
        predictions=rows if index is None else rows.set_axis(index),
        classes=classes,
        threshold=threshold,
        estimator=name,
        **fields,
    )


def _call_by_domain(model: Any, method: str, X: Table, domains: Any) -> Any:
    """Call a prediction method so that no domain's rows influence the adaptation to another."""
    predict = getattr(model, method)
    if isinstance(model, BaseDomainEstimator):
        return predict(X, groups=domains)
    if domains is None:
        return np.asarray(predict(X))
    subsets = list(group_rows(pd.factorize(domains)[0]))
    X = X.tocsr() if hasattr(X, "tocsr") else X
    takes_groups = isinstance(model, Pipeline) and isinstance(model[-1], BaseDomainEstimator)
    outputs = np.concatenate(
        [
            predict(_safe_indexing(X, rows), **({"groups": domains[rows]} if takes_groups else {}))
            for rows in subsets
        ]
    )
    return outputs[np.argsort(np.concatenate(subsets))]


def _read_labels(y: ArrayLike, row_count: int) -> Any:
    y = convert_to_pandas(y)
    if missing_count := pd.isna(np.asarray(y, dtype=object)).sum():
        raise ValueError(f"y is missing in {missing_count} rows. Drop those rows from X and y.")
    return check_labels(y, row_count)


def _read_numbers(values: Any, name: str) -> FloatArray:
    numbers = pd.to_numeric(values, errors="coerce").astype(float)
    if invalid_count := np.sum(~np.isfinite(numbers)):
        raise ValueError(f"{name} must be finite numbers; {invalid_count} values are not.")
    return numbers


def _encode_labels(labels: Any, classes: Any) -> IntArray:
    """Look labels up by equality, so that 1, 1.0 and True are one class."""
    codes, values = pd.factorize(np.asarray(labels))
    code_by_class = {label: code for code, label in enumerate(classes.tolist())}
    if unknown := [value for value in values.tolist() if value not in code_by_class]:
        raise ValueError(
            f"y has the label {unknown[0]!r}, but the model's classes are {classes.tolist()}. "
            "Convert y to those labels, or drop the rows."
        )
    return np.array([code_by_class[value] for value in values.tolist()])[codes]


def _read_class_scores(proba: Any, decision_values: Any, class_count: int) -> FloatArray | None:
    """Return a column of scores per class, or None if the model has none."""
    if proba is not None:
        return _read_numbers(np.ravel(proba), "proba").reshape(np.shape(proba))
    if decision_values is None:
        return None
    values = np.asarray(decision_values, dtype=float)
    values = np.c_[-values, values] if values.ndim == 1 else values
    return values if values.shape[1] == class_count else None


def _compute_decisions(predictions: Any, matrix: Any, classes: Any, threshold: Any) -> IntArray:
    if threshold is None:
        return (
            matrix.argmax(axis=1) if predictions is None else _encode_labels(predictions, classes)
        )
    if not (isinstance(threshold, Real) and 0 < float(threshold) < 1):
        raise ValueError(f"threshold must be a probability between 0 and 1; got {threshold!r}.")
    return (matrix[:, 1] >= threshold).astype(int)


def _score_regression(y: FloatArray, predicted: FloatArray, rows: Any) -> dict[str, Estimate]:
    return metrics.score_regression(y[rows], predicted[rows])


def _tabulate_classes(
    y: IntArray, decisions: IntArray, matrix: Any, is_probability: bool, classes: Any
) -> tuple[Scorer, dict[str, Any]]:
    """Return a classifier's scorer, and the fields of `Validation` that depend on its classes."""

    def score_class(rows: Any, code: int = 1) -> dict[str, Estimate]:
        column = None if matrix is None else matrix[rows, code]
        return metrics.score_binary(
            y[rows] == code, decisions[rows] == code, column, is_probability
        )

    def score_classes(rows: Any) -> dict[str, Estimate]:
        scores = None if matrix is None else matrix[rows]
        return metrics.score_multiclass(y[rows], decisions[rows], scores, is_probability)

    fields = {}
    if len(classes) == 2:
        if is_probability:
            fields["calibration"] = metrics.compute_calibration(y == 1, matrix[:, 1])
            fields["decision_curve"] = metrics.compute_decision_curve(y == 1, matrix[:, 1])
        return score_class, fields
    records = [
        {"n_events": np.sum(y == code)} | _flatten_estimates(score_class(slice(None), code))
        for code in range(len(classes))
    ]
    fields["by_class"] = pd.DataFrame(records, pd.Index(classes, name="class"))
    if is_probability:
        curves = {
            label: metrics.compute_calibration(y == code, matrix[:, code])
            for code, label in enumerate(classes)
        }
        fields["calibration"] = pd.concat(curves, names=["class", "bin"])
    return score_classes, fields


def _read_subgroups(by: Any, row_count: int) -> dict[Any, pd.Series]:
    """Return each variable's values, with many numbers cut at their quartiles."""
    by = convert_to_pandas(by)
    table = pd.DataFrame(by if isinstance(by, pd.DataFrame | pd.Series | dict) else {"by": by})
    if len(table) != row_count:
        raise ValueError(f"by has {len(table)} rows, but X has {row_count}. Give one per row.")
    return {
        variable: _cut_quartiles(values)
        if values.dtype.kind in "fiu" and values.nunique() > 10
        else values
        for variable, values in table.items()
    }


def _cut_quartiles(values: pd.Series) -> pd.Series:
    """Label each number with the range of its quartile. Equal numbers share a quartile."""
    edges = values.quantile([0.25, 0.5, 0.75]).unique()
    codes = pd.cut(values, [-np.inf, *edges, np.inf], labels=False)
    ranges = values.groupby(codes.to_numpy()).agg(["min", "max"])
    names = {
        code: f"{low:.12g} to {high:.12g}" for code, low, high in ranges.map(_round).itertuples()
    }
    return codes.map(names).astype(pd.CategoricalDtype(list(dict.fromkeys(names.values()))))


def _round(value: float) -> float:
    return float(f"{value:.6g}")


def _tabulate_subsets(
    keys: pd.Series, score: Scorer, counts: dict[str, IntArray]
) -> tuple[pd.DataFrame, list[dict[str, Estimate]]]:
    """Score the rows of each value of `keys`. Missing values form a last subset, "missing"."""
    codes, values = pd.factorize(keys, sort=True)
    names = [*values, *["missing"] * bool(codes.min() < 0)]
    subsets = list(group_rows(np.where(codes < 0, len(values), codes)))
    estimates = [score(rows) for rows in subsets]
    records = [
        {name: column[rows].sum() for name, column in counts.items()} | _flatten_estimates(scores)
        for rows, scores in zip(subsets, estimates, strict=True)
    ]
    return pd.DataFrame(records, pd.Index(names, name=keys.name, tupleize_cols=False)), estimates


def _flatten_estimates(estimates: dict[str, Estimate]) -> dict[str, Any]:
    return {
        metric + suffix: value
        for metric, estimate in estimates.items()
        for suffix, value in zip(["", "_low", "_high"], estimate[:3], strict=True)
    }


def _combine_domains(estimates: list[dict[str, Estimate]]) -> pd.DataFrame | None:
    fits = {name: fit_random_effects([row[name] for row in estimates]) for name in estimates[0]}
    rows = {name: fit for name, fit in fits.items() if fit is not None}
    return pd.DataFrame(rows.values(), list(rows), RandomEffects._fields) if rows else None
