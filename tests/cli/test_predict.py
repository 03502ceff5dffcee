import pickle
import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import skda.baselines
from skda import AugmentedDAGClassifier, assess
from skda._cli import main
from skda.baselines import PoolSVM
from tests.cli.helpers import COLUMNS, get_error_message, write_file


def test_predict_matches_library_and_escapes_formulas(table):
    table["kind"] = np.resize(["07", "x", "z"], len(table))
    table.to_csv("train.csv", index=False)
    new = table[table["kind"] == "07"].assign(id="@id", site="west", y="unknown")
    new.iloc[:, ::-1].to_csv("new.csv", index=False)
    options = ["--method", "UniformComb", "--id", "id", "-o", "out.csv"]
    assert main(["predict", "train.csv", "new.csv", *COLUMNS, *options]) == 0

    features = [*"abcd", "kind"]
    model = skda.baselines.UniformComb(random_state=0).fit(
        table[features], table["y"], table["site"]
    )
    written = pd.read_csv("out.csv")
    assert list(written) == ["id", "prediction", "p(=no)", "p(yes)"]
    np.testing.assert_allclose(written.iloc[:, 2:], model.predict_proba(new[features]), atol=1e-6)
    assert set(written["id"]) | set(written["prediction"]) == {"'@id", "'=no", "yes"}


def test_probabilities_have_seven_significant_digits(table, monkeypatch):
    small = np.r_[0, 5e-324, 10 ** np.random.default_rng(0).uniform(-40, 0, len(table) - 2)]
    proba = np.c_[small, 1 - small]
    monkeypatch.setattr(PoolSVM, "predict_proba", lambda model, X: proba)
    table[list("abcd")].to_csv("new.csv", index=False)
    options = ["--method", "PoolSVM", "-o", "out.csv"]
    assert main(["predict", "train.csv", "new.csv", *COLUMNS, *options]) == 0
    written = pd.read_csv("out.csv", dtype=str).iloc[:, 1:].map(float).to_numpy()
    assert written.tolist() == [[float(f"{p:.7g}") for p in row] for row in proba]
    np.testing.assert_allclose(written.sum(axis=1), 1, rtol=0, atol=1e-6)


def test_predict_prints_graph_and_validation(table, capsys):
    table["a"] += 3 * (table["site"] == "east")
    table.to_csv("train.csv", index=False)
    table[list("abcd")].head(40).to_csv("new.csv", index=False)
    assert main(["predict", "train.csv", "new.csv", *COLUMNS, "-o", "out.tsv"]) == 0
    stdout = capsys.readouterr().out
    assert "Changes between domains: a" in stdout
    assert re.search(r"\nmean +\d+\.\d +\d+\.\d +[-+]\d", stdout)
    written = pd.read_csv("out.tsv", sep="\t")
    assert np.mean((written["prediction"] == "yes") == (table["y"][:40] == "yes")) > 0.85


def test_error_leaves_existing_output_unchanged(table, capsys, tmp_path):
    table.assign(a="high").to_csv("new.csv", index=False)
    options = ["--method", "forest", "-o", write_file("old", "out.csv")]
    assert "'high'" in get_error_message(
        capsys, "predict", "train.csv", "new.csv", *COLUMNS, *options
    )
    assert (tmp_path / "out.csv").read_text() == "old"


def test_invalid_parameter_gives_one_line_error(table, capsys):
    fit = ["predict", "train.csv", *COLUMNS, "--save-model", "model", "--method"]
    assert "Cannot parse the method" in get_error_message(
        capsys, *fit, "PoolSVM(class_weight={['a']: 2})"
    )
    pytest.importorskip("torch")
    method = "PoolNN(network_params={'learning_rate': 1e30, 'steps': 5})"
    assert "Training diverged" in get_error_message(capsys, *fit, method)


def test_predict_reports_missing_class_and_supernode(table, capsys):
    table.loc[table.index[table["site"] == "north"][:5], "y"] = "maybe"
    table.to_csv("train.csv", index=False)
    method = "AugmentedDAGClassifier(graph='supernode', adaptation='full')"
    argv = ["predict", "train.csv", "train.csv", "-o", "out.csv", "--method", method, *COLUMNS]
    assert main(argv) == 0
    stdout = capsys.readouterr().out
    assert "Domains that lack a class: east (maybe), south (maybe)." in stdout
    assert "may apply to only some of them: a, b, c, d." in stdout


