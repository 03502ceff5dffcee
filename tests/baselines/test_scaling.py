import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.svm import SVC

from skda._data.encoding import TableEncoder
from skda.baselines import PoolNN, PoolSVM


@pytest.fixture
def signals():
    """Half of the columns carry the class, and the others are faint noise in the same unit."""
    rng = np.random.default_rng(0)
    y = np.arange(400) % 4
    X = rng.normal(size=(400, 40)) * np.repeat([1, 0.01], [28, 12])
    X[:, :28] += 0.4 * rng.normal(size=(4, 28))[y]
    return X, y


def test_pool_svm_matches_svc_on_columns_that_share_a_unit(signals):
    X, y = signals
    X_new = X + np.repeat([0, 0.1], [28, 12])  # ten standard deviations of the faint columns
    X_new[::2, 0] = np.nan
    model = PoolSVM(random_state=0).fit(1e3 * X, y)
    expected = SVC().fit(X, y).score(np.nan_to_num(X_new), y)
    assert model.score(1e3 * X_new, y) == pytest.approx(expected, abs=0.02)
    assert expected > 0.8


@pytest.mark.parametrize("model", [PoolSVM(), PoolNN(network_params={"steps": 1})], ids=repr)
def test_common_scale_preserves_the_ratios_of_standard_deviations(signals, model):
    X, y = signals
    assert_allclose(model.fit(X, y)._pack(X).std(axis=0), X.std(axis=0) / X.std(), rtol=0.05)


@pytest.mark.parametrize("case", ["dominant column", "informative faint column"])
def test_columns_of_different_units_are_standardised(signals, case):
    X, y = signals
    if case == "dominant column":
        X[:, 0] *= 100
    else:
        y = X[:, -1] > 0
    assert_allclose(PoolSVM().fit(X, y)._pack(X), TableEncoder().fit(X).transform(X))
