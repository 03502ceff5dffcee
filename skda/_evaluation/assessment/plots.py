"""The figures of an assessment's report."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from skda._display.style import BLUE, RED
from skda._evaluation.report import create_figure, label_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot_intervals(table: pd.DataFrame, is_percent: bool) -> Figure:
    """Draw each row's estimate on its interval."""
    figure, [ax] = create_figure(6.5, 0.7 + 0.28 * len(table))
    label_rows(ax, table.index)
    values, positions = table * (100 if is_percent else 1), np.arange(len(table))
    ax.hlines(positions, values["low"], values["high"], color=BLUE, linewidth=6, alpha=0.35)
    ax.plot(values["estimate"], positions, "o", color=BLUE, clip_on=False)
    ax.set_xlim(0, 100 if is_percent else None)
    ax.set_xlabel("Estimate and 90% interval" + " (%)" * is_percent)
    return figure


def plot_shifts(columns: pd.DataFrame) -> Figure:
    """Draw each column's shift against the range of the sources' shifts."""
    figure, [ax] = create_figure(6.5, 0.7 + 0.28 * len(columns))
    label_rows(ax, columns.index)
    limits, positions = columns["sources_shift"], np.arange(len(columns))
    ax.hlines(positions, -limits, limits, color="0.8", linewidth=6)
    colors = np.where(columns["shift"].abs() > limits, RED, BLUE)
    ax.scatter(columns["shift"], positions, color=colors, zorder=3)
    ax.axvline(0, color="0.4", linewidth=0.8)
    ax.set_xlabel("Shift in standard deviations (grey: the range of the sources)")
    return figure
