"""The model that classifies a domain's rows: the classifier's stacking, with faster experts."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from sklearn.utils.parallel import Parallel

from skda._dag.base import make_single_supernode_graph
from skda._dag.likelihood.expert import LikelihoodExpert
from skda._data.sources import Sources
from skda._drift import ColumnDriftDetector
from skda._experts.pooled import PooledModels
from skda._stacking.cross_validation import FoldOptions
from skda._stacking.default_experts import EnsembleFactory, make_ensemble_factory
from skda._stacking.ensemble import ExpertEnsemble
from skda._stacking.model import StackedModel
from skda._stacking.training import EnsembleFitters, fit_stacked_model
from skda._utils.typing import FloatArray
from skda.preprocessing._options import OPTIONS
from skda.preprocessing._reference import sharpen_probabilities

MODEL_NAMES = "forest", "fourier"


class ClassPosterior(NamedTuple):
    """The inferred classes of one domain's rows."""

    proba: FloatArray
    prior: FloatArray
    """The domain's class proportions."""
    single_class_probability: float = 0.0
    has_label_shift: bool = False
    """Whether a gate found it plausible."""

    @classmethod
    def from_proba(cls, proba: FloatArray) -> Self:
        return cls(proba, proba.mean(axis=0))

    @classmethod
    def from_gate(cls, proba: FloatArray, shift_proba: Mapping[str, float]) -> Self:
        """Sharpen the stacked model's `proba` as far as its gate found label shift."""
        single_class = shift_proba.get("one_class", 0.0)
        label_shift = single_class + shift_proba.get("skewed", 0.0)
        proba = sharpen_probabilities(proba, 1 + OPTIONS.label_shift_exponent * label_shift)
        exponent = 1 + OPTIONS.single_class_exponent * single_class
        prior = sharpen_probabilities(proba.mean(axis=0), exponent)
        return cls(proba, prior, single_class, label_shift > OPTIONS.max_label_shift_probability)

    @classmethod
    def from_impurity(cls, proba: FloatArray, source_prior: FloatArray) -> Self:
        """Without a gate, infer a single class from the fall in the prior's Gini impurity."""
        prior = proba.mean(axis=0)
        ratio = (1 - prior @ prior) / (1 - source_prior @ source_prior)
        return cls(proba, prior, max(1 - float(ratio), 0))


def fit_class_model(
    sources: Sources, detector: ColumnDriftDetector, rng: np.random.Generator
) -> StackedModel:
    """Return a model of the classes. With one source, the likelihood expert adapts alone."""
    adaptation = "auto" if sources.n_domains > 1 else "full"
    factory: EnsembleFactory = make_ensemble_factory(sources, detector.imputer, adaptation, rng)

    def fit_ensemble(sources: Sources, rng: np.random.Generator) -> ExpertEnsemble:
        method = LikelihoodExpert(make_single_supernode_graph(sources), True, MODEL_NAMES)
        pooled = PooledModels(MODEL_NAMES).fit(sources, rng)
        ensemble = factory(pooled, method.fit(sources, rng), sources, rng)
        ensemble.diagnostics.shift_type_priors = dict(OPTIONS.shift_type_priors)
        return ensemble

    # Each source's correction needs predictions that do not depend on its labels.
    options = FoldOptions(max_batches=np.inf)
    model = fit_stacked_model(
        EnsembleFitters(fit_ensemble, None, fit_ensemble),
        detector,
        sources,
        adaptation,
        Parallel(1),
        rng,
        options,
    )
    if weights := model.meta_learner.weights.get("one_class"):
        mean = np.mean(list(weights.values()))
        weights |= {k: w + OPTIONS.single_class_shrinkage * (mean - w) for k, w in weights.items()}
    return replace(model, source_embeddings=None)  # type: ignore[arg-type]
