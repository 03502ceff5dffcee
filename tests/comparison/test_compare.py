import json
import os
import subprocess
import sys
import warnings

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import AdaBoostClassifier, ExtraTreesClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut, cross_validate
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from threadpoolctl import threadpool_info

import skda
from skda import Comparison, compare
from skda.baselines import PoolSVM
from skda.model_selection import LeaveOneDomainOut

TIMES = ["fit_time", "score_time"]
CALLS = []


class Spy(ClassifierMixin, BaseEstimator):
    """Records what it is given, and can be interrupted. It does not request `groups`."""

    interrupt_at = None

    def __init__(self, parameter=0, domain_column=None):
        self.parameter = parameter
        self.domain_column = domain_column

    def fit(self, X, y, groups=None):
        if len(get_calls("fit")) == Spy.interrupt_at:
            raise KeyboardInterrupt
        CALLS.append(("fit", X, groups))
        self.classes_ = np.unique(y)
        return self

    def predict(self, X, groups=None):
        CALLS.append(("predict", X, groups))
        return np.full(len(X), self.classes_[0])


def get_calls(kind):
    return [call[1:] for call in CALLS if call[0] == kind]


@pytest.fixture(autouse=True)
def _clear_calls():
    CALLS.clear()


def test_scores_match_leave_one_group_out(make_shifted_domains):
    X, y, groups = make_shifted_domains()
    scoring = ["accuracy", "neg_log_loss", "roc_auc"]
    runs = compare([GaussianNB()], X, y, groups, scoring=scoring).runs
    expected = cross_validate(
        GaussianNB(), X, y, groups=groups, cv=LeaveOneGroupOut(), scoring=scoring
    )
    for metric in scoring:
        np.testing.assert_allclose(runs[metric], expected[f"test_{metric}"])
    assert runs["target"].tolist() == [0, 1, 2, 3]
    assert (runs[TIMES] > 0).all(axis=None)


def make_search(model, name="parameter"):
    return GridSearchCV(model, {name: [1]}, cv=LeaveOneGroupOut(), error_score="raise")


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        Spy(),
        make_pipeline(StandardScaler(), Spy()),
        make_search(Spy()),
        make_search(make_pipeline(StandardScaler(), Spy()), "spy__parameter"),
        make_pipeline(StandardScaler(), make_search(Spy())),
    ],
    ids=["bare", "pipeline", "search", "search of pipeline", "pipeline of search"],
)
def test_groups_are_passed_to_fit_only(make_shifted_domains, model, routing):
    with config_context(enable_metadata_routing=routing):
        result = compare([model], *make_shifted_domains(), targets=[2])
        assert get_config()["enable_metadata_routing"] == routing
    assert result.runs["error"].tolist() == [""]
    assert all(len(groups) == len(X) and 2 not in groups for X, groups in get_calls("fit"))
    assert set(get_calls("fit")[-1][1]) == {0, 1, 3}
    assert all(groups is None for _, groups in get_calls("predict"))


@pytest.mark.parametrize("routing", [False, True])
def test_estimators_with_and_without_routing(make_shifted_domains, routing):
    boost = AdaBoostClassifier(n_estimators=1)
    models = [
        make_pipeline(StandardScaler(), boost),
        make_search(boost, "n_estimators"),
        make_search(GaussianNB(), "var_smoothing"),
        make_search(PoolSVM(require_groups=True), "C"),
    ]
    with config_context(enable_metadata_routing=routing):
        result = compare(models, *make_shifted_domains(n_domains=3), targets=[0])
    assert result.runs["error"].tolist() == [""] * 4
    assert result.methods == [
        "AdaBoostClassifier",
        "GridSearchCV",
        "GridSearchCV 2",
        "GridSearchCV 3",
    ]


@pytest.mark.parametrize("argument", ["domain_column", "groups"])
def test_domain_column_is_not_a_feature(site_table, argument):
    frame, y = site_table
    domains = {"domain_column": "site", "groups": frame["site"]}
    compare([Spy()], frame, y, **{argument: domains[argument]})
    assert {tuple(X.columns) for _, X, _ in CALLS} == {tuple("abcd")}


@pytest.mark.parametrize("names", [["north", "east", "new_____"], [7, 2, 5]])
def test_target_name_is_masked(site_table, names):
    frame, y = site_table
    frame["site"] = np.repeat(names, 40)
    compare([Spy(domain_column="site")], frame, y, targets=names[1:2])
    [(train, _)], [(test, _)] = get_calls("fit"), get_calls("predict")
    assert set(train["site"]) == {names[0], names[2]}
    assert len(set(test["site"]) - set(names)) == test["site"].nunique() == 1


