"""The shift of each class's feature means between the sources and a new domain."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtr
from sklearn.base import is_regressor

from skda._data.encoding import TableEncoder
from skda._data.targets import ClassificationTarget, RegressionTarget
from skda._data.validation import split_domains
from skda._display.style import get_or_create_axes, shorten_label
from skda._utils.typing import FloatArray, Table
from skda.base._wrappers import find_domain_column, find_final_call

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_shifts(
    model: Any,
    X: Table,
    y: ArrayLike,
    X_new: Table,
    *,
    max_features: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """Show how far each class's mean of each feature has moved in a new domain.

    The new rows have no labels, so each is weighted by its predicted probability. Where
    the model is wrong about them, so is the plot. A grey cell has a weight of under three rows.

    For a regressor the classes are the quintiles of `y`, and a new row's probabilities are those of
    a normal error around its prediction.

    Parameters
    ----------
    model : classifier or regressor
        Fitted on `X` and `y`. It is usually the copy from ``adapt(X_new)``.
    X : array-like or DataFrame of shape (n_samples, n_features)
        The sources' rows.
    y : array-like of shape (n_samples,)
        Their labels.
    X_new : array-like or DataFrame of shape (n_new_samples, n_features)
        The rows of the new domain.
    max_features : int, default=20
        How many to show, of those that moved most. Each category of a feature counts as one.
    ax : matplotlib Axes, default=None
        Where to draw. By default, in a new figure whose size suits the table.

    Returns
    -------
    ax : matplotlib Axes
        A table of features by classes, in standard deviations of the encoded sources. Under each
        class is its prior in the sources and in the new domain, before any class weights.
    """
    from matplotlib import colormaps

    if max_features < 1:
        raise ValueError(f"max_features must be at least 1; got {max_features}.")
    source, target = (
        split_domains(rows, None, find_domain_column(model))[0] for rows in (X, X_new)
    )
    compute_weights = _compute_quintile_weights if is_regressor(model) else _compute_class_weights
    classes, y_source, y_target = compute_weights(model, X, y, X_new)
    class_prior = y_target.mean(axis=0)
    if not is_regressor(model):
        class_prior = getattr(_get_final_step(model, X_new)[0], "class_prior_", class_prior)
    shifts = _compute_shifts(source, y_source, target, y_target)
    magnitude = shifts.fillna(0) ** 2 @ y_target.mean(axis=0)
    shifts = shifts.iloc[np.argsort(-magnitude.to_numpy(), kind="stable")[:max_features]]

    is_annotated = len(classes) <= 8  # more classes leave no space for the numbers
    names = [shorten_label(name, 32) for name in shifts.index]
    width = 2 + 0.08 * max(map(len, names)) + len(classes) * (1.1 if is_annotated else 0.28)
    ax = get_or_create_axes(
        ax, (max(width, 5), max(3, 0.27 * len(shifts) + (1.2 if is_annotated else 2)))
    )
    limit = max(1.0, shifts.abs().fillna(0).to_numpy().max())
    colours = colormaps["RdBu_r"].with_extremes(bad="0.75")
    image = ax.imshow(shifts, cmap=colours, vmin=-limit, vmax=limit, aspect="auto")
    ax.figure.colorbar(image, ax=ax, label="shift of the mean (s.d.)")
    for (row, column), value in np.ndenumerate(shifts):
        if is_annotated and not np.isnan(value):
            colour = "white" if abs(value) > 0.6 * limit else "black"
            ax.text(column, row, f"{value:+z.1f}", c=colour, ha="center", va="center", size=9)

    separator = "\n" if is_annotated else ": "
    ticks = [
        f"{shorten_label(name, 14)}{separator}{before:.0%} → {after:.0%}"
        for name, before, after in zip(classes, y_source.mean(axis=0), class_prior, strict=True)
    ]
    ax.set_xticks(range(len(ticks)), ticks, rotation=0 if is_annotated else 90, parse_math=False)
    ax.set_yticks(range(len(names)), names, parse_math=False)
    group = "range of y" if is_regressor(model) else "class"
    ax.set_xlabel(f"{group}, and its proportion: sources → new domain")
    ax.tick_params(length=0)
    return ax


def _get_final_step(model: Any, X: Table) -> tuple[Any, Table]:
    """Return the skda estimator at the end of `model` and its input, or else `model` and `X`."""
    try:
        return find_final_call(model, X)[:2]
    except TypeError:
        return model, X


def _compute_class_weights(model: Any, X: Table, y: ArrayLike, X_new: Table) -> tuple[Any, ...]:
    """Return the classes, and their weights for the source rows and the target rows."""
    target_type, labels = ClassificationTarget.read(y, np.shape(X)[0])
    if not np.array_equal(target_type.labels, model.classes_):
        raise ValueError("y has other classes than the model. Pass the X and y of its fit.")
    estimator, rows = _get_final_step(model, X_new)
    # class_weight encodes costs, not the domain's distribution, so it is bypassed.
    y_target = (
        estimator._predict_domains(rows, None)
        if hasattr(estimator, "adapt")
        else model.predict_proba(X_new)
    )
    return target_type.labels, target_type.make_targets(labels), y_target


def _compute_quintile_weights(model: Any, X: Table, y: ArrayLike, X_new: Table) -> tuple[Any, ...]:
    """Return the quintiles of `y`, and their weights for the source rows and the target rows."""
    target_type, labels = RegressionTarget.read(y, np.shape(X)[0])
    edges = target_type.decode(target_type.edges)
    names = [*(f"≤ {edge:.4g}" for edge in edges), f"> {edges[-1]:.4g}"]
    held_out = getattr(_get_final_step(model, X_new)[0], "held_out_", pd.DataFrame())
    if held_out.empty:
        errors = np.ravel(model.predict(X)) - target_type.decode(labels)
    else:
        errors = (held_out["prediction"] - held_out["y"]).to_numpy()
    # Predictions have less variance than labels. Without their error, that would look like a shift.
    std = errors.std() + 1e-9 * target_type.scale
    cdf = ndtr((edges - np.reshape(model.predict(X_new), (-1, 1))) / std)
    return (
        names,
        np.eye(len(names))[target_type.assign_strata(labels)],
        np.diff(cdf, prepend=0, append=1),
    )


def _compute_shifts(
    source: Table, y_source: FloatArray, target: Table, y_target: FloatArray
) -> pd.DataFrame:
    """Return the change of each class's mean, with a row per encoded column."""
    encoder = TableEncoder().fit(source)
    before, after = encoder.transform(source), encoder.transform(target)
    std = pd.DataFrame(before).std().replace(0, np.nan).to_numpy()
    difference = _compute_class_means(after, y_target) - _compute_class_means(before, y_source)
    return pd.DataFrame(difference / std[:, None], index=encoder.get_column_names())


def _compute_class_means(X: FloatArray, weights: FloatArray, min_rows: int = 3) -> FloatArray:
    sizes = ~np.isnan(X).T @ weights
    return np.nan_to_num(X).T @ weights / np.where(sizes < min_rows, np.nan, sizes)
