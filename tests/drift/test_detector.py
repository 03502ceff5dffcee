"""The drift detector on its own, without an estimator."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skda import ShiftWarning
from skda._data.encoding import TableEncoder
from skda._data.reading import SourceTable
from skda._data.targets import ClassificationTarget
from skda._drift import ColumnDriftDetector
from skda.datasets import make_rotated_digits


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def fit_detector(X):
    rows, encoder = np.arange(len(X)), TableEncoder()
    sources = SourceTable.read(X, rows % 3, None).encode(rows % 2, ClassificationTarget, encoder)
    return ColumnDriftDetector().fit(sources, encoder, np.random.default_rng(0))


def detect_drift(detector, X):
    """Return the correction of `X`, and its encoded rows before and after it."""
    correction = detector.detect_drift(detector.encoder.pack(X))
    encoded = detector.encoder.transform(X)
    return correction, encoded, correction.apply(encoded)


def make_markers(rng, n_rows, correlation, n_columns=3):
    common, noise = rng.normal(size=(n_rows, 1)), rng.normal(size=(n_rows, n_columns))
    return np.exp(1.5 + 0.5 * (np.sqrt(correlation) * common + np.sqrt(1 - correlation) * noise))


@pytest.mark.parametrize("n_columns", [1, 3, 25])
@pytest.mark.parametrize("factor", [6, 10, 1 / 8])
def test_unconfirmed_conversion_is_reported_and_not_applied(rng, factor, n_columns):
    detector = fit_detector(make_markers(rng, 1500, 0, n_columns))
    X = make_markers(rng, 300, 0, n_columns)
    X[:, 0] *= factor
    correction, encoded, corrected = detect_drift(detector, X)
    assert "no other column confirms" in correction.actions["x0"]
    assert np.mean(corrected == encoded) > 0.99


@pytest.mark.parametrize(("source_scale", "expected"), [(1.0, 0.15), (1.4, 0.55)])
def test_power_of_ten_is_judged_by_variation_between_sources(rng, source_scale, expected):
    sources = make_markers(rng, 1500, 0)
    sources[np.arange(1500) % 3 == 0, 0] *= source_scale
    X = make_markers(rng, 300, 0) * [13 * source_scale ** (1 / 3), 1, 1]
    assert detect_drift(fit_detector(sources), X)[0].unit_probability == expected


def test_rise_that_correlated_columns_follow_is_not_converted(rng):
    detector = fit_detector(make_markers(rng, 1500, 0.5))
    X = make_markers(rng, 300, 0.5) * [6, 6**0.5, 6**0.5]
    assert not detect_drift(detector, X)[0].conversions


@pytest.mark.parametrize("factors", [[10], [0.1, 1000, 10, 0.01, 100]])
def test_confirmed_conversions_restore_values(rng, factors):
    detector, X = fit_detector(make_markers(rng, 1500, 0.5, 12)), make_markers(rng, 300, 0.5, 12)
    corrected = detect_drift(detector, X * np.r_[factors, np.ones(12 - len(factors))])[2]
    assert_allclose(corrected, detector.encoder.transform(X), atol=1e-6)


@pytest.mark.parametrize(("factor", "expected"), [(10, ["x0"]), (7, [])])
def test_power_of_ten_is_reported_despite_another_anomaly(rng, factor, expected):
    detector = fit_detector(make_markers(rng, 1500, 0.5, 12) ** 2)
    X = make_markers(rng, 1000, 0.5, 12) ** 2 * np.r_[factor, 3, np.ones(10)]
    assert list(detect_drift(detector, X)[0].actions) == expected


def test_bounds_expand_to_keep_tail_of_shifted_column(rng):
    detector, X = fit_detector(rng.uniform(100, 110, (1500, 2))), rng.uniform(100, 110, (300, 2))
    X[:, 0] += 4
    X[0] = 117
    _, encoded, corrected = detect_drift(detector, X)
    assert np.all(encoded[0] > detector.range[1] + detector.margin)
    assert_array_equal(np.isnan(corrected[0]), [False, True])


def test_pixels_are_neither_converted_nor_discarded():
    data = make_rotated_digits(angles=(0, 25, 50, 75), classes=(2, 3, 4, 5, 7), random_state=0)
    detector = fit_detector(data.X[data.groups > 0])
    correction, encoded, corrected = detect_drift(detector, data.X[data.groups == 0])
    assert not correction.actions
    assert not np.isnan(corrected).any()
    assert 0.99 < np.mean(corrected == encoded) < 1
    assert np.abs(corrected).max() < np.abs(encoded).max()
    with_sentinel = np.where(np.arange(data.X.shape[1]) == 27, -999, data.X[data.groups == 0])
    assert list(detect_drift(detector, with_sentinel)[0].actions) == ["x27"]


@pytest.mark.parametrize("n_levels", [3, 50])
@pytest.mark.parametrize(("fraction", "is_reported"), [(0.1, False), (0.5, True), (0.85, True)])
def test_frequent_unseen_category_is_reported(rng, n_levels, fraction, is_reported):
    wards = [f"ward{i}" for i in rng.integers(n_levels, size=1500)]
    X = pd.DataFrame({"ward": wards, "x": rng.normal(size=1500)})
    batch = X[:200].assign(ward=X.ward[:200].mask(np.arange(200) < 200 * fraction, "new"))
    correction = detect_drift(fit_detector(X), batch)[0]
    expected = {"ward": f"{fraction:.0%} of it is missing or in unseen categories"}
    assert correction.actions == (expected if is_reported else {})
    assert not correction.excluded.any()


def test_warn_discarded_names_column_and_rows(rng):
    X = pd.DataFrame({"age": rng.normal(70, 10, 600), "dose": rng.normal(size=600)})
    detector = fit_detector(X)
    correction = detect_drift(detector, X.assign(dose=np.nan))[0]
    columns, later = detector.encoder.columns, X[:4].assign(dose=1e6)
    with warnings.catch_warnings(action="error"):
        correction.warn_discarded(detector.encoder.transform(later), columns)
    encoded = detector.encoder.transform(later.assign(age=[70, 720, np.nan, -500]))
    with pytest.warns(ShiftWarning, match=r":\n  age: rows 11, 13\.$"):
        correction.warn_discarded(encoded, columns, np.arange(10, 14))
