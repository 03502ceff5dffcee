"""Columns of numbers, dates and times, whether they are typed as such or written as text."""

import re
from dataclasses import dataclass
from itertools import compress
from typing import NoReturn, Self

import numpy as np
import pandas as pd

from skda._data.encoding.amounts import SCALED, ParseResult, parse_amounts
from skda._data.encoding.cells import NumericColumn, StringColumn, read_cells
from skda._data.encoding.dates import YEAR_LAST, parse_dates, parse_times
from skda._data.encoding.options import OPTIONS
from skda._utils.typing import FloatArray, IntArray

N_TRIED = 300
"""Sample size for deciding whether to parse all strings of a column."""

PARSERS = {"number": parse_amounts, "date": parse_dates, "time": parse_times}
MISSING_TOKENS = frozenset(
    {"", "?", "-", "--", "–", "—", ".", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat"}
    | {"null", "none", "missing", "unknown"}
)
BOOLEAN_TOKENS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
PADDED = re.compile(r"0\d+")
"""A number with a leading zero is a code, such as a postcode."""
DIAGNOSIS_CODE = re.compile(r"[A-Za-z]\d\d[\dA-Z.]*")
"""A code such as V57, which marks the numbers beside it, such as 250.1, as codes too."""
CONVERSION_HINTS = {
    "number": "pandas.to_numeric, in one unit and with NaN for what is missing",
    "date": "pandas.to_datetime and its format, such as '%d/%m/%Y'",
    "time": "pandas.to_timedelta",
}


@dataclass(frozen=True)
class NumericParser:
    """The format of a column of numbers, dates or times, as detected in `fit`."""

    kind: str
    """A key of `PARSERS`, or "empty"."""
    style: str | None = None
    unit: str = ""
    is_flag: bool = False
    """Whether it held only 0 and 1, so that "yes" and "no" are valid."""

    @classmethod
    def detect(
        cls, cells: NumericColumn | StringColumn, name: str
    ) -> tuple[Self, FloatArray] | None:
        """Return a column's parser and values, or None if it holds categories or text."""
        if isinstance(cells, NumericColumn):
            return cls(cells.kind), cells.values
        present, strings = _select_present(cells)
        if not strings:
            return cls("empty"), np.full(len(cells.codes), np.nan)
        sample = strings[:: 1 + len(strings) // N_TRIED]
        if not cells.is_text or not any(map(str.isdigit, "".join(sample))):
            return None
        if any(map(PADDED.fullmatch, strings)):
            return None
        failed = {}
        for kind, parse in PARSERS.items():
            if 2 * parse(sample).n_matches > len(sample):
                parsed = parse(strings)
                if not np.isnan(parsed.values).any():
                    return cls(kind, parsed.style, parsed.unit), _expand_to_rows(
                        parsed, present, cells
                    )
                failed[kind] = parsed
        if "number" in failed and _has_codes(strings, failed["number"], len(cells.codes)):
            return None
        for kind, parsed in failed.items():
            n_others = len(strings) - parsed.n_matches
            are_all_dates = kind == "date" and not n_others
            if parsed.n_matches > max(OPTIONS.max_numeric_levels, 2 * n_others) or are_all_dates:
                _raise_unparsable(name, kind, strings, parsed)
        return None

    def read(self, column: pd.Series, name: str) -> FloatArray:
        """Return the values of a column, or raise ValueError if it has another format."""
        if self.kind == "empty":
            return np.full(len(column), np.nan)
        cells = read_cells(column, name)
        if isinstance(cells, NumericColumn):
            is_same_kind = cells.kind == self.kind and not SCALED.fullmatch(self.unit)
            if not is_same_kind and not np.isnan(cells.values).all():
                self._raise_type_change(name, f"{cells.kind}s")
            return cells.values
        present, strings = _select_present(cells)
        if self.is_flag:
            strings = [str(BOOLEAN_TOKENS.get(string.lower(), string)) for string in strings]
        parsed = PARSERS[self.kind](strings, self.style, self.unit)
        if (is_invalid := np.isnan(parsed.values)).any():
            self._raise_type_change(name, repr(strings[is_invalid.argmax()][:50]))
        if self.kind == "number" and self.style is None:  # fit did not show what a comma is
            other = parse_amounts(strings, ",", self.unit).values
            for i in np.flatnonzero(other != parsed.values):
                if "," in strings[i]:
                    self._raise_type_change(
                        name, f"{strings[i]!r}, whose comma may or may not be decimal"
                    )
        return _expand_to_rows(parsed, present, cells)

    def _raise_type_change(self, name: str, found: str) -> NoReturn:
        expected = f"{self.kind}s" + (f" in {self.unit!r}" if self.unit else "")
        raise ValueError(
            f"Column {name!r} held {expected} in fit, and now holds {found}. Write it as in fit, "
            f"or convert both with {CONVERSION_HINTS[self.kind]}."
        )


def _has_codes(strings: list[str], parsed: ParseResult, n_rows: int) -> bool:
    """Return whether the non-numeric `strings` are codes, and not one typo among measurements."""
    others = list(compress(strings, np.isnan(parsed.values)))
    n_codes = sum(DIAGNOSIS_CODE.fullmatch(string) is not None for string in others)
    return 2 * n_codes > len(others) and (n_codes > 1 or 2 * len(strings) < n_rows)


def _select_present(cells: StringColumn) -> tuple[IntArray, list[str]]:
    """Return the indices of the strings that are not `MISSING_TOKENS`, and those strings."""
    present = [i for i, string in enumerate(cells.strings) if string.lower() not in MISSING_TOKENS]
    return np.array(present, dtype=int), [cells.strings[i] for i in present]


def _expand_to_rows(parsed: ParseResult, present: IntArray, cells: StringColumn) -> FloatArray:
    values = np.full(len(cells.strings), np.nan)
    values[present] = parsed.values
    return values[cells.codes]


def _raise_unparsable(name: str, kind: str, strings: list[str], parsed: ParseResult) -> NoReturn:
    invalid = strings[np.isnan(parsed.values).argmax()]
    cause = "does not match the other values' format"
    if kind == "date" and parsed.style is None and YEAR_LAST.match(invalid):
        cause = "could have its day or its month first"
    raise ValueError(
        f"Column {name!r} is {kind}s written as text, and holds {invalid[:50]!r}, which {cause}. "
        f"Convert it with {CONVERSION_HINTS[kind]}, or to the 'category' type if it holds codes."
    )
