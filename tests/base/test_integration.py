"""Callbacks, metadata requests, thread limits, and the inputs that other libraries pass."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sklearn
from sklearn.callback import FitCallback
from sklearn.utils.metadata_routing import get_routing_for_object
from threadpoolctl import threadpool_info, threadpool_limits

from skda import AugmentedDAGClassifier
from skda._utils.threads import limit_threads


class TaskRecorder(FitCallback):
    def __init__(self):
        self.finished = []

    def on_fit_task_end(self, estimator, context):
        self.finished.append(context.task_name)


@pytest.fixture
def model(site_table):
    X, y = site_table
    X = X.set_axis([f"patient{index}" for index in range(len(X))])
    return AugmentedDAGClassifier(domain_column="site", random_state=0).fit(X, y)


def test_callbacks_receive_each_job_of_fit(site_table):
    recorder = TaskRecorder()
    AugmentedDAGClassifier(domain_column="site").set_callbacks(recorder).fit(*site_table)
    assert recorder.finished.count("job") >= 5
    assert recorder.finished[-1] == "fit"


def test_sample_weight_is_requested_by_default():
    with sklearn.config_context(enable_metadata_routing=True):
        routing = get_routing_for_object(AugmentedDAGClassifier())
        assert routing.consumes("fit", ["sample_weight"]) == {"sample_weight"}


def test_held_out_index_joins_table_and_is_not_pickled(model, site_table):
    positions = model.held_out_.index.str.removeprefix("patient").astype(int)
    assert model.held_out_["y"].tolist() == site_table[1][positions].tolist()
    assert model.held_out_["source"].tolist() == site_table[0]["site"][positions].tolist()
    payload = pickle.dumps(model)
    assert b"patient" not in payload
    assert pickle.loads(payload).held_out_.index.isna().all()


def test_adapted_copy_accepts_fitted_table_as_array(model, site_table):
    X = site_table[0][:40]
    adapted = model.adapt(X)
    np.testing.assert_allclose(adapted.predict_proba(X.to_numpy()), adapted.predict_proba(X))


def test_other_thread_can_set_limits_afterwards():
    def get_count_under_limit(count):
        with threadpool_limits(count, "blas"):
            return max(p["num_threads"] for p in threadpool_info() if p["user_api"] == "blas")

    with ThreadPoolExecutor(1) as setter:
        limit = setter.submit(threadpool_limits, 2, "blas").result()
    with limit, ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        first.submit(limit_threads()(int)).result()
        assert second.submit(get_count_under_limit, 1).result() == 1
