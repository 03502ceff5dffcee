import numpy as np
import pytest
from numpy.testing import assert_allclose

from skda._numerics.nan_statistics import compute_quantiles


@pytest.mark.filterwarnings("ignore:All-NaN slice")
@pytest.mark.parametrize("levels", [0.5, [0, 0.1, 0.95, 1]])
def test_compute_quantiles_matches_numpy(levels):
    rng = np.random.default_rng(0)
    X = np.where(rng.random((30, 8)) < np.linspace(0, 1, 8), np.nan, rng.normal(size=(30, 8)))
    assert_allclose(compute_quantiles(X, levels), np.nanquantile(X, levels, axis=0))
