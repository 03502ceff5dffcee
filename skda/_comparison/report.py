"""The tables, notes and plots of a comparison's report."""

import textwrap
from dataclasses import replace

import numpy as np
import pandas as pd

from skda._comparison.plot import compute_figure_size, get_score_scale, plot_comparison
from skda._comparison.scores import Scores
from skda._comparison.statistics import ALPHA, count_required_targets
from skda._display.html import Block, Paragraph, Plot, render_page
from skda._display.markup import Section


def make_sections(result: Scores) -> list[Section]:
    """Return two tables for each metric: per target, and per method."""
    *tables, last = (
        make(result, m) for m in result.metrics for make in (_tabulate_targets, _tabulate_methods)
    )
    return [*tables, replace(last, notes=[*last.notes, *_describe_setting(result)])]


def render_report(result: Scores) -> str:
    introduction = (
        "Each method was fitted on other domains, then predicted the held-out one without its "
        "labels. Greater scores are better, and the best is in bold."
    )
    blocks: list[Block] = [Paragraph(note) for note in [introduction, *_describe_setting(result)]]
    for metric in result.metrics:
        blocks += [
            _tabulate_methods(result, metric),
            _make_plot(result, metric),
            _tabulate_targets(result, metric),
        ]
    return render_page("Methods compared on held-out domains", blocks)


def _tabulate_targets(result: Scores, metric: str) -> Section:
    scores = result.by_target(metric)
    rows, best = [["target", *result.methods]], set()
    for target, *values in scores.itertuples():
        cells = [_format_score(value, metric) or "failed" for value in values]
        top = _format_score(pd.Series(values).max(), metric)
        best |= {(len(rows), j) for j, cell in enumerate(cells, 1) if cell == top}
        rows.append([str(target), *cells])
    n_repeats = result.runs["repeat"].nunique()
    repeats = f", mean of {n_repeats} repeats" if n_repeats > 1 else ""
    return Section(
        f"{get_score_scale(metric)[0]} on each held-out domain{repeats}", rows, best=best
    )


def _tabulate_methods(result: Scores, metric: str) -> Section:
    summary, n_targets = result.summary(metric), result.runs["target"].nunique()
    rows = [["method", "mean (s.d.)", "worst (target)", "difference", "p (Holm)", "seconds"]]
    for line in summary.itertuples():
        if line.n_failed:
            rows.append([line.Index, f"failed on {line.n_failed} of {n_targets}", "", "", "", ""])
            continue
        std_text = f" ({_format_score(line.std, metric)})" if n_targets > 1 else ""
        is_reference = line.Index == result.reference
        rows.append(
            [
                line.Index,
                _format_score(line.mean, metric) + std_text,
                f"{_format_score(line.worst, metric)} ({line.worst_target})",
                "reference" if is_reference else _format_score(line.difference, metric, "+"),
                "" if np.isnan(line.p_holm) else f"{line.p_holm:#.2g}",
                f"{line.seconds:.2f}",
            ]
        )
    best = {(int(i) + 1, 1) for i in np.flatnonzero(summary["mean"] == summary["mean"].max())}
    notes = [*_describe_tests(result, n_targets), *_describe_failures(result, metric)]
    title = f"{get_score_scale(metric)[0]} over {n_targets} held-out domain{'s' * (n_targets > 1)}"
    return Section(title, rows, notes, best)


def _describe_setting(result: Scores) -> list[str]:
    entries = [f"{name[:1].upper()}{name[1:]}: {value}." for name, value in result.setting.items()]
    return [" ".join(entries)] if entries else []


def _describe_tests(result: Scores, n_targets: int) -> list[str]:
    if not (n_tests := len(result.methods) - 1):
        return []
    notes = [
        f"Each difference is from {result.reference}, and p is from Wilcoxon's signed-rank test "
        "over the targets, with Holm's correction. Seconds are per fit and prediction."
    ]
    if n_targets < (needed := count_required_targets(n_tests)):
        notes.append(
            f"p < {ALPHA} cannot be reached: with {n_tests + 1} methods that takes {needed} "
            f"targets, and this comparison has {n_targets}."
        )
    return notes


def _describe_failures(result: Scores, metric: str, max_errors: int = 3) -> list[str]:
    failed = result.runs[result.runs[metric].isna()]
    notes = []
    for method, runs in failed.groupby("method", sort=False):
        errors = list(runs.groupby("error", sort=False)["target"])
        for error, targets in errors[:max_errors]:
            target_names = textwrap.shorten(
                ", ".join(map(str, targets.unique())), 200, placeholder=" ..."
            )
            reason = textwrap.shorten(
                error or f"{metric} is undefined there.", 400, placeholder=" ..."
            )
            notes.append(f"Failed: {method} on {target_names}. {reason}")
        if len(errors) > max_errors:
            notes.append(f"Failed: {method} with {len(errors) - max_errors} more errors.")
    return notes


def _format_score(score: float, metric: str, sign: str = "") -> str:
    """Return a score as text. An error is in the label's unit, so a small one keeps its digits."""
    factor = get_score_scale(metric)[1]
    if metric.endswith("error") and 0 < abs(score) < 0.1:
        return f"{score:{sign}#.3g}"
    return "" if np.isnan(score) else f"{factor * score:{sign}z.{1 if factor > 1 else 3}f}"


def _make_plot(result: Scores, metric: str) -> Plot:
    from matplotlib.figure import Figure

    figure = Figure(compute_figure_size(result), layout="constrained")
    plot_comparison(result, metric=metric, ax=figure.subplots())
    return Plot(figure, f"A plot of {metric} per domain and method")
