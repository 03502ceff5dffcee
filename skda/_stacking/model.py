"""The stacked ensemble at prediction time: from a batch to its state, and to predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from skda._data.batch import Batch
from skda._data.targets import RegressionTarget, Target
from skda._drift import ColumnCorrection, ColumnDriftDetector
from skda._experts.base import SOURCE_PRIOR, UNINFORMATIVE_PRIOR, ScoredBatch
from skda._numerics.class_prior import estimate_source_proportions, infer_proportions
from skda._numerics.design import is_optimized_design
from skda._numerics.ragged import concatenate_batches
from skda._numerics.selection_bias import compute_prior_factors, reweight_probabilities
from skda._stacking import cross_validation
from skda._stacking.contamination import OutlierDetector
from skda._stacking.ensemble import KNOWN, POOLED, ExpertEnsemble, ExpertStates, ScoresByShiftType
from skda._stacking.interface import DomainModel
from skda._stacking.marginalization import MarginalModel
from skda._stacking.meta_learner import MetaLearner, MixtureWeights
from skda._stacking.residual_correction import (
    FeatureScaling,
    RandomFeatureMap,
    ResidualCorrection,
    learn_correction,
    make_design_inputs,
)
from skda._stacking.source_matching import SourceEmbeddings
from skda._stacking.validation import LabeledPredictions
from skda._utils.threads import limit_threads
from skda._utils.typing import BoolArray, FloatArray, IntArray


@dataclass(frozen=True)
class InferenceOptions:
    """The settings of adaptation to a batch."""

    rows_per_class: int = 30
    max_batch_rows: int = 3000
    imputation_noise: float = 0.4
    """Imputed columns are too narrow, which the gate would take for a filter, so it sees them with
    their residual noise. The experts get this fraction of it: with none their narrowest class takes
    every row, and with all of it their widest does."""
    source_prior_rows: float = 4.0
    """The pseudo-count of a source's class proportions, against a batch of that source."""
    max_source_evidence_rows: int = 100
    """The most rows that such a batch counts for, since a miscalibration misleads all alike."""
    single_class_fraction: float = 0.6
    """A batch may be of one class if that one's proportion is this far from its prior towards 1."""
    skew_prior_rows: float = 30.0
    """Such a batch of this size is taken half for a run of that class, and half for label shift."""
    single_class_odds: tuple[float, float] = (1.0, 1.5)
    """Between these odds of one class against label shift, it comes to be taken for a run alone."""
    min_component_probability: float = 0.25
    """A shift type of this probability may well be the true one. One of four always has it."""


OPTIONS = InferenceOptions()


@dataclass(frozen=True)
class AdaptationState:
    """All that was inferred about one domain."""

    correction: ColumnCorrection
    expert_states: ExpertStates
    mixture: MixtureWeights
    mean: FloatArray
    """The mean prediction over the batch: for classes, their proportions."""
    component_means: FloatArray
    """The same under each probable shift type, as rows."""
    class_factors: FloatArray | None = None
    """The factors on the mixture's odds, for a source's batch or for missing columns."""
    residual_correction: ResidualCorrection | None = None
    labeled: LabeledPredictions | None = None
    """The leave-one-out predictions for the batch's labelled rows."""
    prior_factors: FloatArray | None = None
    """The factors on the corrected odds, where the user gave the class prior."""
    outlier_fraction: float = 0.0
    """The fraction of the batch that inference ignored, as outliers or as copies of a row."""
    converted: AdaptationState | None = None
    """The state under unconfirmed conversions, whose weight is `correction.unit_probability`."""

    @property
    def theta(self) -> Any:
        """The main expert's state under the more probable assumption, or None if it has none."""
        states, proba = self.expert_states[-1], self.mixture.proba
        is_skewed = proba.get("skewed", 0) + proba.get("one_class", 0) > 0.5
        assumption = UNINFORMATIVE_PRIOR if is_skewed else SOURCE_PRIOR
        return states.get(assumption, next(iter(states.values()), None))

    def shrink_label_shift(self, n_rows: int) -> AdaptationState:
        """Return the state for later rows, which need not share the class of a run of `n_rows`."""
        proba, shrinkage = self.mixture.proba, dict(self.mixture.shrinkage or {})
        fraction = OPTIONS.skew_prior_rows / (OPTIONS.skew_prior_rows + n_rows)
        odds = proba.get("one_class", 0) / (proba.get("skewed", 0) + 1e-12)
        fraction = float(np.interp(odds, OPTIONS.single_class_odds, (fraction, 1)))
        for key in ("one_class", "skewed"):
            shrinkage[key] = max(shrinkage.get(key, 0), fraction)
        converted = self.converted and self.converted.shrink_label_shift(n_rows)
        return replace(
            self, mixture=self.mixture._replace(shrinkage=shrinkage), converted=converted
        )


