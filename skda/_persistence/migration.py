"""Reading format 1, which ``--save-model`` wrote in skda 0.2.0: a line of JSON and a pickle.

No code runs: `read_pickle` gives each object's class name and state, innermost first. Objects whose
class still exists are renamed by the tables below. The others become an `_OldObject`, which the
function for the object that holds them reads.
"""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from skda._persistence.classes import TORCH_LAYERS, ClassResolver, create_instance
from skda._persistence.pickle_reader import read_pickle
from skda._persistence.tree_conversion import ConvertedTrees, convert_tree_model

CLASS_NAMES = {
    "_checks.columns.ColumnCheck": "_drift.columns.ColumnDriftDetector",
    "_checks.imputation.Imputer": "_drift.imputation.Imputer",
    "_checks.measured.MeasuredColumns": "_drift.continuous.ContinuousColumns",
    "_checks.shifts.Shifts": "_drift.shifts.FeatureShifts",
    "_dag.gaussian.model.Mechanism": "_dag.gaussian.model.LinearMechanism",
    "_data.encoding.categories.Categories": "_data.encoding.categories.CategoryEncoder",
    "_data.encoding.categories.ScoredCategories": "_data.encoding.categories.TargetEncoder",
    "_data.encoding.gaps.TickBox": "_data.encoding.missingness.PresenceIndicator",
    "_data.encoding.quantities.Quantity": "_data.encoding.quantities.NumericParser",
    "_data.encoding.scores.Scores": "_data.encoding.ridge.SparseRidge",
    "_data.encoding.text.Text": "_data.encoding.text.TextEncoder",
    "_data.outcomes.Classes": "_data.targets.ClassificationTarget",
    "_data.outcomes.Numbers": "_data.targets.RegressionTarget",
    "_manifold.atlas.Atlas": "_manifold.source_densities.SourceDensities",
    "_manifold.qp.Settings": "_manifold.qp.SolverSettings",
    "_numerics.mixed.RandomIntercepts": "_numerics.random_intercepts.RandomIntercepts",
    "_numerics.regressors.KernelRidge": "_numerics.kernel_models.KernelRidge",
    "_replay.gate.Logistic": "_stacking.gate.GateRegression",
    "_replay.known.SourceProfiles": "_stacking.source_matching.SourceEmbeddings",
    "_replay.labels.Likeness": "_stacking.residual_correction.FeatureScaling",
    "_replay.policy.Policy": "_stacking.meta_learner.MetaLearner",
    "_replay.tails.Tails": "_stacking.truncation.TruncationDetector",
    "baselines._embeddings.Embeddings": "baselines._embeddings.KernelMeanEmbeddings",
    "baselines._embeddings.Mixture": "baselines._embeddings.KernelMeanMatcher",
    "baselines._networks.Adversary": "baselines._networks.AdversarialObjective",
    "baselines._svm.Machine": "baselines._svm.SVMDecisionFunction",
    "preprocessing._clusters.Clusters": "preprocessing._clusters.ClusterModel",
    "preprocessing._correction.Correction": "preprocessing._correction.AffineCorrection",
    "preprocessing._measurements.Measurements": "preprocessing._measurements.MeasurementColumns",
    "preprocessing._model.HarmonisingModel": "preprocessing._model.HarmonizationModel",
    "preprocessing._reference.Reference": "preprocessing._reference.ReferenceDomain",
    "preprocessing._strata.Strata": "preprocessing._strata.StratifiedTarget",
    "preprocessing._units.UnitCheck": "preprocessing._units.UnitDriftDetector",
}
"""The current name of each class that has changed its name or its module."""