def test_predict_adapts_and_assesses_each_domain(table, capsys):
    new = table.assign(site=np.where(table["y"].eq("yes") | (table.index < 20), "../ill", "east"))
    new.to_csv("new.csv", index=False)
    outputs = ["-o", "out.csv", "--report", "page.html"]
    assert main(["predict", "train.csv", "new.csv", *COLUMNS, *outputs]) == 0
    X = table[list("abcd")]
    model = AugmentedDAGClassifier(random_state=0).fit(X, table["y"], table["site"])
    written, stdout = pd.read_csv("out.csv"), capsys.readouterr().out
    np.testing.assert_allclose(written.iloc[:, 1:], model.predict_proba(X, new["site"]), atol=1e-6)
    ill = new["site"] == "../ill"
    fraction = (written["prediction"][ill] == "yes").mean()
    assert (
        f"ill: {ill.sum()} rows. Predicted: =no ({1 - fraction:.1%}), yes ({fraction:.1%})."
        in stdout
    )
    assert str(assess(model, X[ill], "../ill")) in stdout
    assert "90% interval" in Path("page-east.html").read_text(encoding="utf-8")
    assert Path("page-..%2Fill.html").exists()


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
def test_large_file_is_sampled_uniformly_and_fully_scored(table, monkeypatch, set_limits, output):
    set_limits(chunk_cells=1)
    set_limits(sample_rows=500)
    samples, adapt = {}, PoolSVM.adapt

    def spy(model, X, groups, y):
        samples[groups] = X
        return adapt(model, X, groups)

    monkeypatch.setattr(PoolSVM, "adapt", spy)
    new = pd.DataFrame(np.random.default_rng(0).normal(size=(7000, 4)), columns=list("abcd"))
    new["a"] = np.linspace(0, 1, len(new))
    ids = [None] * 3000 + [f"n{i}" for i in range(4000)]
    late = new.astype({"b": object}).assign(site=["small", *["large"] * 699] * 10, id=ids)
    late.loc[6995, "b"], new.loc[6995, "b"] = "unknown", np.nan
    late.to_csv("new.csv", index=False)
    options = ["--method", "PoolSVM", "--id", "id", "-o", output]
    assert main(["predict", "train.csv", "new.csv", *COLUMNS, *options]) == 0

    assert {name: len(X) for name, X in samples.items()} == {"large": 500, "small": 10}
    assert samples["large"]["a"].mean() == pytest.approx(0.5, abs=0.04)
    model = PoolSVM(random_state=0).fit(table[list("abcd")], table["y"], table["site"])
    written = (pd.read_csv if output == "out.csv" else pd.read_parquet)(output)
    np.testing.assert_allclose(written.iloc[:, 2:], model.predict_proba(new), atol=1e-6)
    assert written["id"].fillna("").tolist() == [name or "" for name in ids]


def test_ids_are_copied_verbatim(table):
    ids = ["NA", "007", "#1", "", 'a,"b"', "null", "1.0", "-3", "x y"]
    table.head(9).assign(ID=ids).iloc[:, ::-1].to_csv("new.csv", index=False)
    options = ["--method", "PoolSVM", "--id", "id", "site", "-o", "out.csv"]
    assert main(["predict", "train.csv", "new.csv", *COLUMNS, *options]) == 0
    assert pd.read_csv("out.csv", dtype=str, na_filter=False)["id"].tolist() == ids


def test_saved_model_reproduces_predictions(table):
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(len(table)) % 9, "D")
    table = table.assign(day=days, ward=np.where(table["y"] == "yes", "07", "7"))
    table.loc[::5, "a"] = np.nan
    style = {"sep": ";", "decimal": ",", "na_rep": "gap", "date_format": "%d/%m/%Y", "index": False}
    table.to_csv("train.csv", **style)
    table.drop(columns="y").head(30).rename(columns=str.upper).to_csv("new.csv", **style)
    options = [*COLUMNS, "--decimal", ",", "--na", "gap", "--date-format", "%d/%m/%Y"]
    options += ["--text", "ward", "--method", "PoolSVM"]
    assert main(["predict", "train.csv", "new.csv", *options, "-o", "direct.csv"]) == 0
    assert main(["predict", "train.csv", *options, "--save-model", "model.skda"]) == 0
    Path("train.csv").unlink()
    saved = ["predict", "new.csv", "--model", "model.skda", "-o", "saved.csv"]
    assert main(saved) == 0
    assert Path("saved.csv").read_text() == Path("direct.csv").read_text()
    table.head(30).to_csv("new.csv", **style | {"decimal": "."})
    assert main([*saved, "--decimal", "."]) == 0
    assert Path("saved.csv").read_text() == Path("direct.csv").read_text()


def test_transformer_classifier_is_not_a_harmonizer(table, capsys):
    fit = ["predict", "train.csv", "--method", "DICA", "--save-model", "model"]
    assert "with --label" in get_error_message(capsys, *fit, "--domain", "site")
    assert main([*fit, *COLUMNS]) == 0
    capsys.readouterr()
    argv = ["train.csv", "--model", "model", "-o", "out.csv"]
    assert "is for skda predict" in get_error_message(capsys, "harmonise", *argv)
    assert main(["predict", *argv]) == 0
    X = table[list("abcd")]
    model = skda.baselines.DICA(random_state=0).fit(X, table["y"], table["site"])
    written = pd.read_csv("out.csv").iloc[:, 1:]
    np.testing.assert_allclose(written, model.predict_proba(X), atol=1e-6)


