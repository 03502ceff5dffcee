"""A fitted encoder holds no string, or statistic of a string, that may belong to one person."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from skda._data.encoding import Labels, TableEncoder
from skda._data.targets import ClassificationTarget, RegressionTarget


def fit_encoder(strings, y, domain, target_type=ClassificationTarget):
    target, encoded = target_type.read(y, len(y))
    encoder = TableEncoder()
    encoder.fit_pack(pd.DataFrame({"a": strings}), Labels(encoded, target, domain))
    return encoder


def pack_strings(encoder, strings):
    return encoder.pack(pd.DataFrame({"a": strings}))


@pytest.mark.parametrize("target_type", [ClassificationTarget, RegressionTarget])
@pytest.mark.parametrize(
    ("n_persons", "n_visits", "sources", "is_label_per_person"),
    [
        (300, 2, "nested", True),
        (300, 4, "crossed", False),
        (100, 12, "crossed", True),
        (100, 12, "single", False),
        (100, 50, "single", True),
        (100, 50, "nested", False),
        (20, 50, "nested", True),
    ],
)
def test_names_are_not_stored(target_type, n_persons, n_visits, sources, is_label_per_person):
    rng, rows = np.random.default_rng(0), np.arange(n_persons * n_visits)
    person = rows // n_visits
    y = rng.integers(2, size=len(rows))[person if is_label_per_person else rows]
    domain = {"nested": person % 4, "crossed": rows % 4, "single": 0 * rows}[sources]
    encoder = fit_encoder([f"person{i}" for i in person], y, domain, target_type)
    assert b"person" not in pickle.dumps(encoder)
    assert np.ptp(pack_strings(encoder, ["person0", "person1", "person2", "unseen"])) == 0


def test_rare_category_is_dropped_beside_frequent_ones():
    strings = ["flu", "cold"] * 100 + ["Progeria", "progeria"] * 2
    rows = np.arange(len(strings))
    encoder = fit_encoder(strings, rows % 2, rows % 3)
    assert encoder.get_column_names() == ["a_cold", "a_flu", "a_(other)"]
    assert b"rogeria" not in pickle.dumps(encoder)


@pytest.mark.parametrize(("n_visits", "n_sources"), [(2, 1), (12, 1), (40, 4)])
def test_name_in_free_text_has_no_weight(n_visits, n_sources):
    rng, person = np.random.default_rng(0), np.arange(1200) // n_visits
    y = rng.integers(2, size=1200)[person]
    notes = [
        f"name{i} sign{label} word{a} word{b}"
        for i, label, (a, b) in zip(person, y, rng.integers(50, size=(1200, 2)), strict=True)
    ]
    encoder = fit_encoder(notes, y, person % n_sources)
    scores = pack_strings(encoder, ["unseen", "name0", "name7", "sign0", "sign1"])[:, 0]
    assert_array_equal(scores[1:3], scores[0])
    assert scores[3] < scores[0] < scores[4]


def test_codes_shared_by_sources_are_stored():
    rng = np.random.default_rng(0)
    code = np.arange(1000) // 10
    y = rng.random(1000) < rng.random(100)[code]
    encoder = fit_encoder([f"code{i}" for i in code], y, np.arange(1000) % 4)
    assert not np.isnan(pack_strings(encoder, [f"code{i}" for i in range(100)])).any()
