"""Text summaries of data and fitted models."""

import math
from typing import Any

import pandas as pd

from skda._cli.limits import LIMITS
from skda._cli.messages import add_column_hint, format_list
from skda._cli.sources import Data
from skda._dag.graph import AugmentedDAG
from skda._data.encoding import infer_column_kinds
from skda._display.markup import Section, collapse_whitespace, format_text


def describe_data(data: Data) -> str:
    """Summarise the parsed labels and column types, so that a parsing error is visible."""
    with add_column_hint():
        kinds = pd.Series(infer_column_kinds(data.X))
    features = [
        f"Read as {kind}: {format_list(names)}."
        for kind, names in kinds.groupby(kinds).groups.items()
    ]
    size = f"{len(data.X):,} rows in {data.groups.nunique()} domains."
    if data.y is None:
        return "\n".join([size, *features])
    if data.y.dtype == float:
        low, median, high = data.y.quantile([0, 0.5, 1])
        label_range = f"{data.y.name} ranges from {low:g} to {high:g}, with a median of {median:g}."
        return "\n".join([f"{size} {label_range}", *features])
    return "\n".join(
        [
            f"{size} Classes: {_format_frequencies(data.y.value_counts())}.",
            *_describe_missing_classes(data),
            *features,
        ]
    )


def describe_graph(graph: AugmentedDAG, label: str) -> str:
    changing = [label if name == graph.label else name for name in graph.changing]
    lines = [
        f"{label} depends on: {format_list(graph.markov_blanket)}.",
        f"Changes between domains: {format_list(changing)}.",
    ]
    supernode_note = "Merged into a supernode, so the above may apply to only some of them"
    return "\n".join(
        [*lines, *(f"{supernode_note}: {format_list(group)}." for group in graph.supernodes)]
    )


def describe_model(model: Any, label: str) -> list[str]:
    """Summarise the graph, and the cross-validated gain from adaptation."""
    blocks = []
    if hasattr(model, "graph_"):
        blocks.append(describe_graph(model.graph_, label))
    if hasattr(model, "validation_"):
        blocks.append(_describe_validation(model.validation_))
    return blocks


def describe_domain(name: str, n_rows: int, predicted: dict[str, int]) -> str:
    """Summarise a target domain's row count and predicted class frequencies."""
    size = f"{collapse_whitespace(name)}: {n_rows:,} rows."
    return f"{size} Predicted: {_format_frequencies(pd.Series(predicted))}." if predicted else size


def describe_shifts(model: Any, shifts: dict[str, pd.DataFrame]) -> str:
    """List the columns that a Harmonizer corrects, and tabulate the first shifts."""
    names = model.source_shifts_.index.unique("feature")
    step = {"columns": "shifted and scaled", "classes": "shifted and scaled, then moved by class"}
    summary = f"Corrected ({step[model.correction_]}): {format_list(names)}."
    if not shifts:
        return summary
    table = pd.DataFrame({name: domain_shifts["shift"] for name, domain_shifts in shifts.items()})
    table = table.iloc[: LIMITS.printed_shift_columns, : LIMITS.printed_shift_domains]
    # A shift that is only a rounding error must not get three significant digits.
    min_magnitudes = model.source_shifts_["shift"].abs().groupby("feature").max() / 100
    digits = [
        _count_decimals(max(size, min_magnitudes[name]))
        for name, size in table.abs().max(axis=1).items()
    ]
    rows = [["domain", *table.index]]
    for name, domain_shifts in table.items():
        rows.append([name, *map("{:+z.{}f}".format, domain_shifts, digits, strict=True)])
    title = "Shifts removed, in each column's units"
    if len(names) > LIMITS.printed_shift_columns or len(shifts) > LIMITS.printed_shift_domains:
        title += f" (the first of {len(shifts)} domains and {len(names)} columns)"
    return f"{summary}\n\n{format_text([Section(title, rows)])}"


def _describe_validation(validation: pd.DataFrame) -> str:
    if validation.empty:
        return "No source could be held out, so the gain from adaptation is unknown."
    if "pooled_accuracy" in validation:
        title, sign, digits = "accuracy (%)", 1, 1
        scores = 100 * validation[["pooled_accuracy", "adapted_accuracy"]]
    else:
        title, sign = "mean absolute error", -1
        scores = validation[["pooled_mae", "adapted_mae"]]
        digits = _count_decimals(scores.to_numpy().mean())
    rows = [["source", "pooled", "adapted", "gain"]]
    for name, (pooled, adapted) in [*scores.iterrows(), ("mean", scores.mean())]:
        gain = f"{sign * (adapted - pooled):+z.{digits}f}"
        rows.append([str(name), f"{pooled:.{digits}f}", f"{adapted:.{digits}f}", gain])
    return format_text([Section(f"Cross-validation: {title} on each held-out source", rows)])


def _count_decimals(size: float) -> int:
    """Return the decimals that give a number of this size three significant digits."""
    return max(0, 2 - math.floor(math.log10(size or 1)))


def _describe_missing_classes(data: Data) -> list[str]:
    """List the domains that lack a class, which may indicate another label encoding."""
    counts = data.y.groupby([data.groups.to_numpy(), data.y.to_numpy()]).size().unstack()
    entries = [
        f"{domain} ({format_list(row.index[row], limit=5)})"
        for domain, row in counts.isna().iterrows()
        if row.any()
    ]
    return [f"Domains that lack a class: {format_list(entries, limit=5)}."] if entries else []


def _format_frequencies(counts: pd.Series) -> str:
    fractions = counts.sort_index() / counts.sum()
    return format_list([f"{name} ({share:.1%})" for name, share in fractions.items()], limit=12)
