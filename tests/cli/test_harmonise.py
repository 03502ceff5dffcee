from datetime import date
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skda import Harmonizer
from skda._cli import main
from tests.cli.helpers import COLUMNS, get_error_message

FEATURES = list("abcd")


def read_cells(name, sep=","):
    return pd.read_csv(name, sep=sep, header=None, dtype=str, na_filter=False)


def fit_harmonizer(table, y="y"):
    return Harmonizer(random_state=0).fit(table[FEATURES], table.get(y), table["site"])


@pytest.mark.parametrize("style", [{"sep": ","}, {"sep": ";", "decimal": ","}])
def test_harmonise_changes_only_measurements(table, style, capsys):
    table.loc[::7, "a"] = np.nan
    table.loc[::3, "b"] = -999
    table = table.assign(
        y=table["y"].str.lstrip("="),
        number=np.arange(len(table)) + 500,
        code=np.resize(["007", "NA", "", "-", 'a;,"b"', "-1e-05", "-2,5 kg"], len(table)),
    )
    table.to_csv("train.csv", na_rep="?", **style)
    assert main(["harmonise", "train.csv", *COLUMNS, "--id", "code", "-o", "out.csv"]) == 0
    output = capsys.readouterr()
    assert "look like ids: number" in output.err
    assert ": a, b, c, d." in output.out

    old, new = (read_cells(name, style["sep"]) for name in ("train.csv", "out.csv"))
    is_changed = old.iloc[0].isin(FEATURES).to_numpy() & ~old.isin(
        ["?", "-999.0", "-999,0", *FEATURES]
    )
    np.testing.assert_array_equal(old != new, is_changed)
    written = pd.read_csv("out.csv", na_values="?", **style)[FEATURES]
    np.testing.assert_allclose(
        written, fit_harmonizer(table).transform(table[FEATURES], table["site"])
    )


def test_saved_model_gives_same_correction(table, capsys):
    new = table[FEATURES].head(60).assign(a=table["a"] + 5, note="=1+1").iloc[:, ::-1]
    new.to_csv("new.csv", index=False)
    argv = ["harmonise", "train.csv", "new.csv", *COLUMNS, "--save-model", "model"]
    assert main([*argv, "-o", "direct.tsv"]) == 0
    assert main(["harmonise", "new.csv", "--model", "model", "-o", "saved.tsv"]) == 0
    assert Path("saved.tsv").read_text() == Path("direct.tsv").read_text()
    written = pd.read_csv("saved.tsv", sep="\t")
    assert list(written) == list(new)
    assert set(written["note"]) == {"'=1+1"}
    np.testing.assert_allclose(written[FEATURES], fit_harmonizer(table).transform(new[FEATURES]))
    capsys.readouterr()
    line = get_error_message(capsys, "predict", "new.csv", "--model", "model", "-o", "out.csv")
    assert "is for skda harmonise" in line


def test_output_directory_receives_every_file(table, capsys):
    for site, rows in table.groupby("site"):
        rows[FEATURES].to_csv(f"{site}.txt", sep=";", decimal=",", index=False)
    files = [f"{site}.txt" for site in table["site"].unique()]
    assert main(["harmonise", *files, "-o", "out"]) == 0
    parts = [
        pd.read_csv(f"out/{site}.csv", sep=";", decimal=",") for site in table["site"].unique()
    ]
    expected = fit_harmonizer(table, y=None).transform(table[FEATURES], table["site"])
    np.testing.assert_allclose(pd.concat(parts), expected)
    capsys.readouterr()
    assert "also an input" in get_error_message(
        capsys, "harmonise", "train.csv", *COLUMNS, "-o", "."
    )


