"""Random forests and gradient boosting on LightGBM, for classification and regression.

Targets have shape (n_rows, n_outputs): class indicators, or one continuous column.
"""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import lightgbm
import numpy as np
from numpy.typing import NDArray

from skda._numerics.softmax import expand_binary_coef, softmax
from skda._utils.typing import FloatArray, IntArray


@dataclass(frozen=True)
class TreeOptions:
    """The size of the tree ensembles."""

    forest_size: int = 15
    max_forest_leaves: int = 1000
    rows_per_boosted_tree: int = 75
    boosted_tree_range: tuple[int, int] = (32, 80)
    rows_per_leaf: int = 250
    full_learning_rate: float = 0.15
    full_max_rounds: int = 250
    full_leaf_range: tuple[int, int] = (31, 127)
    category_penalty: float = 100.0
    validation_fraction: float = 0.06
    early_stopping_rounds: int = 10


OPTIONS = TreeOptions()


@dataclass(frozen=True)
class TreeEnsemble:
    """A fitted LightGBM model in its text format, which is stable between releases."""

    model: str
    columns: IntArray
    """The input columns that the trees read."""
    leaf_values: FloatArray | None = None
    """For a forest, the mean target in each leaf, of shape (n_trees, n_leaves, n_outputs)."""

    @cached_property
    def booster(self) -> lightgbm.Booster:
        return lightgbm.Booster(model_str=self.model)

    def predict(self, X: FloatArray, start: FloatArray | None = None) -> FloatArray:
        """Return the expected targets, given the scores from which any boosting started."""
        rows, is_forest = select_tree_inputs(X, self.columns), self.leaf_values is not None
        if start is not None:
            output = np.reshape(
                self.booster.predict(rows, raw_score=True, num_threads=1), (len(X), -1)
            )
            if start.shape[1] == 1:
                return start + output
            return softmax(start + expand_binary_coef(output))
        output = np.reshape(
            self.booster.predict(rows, pred_leaf=is_forest, num_threads=1), (len(X), -1)
        )
        if self.leaf_values is not None:
            leaves = zip(self.leaf_values, output.T, strict=True)
            return sum(values[leaf] for values, leaf in leaves) / np.float64(output.shape[1])
        is_binary = self.booster.params.get("objective") == "binary"
        return np.hstack([1 - output, output]) if is_binary else output

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


def select_tree_inputs(X: FloatArray, columns: IntArray) -> FloatArray:
    """Return some columns as float32, so that rounding errors move no row across a threshold."""
    return X.take(columns, axis=1).astype(np.float32)


