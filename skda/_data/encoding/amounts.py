"""Numbers written as text: with a decimal comma, thousands, a currency or a unit."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from skda._data.encoding.options import OPTIONS
from skda._utils.typing import FloatArray

CURRENCY = r"[A-Z]{0,2}\$|[£¥€₹₩₽₺₪₦฿]|(?:USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|Rs|kr)\.?"
AMOUNT = re.compile(
    rf"(?P<debt>\()?(?P<sign>[-+−–])? ?(?P<currency>{CURRENCY})? ?(?P<late_sign>[-−–])?"
    r"(?P<digits>\d(?:[\d.,'’ ]*\d)?|[.,]\d+)(?:[.,][-–]{1,2}|\.)?+"  # "12.-" is twelve francs
    r"(?P<exponent>[eE][-+]?\d+)? ?(?P<after_digits>[-−–](?: |$))?"
    rf"(?P<unit>(?:[^\W\d_]|[%‰°/](?!\d)|{CURRENCY})[^\s()]{{0,12}}?(?: [^\W\d_]+)?)?"
    r"(?P<after_unit>[-−–])?(?(debt)\))"
)
GROUPED = r"(?:\d*|[1-9]\d{{0,2}}(?:[{0}'’ ]\d{{2,3}})*[{0}'’ ]\d{{3}})(?:[{1}]\d+)?"
NOTATIONS = {
    mark: (re.compile(GROUPED.format(other, mark)), str.maketrans(mark, ".", other + "'’ "))
    for mark, other in (".,", ",.")
}
"""By decimal mark: the digits that are valid, and how to turn them into Python's."""
SCALED = re.compile(rf"(?:{CURRENCY})?(?:[%‰kmb]|bn|mn)", re.IGNORECASE)
"""Units without which a number might mean something else: 50% may be 50 or 0.5."""


class ParseResult(NamedTuple):
    """Parsed strings, with the conventions that they follow."""

    values: FloatArray
    """NaN where a string cannot be parsed."""
    n_matches: int
    """The number of strings of this kind, including ambiguous ones."""
    style: str | None = None
    """The decimal mark, or the order of day and month, if the strings determine it."""
    unit: str = ""


def prepare_strings(strings: list[str]) -> list[str]:
    """Collapse whitespace, and replace each string over `max_parsed_length` by an invalid one."""
    collapsed = (" ".join(string.split()) for string in strings)
    return [string if len(string) <= OPTIONS.max_parsed_length else "?" for string in collapsed]


def parse_amounts(
    strings: list[str], style: str | None = None, unit: str | None = None
) -> ParseResult:
    """Parse numbers in `unit`, which defaults to the most frequent one."""
    matches = [AMOUNT.fullmatch(string) for string in prepare_strings(strings)]
    units = [match and _parse_unit(match) for match in matches]
    point, comma = (np.array([_parse_value(match, mark) for match in matches]) for mark in ".,")
    valid = ~(np.isnan(point) & np.isnan(comma))
    counts = Counter(row_unit for row_unit, is_valid in zip(units, valid, strict=True) if is_valid)
    if unit is None:
        unit = max(counts, key=counts.__getitem__, default="") or ""
        allowed = {unit}
    else:
        allowed = {unit} if SCALED.fullmatch(unit) else {unit, ""}

    is_ambiguous = np.abs(point - comma) > 0
    evident_marks = [
        mark for mark, other in ((".", comma), (",", point)) if np.isnan(other[valid]).any()
    ]
    if len(evident_marks) == 1:
        style = evident_marks[0]
    elif style is None and is_ambiguous.any():
        style = _infer_decimal_mark(
            point[is_ambiguous], comma[is_ambiguous], np.any((point == comma) & (point != 0))
        )
    values = np.where(np.isnan(point) | is_ambiguous & (style == ","), comma, point)
    values[is_ambiguous & (len(evident_marks) == 2)] = np.nan
    values[
        np.array([row_unit not in allowed for row_unit in units], dtype=bool) & (values != 0)
    ] = np.nan
    return ParseResult(
        values, int(valid.sum()) if len(counts) <= OPTIONS.max_units else 0, style, unit
    )


def _parse_unit(match: re.Match[str]) -> str:
    """Return the currency and the unit, alike for "1 Day" and "2 days"."""
    unit = (match["unit"] or "").casefold().rstrip(".")
    return (match["currency"] or "").casefold() + (unit.removesuffix("s") if unit[2:] else unit)


def _parse_value(match: re.Match[str] | None, mark: str) -> float:
    valid, to_python = NOTATIONS[mark]
    if match is None or not valid.fullmatch(match["digits"]):
        return np.nan
    value = float(match["digits"].translate(to_python) + (match["exponent"] or ""))
    signs = match.group("debt", "sign", "late_sign", "after_digits", "after_unit")
    return value if {*signs} <= {None, "+"} else -value


def _infer_decimal_mark(point: FloatArray, comma: FloatArray, has_integers: np.bool_) -> str:
    """Return the decimal mark of a column in which every mark is followed by three digits."""
    # Ten values like "1.250" among integers, and none like "1.25", imply digit grouping.
    has_points = np.all(np.abs(point) < np.abs(comma))
    return "," if has_points and has_integers and len(point) >= 10 else "."
