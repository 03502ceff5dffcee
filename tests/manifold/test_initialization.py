import numpy as np
import pytest
from numpy.testing import assert_allclose

from skda._manifold.initialization import estimate_cluster_proportions
from skda._numerics.ragged import RaggedLayout


@pytest.mark.parametrize("n_classes", [2, 3, 24])
def test_cluster_proportions_ignore_score_bias(n_classes):
    rng = np.random.default_rng(0)
    y = rng.choice(n_classes, 900, p=rng.dirichlet(np.full(n_classes, 10)))
    scores = 5 * np.eye(n_classes)[y] + rng.normal(size=(900, n_classes))
    scores[:, 0] += 9
    proportions = estimate_cluster_proportions(RaggedLayout([900]), scores, np.ones((1, n_classes)))
    assert_allclose(proportions[0], np.bincount(y) / 900, atol=0.02)
