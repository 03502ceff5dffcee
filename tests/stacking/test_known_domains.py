"""Further rows of a source, and tables that are larger than the folds."""

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from scipy.special import expit

from skda import AugmentedDAGClassifier
from skda._data.sources import Sources
from skda._stacking.known_domains import split_rows
from skda._stacking.weights import combine_scores, redistribute_weights


def test_class_absent_from_source_is_not_predicted_for_it():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(8), 120)
    y = np.where(groups < 4, groups % 3, rng.integers(3, size=960))
    X, is_test = 2 * np.eye(3)[y] + rng.normal(size=(960, 3)), np.arange(960) % 4 == 0
    model = AugmentedDAGClassifier(random_state=0).fit(X[~is_test], y[~is_test], groups[~is_test])
    rows = is_test & (groups < 4)
    assert model.score(X[rows], y[rows], groups=groups[rows]) > 0.95


def test_source_specific_rule_is_learned():
    rng, groups = np.random.default_rng(0), np.arange(2400) % 3
    X = rng.normal(size=(2400, 3))
    y = rng.random(2400) < expit(6 * X[:, 0] * X[:, 1] * np.where(groups == 0, -1, 1))
    model = AugmentedDAGClassifier(random_state=0).fit(X[:1800], y[:1800], groups[:1800])
    assert model.score(X[1800:], y[1800:], groups=groups[1800:]) > 0.78
    assert model.weights_["known"].notna()["source_boosting"]


def test_holdout_keeps_copies_together_and_every_cell_in_training():
    y, domain = np.r_[np.arange(400) % 2, 2], np.r_[np.arange(400) // 200, 1]
    sources, copy_groups = Sources.from_arrays(np.zeros((401, 1)), y, domain), np.arange(401)
    copy_groups[200:400] -= 200
    for seed in range(10):
        is_held_out = split_rows(sources, copy_groups, np.random.default_rng(seed))
        assert np.array_equal(is_held_out[:200], is_held_out[200:400])
        assert 0.1 < is_held_out.mean() < 0.4
        assert not is_held_out[400]


def test_final_boosting_is_not_underrated_for_small_folds():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(9000, 4))
    y = np.sin(3 * X[:, 0]) * np.sin(3 * X[:, 1]) + 0.3 * X[:, 2] > 0
    model = AugmentedDAGClassifier(random_state=0).fit(X[:8000], y[:8000], np.arange(8000) % 4)
    expected = LGBMClassifier(verbose=-1).fit(X[:8000], y[:8000]).score(X[8000:], y[8000:])
    assert model.score(X[8000:], y[8000:]) > expected - 0.02


def test_redistribution_preserves_total_weight_of_pooled_models():
    weights = redistribute_weights({"a": 0.3, "b_within": 0.1, "c": 0.5}, {"a": 0, "b": 2}, 0.5)
    assert weights == pytest.approx({"a": 0.15, "b_within": 0.25, "c": 0.5})


def test_small_weights_shrink_to_prior_and_unknown_expert_is_ignored():
    origin, scores = np.log([0.9, 0.1]), {"a": np.log([[0.5, 0.5]]), "new": np.ones((1, 2))}
    assert combine_scores({"a": 0.0}, scores, origin)[0] == pytest.approx(origin)
    assert combine_scores({"a": 1.0}, scores, origin) == pytest.approx(scores["a"])
