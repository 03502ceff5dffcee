"""The experts that accompany every method's own, for each type of label."""

from collections.abc import Callable, Collection
from functools import partial

import numpy as np

from skda._data.sources import Sources
from skda._data.targets import RegressionTarget
from skda._drift.imputation import Imputer
from skda._experts.base import Expert
from skda._experts.label_shift import HistogramExpert, LabelShiftExpert, SingleClassExpert
from skda._experts.levels import CentredRegressors, LevelDecomposition
from skda._experts.self_training import (
    AlignedForestExpert,
    SelfTrainingExpert,
    has_homogeneous_columns,
    has_large_shifts,
)
from skda._numerics.histograms import find_class_order
from skda._numerics.ordering import MIN_ORDINAL_POINTS
from skda._stacking.diagnostics import OPTIONS, ClassificationDiagnostics, RegressionDiagnostics
from skda._stacking.ensemble import ExpertEnsemble

LARGE_SHIFT_ODDS = 5.0
"""The factor on the prior odds of a representative batch, where the sources' shifts are large."""

type EnsembleFactory = Callable[[Expert, Expert, Sources, np.random.Generator], ExpertEnsemble]
"""Takes the fitted pooled expert and the method's, and fits the rest of their ensemble."""


def make_ensemble_factory(
    sources: Sources, imputer: Imputer, adaptation: str, rng: np.random.Generator
) -> EnsembleFactory:
    """Choose the experts once for all the sources, so that every fold has the same ones."""
    is_alone = adaptation == "full"
    if isinstance(sources.outcome, RegressionTarget):
        return partial(fit_regression_ensemble, is_alone=is_alone)
    names = set() if is_alone else {"label_shift"}
    if not is_alone:
        sample = sources.thin(OPTIONS.max_class_rows, rng)
        if sources.n_classes >= MIN_ORDINAL_POINTS:
            imputed = sample.with_values(imputer.impute(sample.X))
            if find_class_order(imputed.X, imputed.y, imputed.relevance)[2]:
                names.add("histograms")
        if adaptation == "auto":
            names |= choose_normalized_experts(sample)
    return partial(fit_classification_ensemble, names=frozenset(names))


def choose_normalized_experts(sources: Sources) -> set[str]:
    """Return the experts on normalised domains that are worth their cost.

    Among several sources of a heterogeneous table they add nothing, unless the shifts are large.
    """
    if has_homogeneous_columns(sources):
        return {"homogeneous_self_training"}
    if sources.n_domains == 1:
        return {"self_training", "aligned_forest"}
    return {"aligned_forest"} if has_large_shifts(sources) else set()


def fit_classification_ensemble(
    pooled: Expert,
    method: Expert,
    sources: Sources,
    rng: np.random.Generator,
    names: Collection[str],
) -> ExpertEnsemble:
    diagnostics, columns = ClassificationDiagnostics().fit(sources, pooled, rng), pooled.columns
    if "aligned_forest" in names:
        # The gate reads the pooled scores, in which a large shift resembles a selected batch.
        priors = dict(diagnostics.shift_type_priors)
        priors["whole"] *= LARGE_SHIFT_ODDS
        diagnostics.shift_type_priors = {k: p / sum(priors.values()) for k, p in priors.items()}
    candidates: dict[str, list[Expert]] = {
        "label_shift": [LabelShiftExpert(diagnostics.discriminant), SingleClassExpert()],
        "histograms": [HistogramExpert(diagnostics.relevance)],
        "self_training": [SelfTrainingExpert(columns, is_homogeneous=False)],
        "homogeneous_self_training": [SelfTrainingExpert(columns, is_homogeneous=True)],
        "aligned_forest": [AlignedForestExpert(columns)],
    }
    experts = [
        e.fit(sources, rng) for name in candidates if name in names for e in candidates[name]
    ]
    return ExpertEnsemble(pooled, [*experts, method], diagnostics)


def fit_regression_ensemble(
    pooled: Expert, method: Expert, sources: Sources, rng: np.random.Generator, is_alone: bool
) -> ExpertEnsemble:
    diagnostics = RegressionDiagnostics().fit(sources, pooled, rng)
    if is_alone:
        return ExpertEnsemble(pooled, [method], diagnostics)
    centred = CentredRegressors(pooled.columns).fit(sources.resample(rng), rng)
    experts = [
        LevelDecomposition(expert, diagnostics.prior_rows, has_level=expert is method)
        for expert in (None, centred, method)
    ]
    return ExpertEnsemble(pooled, experts, diagnostics, stacks_pooled=False)