def test_domain_column_passes_through_pipeline_and_search(site_table):
    scale = make_column_transformer(
        (StandardScaler(), list("abcd")), remainder="passthrough", verbose_feature_names_out=False
    ).set_output(transform="pandas")
    model = make_pipeline(scale, PoolSVM(domain_column="site"))
    tuned = GridSearchCV(model, {"poolsvm__C": [1]}, cv=LeaveOneDomainOut("site"))
    result = compare([tuned, GaussianNB()], *site_table, targets=["east"])
    assert (result.by_target() > 0.8).all(axis=None)


def test_methods_share_splits_and_repeats_differ(make_shifted_domains):
    X, y, groups = make_shifted_domains(n_domains=6)
    X = np.column_stack([np.arange(len(y)), groups])
    options = {"n_repeats": 3, "n_sources": 2, "max_rows": 10}
    compare([Spy(), Spy(1)], X, y, groups, targets=[4, 1], **options)
    fits, tests = ([X.tolist() for X, _ in get_calls(kind)] for kind in ("fit", "predict"))
    assert fits[::2] == fits[1::2]
    assert tests[::2] == tests[1::2]
    assert len(np.unique(fits, axis=0)) == len(np.unique(tests, axis=0)) == 6
    for train, test in zip(np.array(fits), np.array(tests), strict=True):
        assert np.unique(train[:, 1], return_counts=True)[1].tolist() == [10, 10]
        assert len(test) == 10
        assert test[0, 1] not in train[:, 1]

    CALLS.clear()
    compare([Spy()], X, 1 - np.sort(y), groups, targets=[1], **options)
    assert [X.tolist() for X, _ in get_calls("fit")] == fits[6::2]


def test_tuning_uses_sources_only(make_shifted_domains):
    X, y, groups = make_shifted_domains()
    compare(
        [Spy()], groups[:, None], y, groups, param_grids={"Spy": {"parameter": [1, 2]}}, targets=[3]
    )
    assert len(get_calls("fit")) == 2 * 3 + 1
    assert [3 in X for _, X, _ in CALLS] == [False] * (len(CALLS) - 1) + [True]

    grids = {"knn": {"n_neighbors": [120, 5]}}
    runs = compare(
        {"knn": KNeighborsClassifier()}, X, y, groups, param_grids=grids, targets=[0]
    ).runs
    assert runs["params"].tolist() == ["n_neighbors=5"]


def test_failure_is_recorded_and_other_runs_continue(make_shifted_domains):
    X, y, groups = make_shifted_domains()
    models = [KNeighborsClassifier(1000), RidgeClassifier(), GaussianNB()]
    result = compare(models, X, y, groups, scoring=["accuracy", "neg_log_loss"])
    assert result.summary()["n_failed"].tolist() == [4, 0, 0]
    assert result.summary("neg_log_loss")["n_failed"].tolist() == [4, 4, 0]
    assert result.runs["error"][0].startswith("ValueError: Expected n_neighbors")
    assert result.runs["error"][1].startswith("AttributeError")


def test_log_loss_with_missing_or_new_class(make_shifted_domains):
    X, y, groups = make_shifted_domains(n_classes=3)
    y = np.where(groups == 0, 1, np.where(groups == 1, 7, y))
    scores = compare([GaussianNB()], X, y, groups, scoring="neg_log_loss").runs["neg_log_loss"]
    model = GaussianNB().fit(X[groups != 0], y[groups != 0])
    assert scores[0] == pytest.approx(model.predict_log_proba(X[groups == 0])[:, 1].mean())
    assert scores[1] == pytest.approx(np.log(np.finfo(float).eps))


def test_sparse_and_text_input_with_date_domains(make_shifted_domains):
    X, y, groups = make_shifted_domains()
    days = pd.to_datetime(groups, unit="D")
    result = compare([LogisticRegression()], sparse.coo_matrix(X), y, days)
    assert result.by_target().index[1] == "1970-01-02 00:00:00"
    assert result.summary()["mean"].item() > 0.9
    texts = [["bad film", "good film"][label] for label in y]
    model = make_pipeline(CountVectorizer(), MultinomialNB())
    assert compare(model, texts, y, groups).summary()["mean"].item() == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": None}, "needs the domain"),
        ({"groups": "site"}, "domain_column"),
        ({"groups": np.zeros(240)}, "one domain only"),
        ({"n_sources": 4}, "leave 3 sources"),
        ({"targets": [9]}, r"\[9\] are not domains"),
        ({"reference": "SVM"}, "not a method"),
        ({"param_grids": {"SVM": {}}}, "not a method"),
        ({"param_grids": {"Spy": {"parameter": [1]}}, "n_sources": 1}, "needs two"),
        ({"scoring": "acuracy"}, "acuracy"),
        ({"scoring": {"error": "accuracy"}}, "name none of them"),
    ],
)
def test_invalid_arguments_are_rejected_before_fit(make_shifted_domains, options, message):
    X, y, groups = make_shifted_domains()
    with pytest.raises(ValueError, match=message):
        compare([Spy()], X, y, **{"groups": groups} | options)
    assert not CALLS


