"""The label's column, as classes or as numbers."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from skda._cli.limits import LIMITS
from skda._cli.messages import add_column_hint, format_list, print_note
from skda._cli.reading import format_location
from skda._data.encoding.amounts import parse_amounts
from skda._data.encoding.cells import read_cells
from skda._data.encoding.quantities import PADDED, NumericParser
from skda._data.targets import MAX_CLASSES, is_continuous
from skda._utils.typing import FloatArray


def drop_unlabelled(table: pd.DataFrame, label: str) -> pd.DataFrame:
    """Return the rows that have a label."""
    if not len(unlabelled := table[label][table[label].isna()]):
        return table
    if len(unlabelled) == len(table):
        raise ValueError(f"Column {label!r} is empty. Check --label and --names.")
    print_note(
        f"rows with no {label} are excluded from training: {len(unlabelled)}, first "
        f"{format_location(unlabelled)}"
    )
    return table.dropna(subset=label)


def read_amounts(
    column: pd.Series, amount: dict[str, Any] | None = None
) -> tuple[pd.Series, dict[str, Any]]:
    """Return numeric labels and their parser's fields, which `amount` gives or are inferred."""
    with add_column_hint():
        if amount is not None:
            return pd.Series(
                NumericParser(**amount).read(column, column.name), column.index
            ), amount
        detected = NumericParser.detect(read_cells(column, column.name), column.name)
    if detected is None or detected[0].kind not in {"number", "empty"}:
        values = column.dropna().drop_duplicates()
        values = values[pd.to_numeric(values, errors="coerce").isna() | (values.dtype != object)]
        raise ValueError(
            f"--regress needs a label of numbers, and column {column.name!r} holds "
            f"{format_list(values, 5)}. Remove --regress for classes, or pass --na for a missing "
            "value."
        )
    return pd.Series(detected[1], column.index), asdict(detected[0])


def check_classes(labels: pd.Series, is_declared: bool) -> None:
    """Reject a label that looks like an id or, unless it `is_declared` text, is continuous."""
    classes = labels.drop_duplicates()
    prefix = f"Column {labels.name!r} has {len(classes)} values in {len(labels)} rows"
    are_rare = len(classes) > max(2, len(labels) / 2)
    numbers = _parse_numeric_labels(classes.head(LIMITS.head_rows) if are_rare else classes)
    if len(numbers) and not is_declared:
        hint = f"Pass --regress for a number, or --text {labels.name} if its values are classes."
        indicators = len(classes) > MAX_CLASSES, is_continuous(numbers)
        if are_rare or all(indicators):
            raise ValueError(f"{prefix}, like a continuous target. {hint}")
        if any(indicators):
            print_note(f"treated the {len(classes)} numbers in {labels.name} as classes. {hint}")
    if are_rare:
        raise ValueError(f"{prefix}, like an id. --label takes a column of classes.")
    check_spelling(labels)


def match_labels(labels: pd.Series, classes: list[str]) -> pd.Series:
    """Map target labels to the sources' spelling. A missing value often turns 1 into 1.0."""
    spelling = dict(zip(_normalize_labels(pd.Series(classes)), classes, strict=True))
    mapped = _normalize_labels(labels).map(spelling)
    if len(unknown := labels[mapped.isna() & labels.notna()]):
        raise ValueError(
            f"Column {labels.name!r} holds {unknown.iloc[0]!r} ({format_location(unknown)}), which "
            f"is none of the sources' classes: {format_list(classes)}. Correct it, or leave it "
            "empty if it is unknown."
        )
    return mapped


def check_spelling(column: pd.Series) -> None:
    """Reject names such as "yes" and "Yes", or "1" and "1.0", which would count as two."""
    names = column.drop_duplicates()
    normalized = _normalize_labels(names)
    if len(duplicates := names[normalized.duplicated()]):
        variants = names[normalized == normalized[normalized.duplicated()].iloc[0]]
        raise ValueError(
            f"Column {column.name!r} has the spellings {format_list(variants)} "
            f"({format_location(duplicates)}). Use one of them, or names that differ by more."
        )


def _parse_numeric_labels(names: pd.Series) -> FloatArray:
    """Return the numeric values of `names`, or none if most are text or any is zero-padded."""
    values = parse_amounts(names.tolist()).values
    values = values[~np.isnan(values)]
    are_numbers = 2 * len(values) > len(names) and not any(map(PADDED.fullmatch, names))
    return values if are_numbers else values[:0]


def _normalize_labels(names: pd.Series) -> pd.Series:
    return names.str.normalize("NFKC").str.casefold().str.replace(r"[.,]0*$", "", regex=True)
