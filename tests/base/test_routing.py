"""Domains reach fit and prediction through scikit-learn's own meta-estimators."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    LeaveOneGroupOut,
    cross_val_predict,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skda
from skda.base import BaseDomainClassifier
from skda.model_selection import LeaveOneDomainOut, domain_scorer


class Spy(BaseDomainClassifier):
    """Centres each batch, and logs the sources of each fit and the size of each batch."""

    fits, batches = [], []

    def __init__(self, C=1.0, domain_column=None, require_groups=True, random_state=None):
        self.C = C
        self.domain_column = domain_column
        self.require_groups = require_groups
        self.random_state = random_state

    def _fit(self, sources, rng):
        assert sources.X.shape[1] == 4
        self.fits.append(sources.n_domains)
        self.model_ = LogisticRegression(alpha=1 / self.C).fit(sources.X, sources.y)

    def _infer(self, batch):
        self.batches.append((len(batch.X), batch.source))
        return batch.X.mean(axis=0)

    def _predict_rows(self, X, inferred):
        return self.model_.predict_proba(X - inferred)


@pytest.fixture(autouse=True)
def _clear_spy():
    Spy.fits.clear()
    Spy.batches.clear()


@pytest.fixture(params=[False, True], ids=["routing off", "routing on"])
def _either_routing(request):
    with config_context(enable_metadata_routing=request.param):
        yield


@pytest.fixture
def _routing():
    with config_context(enable_metadata_routing=True):
        yield


@pytest.fixture
def arrays(make_shifted_domains):
    return make_shifted_domains(n_domains=3, n_rows=40)


def make_scaled_pipeline(classifier):
    columns = make_column_transformer(
        (StandardScaler(), list("abcd")), remainder="passthrough", verbose_feature_names_out=False
    )
    return make_pipeline(columns.set_output(transform="pandas"), classifier)


def test_groups_for_splitter_only_raise(arrays):
    X, y, groups = arrays
    with pytest.raises(ValueError, match="reach the splitter alone"):
        cross_val_score(Spy(), X, y, cv=LeaveOneGroupOut(), groups=groups)
    with pytest.raises(ValueError, match="reach the splitter alone"):
        GridSearchCV(Spy(), {"C": [1]}, cv=LeaveOneGroupOut()).fit(X, y, groups=groups)


def test_groups_and_params_with_routing_off(arrays):
    X, y, groups = arrays
    cross_val_score(Spy(), X, y, cv=LeaveOneGroupOut(), groups=groups, params={"groups": groups})
    make_pipeline(StandardScaler(), Spy()).fit(X, y, spy__groups=groups)
    assert Spy.fits == [2, 2, 2, 3]


@pytest.mark.usefixtures("_routing")
@pytest.mark.parametrize("cv", [LeaveOneGroupOut(), LeaveOneDomainOut()])
def test_params_with_routing_on(arrays, cv):
    X, y, groups = arrays
    cross_val_score(make_pipeline(StandardScaler(), Spy()), X, y, cv=cv, params={"groups": groups})
    assert Spy.fits == [2, 2, 2]


@pytest.mark.usefixtures("_routing")
def test_search_and_pipeline_with_routing_on(arrays):
    X, y, groups = arrays
    pipeline = make_pipeline(StandardScaler(), Spy())
    search = GridSearchCV(pipeline, {"spy__C": [1, 2]}, cv=LeaveOneGroupOut()).fit(
        X, y, groups=groups
    )
    assert Spy.fits == [2] * 6 + [3]
    Spy.batches.clear()
    search.best_estimator_.predict_proba(X, groups=groups)
    search.best_estimator_.score(X, y, groups=groups)
    assert Spy.batches == [(40, 0), (40, 1), (40, 2)] * 2


@pytest.mark.usefixtures("_either_routing")
class TestDomainColumn:
    def test_cross_val_score(self, site_table):
        model = make_scaled_pipeline(Spy(domain_column="site"))
        cross_val_score(model, *site_table, cv=LeaveOneDomainOut("site"), scoring="neg_log_loss")
        assert Spy.fits == [2, 2, 2]
        assert Spy.batches == [(40, None)] * 3

    def test_cross_val_predict(self, site_table):
        folds = KFold(2, shuffle=True, random_state=0)
        cross_val_predict(Spy(domain_column="site"), *site_table, cv=folds, method="predict_proba")
        assert Spy.fits == [3, 3]
        assert sorted(source for _, source in Spy.batches) == [0, 0, 1, 1, 2, 2]

    def test_search(self, site_table):
        model = make_scaled_pipeline(Spy(domain_column="site"))
        search = GridSearchCV(model, {"spy__C": [1, 2]}, cv=LeaveOneDomainOut("site")).fit(
            *site_table
        )
        assert Spy.fits == [2] * 6 + [3]
        search.predict(site_table[0])
        assert Spy.batches[-3:] == [(40, 0), (40, 1), (40, 2)]

    def test_calibration(self, site_table):
        model = Spy(domain_column="site")
        calibrated = CalibratedClassifierCV(model, cv=LeaveOneDomainOut("site"), ensemble=False)
        calibrated.fit(*site_table).predict_proba(site_table[0])
        assert Spy.fits == [2, 2, 2, 3]
        assert Spy.batches == [(40, None)] * 3 + [(40, 0), (40, 1), (40, 2)]

    def test_adapt_supports_search_and_pipeline(self, site_table):
        frame, y = site_table
        model = make_scaled_pipeline(Spy(domain_column="site"))
        search = GridSearchCV(model, {"spy__C": [1]}, cv=LeaveOneDomainOut("site")).fit(frame, y)
        new = frame[:30].assign(site="west", a=frame.a[:30] + 5)
        adapted = skda.adapt(search, new)
        assert_allclose(adapted.predict_proba(new[:2]), search.predict_proba(new)[:2])
        assert not np.allclose(search.predict_proba(new[:2]), search.predict_proba(new)[:2])


def test_table_without_domain_column_is_one_new_domain(site_table):
    frame, y = site_table
    Spy(domain_column="site").fit(frame, y).predict(frame.drop(columns="site"))
    assert Spy.batches == [(120, None)]


def test_invalid_domain_column_raises(site_table):
    frame, y = site_table
    model, codes = Spy(domain_column="site"), pd.factorize(frame.site)[0]
    with pytest.raises(ValueError, match="as if it had been scaled"):
        model.fit(frame.assign(site=codes / 3), y)
    with pytest.raises(ValueError, match="disagree"):
        model.fit(frame, y, groups=codes)
    with pytest.raises(ValueError, match="set domain_column='site'"):
        Spy().fit(frame, y, groups="site")
    with pytest.raises(ValueError, match="not in X"):
        model.fit(frame.to_numpy(), y)
    assert_array_equal(model.fit(frame.assign(site=codes * -1.0), y).domains_, [0, -1, -2])


def test_adapt_rejects_several_domains_and_foreign_estimators(site_table):
    frame, y = site_table
    with pytest.raises(ValueError, match="one domain; got 3"):
        Spy(domain_column="site").fit(frame, y).adapt(frame)
    with pytest.raises(TypeError, match="LogisticRegression cannot adapt"):
        skda.adapt(LogisticRegression().fit(frame[["a"]], y), frame[["a"]])


@pytest.mark.usefixtures("_routing")
def test_domain_scorer_gets_routed_groups(arrays):
    X, y, groups = arrays
    folds = KFold(2, shuffle=True, random_state=0)
    cross_val_score(Spy(), X, y, cv=folds, scoring=domain_scorer(), params={"groups": groups})
    assert len(Spy.batches) == 6


def test_domain_scorer_finds_domain_column(site_table):
    domain_scorer()(make_scaled_pipeline(Spy(domain_column="site")).fit(*site_table), *site_table)
    assert Spy.batches == [(40, 0), (40, 1), (40, 2)]


def test_groups_series_from_table_implies_domain_column(site_table):
    frame, y = site_table
    implied = Spy().fit(frame, y, groups=frame["site"].astype("category"))
    named = Spy(domain_column="site").fit(frame, y)
    assert_array_equal(implied.feature_names_in_, list("abcd"))
    assert_allclose(implied.predict_proba(frame), named.predict_proba(frame))
    assert implied.get_params()["domain_column"] is None
    graph = skda.learn_augmented_dag(frame.assign(site=y), y, pd.Series(y, name="site"))
    assert "site" not in graph.nodes
