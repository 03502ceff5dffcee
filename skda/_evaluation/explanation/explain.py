"""Explaining any row-wise model by recombining the cells of the user's table."""

import warnings
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import is_classifier

from skda._data.validation import check_table, list_domain_columns
from skda._drift import ShiftWarning
from skda._evaluation.explanation.result import Explanation
from skda._evaluation.explanation.shapley import compute_shapley_values
from skda._utils.seeds import draw_seed
from skda._utils.typing import FloatArray, IntArray, Seed, Table
from skda.base._wrappers import find_domain_column


def explain_predictions(
    model: Any,
    X: Table,
    *,
    background: Table | None = None,
    n_permutations: int = 100,
    random_state: Seed = 0,
) -> Explanation:
    """Return the Shapley value of each column of `X` for each row's prediction.

    The base value and a row's values sum to its ``predict_proba``, or a regressor's ``predict``.
    They describe the model, and are no causal effects.

    Parameters
    ----------
    model : estimator
        An adapted copy, bare or inside a Pipeline or another wrapper, or any other fitted model
        that predicts each row independently of the others.
    X : array-like or DataFrame of shape (n_samples, n_features)
        The rows to explain, as ``model.predict`` takes them. The domain column gets no value.
    background : array-like or DataFrame, default=None
        The rows that each prediction is compared with, typically all rows of the domain. At most
        `n_permutations` of them are sampled, stratified by their predictions. By default they are
        the rows of `X`.
    n_permutations : int, default=100
        The number of random orders of the columns. Time is proportional to it, and the sampling
        error of the values to its inverse square root.
    random_state : int, RandomState or None, default=0
        Draws the background rows and the orders.

    Returns
    -------
    explanation : Explanation
        It has the fields of ``shap.Explanation``, and two plots.

    Examples
    --------
    >>> from skda import AugmentedDAGClassifier
    >>> from skda.datasets import make_figure1
    >>> data = make_figure1(n_domains=4, n_samples=100, random_state=0)
    >>> old = data.groups < 3
    >>> clf = AugmentedDAGClassifier(random_state=0).fit(data.X[old], data.y[old], data.groups[old])
    >>> X_new = data.X[~old]
    >>> adapted = clf.adapt(X_new)
    >>> explanation = explain_predictions(adapted, X_new[:3], background=X_new)
    >>> total = explanation.base_values + explanation.values.sum(axis=1)
    >>> np.allclose(total, adapted.predict_proba(X_new[:3]))
    True
    """
    if not (isinstance(n_permutations, Integral) and n_permutations > 0):
        raise ValueError(f"n_permutations must be a positive integer; got {n_permutations!r}.")
    if is_classifier(model) and not hasattr(model, "predict_proba"):
        raise TypeError(
            f"{type(model).__name__} has no predict_proba. Wrap it in CalibratedClassifierCV."
        )
    method = model.predict_proba if is_classifier(model) else model.predict
    rng, X = np.random.default_rng(draw_seed(random_state)), check_table(X)
    row_count = X.shape[0]
    candidate_count = 20 * int(n_permutations)
    table = _append_background(X, X if background is None else background, candidate_count, rng)
    is_feature = ~table.columns.isin(list_domain_columns(find_domain_column(model)))
    value_codes = np.column_stack([_factorize_cells(column) for _, column in table.items()])
    value_codes[:, ~is_feature] = 0
    if background is None and (value_codes == value_codes[0]).all():
        raise ValueError(
            "X has only 1 distinct row, so there is nothing to compare it with. Pass the "
            "domain's rows too: explain_predictions(model, row, background=X_new)."
        )

    def predict(rows: IntArray) -> FloatArray:
        return np.reshape(method(_gather_cells(table, rows, like=X)), (len(rows), -1))

    explained_outputs = np.reshape(method(X), (row_count, -1))
    # A warning about a hybrid row would repeat one about X, with the wrong row numbers.
    with warnings.catch_warnings(action="ignore", category=ShiftWarning):
        background_outputs = _predict_background(predict, table.shape, explained_outputs)
        outputs = np.r_[explained_outputs, background_outputs].astype(float)
        starts = row_count + _sample_stratified(background_outputs, int(n_permutations))
        values = compute_shapley_values(predict, value_codes, outputs, row_count, starts, rng)
    values, base_values = (
        values[:, is_feature],
        np.tile(outputs[starts].mean(axis=0), (row_count, 1)),
    )
    data = table.iloc[:row_count, is_feature]
    has_names = isinstance(X, pd.DataFrame)
    return Explanation(
        values=values if outputs.shape[1] > 1 else values[..., 0],
        base_values=base_values if outputs.shape[1] > 1 else base_values[:, 0],
        data=data.to_numpy(),
        feature_names=[str(name) if has_names else f"x{name}" for name in data.columns],
        output_names=np.asarray(model.classes_).tolist() if is_classifier(model) else None,
        index=X.index if has_names else data.index,
    )


