"""Columns that go wrong at a new site, through both main estimators."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

from skda import AugmentedDAGClassifier, ManifoldReconstructionClassifier, ShiftWarning


def make_patients(n_sites, n_rows, seed):
    rng = np.random.default_rng(seed)
    site = np.repeat(np.arange(n_sites), n_rows)
    is_positive = rng.random(len(site)) < 0.4
    z = rng.normal(size=(len(site), 4)) + rng.normal(0, 0.2, (n_sites, 4))[site]
    z += np.outer(is_positive, [1.6, 1.2, 1.0, 0.8])
    table = pd.DataFrame(
        {
            "sodium": 140 + 3 * z[:, 0],
            "fever": 37 + 0.5 * z[:, 1],
            "enzyme": np.exp(3 + 0.4 * z[:, 2]),
            "balance": z[:, 3],
            "smokes": (rng.random(len(site)) < 0.4 + 0.2 * is_positive).astype(int),
            "ward": np.where(rng.random(len(site)) < 0.3 + 0.3 * is_positive, "acute", "day"),
        }
    )
    return table, is_positive, site


X_TARGET, Y_TARGET, _ = make_patients(1, 400, seed=1)


@pytest.fixture(scope="module", params=[AugmentedDAGClassifier, ManifoldReconstructionClassifier])
def model(request):
    return request.param(random_state=0).fit(*make_patients(4, 200, seed=0))


UNITS = {
    "a tenth": ("sodium", lambda values: values / 10),
    "a thousandfold": ("enzyme", lambda values: values * 1000),
    "tenfold about zero": ("balance", lambda values: values * 10),
    "near a power of ten": ("sodium", lambda values: values * 12),
    "an odd factor": ("sodium", lambda values: values * 2.3),
    "Fahrenheit": ("fever", lambda values: 1.8 * values + 32),
    "Kelvin": ("fever", lambda values: values + 273.15),
}


@pytest.mark.parametrize("unit", UNITS)
def test_adapted_copy_applies_unit_conversion(model, unit):
    name, convert = UNITS[unit]
    converted = X_TARGET.assign(**{name: convert(X_TARGET[name])})
    with pytest.warns(ShiftWarning, match=f"{name}: it seems to be in another unit") as caught:
        adapted = model.adapt(converted[:300])
    assert caught[0].filename == __file__
    clean = model.adapt(X_TARGET[:300]).predict(X_TARGET[300:])
    assert np.mean(adapted.predict(converted[300:]) == clean) >= 0.93


@pytest.mark.parametrize(
    ("name", "value"),
    [("sodium", np.nan), ("sodium", -999), ("sodium", 145.0), ("ward", "Akut"), ("ward", None)],
)
def test_uninformative_column_is_excluded(model, name, value):
    with pytest.warns(ShiftWarning, match=f"{name}: .* left out"):
        adapted = model.adapt(X_TARGET.assign(**{name: value}))
    assert_allclose(
        adapted.predict_proba(X_TARGET), adapted.predict_proba(X_TARGET.assign(**{name: value}))
    )
    assert adapted.score(X_TARGET, Y_TARGET) > 0.76
    assert adapted.class_prior_[1] == pytest.approx(Y_TARGET.mean(), abs=0.08)


@pytest.mark.parametrize("code", [-999, 125, 999])
def test_frequent_sentinel_is_treated_as_missing(model, code):
    unmeasured = np.arange(400) % 5 < 3
    with pytest.warns(ShiftWarning, match="sodium: 60% of it"):
        coded = model.predict(X_TARGET.assign(sodium=X_TARGET.sodium.mask(unmeasured, code)))
    assert (
        np.mean(coded == model.predict(X_TARGET.assign(sodium=X_TARGET.sodium.mask(unmeasured))))
        > 0.98
    )


def test_minority_unit_is_treated_as_missing(model):
    is_fahrenheit = np.arange(400) % 2 == 0
    with pytest.warns(ShiftWarning, match="fever: 50% of it"):
        mixed = model.predict(
            X_TARGET.assign(fever=X_TARGET.fever.mask(is_fahrenheit, 1.8 * X_TARGET.fever + 32))
        )
    assert (
        np.mean(mixed == model.predict(X_TARGET.assign(fever=X_TARGET.fever.mask(is_fahrenheit))))
        > 0.98
    )


def test_recoded_binary_column_is_excluded(model):
    with pytest.warns(ShiftWarning, match="smokes: it seems to be coded"):
        adapted = model.adapt(X_TARGET.assign(smokes=X_TARGET.smokes + 1))
    assert_allclose(
        adapted.predict_proba(X_TARGET), adapted.predict_proba(X_TARGET.assign(smokes=0))
    )


def test_out_of_range_value_is_discarded(model):
    adapted, negative_row = (
        model.adapt(X_TARGET),
        X_TARGET.nsmallest(1, "fever").assign(enzyme=12, balance=-1),
    )
    assert adapted.predict_proba(negative_row.assign(sodium=1400))[0, 1] < 0.2


@pytest.mark.parametrize("n_rows", [1, 50])
def test_batch_without_usable_column_gets_class_prior(model, n_rows):
    with pytest.warns(ShiftWarning, match="sodium"):
        proba = model.predict_proba(X_TARGET[:n_rows].mask(np.ones((n_rows, 6), dtype=bool)))
    assert_allclose(proba[:, 1], make_patients(4, 200, seed=0)[1].mean())


def test_valid_batches_raise_no_warning(model):
    batches = [
        X_TARGET,
        X_TARGET[:1],
        X_TARGET[:8],
        X_TARGET[Y_TARGET],
        X_TARGET[X_TARGET.ward == "day"],
        X_TARGET.iloc[[0] * 30],
    ]
    batches += [
        cut(100, name)
        for name in X_TARGET.columns[:4]
        for cut in (X_TARGET.nsmallest, X_TARGET.nlargest)
    ]
    with warnings.catch_warnings(action="error"):
        predictions = [model.predict(batch) for batch in batches]
    assert list(map(len, predictions)) == list(map(len, batches))


def test_extreme_class_is_not_converted():
    rng = np.random.default_rng(0)
    y = np.arange(1500) % 20 == 0
    X = np.exp(3 + 0.4 * rng.normal(size=(1500, 4)) + np.outer(y, [2.3, -2.3, 2.3, 0]))
    model = ManifoldReconstructionClassifier(adaptation="none", random_state=0)
    model.fit(X[:900], y[:900], np.arange(900) % 3)
    with warnings.catch_warnings(action="error"):
        assert model.predict(X[900:][y[900:]]).all()


@pytest.mark.parametrize(("deviation", "effect"), [(2, 2), (1.5, 1)])
@pytest.mark.parametrize("estimator", [AugmentedDAGClassifier, ManifoldReconstructionClassifier])
def test_missing_columns_favour_neither_narrow_nor_wide_class(estimator, deviation, effect):
    rng, is_missing = np.random.default_rng(0), np.arange(6) < 3
    y, site = rng.random(1500) < 0.5, np.arange(1500) // 300
    X = rng.normal(size=(1500, 6)) * np.where(np.outer(y, is_missing), deviation, 1)
    X += np.outer(y, np.where(is_missing, effect, 0.7)) + rng.normal(0, 0.2, (5, 6))[site]
    model = estimator(random_state=0).fit(X[:1200], y[:1200], site[:1200])
    reference = LogisticRegression().fit(X[:1200, 3:], y[:1200])
    with pytest.warns(ShiftWarning):
        accuracy = model.score(np.where(is_missing, np.nan, X[1200:]), y[1200:])
    assert accuracy > reference.score(X[1200:, 3:], y[1200:]) - 0.05
