"""Fitting on a Dask DataFrame that does not fit in memory.

The estimator is fitted on a bounded sample. Its gradient boosting is then trained again on all
rows, on the cluster, by LightGBM's Dask interface.
"""

import sys
import warnings
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from skda._data.batch import Batch
from skda._data.frames import is_dask_frame
from skda._data.validation import check_weights, split_domains
from skda._experts.full_boosting import FullBoosting
from skda._numerics import trees
from skda._utils.seeds import draw_seed
from skda._utils.typing import FloatArray


@dataclass(frozen=True)
class DistributedOptions:
    """The size of the sample that the client holds."""

    max_rows: int = 300_000
    max_values: int = 30_000_000


OPTIONS = DistributedOptions()


class FitArguments(NamedTuple):
    """The arguments of `fit`: Dask collections, or one partition of each."""

    X: Any
    y: Any
    groups: Any
    sample_weight: Any


@dataclass(frozen=True)
class PartitionedTable:
    """A labelled Dask DataFrame that is larger than the sample."""

    partitions: list[FitArguments]
    """Each partition's delayed arguments."""
    n_rows: int
    sample_fraction: float

    @classmethod
    def from_arguments(cls, X: Any, y: Any, groups: Any, sample_weight: Any) -> Self | None:
        """Return None unless `X` is a large Dask DataFrame, and a `distributed.Client` is open."""
        if not is_dask_frame(X) or not _has_client():
            return None
        n_rows, size = len(X), min(OPTIONS.max_rows, OPTIONS.max_values // len(X.columns))
        if n_rows <= size:
            return None
        parts = []
        for name, data in FitArguments(X, y, groups, sample_weight)._asdict().items():
            is_omitted = data is None and name != "y"
            if not is_omitted and getattr(data, "npartitions", 0) != X.npartitions:
                raise ValueError(
                    f"X is a Dask DataFrame of {X.npartitions} partitions, so {name} must be a "
                    "Dask Series with the same partitions, such as a column of the same table."
                )
            parts.append([None] * X.npartitions if is_omitted else data.to_delayed())
        return cls(list(map(FitArguments, *parts, strict=True)), n_rows, size / n_rows)

    def draw_sample(self, estimator: Any) -> FitArguments:
        """Return a uniform sample, extended to hold every domain and class."""
        import dask

        seed = draw_seed(estimator.random_state)
        sample = partial(
            _sample_partition,
            self.sample_fraction,
            estimator.domain_column,
            is_classifier(estimator),
        )
        samples = dask.compute(
            *(dask.delayed(sample)((seed, i), *part) for i, part in enumerate(self.partitions))
        )
        return FitArguments(
            *(
                None if parts[0] is None else pd.concat(parts)
                for parts in zip(*samples, strict=True)
            )
        )

    def refit_boosting(self, estimator: Any) -> None:
        """Replace the boosting of an estimator that was fitted on the sample, if it has one."""
        import dask
        import dask.array as da
        from lightgbm.dask import DaskLGBMRegressor

        ensemble = getattr(estimator._model_, "ensemble", None)
        models = getattr(getattr(ensemble, "pooled", None), "models", {})
        if not isinstance(boosting := models.get("boosting"), FullBoosting):
            return
        shared, n_inputs = dask.delayed(estimator, traverse=False), len(boosting.trees.columns)
        blocks = [dask.delayed(_encode_partition)(shared, boosting, *p) for p in self.partitions]
        data = da.concatenate(
            [da.from_delayed(block, (np.nan, n_inputs + 2), np.float32) for block in blocks]
        )
        n_outputs = len(estimator._model_.prior)
        params = trees.make_full_boosting_params(
            self.n_rows, n_outputs, len(boosting.levels), draw_seed(estimator.random_state)
        )
        del params["num_threads"]
        # The Dask interface has no early stopping, so the sample's number of rounds is used. The
        # regressor takes any objective, and unlike the classifier needs no class on every worker.
        model = DaskLGBMRegressor(n_estimators=boosting.trees.booster.current_iteration(), **params)
        categorical = list(range(len(boosting.columns), n_inputs))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Parameter n_jobs will be ignored")
            model.fit(data[:, :-2], data[:, -2], data[:, -1], categorical_feature=categorical)
        refitted = replace(boosting.trees, model=model.booster_.model_to_string())
        models["boosting"] = replace(boosting, trees=refitted)


def _has_client() -> bool:
    try:
        sys.modules["distributed"].default_client()
    except KeyError, ValueError:
        return False
    return True


def _sample_partition(
    fraction: float, domain_column: Any, has_classes: bool, seed: tuple[int, int], *arguments: Any
) -> list[Any]:
    part = FitArguments(*arguments)
    is_sampled = np.random.default_rng(seed).random(len(part.X)) < fraction
    if len(part.X):
        domains = split_domains(part.X, part.groups, domain_column)[1]
        for key in domains, part.y if has_classes else None:
            if key is not None:
                is_sampled |= ~pd.Index(key).duplicated()
    return [None if data is None else data[is_sampled] for data in part]


def _encode_partition(estimator: Any, boosting: FullBoosting, *arguments: Any) -> FloatArray:
    """Return a partition's inputs of the trees, with its labels and weights as two more columns."""
    part = FitArguments(*arguments)
    if not (n_rows := len(part.X)):
        return np.empty((0, len(boosting.trees.columns) + 2), np.float32)
    table = split_domains(part.X, part.groups, estimator._domain_column_)[0]
    batch = Batch(estimator._pack(table), estimator._encoder_.columns)
    inputs = boosting.make_inputs(estimator._model_.detector.imputer.impute(batch.X), batch)
    y = estimator._outcome_.encode_partial_labels(part.y, n_rows)
    weight = np.ones(n_rows) if part.sample_weight is None else part.sample_weight.to_numpy(float)
    if weight.any():
        check_weights(weight, n_rows)
    if np.isnan(y).any():
        raise ValueError("y has missing values. Drop those rows before the fit.")
    return np.column_stack([inputs, y, weight]).astype(np.float32)
