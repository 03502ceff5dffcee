"""The fit of a `StackedModel`: the folds, the final experts, and the meta-learner."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.parallel import delayed

from skda._data.sources import Sources
from skda._data.targets import RegressionTarget, Target
from skda._drift import ColumnDriftDetector
from skda._drift.imputation import Imputer
from skda._experts import pooled
from skda._experts.pooled import is_boosted
from skda._experts.source_effects import SourceBoosting
from skda._stacking import cross_validation, known_domains
from skda._stacking.calibration_transfer import add_calibration_transfer
from skda._stacking.contamination import OutlierDetector
from skda._stacking.cross_validation import (
    EnsembleFitter,
    Fold,
    FoldOptions,
    OutOfFoldScores,
    run_fold,
)
from skda._stacking.diagnostics import ClassificationDiagnostics
from skda._stacking.ensemble import POOLED, ExpertEnsemble
from skda._stacking.marginalization import MarginalModel
from skda._stacking.meta_learner import MetaLearner
from skda._stacking.model import StackedModel
from skda._stacking.residual_correction import (
    FeatureScaling,
    compute_correction_evidence,
    fit_correction_prior,
    select_evidence_rows,
)
from skda._stacking.single_source import adapt_single_source
from skda._stacking.source_matching import SourceEmbeddings
from skda._stacking.validation import LabeledPredictions
from skda._utils.blocks import split_row_blocks
from skda._utils.serialization import PrePickledList
from skda._utils.threads import limit_threads
from skda._utils.typing import BoolArray, FloatArray, IntArray


@dataclass(frozen=True)
class TrainingOptions:
    """The sample sizes of the final fit."""

    max_summary_rows: int = 10_000
    min_source_rows: int = 5
    """Smaller sources are modelled as one, since their shifts cannot be told from their noise."""
    max_label_batches: int = 6
    """The whole batches per fold from which the prior of the residual correction is estimated."""


OPTIONS = TrainingOptions()


class EnsembleFitters(NamedTuple):
    """How to fit the experts on each training set."""

    fold: EnsembleFitter
    holdout: EnsembleFitter | None
    """For all sources without some of their rows. Without it, no source is treated as known."""
    final: EnsembleFitter
    can_skip_refit: bool = False
    """Whether the ensemble from `holdout` may serve as the final one of a large table."""


@limit_threads()
def fit_stacked_model(
    fitters: EnsembleFitters,
    detector: ColumnDriftDetector,
    sources: Sources,
    adaptation: str,
    run_jobs: Callable[[Sequence[Any]], list[Any]],
    rng: np.random.Generator,
    fold_options: FoldOptions = cross_validation.OPTIONS,
) -> StackedModel:
    """Fit the final experts in parallel with the folds and the holdout, and then their weights."""
    target, imputer, sources = sources.outcome, detector.imputer, sources.resample(rng)
    sources, copy_groups = cross_validation.drop_shared_rows(sources)
    merged = sources.merged(OPTIONS.min_source_rows)
    is_validated = adaptation != "full"
    fit_fold = partial(_fit_imputed, fitters.fold, imputer)
    has_known = is_validated and fitters.holdout is not None
    fit_sources = partial(_fit_sources, imputer, sources, merged, has_known)
    is_held_out = known_domains.split_rows(sources, copy_groups, rng)
    is_reserved = is_held_out & (has_known and pooled.is_large(sources))
    masks = (
        cross_validation.split_domains(sources, copy_groups, is_reserved) if is_validated else []
    )
    jobs: list[Any] = [partial(fit_sources, fitters.holdout, is_held_out)] * has_known
    if not (jobs and fitters.can_skip_refit and len(sources.y) > known_domains.OPTIONS.refit_rows):
        jobs.append(partial(fit_sources, fitters.final, np.zeros_like(is_held_out)))
    n_fits = len(jobs)
    fold_options = fold_options.limit_cells(len(sources.columns.variable))
    jobs += [partial(run_fold, fit_fold, imputer, sources, pair, fold_options) for pair in masks]
    results = run_jobs([delayed(job)(r) for job, r in zip(jobs, rng.spawn(len(jobs)), strict=True)])
    (ensemble, _), (_, holdout) = results[n_fits - 1], results[0]
    folds = [fold for result in results[n_fits:] for fold in result]
    sample, columns = sources.sample(OPTIONS.max_summary_rows, rng), ensemble.pooled.columns
    sample = _impute_sources(sample, imputer)
    scaling = FeatureScaling.fit(sample, columns, rng)
    priors = ensemble.diagnostics.shift_type_priors
    origin = 0.0 if isinstance(target, RegressionTarget) else np.log(sources.proportions)
    fit_meta_learner = partial(MetaLearner.fit, priors=priors, target=target, origin=origin)
    calls = [delayed(fit_meta_learner)(PrePickledList(folds))]
    for fold in folds:
        whole = [batch for batch in fold.batches if batch.shift_type == "whole"]
        packed = [
            sources.packed[b.rows[select_evidence_rows(b)]]
            for b in whole[: OPTIONS.max_label_batches]
        ]
        rows = PrePickledList(imputer.impute(sources.columns.unpack(part)) for part in packed)
        ordered = PrePickledList([fold, *(other for other in folds if other is not fold)])
        arguments = fit_meta_learner, target, rows, scaling, ensemble.adaptive[-1].posterior_names
        calls.append(delayed(evaluate_fold)(ordered, *arguments))
    meta_learner, *evaluations = run_jobs(calls)
    unsampled_fraction = max(1 - pooled.OPTIONS.max_rows / len(sources.y), 0)
    meta_learner = meta_learner.add_holdout(holdout, folds, target, unsampled_fraction)
    held_out = [
        replace(batch, domain=sources.domain[batch.rows], rows=sources.positions[batch.rows])
        for batches, _ in evaluations
        for batch in batches
    ]
    model = StackedModel(
        target=target,
        adaptation=adaptation,
        detector=detector,
        ensemble=ensemble,
        meta_learner=meta_learner,
        held_out=held_out,
        prior=np.average(target.make_targets(sample.y), axis=0, weights=sample.weight),
        merged_sources=merged,
        source_counts=sources.weighted_counts,
        source_embeddings=SourceEmbeddings.fit(sample.select_columns(columns), rng),
        feature_scaling=scaling,
        correction_prior=fit_correction_prior(
            [e for _, values in evaluations for e in values], target
        ),
    )
    if isinstance(ensemble.diagnostics, ClassificationDiagnostics):
        outliers = OutlierDetector.fit(
            ensemble.diagnostics.discriminant,
            model.prior,
            sample.X,
            sample.y,
            merged[sample.domain],
        )
        marginal = (
            MarginalModel.fit(sample, columns, rng) if has_known and is_boosted(sources) else None
        )
        model = replace(model, marginal_model=marginal)
        if not sources.columns.discrete.all():  # rows of categories repeat, and form clusters
            model = replace(model, outlier_detector=outliers)
    if folds or adaptation == "full":
        return model
    if isinstance(target, RegressionTarget):
        return add_calibration_transfer(model, holdout, sources, sample, rng)
    return adapt_single_source(model, holdout, sources, rng)


@limit_threads()
def evaluate_fold(
    folds: Sequence[Fold],
    fit_meta_learner: Callable[[Sequence[Fold]], MetaLearner],
    target: Target,
    label_rows: Sequence[FloatArray],
    scaling: FeatureScaling,
    posterior_names: Collection[str] = (),
) -> tuple[list[LabeledPredictions], list[FloatArray]]:
    """Predict the first fold's whole batches with the meta-learner of the other folds.

    Also return the evidence for each setting of the residual correction, on `label_rows`.
    """
    meta_learner = fit_meta_learner(folds[1:])
    batches = [batch for batch in folds[0].batches if batch.shift_type == "whole"]
    mixtures = [meta_learner.compute_mixture(b.gate_features, len(b.y)) for b in batches]
    results = [
        LabeledPredictions(
            mixture.predict(b.scores, target),
            b.y,
            pooled=meta_learner.select_component(POOLED).predict(b.scores, target),
            rows=b.rows,
            is_learnable=b.is_learnable,
            posterior=meta_learner.predict_posterior(
                mixture, b.gate_features, b.scores, posterior_names, target
            ),
        )
        for b, mixture in zip(batches, mixtures, strict=True)
    ]
    evidence = [
        compute_correction_evidence(X, batch, result.predictions, scaling, target)
        for X, batch, result in zip(label_rows, batches, results, strict=False)
        if len(X)
    ]
    return results, evidence


@limit_threads()
def _fit_sources(
    imputer: Imputer,
    sources: Sources,
    merged: IntArray,
    has_known: bool,
    fit_ensemble: EnsembleFitter,
    is_held_out: BoolArray,
    rng: np.random.Generator,
) -> tuple[ExpertEnsemble, list[OutOfFoldScores]]:
    """Fit on all the sources without the held-out rows, and return any scores on those."""
    training = sources.take(~is_held_out) if is_held_out.any() else sources
    training = replace(_impute_sources(training, imputer), domain=merged[training.domain])
    ensemble = fit_ensemble(training, rng)
    if has_known and merged.any() and is_boosted(sources):
        expert = SourceBoosting(ensemble.pooled).fit(
            training.thin(pooled.OPTIONS.max_rows, rng), rng
        )
        ensemble = replace(ensemble, adaptive=[expert, *ensemble.adaptive])
    if not len(rows := np.flatnonzero(is_held_out)):
        return ensemble, []
    return ensemble, known_domains.score_holdout(ensemble, imputer, sources, rows, merged)


def _fit_imputed(
    fit_ensemble: EnsembleFitter, imputer: Imputer, sources: Sources, rng: np.random.Generator
) -> ExpertEnsemble:
    sources = _impute_sources(sources, imputer)
    merged = sources.merged(OPTIONS.min_source_rows)[sources.domain]
    return fit_ensemble(replace(sources, domain=merged), rng)


def _impute_sources(sources: Sources, imputer: Imputer) -> Sources:
    if not np.isnan(sources.packed).any():
        return sources
    columns, packed = sources.columns, sources.packed.copy()
    for rows in split_row_blocks(len(packed), len(columns.variable)):
        packed[rows] = columns.repack(imputer.impute(columns.unpack(packed[rows])))
    return replace(sources, packed=packed)
