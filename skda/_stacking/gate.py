"""The classifier of a batch's shift type, trained on simulated batches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneGroupOut

from skda._numerics.softmax import expand_binary_coef
from skda._utils.typing import FloatArray, IntArray


class GateOverride(NamedTuple):
    """Excludes some shift types where a feature exceeds a `quantile` of the `reference` types.

    Their probability passes to `replacement` between the two `margins`. The first margin allows
    for chance, since there are few sources.
    """

    excluded: tuple[str, ...]
    replacement: str
    reference: tuple[str, ...]
    margins: tuple[float, float]
    quantile: float = 1.0


OVERRIDES = {
    # A batch as wide as several classes is not of one, however unusual its class proportions are.
    "spread": GateOverride(("one_class",), "skewed", ("one_class",), (0.1, 0.3), 0.85),
    # A very large shift biases the pooled classifiers, which looks like label shift.
    "shift_distance": GateOverride(
        ("skewed", "one_class"), "whole", ("whole", "skewed", "one_class"), (0.75, 1.5)
    ),
}


@dataclass(frozen=True)
class GateOptions:
    """The regularisation of the gate."""

    batch_sizes: tuple[int, int, int] = (1, 10, 60)
    """The row counts of a single row, a small batch and a large one, which has its own gate."""
    weak_penalty: float = 3.0
    """Used for large batches if held-out folds confirm it, as where the sources are alike."""
    default_penalty: float = 12.0
    strong_penalty: float = 90.0
    """Used if the features do worse than chance on held-out folds. It leaves about the prior."""
    overconfidence_factor: float = 0.7
    """A gate is overconfident if this multiple of its logits predicts held-out folds better."""
    max_z_score: float = 1.5
    """Features are clipped here, so that one beyond the sources' range does not decide alone."""


OPTIONS = GateOptions()


class GateSample(NamedTuple):
    """The features of one simulated batch."""

    shift_type: str
    is_small: bool
    features: dict[str, float]


class GateRegression(NamedTuple):
    """Multinomial logistic regression on standardised features."""

    mean: FloatArray
    scale: FloatArray
    coef: FloatArray
    intercept: FloatArray

    @classmethod
    def fit(cls, X: FloatArray, y: IntArray, penalty: float) -> Self:
        mean, scale = X.mean(axis=0), X.std(axis=0) + 1e-3
        model = LogisticRegression(alpha=penalty, solver="newton-cholesky")
        model.fit(((X - mean) / scale).clip(-OPTIONS.max_z_score, OPTIONS.max_z_score), y)
        coef = expand_binary_coef(np.vstack([model.coef_.T, model.intercept_]))
        return cls(mean, scale, coef[:-1], coef[-1])

    def compute_logits(self, X: FloatArray) -> FloatArray:
        """Return the shift types' log odds, under equal prior probabilities."""
        z_scores = ((X - self.mean) / self.scale).clip(-OPTIONS.max_z_score, OPTIONS.max_z_score)
        return z_scores @ self.coef + self.intercept


@dataclass(frozen=True)
class Gate:
    """The probability of each shift type, given a batch's features."""

    priors: dict[str, float]
    feature_names: Sequence[str]
    regressions: Sequence[GateRegression]
    """For small batches and for large ones, or empty without cross-validation."""
    thresholds: dict[str, float]
    """For each feature of `OVERRIDES` that applies, its quantile on the reference types."""

    @classmethod
    def fit(cls, folds: Sequence[Sequence[GateSample]], priors: dict[str, float]) -> Self:
        if not (samples := [sample for fold in folds for sample in fold]):
            return cls(priors, [], [], {})
        shift_types, is_small = (np.array([sample[i] for sample in samples]) for i in (0, 1))
        names, y = list(samples[0].features), np.argmax(shift_types[:, None] == list(priors), 1)
        X = np.array([[sample.features[name] for name in names] for sample in samples])
        fold_index, is_large = np.repeat(np.arange(len(folds)), list(map(len, folds))), ~is_small
        penalty = choose_penalty(X[is_large], y[is_large], fold_index[is_large])
        regressions = [
            GateRegression.fit(X[is_small], y[is_small], OPTIONS.default_penalty),
            GateRegression.fit(X[is_large], y[is_large], penalty),
        ]
        thresholds = {
            name: float(
                np.quantile(
                    X[is_large & np.isin(shift_types, rule.reference), names.index(name)],
                    rule.quantile,
                )
            )
            for name, rule in OVERRIDES.items()
            if name in names
        }
        return cls(priors, names, regressions, thresholds)

    def compute_excess(self, features: Mapping[str, float], name: str) -> float:
        """Return a feature less its mean over the large simulated batches."""
        return features[name] - self.regressions[-1].mean[self.feature_names.index(name)]

    def predict_proba(self, features: Mapping[str, float], n_rows: int) -> dict[str, float]:
        """Interpolate between the batch sizes. A single row shows no shift type, and is "whole"."""
        if not self.regressions:
            return {"whole": 1.0}
        x = np.array([features[name] for name in self.feature_names])
        logits = [model.compute_logits(x) for model in self.regressions]
        position = np.interp(np.log(n_rows), np.log(OPTIONS.batch_sizes), [0, 1, 2])
        size_weights = np.maximum(1 - np.abs(position - np.arange(3)), 0)
        values = size_weights[1:] @ softmax(logits + np.log(list(self.priors.values())), axis=1)
        proba = dict(zip(self.priors, values.tolist(), strict=True))
        proba["whole"] += float(size_weights[0])
        for name, threshold in self.thresholds.items():
            rule = OVERRIDES[name]
            strength = float(np.interp(features[name] - threshold, rule.margins, (0, 1)))
            for shift_type in rule.excluded:
                proba[rule.replacement] += strength * proba[shift_type]
                proba[shift_type] *= 1 - strength
        return proba


def choose_penalty(X: FloatArray, y: IntArray, fold_index: IntArray) -> float:
    """Evaluate the weakly penalised gate on each fold, having fitted it on the others."""
    if fold_index.max() < 2:  # the few sources of one fold are too little evidence
        return OPTIONS.default_penalty
    logits = np.empty((len(y), y.max() + 1))
    for train, test in LeaveOneGroupOut().split(X, y, fold_index):
        model = GateRegression.fit(X[train], y[train], OPTIONS.weak_penalty)
        logits[test] = model.compute_logits(X[test])
    chance, shrunk, unshrunk = (
        log_softmax(factor * logits, axis=1)[np.arange(len(y)), y].sum()
        for factor in (0, OPTIONS.overconfidence_factor, 1)
    )
    if unshrunk < chance:
        return OPTIONS.strong_penalty
    return OPTIONS.weak_penalty if unshrunk > shrunk else OPTIONS.default_penalty
