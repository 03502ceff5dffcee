import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import cross_val_score

from skda import AugmentedDAGRegressor, compare
from skda.model_selection import LeaveOneDomainOut, domain_scorer


def test_regressors_are_scored_by_rmse(make_shifted_domains):
    X, _, groups = make_shifted_domains(n_domains=3)
    X, y = X[:, 1:], 1e-6 * X[:, 0]
    result = compare([LinearRegression(), AugmentedDAGRegressor()], X, y, groups)
    expected = cross_val_score(
        LinearRegression(),
        X,
        y,
        cv=LeaveOneDomainOut().split(X, y, groups),
        scoring=domain_scorer(),
    )
    assert result.metrics == ["neg_root_mean_squared_error"]
    assert not result.summary()["n_failed"].any()
    np.testing.assert_allclose(result.by_target()["LinearRegression"], expected)
    assert f"{expected[0]:#.3g}" in repr(result)
    with pytest.raises(ValueError, match="one task at a time"):
        compare([LinearRegression(), LogisticRegression()], X, y, groups)
    with pytest.raises(ValueError, match="AugmentedDAGRegressor"):
        compare([LogisticRegression()], X, y, groups)
