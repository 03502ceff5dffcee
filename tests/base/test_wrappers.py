"""`skda.adapt` and `find_final_call` support scikit-learn's wrappers."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import skda
from skda.base._wrappers import find_domain_column, find_final_call
from tests.base.test_routing import Spy


class BatchCenterer(TransformerMixin, BaseEstimator):
    """Centres each batch, and records the arguments of `adapt`."""

    def fit(self, X, y=None):
        self.fitted_ = True
        return self

    def transform(self, X):
        return X - getattr(self, "mean_", X.mean(axis=0))

    def adapt(self, X, groups=None, **keywords):
        adapted = copy.copy(self)
        adapted.mean_, adapted.arguments_ = X.mean(axis=0), {"groups": groups, **keywords}
        return adapted


class OffsetTransformer(FunctionTransformer):
    """Adds the domain's name, which is a number, to the rows."""

    def transform(self, X, site=None):
        return X + (site or 0)


def make_spy():
    return Spy(require_groups=False)


@pytest.fixture(scope="module")
def task(make_shifted_domains):
    X, y, groups = make_shifted_domains(n_domains=2)
    return X[groups == 0], y[groups == 0], X[groups == 1] + 2


MODEL_FACTORIES = {
    "frozen": lambda X, y: FrozenEstimator(make_spy().fit(X, y)),
    "fixed": lambda X, y: FixedThresholdClassifier(make_spy(), threshold=0.2).fit(X, y),
    "fixed, not fitted": lambda X, y: FixedThresholdClassifier(make_spy().fit(X, y), threshold=0.2),
    "tuned": lambda X, y: TunedThresholdClassifierCV(make_spy(), cv=2, thresholds=5).fit(X, y),
    "calibrated": lambda X, y: CalibratedClassifierCV(make_spy(), cv=3).fit(X, y),
    "nested": lambda X, y: FixedThresholdClassifier(
        CalibratedClassifierCV(
            FrozenEstimator(
                GridSearchCV(make_pipeline(StandardScaler(), make_spy()), {}, cv=2).fit(X, y)
            )
        )
    ).fit(X, y),
    "transformer": lambda X, y: make_pipeline(BatchCenterer(), None, LogisticRegression()).fit(
        X, y
    ),
    "transformer and classifier": lambda X, y: make_pipeline(
        BatchCenterer(), "passthrough", make_spy()
    ).fit(X, y),
    "column transformer": lambda X, y: make_pipeline(
        make_column_transformer((BatchCenterer(), [1, 2]), ("drop", [3]), remainder="passthrough"),
        LogisticRegression(),
    ).fit(X, y),
}


@pytest.mark.parametrize("wrapper_name", MODEL_FACTORIES)
def test_adapted_copy_predicts_rows_independently(task, wrapper_name):
    X, y, X_target = task
    model = MODEL_FACTORIES[wrapper_name](X, y)
    batch_proba, single_row_proba = model.predict_proba(X_target), model.predict_proba(X_target[:1])
    assert not np.allclose(single_row_proba, batch_proba[:1])
    adapted = pickle.loads(pickle.dumps(skda.adapt(model, X_target)))
    assert type(adapted) is type(model)
    assert_allclose([adapted.predict_proba(row[None])[0] for row in X_target[:5]], batch_proba[:5])
    assert_array_equal(adapted.predict(X_target), model.predict(X_target))
    assert_array_equal(model.predict_proba(X_target[:1]), single_row_proba)


def test_adapt_passes_labels_to_last_adaptive_step_only(task):
    X, y, X_target = task
    model = make_pipeline(
        BatchCenterer(), make_pipeline(BatchCenterer()), LogisticRegression()
    ).fit(X, y)
    adapted = skda.adapt(model, X_target, "Bern", y="labels", class_prior="prior")
    assert adapted[0].arguments_ == {"groups": "Bern"}
    assert adapted[1][0].arguments_ == {"groups": "Bern", "y": "labels", "class_prior": "prior"}
    assert skda.adapt(model, X_target)[1][0].arguments_ == {"groups": None}
    with pytest.raises(ValueError, match="adapts without labels"):
        skda.adapt(MODEL_FACTORIES["calibrated"](X, y), X, y=y)


def test_groups_are_routed_as_in_predict(task):
    X, y, X_target = task
    with config_context(enable_metadata_routing=True):
        model = make_pipeline(
            OffsetTransformer().set_transform_request(site="groups"), make_spy()
        ).fit(X, y)
        expected = model.predict_proba(X_target, groups=7)[:2]
        assert_allclose(
            skda.adapt(model, X_target, 7).predict_proba(X_target[:2], groups=7), expected
        )
        assert_array_equal(find_final_call(model, X_target, 7).X, X_target + 7)
    assert_array_equal(find_final_call(model, X_target, 7).X, X_target)


def test_find_final_call_matches_predict_input(task):
    X, y, X_target = task
    pipeline = make_pipeline(BatchCenterer(), FunctionTransformer(np.tanh), make_spy()).fit(X, y)
    model = FixedThresholdClassifier(FrozenEstimator(pipeline))
    estimator, rows, groups = find_final_call(model, X_target, "Bern")
    assert estimator is pipeline[-1]
    assert_allclose(rows, np.tanh(X_target - X_target.mean(axis=0)))
    assert groups == "Bern"
    with pytest.raises(TypeError, match="ensemble=False"):
        find_final_call(MODEL_FACTORIES["calibrated"](X, y), X_target)
    with pytest.raises(TypeError, match="ends in LogisticRegression"):
        find_final_call(MODEL_FACTORIES["transformer"](X, y), X_target)


def test_adapt_rejects_unsupported_and_unfitted_models(task):
    X, y, X_target = task
    with pytest.raises(TypeError, match="Pipeline cannot adapt"):
        skda.adapt(make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y), X_target)
    with pytest.raises(TypeError, match="FeatureUnion contains an estimator that adapts"):
        skda.adapt(make_pipeline(make_union(BatchCenterer()), make_spy()).fit(X, y), X_target)
    for wrap in FixedThresholdClassifier, CalibratedClassifierCV, make_pipeline:
        with pytest.raises(NotFittedError):
            skda.adapt(wrap(make_spy()), X_target)


def test_find_domain_column_searches_wrappers(site_table):
    model = CalibratedClassifierCV(make_pipeline(Spy(domain_column="site")), cv=2).fit(*site_table)
    assert find_domain_column(FixedThresholdClassifier(model)) == "site"


def test_adapt_allows_missing_dropped_column(site_table):
    frame, y = site_table
    model = make_pipeline(
        make_column_transformer((BatchCenterer(), ["a", "b"])), LogisticRegression()
    )
    X_target = frame[["a", "b"]] + 1
    adapted = skda.adapt(model.fit(frame, y), X_target)
    assert_allclose(adapted.predict_proba(X_target[:2]), model.predict_proba(X_target)[:2])
