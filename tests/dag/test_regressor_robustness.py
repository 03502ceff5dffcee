"""The regressor on extreme labels, on noise that varies, beyond its range and from one source."""

import numpy as np
import pytest

from skda import AugmentedDAGRegressor
from skda._data.targets import RegressionTarget
from skda._experts.base import ScoredBatch
from skda._experts.levels import LevelDecomposition
from skda._stacking.intervals import compute_radius
from skda._stacking.validation import LabeledPredictions


@pytest.fixture
def X():
    return np.random.default_rng(0).normal(size=(1800, 3))


@pytest.fixture
def noise():
    return np.random.default_rng(1).normal(size=1800)


def fit_regressor(X, y):
    return AugmentedDAGRegressor(random_state=0).fit(X[:1200], y[:1200], np.arange(1200) % 3)


def compute_coverage(model, X, y):
    low, high = model.predict_interval(X).T
    return np.mean((low <= y) & (y <= high))


def test_extreme_label_is_clipped_with_warning(X, noise):
    y = 50 + 5 * X[:, 0] + noise
    y[7] = 99_999
    with pytest.warns(UserWarning, match="99999 at position 7"):
        model = fit_regressor(X, y)
    assert np.abs(model.predict(X[1200:]) - y[1200:]).mean() < 1


def test_log_normal_tail_is_not_clipped(noise):
    y = np.exp(1.2 * noise)
    target, encoded = RegressionTarget.read(y, len(y))
    assert target.decode(encoded) == pytest.approx(y)


def test_interval_follows_noise_and_sign_of_label(X, noise):
    y = np.exp(2 + X[:, 0] + 0.5 * noise)
    model, X, y = fit_regressor(X, y), X[1200:], y[1200:]
    adapted, is_high = model.adapt(X), X[:, 0] > 1
    assert model.predict_interval(X).min() >= 0
    assert compute_coverage(adapted, X[is_high], y[is_high]) > 0.75
    assert compute_coverage(adapted, X[~is_high], y[~is_high]) < 0.97


def test_interval_follows_noise_that_is_independent_of_prediction(X, noise):
    model = fit_regressor(X, 3 * X[:, 0] + np.where(X[:, 1] > 0, 2, 0.2) * noise)
    widths = np.diff(model.predict_interval(X[1200:]))[:, 0]
    assert widths[X[1200:, 1] > 0].mean() > 2 * widths[X[1200:, 1] < 0].mean()


@pytest.mark.filterwarnings("ignore::skda.ShiftWarning")
def test_interval_widens_under_extrapolation(X, noise):
    X[1200:, 0] += 4
    y = 3 * X[:, 0] + 0.3 * noise
    assert compute_coverage(fit_regressor(X, y), X[1200:], y[1200:]) > 0.75


def test_radius_from_few_labels_is_finite_and_exceeds_their_errors():
    labeled = LabeledPredictions(np.zeros((3, 1)), np.array([1.0, -2.0, 0.5]))
    assert 2 < compute_radius([], labeled, 0.9) < 5


@pytest.mark.filterwarnings("ignore::skda.ShiftWarning")
def test_single_source_removes_instrument_offset_and_keeps_population_shift():
    rng = np.random.default_rng(0)
    loadings, factors = rng.normal(size=(4, 60)), rng.normal(size=(300, 4))
    X, y = factors @ loadings + 0.05 * rng.normal(size=(300, 60)), factors[:, 0]
    model = AugmentedDAGRegressor(require_groups=False, random_state=0).fit(X[:150], y[:150])
    assert model.score(X[150:] + 2 * rng.normal(size=60), y[150:]) > 0.9
    assert model.score(X[150:] + loadings[0], y[150:] + 1) > 0.9
    assert compute_coverage(model, X[150:], y[150:]) > 0.8


@pytest.mark.parametrize(("other_spread", "expected"), [(0.2, 1.5**2 / 5), (4, 5)])
def test_only_an_expert_that_extrapolates_alone_is_shrunk(other_spread, expected):
    signs = np.array([[-1.0], [1.0]] * 10)
    pooled = {"forest": other_spread * signs, "kernel": other_spread * signs, "linear": 5 * signs}
    batch, expert = ScoredBatch(signs, None, None, pooled), LevelDecomposition(None, 3)
    [(state, scores)] = expert.infer_states([batch], None)
    assert scores["linear_within"].std() == pytest.approx(expected)
    assert scores["forest_within"].std() == pytest.approx(other_spread)
    np.testing.assert_array_equal(
        expert.predict(batch, state)["linear_within"], scores["linear_within"]
    )