ATTRIBUTE_NAMES = {
    ("ColumnCheck", "UnitCheck"): {
        "reach": "margin",
        "measured": "continuous",
        "first": "first_columns",
        "unknown_share": "unknown_fraction",
        "harmonised": "measurement_columns",
    },
    ("Correction",): {"spread": "std", "centre": "reference_mean", "unit": "reference_std"},
    ("HarmonisingModel",): {
        "check": "detector",
        "mixes": "source_priors",
        "usual_mix": "mean_prior",
        "greatest_shift": "max_shift",
        "classes": "class_model",
        "clusters": "cluster_model",
        "by_class": "corrects_classes",
    },
    ("Measurements",): {"marks": "sentinels"},
    ("Reference",): {"origin": "mean", "unit": "std"},
    ("Strata",): {"are_classes": "has_classes"},
    ("Categories",): {"has_rest": "has_infrequent", "cased": "case_sensitive"},
    ("TableEncoder",): {"gapped": "indicated_features", "gap_share": "missing_fraction"},
    ("Atlas",): {"densities": "by_source"},
    ("FactoredModel",): {"alpha": "concentration"},
    ("ImageAdapter",): {"profiles": "source_embeddings"},
    ("Machine",): {"pairwise": "is_pairwise"},
    ("Mixture",): {"shares": "source_fractions"},
    ("Adversary",): {"kind": "variant", "weight": "domain_weight", "sharpness": "gamma"},
    ("DistComb", "DistWeight", "SimpleAdapt", "UniformComb", "WeighSample"): {
        "_mixture_": "_matcher_",
        "_votes_": "_source_weights_",
        "_centres_": "_density_samples_",
    },
    ("LMP", "MargKernel"): {
        "_positions_": "_source_embeddings_",
        "_factor_": "_cholesky_factor_",
        "_width_": "_kernel_width_",
    },
    ("MDAN", "PoolDANN"): {"_adversary_": "_objective_"},
}
"""For some classes of 0.2.0, the current name of each attribute that was renamed."""

DISSOLVED_CLASSES = frozenset(
    {"Committee", "LevelCommittee", "TableCommittee", "Fold", "Record", "Replayed", "Sighting"}
    | {"Veto", "check_version"}
    | {"CGANAdapter", "EMAdapter", "GaussianAdapter", "LikelihoodAdapter", "QPAdapter"}
)
"""The classes of 0.2.0 whose content now belongs to other objects."""


class _OldObject:
    """The attributes of an object whose class is not imported."""

    def __init__(self, type_name: str, args: tuple[Any, ...], state: Any) -> None:
        vars(self).update(state if isinstance(state, dict) else {"state": state})
        self.type_name, self.args = type_name, args


def read_format_1(content: bytes) -> tuple[Any, dict[str, Any]]:
    """Return the model, and the header, which has the command's `layout` and `dialect`."""
    header, _, pickled = content.partition(b"\n")
    metadata, model = json.loads(header), read_pickle(pickled, _convert_object)
    if isinstance(model, _OldObject) or not hasattr(model, "_encoder_"):
        raise ValueError("it holds no fitted estimator")
    return model, metadata


def _convert_object(type_name: str, args: tuple[Any, ...], state: Any) -> Any:
    module, _, name = type_name.rpartition(".")
    if module.startswith("torch.nn.") and name in TORCH_LAYERS:
        return create_instance(ClassResolver().resolve_class(module, name), state)
    if not module.startswith("skda.") or name in DISSOLVED_CLASSES:
        return _OldObject(name, args, state)
    path = type_name.removeprefix("skda.")
    if path in _CONVERTERS:
        return _CONVERTERS[path](_OldObject(name, args, state))
    cls = _find_class(CLASS_NAMES.get(path, path))
    if issubclass(cls, tuple):
        return create_instance(cls, dict(zip(cls._fields, args, strict=False)))  # type: ignore[attr-defined]
    renames = next((table for names, table in ATTRIBUTE_NAMES.items() if name in names), {})
    attributes = {renames.get(key, key): value for key, value in state.items()}
    attributes.pop("_skda_version", None)
    if name == "Sources":
        [attributes["packed"]] = attributes["packed"]
    if module == "skda._cli.methods":
        attributes["_model_"] = ConvertedTrees(convert_tree_model(attributes["_model_"]))
    return create_instance(cls, attributes)


def _find_class(path: str) -> type:
    module, _, name = f"skda.{path}".rpartition(".")
    return ClassResolver().resolve_class(module, name)


def _create(path: str, **attributes: Any) -> Any:
    return create_instance(_find_class(path), attributes)


def _convert_svm(old: Any) -> Any:
    """Replace the callable that mapped rows to features by an object."""
    if isinstance(old.features, str):  # numpy.asarray
        feature_map = _create("baselines._svm.IdentityMap")
    elif old.features.type_name == "getattr":  # A bound `transform` method.
        feature_map = old.features.args[0]
    else:  # A partial of the Gaussian kernel.
        keywords = old.features.state[2]
        feature_map = _create(
            "baselines._svm.GaussianKernelMap",
            support_vectors=keywords["Y"],
            width=keywords["width"],
        )
    return _create(
        "baselines._svm.CalibratedSVM",
        feature_map=feature_map,
        decision_function=old.machine,
        inverse_temperature=old.sharpness,
    )


