import gzip
import re

import numpy as np
import pandas as pd
import pytest

from skda._cli.arguments import make_parser
from skda._cli.options import read_sources
from skda._data.encoding import TableEncoder, infer_column_kinds
from tests.cli.helpers import COLUMNS, FAST_OPTIONS, get_error_message, write_file

CLEAN = """\
site,size,day,colour,y
north,1200.5,2024-01-31,red,None
north,,2024-02-01,blue,007
Genève,-3.25,2024-02-02,,None
Genève,4,2024-02-03,red,007
"""
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def read_data(*argv):
    args = make_parser().parse_args(["graph", *argv])
    return read_sources(args, args.files)[0]


def assert_clean(data):
    """The rows are encoded as those of a table that has the right types."""
    clean = pd.DataFrame(
        {
            "size": [1200.5, np.nan, -3.25, 4],
            "day": pd.date_range("2024-01-31", periods=4),
            "colour": ["red", "blue", None, "red"],
        }
    )
    assert [name.lower() for name in data.X] == list(clean)
    np.testing.assert_allclose(*(TableEncoder().fit(X).pack(X) for X in (data.X, clean)))
    assert data.y.tolist() == ["None", "007"] * 2
    assert data.groups.tolist() == ["north", "north", "Genève", "Genève"]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN, []),
        (CLEAN.replace(",", ";"), []),
        (CLEAN.replace(",", "\t"), []),
        (CLEAN.replace(",", "|"), []),
        (EUROPEAN, []),
        ("sep=;\n" + EUROPEAN, []),
        ("Survey, by site\n\n" + CLEAN, []),
        ("site,,,,\n,,,,\n" + CLEAN, []),
        (CLEAN + "\nSource: the registry\n", []),
        (CLEAN.replace("site,size,day,colour,y", " SITE ,Size,day ,COLOUR,Y"), []),
        (CLEAN.replace("\n", "\r\n", 2), []),
        (CLEAN.replace("red", '"red,\n""dark"""'), []),
        (re.sub(r"(2024)-(..)-(..)", r"\3/\2/\1", CLEAN), []),
        (re.sub(r"(2024)-(..)-(..)", r"\2/\3/\1", CLEAN), []),
        (CLEAN.replace(".5,", ".5 kg,").replace("5,2", "5 kg,2").replace(",4,", ",4 kg,"), []),
        (CLEAN.replace(",,", ",-999.0,", 1), ["--na", "-999"]),
        (CLEAN.encode("utf-16"), []),
        (("\ufeff" + CLEAN.replace(",", "\t")).encode("utf-16-be"), []),
        (CLEAN.replace(",,", ",#DIV/0!,", 1).replace(",,", ",#REF!,"), ["--na", "-"]),
        (CLEAN + "\nTotal,1201.25,,,14\nMean:,400.4,,,3.5\nSource: the registry\n", []),
        (EUROPEAN + "GRAND TOTAL;1201,25;;;14", []),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), []),
        (CLEAN.replace("007\n", "007\n\n,,,,\n"), []),
        (CLEAN.replace("\n", ",\n"), []),
        (CLEAN.replace(",,", ",?,", 1).replace(",,", ",NA,"), []),
        (CLEAN.replace(",,", ",-,"), ["--na", "-"]),
        (CLEAN.replace(",", ", ").replace("north", "north "), []),
        (CLEAN.replace("è", "e\u0300", 1), []),
        (CLEAN + "Total,1201.25,,,\n", []),
        (CLEAN.replace(",", "\t"), ["--sep", "tab"]),
        (EUROPEAN, ["--sep", ";", "--decimal", ","]),
        (EUROPEAN.replace("1200", "1.200"), ["--sep", ";", "--decimal", ",", "--thousands", "."]),
        (CLEAN.encode("cp1252"), ["--encoding", "cp1252"]),
        ("Survey\n\n" + CLEAN, ["--skip-rows", "2"]),
        (CLEAN.partition("\n")[2], ["--names", "site,size,day,colour,y"]),
        (CLEAN.replace("2024-", "24."), ["--date-format", "%y.%m-%d"]),
        ("".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())), []),
    ],
)
def test_file_variants_give_same_values(content, options):
    assert_clean(read_data(write_file(content), *COLUMNS, *options))


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CLEAN.replace(",", ":"), [], "--sep"),
        (CLEAN.replace(",4,", ",inf,"), [], "infinite in data.csv, data row 4"),
        (CLEAN * 2, [], "header is repeated in data.csv, data row 5"),
        (CLEAN.replace("01-31", "02-04").replace("2024-02-", "1/2/20"), [], "--date-format"),
        (CLEAN.replace("02-03", "02-30"), ["--date-format", "%Y-%m-%d"], "data.csv, data row 4"),
        (CLEAN.replace("blue", '"blue'), [], "quote"),
        (CLEAN, ["--metrics", "recall"], "--positive"),
        (CLEAN, ["--positive", "7"], "Choose among 007, None"),
        (CLEAN.replace("None\n", "None,9\n", 1), [], "more fields"),
        (CLEAN.encode("cp1252"), [], "--encoding"),
        (CLEAN.replace("colour", "y"), [], "two columns called 'y'"),
        (CLEAN.replace("north", "North", 1), [], "spellings North, north"),
        (CLEAN.replace("None", "1").replace("007", "1.0"), [], "spellings 1, 1.0"),
        (CLEAN.replace("north", "NA"), [], "names no domain in 2 rows"),
        (CLEAN.replace("Genève", "north"), [], "one domain only"),
        (CLEAN.partition("\n")[0], [], "no rows"),
        ("", [], "is empty"),
        (CLEAN, ["--label", "day", "--drop", "y", "size"], "column of classes"),
        (CLEAN, ["--drop", "weight"], "no column 'weight'"),
        (CLEAN, ["--drop", "size", "day", "colour"], "No column is left"),
        (CLEAN, ["--methods", "SVM"], "Choose among"),
        (CLEAN, ["--methods", "PoolSVM(C=-1)"], "'C' parameter"),
        (CLEAN, ["--methods", "PoolSVM(C=print(1))"], "Cannot parse the method"),
        (CLEAN, ["--rows", "0"], "--rows"),
        (CLEAN, ["-o", "data.csv"], "also an input"),
        (CLEAN, ["-o", "out.xlsx"], ".html"),
        (CLEAN, ["-o", "absent/out.md"], "directory that exists"),
    ],
)
def test_invalid_input_gives_one_line_error(capsys, content, options, message):
    assert message in get_error_message(
        capsys, "compare", write_file(content), *COLUMNS, *FAST_OPTIONS, *options
    )