def fit_forest(
    X: FloatArray, targets: FloatArray, columns: IntArray, min_leaf_rows: int, seed: int
) -> TreeEnsemble:
    """Fit a multi-output random forest.

    Each tree is grown on one random projection of the targets (Joly et al. 2014), and its leaves
    hold the means of all of them. So the cost does not grow with the number of classes.
    """
    rng, (n_rows, n_outputs) = np.random.default_rng(seed), targets.shape
    rows, targets, samples = select_tree_inputs(X, columns), targets.round(6), []
    params = _make_params(seed) | {
        "num_leaves": int(np.clip(n_rows // 16, 16, OPTIONS.max_forest_leaves)),
        "min_data_in_leaf": 0,
        "min_sum_hessian_in_leaf": min_leaf_rows - 0.5,
        "min_gain_to_split": 1e-6,
        "feature_fraction": min(1.0, 30 / len(columns)),
        "feature_fraction_bynode": min(1.0, 1.5 / np.sqrt(min(len(columns), 30))),
    }

    def compute_gradients(*_: Any) -> tuple[FloatArray, FloatArray]:
        samples.append(weight := np.where(rng.random(len(rows)) < 0.7, 1.0, 0.0) + 1e-3)
        projection = targets @ (rng.permutation(n_outputs) - (n_outputs > 1) * n_outputs / 2 + 0.5)
        return -weight * projection, weight

    if not np.ptp(rows, axis=0).any():  # a custom objective needs a column that varies
        return fit_boosting(X, targets, columns, seed)
    booster = lightgbm.Booster(
        params | {"objective": "none"}, lightgbm.Dataset(rows, None, params=params)
    )
    for _ in range(OPTIONS.forest_size):
        booster.update(fobj=compute_gradients)
    leaves = np.reshape(booster.predict(rows, pred_leaf=True, num_threads=1), (n_rows, -1)).T
    leaf_values = np.zeros((len(leaves), leaves.max() + 1, n_outputs), dtype=np.float32)
    for values, leaf, weight in zip(leaf_values, leaves, samples, strict=False):
        np.add.at(values, leaf, (weight / np.bincount(leaf, weight)[leaf])[:, None] * targets)
    return TreeEnsemble(booster.model_to_string(), columns, leaf_values)


def fit_boosting(
    X: FloatArray,
    targets: FloatArray,
    columns: IntArray,
    seed: int,
    start: FloatArray | None = None,
    weight: FloatArray | None = None,
    is_last_categorical: bool = False,
    round_factor: int = 1,
) -> TreeEnsemble:
    """Fit a small gradient boosting, which continues from the scores `start` if they are given."""
    n_rows, n_outputs = targets.shape
    n_trees = np.clip(n_rows // OPTIONS.rows_per_boosted_tree, *OPTIONS.boosted_tree_range)
    n_rounds = {1: 50, 2: n_trees}.get(n_outputs, max(2 * n_trees // n_outputs, 8))
    params = _make_boosting_params(seed, n_outputs) | {
        "learning_rate": np.clip(8 / n_rounds, 0.15, 0.3),
        "num_leaves": int(np.clip(n_rows // OPTIONS.rows_per_leaf, 6, 63)),
        "min_data_in_leaf": 10,
        "min_data_per_group": 20,
        "feature_fraction_bynode": 0.5,
    }
    if start is not None and n_outputs == 2:
        start = start[:, 1:] - start[:, :1]
    data = lightgbm.Dataset(
        select_tree_inputs(X, columns),
        targets.argmax(axis=1) if n_outputs > 1 else targets[:, 0].round(6),
        weight=weight,
        init_score=start if start is None or n_outputs > 2 else start[:, 0],
        categorical_feature=[len(columns) - 1] * is_last_categorical,
    )
    booster = lightgbm.train(params, data, int(n_rounds * round_factor), keep_training_booster=True)
    return TreeEnsemble(booster.model_to_string(), columns)


def fit_full_boosting(
    rows: FloatArray, y: NDArray[Any], n_outputs: int, n_categorical: int, seed: int
) -> TreeEnsemble:
    """Fit gradient boosting with early stopping, where the last columns are category codes."""
    params = make_full_boosting_params(len(y), n_outputs, n_categorical, seed)
    is_validation = np.random.default_rng(seed).random(len(y)) < OPTIONS.validation_fraction
    columns = np.arange(rows.shape[1])
    categorical = columns[len(columns) - n_categorical :].tolist()
    data = lightgbm.Dataset(
        rows[~is_validation], y[~is_validation], categorical_feature=categorical
    )
    booster = lightgbm.train(
        params,
        data,
        OPTIONS.full_max_rounds,
        [data.create_valid(rows[is_validation], y[is_validation])],
        keep_training_booster=True,
        callbacks=[lightgbm.early_stopping(OPTIONS.early_stopping_rounds, verbose=False)],
    )
    return TreeEnsemble(booster.model_to_string(), columns)


def make_full_boosting_params(
    n_rows: int, n_outputs: int, n_categorical: int, seed: int
) -> dict[str, Any]:
    """Return LightGBM's parameters for gradient boosting on a large table.

    Unless it is regularised, a column of many categories wins most splits by fitting noise.
    """
    return _make_boosting_params(seed, n_outputs) | {
        "learning_rate": OPTIONS.full_learning_rate,
        "num_leaves": int(np.clip(n_rows // 1000, *OPTIONS.full_leaf_range)),
        "min_sum_hessian_in_leaf": 1,
        "max_bin": 255,
        "min_data_in_bin": 3,
        "cat_smooth": OPTIONS.category_penalty,
        "cat_l2": OPTIONS.category_penalty,
        "feature_fraction_bynode": 0.5 if n_categorical else 1.0,
    }


def _make_boosting_params(seed: int, n_outputs: int) -> dict[str, Any]:
    return _make_params(seed) | {
        "objective": {1: "l2", 2: "binary"}.get(n_outputs, "multiclass"),
        "num_class": n_outputs if n_outputs > 2 else 1,
        "lambda_l2": 1,
    }


def _make_params(seed: int) -> dict[str, Any]:
    return {
        "seed": seed,
        "max_bin": 63,
        "min_data_in_bin": 1,
        "feature_pre_filter": False,
        "force_col_wise": True,
        "num_threads": 1,
        "verbose": -1,
    }
