"""Row and class weights, for every classifier in the package."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut
from sklearn.pipeline import make_pipeline

from skda.baselines import PoolSVM
from skda.model_selection import LeaveOneDomainOut, domain_scorer
from tests.base.test_common import ESTIMATORS, TOLERANCE


@pytest.fixture(scope="module", params=ESTIMATORS, ids=lambda e: type(e).__name__)
def model(request):
    return request.param


@pytest.fixture(scope="module")
def task():
    """Three sources and a target, in each of which a fifth of the rows are ill and overlap."""
    rng = np.random.default_rng(0)
    groups, ill = np.repeat(np.arange(4), 100), np.arange(400) % 5 == 0
    X, y = rng.normal(size=(400, 2)) + 0.9 * ill[:, None], np.where(ill, "ill", "well")
    is_source = groups < 3
    return X[is_source], y[is_source], groups[is_source], X[~is_source], y[~is_source]


@pytest.fixture(scope="module")
def unweighted(model, task):
    return clone(model).fit(*task[:3]).adapt(task[3])


def test_equal_weights_match_no_weights(model, task, unweighted):
    weighted = clone(model).fit(*task[:3], sample_weight=np.full(300, 7))
    assert_allclose(weighted.predict_proba(task[3]), unweighted.predict_proba(task[3]), **TOLERANCE)


def test_class_weights_scale_odds_and_keep_class_prior(model, task, unweighted):
    X, y, groups, X_new, y_new = task
    odds = unweighted.predict_proba(X_new) * [4, 1]
    for weighted in (
        clone(model).fit(X, y, groups, sample_weight=np.where(y == "ill", 4, 1)),
        clone(model).set_params(class_weight={"ill": 4}).fit(X, y, groups),
        clone(model).set_params(class_weight="balanced").fit(X, y, groups),
    ):
        adapted = weighted.adapt(X_new)
        assert_allclose(adapted.predict_proba(X_new), odds / odds.sum(1)[:, None], **TOLERANCE)
        if hasattr(unweighted, "class_prior_"):
            assert_allclose(adapted.class_prior_, unweighted.class_prior_, **TOLERANCE)
    recall, unweighted_recall = (
        np.mean(m.predict(X_new)[y_new == "ill"] == "ill") for m in (adapted, unweighted)
    )
    assert recall > unweighted_recall


LOW_WEIGHT_MASKS = {
    "rows": lambda groups: np.arange(len(groups)) % 5 < 3,
    "sources": lambda groups: groups < 2,
}


@pytest.mark.parametrize("mask_name", LOW_WEIGHT_MASKS)
def test_low_weight_wrong_labels_are_ignored(model, make_shifted_domains, mask_name):
    X, y, groups = make_shifted_domains(n_rows=100, shift=0.1)
    is_source, wrong = groups < 3, LOW_WEIGHT_MASKS[mask_name](groups)
    fitted = clone(model).fit(
        X[is_source], (y ^ wrong)[is_source], groups[is_source], np.where(wrong, 0.01, 1)[is_source]
    )
    assert fitted.score(X[~is_source], y[~is_source]) > 0.85


def test_zero_weight_rows_match_absent_rows(model, task):
    X, y, groups, X_new, _ = task
    kept = (groups > 0) & (np.arange(len(y)) % 7 > 0)
    corrupted = np.where(kept[:, None], X, 1e6), np.where(kept, y, "ill"), np.where(kept, groups, 2)
    weighted = clone(model).fit(*corrupted, sample_weight=kept)
    absent = clone(model).fit(X[kept], y[kept], groups[kept])
    assert list(weighted.domains_) == [1, 2]
    assert_allclose(weighted.predict_proba(X_new), absent.predict_proba(X_new), **TOLERANCE)


@pytest.mark.parametrize(
    ("sample_weight", "class_weight", "message"),
    [
        ([1, 2], None, "one per row"),
        (-1, None, "negative"),
        (0, None, "Every sample weight is zero"),
        (np.arange(300) % 5, None, "class ill has a weight of zero"),
        (None, {"ill": -1}, "zero or more"),
        (None, {"ill": 0, "well": 0}, "a positive one"),
        (None, {"sick": 2}, "not in class_weight"),
        (None, "auto", "'class_weight' parameter"),
    ],
)
def test_invalid_weights_raise(task, sample_weight, class_weight, message):
    with pytest.raises(ValueError, match=message):
        PoolSVM(class_weight=class_weight).fit(*task[:3], sample_weight)


@pytest.fixture(scope="module")
def weighted_case(task):
    """Weights, and the probabilities that they give in a direct call."""
    weight = np.random.default_rng(0).uniform(0.1, 3, 300)
    return weight, PoolSVM(random_state=0).fit(*task[:3], weight).predict_proba(task[3])


class TestRouting:
    def test_routing_off(self, task, weighted_case):
        (X, y, groups, X_new, _), (weight, expected) = task, weighted_case
        svm, cv = PoolSVM(random_state=0), list(LeaveOneGroupOut().split(X, y, groups))
        pipeline = make_pipeline(clone(svm)).fit(X, y, poolsvm__sample_weight=weight)
        search = GridSearchCV(svm, {}, cv=cv, scoring=domain_scorer())
        calibrated = CalibratedClassifierCV(svm, cv=cv, ensemble=False)
        search.fit(X, y, sample_weight=weight)
        calibrated.fit(X, y, sample_weight=weight)
        for fitted in pipeline, search, calibrated.calibrated_classifiers_[0].estimator:
            assert_allclose(fitted.predict_proba(X_new), expected, **TOLERANCE)

    def test_routing_on(self, task, weighted_case):
        (X, y, groups, X_new, _), (weight, expected) = task, weighted_case
        svm = PoolSVM(random_state=0)
        search = GridSearchCV(make_pipeline(svm), {}, cv=LeaveOneDomainOut(), error_score="raise")
        with config_context(enable_metadata_routing=True):
            search.fit(X, y, groups=groups, sample_weight=weight)
        assert_allclose(search.predict_proba(X_new), expected, **TOLERANCE)
        is_source, is_target = groups > 0, groups == 0
        fold = clone(svm).fit(X[is_source], y[is_source], sample_weight=weight[is_source])
        assert search.cv_results_["split0_test_score"] == fold.score(
            X[is_target], y[is_target], weight[is_target]
        )


def test_zero_weight_class_is_never_predicted(model, task):
    fitted = clone(model).set_params(class_weight={"ill": 0}).fit(*task[:3])
    assert not fitted.predict_proba(task[3])[:, 0].any()
