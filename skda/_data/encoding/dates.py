"""Dates, times of day and durations written as text, in seconds."""

import re
from datetime import date

import numpy as np
import pandas as pd

from skda._data.encoding.amounts import ParseResult, prepare_strings
from skda._data.encoding.cells import convert_to_seconds

DAY = 86_400

SECONDS_PER_UNIT = {
    name: size
    for names, size in {
        "ms": 0.001,
        "s sec secs second seconds": 1,
        "m min mins minute minutes": 60,
        "h hr hrs hour hours": 3600,
        "d day days": DAY,
        "w wk wks week weeks": 7 * DAY,
        "mo month months": 365.25 * DAY / 12,
        "y yr yrs year years": 365.25 * DAY,
    }.items()
    for name in names.split()
}
DURATION = re.compile(rf"(\d+(?:\.\d+)?) ?({'|'.join(SECONDS_PER_UNIT)})(?![a-z]),? ?")
CLOCK = re.compile(
    r"(?:(?P<days>-?\d+) days?,? \+?)?(?P<sign>-)?(?P<hours>\d+)"
    r"(?::(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d))?(?P<fraction>[.,]\d+)?|(?= ?[ap]))"
    r"(?: ?(?P<half>[ap])\.?m\.?)?(?: ?(?:z|utc|gmt))?(?: ?(?P<zone>[-+]\d\d):?(?P<rest>\d\d)?)?"
)
ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.]*(?:Z|[-+][\d:]+)?)?")
TIME_OF_DATE = re.compile(r",?(?: at |[ t])(?=\d\d?(?::\d\d| ?[ap]m))")
YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)")
QUARTER = re.compile(r"(?P<year>\d{4})?\W?q(?P<quarter>[1-4])(?(year)|\W(?P<last>\d{4}))")
MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
PLAIN_DATE = re.compile(
    r"\d{4}([-/.])\d\d?\1\d\d?|\d{4}[-/]\d\d|\d\d?/\d{4}|(?:[a-z]{3,9},? )?"
    rf"(?:(?:\d\d?(?:st|nd|rd|th)?\W{{0,2}}{MONTH}|{MONTH}\W{{1,2}}\d\d?(?:st|nd|rd|th)?\W)"
    rf"\W{{0,2}}(?:\d{{4}}|(?P<short>\d\d))|{MONTH}\W{{1,2}}\d{{4}}|\d{{4}}\W{MONTH}\W\d\d?)"
)
"""Dates that have one interpretation."""


def parse_times(
    strings: list[str], style: str | None = None, unit: str | None = None
) -> ParseResult:
    """Read times such as "14:30" and "2:30 pm", and durations such as "1h 30min"."""
    lower = [string.lower() for string in prepare_strings(strings)]
    clocks = [CLOCK.fullmatch(string) for string in lower]
    values = np.array(
        [
            _parse_clock(clock) if clock else _parse_duration(string)
            for string, clock in zip(lower, clocks, strict=True)
        ]
    )
    n_matches = int(np.sum(~np.isnan(values)))
    if any(clock and clock["seconds"] for clock in clocks):
        style = "with seconds"
    # Beside "1:02:10", "59:30" may well be minutes and seconds.
    is_short = np.array([bool(clock and not clock["seconds"]) for clock in clocks], dtype=bool)
    if style is not None and np.any(values[is_short] > DAY):
        values[is_short] = np.nan
    return ParseResult(values, n_matches, style)


def _parse_clock(match: re.Match[str] | None) -> float:
    if match is None:
        return np.nan
    hours = int(match["hours"])
    if match["half"]:
        hours = hours % 12 + 12 * (match["half"] == "p")
    fraction = float("0." + (match["fraction"] or ".0")[1:])
    time = 3600 * hours + 60 * int(match["minutes"] or 0) + int(match["seconds"] or 0) + fraction
    if match["fraction"] and not match["seconds"]:  # a stopwatch's "1:23.45"
        time = 60 * hours + int(match["minutes"]) + fraction
    if zone := match["zone"]:
        time -= 3600 * int(zone) + 60 * int(zone[0] + (match["rest"] or "0"))
    return DAY * int(match["days"] or 0) + (-time if match["sign"] else time)


