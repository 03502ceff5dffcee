"""A classifier's scores and class prior, as labels show them and as its probabilities imply them.

Both are computed from soft labels: each row's probability of each class. Known labels are the
special case of zeros and ones.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from math import hypot

import numpy as np
import pandas as pd
from scipy.special import softmax

from skda._data.targets import ClassificationTarget
from skda._evaluation.assessment.class_prior import (
    ClassPriorEstimator,
    PredictedPrior,
    compute_error_rate,
    compute_total_variation,
)
from skda._evaluation.assessment.diagnostics import BatchDiagnostics
from skda._evaluation.assessment.intervals import ArcsineScale, RootScale, Statistic, Statistics
from skda._evaluation.assessment.options import OPTIONS
from skda._numerics.class_prior import fit_sinkhorn_weights
from skda._stacking.validation import LabeledPredictions
from skda._utils.typing import FloatArray, IntArray


@dataclass(frozen=True)
class ClassificationStatistics:
    """A classifier's scores, keyed by name, and per-class values, keyed by (table, class code)."""

    target: ClassificationTarget
    apply_wrappers: Callable[[FloatArray], tuple[FloatArray, IntArray]]
    """From raw probabilities to the user's, and the decisions: class weights, calibration and a
    threshold."""
    source_priors: FloatArray
    """The class proportions of each held-out source, as rows."""
    prior_estimator: ClassPriorEstimator | None = None
    """None with fewer than two held-out sources."""
    set_threshold: float | None = None
    """That of `predict_set`, or None if the model has no calibration rows."""
    diagnostics: BatchDiagnostics = field(default_factory=BatchDiagnostics)
    is_prior_known: bool = False
    """These two describe the assessed batch."""

    def compute_expected(self, proba: FloatArray) -> Statistics:
        """Return the statistics that the assessed batch should have."""
        diagnostics, soft_labels = self.diagnostics, self._make_soft_labels(proba)
        pooled = proba if diagnostics.pooled is None else diagnostics.pooled
        if self.is_prior_known:
            pooled = _match_prior(pooled, proba.mean(axis=0))
        factor = _compute_spread_factor(proba, pooled)
        scenarios = [
            self._compute_statistics(proba, labels)
            for labels in self._make_alternative_labels(proba, soft_labels)
        ]
        if len(self.source_priors) and not self.is_prior_known:
            # An unsure model also misses part of a label shift.
            prior = proba.mean(axis=0)
            fraction = OPTIONS.missed_label_shift * compute_error_rate(proba) ** 0.5
            missed = fraction * (prior - self.source_priors.mean(axis=0))
            scenarios.append(_make_prior_statistics((prior + missed).clip(0, 1), len(proba)))
        return {
            name: statistic._replace(
                spread_factor=factor,
                alternatives=tuple(values[name].value for values in scenarios if name in values),
            )
            for name, statistic in self._compute_statistics(proba, soft_labels).items()
        }

    def compare_held_out(self, batch: LabeledPredictions) -> tuple[Statistics, Statistics]:
        """Return the expected and the observed statistics of a held-out source."""
        # Its errors must be those of the same estimator as the assessed batch has.
        posterior = None if self.diagnostics.posterior is None else batch.posterior
        diagnostics = BatchDiagnostics(batch.pooled, posterior=posterior)
        source = replace(self, diagnostics=diagnostics, is_prior_known=False)
        return source.compute_expected(batch.predictions), self.compute_observed(batch)

    def compute_observed(self, batch: LabeledPredictions) -> Statistics:
        """Return the statistics of labelled rows, except those that need an absent class."""
        return self._compute_statistics(batch.predictions, self.target.make_targets(batch.y))

    def compare_labeled(
        self, proba: FloatArray, labeled: LabeledPredictions, is_representative: bool
    ) -> tuple[Statistics, Statistics]:
        """Return the expected and the observed statistics of the labelled rows.

        Rows that were chosen by class inform only each class's scores, so they are weighted to the
        batch's class prior. For a class that they lack, the batch's soft labels count as one row.
        """
        soft_labels, targets = self._make_soft_labels(proba), self.target.make_targets(labeled.y)
        if is_representative:
            factors = soft_labels.mean(axis=0) / proba.mean(axis=0).clip(1e-12)
            shrunk = softmax(np.log(labeled.predictions * factors + 1e-300), axis=1)
            expected = self._compute_statistics(labeled.predictions, shrunk)
            if self.diagnostics.posterior is not None:
                # The labelled rows have no posterior, so they take its effect on the whole batch.
                before, after = (
                    self._compute_statistics(proba, labels)
                    for labels in (_match_prior(proba, soft_labels.mean(axis=0)), soft_labels)
                )
                for name in expected.keys() & before.keys() & after.keys():
                    value = expected[name].value + after[name].value - before[name].value
                    limit = np.inf if name == "log_loss" else 1
                    expected[name] = expected[name]._replace(value=np.clip(value, 0, limit))
            return expected, self.compute_observed(labeled)
        absent = ~targets.any(axis=0) * soft_labels / soft_labels.sum(axis=0).clip(1e-12)
        rows, weights = np.vstack([labeled.predictions, proba]), np.vstack([targets, absent])
        observed = self._compute_scores(rows, weights, soft_labels.mean(axis=0))
        return self._compute_statistics(proba, soft_labels), observed

    def build_tables(self, intervals: pd.DataFrame) -> dict[str, pd.DataFrame]:
        """Split the intervals of all statistics into the tables of an `Assessment`."""
        codes, tables = range(self.target.n_strata), {}
        for name in ("class_prior", "class_coverage"):
            if (name, 0) in intervals.index:
                rows = intervals.loc[[(name, code) for code in codes]]
                tables[name] = rows.set_axis(pd.Index(self.target.labels, name="class"))
        prior = tables["class_prior"]
        normalized = prior["estimate"] / prior["estimate"].sum()
        prior["estimate"] = normalized.clip(prior["low"], prior["high"])
        names = [name for name in intervals.index if isinstance(name, str)]
        scores = intervals.loc[names].set_axis(names)
        if len(codes) == 2:  # balanced accuracy is their mean, so their intervals bound it
            bounds = scores.reindex(["sensitivity", "specificity"]).mean(skipna=False)
            balanced = scores.loc["balanced_accuracy"]
            scores.loc["balanced_accuracy"] = balanced.clip(bounds["low"], bounds["high"])
        return {"scores": scores} | tables

    def _make_soft_labels(self, proba: FloatArray) -> FloatArray:
        """Return the probabilities of the true labels, whose mean is the estimated class prior."""
        pooled, posterior = self.diagnostics.pooled, self.diagnostics.posterior
        if self.prior_estimator is not None and not self.is_prior_known:
            predicted = PredictedPrior.from_predictions(proba, pooled, posterior)
            prior = self.prior_estimator.estimate_prior(predicted)
            return _match_prior(proba if posterior is None else posterior, prior)
        return proba if posterior is None else _match_prior(posterior, proba.mean(axis=0))

    def _make_alternative_labels(
        self, proba: FloatArray, soft_labels: FloatArray
    ) -> Iterator[FloatArray]:
        """Yield the soft labels of other plausible explanations of the batch."""
        diagnostics = self.diagnostics
        if diagnostics.component_priors is not None and not self.is_prior_known:
            for prior in diagnostics.component_priors:
                yield _match_prior(soft_labels, prior)
        if diagnostics.excess_scatter > OPTIONS.max_excess_scatter:
            # The excess may be all that separates the predicted classes.
            weight = np.exp(-2 * diagnostics.excess_scatter)
            yield weight * soft_labels + (1 - weight) * soft_labels.mean(axis=0)
        if diagnostics.outlier_fraction > OPTIONS.max_outlier_fraction:
            is_other = 1 - self.target.make_targets(self.apply_wrappers(proba)[1])
            wrong_labels = is_other / (proba.shape[1] - 1)
            yield np.where(diagnostics.is_outlier[:, None], wrong_labels, soft_labels)

    def _compute_statistics(self, proba: FloatArray, soft_labels: FloatArray) -> Statistics:
        prior = soft_labels.mean(axis=0)
        scores = self._compute_scores(proba, soft_labels, prior)
        return scores | _make_prior_statistics(prior, len(proba))

    def _compute_scores(
        self, proba: FloatArray, soft_labels: FloatArray, prior: FloatArray
    ) -> Statistics:
        """Score each class on its own rows, and weight the classes by `prior`."""
        raw_proba, (proba, decisions) = proba, self.apply_wrappers(proba)
        scale, counts = ArcsineScale(OPTIONS.proportion_spread), soft_labels.sum(axis=0)
        sizes, presence = counts.clip(1e-12), counts.clip(max=1)
        row_weights = soft_labels / sizes
        recall = np.sum(row_weights * self.target.make_targets(decisions), axis=0)
        n_rows = 1 / float(np.sum(prior**2 / sizes))
        n_balanced = float(presence.sum() ** 2 / np.sum(presence**2 / sizes))
        losses = -np.log(proba.clip(np.finfo(float).eps))
        loss, square = (prior @ np.sum(row_weights * losses**k, axis=0) + 1e-12 for k in (1, 2))
        n_loss = 4 * n_rows / max(square / loss - loss, 0.1)
        statistics: Statistics = {
            "accuracy": Statistic(prior @ recall, n_rows, scale),
            "balanced_accuracy": Statistic(presence @ recall / presence.sum(), n_balanced, scale),
            "log_loss": Statistic(loss, n_loss, RootScale(OPTIONS.log_loss_spread)),
        }
        if len(prior) == 2:
            statistics |= _compute_binary_scores(proba[:, 1], decisions, soft_labels, prior)
        if self.set_threshold is not None:
            members = 1 - raw_proba <= self.set_threshold
            members[np.arange(len(proba)), proba.argmax(axis=1)] = True
            for code, coverage in enumerate(np.sum(row_weights * members, axis=0)):
                # The expected coverage of an absent class has a maximally wide interval.
                statistics["class_coverage", code] = Statistic(
                    coverage, max(counts[code], 0.1), scale
                )
        return statistics


