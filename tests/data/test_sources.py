import pickle

import numpy as np
import pytest
from joblib import Parallel, delayed
from numpy.testing import assert_array_equal

from skda._data.sources import Sources


def make_sources(n_columns):
    X, codes = np.random.default_rng(0).normal(size=(1000, n_columns)), np.arange(1000) % 2
    return Sources.from_arrays(X, codes, codes)


@pytest.mark.parametrize("max_bytes", [0, 2**25])
def test_pickle_omits_cached_properties(monkeypatch, max_bytes):
    monkeypatch.setattr("skda._data.sources.MAX_COPIED_BYTES", max_bytes)
    sources = make_sources(3)
    X, restored = sources.X, pickle.loads(pickle.dumps(sources))
    assert "X" not in vars(restored)
    assert_array_equal(restored.X, X)
    assert_array_equal(restored.counts, sources.counts)


def test_only_large_sources_are_memory_mapped():
    jobs = (delayed(lambda sources: type(sources.packed))(make_sources(n)) for n in (200, 5000))
    assert Parallel(2)(jobs) == [np.ndarray, np.memmap]
