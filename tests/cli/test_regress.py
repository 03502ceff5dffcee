from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skda import AugmentedDAG, AugmentedDAGRegressor, Comparison, Harmonizer
from skda._cli import main
from tests.cli.helpers import COLUMNS, get_error_message

FEATURES = list("abcd")
REGRESS = [*COLUMNS, "--regress"]


@pytest.fixture
def table(table):
    noise = np.random.default_rng(0).normal(size=len(table))
    table["y"] = (50 + 10 * table["a"] + noise).round(1)
    table.to_csv("train.csv", index=False, sep=";", decimal=",")
    return table


def test_predict_matches_library_predictions_and_intervals(table, capsys):
    X, known = table[FEATURES], (table["y"] + 5).where(table.index % 12 == 0)
    X.assign(y=known).to_csv("new.csv", index=False, sep=";", decimal=",")
    assert main(["predict", "train.csv", *REGRESS, "--save-model", "model"]) == 0
    options = ["--use-labels", "--coverage", "0.8", "--report", "page.html", "-o", "out.csv"]
    assert main(["predict", "new.csv", "--model", "model", *options]) == 0

    model = AugmentedDAGRegressor(random_state=0).fit(X, table["y"], table["site"])
    adapted, written = model.adapt(X, y=known), pd.read_csv("out.csv")
    assert list(written) == ["prediction", "low", "high"]
    expected = np.c_[adapted.predict(X), adapted.predict_interval(X, coverage=0.8)]
    np.testing.assert_allclose(written, expected, rtol=1e-4)
    assert "Cross-validation: mean absolute error" in capsys.readouterr().out
    assert "RMSE" in Path("page.html").read_text(encoding="utf-8")


def test_compare_scores_regressors_by_rmse(table):
    options = ["--targets", "east", "--jobs", "1", "-o", "out.json"]
    assert main(["compare", "train.csv", *REGRESS, *options]) == 0
    errors = Comparison.load("out.json").by_target().abs()
    assert list(errors) == ["AugmentedDAGRegressor", "linear", "forest", "boosting"]
    assert errors.to_numpy().max() < 0.7 * table["y"].std()


def test_graph_finds_markov_blanket(table):
    assert main(["graph", "train.csv", *REGRESS, "-o", "graph.json"]) == 0
    assert "a" in AugmentedDAG.load("graph.json").markov_blanket


def test_harmonise_uses_and_copies_continuous_label(table):
    assert main(["harmonise", "train.csv", *REGRESS, "-o", "out.csv"]) == 0
    written = pd.read_csv("out.csv", sep=";", decimal=",")
    expected = Harmonizer(random_state=0).fit_transform(table[FEATURES], table["y"], table["site"])
    np.testing.assert_allclose(written[FEATURES], expected)
    assert written["y"].equals(table["y"])


@pytest.mark.parametrize("form", ["{}", "{},5", "{} kg"])
def test_continuous_label_needs_regress_or_text(table, capsys, form):
    table.assign(y=[form.format(20 + i % 40) for i in table.index]).to_csv("train.csv", index=False)
    argv = ["predict", "train.csv", *COLUMNS, "--method", "forest", "--save-model", "model"]
    assert "--regress" in get_error_message(capsys, *argv)
    assert main([*argv, "--text", "y"]) == 0
    assert main([*argv, "--regress"]) == 0
    output = capsys.readouterr().out
    assert "Classes: 20" in output
    assert "y ranges from 20" in output


@pytest.mark.parametrize("classes", [np.arange(40), [0, 0.5, 1]])
def test_ambiguous_numeric_label_prints_note(table, capsys, classes):
    table.assign(y=np.resize(classes, len(table))).to_csv("train.csv", index=False)
    assert main(["predict", "train.csv", *COLUMNS, "--method", "forest", "--save-model", "m"]) == 0
    assert f"the {len(classes)} numbers in y as classes. Pass --regress" in capsys.readouterr().err
