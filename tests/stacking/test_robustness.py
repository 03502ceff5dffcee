"""Batches and sources in which a few rows, or a missing column, must not decide the result."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.datasets import load_digits

from skda import AugmentedDAGClassifier, ManifoldReconstructionClassifier, ShiftWarning
from skda._data.sources import Sources
from skda._numerics.duplicates import find_copy_groups
from skda._numerics.relevance import find_spread_columns
from skda._stacking.cross_validation import split_domains


@pytest.fixture(scope="module")
def data():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(5), 300)
    y, offsets = rng.integers(3, size=1500), rng.normal(0, 0.4, (5, 4))
    return 2.5 * np.eye(3, 4)[y] + offsets[groups] + rng.normal(size=(1500, 4)), y, groups


@pytest.fixture(scope="module", params=[AugmentedDAGClassifier, ManifoldReconstructionClassifier])
def model(request, data):
    return request.param(random_state=0).fit(*(values[:1200] for values in data))


@pytest.mark.filterwarnings("ignore::skda.ShiftWarning")
@pytest.mark.parametrize("contamination", ["unseen_class", "copies"])
def test_contamination_leaves_other_predictions_unchanged(model, data, contamination):
    X, noise = data[0][1200:], np.random.default_rng(1).normal(size=(80, 4))
    extra = noise + np.array([4.5, 4.5, -2, 0]) if contamination == "unseen_class" else X[[0] * 300]
    assert np.mean(model.predict(np.r_[X, extra])[:300] == model.predict(X)) > 0.97
    fraction = model.adapt(np.r_[X, extra])._inferred_.outlier_fraction
    assert fraction == pytest.approx(len(extra) / (300 + len(extra)), abs=0.04)
    assert model.adapt(X)._inferred_.outlier_fraction == 0


@pytest.mark.parametrize("row_count", [15, 90])
def test_copy_adapted_to_one_class_predicts_other_classes(model, data, row_count):
    X, y = data[0][1200:], data[1][1200:]
    assert model.adapt(X[y == 0][:row_count]).score(X, y) > model.score(X, y) - 0.1


@pytest.mark.parametrize(("odds", "expected"), [(0.99, 0.25), (1.01, 0.25), (2, 1)])
def test_shrinkage_is_continuous_where_one_class_overtakes_label_shift(model, data, odds, expected):
    state = model.adapt(data[0][1200:])._inferred_
    proba = {"skewed": 1 / (1 + odds), "one_class": odds / (1 + odds)}
    state = replace(state, mixture=state.mixture._replace(proba=proba, shrinkage=None))
    shrinkage = state.shrink_label_shift(n_rows=90).mixture.shrinkage
    assert shrinkage["skewed"] == pytest.approx(expected, abs=0.02)


def test_adapted_copy_warns_of_discarded_value(model, data):
    X = data[0][1200:1205].copy()
    X[3, 1] = 720
    with pytest.warns(ShiftWarning, match="x1: row 3"):
        model.adapt(data[0][1200:]).predict(X)


def test_missing_column_with_class_dependent_variance_is_marginalised():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2000)
    X = np.c_[rng.normal(size=2000) * np.where(y, 3, 0.5), rng.normal(size=2000) + 1.5 * y]
    model = AugmentedDAGClassifier(random_state=0).fit(X[:1500], y[:1500], np.arange(1500) % 3)
    X[:, 0] = np.nan
    with pytest.warns(ShiftWarning, match="x0"):
        assert model.score(X[1500:], y[1500:]) > np.mean((X[1500:, 1] > 0.75) == y[1500:]) - 0.04


def test_spread_columns_are_those_whose_classes_differ_more_in_spread_than_in_mean():
    rng = np.random.default_rng(0)
    y = (rng.random(2000) < 0.3).astype(int)
    scales, means = np.array([[1, 1, 1], [3, 1, 1.5]]), np.array([[0, 0, 0], [0, 2, 4]])
    X = scales[y] * rng.normal(size=(2000, 3)) + means[y]
    assert find_spread_columns(X, y).tolist() == [True, False, False]


def test_missing_column_gives_probabilities_of_the_other_columns():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3500, 2))
    y = (X @ [2, 1] > 0).astype(int)
    model = AugmentedDAGClassifier(random_state=0).fit(X[:3000], y[:3000], np.arange(3000) % 3)
    with pytest.warns(ShiftWarning, match="x0"):
        proba = model.predict_proba(X[3000:] * [np.nan, 1])
    assert np.abs(proba[:, 1] - norm.cdf(X[3000:, 1] / 2)).mean() < 0.08


def test_equal_rows_are_copies_only_where_chance_cannot_explain_them():
    rng = np.random.default_rng(0)
    continuous, binary = rng.normal(size=(200, 5)), 1.0 * rng.integers(2, size=(400, 5))
    assert find_copy_groups(np.r_[continuous, continuous]).tolist() == [*range(200)] * 2
    assert find_copy_groups(binary).tolist() == [*range(400)]


def test_no_fold_trains_on_a_copy_of_a_held_out_row():
    copy_groups, domain = np.tile(np.arange(90), 3), np.repeat(np.arange(3), 90)
    folds = split_domains(
        Sources.from_arrays(np.zeros((270, 1)), copy_groups % 2, domain), copy_groups, domain < 0
    )
    assert len(folds) == 3
    for is_training, is_held_out, _ in folds:
        assert not set(copy_groups[is_training]) & set(copy_groups[is_held_out])
        assert not set(domain[is_training]) & set(domain[is_held_out])


def test_single_row_sources_do_not_make_every_row_an_outlier():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=900)
    X = rng.normal(size=(900, 4)) + y[:, None]
    model = AugmentedDAGClassifier(random_state=0).fit(X[:600], y[:600], np.arange(600))
    assert model.adapt(X[600:])._inferred_.outlier_fraction == 0


def test_records_shared_between_sources_count_once():
    rng = np.random.default_rng(0)
    X, y = np.tile(rng.normal(size=(150, 6)), (3, 1)), np.tile(rng.integers(2, size=150), 3)
    model = AugmentedDAGClassifier(random_state=0).fit(X, y, np.arange(450) // 150)
    assert model._model_.source_counts.sum() == pytest.approx(150, abs=6)


@pytest.mark.filterwarnings("ignore::skda.ShiftWarning")
def test_missing_pixels_keep_the_ensembles_ranking():
    X, y = load_digits(return_X_y=True)
    model = AugmentedDAGClassifier(random_state=0).fit(X[:600], y[:600], np.arange(600) % 2)
    X_new, y_new = X[600:900], y[600:900]
    accuracy = model.score(np.where(np.arange(64) % 4 == 2, np.nan, X_new), y_new)
    assert accuracy > model.score(X_new, y_new) - 0.07


@pytest.mark.filterwarnings("ignore::skda.ShiftWarning")
@pytest.mark.parametrize(("factor", "weight"), [(6, 0.15), (10, 0.55)])
def test_unconfirmed_unit_gives_average_of_both_predictions(factor, weight):
    rng = np.random.default_rng(0)
    X = np.c_[rng.lognormal(1.5, 0.5, 1500), rng.normal(size=(1500, 2))]
    y = (np.log(X[:, 0]) > 1.5).astype(int)
    model = AugmentedDAGClassifier(random_state=0).fit(X[:1200], y[:1200], np.arange(1200) % 4)
    X_target, is_negative = X[1200:] * [factor, 1, 1], y[1200:] == 0
    proba = model.predict_proba(X_target)
    assert np.median(proba[is_negative, 0]) == pytest.approx(weight, abs=0.05)
    assert np.median(proba[~is_negative, 1]) > 0.95
    np.testing.assert_allclose(model.adapt(X_target).predict_proba(X_target), proba, atol=0.05)