@dataclass(frozen=True)
class StackedModel(DomainModel):
    """The final experts, and the weights that cross-validation over domains gave them."""

    target: Target
    adaptation: str
    detector: ColumnDriftDetector
    ensemble: ExpertEnsemble
    meta_learner: MetaLearner
    held_out: Sequence[LabeledPredictions]
    prior: FloatArray
    """The sources' mean target."""
    merged_sources: IntArray
    """For each source, its index in the experts, which model the tiny ones as one."""
    source_counts: FloatArray
    """The weight of each class in each source."""
    source_embeddings: SourceEmbeddings
    feature_scaling: FeatureScaling
    correction_prior: FloatArray
    """The prior of the settings of a correction by labels."""
    outlier_detector: OutlierDetector | None = None
    marginal_model: MarginalModel | None = None

    @property
    def used_columns(self) -> IntArray | slice:
        return self.ensemble.pooled.columns

    @property
    def method(self) -> Any:
        """The method's main expert."""
        return self.ensemble.adaptive[-1]

    @property
    def weights(self) -> Mapping[str, Mapping[str, float]]:
        return self.meta_learner.weights

    @property
    def max_batch_rows(self) -> int:
        """The size of the cross-validated batches, unless that leaves each class very few rows.

        The experts' models are misspecified. More rows would overrule their priors further than
        was validated, and draw the classes towards whatever clusters the batch has.
        """
        requested = min(OPTIONS.rows_per_class * self.target.n_strata, OPTIONS.max_batch_rows)
        preferred = [expert.preferred_batch_rows for expert in self.ensemble.adaptive]
        return max(cross_validation.OPTIONS.max_batch_rows, requested, *preferred)

    @limit_threads()
    def predict_batches(self, batches: Sequence[Batch]) -> list[tuple[AdaptationState, FloatArray]]:
        corrections = [self.detector.detect_drift(b.packed, self.used_columns) for b in batches]
        for correction in corrections:
            correction.warn()
        results = self._predict_corrected(batches, corrections)
        for i, (batch, (state, predictions)) in enumerate(zip(batches, results, strict=True)):
            if weight := state.correction.unit_probability:
                correction = self.detector.detect_drift(batch.packed, self.used_columns, True)
                [(converted, alternative)] = self._predict_corrected([batch], [correction])
                predictions += weight * (alternative - predictions)
                means = np.vstack([state.component_means, converted.component_means])
                state = replace(
                    state, mean=predictions.mean(axis=0), component_means=means, converted=converted
                )
                results[i] = state, predictions
        return results

    def _predict_corrected(
        self, batches: Sequence[Batch], corrections: Sequence[ColumnCorrection]
    ) -> list[tuple[AdaptationState, FloatArray]]:
        arrays, is_empty = zip(
            *map(self.correct_rows, batches, corrections, strict=True), strict=True
        )
        layout, X = concatenate_batches(arrays)
        scored = self.ensemble.score_rows(X, Batch.concatenate(batches), corrections[0].excluded)
        usable, is_ignored = [], []
        for rows, empty, correction in zip(layout.rows, is_empty, corrections, strict=True):
            ignored, indices = empty.copy(), rows.start + np.flatnonzero(~empty)
            if self.outlier_detector is not None and self.adaptation != "none" and len(indices):
                packed = scored.original.packed[indices]
                ignored[~empty] = self.outlier_detector.find_contamination(X[indices], packed)
            batch = scored.take(rows.start + np.flatnonzero(~ignored))
            usable.append(replace(batch, excluded=correction.excluded))
            is_ignored.append(ignored)
        sources = [self._match_source(u, b.source) for u, b in zip(usable, batches, strict=True)]
        new = [i for i, u in enumerate(usable) if sources[i] is None and self._is_adaptable(u)]
        adapted = self._adapt_batches([usable[i] for i in new])
        inferred, results = dict(zip(new, adapted, strict=True)), []
        for i, (batch, source) in enumerate(zip(usable, sources, strict=True)):
            parts = inferred.get(i) or self._select_states(batch, source)
            state, values = self._make_state(batch, source, corrections[i], *parts)
            predictions = np.tile(state.mean, (len(is_empty[i]), 1))
            predictions[~is_ignored[i]] = values
            if (is_outlier := is_ignored[i] & ~is_empty[i]).any():
                state = replace(state, outlier_fraction=float(is_outlier.mean()))
                predictions[is_outlier] = self.predict(batches[i].take(is_outlier), state)
            results.append((state, predictions))
        return results

    @limit_threads()
    def infer_state(self, batch: Batch) -> AdaptationState:
        [(state, predictions)] = self.predict_batches([batch])
        is_open_ended = batch.class_prior is None and not batch.is_complete
        if is_open_ended and self._resembles_single_class(state):
            state = state.shrink_label_shift(len(predictions))
            predictions = self.predict(batch, state)
            state = replace(state, mean=predictions.mean(axis=0))
        return self.apply_supervision(batch, state, predictions)

    @limit_threads()
    def apply_supervision(
        self, batch: Batch, state: AdaptationState, predictions: FloatArray
    ) -> AdaptationState:
        """Return the state as the batch's labels and class prior correct its `predictions`."""
        if batch.labelled is None and batch.class_prior is None:
            return state
        X, is_empty = self.correct_rows(batch, state.correction)
        if is_empty.all():
            return state if batch.class_prior is None else replace(state, mean=batch.class_prior)
        X, predictions = X[~is_empty], predictions[~is_empty]
        if batch.labelled is not None:
            state, predictions = self._learn_from_labels(batch.labelled, X, predictions, state)
        if batch.class_prior is None:
            return state
        factors = compute_prior_factors(predictions, batch.class_prior, self.prior)
        if (labeled := state.labeled) is not None:
            reweighted = reweight_probabilities(labeled.predictions, factors)
            labeled = replace(labeled, predictions=reweighted)
        return replace(state, mean=batch.class_prior, labeled=labeled, prior_factors=factors)

    @limit_threads()
    def predict(self, batch: Batch, state: AdaptationState) -> FloatArray:
        """Return each row's prediction. A row without a usable value gets the batch's mean."""
        X, is_empty = self.correct_rows(batch, state.correction)
        predictions = self._predict_mixture(X, batch, state)
        if state.residual_correction is not None:
            predictions = state.residual_correction.apply(X, predictions)
        predictions = reweight_probabilities(predictions, state.prior_factors)
        predictions[is_empty] = state.mean
        return predictions

    def get_adapted_attributes(self, state: AdaptationState) -> dict[str, Any]:
        proba = {"whole" if key == KNOWN else key: p for key, p in state.mixture.proba.items()}
        attributes: dict[str, Any] = {"batch_kind_": pd.Series(proba, name="probability")}
        if state.theta is not None:
            attributes |= self.method.get_adapted_attributes(state.theta)
        if isinstance(self.target, RegressionTarget):
            return attributes | {"label_mean_": self.target.decode(state.mean).item()}
        return attributes | {"class_prior_": state.mean}

    def correct_rows(
        self, batch: Batch, correction: ColumnCorrection
    ) -> tuple[FloatArray, BoolArray]:
        """Return the corrected and imputed rows, and the mask of those without a usable value."""
        X = correction.apply(batch.X)
        return self.detector.imputer.impute(X), np.asarray(np.isnan(X).all(axis=1))

    def _make_state(
        self,
        batch: ScoredBatch,
        source: int | None,
        correction: ColumnCorrection,
        states: ExpertStates,
        mixture: MixtureWeights,
        scores: ScoresByShiftType,
    ) -> tuple[AdaptationState, FloatArray]:
        """Return a batch's state, and the mixture's predictions for its rows."""
        state = AdaptationState(correction, states, mixture, self.prior, self.prior[None])
        if not len(batch.X):
            return state, np.empty((0, len(self.prior)))
        if len(self._get_excluded_columns(batch.excluded)):  # `scores` saw one imputation
            components = self._predict_components(batch.X, batch.original, state)
        else:
            components = mixture.predict_components(scores, self.target)
        values, factors = mixture.average_components(components), None
        if self.marginal_model is not None:
            factors = self.marginal_model.compute_factors(
                batch.X, batch.excluded, values, self.prior
            )
        is_corrected = factors is not None or source is not None
        if factors is None:
            factors = self._update_source_prior(values, source)
        values = reweight_probabilities(values, factors)
        mean = values.mean(axis=0)
        proba = np.array(list(mixture.proba.values()))
        probable = components[proba >= OPTIONS.min_component_probability].mean(axis=1)
        means = mean[None] if is_corrected else probable
        return replace(state, mean=mean, component_means=means, class_factors=factors), values

    def _resembles_single_class(self, state: AdaptationState) -> bool:
        if isinstance(self.target, RegressionTarget):
            return False
        excess = (state.mean - self.prior) / (1 - self.prior)
        return bool(excess.max() >= OPTIONS.single_class_fraction)

    def _is_adaptable(self, batch: ScoredBatch) -> bool:
        return len(batch.X) > 0 and self.adaptation != "none"

    def _match_source(self, batch: ScoredBatch, source: int | None) -> int | None:
        """Return the source that a batch is named after, unless it is clearly unlike that one."""
        if source is None or not self._is_adaptable(batch):
            return None
        is_similar = self.source_embeddings.resembles(batch.X[:, self.used_columns], source)
        return source if is_similar else None

    def _select_states(
        self, batch: ScoredBatch, source: int | None
    ) -> tuple[ExpertStates, MixtureWeights, ScoresByShiftType]:
        """Return a source's own states or, without a source, the pooled mixture."""
        if source is None:
            states: ExpertStates = [{} for _ in self.ensemble.adaptive]
            return states, self.meta_learner.select_component(POOLED), {POOLED: batch.pooled}
        states = self.ensemble.get_source_states(self.merged_sources[source])
        scores = self.ensemble.predict(batch, states, [KNOWN])
        mixture = self.meta_learner.select_component(KNOWN)
        return states, self._restrict_mixture(mixture, scores), scores

    def _adapt_batches(
        self, batches: Sequence[ScoredBatch]
    ) -> list[tuple[ExpertStates, MixtureWeights, ScoresByShiftType]]:
        """Infer the shift type and the experts' states of each batch of a new domain."""
        diagnostics = self.ensemble.diagnostics
        noisy = [self._add_noise(self._marginalize_pooled_scores(b), 1) for b in batches]
        statistics = diagnostics.compute_statistics(
            list(map(diagnostics.extract_gate_inputs, noisy))
        )
        mixtures = [
            self.meta_learner.compute_mixture(
                values.gate_features, len(batch.X), batch.original.whole_odds
            )
            for batch, values in zip(batches, statistics, strict=True)
        ]
        inputs = [
            replace(self._add_noise(batch, OPTIONS.imputation_noise), statistics=values)
            for batch, values in zip(batches, statistics, strict=True)
        ]
        inferred = self.ensemble.infer_states(inputs, [m.proba for m in mixtures])
        return [
            (states, self._restrict_mixture(mixture, scores), scores)
            for mixture, (states, scores) in zip(mixtures, inferred, strict=True)
        ]

    def _add_noise(self, batch: ScoredBatch, factor: float) -> ScoredBatch:
        """Return the batch with `factor` times the residual noise of its excluded columns."""
        if not len(columns := self._get_excluded_columns(batch.excluded)):
            return batch
        X = batch.X.copy()
        X[:, columns] += factor * self.detector.imputer.sample_noise(len(X), columns)
        return replace(batch, X=X)

    def _get_excluded_columns(self, excluded: BoolArray) -> IntArray:
        """Return the indices of the `used_columns` that the mask `excluded` marks."""
        columns = np.arange(len(excluded))[self.used_columns]
        return columns[excluded[columns]]

    def _marginalize_pooled_scores(self, batch: ScoredBatch) -> ScoredBatch:
        """Return the batch with its pooled scores averaged over draws of the excluded columns.

        A conditional mean biases those scores, which the gate would take for label shift.
        """
        if not len(self._get_excluded_columns(batch.excluded)):
            return batch
        pooled = self._score_imputations(batch.X, batch.original, batch.excluded).pooled
        predictions = self.target.apply_inverse_link(np.array(list(pooled.values())))
        scores = self.target.apply_link(_average_draws(predictions, len(batch.X)), self.prior)
        return replace(batch, pooled=dict(zip(pooled, scores, strict=True)))

    def _restrict_mixture(
        self, mixture: MixtureWeights, scores: ScoresByShiftType
    ) -> MixtureWeights:
        """Under ``adaptation="full"``, return the mixture of the main expert alone."""
        if self.adaptation != "full":
            return mixture
        return MixtureWeights(mixture.proba, {k: {list(scores[k])[-1]: 1.0} for k in mixture.proba})

    def _update_source_prior(self, proba: FloatArray, source: int | None) -> FloatArray | None:
        """Return the factors on the odds that take a source's class prior to its batch's."""
        if source is None or isinstance(self.target, RegressionTarget):
            return None
        # The pooled experts give some probability to a class that the source lacks. Divided by a
        # prior near zero, that would be overwhelming evidence for the class.
        prior = 0.9 * self._source_proportions[source] + 0.1 * self.prior
        tempering = max(len(proba) / OPTIONS.max_source_evidence_rows, 1)
        alpha = OPTIONS.source_prior_rows * tempering * prior
        factors = infer_proportions(np.log(proba / prior + 1e-300), alpha) / prior
        # The update fades out where sampling explains the deviance.
        deviance = 2 * np.log(proba @ factors).sum() / tempering
        return factors ** max(1 - ((len(prior) + 3) / max(deviance, 1e-9)) ** 2, 0)

    @cached_property
    def _source_proportions(self) -> FloatArray:
        return estimate_source_proportions(self.source_counts)

    def _learn_from_labels(
        self, labelled: Batch, X: FloatArray, predictions: FloatArray, state: AdaptationState
    ) -> tuple[AdaptationState, FloatArray]:
        """Return the state and the `predictions` for `X`, as the labelled rows correct them."""
        X_labelled, is_empty = self.correct_rows(labelled, state.correction)
        if is_empty.all():
            return state, predictions
        X_labelled, labelled = X_labelled[~is_empty], labelled.take(~is_empty)
        y = np.asarray(labelled.y, float if isinstance(self.target, RegressionTarget) else int)
        features = RandomFeatureMap.fit(self.feature_scaling, X, predictions.shape[1], self.target)
        expected = self._predict_mixture(X_labelled, labelled, state)
        design_inputs = make_design_inputs(
            self.feature_scaling, self.target, (X, predictions), (X_labelled, expected)
        )
        is_design = is_optimized_design(*design_inputs)
        correction, labeled = learn_correction(
            features, self.correction_prior, X_labelled, expected, y, state.mean, is_design
        )
        predictions = correction.apply(X, predictions)
        mean = predictions.mean(axis=0)
        return replace(
            state, mean=mean, residual_correction=correction, labeled=labeled
        ), predictions

    def _predict_mixture(self, X: FloatArray, batch: Batch, state: AdaptationState) -> FloatArray:
        predictions = state.mixture.average_components(self._predict_components(X, batch, state))
        predictions = reweight_probabilities(predictions, state.class_factors)
        if state.converted is None:
            return predictions
        weight = state.correction.unit_probability
        return predictions + weight * (self.predict(batch, state.converted) - predictions)

    def _predict_components(
        self, X: FloatArray, batch: Batch, state: AdaptationState
    ) -> FloatArray:
        """Return each shift type's predictions, averaged over draws of the excluded columns."""
        scored = self._score_imputations(X, batch, state.correction.excluded)
        scores = self.ensemble.predict(scored, state.expert_states, state.mixture.proba)
        return _average_draws(state.mixture.predict_components(scores, self.target), len(X))

    def _score_imputations(self, X: FloatArray, batch: Batch, excluded: BoolArray) -> ScoredBatch:
        """Return all rows under each draw of the excluded columns in turn, as one batch."""
        columns = self._get_excluded_columns(excluded)
        if self.marginal_model is not None:
            columns = columns[~self.marginal_model.spread_columns[columns]]
        if len(draws := self.detector.imputer.draw_imputations(X, columns)) > 1:
            X, batch = np.concatenate(draws), batch.take(np.tile(np.arange(len(X)), len(draws)))
        return self.ensemble.score_rows(X, batch, excluded)


def _average_draws(predictions: FloatArray, n_rows: int) -> FloatArray:
    """Reduce the shape (n, n_draws * n_rows, n_scores) to (n, n_rows, n_scores)."""
    if predictions.shape[1] == n_rows:
        return predictions
    return predictions.reshape(len(predictions), -1, n_rows, predictions.shape[2]).mean(axis=1)
