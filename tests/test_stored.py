"""Files that a released version wrote still open, whole."""

from pathlib import Path

import pandas as pd

from skda import AugmentedDAG, Comparison

STORED = Path(__file__).parent / "stored"


def test_a_graph_of_format_1():
    edges = [("dose", "y"), ("y", "pulse"), ("y", "größe"), ("dose", "pulse")]
    expected = AugmentedDAG(edges, changing=["y", "pulse"], supernodes=[["größe", "weight"]])
    assert AugmentedDAG.load(STORED / "graph_1.json") == expected


def test_a_comparison_of_format_1():
    result = Comparison.load(STORED / "comparison_1.json")
    expected = pd.read_csv(STORED / "comparison_1.csv", keep_default_na=False)
    pd.testing.assert_frame_equal(result.runs, expected, check_dtype=False)
    assert result.reference == "PoolSVM"


def test_a_comparison_of_format_2():
    result = Comparison.load(STORED / "comparison_2.json")
    pd.testing.assert_frame_equal(result.runs, Comparison.load(STORED / "comparison_1.json").runs)
    assert result.setting == {"label": "outcome", "seed": "0", "versions": "skda 0.2.0"}
