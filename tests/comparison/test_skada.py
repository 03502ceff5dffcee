import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler

from skda import compare

with config_context():  # importing skada enables metadata routing globally
    skada = pytest.importorskip("skada")


def predict_with_skada(model, X, y, groups, mask):
    sample_domain = np.where(groups == 0, -9, groups)
    with config_context(enable_metadata_routing=True):
        model.fit(X, np.where(groups == 0, mask, y), sample_domain=sample_domain)
        return model.predict(X[groups == 0], sample_domain=sample_domain[groups == 0])


@pytest.mark.parametrize("classes", [["no", "yes"], [-1, 1]])
@pytest.mark.parametrize(
    "make_model",
    [
        lambda: skada.make_da_pipeline(skada.CORALAdapter(), LogisticRegression()),
        lambda: skada.make_da_pipeline(StandardScaler(), skada.SubspaceAlignment(n_components=3)),
        skada.GaussianReweight,
    ],
)
def test_classifier_matches_direct_use_of_skada(make_shifted_domains, make_model, classes):
    X, y, groups = make_shifted_domains()
    labels = np.array(classes)
    with config_context(enable_metadata_routing=True):
        model = make_model()
    result = compare(model, pd.DataFrame(X), labels[y], groups, targets=[0])
    assert result.runs["error"].tolist() == [""]
    expected = labels[predict_with_skada(model, X, y, groups, mask=-1)]
    assert result.predictions["prediction"].tolist() == expected.tolist()


def test_regressor_is_named_tuned_and_matches_direct_use(make_shifted_domains):
    X, _, groups = make_shifted_domains()
    X, y = X[:, 1:], X[:, 0] + X[:, 1]
    model = skada.make_da_pipeline(skada.CORALAdapter(), Ridge())
    grids = {"CORALAdapter + Ridge": {"ridge__alpha": [1e6, 1.0]}}
    result = compare(model, X, y, groups, targets=[0], param_grids=grids)
    assert result.runs["params"].tolist() == ["ridge__alpha=1.0"]
    expected = predict_with_skada(model, X, y, groups, mask=np.nan)
    np.testing.assert_allclose(result.predictions["prediction"], expected)
