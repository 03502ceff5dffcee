"""Scorers by name, with one class as the positive one."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics

from skda._cli.messages import format_list
from skda._utils.typing import Table

LABEL_METRICS = {
    "recall": metrics.recall_score,
    "precision": metrics.precision_score,
    "f1": metrics.f1_score,
    "jaccard": metrics.jaccard_score,
}
PROBABILITY_METRICS = {
    "average_precision": metrics.average_precision_score,
    "roc_auc": metrics.roc_auc_score,
    "neg_brier_score": lambda y_true, proba: -metrics.brier_score_loss(y_true, proba),
}


def check_positive(positive: str | None, classes: list[Any]) -> None:
    if positive is not None and not classes:
        raise ValueError("--positive names a class, and --regress has none. Remove one of them.")
    if positive is not None and positive not in map(str, classes):
        raise ValueError(
            f"--positive {positive!r} is not a class. Choose among {format_list(classes)}."
        )


def make_scorers(names: list[str], positive: str | None, classes: list[Any]) -> dict[str, Any]:
    """Return each metric's scorer. Binary metrics score `positive` against all other classes."""
    by_name = {str(label): label for label in classes}
    check_positive(positive, classes)
    scorers: dict[str, Any] = {name: name for name in names}
    for name in names:
        if name not in LABEL_METRICS | PROBABILITY_METRICS:
            continue
        if positive is not None:
            scorers[name] = partial(_score_positive_class, name, by_name[positive])
        elif len(classes) == 2 and name in {
            "roc_auc",
            "neg_brier_score",
        }:  # symmetric in the classes
            scorers[name] = partial(_score_positive_class, name, classes[1])
        elif name != "neg_brier_score":  # which scikit-learn also defines for several classes
            raise ValueError(
                f"{name} needs a positive class. Name it with --positive: one of "
                f"{format_list(classes)}."
            )
    return scorers


def _score_positive_class(name: str, positive: Any, model: Any, X: Table, y: NDArray[Any]) -> float:
    y_true = y == positive
    if not y_true.any() and name != "neg_brier_score":
        return np.nan
    if name in LABEL_METRICS:
        return LABEL_METRICS[name](y_true, model.predict(X) == positive, zero_division=0)
    return PROBABILITY_METRICS[name](y_true, model.predict_proba(X) @ (model.classes_ == positive))
