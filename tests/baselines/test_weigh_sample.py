import numpy as np
from numpy.testing import assert_allclose

from skda.baselines import PoolSVM, WeighSample


def test_the_pooled_sources_as_target_give_the_pooled_svm(make_shifted_domains):
    X, y, groups = make_shifted_domains(shift=1.0)
    adapted = WeighSample(random_state=0).fit(X, y, groups).adapt(X)
    pooled = PoolSVM(random_state=0).fit(X, y)
    Z, svms = pooled._pack(X), (adapted._inferred_[1], pooled._svm_)
    assert_allclose(
        *(svm.decision_function.compute_scores(svm.feature_map.transform(Z)) for svm in svms),
        atol=1e-3,
    )


def test_the_source_that_matches_the_target_gets_most_weight():
    rng = np.random.default_rng(0)
    groups = np.repeat([0, 1, 1], [400, 100, 100])
    X = rng.normal(size=(600, 2)) + np.outer(groups, [0, 1.5])
    y = (X[:, 0] > 0) ^ (groups == 1)
    adapted = WeighSample(random_state=0).fit(X[:500], y[:500], groups[:500]).adapt(X[500:])
    assert adapted.weights_[1].sum() > 0.8
    assert_allclose(adapted.class_prior_[1], y[500:].mean(), atol=0.1)
    assert adapted.score(X[500:], y[500:]) > 0.85
    assert PoolSVM(random_state=0).fit(X[:500], y[:500]).score(X[500:], y[500:]) < 0.7