def test_invalid_model_file_is_rejected(table, capsys):
    fit = ["predict", "train.csv", *COLUMNS, "--method", "PoolSVM", "--save-model"]
    assert "exists and is not a model" in get_error_message(
        capsys, *fit, write_file("a,b", "site.csv")
    )
    assert main([*fit, "model"]) == main([*fit, "model"]) == 0
    capsys.readouterr()
    saved, argv = Path("model").read_bytes(), ["predict", "train.csv", "-o", "out.csv", "--model"]
    assert "Remove --method" in get_error_message(capsys, *argv, "model", "--method", "forest")
    for content, message in [
        (pickle.dumps(PoolSVM()), "is not a model"),
        (saved[:-50], "damaged"),
    ]:
        assert message in get_error_message(capsys, *argv, write_file(content, "model"))


def test_repeated_warning_is_printed_once(table, capsys, monkeypatch):
    def infer(model, batch):
        warnings.warn("Column 'a' is odd.\nCheck its unit.", UserWarning, stacklevel=1)

    monkeypatch.setattr(PoolSVM, "_infer", infer)
    argv = ["predict", "train.csv", "train.csv", *COLUMNS, "--method", "PoolSVM", "-o", "out.csv"]
    with warnings.catch_warnings(action="always"):
        assert main(argv) == 0
    assert capsys.readouterr().err.splitlines() == [
        "skda: warning: Column 'a' is odd. Check its unit.",
        "skda: wrote 120 rows to out.csv",
    ]


def test_date_format_applies_to_any_file(table):
    table["day"] = pd.Timestamp("2024-01-02") + pd.to_timedelta(np.arange(len(table)) % 9, "D")
    table.to_csv("train.csv", index=False)
    table.to_csv("new.csv", index=False, date_format="%d/%m/%Y")
    options = [*COLUMNS, "--method", "PoolSVM", "--date-format", "%d/%m/%Y", "-o"]
    for name in ("train", "new"):
        assert main(["predict", "train.csv", f"{name}.csv", *options, f"{name}.tsv"]) == 0
    assert Path("new.tsv").read_text() == Path("train.tsv").read_text()


@pytest.mark.parametrize("absent", ["y", "a"])
def test_headerless_target_may_omit_only_label(table, capsys, absent):
    table = table.iloc[:, ::-1]
    table.to_csv("train.csv", index=False, header=False)
    table.drop(columns=["y", absent]).to_csv("new.csv", index=False, header=False)
    argv = ["predict", "train.csv", "new.csv", *COLUMNS, "--names", ",".join(table)]
    argv += ["--method", "PoolSVM", "-o", "out.csv"]
    if absent == "a":
        assert "has 4 columns, and --names lists 6" in get_error_message(capsys, *argv)
    else:
        assert main(argv) == 0
        assert np.mean(pd.read_csv("out.csv")["prediction"].str.lstrip("'") == table["y"]) > 0.85


def test_interleaved_domains_keep_order_and_are_batched(table, monkeypatch, set_limits):
    rng = np.random.default_rng(0)
    new = pd.DataFrame(rng.normal(size=(1200, 4)), columns=list("abcd"))
    new.assign(site=rng.integers(3, size=1200), id=new.index).to_csv("new.csv", index=False)
    model = PoolSVM(random_state=0).fit(table[list("abcd")], table["y"], table["site"])
    expected, calls, predict_proba = model.predict_proba(new)[:, 1], [], PoolSVM.predict_proba

    def spy(model, X):
        calls.append(len(X))
        return predict_proba(model, X)

    monkeypatch.setattr(PoolSVM, "predict_proba", spy)
    set_limits(chunk_cells=1)
    set_limits(head_rows=50)
    set_limits(sample_rows=100)
    options = ["--method", "PoolSVM", "--id", "id", "-o", "out.csv"]
    assert main(["predict", "train.csv", "new.csv", *COLUMNS, *options]) == 0
    written = pd.read_csv("out.csv")
    assert written["id"].tolist() == list(range(1200))
    assert written["p(yes)"].to_numpy() == pytest.approx(expected)
    assert len(calls) == 3 * 4


def test_solver_error_gives_one_line_error(table, capsys, monkeypatch):
    import cvxpy

    def raise_solver_error(*args, **kwargs):
        raise cvxpy.SolverError("Solver 'CLARABEL' failed.")

    monkeypatch.setattr(cvxpy.Problem, "solve", raise_solver_error)
    table[list("abcd")].to_csv("new.csv", index=False)
    argv = ["predict", "train.csv", "new.csv", *COLUMNS, "--method", "WeighSample", "-o", "out.csv"]
    assert "does not use cvxpy" in get_error_message(capsys, *argv)
