"""Stored files of format 2 load and predict as they did, so a change of stored types fails here.

Once the format is released, fix a failure by a class-level default or by a migration. Until then,
run ``python -m tests.stored.write_models``.
"""

from pathlib import Path

import numpy as np
import pytest

import skda
from skda._persistence.model_file import FORMAT_VERSION
from tests.persistence.estimators import (
    STREAMING_NAMES,
    X_new,
    compute_output,
    list_missing_attributes,
)

STORED = Path(__file__).parents[1] / "stored"


def test_current_format_has_stored_files():
    assert list(STORED.glob(f"model_{FORMAT_VERSION}/*.skda"))


@pytest.mark.filterwarnings("ignore::skda.ShiftWarning")
@pytest.mark.parametrize("path", sorted(STORED.glob("model_*/*.skda")), ids=lambda path: path.stem)
def test_stored_model_reproduces_output(path):
    if path.stem == "cgan":
        pytest.importorskip("torch")
    model, expected = skda.load_model(path), np.load(path.with_suffix(".npy"))
    assert list_missing_attributes(model) == []
    np.testing.assert_allclose(compute_output(model), expected, atol=0.01)
    if path.stem in STREAMING_NAMES:
        assert model.partial_adapt(X_new).n_samples_seen_ == 2 * len(X_new)
