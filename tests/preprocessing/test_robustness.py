"""Value bounds, outliers and label shift."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from skda import Harmonizer

pytestmark = pytest.mark.filterwarnings("ignore::skda.ShiftWarning")


@pytest.fixture(scope="module")
def bounded_data():
    """Return a count, a fraction and a zero-inflated column, of which domain 3 is the target."""
    rng = np.random.default_rng(0)
    groups, y = np.arange(800) // 200, rng.integers(2, size=800)
    gain = np.array([0.5, 1, 2, 3])[groups]
    count = rng.poisson(gain * rng.gamma(1.5, 10 + 10 * y))
    zero_inflated = (rng.random(800) < 0.5) * gain * rng.gamma(2, 2, 800)
    return np.c_[count, expit(rng.normal(gain - 2 + y, 2.5)), zero_inflated], y, groups


@pytest.fixture(scope="module", params=["columns", "classes"])
def bounded_model(request, bounded_data):
    X, y, groups = (values[:600] for values in bounded_data)
    return Harmonizer(correction=request.param, random_state=0).fit(X, y, groups)


def test_transform_and_inverse_respect_bounds(bounded_model, bounded_data):
    X, _, groups = bounded_data
    harmonized, adapted = bounded_model.transform(X, groups), bounded_model.adapt(X[600:])
    inverses = bounded_model.inverse_transform(harmonized, 0), adapted.inverse_transform(harmonized)
    for result in harmonized, *inverses:
        assert result.min() >= 0
        assert result[:, 1].max() <= 1


def test_compression_is_invertible(bounded_model, bounded_data):
    X, _, groups = bounded_data
    harmonized = bounded_model.transform(X, groups)
    restored = bounded_model.inverse_transform(harmonized[:600], groups[:600])
    assert_allclose(restored, X[:600], atol=1e-8)
    adapted = bounded_model.adapt(X[600:])
    assert_allclose(adapted.inverse_transform(harmonized[600:]), X[600:], atol=1e-8)


def test_compression_preserves_order(bounded_data):
    X, _, groups = bounded_data
    harmonized = Harmonizer().fit_transform(X, groups=groups)
    for rows in np.split(np.arange(800), 4):
        order = (np.argsort(values[rows], axis=0, stable=True) for values in (harmonized, X))
        assert_array_equal(*order)


@pytest.mark.parametrize("rows", [slice(3), slice(None)], ids=["sentinel", "offset"])
def test_input_outside_bounds_round_trips(bounded_model, bounded_data, rows):
    X = bounded_data[0][600:].copy()
    X[rows, 0] -= 999
    adapted = bounded_model.adapt(X)
    assert_allclose(adapted.inverse_transform(adapted.transform(X)), X, atol=1e-6)


@pytest.mark.parametrize("outliers", [[15, 40, -30], [9] * 7, [1e12]], ids=str)
@pytest.mark.parametrize("domain", [0, 3], ids=["source", "target"])
def test_outliers_do_not_change_scale(make_shifted_domains, domain, outliers):
    X, y, groups = make_shifted_domains(n_rows=150)
    rows, contaminated, stds = np.flatnonzero(groups == domain), X.copy(), []
    contaminated[rows[: len(outliers)], 2] = outliers
    for values in X, contaminated:
        model = Harmonizer(random_state=0).fit(values[:450], y[:450], groups[:450])
        stds.append(model.transform(values, groups)[rows[len(outliers) :], 2].std())
    assert stds[1] == pytest.approx(stds[0], rel=0.05)


def test_rare_distant_class_is_not_trimmed():
    rng = np.random.default_rng(0)
    groups, y = np.arange(4000) // 1000, rng.random(4000) < 0.02
    X = rng.normal(size=(4000, 2)) + 20 * y[:, None]
    model = Harmonizer(random_state=0).fit(X[:3000], y[:3000], groups[:3000])
    assert_allclose(model.adapt(X[3000:]).shifts_, [[0, 1], [0, 1]], atol=0.1)


def transform_single_class_batches(make_shifted_domains, n_sources):
    """Return each batch's largest error of a column's mean, and its standard deviations.

    Under the sources' class prior, the error would be 2 and the standard deviations up to 1.7.
    """
    X, y, groups = make_shifted_domains(n_domains=6, n_rows=300, n_classes=3)
    is_source = groups < n_sources
    model = Harmonizer(random_state=0).fit(X[is_source], y[is_source], groups[is_source])
    sources = model.transform(X[is_source], groups[is_source])
    expected = [sources[y[is_source] == label].mean(axis=0) for label in range(3)]
    batches = [model.transform(X[(groups == 5) & (y == label)]) for label in range(3)]
    errors = np.abs(np.subtract([batch.mean(axis=0) for batch in batches], expected))
    return errors.max(axis=1), np.array([batch.std(axis=0) for batch in batches])


def test_single_class_batch_keeps_its_mean_and_scale(make_shifted_domains):
    errors, stds = transform_single_class_batches(make_shifted_domains, n_sources=5)
    assert errors.max() < 0.4
    assert_allclose(stds, 1, atol=0.25)


def test_single_source_preserves_part_of_label_shift(make_shifted_domains):
    errors, _ = transform_single_class_batches(make_shifted_domains, n_sources=1)
    assert errors.mean() < 1.3
