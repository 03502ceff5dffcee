"""Files from ``--save-model`` of skda 0.2.0 open, predict as they did, and serve every feature.

`stored/model_1` holds files that the released command wrote on synthetic data, each with the output
that it gave for the target file. Never replace them: adapt the migration.
"""

import lzma
import os
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import skda
from skda._cli import main
from skda._persistence.pickle_reader import read_pickle
from tests.persistence.estimators import list_missing_attributes

STORED = Path(__file__).parents[1] / "stored" / "model_1"
NAMES = sorted(path.name.removesuffix(".skda.xz") for path in STORED.glob("*.xz"))
STACKED_NAMES = ["dag", "dag_full", "manifold", "manifold_qp", "ordinal", "regressor"]

pytestmark = pytest.mark.filterwarnings("ignore::skda.ShiftWarning")


def extract_model(name, directory):
    if name in {"cgan", "images", "MDAN"}:
        pytest.importorskip("torch")
    path = directory / f"{name}.skda"
    path.write_bytes(lzma.decompress((STORED / f"{name}.skda.xz").read_bytes()))
    return path


def get_target_path(name):
    path = STORED / f"{name}_target.csv"
    return path if path.exists() else STORED / "target.csv"


@pytest.mark.parametrize("name", NAMES)
def test_command_reproduces_output(name, tmp_path):
    command = "harmonise" if name.startswith("harmonizer") else "predict"
    path, output = extract_model(name, tmp_path), tmp_path / "output.csv"
    assert main([command, str(get_target_path(name)), "--model", str(path), "-o", str(output)]) == 0
    actual, expected = (
        pd.read_csv(file).select_dtypes("number") for file in (output, STORED / f"{name}.csv")
    )
    assert list(actual) == list(expected)
    # The inference of the adaptive methods may improve between releases.
    tolerance = 1e-3 if name.startswith(("forest", "boosting")) else 0.1
    assert (np.abs(actual - expected).mean() <= tolerance * expected.std()).all()


@pytest.mark.parametrize("name", STACKED_NAMES)
def test_migrated_model_serves_every_path(name, tmp_path):
    model = skda.load_model(extract_model(name, tmp_path))
    X = pd.read_csv(get_target_path(name))[model.feature_names_in_]
    expected = pd.read_csv(STORED / f"{name}.csv")["prediction"]
    adapted = model.adapt(X, y=expected.where(expected.index < 20))
    assert adapted.score(X, expected) > 0.8
    assert model.adapt(X, "A").score(X, expected) > 0.6
    assert model.partial_adapt(X[:30]).partial_adapt(X[30:]).score(X, expected) > 0.8
    assert len(model.held_out_) == model.validation_["n_rows"].sum()
    assert skda.assess(adapted, X).n_rows == len(X)
    skda.save_model(adapted, path := tmp_path / "current.skda")
    np.testing.assert_array_equal(skda.load_model(path).predict(X), adapted.predict(X))


@pytest.mark.parametrize("name", NAMES)
def test_migrated_model_has_every_attribute(name, tmp_path):
    assert list_missing_attributes(skda.load_model(extract_model(name, tmp_path))) == []


def test_reader_calls_nothing(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "created"),)

    path = tmp_path / "site.skda"
    path.write_bytes(b'{"skda model": 1}\n' + pickle.dumps(Payload()))
    with pytest.raises(ValueError, match=r"site\.skda is damaged"):
        skda.load_model(path)
    assert not (tmp_path / "created").exists()


def test_reader_imports_nothing():
    result = read_pickle(b"ctabnanny\ncheck\n)R.", lambda *arguments: arguments)
    assert result == ("tabnanny.check", (), None)
    assert "tabnanny" not in sys.modules


def test_reader_restores_array_layouts():
    cube = np.arange(24.0).reshape(2, 3, 4)
    arrays = [cube, cube.T, cube.transpose(1, 0, 2), cube[:, ::2], np.array(["a", None])]
    for actual, expected in zip(read_pickle(pickle.dumps(arrays), None), arrays, strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.filterwarnings("ignore:overflow")
def test_damaged_file_raises_or_loads(tmp_path):
    """Format 1 has no checksum, so only damage to its structure can be detected."""
    content = (path := extract_model("boosting", tmp_path)).read_bytes()
    rng, messages = np.random.default_rng(0), []
    for start in rng.integers(20, len(content) - 64, 12):
        for damaged in (content[:start], content[:start] + rng.bytes(64) + content[start + 64 :]):
            path.write_bytes(damaged)
            try:
                skda.load_model(path)
            except ValueError as error:
                messages.append(str(error))
    assert len(messages) > 12
    assert all("boosting.skda" in message for message in messages)
