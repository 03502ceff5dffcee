import numpy as np
import pytest

from skda import ManifoldReconstructionClassifier
from skda._data.sources import Sources
from skda._manifold.screening import screen_columns


@pytest.fixture
def table():
    """Column 0 follows the label, 1 does with a sign per domain, and 2 is the noise of 0."""
    X = np.random.default_rng(0).normal(size=(1000, 300))
    groups, y = np.repeat(np.arange(5), 200), np.tile([0, 1], 500)
    X[:, 0] = 0.3 * X[:, 0] + X[:, 2] + 1.5 * y
    X[:, 1] += 1.5 * y * np.array([1, -1, 1, -1, 0])[groups]
    return X, y, groups


def test_screen_columns_keeps_relevant_columns(table):
    kept = screen_columns(Sources.from_arrays(*table))
    assert {0, 1, 2} <= set(kept)
    assert len(kept) < 8


def test_screen_columns_keeps_all_when_many_are_relevant(table):
    X, y, groups = table
    X[:, :100] += 0.3 * y[:, None]
    assert screen_columns(Sources.from_arrays(X, y, groups)) == slice(None)


def test_irrelevant_columns_do_not_lower_accuracy(table):
    X, y, groups = table
    is_source = groups < 4
    model = ManifoldReconstructionClassifier(adaptation="full", random_state=0)
    assert (
        model.fit(X[is_source], y[is_source], groups=groups[is_source]).score(
            X[~is_source], y[~is_source]
        )
        > 0.95
    )
