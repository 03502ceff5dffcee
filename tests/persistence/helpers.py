"""Data and comparisons that the tests of model files share."""

import hashlib
import io
import json
import zipfile

import numpy as np
import pandas as pd

from skda._persistence.model_file import MANIFEST_NAME


def make_table(row_count=240, seed=0):
    """Return features of several types, three classes, a continuous target and four domains."""
    rng = np.random.default_rng(seed)
    y, domain = rng.integers(3, size=row_count), np.arange(row_count) % 4
    numbers = rng.normal(size=(row_count, 3)) + 2 * np.eye(3)[y] + rng.normal(size=(4, 3))[domain]
    X = pd.DataFrame(numbers, columns=["a", "b", "c"]).assign(
        ward=np.array(["east", "west", "north"])[np.where(rng.random(row_count) < 0.6, y, 0)],
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=row_count), "D"),
    )
    X.loc[rng.random(row_count) < 0.05, "c"] = np.nan
    target = numbers[:, 0] - numbers[:, 1] + rng.normal(size=row_count)
    return X, np.array(["low", "mid", "top"])[y], target, np.array(list("ABCD"))[domain]


def edit_manifest(path, edit):
    """Rewrite a model file with a valid checksum, after `edit` has changed its manifest."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    edit(manifest := json.loads(members[MANIFEST_NAME]))
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in (members | {MANIFEST_NAME: json.dumps(manifest)}).items():
            archive.writestr(name, content)
        archive.comment = bytes(64)
    body = buffer.getvalue()[:-64]
    path.write_bytes(body + hashlib.sha256(body).hexdigest().encode())
