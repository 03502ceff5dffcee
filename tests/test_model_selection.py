import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import config_context, metrics
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import KFold, LeaveOneGroupOut, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skda.model_selection import ForwardDomainSplit, LeaveOneDomainOut, domain_scorer


def test_splits_match_leave_one_group_out():
    groups = np.random.default_rng(0).choice(["c", "a", "b"], 30)
    frame = pd.DataFrame({"x": 0.0, "site": groups}, index=np.arange(30)[::-1])
    expected = list(LeaveOneGroupOut().split(frame, groups=groups))
    by_groups = LeaveOneDomainOut().split(frame, groups=groups)
    for splits in (by_groups, LeaveOneDomainOut("site").split(frame)):
        for split, reference in zip(splits, expected, strict=True):
            assert_array_equal(np.concatenate(split), np.concatenate(reference))
    assert LeaveOneDomainOut("site").get_n_splits(frame) == 3
    assert LeaveOneDomainOut().get_n_splits(groups=groups) == 3


@pytest.mark.parametrize(
    ("column", "groups", "message"),
    [
        (None, None, "no domains"),
        (None, [1, 1, 1], "one domain only"),
        (None, [1, 2], "one domain per row"),
        ("site", None, "not in X"),
    ],
)
def test_splitter_rejects_invalid_domains(column, groups, message):
    with pytest.raises(ValueError, match=message):
        list(LeaveOneDomainOut(column).split(np.zeros((3, 1)), groups=groups))


def test_scorer_weights_domains_equally():
    frame = pd.DataFrame({"x": 0.0, "site": ["big"] * 9 + ["small"]})
    y = [0] * 9 + [1]
    model = DummyClassifier().fit(frame, y)
    assert domain_scorer(domain_column="site")(model, frame, y) == 0.5
    assert domain_scorer()(model, frame, y, groups=frame.site) == 0.5
    assert domain_scorer()(model, frame, y) == 0.9


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame])
def test_multi_column_domains(table):
    columns = ["site", "year"]
    frame = table({"x": [0.0] * 5, "site": list("babbb"), "year": [2, 1, 1, 2, 2]})
    y, groups = [0, 1, 1, 0, 0], frame[columns]
    for splits in (
        LeaveOneDomainOut(columns).split(frame),
        LeaveOneDomainOut().split(frame, groups=groups),
    ):
        assert [test.tolist() for _, test in splits] == [[1], [2], [0, 3, 4]]
    assert LeaveOneDomainOut().get_n_splits(groups=groups) == 3
    model = DummyClassifier().fit(frame, y)
    assert domain_scorer(domain_column=columns)(model, frame, y) == 1 / 3
    assert domain_scorer()(model, frame, y, groups=groups) == 1 / 3


def average_over_domains(groups, metric, *arrays, **keywords):
    return np.mean([metric(*(a[groups == g] for a in arrays), **keywords) for g in set(groups)])


INPUTS = {
    "epochs": (lambda X: np.stack([X, X], axis=2), FunctionTransformer(lambda Z: Z.mean(axis=2))),
    "ragged": (
        lambda X: [[*row, *[0] * (i % 3)] for i, row in enumerate(X)],
        FunctionTransformer(lambda rows: [row[:4] for row in rows]),
    ),
    "texts": (lambda X: [f"word{row.argmax()}" for row in X], CountVectorizer()),
    "records": (lambda X: pd.DataFrame(X).add_prefix("x").to_dict("records"), DictVectorizer()),
    "sparse": (sparse.coo_array, "passthrough"),
    "polars": (pl.DataFrame, "passthrough"),
}


@pytest.mark.parametrize("kind", INPUTS)
def test_scorer_accepts_any_pipeline_input(make_shifted_domains, kind):
    X, y, groups = (array[40:] for array in make_shifted_domains())
    convert, step = INPUTS[kind]
    rows = convert(X)
    model = make_pipeline(step, LogisticRegression()).fit(rows, y)
    expected = average_over_domains(groups, metrics.accuracy_score, y, model.predict(rows))
    assert domain_scorer()(model, rows, y, groups) == pytest.approx(expected)
    assert LeaveOneDomainOut().get_n_splits(rows, y, groups) == 4


@pytest.fixture(scope="module")
def single_class_problem(make_shifted_domains):
    """A model, and three domains of which the first has negatives only."""
    X, y, groups = make_shifted_domains(n_domains=3, shift=1.5)
    kept = (groups > 0) | (y == 0)
    return LogisticRegression(alpha=100).fit(X, y), X[kept], y[kept], groups[kept]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "scoring",
    [
        "roc_auc",
        "average_precision",
        "recall",
        "f1",
        metrics.make_scorer(metrics.roc_auc_score, response_method="decision_function"),
    ],
    ids=str,
)
def test_scorer_skips_domain_with_undefined_metric(single_class_problem, scoring):
    model, X, y, groups = single_class_problem
    plain, scorer = metrics.get_scorer(scoring), domain_scorer(scoring)
    expected = np.mean([plain(model, X[groups == g], y[groups == g]) for g in (1, 2)])
    assert scorer(model, X, y, groups) == pytest.approx(expected)
    assert np.isnan(scorer(model, X[groups == 0], y[groups == 0]))


