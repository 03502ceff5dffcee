"""Simulated shifts, the experts' weights and the gate, on inputs with a known optimum."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax

from skda._data.sources import Sources
from skda._data.targets import ClassificationTarget
from skda._stacking import gate, shift_simulation, weights
from skda._stacking.cross_validation import Fold, OutOfFoldScores, make_record
from skda._stacking.diagnostics import ClassificationDiagnostics
from skda._stacking.ensemble import POOLED
from skda._stacking.gate import OVERRIDES, Gate, GateSample, choose_penalty
from skda._stacking.meta_learner import MetaLearner
from skda._stacking.shift_simulation import simulate_shift
from skda._stacking.training import evaluate_fold
from skda._stacking.weights import fit_classification_weights, fit_log_linear_pool

PRIORS = ClassificationDiagnostics.shift_type_priors


def test_simulated_batches_have_their_shift_type():
    rng = np.random.default_rng(0)
    y, column = np.arange(900) % 3, rng.normal(size=(900, 1))
    draw_rows = partial(simulate_shift, values=column, strata=y, rng=rng)
    assert sorted(draw_rows("whole")) == list(range(900))
    assert np.bincount(y[draw_rows("one_class")]).max() == 300
    assert np.ptp(y[draw_rows("one_class")]) == 0
    min_counts = [np.bincount(y[draw_rows("skewed")], minlength=3).min() for _ in range(50)]
    assert np.mean(min_counts) < 70
    is_kept = np.isin(np.arange(900), draw_rows("filtered"))
    low, high = shift_simulation.OPTIONS.filter_fractions
    assert low <= is_kept.mean() <= high
    assert np.count_nonzero(np.diff(is_kept[np.argsort(column[:, 0])])) == 1


@pytest.mark.parametrize("q", [0.0, 0.7])
def test_log_linear_pool_minimises_objective(q):
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(500, 3))
    y = np.argmax(2 * logits + rng.gumbel(size=logits.shape), axis=1)
    scores = np.array([logits, -logits + rng.normal(size=logits.shape)])

    def compute_objective(values):
        loss = -log_softmax(np.tensordot(values, scores, axes=1), axis=1)[np.arange(500), y]
        penalty = weights.OPTIONS.l2_penalty * np.sum((values - 0.5) ** 2)
        return np.mean((1 - np.exp(-q * loss)) / q if q else loss) + penalty

    actual = fit_log_linear_pool(scores, y, np.ones(500), weights.OPTIONS.l2_penalty, q)
    grid = np.mgrid[0:5:0.2, 0:1:0.2].reshape(2, -1).T
    assert compute_objective(actual) <= min(map(compute_objective, grid))
    assert actual[1] == 0


def test_fold_is_evaluated_with_weights_of_other_folds():
    """Each fold has another correct expert, which only its own labels could identify."""
    y = np.arange(100) % 2
    correct = np.log(0.05 + 0.9 * np.eye(2)[y])

    def make_fold(correct_name):
        named = {name: correct if name == correct_name else correct[:, ::-1] for name in "ab"}
        scores = {POOLED: named, "whole": named}
        return Fold([OutOfFoldScores("whole", np.arange(100), y, y >= 0, {}, scores)], [])

    folds, target = [make_fold("a"), make_fold("b")], ClassificationTarget(np.arange(2))
    fit_meta_learner = partial(MetaLearner.fit, priors={"whole": 1.0}, target=target, origin=0.0)
    mixture = fit_meta_learner(folds[:1]).select_component("whole")
    assert np.all(mixture.predict(folds[0].batches[0].scores, target).argmax(axis=1) == y)
    for ordered in folds, folds[::-1]:
        [result], _ = evaluate_fold(ordered, fit_meta_learner, target, [], None)
        assert np.all(result.predictions.argmax(axis=1) != y)


def test_weights_ignore_rows_of_class_absent_from_training_fold():
    rng = np.random.default_rng(0)
    y = np.arange(300) % 3
    sources = Sources.from_arrays(rng.normal(size=(300, 1)), y, 0 * y)
    logits = 4 * np.eye(3)[y, :2] + rng.normal(size=(2, 300, 2)) * np.array([1, 3])[:, None, None]

    def make_batch(rows):
        scores = dict(zip(["precise", "noisy"], log_softmax(logits[:, rows], axis=2), strict=True))
        return make_record("whole", sources, rows, np.arange(2), {}, {"whole": scores})

    all_rows, seen_rows = make_batch(np.arange(300)), make_batch(np.flatnonzero(y < 2))
    assert_array_equal(all_rows.is_learnable, y < 2)
    expected = fit_classification_weights([seen_rows], "whole", 0.0)
    assert fit_classification_weights([all_rows], "whole", 0.0) == pytest.approx(expected)


def name_features(values, names=None):
    return dict(zip(names or map(str, range(len(values))), values, strict=True))


def make_gate_samples(centres, rng, deviation=1.0, names=None):
    return [
        GateSample(shift_type, is_small, name_features(rng.normal(centre, deviation), names))
        for shift_type, centre in zip(PRIORS, centres, strict=True)
        for is_small in [True, False] * 20
    ]


def test_gate_uses_features_in_proportion_to_batch_size():
    rng, names = np.random.default_rng(0), ["a", "b", "shift_distance", "c"]
    centres = dict(zip(PRIORS, 4 * np.eye(4), strict=True))

    def make_sample(shift_type, is_small):
        values = rng.normal(size=4) + (0 if is_small else centres[shift_type])
        return GateSample(shift_type, is_small, name_features(values, names))

    folds = [
        [
            make_sample(shift_type, is_small)
            for shift_type in PRIORS
            for is_small in [True, False] * 20
        ]
        for _ in range(3)
    ]
    fitted = Gate.fit(folds, PRIORS)

    def predict_proba(values, n_rows):
        return fitted.predict_proba(name_features(values, names), n_rows)

    assert predict_proba(centres["filtered"], 500)["filtered"] > 0.95
    assert predict_proba(centres["one_class"] * 3, 500)["whole"] > 0.95
    assert_allclose(list(predict_proba(np.zeros(4), 10).values()), list(PRIORS.values()), atol=0.03)
    assert predict_proba(centres["filtered"], 1)["whole"] == 1


def test_gate_clips_feature_beyond_training_range():
    rng, centres = np.random.default_rng(0), np.repeat(np.eye(4), 3, axis=1)
    fitted = Gate.fit([make_gate_samples(centres, rng) for _ in range(3)], PRIORS)
    assert fitted.predict_proba(name_features(centres[0]) | {"3": 100}, 500)["whole"] > 0.5


def test_gate_penalty_depends_on_agreement_between_folds():
    rng = np.random.default_rng(0)
    folds = [make_gate_samples(np.eye(12)[4 * i : 4 * i + 4], rng, 0.3) for i in range(3)]
    X = np.array([list(sample.features.values()) for fold in folds for sample in fold])
    y, fold_index = np.tile(np.arange(4).repeat(40), 3), np.arange(3).repeat(160)
    assert choose_penalty(X, y, fold_index) == gate.OPTIONS.strong_penalty
    consistent = X[:, :4] + X[:, 4:8] + X[:, 8:]
    assert choose_penalty(consistent, y, fold_index) == gate.OPTIONS.weak_penalty
    # In one fold only, the features often indicate another shift type.
    y_noisy = np.where((fold_index == 0) & (rng.random(len(y)) < 0.6), (y + 1) % 4, y)
    assert choose_penalty(consistent, y_noisy, fold_index) == gate.OPTIONS.default_penalty


@pytest.mark.parametrize("feature", OVERRIDES)
def test_override_excludes_shift_types_beyond_margin(feature):
    rng, centres = np.random.default_rng(0), np.repeat(np.eye(4, 5), 3, axis=1)
    names, rule = [*map(str, range(15 - len(OVERRIDES))), *OVERRIDES], OVERRIDES[feature]
    fitted = Gate.fit([make_gate_samples(centres, rng, 0.3, names) for _ in range(3)], PRIORS)
    near, far = (
        fitted.predict_proba(name_features(centres[2], names) | {feature: value}, 500)
        for value in fitted.thresholds[feature] + np.array(rule.margins)
    )
    assert near["one_class"] > 0.8
    assert far["one_class"] == pytest.approx(0)
    assert far[rule.replacement] > 0.8


@pytest.mark.parametrize(("shrinkage", "excess"), [(0, 0), (1, 0), (0, 2)])
def test_posterior_is_tempered_mean_of_named_scores(shrinkage, excess):
    proba = {"forest": [0.5, 0.5], "offsets": [0.9, 0.1], "shapes": [0.7, 0.3]}
    whole = {name: np.log([values]) for name, values in proba.items()}
    scores = {POOLED: {"forest": whole["forest"]}, "whole": whole}
    regression = gate.GateRegression(np.zeros(1), np.ones(1), np.zeros((1, 1)), np.zeros(1))
    single_type = Gate({"whole": 1.0}, ["shift_distance"], [regression] * 2, {})
    model = MetaLearner({}, single_type, {"whole": shrinkage})
    features, target = {"shift_distance": excess}, ClassificationTarget(np.arange(2))
    mixture = model.compute_mixture(features, 100)
    posterior = model.predict_posterior(mixture, features, scores, ["offsets", "shapes"], target)
    expected_odds = 1 if shrinkage else 4 ** np.exp(-0.15 * excess)
    assert posterior[0, 0] / posterior[0, 1] == pytest.approx(expected_odds, rel=1e-5)
