"""Prediction in threads, under the caller's joblib settings."""

import joblib
import pytest
from numpy.testing import assert_allclose

from skda.base import _estimator
from skda.baselines import PoolSVM


@pytest.mark.parametrize(
    "config",
    [{"prefer": "processes"}, {"backend": "multiprocessing"}, {"backend": "loky"}],
    ids=str,
)
def test_chunks_are_predicted_under_any_backend(make_shifted_domains, monkeypatch, config):
    X, y, _ = make_shifted_domains()
    model = PoolSVM(random_state=0).fit(X, y)
    expected = model.predict_proba(X)
    monkeypatch.setattr(_estimator, "CHUNK_CELLS", 5000)
    with joblib.parallel_config(**config):
        assert_allclose(model.predict_proba(X), expected)
