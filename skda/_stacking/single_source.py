"""Adaptation without a fold over domains: weights that were learned offline on other data sets.

`examples/benchmarks/single_source_defaults.py` trains the `DefaultParameters` that the package
ships. Held-out rows of the source, under simulated shifts, calibrate prediction sets and `assess`.
"""

import copy
import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from typing import Any, NamedTuple, Self

import numpy as np

from skda._data.sources import Sources
from skda._experts.base import UNINFORMATIVE_PRIOR, Expert
from skda._experts.self_training import AlignedForestExpert, SelfTrainingExpert
from skda._numerics.groups import compute_group_means
from skda._numerics.softmax import average_scores, softmax
from skda._stacking import cross_validation
from skda._stacking.cross_validation import OutOfFoldScores
from skda._stacking.ensemble import KNOWN, POOLED
from skda._stacking.gate import Gate
from skda._stacking.meta_learner import MetaLearner
from skda._stacking.model import StackedModel
from skda._stacking.validation import LabeledPredictions
from skda._stacking.weights import Origin, Weights, make_equal_weights, redistribute_weights
from skda._utils.typing import FloatArray


@dataclass(frozen=True)
class SingleSourceOptions:
    """The limits of the default gate, and the simulated shifts."""

    max_z_score: float = 2.5
    small_shift_distances: tuple[float, float] = (-1.2, -0.4)
    large_prior_distances: tuple[float, float] = (0.1, 0.2)
    """A batch is skewed if the gate's features pass both ranges: downwards and upwards."""
    half_adaptation_rows: int = 10
    """A batch of one row more than this gets half of the adaptation, and a single row none."""
    homogeneous_share: float = 0.75
    """The share of `self_training` in a whole batch of homogeneous columns. The other experts scale
    each column on its own, and can fail together where that destroys the signal."""
    shift_sizes: tuple[float, ...] = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
    """For each simulated domain, the most that a class moves, as a fraction of the way to
    another."""
    max_simulated_rows: int = 500


OPTIONS = SingleSourceOptions()


class DefaultParameters(NamedTuple):
    """A gate over the mixture's components, and each component's log-linear weights."""

    features: dict[str, list[float]]
    """The mean and the standard deviation of each feature of the gate."""
    gate: dict[str, list[float]]
    """For each shift type, the coefficients of its log odds on `standardize_features`."""
    shares: dict[str, dict[str, float]]
    """For each component, the experts' relative weights. `POOLED` is all the pooled models."""
    totals: dict[str, float]
    """For each component, the sum of the weights, which calibrates its probabilities."""

    @classmethod
    def load(cls) -> Self:
        """Return the parameters that the package ships."""
        return cls(**json.loads(files(__package__).joinpath("single_source.json").read_bytes()))

    def standardize_features(self, features: Mapping[str, float]) -> FloatArray:
        """Return a constant 1, followed by the clipped z-scores."""
        z_scores = [(features[name] - mean) / std for name, (mean, std) in self.features.items()]
        return np.r_[1, np.clip(z_scores, -OPTIONS.max_z_score, OPTIONS.max_z_score)]

    def compute_weights(self, names: Collection[str], is_homogeneous: bool) -> dict[str, Weights]:
        """Return each component's weights for `POOLED` and for the experts in `names`."""
        weights = {}
        for key, shares in self.shares.items():
            shares = {k: share for k, share in shares.items() if k == POOLED or k in names}
            if is_homogeneous and shares.pop("self_training", None) is not None:
                odds = OPTIONS.homogeneous_share / (1 - OPTIONS.homogeneous_share)
                shares["self_training"] = odds * sum(shares.values())
            factor = self.totals[key] / sum(shares.values())
            weights[key] = {name: factor * share for name, share in shares.items()}
        return weights


@dataclass(frozen=True)
class DefaultGate(Gate):
    """The gate of `parameters`. It gives `POOLED` what a small batch cannot support."""

    parameters: DefaultParameters

    @classmethod
    def from_parameters(cls, parameters: DefaultParameters) -> Self:
        return cls({}, list(parameters.features), [], {}, parameters)

    def predict_proba(self, features: Mapping[str, float], n_rows: int) -> dict[str, float]:
        gate, fraction = self.parameters.gate, compute_adapted_fraction(n_rows)
        logits = np.array(list(gate.values())) @ self.parameters.standardize_features(features)
        proba = dict(zip(gate, (fraction * softmax(logits)).tolist(), strict=True))
        # The gate is linear, and cannot see that label shift alone explains all of the change.
        strength = np.interp(features["shift_distance"], OPTIONS.small_shift_distances, (1, 0))
        strength *= np.interp(features["prior_distance"], OPTIONS.large_prior_distances, (0, 1))
        moved = float(strength * proba["whole"])
        proba |= {"whole": proba["whole"] - moved, "skewed": proba["skewed"] + moved}
        return proba | {POOLED: 1 - fraction}