def test_chunks_keep_unlabelled_and_missing_rows(table, set_limits):
    set_limits(chunk_cells=1)
    new = pd.concat([table[FEATURES]] * 60, ignore_index=True)
    new.iloc[2000:4200] = np.nan
    new.to_csv("new.csv", index=False, na_rep="?")
    table.assign(y=table["y"].mask(table.index < 5)).to_csv("train.csv", index=False)
    assert main(["harmonise", "train.csv", "new.csv", *COLUMNS, "-o", "out.csv"]) == 0
    expected = fit_harmonizer(table[5:]).adapt(new.dropna()).transform(new)
    np.testing.assert_allclose(pd.read_csv("out.csv", na_values="?"), expected)


def test_parquet_keeps_types_and_precision(table):
    table = table.assign(
        key=[Decimal(10**20 + i) for i in range(len(table))],
        day=[date(2024, 1, 2), None] * 60,
        grade=pd.array([1, 2, None] * 40, "Int64"),
    )
    table.to_parquet("train.parquet")
    options = [*COLUMNS, "--id", "key", "day", "--drop", "grade", "-o"]
    assert main(["harmonise", "train.parquet", *options, "out.parquet"]) == 0
    assert main(["harmonise", "train.parquet", *options, "out.csv"]) == 0
    written = pd.read_parquet("out.parquet")
    expected = fit_harmonizer(table).transform(table[FEATURES], table["site"])
    np.testing.assert_allclose(written[FEATURES], expected)
    assert written["day"].tolist() == table["day"].tolist()
    assert written["grade"].equals(table["grade"])
    assert read_cells("out.csv").iloc[1, -3:].tolist() == [str(10**20), "2024-01-02", "1"]
    assert written["key"][1] == 10**20 + 1


def test_empty_column_has_zero_shift(table, capsys):
    table.assign(a=np.nan, site="west").to_csv("new.csv", index=False)
    assert main(["harmonise", "train.csv", "new.csv", *COLUMNS, "-o", "out.csv"]) == 0
    name, shift, *_ = capsys.readouterr().out.splitlines()[-1].split()
    assert (name, float(shift)) == ("west", 0)


def test_parquet_columns_are_copied_with_their_types(table, set_limits):
    set_limits(chunk_cells=1, head_rows=50)
    index = np.arange(len(table))
    copied = {
        "code": pd.Categorical((100 + index * 7 % 30).astype(str)),
        "flag": pd.array([True, False, None] * 40),
        "duration": pd.to_timedelta(index, unit="s"),
        "visit": pd.date_range("2020", periods=120, freq="h", tz="Europe/Zurich", unit="ns"),
        "price": [Decimal(int(i)) / 100 for i in index],
        "Price": [[1, 2], None] * 60,
    }
    table = table.assign(**copied, a=(100 * table["a"]).round().astype("Int64"))
    table.set_axis(index[::-1] ** 2).to_parquet("train.parquet")
    argv = ["harmonise", "train.parquet", *COLUMNS, "--drop", "price", "Price", "-o"]
    assert main([*argv, "out.parquet"]) == main([*argv, "out.csv"]) == 0
    expected, actual = (pd.read_parquet(name) for name in ("train.parquet", "out.parquet"))
    pd.testing.assert_frame_equal(actual.drop(columns=FEATURES), expected.drop(columns=FEATURES))
    assert (actual["a"] % 1 != 0).any()
    assert read_cells("out.csv").iloc[1, 6:12].tolist() == [
        *("100", "true", "0:00:00", "2020-01-01 00:00:00+01:00", "0.00", "[1, 2]")
    ]


def test_text_to_parquet_unifies_types_across_chunks(table, set_limits):
    set_limits(chunk_cells=1, head_rows=40)
    table.assign(grade=pd.array([1, 2] * 59 + [None, 1], "Int64")).to_csv("train.csv", index=False)
    assert main(["harmonise", "train.csv", *COLUMNS, "-o", "out.parquet"]) == 0
    np.testing.assert_array_equal(pd.read_parquet("out.parquet")["grade"][-3:], [2, np.nan, 1])
