"""The default models of the pooled sources, which do not adapt."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skda._data.sources import Sources
from skda._data.targets import RegressionTarget
from skda._experts.base import Expert, ScoredBatch
from skda._experts.full_boosting import FullBoosting
from skda._numerics.extra_trees import ExtraTrees
from skda._numerics.kernel_models import (
    FourierLogistic,
    KernelLogistic,
    KernelRidge,
    LinearModel,
    fit_ridge,
)
from skda._numerics.trees import (
    TreeEnsemble,
    fit_boosting,
    fit_forest,
)
from skda._utils.typing import ExpertScores, FloatArray, IntArray


@dataclass(frozen=True)
class PooledOptions:
    """The sizes of the models' inputs."""

    max_rows: int = 30_000
    """All experts learn from a sample of this size, but for boosting and the user's estimator."""
    min_full_rows: int = 6000
    """From this size, the final boosting is full-size, and so stronger than the folds'."""
    max_full_columns: int = 500
    max_tree_columns: int = 100
    max_boosted_classes: int = 20
    """Each round takes a tree per class, so with more classes there are too few rounds."""
    n_extra_trees: int = 20
    min_split_rows: int = 9
    """The regression forest's size. A large table has larger leaves."""


OPTIONS = PooledOptions()


@dataclass(frozen=True)
class ResidualForest:
    """A linear model, and a forest on its residuals."""

    linear: LinearModel
    forest: TreeEnsemble

    def predict(self, X: FloatArray) -> FloatArray:
        return self.linear.predict(X) + self.forest.predict(X)


class PooledModels(Expert):
    """Some models by name, fitted on the same rows with each column scaled by its relevance.

    `names` are among "forest", "boosting" and "kernel", with "fourier" for classes and
    "linear_forest" for a continuous label.
    """

    is_full_size = False
    """Whether boosting is grown on all rows until early stopping ends it."""

    def __init__(
        self,
        names: Collection[str],
        columns: IntArray | slice = slice(None),
        is_full_size: bool = False,
    ) -> None:
        self.names, self.columns, self.is_full_size = names, columns, is_full_size

    def fit(self, sources: Sources, rng: np.random.Generator) -> Self:
        all_sources = sources
        sources = sources.thin(OPTIONS.max_rows, rng).select_columns(self.columns)
        self.target, self.prior = sources.outcome, sources.proportions
        self.scale, self.class_weight = sources.relevance, None
        if isinstance(self.target, RegressionTarget):
            self.scale = self.scale / np.sqrt(len(self.scale))
        elif np.ptp(sources.weight):
            # Correcting the odds after the fit lets a model learn from every row of a rare class.
            self.class_weight = sources.weighted_counts.sum(axis=0) / sources.counts.sum(axis=0)
        self.models = self._fit_models(self.scale * sources.X, sources, all_sources, rng)
        return self

    def predict(self, batch: ScoredBatch, state: None) -> ExpertScores:
        return self.compute_scores(batch.X, batch.original)

    def compute_scores(self, X: FloatArray, original: Any = None) -> ExpertScores:
        """Return each model's scores on encoded rows. A full-size one needs their `Batch` too."""
        scaled = self.scale * X[:, self.columns]
        predictions = np.array(
            [
                m.predict(X, original) if isinstance(m, FullBoosting) else m.predict(scaled)
                for m in self.models.values()
            ]
        )
        if self.class_weight is not None:
            is_sampled = [not isinstance(model, FullBoosting) for model in self.models.values()]
            predictions[is_sampled] *= self.class_weight
            predictions /= predictions.sum(axis=2, keepdims=True)
        return dict(zip(self.models, self.target.apply_link(predictions, self.prior), strict=True))

    def _fit_models(
        self, X: FloatArray, sources: Sources, all_sources: Sources, rng: np.random.Generator
    ) -> dict[str, Any]:
        y, targets, seed = sources.y, self.target.make_targets(sources.y), int(rng.integers(2**30))
        columns = select_tree_columns(self.scale)
        linear = fit_ridge(X, y) if isinstance(self.target, RegressionTarget) else None

        def fit_model(name: str) -> Any:
            match name, linear:
                case "boosting", _ if self.is_full_size:
                    used = np.arange(len(all_sources.columns.variable))[self.columns]
                    used = used[select_tree_columns(self.scale, OPTIONS.max_full_columns)]
                    return FullBoosting.fit(all_sources, used, targets.shape[1], seed)
                case "boosting", _:
                    return fit_boosting(X, targets, columns, seed)
                case "forest", None:
                    return fit_forest(X, targets, columns, 1, seed)
                case "forest", _:
                    count, size = OPTIONS.n_extra_trees, max(OPTIONS.min_split_rows, len(y) // 1000)
                    trees = ExtraTrees.fit(X[:, columns], y.round(6), count, rng, size)
                    return trees.map_columns(columns)
                case "linear_forest", LinearModel() as model:
                    forest = fit_forest(X, targets - model.predict(X), columns, 5, seed + 1)
                    return ResidualForest(model, forest)
                case "kernel", LinearModel() as model:
                    return KernelRidge.fit(X, y, sources.domain, model, rng)
                case "fourier", None:
                    return FourierLogistic.fit(X, y, rng)
            return KernelLogistic.fit(X, y, rng)

        return {name: fit_model(name) for name in self.names}


def select_tree_columns(relevance: FloatArray, count: int = OPTIONS.max_tree_columns) -> IntArray:
    """Return the sorted indices of the most relevant columns."""
    return np.sort(np.argsort(-relevance, kind="stable")[:count])


def is_large(sources: Sources) -> bool:
    """Return whether the final pooled models are substantially stronger than the folds'."""
    return len(sources.y) >= OPTIONS.min_full_rows


def is_boosted(sources: Sources) -> bool:
    """Return whether the classes are few enough for gradient boosting."""
    return sources.n_classes <= OPTIONS.max_boosted_classes


def choose_model_names(sources: Sources) -> tuple[str, ...]:
    """Return the default `PooledModels` for the sources' label."""
    if isinstance(sources.outcome, RegressionTarget):
        return "forest", "boosting", "linear_forest", "kernel"
    return ("forest", "kernel", "boosting") if is_boosted(sources) else ("forest", "kernel")
