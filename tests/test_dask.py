"""Fitting on a real cluster, and the manual's recipe for predicting on one."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from sklearn.base import clone

from skda import AugmentedDAGClassifier
from skda.base import _distributed
from tests.test_docs import ROOT, read_python_blocks


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    directory = str(tmp_path_factory.mktemp("cluster"))
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": directory}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_cluster_predictions_match_serial(site_table, client):
    frame, y = site_table
    model = AugmentedDAGClassifier(domain_column="site", random_state=0).fit(frame, y)
    new = frame.assign(site=frame.site + " clinic", a=frame.a + 0.5).sample(frac=1, random_state=0)
    recipe = {}
    exec(*read_python_blocks(ROOT / "docs/limits.md"), recipe)
    table = dd.from_pandas(new, npartitions=4, sort=False)
    proba = recipe["predict_on_cluster"](client, model, table, fraction=1.0).compute()
    assert_allclose(proba.loc[new.index], model.predict_proba(new), atol=1e-9)


def make_checkerboard(n_rows, seed):
    """Return a table whose label needs many rows, with a class that only the last row has."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.uniform(size=(n_rows, 2)), columns=["a", "b"])
    table["site"] = rng.choice(["north", "south"], n_rows)
    labels = np.where(np.sin(12 * table.a) + np.sin(12 * table.b) > 0, "high", "low")
    return table.assign(y=[*labels[:-1], "rare"])


def test_distributed_fit_boosts_on_all_rows(client, monkeypatch):
    monkeypatch.setattr(_distributed, "OPTIONS", _distributed.DistributedOptions(max_rows=6500))
    table, test = dd.from_pandas(make_checkerboard(30_000, 0), 4), make_checkerboard(500, 1)
    model = AugmentedDAGClassifier(domain_column="site", random_state=0)
    model.fit(table.drop(columns="y"), table.y)
    booster = model._model_.ensemble.pooled.models["boosting"].trees.booster
    assert booster.dump_model()["tree_info"][0]["tree_structure"]["internal_count"] == 30_000
    assert model._model_.source_counts.sum() < 7500
    assert model.classes_.tolist() == ["high", "low", "rare"]
    assert model.score(test.drop(columns="y"), test.y) > 0.95


def test_distributed_fit_rejects_local_labels(client, monkeypatch):
    monkeypatch.setattr(_distributed, "OPTIONS", _distributed.DistributedOptions(max_rows=50))
    table = make_checkerboard(200, 0)
    with pytest.raises(ValueError, match="y must be a Dask Series"):
        AugmentedDAGClassifier().fit(dd.from_pandas(table[["a", "b"]], 2), table.y)


def test_small_dask_table_matches_pandas(client):
    table = make_checkerboard(200, 0)[:-1]
    model, lazy = AugmentedDAGClassifier(random_state=0), dd.from_pandas(table, 2)
    expected = clone(model).fit(table[["a", "b"]], table.y, table.site)
    model.fit(lazy[["a", "b"]], lazy.y, lazy.site)
    assert_allclose(
        model.predict_proba(table[["a", "b"]]), expected.predict_proba(table[["a", "b"]])
    )
