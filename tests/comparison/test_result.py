import base64
import csv
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skda import Comparison
from skda._comparison.statistics import adjust_holm, compute_wilcoxon_p, count_required_targets

SPECIAL_NAMES = [
    "<script>alert(1)</script>",
    r"[a_b] & $\oops$ 5% | *",
    "=1+1",
    "-1",
    "_x\n\x1b[2J",
]


def make_comparison(scores, targets=None):
    """Build a result from each method's scores, of shape (n_targets[, n_repeats])."""
    rows = [
        {"method": method, "target": targets[i] if targets else i, "repeat": j, "accuracy": score}
        | {"fit_time": 1.0, "score_time": 0.5, "n_rows": 10}
        | {"error": "ValueError: <no> luck" if np.isnan(score) else ""}
        for method, table in scores.items()
        for i, repeats in enumerate(table)
        for j, score in enumerate(np.atleast_1d(repeats))
    ]
    return Comparison(pd.DataFrame(rows), ["accuracy"])


def test_adjust_holm_matches_step_down_rule():
    np.testing.assert_allclose(
        adjust_holm(np.array([0.04, 0.01, 0.03, 0.6])), [0.09, 0.04, 0.09, 0.6]
    )
    np.testing.assert_allclose(adjust_holm(np.array([np.nan, 0.7, 0.01])), [np.nan, 1, 0.03])


@pytest.mark.parametrize("n_tests", [1, 2, 4, 10])
def test_count_required_targets_is_minimal(n_tests):
    n = count_required_targets(n_tests)
    enough, too_few = (
        n_tests * compute_wilcoxon_p(np.arange(1.0, size + 1)) for size in (n, n - 1)
    )
    assert enough < 0.05 <= too_few


def test_summary_averages_repeats_first():
    base = np.array([[0.5, 0.7], [0.8, 0.8], [0.6, 0.8]])
    result = make_comparison(
        {"a": base, "b": base + np.array([[0.01], [0.02], [0.03]]), "c": base}, "xyz"
    )
    a, b, c = (line for _, line in result.summary().iterrows())
    assert a[["mean", "std", "worst", "seconds"]].tolist() == pytest.approx([0.7, 0.1, 0.6, 1.5])
    assert a["worst_target"] == "x"
    assert b[["difference", "p", "p_holm"]].tolist() == pytest.approx([0.02, 2 / 2**3, 0.5])
    assert c["p"] == 1
    assert re.search(r"\na +70\.0 \(10\.0\) +60\.0 \(x\) +reference", str(result))


@pytest.mark.parametrize(("n_targets", "warns"), [(1, True), (5, True), (6, False)])
def test_report_notes_unreachable_significance(n_targets, warns):
    result = make_comparison({"a": np.zeros(n_targets), "b": np.arange(1, n_targets + 1) / 10})
    assert ("p < 0.05 cannot be reached" in str(result)) == warns


def test_failed_method_has_no_mean():
    result = make_comparison(
        {"a": [[0.5, 0.5], [0.7, 0.7]], "b": [[0.9, 0.9], [0.9, np.nan]]}, "xy"
    )
    assert result.summary().loc["b", ["mean", "std", "worst", "worst_target", "p"]].isna().all()
    assert result.by_target()["b"].isna().tolist() == [False, True]
    for text in (str(result), result.to_markdown(), result.to_latex(), result._repr_html_()):
        assert "failed on 1 of 2" in text
        assert "Failed: b on y. ValueError" in text


def test_failed_reference_gives_no_p_values():
    summary = make_comparison({"a": [np.nan, np.nan], "b": [0.5, 0.7]}).summary()
    assert summary.loc["b", "mean"] == pytest.approx(0.6)
    assert summary["p_holm"].isna().all()


def test_exports_escape_names():
    result = make_comparison({name: [0.5] * 5 for name in SPECIAL_NAMES}, SPECIAL_NAMES)
    page = result.to_html()
    [image] = re.findall(r'src="data:image/svg\+xml;base64,(.*?)"', page)
    assert "<script" not in page
    assert b"<svg" in base64.b64decode(image)
    assert page.count("src=") == 1
    assert "http" not in page.replace(image, "")
    assert r"{[}a\_b{]} \& \$\textbackslash{}oops\$ 5\% \textbar{} {*}" in result.to_latex()
    assert r"\[a\_b\] \& \$\\oops\$ 5% \| \*" in result.to_markdown()
    assert "\x1b" not in str(result)
    written = {row["target"] for row in csv.DictReader(io.StringIO(result.to_csv(), newline=""))}
    assert written == set(SPECIAL_NAMES) - {"=1+1"} | {"'=1+1"}


def test_save_and_load_round_trip(tmp_path):
    result = make_comparison(
        {"a": [0.1 + 0.2, np.nan, -np.inf], "é": [1 / 3, 1, 0]}, ["007", 7, "NA"]
    )
    result.save(tmp_path / "result.json")
    pd.testing.assert_frame_equal(Comparison.load(tmp_path / "result.json").runs, result.runs)
    assert not re.search("NaN|Infinity", result.to_json())


def test_from_json_checks_version():
    text = """{"version": 1, "metrics": ["accuracy"], "reference": "b", "runs": [
      {"method": "a", "target": "x", "repeat": 0, "accuracy": 0.75, "fit_time": 1.0,
       "score_time": 0.5, "n_rows": 4, "params": "C=1", "error": ""},
      {"method": "b", "target": "x", "repeat": 0, "accuracy": 0.5, "fit_time": 1.0,
       "score_time": 0.5, "n_rows": 4, "params": "", "error": ""}]}"""
    assert Comparison.from_json(text).summary().loc["a", "difference"] == 0.25
    with pytest.raises(ValueError, match="version 4"):
        Comparison.from_json(text.replace('"version": 1', '"version": 4'))
    with pytest.raises(ValueError, match="not a comparison"):
        Comparison.from_json('{"version": 1, "edges": []}')


def test_failed_save_keeps_existing_file(tmp_path, monkeypatch):
    def raise_disk_full(path, target):
        raise OSError(28, "No space left on device")

    path = tmp_path / "table.md"
    path.write_text("old")
    monkeypatch.setattr(Path, "replace", raise_disk_full)
    with pytest.raises(OSError, match=r"No space.*table\.md"):
        make_comparison({"a": [0.5]}).save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
