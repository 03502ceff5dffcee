"""Every way of holding or writing a column gives its clean form's result, or a refusal by name."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skda._data.encoding import TableEncoder, infer_column_kinds

COUNTS = np.random.default_rng(0).integers(-300, 3000, size=150).tolist()
NUMBERS = [count * 1.25 for count in COUNTS]
DAYS = [dt.datetime(2001, 1, 1) + dt.timedelta(count) for count in COUNTS]
MOMENTS = [day + dt.timedelta(minutes=7 * i) for i, day in enumerate(DAYS)]
SPANS = [dt.timedelta(minutes=count % 1440) for count in COUNTS]
CLOCKS = [(DAYS[0] + span).time() for span in SPANS]


def make_table(values):
    if isinstance(values, pl.Series):
        return pl.DataFrame({"a": values})
    return pa.table({"a": values}) if isinstance(values, pa.Array) else pd.DataFrame({"a": values})


def encode_column(train, test=None):
    return (
        TableEncoder().fit(make_table(train)).transform(make_table(train if test is None else test))
    )


def prepend_missing(values):
    return [None, *values]


def format_values(form, values):
    return prepend_missing(
        [form(value) if callable(form) else format(value, form) for value in values]
    )


def make_arrow_array(values, kind):
    return pd.array(pa.array(prepend_missing(values), kind), dtype=pd.ArrowDtype(kind))


def format_german(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


DECIMALS = [Decimal(f"{value:.2f}") for value in NUMBERS]
DATES = [day.date() for day in DAYS]
FORMS = {
    "number": (
        pd.Series(prepend_missing(NUMBERS), dtype=float),
        {
            "decimal": prepend_missing(DECIMALS),
            "arrow decimal": make_arrow_array(DECIMALS, pa.decimal128(9, 2)),
            "polars decimal": pl.Series(prepend_missing(DECIMALS)),
            "sparse": pd.arrays.SparseArray([np.nan, *NUMBERS]),
            "objects": pd.Series([pd.NA, *NUMBERS], dtype=object),
            "intervals": prepend_missing([pd.Interval(value - 1, value + 1) for value in NUMBERS]),
            "text": format_values("", NUMBERS),
            "missing token": ["?", *NUMBERS],
            "exponents": format_values(".8e", NUMBERS),
            "thousands": format_values(",.2f", NUMBERS),
            "decimal comma": format_values(format_german, NUMBERS),
            "trailing minus": format_values(lambda v: f"{abs(v)}{'-' * (v < 0)}", NUMBERS),
            "spaces": format_values(lambda v: format_german(v).replace(".", "\u202f"), NUMBERS),
            "both marks": format_values(lambda v: format_german(v) if v > 500 else f"{v}", NUMBERS),
            "bytes": format_values(lambda v: f"{v}".encode(), NUMBERS),
        },
    ),
    "date": (
        pd.Series(prepend_missing(DAYS)),
        {
            "dates": prepend_missing(DATES),
            "periods": pd.Series(prepend_missing(DAYS)).dt.to_period("D"),
            "arrow date32": make_arrow_array(DATES, pa.date32()),
            "arrow date64": pa.array(prepend_missing(DATES), pa.date64()),
            "polars": pl.Series(prepend_missing(DATES)),
            **{
                form: format_values(form, DAYS)
                for form in (
                    *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m/%d/%y"),
                    *("%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%d%b%Y", "%a, %d %B %Y"),
                )
            },
        },
    ),
    "moment": (
        pd.Series(prepend_missing(MOMENTS)),
        {
            "zone": pd.Series(prepend_missing(MOMENTS))
            .dt.tz_localize("UTC")
            .dt.tz_convert("Asia/Tokyo"),
            "arrow zone": make_arrow_array(MOMENTS, pa.timestamp("ms", "Asia/Tokyo")),
            "polars zone": pl.Series(prepend_missing(MOMENTS)).dt.convert_time_zone("Asia/Tokyo"),
            "offset": format_values(
                lambda v: f"{v + dt.timedelta(hours=2):%Y-%m-%dT%H:%M}+02:00", MOMENTS
            ),
            **{
                form: format_values(form, MOMENTS)
                for form in ("%Y-%m-%d %H:%M:%S UTC", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p")
            },
        },
    ),
    "time": (
        pd.Series(prepend_missing(SPANS)),
        {
            "times": prepend_missing(CLOCKS),
            "timedeltas": pd.Series(prepend_missing(SPANS), dtype=object),
            "arrow time": make_arrow_array(CLOCKS, pa.time64("us")),
            "arrow duration": make_arrow_array(SPANS, pa.duration("s")),
            "polars time": pl.Series(prepend_missing(CLOCKS)),
            "polars duration": pl.Series(prepend_missing(SPANS)),
            "24 hours": format_values("%H:%M", CLOCKS),
            "12 hours": format_values("%I:%M %p", CLOCKS),
            "pandas' text": format_values(lambda v: str(pd.Timedelta(v)), SPANS),
            "units": format_values(lambda v: f"{v.hour}h {v.minute}min", CLOCKS),
        },
    ),
}


@pytest.mark.parametrize(("kind", "form"), [(k, form) for k in FORMS for form in FORMS[k][1]])
def test_format_matches_typed_column_in_fit_and_transform(kind, form):
    clean, other = FORMS[kind][0], FORMS[kind][1][form]
    for train, test in ((other, other), (clean, other), (other, clean)):
        assert_allclose(encode_column(train, test), encode_column(clean), atol=1e-9)
    assert infer_column_kinds(make_table(other)) == {"a": kind.replace("moment", "date")}


@pytest.mark.parametrize(
    "form",
    [
        "{:.2f}%".format,
        "{} kg".format,
        "{}mg/dL".format,
        "{} °C".format,
        "EUR {}".format,
        lambda v: f"{format_german(v)} €",
        lambda v: f"${v:,.2f}" if v >= 0 else f"(${-v:,.2f})",
        lambda v: f"{format_german(abs(v))}{'-' * (v < 0)} EUR",
        lambda v: f"{abs(v)} kg{'-' * (v < 0)}",
    ],
)
def test_amounts_with_unit(form):
    assert_allclose(
        encode_column(format_values(form, NUMBERS)),
        encode_column(prepend_missing(NUMBERS)),
        atol=1e-9,
    )


@pytest.mark.parametrize("mark", ",.")
def test_thousands_separator_among_integers(mark):
    assert_allclose(
        encode_column([f"{count:,}".replace(",", mark) for count in COUNTS]), encode_column(COUNTS)
    )


@pytest.mark.parametrize("end", [".-", ",-", ".–", ".--"])
def test_dash_for_cents_is_not_negative(end):
    assert_allclose(encode_column([f"CHF {count}{end}" for count in COUNTS]), encode_column(COUNTS))


def test_int128_column():
    assert_allclose(encode_column(pl.Series(COUNTS, dtype=pl.Int128)), encode_column(COUNTS))


def test_dates_outside_nanosecond_range():
    days = [dt.date(1, 1, 1), dt.date(1600, 5, 5), dt.date(2020, 1, 1), dt.date(9999, 12, 31)]
    for form in (days, pl.Series(days), pa.array(days), list(map(str, days))):
        assert_allclose(
            encode_column(form), encode_column([day.toordinal() for day in days]), atol=1e-9
        )


def test_months_and_quarters():
    starts = pd.date_range("2001", periods=20, freq="QS")
    quarters = starts.to_period("Q")
    for form in ("%YQ%q", "Q%q %Y"):
        assert_allclose(encode_column(quarters.strftime(form)), encode_column(starts))
    for form in ("%Y-%m", "%m/%Y", "%B %Y"):
        assert_allclose(encode_column(starts.strftime(form)), encode_column(starts))


def test_single_row_uses_fitted_format():
    day = dt.datetime(2003, 2, 1)
    assert_allclose(
        encode_column(format_values("%d/%m/%Y", DAYS), ["01/02/2003"]), encode_column(DAYS, [day])
    )
    assert_allclose(
        encode_column(format_values("%m/%d/%Y", DAYS), ["02/01/2003"]), encode_column(DAYS, [day])
    )
    assert_allclose(
        encode_column(format_values(format_german, NUMBERS), ["1.250"]),
        encode_column(NUMBERS, [1250]),
    )


@pytest.mark.parametrize(
    "values",
    [
        [*map(str, NUMBERS), "<5"],
        [f"{count} {'kg' if count % 2 else 'g'}" for count in COUNTS],
        [f"{count}k" if count % 3 else f"{count}" for count in COUNTS],
        ["01/02/2020", "03/04/2020", "05/06/2021"],
        [*format_values("%d/%m/%Y", DAYS), *format_values("%m/%d/%Y", DAYS)],
        [*format_values("%Y-%m-%d", DAYS), "soon"],
        [f"{minutes}:30" for minutes in range(20, 60)] + ["1:02:10"],
        [[1, 2], [3]],
        pl.Series([{"b": 1}, {"b": 2}]),
    ],
    ids=lambda values: str(values[-1]),
)
def test_ambiguous_column_error_names_column(values):
    with pytest.raises(ValueError, match="Column 'a'"):
        encode_column(values)


@pytest.mark.parametrize(
    ("train", "test"),
    [
        (NUMBERS, ["1", "high"]),
        (NUMBERS, ["yes"]),
        (NUMBERS, DAYS),
        (NUMBERS, ["1,250"]),
        (NUMBERS, ["12%"]),
        (DAYS, NUMBERS),
        (DAYS, ["01/02/2003"]),
        (SPANS, NUMBERS),
        (format_values("{}%".format, NUMBERS), [0.5]),
        (format_values("{} kg".format, NUMBERS), ["3 lb"]),
        (["male", "female"] * 2, [0, 1]),
        (["male", "female"] * 2, ["0", "1"]),
        (["male", "female"] * 2, DAYS),
    ],
)
def test_type_change_error_names_column(train, test):
    with pytest.raises(ValueError, match=r"Column 'a' held .* in fit"):
        encode_column(train, test)


@pytest.mark.parametrize(
    ("train", "test"),
    [
        (["Yes", "No"], [" YES", "no\u00a0"]),
        (["Yes", "No"], [True, False]),
        ([True, False], ["TRUE", "no"]),
        (["007", "010"], [7, 10.0]),
        (["São Paulo", "Bern"], ["sa\u0303o  paulo", "BERN"]),
        (pd.Categorical([1, 2]), ["1.0", "2"]),
        (["p", "q"], pl.Series(["p", "q"], dtype=pl.Enum(["q", "p"]))),
        (["p", None], pa.array(["p", None]).dictionary_encode()),
        (["p", None], ["p", " "]),
        ([1, None], [True, False]),
    ],
)
def test_category_lookup_is_invariant_to_representation(train, test):
    encoder = TableEncoder().fit(pd.concat([make_table(train)] * 2))
    expected = encoder.transform(make_table(train))
    assert not np.array_equal(*expected)
    assert_array_equal(encoder.transform(make_table(test)), expected)


@pytest.mark.parametrize(
    "values",
    [
        [f"{count % 999:05}" for count in COUNTS],
        [f"{count % 30}{'ABCDEF'[count % 6]}" for count in COUNTS],
        [f"{count % 30}-{'AB'[count % 2]}" for count in COUNTS],
        [f"1.{count % 9}.{count % 14}" for count in COUNTS],
        ["1", "2", "3 or more", "2-10"],
        pd.Categorical(format_values("", NUMBERS)),
        make_arrow_array(["1", "2"], pa.dictionary(pa.int8(), pa.string())),
        pl.Series(["1", "2"], dtype=pl.Categorical),
    ],
)
def test_codes_are_inferred_as_categories(values):
    assert infer_column_kinds(make_table(values)) == {"a": "category"}


@pytest.mark.parametrize("missing", [[None], [np.nan], [pd.NaT], pa.nulls(1), pl.Series([None])])
def test_empty_column_is_compatible_with_any_type(missing):
    for train in (NUMBERS, DAYS, format_values("{}%".format, NUMBERS), ["p", "q", None] * 2):
        encoder = TableEncoder().fit(make_table(train))
        assert encoder.find_unknown(encoder.pack(make_table(missing))).all()
        assert np.isnan(encode_column(missing, train)).all()


@pytest.mark.parametrize("codes", [["V57", "V58.1", "E880"], ["V57"]])
def test_diagnosis_codes_are_categories(codes):
    codes = [f"{250 + index}.{index % 3}" for index in range(20)] + codes
    assert infer_column_kinds(make_table(codes * 3)) == {"a": "category"}
    assert_array_equal(
        encode_column(codes * 3, [250, 251.1]), encode_column(codes * 3, ["250.0", "251.1"])
    )


def test_single_code_among_measurements_is_an_error():
    with pytest.raises(ValueError, match="holds 'O12'"):
        encode_column([*map(str, NUMBERS), "O12"])
