from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from skda import AugmentedDAGClassifier, adapt
from skda._evaluation import explain_predictions
from skda._evaluation.explanation import shapley


class FunctionRegressor(RegressorMixin, BaseEstimator):
    def __init__(self, function):
        self.function = function

    def predict(self, X):
        return self.function(X)


def enumerate_shapley_values(predict, row, background):
    """Average each column's marginal contribution over all orders of the columns."""
    values, orders = pd.Series(0.0, row.index), list(permutations(row.index))
    for order in orders:
        means = [
            predict(background.assign(**row[list(order[:k])])).mean() for k in range(len(row) + 1)
        ]
        values[list(order)] += np.diff(means)
    return values / len(orders)


def test_values_match_enumeration_on_adapted_copy(clf, make_site):
    X = make_site(10)[0]
    adapted, background = clf.adapt(X), X[1:21]
    explanation = explain_predictions(adapted, X[:1], background=background, n_permutations=400)
    expected = enumerate_shapley_values(
        lambda T: adapted.predict_proba(T)[:, 1], X.iloc[0], background
    )
    np.testing.assert_allclose(explanation.to_frame().iloc[0], expected, atol=0.003)
    np.testing.assert_allclose(
        explanation.base_values[0], adapted.predict_proba(background).mean(0)
    )


@pytest.mark.parametrize("chunk_cells", [20, 2**21])
def test_values_are_exact_for_pairwise_interactions(monkeypatch, chunk_cells):
    monkeypatch.setattr(shapley, "MAX_CHUNK_CELLS", chunk_cells)
    X = pd.DataFrame(np.random.default_rng(0).integers(3, size=(12, 4)), columns=list("abcd"))
    model = FunctionRegressor(lambda T: (T.a * T.b + np.exp(T.b - T.c)).to_numpy())
    values = explain_predictions(model, X, n_permutations=12).values
    expected = enumerate_shapley_values(model.predict, X.iloc[5], X)
    np.testing.assert_allclose(values[5], expected, atol=1e-12)
    assert not values[:, 3].any()


def test_values_are_additive_through_pipeline_without_domain_column(sources, make_site):
    model = make_pipeline(AugmentedDAGClassifier(domain_column="site", random_state=0))
    model.fit(sources.X.assign(site=sources.groups), sources.y)
    X = make_site(10)[0].assign(site="new").set_axis(np.arange(150)[::-1])
    X.iloc[0, 0] = np.nan
    adapted = adapt(model, X)
    explanation = explain_predictions(adapted, X[:10], background=X)
    assert explanation.feature_names == ["a", "b", "c", "ward"]
    assert explanation.to_frame().index.equals(X.index[:10])
    total = explanation.base_values + explanation.values.sum(axis=1)
    np.testing.assert_allclose(total, adapted.predict_proba(X[:10]), atol=1e-12)


def test_categorical_column_gets_one_value():
    X = pd.DataFrame({"kind": pd.Categorical(list("pqr") * 10), "x": np.arange(30.0)})
    effect = X["kind"].cat.codes ** 2
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    model = make_pipeline(encoder, LinearRegression()).fit(X, effect + X["x"])
    values = explain_predictions(model, X).to_frame()
    np.testing.assert_allclose(values["kind"], effect - effect.mean(), atol=1e-8)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_linear_model_on_arrays(convert):
    X = np.random.default_rng(0).poisson(0.5, (30, 5)).astype(float)
    model = LinearRegression().fit(X, X @ np.arange(5))
    explanation = explain_predictions(model, convert(X))
    np.testing.assert_allclose(explanation.values, (X - X.mean(axis=0)) * np.arange(5), atol=1e-10)


def test_unadapted_model_raises(clf, make_site):
    with pytest.raises(ValueError, match="Pass an adapted copy"):
        explain_predictions(clf, make_site(10)[0])


def test_plots_show_values_of_predicted_class():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=["$a", "b$", "c"])
    model = LogisticRegression().fit(X, np.digitize(X["b$"], [-0.5, 0.5]))
    explanation = explain_predictions(model, X)
    ax = explanation.plot_row(3, max_features=1, ax=Figure().subplots())
    first, others = ax.patches
    assert first.get_x() + first.get_width() == pytest.approx(model.predict_proba(X)[3].max())
    assert others.get_x() == pytest.approx(explanation.base_values[3, model.predict(X)[3]])
    ax = explanation.plot_importance(ax=Figure().subplots())
    assert ax.get_yticklabels()[0].get_text() == "b$"
    with pytest.raises(ValueError, match="class_label"):
        explanation.to_frame("absent")
