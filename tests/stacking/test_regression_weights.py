from types import SimpleNamespace

import numpy as np
import pytest

from skda._stacking.weights import fit_regression_weights

NAMES = ["good_within", "poor_within", "level", "graph_level"]


def fit_weights(n_batches, level_factor, noise):
    """Fit batches whose label is the good expert, and a multiple of the first level."""
    rng, batches = np.random.default_rng(0), []
    for _ in range(n_batches):
        rows = rng.normal(size=(3, 100))
        good, poor, error = rows - rows.mean(axis=1, keepdims=True)
        level, other, offset = np.outer(rng.normal(size=3), np.ones(100))
        experts = dict(zip(NAMES, [good, good + poor / 10, level, other], strict=True))
        y = good + level_factor * level + noise * (error + offset)
        batches.append(SimpleNamespace(shift_type="whole", scores={"whole": experts}, y=y))
    return list(fit_regression_weights(batches, "whole").values())


def test_uninformative_batches_give_prior_weights():
    batch = SimpleNamespace(
        shift_type="whole", scores={"whole": dict.fromkeys(NAMES, np.zeros(5))}, y=np.ones(5)
    )
    weights = fit_regression_weights([batch], "whole")
    assert list(weights.values()) == pytest.approx([0.5, 0.5, 1, 0], abs=1e-12)


def test_precise_labels_separate_similar_experts():
    assert fit_weights(20, 2, 0.01) == pytest.approx([1, 0, 2, 0], abs=0.02)


def test_level_weight_depends_on_batch_count():
    few, many = fit_weights(2, 2, 1)[2], fit_weights(200, 2, 1)[2]
    assert few < 1.4
    assert many == pytest.approx(2, abs=0.15)
