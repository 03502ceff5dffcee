"""`estimator=` receives the user's table, with its names, dtypes and units."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal, assert_series_equal
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import skda
from skda import AugmentedDAGClassifier, AugmentedDAGRegressor, ManifoldReconstructionClassifier

NUMERIC_COLUMNS = ["age", "weight", "marker"]


def make_patients(site_names, n_rows=120, seed=0):
    rng = np.random.default_rng(seed)
    site = np.repeat(site_names, n_rows)
    is_ill = rng.random(len(site)) < 0.5
    noise = rng.normal(size=(3, len(site)))
    frame = pd.DataFrame(
        {
            "age": (55 + 8 * is_ill + 8 * noise[0]).round().astype("int64"),
            "weight": (75 + 5 * noise[1]).astype("float32"),
            "marker": 100 + 20 * is_ill + 10 * noise[2],
            "ward": rng.choice(["general", "surgery", "urgent"], len(site)),
            "sex": pd.Categorical(rng.choice(["f", "m"], len(site))),
            "site": site,
        }
    )
    return frame, np.where(is_ill, "ill", "well")


X, Y = make_patients(["north", "east", "south"])
X_NEW, Y_NEW = make_patients(["west"], n_rows=200, seed=1)


def make_column_pipeline(final_estimator):
    columns = make_column_transformer(
        (StandardScaler(), NUMERIC_COLUMNS), (OneHotEncoder(), ["ward", "sex"])
    )
    return make_pipeline(columns, final_estimator)


def fit_classifier(estimator, X=X, y=Y, cls=AugmentedDAGClassifier, **params):
    return cls(estimator=estimator, domain_column="site", random_state=0, **params).fit(X, y)


class RecordingClassifier(ClassifierMixin, BaseEstimator):
    """Records its inputs, and classifies by the column `marker`."""

    fit_tables, predict_tables = [], []

    def fit(self, X, y):
        self.fit_tables.append(X)
        self.model_ = LogisticRegression().fit(X[["marker"]], y)
        self.classes_ = self.model_.classes_
        return self

    def predict_proba(self, X):
        self.predict_tables.append(X)
        return self.model_.predict_proba(X[["marker"]])


@pytest.fixture(autouse=True)
def _clear_recordings():
    RecordingClassifier.fit_tables.clear()
    RecordingClassifier.predict_tables.clear()


@pytest.mark.parametrize("cls", [AugmentedDAGClassifier, ManifoldReconstructionClassifier])
def test_estimator_receives_original_rows_without_domain_column(cls):
    fit_classifier(RecordingClassifier(), cls=cls).predict(X_NEW)
    expected = X.drop(columns="site")
    assert max(map(len, RecordingClassifier.fit_tables)) == len(X)
    for table in RecordingClassifier.fit_tables:
        assert_frame_equal(table, expected.loc[table.index])
    for table in RecordingClassifier.predict_tables:
        assert_series_equal(table.dtypes, expected.dtypes)


def test_estimator_receives_converted_units_in_original_dtypes():
    model = fit_classifier(RecordingClassifier())
    RecordingClassifier.predict_tables.clear()
    with pytest.warns(skda.ShiftWarning, match="marker"):
        accuracy = model.score(X_NEW.assign(marker=X_NEW.marker * 1000), Y_NEW)
    assert accuracy > model.score(X_NEW, Y_NEW) - 0.03
    table = RecordingClassifier.predict_tables[0]
    assert_series_equal(table.dtypes, X.dtypes.drop("site"))
    assert table.marker.median() == pytest.approx(X_NEW.marker.median(), rel=0.05)


@pytest.mark.filterwarnings("ignore::skda.ShiftWarning")
@pytest.mark.parametrize("n_rows", [1, 200])
@pytest.mark.parametrize("missing", [np.nan, None])
@pytest.mark.parametrize("name", ["ward", "sex", "weight"])
def test_empty_column_reaches_estimator_imputed_in_training_dtype(name, missing, n_rows):
    model = fit_classifier(RecordingClassifier())
    RecordingClassifier.predict_tables.clear()
    model.predict(X_NEW[:n_rows].assign(**{name: missing}))
    for table in RecordingClassifier.predict_tables:
        assert table[name].dtype.name == X[name].dtype.name
        assert table[name].notna().all()
        assert name == "weight" or set(table[name]) <= set(X[name])


@pytest.mark.parametrize("replacement", [np.nan, "renamed"])
def test_excluded_category_is_imputed_from_other_columns(replacement):
    def add_grade(frame):
        return frame.assign(ward=np.where(frame.marker > 110, "urgent", "general"))

    model = fit_classifier(make_column_pipeline(LogisticRegression()), add_grade(X))
    with pytest.warns(skda.ShiftWarning, match="ward"):
        accuracy = model.score(X_NEW.assign(ward=replacement), Y_NEW)
    assert accuracy > model.score(add_grade(X_NEW), Y_NEW) - 0.03


def test_missing_category_stays_missing_if_estimator_saw_one():
    model = fit_classifier(RecordingClassifier(), X.assign(ward=X.ward.mask(X.index % 5 == 0)))
    RecordingClassifier.predict_tables.clear()
    model.predict(X_NEW.assign(ward=X_NEW.ward.mask(X_NEW.index < 9), sex=X_NEW.sex[4:]))
    table = RecordingClassifier.predict_tables[0]
    assert table[["ward", "sex"]].isna().sum().tolist() == [9, 0]


@pytest.mark.filterwarnings("ignore::skda.ShiftWarning")
def test_imputed_categorical_keeps_order_of_categories():
    dtype = pd.CategoricalDtype(["urgent", "surgery", "general"], ordered=True)
    model = fit_classifier(RecordingClassifier(), X.astype({"ward": dtype}))
    RecordingClassifier.predict_tables.clear()
    ward = X_NEW.ward.astype(dtype)
    for column in np.nan, ward[4:], ward.mask(X_NEW.index >= 0):
        model.predict(X_NEW.assign(ward=column))
    for table in RecordingClassifier.predict_tables:
        assert table.ward.dtype == dtype
        assert table.ward.notna().all()


def test_corrector_stores_no_rare_category():
    table = X.assign(ward=X.ward.mask(X.index == 3, "isolation"))
    corrector = fit_classifier(RecordingClassifier(), table)._model_.ensemble.pooled.corrector
    assert sorted(corrector.categories[3].values) == ["general", "surgery", "urgent"]


def test_pipeline_with_column_transformer_matches_its_own_predictions():
    pipeline = make_column_pipeline(LogisticRegression())
    model = fit_classifier(pipeline, adaptation="none")
    assert not hasattr(pipeline[-1], "classes_")
    assert np.mean(model.predict(X_NEW) == pipeline.fit(X, Y).predict(X_NEW)) > 0.98


def test_regressor_accepts_pipeline_with_column_transformer():
    y, y_new = (0.1 * rows.marker + 2 * (rows.ward == "urgent") for rows in (X, X_NEW))
    model = fit_classifier(make_column_pipeline(Ridge()), y=y, cls=AugmentedDAGRegressor)
    assert model.score(X_NEW, y_new) > 0.97


def test_pipeline_error_about_unknown_column_is_raised():
    columns = make_column_transformer((StandardScaler(), ["height"]))
    with pytest.raises(ValueError, match="column"):
        fit_classifier(make_pipeline(columns, LogisticRegression()))


def test_bare_estimator_gets_encoded_rows_for_text_and_missing_values():
    incomplete = X.assign(weight=X.weight.mask(np.arange(len(X)) % 9 == 0))
    assert fit_classifier(LogisticRegression(), incomplete).score(X_NEW, Y_NEW) > 0.8


def test_category_absent_from_training_fold_does_not_raise():
    table = X.assign(ward=X.ward.mask((X.site == "east") & (X.index % 4 == 0), "maternity"))
    model = fit_classifier(make_column_pipeline(LogisticRegression()), table)
    assert len(model.validation_) == 3
    assert model.validation_.adapted_accuracy.min() > 0.75
    assert model.score(X_NEW, Y_NEW) > 0.8


def test_frozen_estimator_is_not_refitted():
    fitted = RecordingClassifier().fit(*make_patients(["other"], seed=2))
    coef = fitted.model_.coef_.copy()
    model = fit_classifier(FrozenEstimator(fitted))
    assert model.score(X_NEW, Y_NEW) > fitted.model_.score(X_NEW[["marker"]], Y_NEW) - 0.03
    assert len(RecordingClassifier.fit_tables) == 1
    assert_array_equal(fitted.model_.coef_, coef)


def test_frozen_estimator_with_other_classes_raises():
    fitted = RecordingClassifier().fit(X, Y == "ill")
    with pytest.raises(ValueError, match="labels that it was fitted on"):
        fit_classifier(FrozenEstimator(fitted))


def test_frozen_estimator_trained_on_sources_does_not_inflate_assess():
    fitted = make_column_pipeline(ExtraTreesClassifier(30, random_state=0))
    assert fitted.fit(X.drop(columns="site"), Y).score(X, Y) == 1
    model = fit_classifier(FrozenEstimator(fitted))
    accuracy = model.score(X_NEW, Y_NEW)
    assert_allclose(model.validation_.mean().filter(like="accuracy"), accuracy, atol=0.08)
    assert skda.assess(model, X_NEW).scores.estimate.accuracy == pytest.approx(accuracy, abs=0.08)