def test_error_names_missing_file_or_option(capsys):
    assert "absent.csv: No such file" in get_error_message(capsys, "graph", "absent.csv", *COLUMNS)
    assert "--domain" in get_error_message(capsys, "graph", write_file(CLEAN), "--label", "y")
    extra_column_path = write_file(CLEAN.replace("y\n", "y,more\n"), "wider.csv")
    line = get_error_message(capsys, "graph", "data.csv", extra_column_path, *COLUMNS)
    assert "data.csv has no column 'more'" in line
    assert "No file" in get_error_message(capsys, "compare", *COLUMNS)
    other = write_file(CLEAN.replace("colour", "color"), "other.csv")
    assert "other.csv has no column 'colour'" in get_error_message(
        capsys, "graph", "data.csv", other, *COLUMNS
    )


@pytest.mark.parametrize("options", [[], ["--decimal", ",", "--thousands", "."]])
def test_workbook_with_title_and_second_sheet(capsys, options):
    rows = pd.read_csv(
        write_file(CLEAN),
        dtype={"y": str},
        parse_dates=["day"],
        keep_default_na=False,
        na_values=[""],
    )
    with pd.ExcelWriter("book.xlsx") as book:
        rows.to_excel(book, sheet_name="visits", startrow=2, startcol=1, index=False)
        book.sheets["visits"]["A1"] = "Visits by site"
        rows.assign(site=list("aabb")).to_excel(book, sheet_name="more", index=False)
    assert_clean(read_data("book.xlsx", *COLUMNS, *options))
    assert "the first sheet of visits, more" in capsys.readouterr().err
    assert read_data("book.xlsx", *COLUMNS, "--sheet", "more").groups.tolist() == list("aabb")
    assert "Cannot read the workbook" in get_error_message(
        capsys, "graph", write_file(CLEAN, "a.xlsx"), *COLUMNS
    )


@pytest.mark.parametrize("name", ["a[1].csv", "it's.csv", "data.csv.gz"])
def test_file_name_is_not_a_pattern(name):
    write_file(CLEAN.replace("north", "south"), "a1.csv")
    content = gzip.compress(CLEAN.encode()) if name.endswith(".gz") else CLEAN
    assert_clean(read_data(write_file(content, name), *COLUMNS))


def test_corrupt_archive_is_rejected(capsys):
    compressed = gzip.compress(CLEAN.encode())
    for content in (compressed[:-20], compressed[:10] + b"\xff" + compressed[11:]):
        name = write_file(content, "data.csv.gz")
        assert "Cannot read data.csv.gz" in get_error_message(capsys, "graph", name, *COLUMNS)
    assert "Cannot read data.bz2" in get_error_message(
        capsys, "graph", write_file(compressed, "data.bz2"), *COLUMNS
    )