def _create_linear_model(coef: np.ndarray, intercept: Any) -> Any:
    coef, intercept = np.reshape(coef, (len(coef), -1)), np.ravel(intercept)
    return _create("_numerics.kernel_models.LinearModel", coef=coef, intercept=intercept)


def _convert_kernel_logistic(old: Any) -> Any:
    return _create(
        "_numerics.kernel_models.KernelLogistic",
        nystrom=old.nystrom,
        kernel_coef=old.kernel_coef,
        linear=_create_linear_model(old.linear_coef, old.intercept),
    )


def _convert_fourier_logistic(old: Any) -> Any:
    coef = np.vstack([old.model_.coef_.T, old.model_.intercept_]).astype(float)
    coef = coef if coef.shape[1] > 1 else np.hstack([0 * coef, coef])
    return _create(
        "_numerics.kernel_models.FourierLogistic",
        projection=_create_linear_model(old.axes_, -old.mean_ @ old.axes_),
        frequencies=old.frequencies_,
        linear=_create_linear_model(coef[:-1], coef[-1]),
    )


def _convert_regression_forest(old: Any) -> Any:
    forest = convert_tree_model(old.model)
    if old.linear is None:
        return forest
    return _create("_experts.pooled.ResidualForest", linear=old.linear, forest=forest)


def _convert_pooled_models(old: Any) -> Any:
    """Convert `Classifiers` or `Regressors`. The adapter that holds them sets their `columns`."""
    models = {
        name: convert_tree_model(model) if isinstance(model, _OldObject) else model
        for name, model in old.fitted.items()
    }
    attributes = {"target": getattr(old, "outcome", None), "prior": None, "class_weight": None}
    if old.type_name == "Classifiers":
        target = _create("_data.targets.ClassificationTarget", labels=np.arange(len(old.prior)))
        attributes = {"target": target, "prior": old.prior, "class_weight": old.class_weight}
    return _create(
        "_experts.pooled.PooledModels",
        models=models,
        names=tuple(models),
        is_final=False,
        columns=slice(None),
        scale=old.scale,
        **attributes,
    )


def _convert_gate(old: Any) -> Any:
    names = ["mean_offset", "prediction_spread", "truncation"]
    if "skewed" in old.kinds:
        names = ["prior_distance", "max_proportion", "information", "free_prior_gain", "spread"]
        names += ["shift_distance", "truncation"]
    return _create(
        "_stacking.gate.Gate",
        priors=old.kinds,
        feature_names=names if old.by_size else [],
        regressions=old.by_size,
        thresholds={names[veto.args[0]]: value for veto, value in old.vetoes.items()},
    )


def _convert_classification_adapter(old: Any, committee: Any) -> Any:
    attributes = {"columns": old.columns, "prior": committee.prior}
    is_binding = not isinstance(old.columns, slice)
    if old.type_name == "LikelihoodAdapter":
        counts = old.alpha + old.counts
        return _create(
            "_dag.likelihood.expert.LikelihoodExpert",
            graph=getattr(old, "learned_graph", None),
            is_binding=is_binding,
            model_names=old.classifiers.names,
            supernode=old.supernode,
            factored=old.factored,
            source_proportions=counts / counts.sum(axis=1, keepdims=True),
            **attributes,
        )
    if old.type_name == "CGANAdapter":
        names = "graph", "settings", "seed", "sources", "generators", "posterior", "explained"
        attributes |= {name: getattr(old, name) for name in names}
        return _create("_dag.cgan.expert.CGANExpert", is_binding=is_binding, **attributes)
    attributes |= {"projection": old.projection, "densities": old.atlas, "concentration": old.alpha}
    if old.type_name == "QPAdapter":
        return _create("_manifold.experts.QPExpert", settings=old.settings, **attributes)
    return _create("_manifold.experts.EMExpert", **attributes)


