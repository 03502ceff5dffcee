"""A pickled model contains no training row, and records its version."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_regressor

import skda
from skda.baselines import PoolSVM

ESTIMATORS = [
    skda.AugmentedDAGClassifier,
    skda.ManifoldReconstructionClassifier,
    skda.AugmentedDAGRegressor,
]


def collect_pickled_arrays(model):
    arrays = []

    class Collector(pickle.Pickler):
        def reducer_override(self, value):
            if isinstance(value, np.ndarray) and value.dtype.kind == "f":
                arrays.append(value)
            return NotImplemented

    Collector(io.BytesIO()).dump(model)
    return arrays


def find_stored_rows(model, X):
    """Return the shapes of the arrays that hold a row, as it came or encoded, in any scale.

    A sum of logarithms turns the columns' scales into one offset. So the test is whether the
    difference of two stored vectors' keys is that of two rows.
    """
    differences = [
        np.diff(np.sort(compute_row_keys(rows))) for rows in (X, model._encoder_.transform(X))
    ]
    spans = [
        np.abs(np.subtract.outer(*[np.r_[0, item.cumsum()]] * 2)).ravel() for item in differences
    ]
    spans, shapes = np.sort(np.concatenate(spans)), []
    for array in collect_pickled_arrays(model):
        for axis in np.flatnonzero(np.equal(array.shape, X.shape[1])):
            steps = np.diff(
                np.unique(compute_row_keys(np.moveaxis(array, axis, -1).reshape(-1, X.shape[1])))
            )
            steps = steps[steps > 1e-6]
            above = spans[spans.searchsorted(steps - 1e-12).clip(max=len(spans) - 1)]
            if np.any(np.abs(above - steps) < 1e-12):
                shapes.append(array.shape)
    return shapes


def compute_row_keys(rows):
    return np.log(np.abs(np.nan_to_num(rows)) + 1e-300) @ np.linspace(1, 2, rows.shape[1])


@pytest.fixture(scope="module")
def data():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(4), 60)
    y = rng.integers(2, size=240)
    return y[:, None] + 0.3 * rng.normal(size=(4, 7))[groups] + rng.normal(size=(240, 7)), y, groups


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_pickle_contains_no_training_row(estimator, data):
    X, y, groups = data
    y = y + X[:, 0] if is_regressor(estimator()) else y
    model = estimator(random_state=0).fit(X[60:], y[60:], groups[60:])
    known = pd.Series(y[:60]).where(np.arange(60) < 20)
    for item in (model, model.adapt(X[:60]), model.adapt(X[:60], y=known)):
        assert find_stored_rows(item, X) == []


def test_row_search_detects_support_vectors(data):
    model = PoolSVM().fit(*data)
    assert find_stored_rows(model, data[0])


def test_version_mismatch_warns_before_unpickling_fails(data, monkeypatch):
    model = PoolSVM().fit(*data)
    saved = pickle.dumps(model)
    assert vars(pickle.loads(saved)).keys() == vars(model).keys()
    message = rf"saved with skda {skda.__version__}, and this is skda 99\.0"
    monkeypatch.setattr(skda, "__version__", "99.0")
    with pytest.warns(UserWarning, match=message):
        pickle.loads(saved)
    monkeypatch.delattr("skda._data.targets.ClassificationTarget")
    with pytest.warns(UserWarning, match=message), pytest.raises(AttributeError):
        pickle.loads(saved)
