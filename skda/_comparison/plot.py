"""The score of each method on each held-out domain."""

from __future__ import annotations

from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np

from skda._comparison.scores import Scores
from skda._display.style import COLOURS, get_or_create_axes, shorten_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_comparison(result: Scores, *, metric: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot each method's score on each held-out domain, and its mean.

    Methods differ in marker as well as in colour. One that failed has no mean, and the legend
    says so.

    Parameters
    ----------
    result : Comparison
        As :func:`skda.compare` returns it.
    metric : str, default=None
        The metric to show. By default, the first.
    ax : matplotlib Axes, default=None
        Where to draw. By default, in a new figure whose height suits the number of domains.

    Returns
    -------
    ax : matplotlib Axes
        The plot, with a row per domain.
    """
    scores = result.by_target(metric)
    heading, factor = get_score_scale(metric or result.metrics[0])
    ax = get_or_create_axes(ax, compute_figure_size(result))

    rows = np.arange(len(scores) + 1)
    offsets = np.linspace(-0.4, 0.4, len(result.methods) + 2)[1:-1]
    handles, labels = [], []
    markers = cycle("os^DvPX*<>p")
    for method, offset, colour, marker in zip(scores, offsets, cycle(COLOURS), markers):
        values = factor * scores[method].to_numpy()
        points = np.append(values, values.mean())
        handles += ax.plot(points, rows + offset, ls="", c=colour, marker=marker, markersize=5.5)
        n_failed = np.isnan(values).sum()
        labels.append(shorten_label(method) + (f" (failed on {n_failed})" if n_failed else ""))

    for row in rows[:-1:2]:
        ax.axhspan(row - 0.5, row + 0.5, color="0.95", linewidth=0, zorder=0)
    ax.axhline(len(scores) - 0.5, color="0.3", linewidth=0.8)
    ax.set_yticks(rows, [*map(shorten_label, scores.index), "mean"], parse_math=False)
    ax.get_yticklabels()[-1].set_fontweight("bold")
    ax.set(ylim=(len(scores) + 0.5, -0.5), ylabel="held-out domain", axisbelow=True)
    ax.set_xlabel(heading, parse_math=False)
    ax.tick_params(axis="y", length=0)
    ax.tick_params(axis="x", top=len(scores) > 15, labeltop=len(scores) > 15)
    ax.grid(axis="x", color="0.85", linewidth=0.6)
    legend = ax.legend(handles, [""] * len(labels), loc="upper left", bbox_to_anchor=(1, 1))
    legend.set_frame_on(False)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, parse_math=False)
    return ax


def compute_figure_size(result: Scores) -> tuple[float, float]:
    """Return a figure size in inches that fits a row per domain and the legend."""
    n_rows, n_methods = result.runs["target"].nunique() + 1, len(result.methods)
    return 9.5, 0.9 + max(1.5, n_rows * max(0.26, 0.06 * n_methods), 0.22 * n_methods)


def get_score_scale(metric: str) -> tuple[str, int]:
    """Return a metric's heading, and the factor by which its scores are shown."""
    return (f"{metric} (%)", 100) if metric.endswith("accuracy") else (metric, 1)