def test_progress_bar_counts_runs(make_shifted_domains, capsys):
    compare([Spy(), Spy()], *make_shifted_domains(), progress=True)
    assert "0/8" in capsys.readouterr().err


def test_interrupted_comparison_resumes(make_shifted_domains, tmp_path, monkeypatch):
    data = make_shifted_domains()
    monkeypatch.setattr(Spy, "interrupt_at", 3)
    with pytest.raises(KeyboardInterrupt):
        compare([Spy()], *data, cache_dir=tmp_path)
    monkeypatch.undo()
    resumed = compare([Spy()], *data, cache_dir=tmp_path).runs
    assert len(get_calls("fit")) == 4
    fresh = compare([Spy()], *data).runs
    pd.testing.assert_frame_equal(resumed.drop(columns=TIMES), fresh.drop(columns=TIMES))


def make_scaled_pipeline(factor):
    return make_pipeline(FunctionTransformer(lambda X: factor * X), Spy())


def test_cache_is_invalidated_by_any_change(make_shifted_domains, tmp_path):
    X, y, groups = make_shifted_domains()
    perturbed = X.copy()
    perturbed[100, 1] += 1e-9
    first = {"estimators": Spy(), "X": X, "y": y, "groups": groups, "targets": [0]}
    for change in [
        {},
        {"X": perturbed},
        {"y": 1 - y},
        {"groups": groups**2},
        {"estimators": Spy(1)},
        {"estimators": make_scaled_pipeline(1)},
        {"estimators": make_scaled_pipeline(2)},
        {"scoring": {"accuracy": "balanced_accuracy"}},
        {"param_grids": {"Spy": {"parameter": [1]}}},
        {"max_rows": 20},
        {"random_state": 1},
    ]:
        for fits_expected in (True, False):
            CALLS.clear()
            compare(**first | change, cache_dir=tmp_path)
            assert bool(CALLS) == fits_expected, change


def test_cache_ignores_invalid_entries(make_shifted_domains, tmp_path):
    def score():
        return compare([Spy()], *make_shifted_domains(), targets=[0], cache_dir=tmp_path).runs[
            "accuracy"
        ][0]

    true = score()
    [path] = tmp_path.iterdir()
    path.write_text('{"version": 1, "record": {"accuracy": 0.125, "fit_time": 1, "score_time": 1}}')
    assert score() == 0.125
    for text in ['{"version": 2, "record": {"accuracy": 0.125}}', '{"vers', "[]"]:
        path.write_text(text)
        assert score() == true
        assert json.loads(path.read_text())["version"] == 1


def test_failures_are_not_cached(make_shifted_domains, tmp_path):
    compare([KNeighborsClassifier(1000)], *make_shifted_domains(), cache_dir=tmp_path)
    assert not list(tmp_path.iterdir())


def test_cache_is_shared_across_processes_and_imports_are_lazy(tmp_path):
    script = """
import sys, skda, skda._cli
assert not {"torch", "cvxpy", "matplotlib", "networkx", "tqdm"} & sys.modules.keys()
"""
    call = f"""
from skda import compare, baselines, datasets
data = datasets.make_figure1(2, 40, random_state=0)
compare([baselines.PoolSVM()], data.X, data.y, data.groups, cache_dir={str(tmp_path)!r})
"""
    subprocess.run([sys.executable, "-c", script + call], check=True)
    exec(call, {})
    assert len(list(tmp_path.iterdir())) == 2


def compare_random_methods(make_shifted_domains, **options):
    models = [PoolSVM(), ExtraTreesClassifier(3, n_jobs=-1)]
    options = {"scoring": "neg_log_loss", "n_repeats": 2, "max_rows": 30} | options
    runs = compare(models, *make_shifted_domains(n_domains=3), **options).runs
    assert (runs["error"] == "").all()
    return runs.drop(columns=TIMES)


