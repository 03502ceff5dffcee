"""The result of `explain_predictions`, and its plots."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skda._display.style import BLUE, RED, get_or_create_axes, shorten_label
from skda._evaluation.report import label_rows
from skda._utils.typing import FloatArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Explanation:
    """The result of :func:`skda.explain_predictions`.

    Each parameter is an attribute. All but `index` are those of ``shap.Explanation``.

    Parameters
    ----------
    values : ndarray of shape (n_samples, n_features, n_classes) or (n_samples, n_features)
        The Shapley values, in probability or in the unit of a regressor's target.
    base_values : ndarray of shape (n_samples, n_classes) or (n_samples,)
        The mean prediction of the background rows.
    data : ndarray of shape (n_samples, n_features)
        The explained rows.
    feature_names : list of str
        The columns of `X`, without the domain column.
    output_names : list or None
        The classes. None for a regressor.
    index : Index
        The index of `X`.
    """

    values: FloatArray
    base_values: FloatArray
    data: NDArray[Any]
    feature_names: list[str]
    output_names: list[Any] | None
    index: pd.Index

    def to_frame(self, class_label: Any = None) -> pd.DataFrame:
        """Return the values of one class, with the index and the columns of `X`.

        Parameters
        ----------
        class_label : object, default=None
            By default, the second of 2 classes, or each row's most probable one of more.

        Returns
        -------
        values : DataFrame of shape (n_samples, n_features)
            The Shapley values.
        """
        return pd.DataFrame(self._select_class(class_label)[0], self.index, self.feature_names)

    def plot_row(
        self,
        row: int = 0,
        class_label: Any = None,
        *,
        max_features: int = 10,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw a waterfall from the base value to one row's prediction.

        Parameters
        ----------
        row : int, default=0
            The row's position.
        class_label : object, default=None
            As in `to_frame`.
        max_features : int, default=10
            The features with smaller absolute values are summed in one bar.
        ax : Axes, default=None
            Where to draw. By default, in a new figure.

        Returns
        -------
        ax : Axes
            The plot.
        """
        values, base_value, code = (array[row] for array in self._select_class(class_label))
        shown, others = np.split(np.argsort(-np.abs(values), kind="stable"), [max_features])
        labels = [
            f"{shorten_label(self.feature_names[j], 16)} = {_format_cell(self.data[row, j])}"
            for j in shown
        ]
        steps = values[shown]
        if len(others):
            labels.append(f"{len(others)} more")
            steps = np.r_[steps, values[others].sum()]
        ends = base_value + np.cumsum(steps[::-1])[::-1]
        ax = _create_bar_axes(ax, labels)
        colors = np.where(steps > 0, RED, BLUE)
        bars = ax.barh(range(len(steps)), steps, left=ends - steps, color=colors)
        digits = int(np.clip(2 - np.floor(np.log10(np.abs(steps).max() + 1e-12)), 0, 6))
        ax.bar_label(bars, [f"{step:+z.{digits}f}" for step in steps], padding=3, fontsize="small")
        ax.axvline(base_value, color="0.5", linestyle="--", linewidth=0.8, zorder=0)
        ax.use_sticky_edges = False
        ax.margins(x=0.18)
        title = (
            f"Row {self.index[row]}: {ends[0]:.{digits}f}, from a mean of {base_value:.{digits}f}"
        )
        ax.set_title(shorten_label(title, 70), parse_math=False)
        output = "Prediction"
        if self.output_names is not None:
            output = f"Probability of the class '{shorten_label(self.output_names[code])}'"
        ax.set_xlabel(output, parse_math=False)
        return ax

    def plot_importance(self, *, max_features: int = 15, ax: Axes | None = None) -> Axes:
        """Draw each feature's mean absolute Shapley value, over the rows and the classes.

        Parameters
        ----------
        max_features : int, default=15
            The number of features to show.
        ax : Axes, default=None
            Where to draw. By default, in a new figure.

        Returns
        -------
        ax : Axes
            The plot.
        """
        importance = self._compute_importance().head(max_features)
        ax = _create_bar_axes(ax, importance.index)
        ax.barh(range(len(importance)), importance, color=BLUE)
        ax.set_xlabel(f"Mean absolute Shapley value over {len(self.values):,} rows")
        return ax

    def __repr__(self) -> str:
        table = self._compute_importance().head(10).to_string(float_format="{:.3g}".format)
        return f"Explanation of {len(self.values):,} rows. Mean absolute Shapley values:\n{table}"

    def _compute_importance(self) -> pd.Series:
        means = np.abs(np.atleast_3d(self.values)).mean(axis=(0, 2))
        return pd.Series(means, self.feature_names).sort_values(ascending=False, kind="stable")

    def _select_class(self, class_label: Any) -> tuple[FloatArray, FloatArray, NDArray[Any]]:
        """Return each row's values, base value and class code."""
        values, rows = np.atleast_3d(self.values), np.arange(len(self.values))
        base_values, classes = self.base_values.reshape(len(rows), -1), self.output_names or []
        if class_label is not None and class_label not in classes:
            raise ValueError(f"class_label must be None or in {classes}; got {class_label!r}.")
        if class_label is not None or len(classes) == 2:
            codes = np.full(len(rows), 1 if class_label is None else classes.index(class_label))
        else:
            codes = np.argmax(base_values + values.sum(axis=1), axis=1)
        return values[rows, :, codes], base_values[rows, codes], codes


def _create_bar_axes(ax: Axes | None, labels: Any) -> Axes:
    ax = get_or_create_axes(ax, (6.5, 1.1 + 0.3 * len(labels)))
    ax.spines[["top", "right"]].set_visible(False)
    label_rows(ax, labels)
    return ax


def _format_cell(value: Any) -> str:
    if pd.isna(value) is True:
        return "missing"
    return f"{value:g}" if isinstance(value, Real) and not isinstance(value, bool) else str(value)
