"""Property-based tests of the parsers and of the encoder."""

import datetime as dt
import time

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skda._data.encoding import TableEncoder
from skda._data.encoding.amounts import parse_amounts
from skda._data.encoding.dates import parse_dates, parse_times

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
PARSERS = [parse_amounts, parse_dates, parse_times]


@seeded
@given(
    cents=st.lists(st.integers(-(10**12), 10**12), min_size=1, max_size=8),
    marks=st.sampled_from([(".", ","), (",", "."), (".", "'"), (",", " "), (".", ""), (",", "")]),
    template=st.sampled_from(["{}", "${}", "{} €", "EUR {}", "{} kg", "{}%"]),
)
def test_parse_amounts_inverts_formatting(cents, marks, template):
    table = str.maketrans(dict(zip(".,", marks, strict=True)))
    strings = [template.format(f"{value / 100:,.2f}".translate(table)) for value in cents]
    assert_array_equal(parse_amounts(strings).values, np.array(cents) / 100)


@seeded
@given(
    minutes=st.lists(st.integers(-(10**8), 10**8), min_size=1, max_size=8),
    day_format=st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%B %d, %Y"]),
    time_format=st.sampled_from(["%H:%M", "%H:%M:%S", "%I:%M %p"]),
    has_style=st.booleans(),
)
def test_parse_dates_is_exact_or_reports_ambiguity(minutes, day_format, time_format, has_style):
    dates = [dt.datetime(1970, 1, 1) + dt.timedelta(minutes=value) for value in minutes]
    style = "month first" if day_format.startswith("%m") else "day first"
    strings = [format(date, f"{day_format} {time_format}") for date in dates]
    values = parse_dates(strings, style if has_style else None).values
    is_ambiguous = "/" in day_format and not has_style and all(date.day <= 12 for date in dates)
    expected = [
        np.nan if is_ambiguous and date.day != date.month else 60 * value
        for date, value in zip(dates, minutes, strict=True)
    ]
    assert_array_equal(values, expected)


@seeded
@given(st.times(), st.sampled_from(["%H:%M:%S", "%I:%M:%S %p", "%Hh %Mmin %Ss"]))
def test_parse_times_inverts_formatting(clock, time_format):
    expected = 3600 * clock.hour + 60 * clock.minute + clock.second
    assert parse_times([format(clock, time_format)]).values.tolist() == [expected]


@pytest.mark.parametrize("parse", PARSERS)
@seeded
@given(st.lists(st.text("0123456789.,-/: +%$()eapmhqT²٣", min_size=1) | st.text(), max_size=5))
def test_parser_returns_one_value_per_arbitrary_string(parse, strings):
    result = parse(strings)
    assert result.values.shape == (len(strings),)
    assert 0 <= result.n_matches <= len(strings)


@pytest.mark.parametrize("parse", PARSERS)
@pytest.mark.parametrize("unit", ["1", "1,", "1 ", "1:", "1h"])
def test_parser_rejects_long_string_in_linear_time(parse, unit):
    start_time = time.process_time()
    assert np.isnan(parse([unit * 100_000 + " a b!"]).values).all()
    assert time.process_time() - start_time < 0.5


@st.composite
def draw_table(draw):
    n_rows = draw(st.integers(3, 12))
    numbers = st.integers(-(10**6), 10**6).map(lambda value: value / 100) | st.just(np.nan)
    strings = st.sampled_from(["red", "dark red", "blé", None])
    columns = {
        name: draw(st.lists(cells, min_size=n_rows, max_size=n_rows))
        for name, cells in {"x": numbers, "colour": strings, "flag": st.booleans()}.items()
    }
    return pd.DataFrame(columns)[draw(st.permutations(list(columns)))]


@seeded
@given(draw_table())
def test_encoder_round_trip(table):
    encoder = TableEncoder().fit(pd.concat([table] * 2))
    decoded = encoder.inverse_transform(encoder.transform(table))
    assert list(decoded) == list(table)
    assert_allclose(decoded[["x", "flag"]], table[["x", "flag"]].astype(float), atol=1e-6)
    assert decoded["colour"].fillna("").tolist() == table["colour"].fillna("").tolist()


@seeded
@given(draw_table(), draw_table())
def test_pack_is_independent_of_row_count(train, test):
    encoder, test = TableEncoder().fit(pd.concat([train] * 2)), test[list(train)]
    expected = encoder.pack(pd.concat([test] * 100))[: len(test)]
    assert_array_equal(encoder.pack(test), expected)
    assert_array_equal(encoder.pack(test[:1]), expected[:1])
