"""Fitted estimators and their adapted copies predict exactly as before after a round trip."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import skda
from skda import baselines
from skda._cli import main
from skda._cli.methods import list_methods
from skda.base import BaseReplayClassifier, Expert
from tests.persistence.estimators import (
    ESTIMATORS,
    STREAMING_NAMES,
    X,
    X_new,
    adapt_estimator,
    compute_output,
    fit_estimator,
    get_partial_labels,
    groups,
    target,
    y,
)
from tests.persistence.helpers import make_table

pytestmark = pytest.mark.filterwarnings("ignore::skda.ShiftWarning")


@pytest.fixture
def round_trip(tmp_path):
    def save_and_load(model, **arguments):
        skda.save_model(model, tmp_path / "model.skda")
        return skda.load_model(tmp_path / "model.skda", **arguments)

    return save_and_load


@pytest.mark.parametrize("name", ESTIMATORS)
def test_round_trip_without_foreign_objects(name, round_trip, tmp_path):
    model = fit_estimator(name)
    for original in (model, model.adapt(X_new)):
        np.testing.assert_array_equal(
            compute_output(round_trip(original)), compute_output(original)
        )
        with zipfile.ZipFile(tmp_path / "model.skda") as archive:
            assert all(member.endswith((".json", ".npy")) for member in archive.namelist())


@pytest.mark.parametrize("name", ["dag", "manifold", "regressor"])
def test_round_trip_copy_adapted_with_labels(name, round_trip):
    adapted = fit_estimator(name).adapt(X_new, y=get_partial_labels(name))
    loaded = round_trip(adapted)
    np.testing.assert_array_equal(compute_output(loaded), compute_output(adapted))
    for attribute in ("held_out_", "validation_", "weights_"):
        pd.testing.assert_frame_equal(getattr(loaded, attribute), getattr(adapted, attribute))
    assert str(skda.assess(loaded, X_new)) == str(skda.assess(adapted, X_new))


@pytest.mark.parametrize("name", STREAMING_NAMES)
def test_stream_resumes_exactly(name, round_trip):
    original, rows = adapt_estimator(name), make_table(60, seed=2)[0]
    loaded = round_trip(original)
    for chunk in (rows[:1], rows[1:]):
        original, loaded = original.partial_adapt(chunk), round_trip(loaded.partial_adapt(chunk))
        np.testing.assert_array_equal(compute_output(loaded), compute_output(original))


@pytest.mark.parametrize("name", ["dag", "regressor", "harmonizer"])
def test_skops_round_trip_needs_only_estimator_type(name):
    import skops.io

    model = fit_estimator(name).adapt(X_new)
    loaded = skops.io.loads(skops.io.dumps(model), trusted=[type(model)])
    np.testing.assert_array_equal(compute_output(loaded), compute_output(model))


@pytest.mark.parametrize(
    "labels", [y == "low", pd.Categorical(y), pd.array((y == "low") * 7, "Int8")], ids=type
)
def test_round_trip_label_and_domain_types(labels, round_trip):
    domains = pd.DataFrame({"day": pd.to_datetime(np.arange(len(X)) % 2, unit="D"), "site": groups})
    model = baselines.PoolSVM().fit(X, labels, domains)
    loaded = round_trip(model)
    np.testing.assert_array_equal(loaded.predict(X_new), model.predict(X_new), strict=True)
    assert loaded.domains_.tolist() == model.domains_.tolist()


def test_file_holds_no_row_index(tmp_path):
    table = X.set_axis([f"patient{index}" for index in range(len(X))])
    model = skda.AugmentedDAGClassifier(adaptation="full").fit(table, y, groups)
    skda.save_model(model, path := tmp_path / "model.skda")
    with zipfile.ZipFile(path) as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert all("patient7".encode(codec) not in content for codec in ("utf-8", "utf-32-le"))


@pytest.mark.parametrize("is_frozen", [False, True])
def test_round_trip_user_estimator(is_frozen, round_trip):
    selector = make_column_transformer(("passthrough", ["a", "b"]))
    estimator = make_pipeline(selector, LogisticRegression())
    estimator = FrozenEstimator(estimator.fit(X, y)) if is_frozen else estimator
    model = skda.AugmentedDAGClassifier(estimator=estimator, graph="supernode").fit(X, y, groups)
    loaded = round_trip(model, trusted=[FrozenEstimator])
    np.testing.assert_array_equal(compute_output(loaded), compute_output(model))


class CentroidExpert(Expert):
    def fit(self, sources, rng):
        self.centroids = pd.DataFrame(sources.X).groupby(sources.y).mean()
        return self

    def infer_state(self, batch):
        return batch.X.mean(axis=0)

    def predict(self, batch, state):
        return {"centroid": (batch.X - state) @ self.centroids.to_numpy().T}


class CentroidClassifier(BaseReplayClassifier):
    def __init__(self):
        self.adaptation, self.n_jobs, self.verbose, self.class_weight = "full", None, 0, None
        self.domain_column, self.require_groups, self.random_state = None, True, 0

    def _fit_expert(self, sources, rng):
        return CentroidExpert().fit(sources, rng)


def test_user_expert_needs_trust_and_no_other_code(round_trip):
    import skops.io

    adapted = CentroidClassifier().fit(X, y, groups).adapt(X_new)
    with pytest.raises(ValueError, match=r"CentroidClassifier.*CentroidExpert"):
        round_trip(adapted)
    loaded = round_trip(adapted, trusted=[CentroidClassifier, CentroidExpert])
    np.testing.assert_array_equal(compute_output(loaded), compute_output(adapted))
    expected = [f"{__name__}.CentroidClassifier", f"{__name__}.CentroidExpert"]
    assert skops.io.get_untrusted_types(data=skops.io.dumps(adapted)) == expected


@pytest.mark.parametrize(
    ("method", "regress"),
    [(name, flag) for flag in (False, True) for name in list_methods(flag) if name.islower()],
)
def test_command_saves_pooled_methods(method, regress, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X.assign(label=target if regress else y, site=groups).to_csv("sources.csv", index=False)
    X_new.to_csv("new.csv", index=False)
    fit = ["--label", "label", "--domain", "site", "--method", method, *["--regress"] * regress]
    save = ["--save-model", "model.skda", "-o", "expected.csv"]
    assert main(["predict", "sources.csv", "new.csv", *fit, *save]) == 0
    assert main(["predict", "new.csv", "--model", "model.skda", "-o", "actual.csv"]) == 0
    pd.testing.assert_frame_equal(pd.read_csv("actual.csv"), pd.read_csv("expected.csv"))
