"""The tables, notes and plots of an assessment, for a reader who did not build the model."""

from typing import Any

import numpy as np
import pandas as pd

from skda._display.html import Block, Paragraph, Plot
from skda._display.markup import Section
from skda._evaluation.assessment.plots import plot_intervals, plot_shifts
from skda._evaluation.report import SCORE_TITLES

SCORE_DEFINITIONS = {
    "accuracy": "the fraction of rows that are classified correctly",
    "balanced_accuracy": "the same, with each class weighted equally",
    "sensitivity": "the fraction of the class {1} that is detected",
    "specificity": "the fraction of the class {0} that is classified correctly",
    "roc_auc": "how often a row of {1} is ranked above one of {0}; 50% is chance",
    "precision": "the fraction of the rows classified as {1} that are of that class",
    "f1": "the harmonic mean of precision and sensitivity",
    "average_precision": "the mean precision over all thresholds, weighted by sensitivity",
    "log_loss": "the error of the probabilities; lower is better",
    "rmse": "the root mean squared error, in the label's unit",
    "mae": "the mean absolute error, in the label's unit",
    "r2": "the fraction of the label's variance that is explained; 1 is perfect",
}
"""In the order of the report."""


def build_blocks(result: Any, with_plots: bool) -> list[Block]:
    """Return the report of an `Assessment`."""
    is_classifier = result.class_prior is not None
    scores = result.scores.loc[[name for name in SCORE_DEFINITIONS if name in result.scores.index]]
    verdict = Paragraph(result.verdict, "fine" if result.within_sources else "warning")
    blocks: list[Block] = [verdict, _describe_method(result), _format_scores(scores, result)]
    if with_plots:
        plotted = scores.drop(["log_loss", "r2"], errors="ignore").rename(SCORE_TITLES)
        blocks.append(Plot(plot_intervals(plotted, is_classifier), "The scores"))
    if is_classifier:
        blocks.append(_format_classes("Class prior", result.class_prior, []))
        if with_plots:
            blocks.append(Plot(plot_intervals(result.class_prior, True), "The class prior"))
        if result.class_coverage is not None:
            blocks.append(_format_coverage(result.class_coverage))
    else:
        mean = ["Mean", *_format_interval(result.label_mean.iloc[0], False)]
        blocks.append(Section("Mean label", [["label", "estimate", "90% interval"], mean]))
    if len(result.columns):
        shown = _select_columns(result.columns)
        blocks.append(_format_columns(shown, len(result.columns)))
        if with_plots:
            blocks.append(Plot(plot_shifts(shown.head(24)), "The shift of each column"))
    return blocks


def _describe_method(result: Any) -> Paragraph:
    sentences = [f"Rows: {result.n_rows:,}, of which {result.n_labels:,} have a label."]
    if result.outlier_fraction:
        sentences.append(f"Outliers and copies: {result.outlier_fraction:.0%} of the rows.")
    if result.last_drift is not None:
        sentences.append(f"The stream last drifted at row {result.last_drift:,}.")
    if result.n_sources:
        sentences.append(
            f"The intervals come from the errors of the same estimates on {result.n_sources} "
            "held-out sources. An interval should contain the true value in 9 of 10 domains."
        )
    if result.n_labels:
        sentences.append(
            "The model has learned from the labels, so each labelled row was predicted without "
            "its own label."
        )
    else:
        sentences.append("If the same values mean something else here, only labels can show it.")
    if not result.labels_are_fair:
        sentences.append("The labelled rows seem chosen by class, so they do not set the prior.")
    return Paragraph(" ".join(sentences))


def _format_scores(scores: pd.DataFrame, result: Any) -> Section:
    classes = [] if result.class_prior is None else [f"'{c}'" for c in result.class_prior.index]
    rows, notes = [["score", "estimate", "90% interval"]], []
    for name, row in scores.iterrows():
        is_percent = bool(classes) and name != "log_loss"
        rows.append([SCORE_TITLES[name], *_format_interval(row, is_percent)])
        notes.append(f"{SCORE_TITLES[name]}: {SCORE_DEFINITIONS[name].format(*classes)}.")
    for label, name in zip(classes, ["specificity", "sensitivity"], strict=False):
        if scores["estimate"].get(name, 1) < 0.1:
            notes.append(
                f"The model misses nearly every row of the class {label}. To detect more of them, "
                "apply another threshold to its probabilities."
            )
    return Section("Estimated scores", rows, notes)


def _format_classes(title: str, table: pd.DataFrame, notes: list[str]) -> Section:
    rows = [[str(label), *_format_interval(row, True)] for label, row in table.iterrows()]
    return Section(title, [["class", "estimate", "90% interval"], *rows], notes)


def _format_coverage(coverage: pd.DataFrame) -> Section:
    notes = ["The fraction of each class's rows whose set from predict_set contains that class."]
    if coverage["estimate"].min() < 0.8:
        notes.append(
            f"The sets miss many rows of the class '{coverage['estimate'].idxmin()}'. To cover "
            "each class, use predict_set(X, class_conditional=True)."
        )
    return _format_classes("Coverage of the 90% prediction sets", coverage, notes)


def _format_columns(shown: pd.DataFrame, column_count: int) -> Section:
    rows = [["column", "shift", "sources' greatest", "missing", "sources' missing"]]
    for name, row in shown.iterrows():
        shift = "" if np.isnan(row["shift"]) else f"{row['shift']:+z.1f}"
        missing = f"{row['missing']:.0%}", f"{row['sources_missing']:.0%}"
        rows.append([str(name), shift, f"{row['sources_shift']:.1f}", *missing])
    notes = [f"{name}: {action}." for name, action in shown["action"].items() if action]
    notes.append(
        "A shift is the distance of a column's mean from the sources', in standard deviations. "
        "Beside it is the greatest shift of one source from the others. Missing values include "
        "categories that the sources lacked."
    )
    suffix = f", {len(shown)} of {column_count}" * (len(shown) < column_count)
    return Section(f"The columns that differ most{suffix}", rows, notes)


def _select_columns(columns: pd.DataFrame) -> pd.DataFrame:
    """Return the corrected columns, and the 8 others whose values or missingness changed most."""
    is_corrected = (columns["action"] != "").to_numpy()
    missingness = 2 * (columns["missing"] - columns["sources_missing"]).abs()
    order = np.lexsort([-np.fmax(columns["shift"].abs(), missingness), ~is_corrected])
    return columns.iloc[order[: is_corrected.sum() + 8]]


def _format_interval(row: Any, is_percent: bool) -> list[str]:
    """Return the estimate and its interval, with more digits the narrower the interval is."""
    width = row["high"] - row["low"]
    size = min(width, max(abs(row["estimate"]), width / 4))
    digits = int(np.clip(1 - np.floor(np.log10(size + 1e-12)), 0, 12))
    style = f"z.{int(size < 0.04)}%" if is_percent else f"z,.{digits}f"
    return [f"{row['estimate']:{style}}", f"{row['low']:{style}} to {row['high']:{style}}"]