def adapt_single_source(
    model: StackedModel,
    holdout: Sequence[OutOfFoldScores],
    sources: Sources,
    rng: np.random.Generator,
) -> StackedModel:
    """Return the model with the default weights, given its scores on held-out rows."""
    if not holdout:
        return replace(model, adaptation="none")
    parameters = DefaultParameters.load()
    if model.adaptation == "auto":
        meta_learner = _make_meta_learner(model, parameters, holdout[0], len(sources.y))
        detector = copy.copy(model.detector)
        detector.matches_quantiles = detector.clip_range is None
        model = replace(model, meta_learner=meta_learner, detector=detector)
    rows = np.concatenate([batch.rows for batch in holdout])
    scores = np.vstack([average_scores(batch.scores[POOLED]) for batch in holdout])
    kept = rng.permutation(len(rows))[: OPTIONS.max_simulated_rows]
    rows, origin = rows[kept], np.log(model.prior)
    scores = origin + parameters.totals[POOLED] * (scores[kept] - origin)
    held_out = [
        LabeledPredictions(
            proba := softmax(simulate_class_shift(scores, sources.y[rows], size, rng)),
            sources.y[rows],
            pooled=proba,
            domain=sources.domain[rows],
            rows=sources.positions[rows],
            is_learnable=np.ones(len(rows), dtype=bool),
            is_simulated=True,
        )
        for size in OPTIONS.shift_sizes
    ]
    return replace(model, held_out=held_out)


def compute_adapted_fraction(n_rows: Any) -> Any:
    """Return the probability of the components other than `POOLED`."""
    return (n_rows - 1) / (n_rows - 1 + OPTIONS.half_adaptation_rows)


def simulate_class_shift(
    scores: FloatArray, y: np.ndarray, size: float, rng: np.random.Generator
) -> FloatArray:
    """Move each class's scores up to the fraction `size` of the way to another class's mean."""
    classes, codes = np.unique(y, return_inverse=True)
    means, order = compute_group_means(scores, codes, len(classes)), rng.permutation(len(classes))
    shifts = np.zeros_like(means)
    fractions = size * (np.arange(len(classes)) + 0.5) / len(classes)
    shifts[order] = fractions[:, None] * (means[np.roll(order, 1)] - means[order])
    return scores + shifts[codes]


def _make_meta_learner(
    model: StackedModel, parameters: DefaultParameters, holdout: OutOfFoldScores, n_rows: int
) -> MetaLearner:
    validated, experts = model.meta_learner.weights, model.ensemble.adaptive
    # The holdout ranks the pooled models as far as a large table makes them differ in strength.
    fraction = max(1 - cross_validation.OPTIONS.max_training_rows / n_rows, 0)
    pooled = redistribute_weights(
        make_equal_weights(validated[POOLED]), validated[POOLED], fraction
    )
    is_homogeneous = any(isinstance(e, SelfTrainingExpert) and e.is_homogeneous for e in experts)
    weights = parameters.compute_weights(_list_score_names(experts, holdout), is_homogeneous)
    for key, group in weights.items():
        total = group.pop(POOLED)
        weights[key] = {name: total * share for name, share in pooled.items()} | group
    weights[KNOWN] = validated[KNOWN]
    origins: dict[str, Origin] = dict.fromkeys(weights, np.log(model.prior))
    return MetaLearner(weights, DefaultGate.from_parameters(parameters), None, origins)


def _list_score_names(experts: Sequence[Expert], holdout: OutOfFoldScores) -> list[str]:
    """Return the adaptive scores' names. The holdout has those of the method's own expert."""
    names = [name for name in holdout.scores[KNOWN] if name not in holdout.scores[POOLED]]
    names += [name + UNINFORMATIVE_PRIOR for name in names]
    names += ["self_training" for e in experts if isinstance(e, SelfTrainingExpert)]
    names += ["aligned_forest" for e in experts if isinstance(e, AlignedForestExpert)]
    return [*names, "batch_pooled", "batch_mean"]