def test_parallel_result_matches_serial_with_limited_threads(make_shifted_domains, monkeypatch):
    for library in ("OMP", "OPENBLAS", "MKL"):
        monkeypatch.delenv(f"{library}_NUM_THREADS", raising=False)
    scoring = {
        "neg_log_loss": "neg_log_loss",
        "threads": lambda *_: max(pool["num_threads"] for pool in threadpool_info()),
        "jobs": lambda *_: joblib.effective_n_jobs(-1),
    }
    runs = compare_random_methods(make_shifted_domains, n_jobs=2, scoring=scoring)
    assert runs.pop("threads").max() <= max(1, joblib.cpu_count() // 2)
    assert runs.pop("jobs").max() == 1
    pd.testing.assert_frame_equal(runs, compare_random_methods(make_shifted_domains))


def test_multiprocessing_backend_matches_serial(make_shifted_domains):
    with joblib.parallel_config(backend="multiprocessing"):
        runs = compare_random_methods(make_shifted_domains, n_jobs=2)
    pd.testing.assert_frame_equal(runs, compare_random_methods(make_shifted_domains))


def test_shift_warning_names_target(make_shifted_domains):
    def score(model, X, y):
        warnings.warn("shifted columns", skda.ShiftWarning, stacklevel=1)
        return 1.0

    with pytest.warns(skda.ShiftWarning, match="^With 2 held out: shifted columns$") as caught:
        compare(GaussianNB(), *make_shifted_domains(), scoring=score, targets=[2])
    assert [warning.filename for warning in caught] == [__file__]


def test_terminated_worker_fails_only_its_run(make_shifted_domains):
    X, y, groups = make_shifted_domains(n_domains=3)

    def score(model, X, y):
        if X[0, -1] == 1:
            os._exit(1)
        warnings.warn("from a worker", UserWarning, stacklevel=1)
        return 1.0

    with pytest.warns(UserWarning, match="from a worker"):
        result = compare(GaussianNB(), np.c_[X, groups], y, groups, scoring=score, n_jobs=2)
    np.testing.assert_array_equal(result.runs["score"], [1, np.nan, 1])
    assert "Failed: GaussianNB on 1. The worker process died" in str(result)


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_table_libraries_and_multi_column_domains(site_table, library):
    frame, y = site_table
    frame["year"] = np.resize([2020, 2021], len(frame))
    both = ["site", "year"]
    module = pytest.importorskip(library)
    table = getattr(module, "table" if library == "pyarrow" else "DataFrame")(frame.to_dict("list"))
    result = compare([GaussianNB(), Spy(domain_column=both)], table, y)
    names = frame["site"] + frame["year"].astype(str)
    expected = compare([GaussianNB()], frame[list("abcd")], y, names).by_target()
    np.testing.assert_array_equal(result.by_target()[["GaussianNB"]], expected)
    assert result.by_target().index[0] == "('east', 2020)"
    for X, _ in get_calls("predict"):
        assert len(X[both].drop_duplicates()) == 1
        assert not X["site"].isin(frame["site"]).any()
    one = compare(
        [GaussianNB()],
        table,
        y,
        table[both] if library != "pyarrow" else frame[both],
        targets=[("east", 2020)],
    )
    assert one.by_target().iloc[0, 0] == expected.iloc[0, 0]


def test_reports_include_label_seed_and_versions(make_shifted_domains):
    X, y, groups = make_shifted_domains()
    result = compare([GaussianNB()], X, pd.Series(y, name="<ill>"), groups, random_state=7)
    result = Comparison.from_json(result.to_json())
    assert "Label: &lt;ill&gt;." in result.to_html()
    for text in (str(result), result.to_markdown(), result.to_latex(), result.to_html()):
        assert f"Seed: 7. Versions: skda {skda.__version__}, scikit-learn" in text


def test_dask_backend_matches_serial(make_shifted_domains, tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 2}
    with (
        distributed.LocalCluster(n_workers=1, local_directory=str(tmp_path), **options) as cluster,
        distributed.Client(cluster) as client,
        distributed.get_task_stream(client) as stream,
        joblib.parallel_config(backend="dask"),
    ):
        runs = compare_random_methods(make_shifted_domains, cache_dir=tmp_path / "cache")
    assert len(stream.data) >= len(runs) - 2  # the last ones may not be reported yet
    assert len(list((tmp_path / "cache").iterdir())) == len(runs)
    pd.testing.assert_frame_equal(runs, compare_random_methods(make_shifted_domains))


def test_forward_comparison_fits_and_tunes_on_earlier_domains_only(make_shifted_domains):
    _, y, ranks = make_shifted_domains()
    X, groups = ranks[:, None], np.array(["week 8", "week 9", "week 10", "week 11"])[ranks]
    result = compare([Spy()], X, y, groups, forward=True, n_sources=2)
    assert result.runs["target"].tolist() == ["week 9", "week 10", "week 11"]
    assert [set(X.ravel()) for X, _ in get_calls("fit")] == [{0}, {0, 1}, {1, 2}]

    CALLS.clear()
    compare([Spy()], X, y, groups, forward=True, param_grids={"Spy": {"parameter": [1]}})
    pairs = zip(get_calls("fit"), get_calls("predict"), strict=True)
    assert [(train.max(), test.min()) for (train, _), (test, _) in pairs] == [
        *[(0, 1), (1, 2)],
        *[(0, 1), (1, 2), (2, 3)],
    ]
    with pytest.raises(ValueError, match="needs 1 earlier domain"):
        compare([Spy()], X, y, groups, forward=True, targets=["week 8"])
