"""The tables, notes and plots of a validation report."""

from typing import Any

import numpy as np
import pandas as pd

from skda._display.html import Block, Paragraph, Plot
from skda._display.markup import Section
from skda._evaluation.report import SCORE_TITLES
from skda._evaluation.validation.plots import plot_calibration, plot_decision_curve, plot_forest

RECOMMENDED_EVENT_COUNT = 100
"""The usual minimum of events, and of non-events, for a precise external validation."""


def build_blocks(result: Any, with_plots: bool) -> list[Block]:
    """Return the report of a `Validation`."""
    is_regression = result.classes is None
    main_scores = _select_main_scores(result.scores.index)
    rows = [["score", "estimate", "95% interval"]]
    for name, row in result.scores.iterrows():
        rows.append([SCORE_TITLES[name], *_format_estimate(*row)])
    blocks: list[Block] = [*_describe_data(result), Section("Scores", rows, _list_notes(result))]
    if with_plots and result.calibration is not None:
        blocks.append(Plot(plot_calibration(result.calibration, is_regression), "Calibration plot"))
    if with_plots and result.decision_curve is not None:
        blocks.append(Plot(plot_decision_curve(result.decision_curve), "Decision curve"))
    if result.by_class is not None:
        columns = ["roc_auc", "observed_expected_ratio", "sensitivity", "ppv"]
        blocks.append(_format_subsets("Each class against the rest", result.by_class, columns))
    if result.random_effects is not None:
        blocks.append(_format_random_effects(result.random_effects))
    subsets = [("domain", result.by_domain, result.random_effects)]
    if result.by_subgroup is not None:
        for variable, table in result.by_subgroup.groupby(level="variable", sort=False):
            subsets.append((variable, table.droplevel("variable").rename_axis(variable), None))
    for variable, table, summary in subsets:
        if table is not None:
            blocks.append(_format_subsets(f"By {variable}", table, main_scores))
            if with_plots and len(table) > 1:
                figure = plot_forest(table, result.scores.loc[main_scores], summary)
                blocks.append(Plot(figure, f"Forest plot by {variable}"))
    return blocks


def _select_main_scores(names: pd.Index) -> list[str]:
    """Return the first set of three scores that the model has, for the tables of subsets."""
    candidates = [
        ["roc_auc", "calibration_slope", "observed_expected_ratio"],
        ["roc_auc", "sensitivity", "specificity"],
        ["accuracy", "sensitivity", "specificity"],
        ["accuracy", "roc_auc", "log_loss"],
        ["rmse", "calibration_slope", "calibration_intercept"],
    ]
    default = ["accuracy", "balanced_accuracy"]
    return next((scores for scores in candidates if set(scores) <= set(names)), default)


def _describe_data(result: Any) -> list[Paragraph]:
    y = result.predictions["y"]
    text = f"{len(y):,} rows"
    if result.by_domain is not None and len(result.by_domain) > 1:
        text += f" in {len(result.by_domain):,} domains"
    if result.classes is None or len(result.classes) > 2:
        return [Paragraph(f"{text}.")]
    event_count = int(np.sum(y == result.classes[1]))
    text += f", with {event_count:,} events ({event_count / len(y):.1%})."
    paragraphs = [Paragraph(f"{text} An event is a row of the class '{result.classes[1]}'.")]
    if min(event_count, len(y) - event_count) < RECOMMENDED_EVENT_COUNT:
        warning = (
            f"There are fewer than {RECOMMENDED_EVENT_COUNT} events or non-events, so the "
            "estimates are imprecise."
        )
        paragraphs.append(Paragraph(warning, "warning"))
    return paragraphs


def _list_notes(result: Any) -> list[str]:
    notes, names = [], result.scores.index
    if "calibration_slope" in names:
        notes.append(
            "A calibrated model has a slope of 1 and an intercept of 0. A slope below 1 means that "
            "the predictions are too extreme. The intercept is fitted with the slope fixed at 1, "
            "and is negative if the predictions are too high on average."
        )
    if "sensitivity" in names:
        rule = "the model's own decisions"
        if result.threshold is not None:
            rule = f"a probability threshold of {result.threshold:g}"
        notes.append(f"Sensitivity, specificity, predictive values and accuracy use {rule}.")
    if result.random_effects is not None:
        notes.append("These intervals treat the rows as independent, and hold for these domains.")
    return notes


def _format_random_effects(table: pd.DataFrame) -> Section:
    rows = [["score", "mean", "95% interval", "95% prediction interval", "I²", "domains"]]
    for name, row in table.iterrows():
        mean = _format_estimate(row["estimate"], row["low"], row["high"])
        prediction = _format_estimate(
            row["estimate"], row["prediction_low"], row["prediction_high"]
        )
        heterogeneity = f"{row['i_squared']:.0%}", f"{row['n_domains']:.0f}"
        rows.append([SCORE_TITLES[name], *mean, prediction[1], *heterogeneity])
    note = (
        "The prediction interval is for the true score in a new domain, and needs 3 domains. I² is "
        "the fraction of the variance between domains that sampling does not explain. The "
        "estimator is Paule-Mandel, with Student's t intervals."
    )
    return Section("Random-effects summary over the domains", rows, [note])


def _format_subsets(title: str, table: pd.DataFrame, scores: list[str]) -> Section:
    counts = [name for name in ("n_rows", "n_events") if name in table]
    scores = [name for name in scores if name in table]
    header = [name.removeprefix("n_") for name in counts] + [SCORE_TITLES[name] for name in scores]
    rows = [[str(table.index.name), *header]]
    for label, row in table.iterrows():
        cells = [f"{row[name]:,.0f}" for name in counts]
        for name in scores:
            value, interval = _format_estimate(*row[[name, f"{name}_low", f"{name}_high"]])
            cells.append(value if interval == "n/a" else f"{value} ({interval})")
        rows.append([str(label), *cells])
    return Section(title, rows)


def _format_estimate(value: float, low: float, high: float) -> tuple[str, str]:
    """Return the value and its interval, rounded to two significant digits of the width."""
    if np.isnan(value):
        return "n/a", "n/a"
    if not 0 < high - low < np.inf:
        return f"{value:z.3g}", "n/a"
    digits = int(np.clip(1 - np.floor(np.log10(high - low)), 2 * (abs(value) < 10), 12))
    style = f"z,.{digits}f"
    return f"{value:{style}}", f"{low:{style}} to {high:{style}}"
