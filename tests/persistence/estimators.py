"""One fitted estimator of each type, shared by the round-trip tests and the stored files."""

from functools import cache

import pandas as pd
import pytest
from sklearn.base import is_classifier

import skda
from skda import baselines
from skda._persistence.classes import ClassResolver
from skda._persistence.serialization import serialize_objects
from tests.persistence.helpers import make_table

X, y, target, groups = make_table(120)
X_new, y_new, target_new, _ = make_table(60, seed=1)
NETWORK = {"network_params": {"steps": 3, "width": 4, "batch_size": 8}}
ESTIMATORS = {
    "dag": skda.AugmentedDAGClassifier(),
    "cgan": skda.AugmentedDAGClassifier(mechanism="cgan", adaptation="full", **NETWORK),
    "manifold": skda.ManifoldReconstructionClassifier(),
    "manifold_qp": skda.ManifoldReconstructionClassifier(solver="qp", adaptation="full"),
    "single_source": skda.AugmentedDAGClassifier(require_groups=False),
    "regressor": skda.AugmentedDAGRegressor(),
    "harmonizer": skda.Harmonizer(correction="classes"),
}
STREAMING_NAMES = ["dag", "manifold", "single_source", "regressor", "harmonizer"]
for name in baselines.__all__:
    estimator = getattr(baselines, name)()
    ESTIMATORS[name] = estimator.set_params(**NETWORK if hasattr(estimator, "device") else {})


@cache
def fit_estimator(name):
    estimator = ESTIMATORS[name].set_params(random_state=0)
    if getattr(estimator, "network_params", None):
        pytest.importorskip("torch")
    labels = target if name == "regressor" else y
    return estimator.fit(X, labels, None if name == "single_source" else groups)


def compute_output(model, rows=X_new):
    if isinstance(model, skda.Harmonizer):
        return model.transform(rows).select_dtypes("number").to_numpy()
    return model.predict_proba(rows) if is_classifier(model) else model.predict(rows)


def get_partial_labels(name):
    """Return the labels of the first 20 rows of `X_new`, and missing values for the others."""
    labels = pd.Series(target_new if name == "regressor" else y_new)
    return labels.where(labels.index < 20)


@cache
def adapt_estimator(name):
    """Return an adapted copy with as much state as the estimator can have."""
    model = fit_estimator(name)
    if name not in STREAMING_NAMES:
        return model.adapt(X_new)
    labels = None if name == "harmonizer" else get_partial_labels(name)
    return model.partial_adapt(X_new, y=labels)


def list_instances(model):
    """Return the class and the attribute names of each object that `model` would store."""
    entries = [entry[1:] for entry in serialize_objects(model).table if entry[0] == "instance"]
    resolve_class = cache(ClassResolver().resolve_class)
    return [(resolve_class(module, name), set(names)) for module, name, names in entries]


@cache
def find_required_attributes():
    """Return, by class, the attributes that all its current instances have and it does not."""
    required = {}
    for name in ESTIMATORS:
        for cls, names in list_instances([fit_estimator(name), adapt_estimator(name)]):
            required[cls] = required.get(cls, names) & names - set(dir(cls))
    return required


def list_missing_attributes(model):
    """Return what a loaded model lacks. Each needs a class-level default, or a migration."""
    required = find_required_attributes()
    return sorted(
        {
            f"{cls.__name__}.{name}"
            for cls, names in list_instances(model)
            for name in required.get(cls, names) - names
        }
    )
