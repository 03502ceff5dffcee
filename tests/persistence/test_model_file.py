"""The container: checksum, versions, atomic writing and which types a file may name."""

import sys
import zipfile
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skda._persistence import is_model_file, load_model, save_model, write_model_file
from skda.baselines import PoolSVM
from tests.persistence.helpers import edit_manifest, make_table

X, y, _, groups = make_table(60)


@pytest.fixture(scope="module")
def model():
    return PoolSVM(random_state=0).fit(X, y, groups)


@pytest.fixture
def path(model, tmp_path):
    save_model(model, path := tmp_path / "site.skda")
    return path


def test_file_is_zip_of_json_and_npy(path):
    with zipfile.ZipFile(path) as archive:
        assert archive.testzip() is None
        assert {name.rpartition(".")[2] for name in archive.namelist()} == {"json", "npy"}


def test_any_damage_raises_and_names_file(path):
    content = path.read_bytes()

    @settings(derandomize=True, deadline=None, max_examples=200, database=None)
    @given(st.integers(0, len(content) - 1), st.integers(0, len(content)), st.binary(max_size=8))
    def check_damage(start, length, replacement):
        damaged = content[:start] + replacement + content[start + length :]
        if damaged != content:
            path.write_bytes(damaged)
            with pytest.raises(ValueError, match=r"site\.skda is (damaged|not a model file)"):
                load_model(path)

    check_damage()


def test_flipped_bit_raises(path):
    content = path.read_bytes()
    for index in [*range(0, len(content), 37), *range(len(content) - 90, len(content))]:
        path.write_bytes(content[:index] + bytes([content[index] ^ 1]) + content[index + 1 :])
        with pytest.raises(ValueError, match=r"site\.skda"):
            load_model(path)


@pytest.mark.parametrize("change", [{"format": 99}, {"skda": "99.0.0"}])
def test_file_from_later_release_raises(path, change):
    edit_manifest(path, lambda manifest: manifest.update(change))
    with pytest.raises(ValueError, match=r"site\.skda.*99.*Upgrade skda"):
        load_model(path)


def test_other_zip_archive_is_no_model_file(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "table.xlsx", "w") as archive:
        archive.writestr("sheet.xml", "")
    assert not is_model_file(path)


def rename_root_class(path, module, name):
    def edit(manifest):
        manifest["objects"][-2][1:3] = module, name

    edit_manifest(path, edit)


def test_class_is_found_after_its_module_moved(model, path):
    rename_root_class(path, "skda.baselines._removed_module", "PoolSVM")
    np.testing.assert_array_equal(load_model(path).predict_proba(X), model.predict_proba(X))


def test_untrusted_module_is_not_imported(path):
    rename_root_class(path, "tabnanny", "NannyNag")
    with pytest.raises(ValueError, match=r"trusted=\['tabnanny.NannyNag'\]"):
        load_model(path)
    assert "tabnanny" not in sys.modules


@pytest.mark.parametrize("name", ["Path", "load_model", "zipfile.ZipFile"])
def test_only_classes_that_skda_defines_are_allowed(path, name):
    rename_root_class(path, "skda._persistence.model_file", name)
    with pytest.raises(ValueError, match="has no class"):
        load_model(path)


@dataclass
class Custom:
    value: int


@pytest.mark.parametrize("trusted", [Custom, f"{__name__}.Custom"])
def test_user_class_needs_trust(path, trusted):
    write_model_file(path, Custom(1), {})
    with pytest.raises(ValueError, match=rf"site\.skda.*trusted=\['{__name__}.Custom'\]"):
        load_model(path)
    assert load_model(path, trusted=[trusted]) == Custom(1)


def select_numbers(table):
    return table[["a", "b"]]


def test_user_function_in_foreign_object_needs_trust(path):
    pipeline = make_pipeline(FunctionTransformer(select_numbers), LogisticRegression()).fit(X, y)
    save_model(pipeline, path)
    with pytest.raises(ValueError, match="select_numbers"):
        load_model(path)
    loaded = load_model(path, trusted=[select_numbers])
    np.testing.assert_array_equal(loaded.predict_proba(X), pipeline.predict_proba(X))


def test_failed_save_keeps_previous_file(path):
    content = path.read_bytes()
    pipeline = make_pipeline(FunctionTransformer(lambda X: X[["a"]]), LogisticRegression())
    with pytest.raises(TypeError, match=r"Pipeline.*lambdas"):
        save_model(pipeline.fit(X, y), path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [content]


def test_unfitted_estimator_raises(path):
    with pytest.raises(NotFittedError):
        save_model(PoolSVM(), path)