def test_scorer_includes_single_class_domain_when_defined(single_class_problem):
    model, X, y, groups = single_class_problem
    loss = average_over_domains(groups, metrics.log_loss, y, model.predict_proba(X), labels=[0, 1])
    assert domain_scorer("neg_log_loss")(model, X, y, groups) == pytest.approx(-loss)
    accuracy = average_over_domains(groups, metrics.accuracy_score, y, model.predict(X))
    for scoring in "accuracy", LogisticRegression.score:
        assert domain_scorer(scoring)(model, X, y, groups) == pytest.approx(accuracy)


def test_scorer_accepts_domain_with_missing_class(make_shifted_domains):
    X, y, groups = make_shifted_domains(n_classes=3, shift=0.1)
    kept = (groups > 0) | (y > 0)
    X, y, groups = X[kept], np.array(list("abc"))[y[kept]], groups[kept]
    model = LogisticRegression().fit(X, y)
    loss = average_over_domains(
        groups, metrics.log_loss, y, model.predict_proba(X), labels=list("abc")
    )
    assert domain_scorer("neg_log_loss")(model, X, y, groups) == pytest.approx(-loss)
    f1 = average_over_domains(groups, metrics.f1_score, y, model.predict(X), average="macro")
    assert domain_scorer("f1_macro")(model, X, y, groups) == pytest.approx(f1)


@pytest.mark.parametrize("outputs", [0, [0, 1]])
def test_scorer_accepts_regressor(make_shifted_domains, outputs):
    X, _, groups = make_shifted_domains()
    y = X[:, outputs] ** 2
    model = LinearRegression().fit(X, y)
    expected = average_over_domains(groups, metrics.r2_score, y, model.predict(X))
    assert domain_scorer("r2")(model, X, y, groups) == pytest.approx(expected)


def test_sample_weight_applies_within_domain():
    X, y, groups = np.zeros((6, 1)), [0, 1, 0, 1, 0, 1], list("aabbcc")
    model = DummyClassifier().fit(X, y)
    assert domain_scorer()(model, X, y, groups, sample_weight=[3, 1, 50, 50, 0, 0]) == 0.625


def test_sample_weight_is_routed():
    X, y = np.zeros((8, 1)), np.arange(8) % 2
    params = {"groups": np.arange(8) // 2, "sample_weight": 3 - 2 * y}
    with config_context(enable_metadata_routing=True):
        model = DummyClassifier().set_fit_request(sample_weight=True)

        def compute_scores(scorer):
            return cross_val_score(model, X, y, cv=KFold(2), scoring=scorer, params=params)

        assert_array_equal(compute_scores(domain_scorer()), 0.75)
        for request, expected in (True, 0.75), (False, 0.5):
            scorer = domain_scorer().set_score_request(sample_weight=request)
            assert_array_equal(compute_scores(scorer), expected)
        with (
            config_context(enable_metadata_auto_requests=False),
            pytest.raises(UnsetMetadataPassedError, match="set_score_request"),
        ):
            compute_scores(domain_scorer())


@pytest.mark.parametrize(
    "periods",
    [
        [-3, 2, 10, 11],
        ["-1", "0.25", "0.5", "10"],
        ["week 8", "week 9", "week 10", "week 11"],
        ["2023-Q4", "2024-Q1", "2024-Q2", "2025-Q1"],
        ["2023-9-30", "2023-10-1", "2024-1-2", "2024-01-10"],
        pd.date_range("2024-01-30", periods=4),
        pd.period_range("2023-11", periods=4, freq="M"),
        pd.Categorical(list("zxya"), list("zqxya"), ordered=True),
    ],
)
def test_forward_split_trains_on_earlier_domains_only(periods):
    ranks = np.random.default_rng(0).permutation(20) % 4
    frame = pd.DataFrame({"x": 0.0, "period": pd.Series(periods).iloc[ranks]})
    for splits in (
        ForwardDomainSplit("period").split(frame),
        ForwardDomainSplit().split(frame, groups=frame["period"]),
    ):
        for rank, (train, test) in zip([1, 2, 3], splits, strict=True):
            assert_array_equal(train, np.flatnonzero(ranks < rank))
            assert_array_equal(test, np.flatnonzero(ranks == rank))


def test_forward_split_with_explicit_order_and_window():
    groups, order = ["apr", "jan", "mar", "feb", "may"], ["jan", "feb", "mar", "apr", "may", "jun"]
    splitter = ForwardDomainSplit(order=order, min_sources=3, max_sources=2)
    splits = [(a.tolist(), b.tolist()) for a, b in splitter.split(np.zeros((5, 1)), groups=groups)]
    assert splits == [([2, 3], [0]), ([0, 2], [4])]
    assert splitter.get_n_splits(groups=groups) == 2


@pytest.mark.parametrize(
    ("groups", "options", "message"),
    [
        (["jan", "feb", "mar"], {}, "ambiguous"),
        (["Q4 2023", "Q1 2024", "Q2 2024"], {}, "ambiguous"),
        (["01/02/2024", "02/01/2024", "03/01/2024"], {}, "ambiguous"),
        (["a", "b", "c"], {"order": ["a", "b"]}, "lacks the domains"),
        ([1, 2, 3], {"min_sources": 3}, "more than min_sources=3"),
        ([1, 2, 3], {"max_sources": 0}, "max_sources"),
    ],
)
def test_forward_split_rejects_invalid_input(groups, options, message):
    with pytest.raises(ValueError, match=message):
        ForwardDomainSplit(**options).get_n_splits(groups=groups)
