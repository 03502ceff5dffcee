"""Converting scikit-learn's forests and histogram boosting to LightGBM's text format.

Only attributes are read, so the input may be a fitted estimator or a record of its pickled state.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skda._numerics.trees import TreeEnsemble
from skda._utils.typing import FloatArray, IntArray


@dataclass(frozen=True)
class ConvertedTrees:
    """A converted model, with the prediction methods of a classifier and of a regressor."""

    trees: TreeEnsemble

    def predict_proba(self, X: FloatArray) -> FloatArray:
        return self.trees.predict(X)

    def predict(self, X: FloatArray) -> FloatArray:
        return self.trees.predict(X)[:, 0]


def convert_tree_model(model: Any, columns: IntArray | None = None) -> TreeEnsemble:
    """Return a `TreeEnsemble` that predicts like `model`, which was fitted on these `columns`."""
    columns = np.arange(model.n_features_in_) if columns is None else columns
    if hasattr(model, "estimators_"):
        text, leaf_values = convert_forest(model)
        return TreeEnsemble(text, columns, leaf_values)
    return TreeEnsemble(convert_boosting(model), columns)


def convert_forest(forest: Any) -> tuple[str, np.ndarray]:
    """Return the text model, and its leaves' values of shape (n_trees, n_leaves, n_outputs)."""
    trees, values = [], []
    for estimator in forest.estimators_:
        state = estimator.tree_.__getstate__()
        nodes, is_leaf = state["nodes"], state["nodes"]["left_child"] < 0
        values.append(state["values"][is_leaf, 0])
        names = ["left_child", "right_child", "feature", "threshold", "missing_go_to_left"]
        arrays = [nodes[name] for name in (*names, "n_node_samples")]
        trees.append(_format_tree(is_leaf, np.zeros(len(nodes)), arrays, forest.n_features_in_))
    leaf_values = np.zeros((len(trees), max(map(len, values)), values[0].shape[1]))
    for padded, tree_values in zip(leaf_values, values, strict=True):
        padded[: len(tree_values)] = tree_values
    return _format_model(trees, forest.n_features_in_, "regression", 1), leaf_values


def convert_boosting(boosting: Any) -> str:
    """Return the text model of histogram boosting without categorical features."""
    trees, baseline = [], np.ravel(boosting._baseline_prediction)
    for iteration, predictors in enumerate(boosting._predictors):
        for predictor, offset in zip(predictors, baseline * (iteration == 0), strict=True):
            nodes = predictor.nodes
            names = ["left", "right", "feature_idx", "num_threshold", "missing_go_to_left", "count"]
            arrays = [nodes[name] for name in names]
            # A threshold may equal a training value, and `TreeEnsemble` rounds those to float32.
            arrays[3] = arrays[3].astype(np.float32).astype(float)
            is_leaf, values = nodes["is_leaf"] > 0, nodes["value"] + offset
            trees.append(_format_tree(is_leaf, values, arrays, boosting.n_features_in_))
    objective = "binary sigmoid:1" if hasattr(boosting, "classes_") else "regression"
    if len(baseline) > 1:
        objective = f"multiclass num_class:{len(baseline)}"
    return _format_model(trees, boosting.n_features_in_, objective, len(baseline))


def _format_tree(
    is_leaf: np.ndarray, values: np.ndarray, arrays: list[np.ndarray], n_features: int
) -> str:
    """Format one tree. `arrays` describe all nodes, each of which comes after its parent."""
    left, right, feature, threshold, missing_left, count = (array[~is_leaf] for array in arrays)
    parents, children = np.flatnonzero(~is_leaf), np.sort(np.r_[left, right])
    is_tree = np.array_equal(children, np.arange(1, len(is_leaf)))
    is_ordered = (np.minimum(left, right) > parents).all()
    if not (is_tree and is_ordered and ((feature >= 0) & (feature < n_features)).all()):
        raise ValueError("a decision tree has invalid nodes")
    # LightGBM numbers splits from 0 upwards, and leaves from -1 downwards.
    node_id = np.where(is_leaf, -is_leaf.cumsum(), (~is_leaf).cumsum() - 1)
    fields = {
        "num_leaves": is_leaf.sum(),
        "num_cat": 0,
        "split_feature": feature,
        "threshold": threshold.clip(-1e300, 1e300),
        "decision_type": 8 + 2 * (missing_left > 0),  # NaN is missing, and goes left or right.
        "left_child": node_id[left],
        "right_child": node_id[right],
        "leaf_value": values[is_leaf],
        "leaf_count": arrays[-1][is_leaf],
        "internal_count": count,
    }
    return "".join(
        f"{name}={' '.join(map(str, np.ravel(value).tolist()))}\n" for name, value in fields.items()
    )


def _format_model(trees: list[str], n_features: int, objective: str, n_outputs: int) -> str:
    header = {
        "version": "v4",
        "num_class": n_outputs,
        "num_tree_per_iteration": n_outputs,
        "label_index": 0,
        "max_feature_idx": n_features - 1,
        "objective": objective,
        "feature_names": " ".join(f"Column_{index}" for index in range(n_features)),
        "feature_infos": " ".join(["none"] * n_features),
    }
    lines = ["tree", *(f"{name}={value}" for name, value in header.items()), ""]
    lines += [f"Tree={index}\n{tree}\n" for index, tree in enumerate(trees)]
    parameters = f"parameters:\n[objective: {objective.split()[0]}]\n\nend of parameters\n"
    return "\n".join([*lines, "end of trees", "", parameters])
