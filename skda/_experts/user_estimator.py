"""The user's own estimators, which receive the user's own table."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline, make_pipeline

from skda._data.sources import Sources
from skda._data.targets import RegressionTarget, Target
from skda._experts.base import Expert, ScoredBatch
from skda._experts.pooled import OPTIONS, PooledModels, choose_model_names
from skda._experts.user_table import TableCorrector
from skda._numerics.softmax import average_scores
from skda._utils.seeds import set_random_states
from skda._utils.typing import ExpertScores, FloatArray, IntArray, Table


def name_estimators(estimator: Any, target: Target) -> dict[str, Any]:
    """Return the parameter `estimator` by name, or raise if it does not suit the label."""
    listed = list(estimator) if isinstance(estimator, list | tuple) else [estimator]
    if isinstance(target, RegressionTarget):
        if not listed or any(not hasattr(e, "predict") or is_classifier(e) for e in listed):
            raise ValueError("estimator must list one or more regressors, and no classifier.")
    elif not listed or not all(hasattr(model, "predict_proba") for model in listed):
        raise ValueError("estimator must list one or more classifiers with predict_proba.")
    return dict(make_pipeline(*listed).steps)


class UserEstimators(Expert):
    """Clones of some estimators, fitted on the table that the user passed.

    A bare estimator that rejects the table's text or missing values gets encoded rows instead.
    """

    def __init__(self, estimators: dict[str, Any], columns: IntArray | slice) -> None:
        self.estimators, self.columns = estimators, columns

    def fit(self, sources: Sources, rng: np.random.Generator) -> Self:
        self.target, self.prior, self.encoder = (
            sources.outcome,
            sources.proportions,
            sources.encoder,
        )
        self.scale = sources.thin(OPTIONS.max_rows, rng).select_columns(self.columns).relevance
        self.class_weight = sources.weighted_counts.sum(axis=0) / sources.counts.sum(axis=0)
        self.corrector = TableCorrector.fit(sources.table, sources.encoder)
        self.encoded_names: list[str] = []
        seed, named, self.estimators = int(rng.integers(2**31)), self.estimators, {}
        for name, estimator in named.items():
            self.estimators[name] = self._fit_estimator(name, estimator, sources, seed)
        return self

    def predict(self, batch: ScoredBatch, state: None) -> ExpertScores:
        table = self.corrector.correct_table(batch) if self.corrector else batch.original.table
        return {name: self._compute_scores(name, table, batch.X) for name in self.estimators}

    def _fit_estimator(self, name: str, estimator: Any, sources: Sources, seed: int) -> Any:
        if isinstance(estimator, FrozenEstimator):
            return estimator
        y = self.target.decode_for_estimator(sources.y)
        try:
            return set_random_states(clone(estimator), seed).fit(self._select(sources.table), y)
        except Exception:  # each library has its own type for unsupported input
            if isinstance(estimator, Pipeline) and _selects_columns(estimator):
                raise
        self.encoded_names.append(name)
        return set_random_states(clone(estimator), seed).fit(self._encode(sources.X), y)

    def _compute_scores(self, name: str, table: Table, X: FloatArray) -> FloatArray:
        estimator = self.estimators[name]
        is_frozen = isinstance(estimator, FrozenEstimator)
        if name in self.encoded_names:
            table = self._encode(X)
        elif not is_frozen:
            table = self._select(table)
        if isinstance(self.target, RegressionTarget):
            predictions = self.target.encode(np.reshape(estimator.predict(table), (-1, 1)))
            return self.target.apply_link(predictions, self.prior)
        labels = self.target.decode(np.arange(len(self.prior))).tolist()
        proba = pd.DataFrame(estimator.predict_proba(table), columns=list(estimator.classes_))
        if not set(labels) & set(proba.columns):
            raise ValueError(
                f"estimator predicts the classes {proba.columns.tolist()}, but y has {labels}. "
                "Pass the labels that it was fitted on."
            )
        odds = proba.reindex(columns=labels, fill_value=0).to_numpy(float) + 1e-12
        odds *= 1 if is_frozen else self.class_weight
        return self.target.apply_link(odds / odds.sum(axis=1, keepdims=True), self.prior)

    def _encode(self, X: FloatArray) -> FloatArray:
        return self.scale * X[:, self.columns]

    def _select(self, table: Table) -> Table:
        """Return the features that a binding graph admits."""
        if isinstance(self.columns, slice) or self.encoder.dense is not None:
            return table
        features = np.unique(self.encoder.columns.feature[self.columns])
        return table.iloc[:, features] if isinstance(table, pd.DataFrame) else table[:, features]


class FoldUserEstimators(UserEstimators):
    """The same in a cross-validation fold, where the default models may act as a proxy.

    They do so for a frozen estimator that has memorised the rows, whose scores say nothing about a
    new domain, and for one that rejects the held-out rows, as for an unseen category.
    """

    def fit(self, sources: Sources, rng: np.random.Generator) -> Self:
        super().fit(sources, rng)
        self.sources, self.rng, self.memorised_names = sources, rng, []
        targets = self.target.make_targets(sources.y)
        for name, estimator in self.estimators.items():
            if isinstance(estimator, FrozenEstimator):
                scores = super()._compute_scores(name, sources.table, sources.X)
                if has_memorised(self.target.apply_inverse_link(scores), targets):
                    self.memorised_names.append(name)
        return self

    @cached_property
    def proxy(self) -> PooledModels:
        names = choose_model_names(self.sources)
        return PooledModels(names, self.columns).fit(self.sources, self.rng)

    def _compute_scores(self, name: str, table: Table, X: FloatArray) -> FloatArray:
        if name not in self.memorised_names:
            try:
                return super()._compute_scores(name, table, X)
            except ValueError:
                pass
        return average_scores(self.proxy.compute_scores(X))


def has_memorised(predictions: FloatArray, targets: FloatArray) -> bool:
    """Return whether predictions are significantly underconfident, which indicates training rows.

    On unseen rows a model is calibrated or overconfident, so its residuals do not correlate
    positively with its predictions. On rows that it has overfitted they do, or they vanish.
    """
    residuals = targets - predictions
    products = np.sum(residuals * (predictions - predictions.mean(axis=0)), axis=1)
    is_underconfident = products.mean() > 2 * products.std() / np.sqrt(len(products))
    return bool(is_underconfident or np.abs(residuals).max() < 0.01)


def _selects_columns(pipeline: Pipeline) -> bool:
    """Return whether a step addresses the table's columns, which encoded rows do not match."""
    steps: Sequence[Any] = pipeline.get_params().values()
    return any(hasattr(step, "transformers") for step in steps)
