"""How a stream's state differs from a batch's."""

from dataclasses import replace

import numpy as np
from numpy.testing import assert_allclose

from skda._stacking.meta_learner import MixtureWeights
from skda._stacking.model import AdaptationState
from skda._streaming.inference import shrink_class_prior


def test_class_prior_is_shrunk_under_both_units():
    mean = np.array([0.9, 0.1])
    state = AdaptationState(None, [], MixtureWeights({"skewed": 1.0}, {}), mean, mean[None])
    shrunk = shrink_class_prior(replace(state, converted=state), np.full(2, 0.5), 10)
    assert shrunk.class_factors[0] < 1 < shrunk.class_factors[1]
    assert_allclose(shrunk.converted.class_factors, shrunk.class_factors)
