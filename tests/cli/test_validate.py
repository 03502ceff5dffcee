from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skda import Comparison
from skda._cli import main
from skda._cli.methods import make_method
from skda._evaluation import explain_predictions, validate_model
from skda.baselines import UniformComb
from tests.cli.helpers import COLUMNS, get_error_message

FEATURES = list("abcd")
VALIDATE = ["validate", "train.csv", "test.csv", *COLUMNS]


def test_validate_matches_library_and_skips_unlabelled_rows(table, capsys):
    test = table.sample(frac=1, random_state=0).assign(
        site=["west", "coast"] * 60, sex=["f", "m", "m"] * 40, age=np.arange(120) + 0.5
    )
    pd.concat([test, test.head(3).assign(y=None)]).to_csv("test.csv", index=False)
    options = ["--method", "UniformComb", "--by", "sex", "age", "--threshold", "0.3"]
    assert main([*VALIDATE, *options, "-o", "page.html"]) == 0
    model = UniformComb(random_state=0).fit(table[FEATURES], table["y"], table["site"])
    expected = validate_model(
        model, test[FEATURES], test["y"], test["site"], by=test[["sex", "age"]], threshold=0.3
    )
    output = capsys.readouterr()
    assert str(expected) in output.out
    assert "not scored: 3" in output.err
    assert "<img" in Path("page.html").read_text(encoding="utf-8")


def test_validate_uses_positive_class_as_event(table, capsys):
    table.head(100).drop(columns="site").to_csv("test.csv", index=False)
    assert main([*VALIDATE, "--method", "logistic", "--positive", "=no"]) == 0
    labels = table["y"].replace("yes", "0")  # sorts before "=no"
    model = make_method("logistic").fit(table[FEATURES], labels)
    expected = validate_model(model, table[FEATURES][:100], labels[:100])
    lines = [line for line in str(expected).splitlines() if "ensitivity" in line]
    assert lines[0] in capsys.readouterr().out


def test_validate_saved_regressor(table, capsys):
    table["y"] = table["a"] + table["b"] ** 2
    table[:80].to_csv("train.csv", index=False)
    table[80:].to_csv("test.csv", index=False)
    options = ["--regress", "--method", "linear", "--save-model", "model"]
    assert main(["predict", "train.csv", *COLUMNS, *options]) == 0
    assert main(["validate", "test.csv", "--model", "model"]) == 0
    model = make_method("linear", regress=True).fit(table[FEATURES][:80], table["y"][:80])
    expected = validate_model(model, table[FEATURES][80:], table["y"][80:], table["site"][80:])
    assert str(replace(expected, estimator="model")) in capsys.readouterr().out


@pytest.mark.parametrize(
    ("label", "argv", "message"),
    [
        (None, VALIDATE, "no y in any row"),
        ("maybe", VALIDATE, "none of the sources' classes"),
        ("yes", [*VALIDATE, "--by", "sex"], "no column 'sex'"),
        ("yes", [*VALIDATE, "--positive", "ill"], "Choose among"),
        ("yes", ["validate", "train.csv", "train.csv", *COLUMNS], "also a training file"),
        ("yes", ["validate", "test.csv", *COLUMNS], "pass --model"),
    ],
)
def test_validate_rejects_invalid_input(table, capsys, label, argv, message):
    table.assign(y=label).to_csv("test.csv", index=False)
    assert message in get_error_message(capsys, *argv)


def test_compare_runs_forward_and_writes_predictions_and_reports(table, capsys):
    argv = ["compare", "train.csv", *COLUMNS, "--methods", "logistic", "--jobs", "1", "--forward"]
    assert "time order" in get_error_message(capsys, *argv)
    outputs = ["-o", "out.json", "--predictions", "rows.csv", "--report", "page.html"]
    assert main([*argv, "south", "north", "east", *outputs]) == 0
    assert Comparison.load("out.json").by_target().index.tolist() == ["north", "east"]
    written = pd.read_csv("rows.csv").query("target == 'north'")
    south = table[table["site"] == "south"]
    model = make_method("logistic").fit(south[FEATURES], south["y"])
    expected = model.predict_proba(table[FEATURES].iloc[written["data row"] - 1])
    np.testing.assert_allclose(written["proba_yes"], expected[:, 1], atol=1e-6)
    assert "Validation of logistic" in Path("page-logistic.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("n_rows", [[], ["70"]])
def test_explain_adds_shapley_values_that_sum_to_probability(table, set_limits, n_rows):
    set_limits(chunk_cells=1, head_rows=50, explained_rows=32)
    target = table[FEATURES].assign(site=["west", "coast"] * 60)
    target.to_csv("new.csv", index=False)
    options = ["--method", "logistic", "-o", "out.csv", "--explain", *n_rows]
    assert main(["predict", "train.csv", "new.csv", *COLUMNS, *options]) == 0
    written = pd.read_csv("out.csv").dropna()
    assert written.index.tolist() == list(range(70 if n_rows else 120))
    values = written[[f"shap({name})" for name in FEATURES]]
    np.testing.assert_allclose(written["base"] + values.sum(axis=1), written["p(yes)"], atol=1e-5)
    model, west = make_method("logistic").fit(table[FEATURES], table["y"]), target[FEATURES][::2]
    expected = explain_predictions(model, west[:5], background=west).to_frame()
    np.testing.assert_allclose(values[:10:2], expected, atol=0.03)
