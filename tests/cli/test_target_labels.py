from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skda import assess, select_rows_to_label
from skda._cli import main
from skda._cli.model_file import Fitted
from tests.cli.helpers import COLUMNS, get_error_message

FEATURES = list("abcd")


def test_saved_model_supports_labels_sets_and_report(table, capsys):
    table["y"] = (table["y"] == "yes").astype(int)
    table.to_csv("train.csv", index=False)
    assert main(["predict", "train.csv", *COLUMNS, "--save-model", "model"]) == 0
    new = table[FEATURES].assign(a=table["a"] + 1, y=table["y"].where(table.index % 6 == 0))
    new.to_csv("new.csv", index=False)  # which spells the labels 0.0 and 1.0
    argv = ["predict", "new.csv", "--model", "model", "--use-labels"]
    assert main([*argv, "--coverage", "0.95", "-o", "out.csv"]) == 0

    model, known = Fitted.load(Path("model")).model, new["y"].map({0: "0", 1: "1"})
    adapted, written = model.adapt(new[FEATURES], y=known), pd.read_csv("out.csv")
    assert list(written) == ["prediction", "p(0)", "p(1)", "set"]
    np.testing.assert_allclose(
        written.iloc[:, 1:3], adapted.predict_proba(new[FEATURES]), atol=1e-6
    )
    members = written["set"].map({"{0}": [1, 0], "{1}": [0, 1], "{0, 1}": [1, 1]}).tolist()
    np.testing.assert_array_equal(members, adapted.predict_set(new[FEATURES], coverage=0.95))
    assert str(assess(model, new[FEATURES], "new.csv", y=known)) in capsys.readouterr().out

    assert main([*argv, "--report", "page.html"]) == 0
    assert "of which 20 have a label" in Path("page.html").read_text(encoding="utf-8")


def test_sample_includes_all_sparse_labels(table, capsys, set_limits):
    set_limits(chunk_cells=1)
    set_limits(sample_rows=200)
    new = pd.concat([table.drop(columns="site")] * 40, ignore_index=True)
    new.assign(y=new["y"].where(new.index % 251 == 0)).to_csv("new.csv", index=False)
    assert main(["predict", "train.csv", "new.csv", *COLUMNS, "--use-labels", "-o", "out.csv"]) == 0
    assert "Rows: 4,800, of which 20 have a label" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("label", "options", "message"),
    [
        ("maybe", ["--use-labels"], "'maybe' (new.csv, data row 1), which is none of"),
        (None, ["--use-labels"], "no y in any row"),
        (None, ["--coverage", "90"], "such as 0.9"),
        (None, ["--coverage", "--method", "forest"], "does not support --coverage"),
        (None, ["--n-to-label", "5"], "--to-label"),
        (None, ["--class-conditional"], "which --coverage adds"),
        (None, ["--report", "page.pdf"], ".html"),
        (None, ["--method", "AugmentedDAGRegressor"], "needs --regress"),
        (None, ["--regress"], "column 'y' holds"),
    ],
)
def test_invalid_option_is_rejected_before_fit(table, capsys, label, options, message):
    table.assign(y=label).to_csv("new.csv", index=False)
    argv = ["predict", "train.csv", "new.csv", *COLUMNS, "-o", "out.csv", "--save-model", "model"]
    assert message in get_error_message(capsys, *argv, *options)
    assert not Path("model").exists()


def test_to_label_copies_each_domains_selected_rows(table, set_limits):
    set_limits(chunk_cells=1, head_rows=50)
    target = table.assign(site=["west"] * 118 + ["tiny"] * 2, code="007")
    target["y"] = target["y"].where(target.index % 20 == 0)
    target.to_csv("new.csv", index=False)
    options = ["--use-labels", "--to-label", "rows.csv", "--n-to-label", "5", "--save-model", "m"]
    assert main(["predict", "train.csv", "new.csv", *COLUMNS, *options]) == 0

    west = target[:118]
    adapted = Fitted.load(Path("m")).model.adapt(west[FEATURES], "west", y=west["y"])
    unlabelled = west[west["y"].isna()]
    selected = unlabelled.index[select_rows_to_label(adapted, unlabelled[FEATURES], 5)]
    header, *lines = Path("new.csv").read_text().splitlines()
    assert Path("rows.csv").read_text().splitlines() == [
        f"data row,{header}",
        *(f"{i + 1},{lines[i]}" for i in [*sorted(selected), 118, 119]),
    ]


def test_class_conditional_sets_match_library(table):
    is_rare = (table["y"] == "yes") & (table.index % 5 == 0)
    table.assign(y=np.where(is_rare, "ill", "well")).to_csv("train.csv", index=False)
    table[FEATURES].to_csv("new.csv", index=False)
    options = ["--coverage", "0.8", "--class-conditional", "--save-model", "m", "-o", "out.csv"]
    assert main(["predict", "train.csv", "new.csv", *COLUMNS, *options]) == 0
    adapted = Fitted.load(Path("m")).model.adapt(X := table[FEATURES])
    sets = pd.read_csv("out.csv")["set"]
    actual = np.column_stack([sets.str.contains(name) for name in ("ill", "well")])
    expected = adapted.predict_set(X, coverage=0.8, class_conditional=True)
    np.testing.assert_array_equal(actual, expected)
    assert (actual != adapted.predict_set(X, coverage=0.8)).any()
