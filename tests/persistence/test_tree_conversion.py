"""Converted trees predict like the scikit-learn models that they came from."""

import numpy as np
import pytest
from sklearn import ensemble
from sklearn.base import is_classifier

from skda._persistence.tree_conversion import convert_tree_model


@pytest.mark.parametrize(
    ("model", "class_count"),
    [
        (ensemble.RandomForestClassifier(5), 2),
        (ensemble.ExtraTreesClassifier(5), 4),
        (ensemble.RandomForestRegressor(5), 4),
        (ensemble.ExtraTreesRegressor(2, min_samples_leaf=1000), 4),  # Each tree is one leaf.
        (ensemble.HistGradientBoostingClassifier(max_iter=5), 2),
        (ensemble.HistGradientBoostingClassifier(max_iter=5), 4),
        (ensemble.HistGradientBoostingRegressor(max_iter=5), 4),
    ],
)
def test_converted_model_predicts_equally(model, class_count):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(800, 3)), rng.integers(-1, 2, 800)]
    y = (X[:, :2].sum(axis=1) + X[:, 3] + rng.normal(size=800)).round().astype(int) % class_count
    X[(y == 0) & (rng.random(800) < 0.5), 2] = np.nan
    model.set_params(random_state=0).fit(X[:500], y[:500])
    X[-20:, 0] = np.nan  # A column without missing values in fit.
    expected = model.predict_proba(X) if is_classifier(model) else model.predict(X)[:, None]
    np.testing.assert_allclose(convert_tree_model(model).predict(X), expected, atol=1e-12)


def test_cyclic_tree_raises():
    model = ensemble.HistGradientBoostingRegressor(max_iter=1, min_samples_leaf=1)
    model.fit(np.arange(8.0)[:, None], np.arange(8.0))
    model._predictors[0][0].nodes["left"][1] = 0
    with pytest.raises(ValueError, match="invalid nodes"):
        convert_tree_model(model)