@pytest.mark.parametrize(
    ("option", "message"),
    [("--skip-rows=-1", "not a number of lines"), ("--thousands=.", "both thousands and decimals")],
)
def test_invalid_format_option_is_rejected(capsys, option, message):
    assert message in get_error_message(
        capsys, "graph", write_file(CLEAN, "data.csv"), *COLUMNS, option
    )


def test_category_named_total_is_not_a_summary_row():
    rows = "resection,site,y\n" + "partial,1,0\nnone,2,1\n" * 3 + "total,1,1\n"
    assert read_data(write_file(rows), *COLUMNS).X["resection"].iloc[-1] == "total"


@pytest.mark.parametrize("name", ["data.csv", "data.parquet"])
def test_unlabelled_row_of_sums_is_rejected(capsys, name):
    rows = pd.DataFrame(np.random.default_rng(0).gamma(2, size=(30, 3)), columns=["y", "a", "b"])
    rows.loc[30] = rows.sum()
    rows = rows.round(1).assign(site=["A", "B"] * 15 + ["Razem"])
    (rows.to_csv if name == "data.csv" else rows.to_parquet)(name, index=False)
    message = get_error_message(capsys, "graph", name, *COLUMNS, "--regress")
    assert f"{name}, data row 31, holds the totals" in message


def test_workbook_dates_with_and_without_time_share_a_column():
    days = pd.date_range("2024-01-01", periods=8, freq="12h")
    rows = pd.DataFrame({"day": days, "site": list("AB") * 4, "y": [1, 1, 2, 2] * 2})
    rows.to_excel("book.xlsx", index=False)
    data = read_data("book.xlsx", *COLUMNS)
    np.testing.assert_allclose(*(TableEncoder().fit(X).pack(X) for X in (data.X, rows[["day"]])))
    assert set(data.y) == {"1", "2"}


def test_invalid_parquet_input_gives_one_line_error(capsys):
    name = write_file(CLEAN, "data.parquet")
    assert "Cannot read data.parquet" in get_error_message(capsys, "graph", name, *COLUMNS)
    pd.DataFrame({"tags": [[1], [2]], "site": ["A", "B"], "y": [0, 1]}).to_parquet(name)
    assert "'tags' has the nested type" in get_error_message(capsys, "graph", name, *COLUMNS)


@pytest.mark.parametrize(("sep", "values"), [(";", ["0,5", "1,25"]), ("\t", ["0,5", "1,25"])])
def test_decimal_comma_is_not_a_separator(sep, values):
    rows = [
        ["site", "y", "a", "b", "c", "d"],
        *([site, y, *values * 2] for site in "AB" for y in "01"),
    ]
    X = read_data(write_file("\n".join(map(sep.join, rows))), *COLUMNS).X
    assert infer_column_kinds(X) == dict.fromkeys("abcd", "number")


def test_encoder_resolves_thousands_points():
    amounts = 250 + 101 * np.arange(40)
    table = pd.DataFrame({"site": ["A", "B"] * 20, "y": ["n"] * 20 + ["y"] * 20})
    table.assign(a=[f"{n:,}".replace(",", ".") for n in amounts]).to_csv("a.csv", sep=";")
    both = read_data("a.csv", *COLUMNS).X, pd.DataFrame({"a": amounts})
    np.testing.assert_allclose(*(TableEncoder().fit(X).pack(X) for X in both))


def test_late_text_makes_whole_column_text():
    rows = "y,code,part\n" + "a,07,1_2\nb,7,12\n" * 1500
    X = read_data(
        write_file(rows, "one.csv"), write_file(rows + "a,7b,12", "two.csv"), "--label", "y"
    ).X
    assert X["code"].tolist() == ["07", "7"] * 3000 + ["7b"]
    assert set(X["part"]) == {"1_2", "12"}
    X = read_data("one.csv", write_file(rows, "two.csv"), "--label", "y", "--text", "CODE").X
    assert infer_column_kinds(X)["code"] == "category"


def test_unclosed_quote_is_rejected(capsys):
    rows = "site,y,a\n" + "A,0,x\nB,1,z\n" * 15_000 + 'A,0,"x\nB,1,z\n'
    assert "quote" in get_error_message(capsys, "graph", write_file(rows), *COLUMNS)


@pytest.mark.parametrize("row", [1, 2049, 2050])
@pytest.mark.parametrize("extra", [",1", ",1,2", ",,2"])
def test_extra_field_is_rejected_at_chunk_boundaries(capsys, set_limits, row, extra):
    set_limits(chunk_cells=1)
    lines = ["site,y,a", *["A,0,1", "B,1,2"] * 1500]
    lines[row] += extra
    assert "fields" in get_error_message(capsys, "graph", write_file("\n".join(lines)), *COLUMNS)
