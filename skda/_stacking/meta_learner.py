"""The weights of the experts for each shift type, and the gate that mixes the shift types."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from skda._data.targets import RegressionTarget, Target
from skda._numerics.softmax import softmax
from skda._stacking.cross_validation import Fold, OutOfFoldScores
from skda._stacking.ensemble import KNOWN, POOLED, ScoresByShiftType
from skda._stacking.gate import Gate
from skda._stacking.weights import (
    Origin,
    Weights,
    combine_scores,
    fit_classification_weights,
    fit_regression_weights,
    make_equal_weights,
    redistribute_weights,
)
from skda._utils.threads import limit_threads
from skda._utils.typing import FloatArray


@dataclass(frozen=True)
class MetaLearnerOptions:
    """How much evidence a shift type and its adaptation need."""

    min_shift_probability: float = 0.02
    """A less probable shift type is dropped, which often saves inference under one assumption."""
    max_shrinkage: float = 0.6
    """The fraction of the pooled prediction where adaptation gained nothing on held-out batches."""
    half_shrinkage_z_score: float = 1.3
    """A gain of this many standard errors over the batches halves that."""
    identifiable_r2: float = 0.35
    """Where a large table's pooled models explain less of the label's variance, a small shift of
    the features looks like strong label shift, which is then followed less."""
    posterior_tempering: float = 0.15
    """The posterior's log temperature, per unit of `shift_distance` above the simulated mean."""


OPTIONS = MetaLearnerOptions()


class MixtureWeights(NamedTuple):
    """The probability of each component, and the experts' weights in it."""

    proba: dict[str, float]
    weights: Mapping[str, Weights]
    """A component that has none weights its experts equally."""
    shrinkage: Mapping[str, float] | None = None
    """The fraction of each component that the pooled prediction replaces."""
    origins: Mapping[str, Origin] | None = None

    def get_adapted_fraction(self, key: str) -> float:
        """Return the fraction of a component that the pooled prediction does not replace."""
        return 1 - (self.shrinkage or {}).get(key, 0)

    def predict_components(self, scores: ScoresByShiftType, target: Target) -> FloatArray:
        """Return the predictions of shape (n_components, n_rows, n_scores)."""
        kept = np.array([*map(self.get_adapted_fraction, self.proba)])[:, None, None]
        is_shrunk = bool(kept.min() < 1)
        combined = [
            combine_scores(
                self.weights.get(key) or make_equal_weights(scores[key]),
                scores[key],
                (self.origins or {}).get(key, 0.0),
            )
            for key in [*self.proba, *[POOLED] * is_shrunk]
        ]
        predictions = target.apply_inverse_link(np.array(combined))
        return kept * predictions[:-1] + (1 - kept) * predictions[-1] if is_shrunk else predictions

    def predict(self, scores: ScoresByShiftType, target: Target) -> FloatArray:
        """Return the mixture's predictions, of shape (n_rows, n_scores)."""
        return self.average_components(self.predict_components(scores, target))

    def average_components(self, components: FloatArray) -> FloatArray:
        """Return the mean of `predict_components`, weighted by their probabilities."""
        return np.einsum("k,k...->...", list(self.proba.values()), components)


