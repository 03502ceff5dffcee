"""The figures of a validation report."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from skda._display.style import BLUE, COLOURS, ORANGE, RED, shorten_label
from skda._evaluation.report import SCORE_TITLES, create_figure, label_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_FOREST_ROWS = 60


def plot_calibration(calibration: pd.DataFrame, is_regression: bool) -> Figure:
    """Draw the observed against the predicted mean of each bin. Each class has a curve."""
    figure, [ax] = create_figure(4.6, 4.2)
    curves = [(None, calibration)]
    if "class" in calibration.index.names:
        by_class = calibration.groupby(level="class", sort=False)
        event_counts = by_class.apply(lambda curve: curve["n_rows"] @ curve["observed"])
        curves = [
            (label, calibration.loc[label]) for label in event_counts.nlargest(len(COLOURS)).index
        ]
    lines = []
    for (_, curve), color in zip(curves, COLOURS, strict=False):
        ax.vlines(curve["predicted"], curve["low"], curve["high"], color=color, alpha=0.5)
        lines += ax.plot(curve["predicted"], curve["observed"], "o-", color=color, markersize=4)
    values = calibration[["predicted", "observed", "low", "high"]].to_numpy()
    limits = [np.nanmin(values) if is_regression else 0, np.nanmax(values)]
    ax.plot(limits, limits, "--", color="0.5", linewidth=1, zorder=1)
    if len(curves) > 1:
        legend = ax.legend(lines, [shorten_label(label, 20) for label, _ in curves], frameon=False)
        for text in legend.get_texts():
            text.set_parse_math(False)
    ax.set_xlabel("Mean prediction" if is_regression else "Predicted probability")
    ax.set_ylabel(f"Observed {'mean' if is_regression else 'frequency'}, with 95% interval")
    ax.set_title("Calibration")
    return figure


def plot_decision_curve(curve: pd.DataFrame) -> Figure:
    """Draw the net benefits, up to the last threshold at which the model's is not negligible."""
    figure, [ax] = create_figure(4.6, 4.2)
    top = max(curve.to_numpy().max(), 1e-3)
    useful = curve.index[curve["model"] > 0.02 * top]
    ax.plot(curve["model"], color=BLUE, label="Model", zorder=3)
    ax.plot(curve["treat_all"], "--", color=ORANGE, label="Treat all")
    ax.plot(curve["treat_none"], ":", color="0.3", label="Treat none")
    ax.set_xlim(0, min(1.2 * useful.max(), 1) if len(useful) else 1)
    ax.set_ylim(-0.15 * top, 1.1 * top)
    ax.set(xlabel="Threshold probability", ylabel="Net benefit", title="Decision curve")
    ax.legend(frameon=False)
    return figure


def plot_forest(table: pd.DataFrame, overall: pd.DataFrame, summary: pd.DataFrame | None) -> Figure:
    """Draw each subset's interval, in a panel per row of `overall`, above the `summary`."""
    note = f"the {MAX_FOREST_ROWS} largest; " * (len(table) > MAX_FOREST_ROWS)
    table = table[table["n_rows"].rank(method="first", ascending=False) <= MAX_FOREST_ROWS]
    labels = [*table.index, *(["Mean over domains", "New domain"] if summary is not None else [])]
    figure, axes = create_figure(9.5, 1.1 + 0.24 * len(labels), len(overall))
    label_rows(axes[0], labels)
    positions, sizes = np.arange(len(table)), 8 + 40 * table["n_rows"] / table["n_rows"].max()
    for ax, name in zip(axes, overall.index, strict=True):
        ax.hlines(positions, table[f"{name}_low"], table[f"{name}_high"], color=BLUE, linewidth=1)
        ax.scatter(table[name], positions, sizes, marker="s", color=BLUE, zorder=3)
        ax.axvline(overall.loc[name, "estimate"], color="0.4", linestyle="--", linewidth=0.8)
        ax.set_title(SCORE_TITLES[name], fontsize="medium")
        _limit_to_typical_intervals(ax, table[[name, f"{name}_low", f"{name}_high"]].dropna())
        if summary is not None and name in summary.index:
            row, y = summary.loc[name], len(table)
            diamond = (
                row[["low", "estimate", "high", "estimate"]],
                y + np.array([0, 0.35, 0, -0.35]),
            )
            ax.fill(*diamond, color=RED)
            ax.hlines(y + 1, row["prediction_low"], row["prediction_high"], color=RED, linewidth=3)
    figure.supxlabel(f"Estimates with 95% intervals ({note}dashed: all rows)", fontsize="medium")
    return figure


def _limit_to_typical_intervals(ax: Any, intervals: pd.DataFrame) -> None:
    """Keep a tiny subset's very wide interval from compressing the others."""
    value, low, high = intervals.to_numpy().T
    if len(value) > 3 and (margin := 3 * np.median(high - low)) > 0:
        first, last = np.quantile(value, [0.1, 0.9])
        is_precise = high - low <= margin
        left, right = min(first - margin, *low[is_precise]), max(last + margin, *high[is_precise])
        if low.min() < left or high.max() > right:
            ax.set_xlim(max(left, low.min()), min(right, high.max()))