def _append_background(
    X: Any, background: Any, count: int, rng: np.random.Generator
) -> pd.DataFrame:
    """Return the rows of `X`, followed by up to `count` random rows of `background`."""
    background = check_table(background)
    rows = np.sort(rng.permutation(background.shape[0])[:count])
    is_frame = isinstance(background, pd.DataFrame)
    table, sample = (
        pd.DataFrame(part.toarray() if sparse.issparse(part) else part)
        for part in (X, background.iloc[rows] if is_frame else background[rows])
    )
    if set(sample.columns) != set(table.columns):
        different = table.columns.symmetric_difference(sample.columns, sort=False).tolist()
        raise ValueError(f"background must have the columns of X; they differ in {different[:5]}.")
    return pd.concat([table, sample], ignore_index=True)


def _sample_stratified(outputs: FloatArray, count: int) -> IntArray:
    """Return `count` rows at even quantiles of `outputs`, or all rows equally often if fewer."""
    if len(outputs) <= count:
        return np.tile(np.arange(len(outputs)), -(-count // len(outputs)))
    order = np.lexsort([outputs.max(axis=1), outputs.argmax(axis=1)])
    return order[((np.arange(count) + 0.5) * len(order) / count).astype(int)]


def _factorize_cells(column: pd.Series) -> IntArray:
    try:
        return pd.factorize(column)[0]
    except TypeError:  # unhashable cells, such as lists, count as distinct
        return np.arange(len(column))


def _gather_cells(table: pd.DataFrame, rows: IntArray, like: Table) -> Table:
    """Return a table of the type of `like`, whose cell (i, j) is that of row ``rows[i, j]``."""
    if isinstance(like, pd.DataFrame):
        columns = {j: column.array.take(rows[:, j]) for j, (_, column) in enumerate(table.items())}
        return pd.DataFrame(columns, copy=False).set_axis(table.columns, axis=1)
    cells = np.take_along_axis(table.to_numpy(), rows, axis=0)
    return type(like)(cells) if sparse.issparse(like) else cells


def _predict_background(
    predict: Callable[[IntArray], FloatArray], shape: tuple[int, int], expected: FloatArray
) -> FloatArray:
    """Return the background rows' outputs, and raise if outputs depend on the rest of the batch."""
    rows = np.broadcast_to(np.arange(shape[0])[:, None], shape)
    outputs = predict(rows)
    tolerance = 1e-5 * np.abs(outputs).max()
    subsets = (expected, outputs[: len(expected)]), (predict(rows[-2:]), outputs[-2:])
    if not all(np.allclose(*pair, rtol=0, atol=tolerance) for pair in subsets):
        raise ValueError(
            "The model's prediction for a row depends on the other rows, so it has no Shapley "
            "values. Pass an adapted copy: explain_predictions(skda.adapt(model, X_new), rows)."
        )
    return outputs[len(expected) :]