def _parse_duration(string: str) -> float:
    if DURATION.sub("", string):
        return np.nan
    return sum(float(count) * SECONDS_PER_UNIT[unit] for count, unit in DURATION.findall(string))


def parse_dates(
    strings: list[str], style: str | None = None, unit: str | None = None
) -> ParseResult:
    """Parse dates with an optional time. `style` is the default order of day and month."""
    strings, values = prepare_strings(strings), np.full(len(strings), np.nan)
    is_iso = np.array([ISO.fullmatch(string) is not None for string in strings], dtype=bool)
    values[is_iso] = _parse_with_pandas(np.array(strings, dtype=object)[is_iso].tolist(), "ISO8601")
    parts = [TIME_OF_DATE.split(strings[i].lower(), maxsplit=1) for i in np.flatnonzero(~is_iso)]
    days, date_strings, style = _parse_days({part[0] for part in parts}, style)
    times = [_parse_clock(CLOCK.fullmatch(part[1])) if part[1:] else 0 for part in parts]
    values[~is_iso] = np.add([days.get(part[0], np.nan) for part in parts], times)
    return ParseResult(
        values, int(is_iso.sum()) + sum(part[0] in date_strings for part in parts), style
    )


def _parse_days(
    strings: set[str], style: str | None
) -> tuple[dict[str, float], set[str], str | None]:
    """Return the timestamp by string, the strings that are dates, and the day-month order."""
    plain = {string: match for string in strings if (match := PLAIN_DATE.fullmatch(string))}
    days = dict(zip(plain, _parse_with_pandas(list(plain), "mixed").tolist(), strict=True))
    for string, match in plain.items():
        if match["short"] and not np.isnan(days[string]):
            day = pd.Timestamp(days[string], unit="s")
            days[string] = _compute_timestamp(match["short"], day.month, day.day)

    days = {string: value for string, value in days.items() if not np.isnan(value)}
    for match in filter(None, map(QUARTER.fullmatch, strings)):
        days[match[0]] = _compute_timestamp(
            match["year"] or match["last"], 3 * int(match["quarter"]) - 2, 1
        )

    candidates = {}
    for string in strings:
        match = YEAR_LAST.fullmatch(string)
        if match and not (match[2] == "." and len(string) < len("01.02.20")):  # a version, 1.2.10
            first, second = int(match[1]), int(match[3])
            pair = (
                _compute_timestamp(match[4], second, first),
                _compute_timestamp(match[4], first, second),
            )
            if not np.isnan(pair).all():
                candidates[string] = pair
    day_first, month_first = np.reshape(list(candidates.values()), (-1, 2)).T
    evident_orders = [
        order
        for order, other in (("day first", month_first), ("month first", day_first))
        if np.isnan(other).any()
    ]
    if evident_orders:
        style = evident_orders[0] if len(evident_orders) == 1 else None
    elif style is None and candidates and all("." in string for string in candidates):
        style = "day first"  # no country writes the month first with points
    agreed = np.where(day_first == month_first, day_first, np.nan)
    chosen = {"day first": day_first, "month first": month_first, None: agreed}[style]
    days.update(zip(candidates, chosen, strict=True))
    return days, set(days), style


def _compute_timestamp(year: str, month: int, day: int) -> float:
    # A two-digit year is the latest such year at most 10 years from now.
    latest = date.today().year + 10
    full = int(year) if len(year) == 4 else latest - (latest - int(year)) % 100
    try:
        return DAY * (date(full, month, day) - date(1970, 1, 1)).days
    except ValueError:
        return np.nan


def _parse_with_pandas(strings: list[str], date_format: str) -> np.ndarray:
    if not strings:
        return np.empty(0)
    dates = pd.to_datetime(strings, format=date_format, errors="coerce", utc=True)
    return convert_to_seconds(dates.tz_convert(None).to_numpy())