def _compute_binary_scores(
    risk: FloatArray, decisions: IntArray, soft_labels: FloatArray, prior: FloatArray
) -> Statistics:
    """Return the scores that the classes present define, with the classes weighted by `prior`."""
    scale, counts = ArcsineScale(OPTIONS.proportion_spread), soft_labels.sum(axis=0)
    row_weights = soft_labels / counts.clip(1e-12)
    false_positive_rate, sensitivity = (decisions @ row_weights).clip(0, 1)
    statistics = {}
    if counts.all():
        ranks = np.unique(-risk, return_inverse=True)[1]
        negative, positive = (np.bincount(ranks, weights) for weights in row_weights.T)
        true_positives, false_positives = prior[1] * positive.cumsum(), prior[0] * negative.cumsum()
        precisions = true_positives / (true_positives + false_positives).clip(1e-300)
        auc = negative @ (positive.cumsum() - positive / 2)
        statistics["roc_auc"] = Statistic(auc, 3 / float(np.sum(1 / counts)), scale)
        statistics["average_precision"] = Statistic(positive @ precisions, counts[1], scale)
    if counts[1]:
        statistics["sensitivity"] = Statistic(sensitivity, counts[1], scale)
    if counts[0]:
        statistics["specificity"] = Statistic(1 - false_positive_rate, counts[0], scale)
    true_fraction, flagged_count = prior[1] * sensitivity, max(int(decisions.sum()), 1)
    flagged_fraction = true_fraction + prior[0] * false_positive_rate + 1e-300
    f1 = 2 * true_fraction / (flagged_fraction + prior[1])
    return statistics | {
        "precision": Statistic(true_fraction / flagged_fraction, flagged_count, scale),
        "f1": Statistic(f1, counts[1] + flagged_count / 2, scale),
    }


def _make_prior_statistics(prior: FloatArray, row_count: int) -> Statistics:
    scale = ArcsineScale(OPTIONS.prior_spread, is_biased=False)
    return {("class_prior", code): Statistic(p, row_count, scale) for code, p in enumerate(prior)}


def _match_prior(proba: FloatArray, prior: FloatArray) -> FloatArray:
    """Return `proba` with each class's odds multiplied by one factor, to a mean of `prior`."""
    scores = np.log(proba / proba.mean(axis=0).clip(1e-12) + 1e-300)
    return softmax(scores + fit_sinkhorn_weights(scores, prior + 1e-12), axis=1)


def _compute_spread_factor(proba: FloatArray, pooled: FloatArray) -> float:
    """Return how much less reliable the estimates are than where adaptation changes nothing."""
    prior_distance = compute_total_variation(proba.mean(axis=0), pooled.mean(axis=0))
    row_distance = compute_total_variation(proba, pooled).mean()
    return hypot(
        1,
        OPTIONS.prior_disagreement_weight * prior_distance,
        OPTIONS.row_disagreement_weight * row_distance,
    )
