"""The estimate of a batch's class prior from the held-out sources."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skda._evaluation.assessment.class_prior import ClassPriorEstimator, PredictedPrior
from skda._stacking.validation import LabeledPredictions


def fit_estimator(source_priors, bias=0.0):
    """Return the estimator for binary sources whose predictions are `bias` too high."""
    priors = np.c_[1 - np.array(source_priors), source_priors]
    held_out = [
        LabeledPredictions(np.tile(prior + bias * np.array([-1, 1]), (9, 1)), np.zeros(9, int))
        for prior in priors
    ]
    return ClassPriorEstimator.fit(held_out, priors)


def estimate_risk(estimator, risk, error):
    return estimator.estimate_prior(PredictedPrior(np.array([1 - risk, risk]), error**2))[1]


def test_uncertain_prior_is_shrunk_to_equal_sources():
    assert estimate_risk(fit_estimator([0.3] * 5), 0.33, 0.1) == pytest.approx(0.3, abs=0.005)


def test_clear_label_shift_is_kept():
    assert estimate_risk(fit_estimator([0.3] * 5), 0.9, 0.05) == pytest.approx(0.9, abs=0.01)


def test_one_unusual_source_does_not_move_the_center():
    assert_allclose(fit_estimator([0.3, 0.3, 0.3, 0.9]).center, [0.7, 0.3])


def test_shared_bias_is_removed_but_adds_no_class():
    priors = np.linspace(0.2, 0.7, 90)
    assert estimate_risk(fit_estimator(priors, 0.1), 0.5, 0) == pytest.approx(0.41)
    assert estimate_risk(fit_estimator(priors, -0.1), 0, 0) == 0
