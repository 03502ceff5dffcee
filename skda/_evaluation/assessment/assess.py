"""Assessing a fitted model on the rows of one new domain."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skda._data.batch import Batch
from skda._data.targets import ClassificationTarget, RegressionTarget
from skda._data.validation import split_domains
from skda._evaluation.assessment.class_prior import ClassPriorEstimator
from skda._evaluation.assessment.classification import ClassificationStatistics
from skda._evaluation.assessment.diagnostics import BatchDiagnostics, diagnose_batch
from skda._evaluation.assessment.intervals import compute_errors, compute_interval
from skda._evaluation.assessment.options import OPTIONS
from skda._evaluation.assessment.regression import RegressionStatistics
from skda._evaluation.assessment.result import Assessment
from skda._evaluation.assessment.verdict import (
    compute_excess_distance,
    compute_verdict,
    list_batch_problems,
    list_column_problems,
)
from skda._stacking.model import StackedModel
from skda._stacking.validation import LabeledPredictions
from skda._utils.typing import IntArray, Table
from skda.base._stacking import BaseStackingEstimator
from skda.base._wrappers import apply_output_wrappers, find_final_call


def assess(
    model: Any, X: Table, groups: ArrayLike | None = None, *, y: ArrayLike | None = None
) -> Assessment:
    """Estimate how well a model does on one new domain, without needing its labels.

    Parameters
    ----------
    model : estimator
        A fitted `AugmentedDAGClassifier`, `ManifoldReconstructionClassifier` or
        `AugmentedDAGRegressor`, or an adapted copy: bare, or at the end of any wrapper that `adapt`
        takes. The scores are those of the whole model, with its class weights and threshold.
    X : array-like or DataFrame of shape (n_samples, n_features)
        Rows of one domain, as ``model.predict`` takes them.
    groups : array-like of shape (n_samples,) or one name, default=None
        The domain's name, unless `X` has the domain column. It heads the report, and a source's
        name makes the model treat the rows as that source's.
    y : array-like of shape (n_samples,), default=None
        The labels that are known, with None or NaN for the other rows. The assessment is then of
        ``adapt(model, X, y=y)``, and the labels narrow its intervals.

    Returns
    -------
    assessment : Assessment
        Print it, show it in a notebook, or save it as a page.

    Examples
    --------
    >>> from skda import AugmentedDAGClassifier, assess
    >>> from skda.datasets import make_figure1
    >>> data = make_figure1(n_domains=4, n_samples=100, random_state=0)
    >>> old = data.groups < 3
    >>> clf = AugmentedDAGClassifier(random_state=0).fit(data.X[old], data.y[old], data.groups[old])
    >>> assess(clf, data.X[~old]).scores.columns.tolist()
    ['estimate', 'low', 'high']
    """
    fitted, X, groups = find_final_call(model, X, groups)
    if not isinstance(fitted, BaseStackingEstimator):
        raise TypeError(
            f"{type(fitted).__name__} holds out no sources, so it cannot be assessed. Use a main "
            "estimator, such as AugmentedDAGClassifier, or score it with skda.validate_model."
        )
    batch = fitted._read_domain(X, groups, None, None)
    adapted: Any = fitted
    if y is not None:
        is_stream = hasattr(fitted, "n_samples_seen_")
        adapted = (adapted.partial_adapt if is_stream else adapted.adapt)(X, groups, y=y)
    elif not hasattr(fitted, "_inferred_"):
        # Unlike an adapted copy, predict may use that the batch is of one class.
        adapted = copy.copy(fitted)
        [(adapted._inferred_, _)] = fitted._model_.predict_batches([fitted._sample_batch(batch)])
    state, target = adapted._inferred_, adapted._outcome_
    width = max(len(batch.columns.variable), 10 * target.n_strata)
    sample = batch.sample(max(OPTIONS.max_sample_cells // width, OPTIONS.min_sample_rows))
    predictions = adapted._predict_chunks(sample, state)
    held_out, labeled = adapted._get_held_out_predictions(), adapted._get_labeled_predictions()

    diagnostics = BatchDiagnostics()
    statistics: ClassificationStatistics | RegressionStatistics
    if isinstance(target, RegressionTarget):
        batches = held_out or ([labeled] if labeled else [])
        statistics = RegressionStatistics.from_batches(target, batches)
    else:
        threshold = adapted._compute_set_threshold(OPTIONS.level) if held_out or labeled else None
        if len(adapted.classes_) > target.n_strata:
            codes = adapted.classes_.searchsorted(target.labels)
            model, target = adapted, ClassificationTarget(adapted.classes_)
            predictions = adapted._extend_proba(sample, predictions)
            held_out = [_add_classes(b, codes, target.n_strata) for b in held_out]
            labeled = labeled and _add_classes(labeled, codes, target.n_strata)
        elif isinstance(adapted._model_, StackedModel):
            diagnostics = diagnose_batch(adapted._model_, sample, state, predictions)
        source_priors = np.array([target.make_targets(b.y).mean(axis=0) for b in held_out])
        statistics = ClassificationStatistics(
            target,
            partial(apply_output_wrappers, model),
            source_priors,
            ClassPriorEstimator.fit(held_out, source_priors) if len(held_out) > 1 else None,
            threshold,
            diagnostics,
            is_prior_known=getattr(state, "prior_factors", None) is not None,
        )
    columns, excess_distance = _compare_columns(adapted, sample)
    problems = list_column_problems(columns, len(predictions)) + list_batch_problems(diagnostics)
    problems += _list_model_problems(adapted)
    # A single source's held-out predictions come from its own rows, and test no new domain.
    is_tested = bool(held_out) and len(adapted.domains_) > 1
    verdict = compute_verdict(problems, excess_distance, is_tested)
    extra_spreads = verdict.extra_spreads
    if isinstance(target, RegressionTarget):
        extra_spreads = min(extra_spreads, OPTIONS.max_regression_extra_spreads)

    is_representative, labeled_errors = True, {}
    if labeled is not None:
        is_complete = len(labeled.y) >= len(predictions)
        is_representative = is_complete or labeled.representative_probability > 0.5
        pair = statistics.compare_labeled(predictions, labeled, is_representative)
        labeled_errors = compute_errors(*pair)
    source_errors = [compute_errors(*statistics.compare_held_out(b)) for b in held_out]
    intervals = {
        name: compute_interval(
            statistic,
            [errors[name] for errors in source_errors if name in errors],
            labeled_errors.get(name),
            extra_spreads,
        )
        for name, statistic in statistics.compute_expected(predictions).items()
    }
    names = pd.Index(list(intervals), tupleize_cols=False)
    table = pd.DataFrame(intervals.values(), names, ["estimate", "low", "high"])
    domains = split_domains(X, groups, fitted._domain_column_)[1]
    return Assessment(
        **statistics.build_tables(table),
        columns=columns,
        within_sources=not verdict.extra_spreads,
        verdict=verdict.text,
        domain=None if domains is None else domains[:1].tolist()[0],
        n_rows=len(batch.packed),
        n_labels=0 if labeled is None else len(labeled.y),
        labels_are_fair=bool(is_representative),
        n_sources=is_tested * len(adapted.validation_),
        outlier_fraction=diagnostics.outlier_fraction,
        last_drift=getattr(adapted, "last_drift_", None),
        estimator=type(fitted).__name__,
    )


def _compare_columns(adapted: Any, batch: Batch) -> tuple[pd.DataFrame, float]:
    """Return a row for each feature, and `compute_excess_distance`. Images have no rows."""
    fields = ["shift", "sources_shift", "missing", "sources_missing", "action"]
    if (shifts := adapted._shifts_) is None:
        return pd.DataFrame(columns=fields), 0.0
    detector, actions = adapted._model_.detector, adapted._inferred_.correction.actions
    shift, distance = shifts.compute_shifts(batch.X)
    names = pd.Index(batch.columns.names, name="feature")
    values = (
        shift,
        shifts.greatest,
        detector.encoder.find_unknown(batch.packed)[:, detector.leading].mean(axis=0),
        np.maximum(detector.unknown_fraction, detector.encoder.missing_fraction),
        [actions.get(name, "") for name in names],
    )
    table = pd.DataFrame(dict(zip(fields, values, strict=True)), names)
    return table, compute_excess_distance(distance, shifts.distances)


def _list_model_problems(adapted: Any) -> list[str]:
    """Describe the parts of an adapted copy that no held-out source has tested."""
    problems = []
    if getattr(adapted, "is_tracking_", False):
        problems.append("the stream has drifted, and the drift tracker makes the predictions")
    if len(getattr(adapted, "classes_", ())) > adapted._outcome_.n_strata:
        problems.append("it has a class that no source has")
    return problems


def _add_classes(
    batch: LabeledPredictions, codes: IntArray, class_count: int
) -> LabeledPredictions:
    """Move the classes to the columns `codes` of `class_count`. The labels lack the others."""
    proba = np.zeros((len(batch.y), class_count))
    proba[:, codes] = batch.predictions
    return replace(
        batch,
        predictions=proba,
        pooled=None,
        posterior=None,
        y=codes[batch.y],
        representative_probability=0.0,
    )
