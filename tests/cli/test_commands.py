from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

import skda.baselines
from skda import AugmentedDAG, Comparison, compare
from skda._cli import main
from skda._cli.methods import DEFAULT_METHODS, list_methods, make_method
from skda._cli.model_file import Fitted
from skda.baselines import PoolSVM
from tests.cli.helpers import COLUMNS, FAST_OPTIONS, get_error_message


def test_make_method_resolves_names():
    assert set(skda.baselines.__all__) <= list_methods(regress=False).keys()
    assert make_method("PoolSVM(C=10, gamma='scale')").get_params() == PoolSVM(C=10).get_params()


@pytest.mark.parametrize("layout", ["csv", "tsv", "parquet", "a file per domain"])
def test_compare_matches_library_scores(table, layout, capsys):
    options = [f"train.{layout}", "--domain", "site"]
    if layout == "tsv":
        table.assign(id=table["y"]).to_csv("train.tsv", sep="\t", index=False)
        options += ["--drop", "id"]
    elif layout == "parquet":
        table.astype({"y": "category"}).set_index("site").to_parquet("train.parquet")
    elif layout != "csv":
        options = [f"{site}.csv" for site in table["site"].unique()]
        for site, rows in table.groupby("site"):
            rows.drop(columns="site").to_csv(f"{site}.csv", index=False)
    options += ["--label", "y", "--metrics", "neg_log_loss", "-o", "out.json"]
    assert main(["compare", *options, *FAST_OPTIONS]) == 0

    expected = compare(
        PoolSVM(), table[list("abcd")], table["y"], table["site"], scoring="neg_log_loss"
    )
    pd.testing.assert_frame_equal(Comparison.load("out.json").by_target(), expected.by_target())
    assert f"{expected.summary()['mean'].item():.3f}" in capsys.readouterr().out


def test_compare_exits_with_1_when_method_fails(table, capsys):
    assert main(["compare", "train.csv", *COLUMNS, *FAST_OPTIONS, "--metrics", "r2"]) == 1
    assert "failed on 3 of 3" in capsys.readouterr().out


def test_compare_runs_demo_without_files(capsys):
    options = ["--methods", "PoolSVM", "--jobs", "1", "--rows", "30", "-o", "demo.json"]
    assert main(["compare", *options]) == 0
    assert Comparison.load("demo-digits.json").by_target().index[1] == "15 degrees"
    assert Comparison.load("demo-figure1.json").by_target().shape == (5, 1)


def test_compare_scores_positive_class(table):
    metrics = ["--metrics", "recall", "average_precision", "--positive", "=no", "--targets", "east"]
    table["y"] = table["y"].where(np.arange(len(table)) % 7 > 0, "other")
    table.to_csv("train.csv", index=False)
    assert main(["compare", "train.csv", *COLUMNS, *FAST_OPTIONS, *metrics, "-o", "out.json"]) == 0

    def precision(model, X, y):
        return average_precision_score(y == "=no", model.predict_proba(X)[:, 0])

    def recall(model, X, y):
        return np.mean(model.predict(X)[y == "=no"] == "=no")

    scoring = {"recall": recall, "average_precision": precision}
    expected = compare(
        PoolSVM(), table[list("abcd")], table["y"], table["site"], scoring=scoring, targets=["east"]
    )
    result = Comparison.load("out.json")
    np.testing.assert_allclose(result.runs[list(scoring)], expected.runs[list(scoring)])
    assert "Label: y. Seed: 0." in str(result)
    assert result.setting["positive class"] == "=no"


def test_boosting_accepts_singleton_class():
    assert "boosting" in DEFAULT_METHODS[False]
    X = np.c_[np.linspace(-1, 1, 10_001), np.full(10_001, np.nan)]
    y = X[:, 0] > 0
    assert make_method("boosting").fit(X, y).score(X, y) > 0.99
    assert make_method("boosting").fit(X, np.r_[2, y[1:]]).predict_proba(X[:1]).shape == (1, 3)


@pytest.mark.parametrize("name", ["logistic", "forest", "boosting"])
def test_pooled_methods_use_sample_weight(name):
    X = np.tile([[0.0], [1.0]], (100, 1))
    trusted = np.arange(200) < 60
    y = (X[:, 0] == 1) == trusted
    weighted = make_method(name).fit(X, y, sample_weight=np.where(trusted, 10, 1))
    assert weighted.predict(X[:2]).tolist() == [False, True]
    assert make_method(name).fit(X, y).predict(X[:2]).tolist() == [True, False]


def test_unwritable_output_is_rejected_before_reading(capsys, monkeypatch):
    def deny(path):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(Path, "touch", deny)
    line = get_error_message(capsys, "compare", "absent.csv", *COLUMNS, "-o", "out.md")
    assert "out.md: Permission denied" in line


def test_graph_prints_and_saves_changing_features(table, capsys):
    table.assign(a=table["a"] + 3 * (table["site"] == "east")).to_csv("train.csv", index=False)
    assert main(["graph", "train.csv", *COLUMNS, "-o", "graph.json"]) == 0
    assert "a" in AugmentedDAG.load("graph.json").changing
    assert "Changes between domains: a" in capsys.readouterr().out


def test_graph_matches_predict_for_same_seed(table):
    table.assign(a=table["a"] + (table["site"] == "east")).to_csv("train.csv", index=False)
    options = ["train.csv", *COLUMNS, "--seed", "5"]
    assert main(["graph", *options, "-o", "graph.json"]) == 0
    assert main(["predict", *options, "--save-model", "model"]) == 0
    fitted = Fitted.load(Path("model")).model.graph_
    assert "%" in str(fitted)
    assert fitted.to_json() == AugmentedDAG.load("graph.json").to_json()


def test_graph_plot_shows_label_name(table):
    table.rename(columns={"y": "$^$"}).to_csv("train.csv", index=False)
    command = ["graph", "train.csv", "--label", "$^$", "--domain", "site", "-o"]
    assert main([*command, "graph.PNG"]) == main([*command, "graph.svg"]) == 0
    assert Path("graph.PNG").read_bytes().startswith(b"\x89PNG")
    assert "<!-- $^$ -->" in Path("graph.svg").read_text(encoding="utf-8")
