"""Detecting the rows of totals that spreadsheets add below a table."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd


def is_labelled_summary(cells: Sequence[str], data_rows: Sequence[Sequence[str]]) -> bool:
    """Return whether a row is a word such as "Total" followed by numbers.

    The word may be a category instead: if `data_rows` have it too, or if they have only words in
    its column and the row is complete.
    """
    index, *value_indices = [i for i, cell in enumerate(cells) if cell]
    label = cells[index]
    pattern = r"((grand|sub) ?)?(total[se]?|totaal|sum(me|a)?|gesamt(summe)?|mean|average) ?:?"
    if not re.fullmatch(pattern, label, re.IGNORECASE):
        return False
    if any(cells[i][0].isalpha() for i in value_indices):
        return False
    column = {row[index] for row in data_rows if index < len(row)}
    is_complete = len(value_indices) + 1 >= max((sum(map(bool, r)) for r in data_rows), default=0)
    return label not in column and (not is_complete or bool(re.search(r"\d", "".join(column))))


def ends_with_column_sums(table: pd.DataFrame, min_rows: int = 10) -> bool:
    """Return whether the last row holds the sums of most numeric columns, up to rounding.

    A column counts only if its sum is far from all its values, which rules out coincidences.
    """
    numbers = table.select_dtypes("number", exclude="timedelta")
    rows, last = numbers.iloc[:-1], numbers.iloc[-1]
    sums = rows.sum()
    is_informative = last.notna() & (sums.abs() > 2 * np.maximum(rows.max(), -rows.min()))
    matches = ((last - sums).abs() <= 0.002 * sums.abs())[is_informative]
    return len(table) > min_rows and matches.any() and 2 * matches.sum() >= len(matches)
