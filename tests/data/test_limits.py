"""Input past a limit is refused before any work, by every interface."""

from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from skda import (
    AugmentedDAGClassifier,
    AugmentedDAGRegressor,
    Harmonizer,
    compare,
    learn_augmented_dag,
)
from skda._data import limits
from skda.baselines import PoolSVM

FITS = {
    "classifier": AugmentedDAGClassifier().fit,
    "regressor": AugmentedDAGRegressor().fit,
    "harmonizer": Harmonizer().fit,
    "baseline": PoolSVM().fit,
    "graph": learn_augmented_dag,
}


def make_table(n_rows, n_columns):
    """Return a table that takes no memory, and that no step could get through quickly."""
    return np.broadcast_to(np.inf, (n_rows, n_columns))


def make_problem(n_rows, n_columns=1, n_domains=2, n_classes=2):
    rows = np.arange(n_rows)
    return make_table(n_rows, n_columns), rows % n_classes, rows % n_domains


TOO_LARGE = {
    "50,000,000 rows.*50,000,001.*in parts": make_table(50_000_001, 1),
    "100,000 columns.*Select": make_table(10, 100_001),
    "1,000,000,000 values.*sample": make_table(1_000_001, 1000),
    "16,777,216 columns in a sparse": sparse.csr_array((10, 2**24 + 1)),
}


@pytest.mark.parametrize("message", TOO_LARGE)
@pytest.mark.parametrize("fit", FITS)
def test_fit_rejects_large_table(fit, message):
    with pytest.raises(ValueError, match=message):
        FITS[fit](TOO_LARGE[message], [0, 1], 0)


@pytest.mark.parametrize("fit", FITS)
def test_fit_rejects_too_many_domains(fit):
    with pytest.raises(ValueError, match=r"20,000 domains.*20,001.*ids of rows"):
        FITS[fit](*make_problem(20_001, n_domains=20_001))


def test_compare_rejects_too_many_domains():
    with pytest.raises(ValueError, match=r"20,000 domains.*20,001.*ids of rows"):
        compare(PoolSVM(), *make_problem(20_001, n_domains=20_001), targets=[0])


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ((3000, 1, 2, 1001), "1,000 classes.*AugmentedDAGRegressor"),
        ((1_000_001, 1, 2, 1000), r"rows × classes"),
        ((3000, 1, 101, 1000), r"\(domains × classes\)"),
        ((3000, 1001, 100, 1000), "domains × classes × columns"),
    ],
)
@pytest.mark.parametrize("fit", ["classifier", "harmonizer", "baseline", "graph"])
def test_fit_rejects_too_many_classes(fit, sizes, message):
    with pytest.raises(ValueError, match=message):
        FITS[fit](*make_problem(*sizes))


def test_predict_enforces_limits(make_shifted_domains):
    fitted = PoolSVM().fit(*make_shifted_domains())
    with pytest.raises(ValueError, match="50,000,000 rows"):
        fitted.predict(make_table(50_000_001, 4))
    with pytest.raises(ValueError, match="20,000 domains"):
        fitted.predict(make_table(20_001, 4), np.arange(20_001))


def test_fit_accepts_widest_sparse_matrix():
    y = np.arange(200) % 2
    X = sparse.csr_array((np.ones(200), (np.arange(200), y * (2**24 - 1))), shape=(200, 2**24))
    assert PoolSVM().fit(X, y).score(X, y) == 1


def test_manual_states_each_limit():
    page = (Path(__file__).parents[2] / "docs/limits.md").read_text(encoding="utf-8")
    stated = [line.split("|")[2].strip() for line in page.splitlines() if line.startswith("| ")]
    actual = [
        f"{limit.maximum:,}" for limit in vars(limits).values() if isinstance(limit, limits.Limit)
    ]
    assert stated[1 : 1 + len(actual)] == actual