@dataclass(frozen=True)
class MetaLearner:
    """Weights keyed by shift type and expert name, and a gate keyed by feature name."""

    weights: dict[str, Weights]
    gate: Gate
    shrinkage: dict[str, float] | None = None
    """For each shift type, the fraction that the pooled prediction replaces."""
    origins: dict[str, Origin] | None = None

    @classmethod
    @limit_threads()
    def fit(
        cls, folds: Sequence[Fold], priors: dict[str, float], target: Target, origin: Origin
    ) -> Self:
        """`priors` has each shift type's prior probability, and `origin` the sources' scores."""
        # The class of a single-class batch does not follow the sources' prior.
        origins = dict.fromkeys([POOLED, KNOWN, *priors], origin) | {"one_class": 0.0}
        batches, weights = [batch for fold in folds for batch in fold.batches], {}
        for key in dict.fromkeys(key for batch in batches for key in batch.scores):
            group = _select_batches(folds, "whole" if key == POOLED else key)
            weights[key] = _fit_weights(group, key, target, origins[key])
        model = cls(weights, Gate.fit([fold.gate_samples for fold in folds], priors), None, origins)
        shrinkage = {}
        for key in (key for key in weights if key not in (POOLED, "one_class")):
            pooled, adapted = model._compare_losses(folds, key, target)
            # Absolute gains are heavy-tailed: a very large one would make the mean insignificant.
            gains = (pooled - adapted) / (pooled + adapted + 1e-12)
            z_score = gains.mean().clip(0) / np.sqrt(gains.var() / len(gains) + 1e-12)
            decay = 0.5 ** (z_score / OPTIONS.half_shrinkage_z_score) ** 2
            shrinkage[key] = float(OPTIONS.max_shrinkage * decay)
        return replace(model, shrinkage=shrinkage)

    def add_holdout(
        self,
        holdout: Sequence[OutOfFoldScores],
        folds: Sequence[Fold],
        target: Target,
        unsampled_fraction: float = 0.0,
    ) -> Self:
        """Return it with the weights for known sources, corrected for the size of the final fit.

        On a large table the folds' pooled models are weaker than the final ones, by a loss that the
        holdout measures. Where that size effect exceeds the gain of adapting, they predict alone,
        with the holdout's weights. Where it exceeds the loss from changing the domain, those
        weights also rank them within the adapted prediction. For a new domain they shrink towards
        boosting by `unsampled_fraction`, the fraction of the rows that no other model has seen.
        """
        if not holdout:
            return self
        origins = self.origins or {}
        final = _fit_weights(holdout, POOLED, target, origins[POOLED])
        weights = {POOLED: final} | self.weights
        weights[KNOWN] = _fit_weights(holdout, KNOWN, target, origins[KNOWN])
        if not (in_domain := [batch for fold in folds for batch in fold.in_domain]):
            return replace(self, weights=weights)

        def compute_pooled_loss(batches: Sequence[OutOfFoldScores], values: Weights) -> float:
            mixture = MixtureWeights({POOLED: 1.0}, {POOLED: values}, origins=origins)
            sizes = [batch.is_learnable.sum() + 1e-9 for batch in batches]
            return float(np.average(_compute_losses(mixture, batches, target), weights=sizes))

        fold_weights = _fit_weights(in_domain, POOLED, target, origins[POOLED])
        fold_loss = compute_pooled_loss(in_domain, fold_weights)
        size_effect = max(fold_loss - compute_pooled_loss(holdout, final), 1e-9)
        domain_effect = (
            compute_pooled_loss(_select_batches(folds, "whole"), weights[POOLED]) - fold_loss
        )
        fraction, shrinkage = size_effect / (size_effect + max(domain_effect, 0)), {}
        targets = target.make_targets(np.concatenate([batch.y for batch in holdout]))
        explained = 1 - compute_pooled_loss(holdout, final) / (targets.var(axis=0).sum() + 1e-12)
        identifiability = np.clip(explained / OPTIONS.identifiable_r2, 0, 1) ** 2
        if "boosting" in final:
            boosting = dict.fromkeys(final, 0.0) | {"boosting": 1.0}
            final = redistribute_weights(final, boosting, unsampled_fraction)
        for key in self.gate.priors:
            gains = np.subtract(*self._compare_losses(folds, key, target))
            gain = gains.mean().clip(0)
            # A gain of two standard errors counts by half.
            gain *= gain**2 / (gain**2 + 4 * gains.var() / len(gains) + 1e-24)
            kept = (1 - (self.shrinkage or {}).get(key, 0)) * gain**2 / (size_effect**2 + gain**2)
            if key in ("skewed", "one_class"):
                kept *= identifiability
            shrinkage[key], weights[key] = (
                1 - kept,
                redistribute_weights(weights[key], final, fraction),
            )
        weights[POOLED] = final
        return replace(self, weights=weights, shrinkage=shrinkage)

    def select_component(self, key: str) -> MixtureWeights:
        """Return the mixture of one shift type, or of `POOLED` or `KNOWN`."""
        return MixtureWeights({key: 1.0}, self.weights, origins=self.origins)

    def compute_mixture(
        self, features: Mapping[str, float], n_rows: int, whole_odds: float = 1.0
    ) -> MixtureWeights:
        """Return the mixture for a batch of a new domain, given its gate features.

        `whole_odds` divides the odds of the shift types that select rows. It is above 1 in a
        stream, which repeats inference, and so also drops more of the improbable ones.
        """
        odds = self.gate.predict_proba(features, n_rows)
        odds |= {key: odds[key] / whole_odds for key in odds.keys() - {"whole", POOLED}}
        threshold = OPTIONS.min_shift_probability * whole_odds**2 * sum(odds.values())
        kept = {key: value for key, value in odds.items() if value >= threshold}
        return MixtureWeights(
            {k: v / sum(kept.values()) for k, v in kept.items()},
            self.weights,
            self.shrinkage,
            self.origins,
        )

    def predict_posterior(
        self,
        mixture: MixtureWeights,
        features: Mapping[str, float],
        scores: ScoresByShiftType,
        names: Collection[str],
        target: Target,
    ) -> FloatArray | None:
        """Return the rows' class probabilities under the scores `names`, or None without a gate.

        The stacking weights flatten every batch's prediction alike, to hedge against the few on
        which adaptation fails. These posteriors are flat only in those, so they estimate accuracy
        better. Where adaptation was not validated, they give way to the prediction.
        """
        if not (
            names and self.gate.regressions and mixture.proba.keys() <= self.gate.priors.keys()
        ):
            return None
        excess = np.clip(self.gate.compute_excess(features, "shift_distance"), -2, 2)
        posterior, exponent = 0.0, np.exp(-OPTIONS.posterior_tempering * excess)
        components = mixture.predict_components(scores, target)
        for (key, probability), component in zip(mixture.proba.items(), components, strict=True):
            named = [v for name, v in scores[key].items() if name.startswith(tuple(names))]
            if named:
                tempered = softmax(exponent * np.log(softmax(np.array(named)).mean(axis=0)))
                component += mixture.get_adapted_fraction(key) * (tempered - component)
            posterior = posterior + probability * component
        return np.asarray(posterior, np.float32)

    def _compare_losses(self, folds: Sequence[Fold], key: str, target: Target) -> list[FloatArray]:
        """Return the pooled losses and the adapted ones, on the batches of one shift type."""
        batches = _select_batches(folds, key)
        return [_compute_losses(self.select_component(k), batches, target) for k in (POOLED, key)]


def _select_batches(folds: Sequence[Fold], shift_type: str) -> list[OutOfFoldScores]:
    return [batch for fold in folds for batch in fold.batches if batch.shift_type == shift_type]


def _compute_losses(
    mixture: MixtureWeights, batches: Sequence[OutOfFoldScores], target: Target
) -> FloatArray:
    """Return each batch's mean squared error, or Brier score, on its learnable rows."""
    errors = [
        (mixture.predict(b.scores, target) - target.make_targets(b.y))[b.is_learnable]
        for b in batches
    ]
    return np.array([np.sum(values**2) / max(len(values), 1) for values in errors])


def _fit_weights(
    batches: Sequence[OutOfFoldScores], key: str, target: Target, origin: Origin
) -> Weights:
    if isinstance(target, RegressionTarget):
        return fit_regression_weights(batches, key)
    return fit_classification_weights(batches, key, origin)
