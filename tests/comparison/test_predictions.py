import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

from skda import Comparison, compare
from skda.baselines import PoolSVM


@pytest.fixture
def data(make_shifted_domains):
    X, y, groups = make_shifted_domains()
    order = np.random.default_rng(0).permutation(len(y))
    X = pd.DataFrame(X[order], index=pd.Index([f"p{i}" for i in order], name="patient"))
    return X, np.array(["no", "yes"])[y[order]], groups[order]


def test_predictions_match_cross_val_predict_and_keep_index(data):
    X, y, groups = data
    result = compare({"logistic": LogisticRegression(), "ridge": RidgeClassifier()}, *data)
    expected = cross_val_predict(
        LogisticRegression(), X, y, groups=groups, cv=LeaveOneGroupOut(), method="predict_proba"
    )
    joined = X.join(result.predictions.query("method == 'logistic'"))
    np.testing.assert_allclose(joined[["proba_no", "proba_yes"]], expected)
    assert joined["y"].tolist() == y.tolist()
    assert joined["target"].tolist() == groups.tolist()

    sex = pd.Series(np.resize(["f", "m", "m"], len(y)), X.index, name="sex")
    validation = result.validate("logistic", by=sex)
    is_female = (sex == "f").to_numpy()
    assert validation.predictions.index.equals(X.index)
    assert validation.by_subgroup.loc[("sex", "f"), "roc_auc"] == pytest.approx(
        roc_auc_score(y[is_female], expected[is_female, 1])
    )
    for method in result.methods:
        by_domain = result.validate(method).by_domain
        np.testing.assert_allclose(by_domain["accuracy"], result.by_target()[method])
    swapped = result.validate(pos_label="no").scores["estimate"]
    assert swapped["sensitivity"] == pytest.approx(validation.scores["estimate"]["specificity"])


def test_class_missing_from_sources_has_zero_probability(data):
    X, y, groups = data
    y = np.where((groups == 0) & (y == "no"), "maybe", y)
    predictions = compare(LogisticRegression(), X, y, groups, targets=[0]).predictions
    assert (predictions["proba_maybe"] == 0).all()
    np.testing.assert_allclose(predictions[["proba_no", "proba_yes"]].sum(axis=1), 1)


def test_regressor_is_validated_per_repeat(data):
    X, _, groups = data
    result = compare(LinearRegression(), X[[1, 2]], X[0], groups, n_repeats=2, max_rows=20)
    expected = -result.runs.query("repeat == 1")["neg_root_mean_squared_error"]
    np.testing.assert_allclose(result.validate(repeat=1).by_domain["rmse"], expected)


def test_model_predicts_once_per_run(data, monkeypatch):
    calls, infer = [], PoolSVM._infer
    monkeypatch.setattr(PoolSVM, "_infer", lambda *args: calls.append(1) or infer(*args))
    result = compare(PoolSVM(), *data, targets=[0], scoring=["accuracy", "neg_log_loss", "roc_auc"])
    assert result.runs["error"].tolist() == [""]
    assert len(calls) == 1


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(240),
        pd.Index([f"{i:03}" for i in range(240)], name="y"),
        pd.date_range("2024-03-30", periods=240, freq="h", tz="Europe/Zurich"),
        pd.MultiIndex.from_product([["a", "NA"], np.arange(120) / 7], names=["ward", None]),
    ],
)
def test_predictions_survive_json_and_cache(data, index, tmp_path):
    X, y, groups = data
    models = [RidgeClassifier(), LogisticRegression()]
    first, cached = (
        compare(models, X.set_axis(index), y == "yes", groups, targets=[1], cache_dir=tmp_path)
        for _ in range(2)
    )
    loaded = Comparison.from_json(first.to_json())
    for result in (cached, loaded):
        pd.testing.assert_frame_equal(result.predictions, first.predictions, check_freq=False)
        assert result.validate(result.methods[1]).scores.equals(
            first.validate(first.methods[1]).scores
        )


def test_validate_rejects_invalid_requests(data):
    result = compare({"a": LogisticRegression(), "b": KNeighborsClassifier(1000)}, *data)
    for arguments, message in [
        ({"method": "c"}, "Choose among"),
        ({"method": "b"}, "no predictions for the targets"),
        ({"repeat": 1}, "repeat"),
        ({"by": "sex"}, "one value per row"),
        ({"by": np.zeros(300)}, "one value per row"),
        ({"pos_label": 1}, "pos_label"),
    ]:
        with pytest.raises(ValueError, match=message):
            result.validate(**arguments)
    with pytest.raises(ValueError, match="Run compare again"):
        Comparison(result.runs, result.metrics).validate()


def test_format_3_opens_with_predictions():
    def encode_array(name, dtype, *values):
        return {"name": name, "dtype": dtype, "values": values}

    columns = [
        encode_array("method", "str", "a", "a"),
        encode_array("target", "str", "x", "x"),
        encode_array("repeat", "int64", 0, 0),
        encode_array("row", "int64", 3, 1),
        encode_array("y", "str", "no", "yes"),
        encode_array("prediction", "str", "no", "no"),
        encode_array("proba_no", "float64", 1.0, 0.75),
        encode_array("proba_yes", "float64", 0.0, 0.25),
    ]
    document = {
        "version": 3,
        "metrics": ["accuracy"],
        "runs": [{"method": "a", "target": "x", "repeat": 0, "accuracy": 0.5}],
        "n_samples": 4,
        "classes": ["no", "yes"],
        "predictions": {"index": [encode_array("id", "str", "007", "NA")], "columns": columns},
    }
    validation = Comparison.from_json(json.dumps(document)).validate()
    assert validation.predictions.index.tolist() == ["NA", "007"]
    assert validation.scores.loc["brier_score", "estimate"] == pytest.approx(0.75**2 / 2)