def _convert_classification_committee(old: Any, priors: dict[str, float], is_alone: bool) -> Any:
    diagnostics = _create(
        "_stacking.diagnostics.ClassificationDiagnostics",
        shift_type_priors=priors,
        axes=old.axes,
        relevance=old.scale,
        truncation=old.tails,
        discriminant=old.discriminant,
        prior=old.prior,
        concentration=old.alpha,
    )
    module, experts = "_experts.label_shift", []
    if not is_alone:
        experts += [
            _create(f"{module}.LabelShiftExpert", discriminant=old.discriminant, prior=old.prior),
            _create(f"{module}.SingleClassExpert"),
        ]
    if not is_alone and old.histograms is not None:
        experts += [
            _create(f"{module}.HistogramExpert", relevance=old.scale, histograms=old.histograms)
        ]
    old.adapter.classifiers.columns = old.adapter.columns
    return _create(
        "_stacking.ensemble.ExpertEnsemble",
        pooled=old.adapter.classifiers,
        adaptive=[*experts, _convert_classification_adapter(old.adapter, old)],
        diagnostics=diagnostics,
    )


def _convert_regression_committee(old: Any, priors: dict[str, float], is_alone: bool) -> Any:
    adapter = old.adapter
    diagnostics = _create(
        "_stacking.diagnostics.RegressionDiagnostics",
        shift_type_priors=priors,
        axes=old.axes,
        relevance=old.scale,
        truncation=old.tails,
        prior_rows=old.prior_rows,
        spread=old.spread,
    )
    method = _create(
        "_dag.gaussian.experts.GaussianExpert",
        graph=getattr(adapter, "learned_graph", None),
        is_binding=not isinstance(adapter.columns, slice),
        model=adapter.model,
        target=adapter.outcome,
        columns=adapter.columns,
    )
    experts = [method]
    if not is_alone:
        centred = _create(
            "_experts.levels.CentredRegressors",
            columns=adapter.columns,
            alignment=adapter.alignment,
            centres=adapter.centres,
            levels=adapter.levels,
            regressors=adapter.centred,
        )
        decompose = _find_class("_experts.levels.LevelDecomposition")
        experts = [decompose(e, old.prior_rows, e is method) for e in (None, centred, method)]
    adapter.regressors.columns = adapter.columns
    return _create(
        "_stacking.ensemble.ExpertEnsemble",
        pooled=adapter.regressors,
        adaptive=experts,
        diagnostics=diagnostics,
        stacks_pooled=is_alone,
    )


def _convert_held_out_batch(old: Any) -> Any:
    record, pooled, adapted, _ = old.args
    return _create(
        "_stacking.validation.LabeledPredictions",
        predictions=adapted,
        y=record.y,
        pooled=pooled,
        domain=record.domain,
        rows=record.rows,
        is_learnable=record.learnable,
    )


def _convert_replay_model(old: Any) -> Any:
    committee, is_regression = old.committee, old.committee.type_name == "LevelCommittee"
    convert = _convert_regression_committee if is_regression else _convert_classification_committee
    return _create(
        "_stacking.model.StackedModel",
        target=old.outcome,
        adaptation="none" if old.adaptation == "auto" and not old.folds else old.adaptation,
        detector=old.check,
        ensemble=convert(committee, old.policy.gate.priors, old.adaptation == "full"),
        meta_learner=old.policy,
        held_out=list(map(_convert_held_out_batch, old.replayed)),
        prior=old.prior,
        merged_sources=old.merged,
        source_counts=old.profiles.counts if is_regression else committee.counts[old.merged],
        source_embeddings=getattr(old, "profiles", None),
        feature_scaling=old.likeness,
        correction_prior=old.label_prior,
    )


_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "_dag.images.model.ImageModel": lambda old: _create(
        "_dag.images.model.ImageModel", method=old.adapter, is_adaptive=old.adapts
    ),
    "_numerics.boosting.Boosting": lambda old: convert_tree_model(old.model, old.columns),
    "_numerics.classifiers.Classifiers": _convert_pooled_models,
    "_numerics.classifiers.KernelLogistic": _convert_kernel_logistic,
    "_numerics.regressors.Boosting": lambda old: convert_tree_model(old.model, old.columns),
    "_numerics.regressors.Forest": _convert_regression_forest,
    "_numerics.regressors.Regressors": _convert_pooled_models,
    "_numerics.ridge.Ridge": lambda old: _create_linear_model(old.coef, old.intercept),
    "_replay.gate.Gate": _convert_gate,
    "_replay.model.ReplayModel": _convert_replay_model,
    "baselines._svm.CalibratedSVM": _convert_svm,
    "preprocessing._classes.FourierLogistic": _convert_fourier_logistic,
}
"""The classes of 0.2.0 whose structure has changed."""
