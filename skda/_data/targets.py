"""All that depends on the type of label, so that the contract and the stacking are written once.

An expert gives each row a vector of *scores*. Experts combine by a weighted sum of their scores,
and `apply_inverse_link` turns scores into a prediction, as in a generalised linear model.
"""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from pandas.api.types import infer_dtype
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from skda._data import limits
from skda._numerics.softmax import compute_clipped_log, softmax
from skda._utils.typing import FloatArray, IntArray

MAX_STRATA, STRATUM_ROWS = 5, 30
"""A continuous label is split at its quintiles, or into fewer strata of about this size."""
RANGE_MARGIN = 0.25
"""No prediction exceeds the sources' labels by more than this fraction of their range."""
MAX_CLASSES = 30
"""Whole numbers with more values than this look continuous, such as an age."""


class Target(ABC):
    """A type of label, with its encoding."""

    @classmethod
    @abstractmethod
    def read(cls, y: ArrayLike | None, n_rows: int) -> tuple[Self, NDArray[Any]]:
        """Check the labels of `fit`, and return their target type and their encoding."""

    @abstractmethod
    def encode_partial_labels(self, y: ArrayLike, n_rows: int) -> FloatArray:
        """Check the labels of `adapt`, and return their encoding with NaN for an unknown one."""

    @abstractmethod
    def encode_class_prior(self, class_prior: Any) -> FloatArray:
        """Check the `class_prior` of `adapt`, and return the class proportions."""

    @abstractmethod
    def decode(self, y: NDArray[Any]) -> NDArray[Any]:
        """Return encoded labels as the user gave them."""

    def decode_for_estimator(self, y: NDArray[Any]) -> NDArray[Any]:
        """Return encoded labels as a user's estimator receives them."""
        return self.decode(y)

    @property
    @abstractmethod
    def n_strata(self) -> int:
        """The number of groups of like labels, by which rows are sampled and batches drawn."""

    @abstractmethod
    def assign_strata(self, y: NDArray[Any]) -> IntArray:
        """Return each encoded label's group."""

    @abstractmethod
    def restrict(self, y: NDArray[Any]) -> tuple[Self, NDArray[Any], IntArray]:
        """Return the target type of some rows, their labels in it, and its scores' indices."""

    @abstractmethod
    def make_targets(self, y: NDArray[Any]) -> FloatArray:
        """Return the perfect predictions, of shape (n_rows, n_scores)."""

    @abstractmethod
    def apply_link(self, predictions: FloatArray, prior: FloatArray) -> FloatArray:
        """Return the scores of a model's predictions, given the strata's `prior`."""

    @abstractmethod
    def apply_inverse_link(self, scores: FloatArray) -> FloatArray:
        """Return the predictions that scores of shape (..., n_rows, n_scores) stand for."""

    @abstractmethod
    def compute_metrics(self, predictions: FloatArray, y: NDArray[Any]) -> dict[str, NDArray[Any]]:
        """Return each row's part in the figures of `validation_`, by their names."""


@dataclass(frozen=True)
class ClassificationTarget(Target):
    """Labels that name classes. Scores are log-probabilities, up to a constant per row."""

    labels: NDArray[Any]

    @classmethod
    def read(cls, y: ArrayLike | None, n_rows: int) -> tuple[Self, IntArray]:
        labels = check_labels(y, n_rows)
        if is_continuous(labels) and np.any(labels % 1):
            raise ValueError(
                "Unknown label type: continuous. y has fractions, as for a regression. "
                "Use AugmentedDAGRegressor, or convert y to text if its values name classes."
            )
        codes, classes = pd.factorize(labels, sort=True)  # sorting all rows' text takes seconds
        limits.CLASSES.check(len(classes))
        check_classification_targets(codes if isinstance(classes[0], str) else labels)
        if len(classes) < 2:
            raise ValueError(f"y holds one class only, {classes[0]}. Add rows of another class.")
        return cls(classes.astype(labels.dtype)), codes

    def encode_partial_labels(self, y: ArrayLike, n_rows: int) -> FloatArray:
        given = _check_partial_labels(y, n_rows)
        known = ~pd.isna(given)
        codes = np.full(n_rows, np.nan)
        codes[known] = self._encode_labels(given[known], "y")
        return codes

    def encode_class_prior(self, class_prior: Any) -> FloatArray:
        if isinstance(class_prior, Mapping | pd.Series):
            named = dict(class_prior)
            proportions = np.zeros(len(self.labels))
            proportions[self._encode_labels(list(named), "class_prior")] = list(named.values())
        else:
            proportions = np.asarray(class_prior, dtype=float)
        if (
            proportions.shape != self.labels.shape
            or not np.all(proportions >= 0)
            or abs(proportions.sum() - 1) > 0.02
        ):
            raise ValueError(
                f"class_prior must give each of the classes {self.labels.tolist()} a proportion, "
                f"and these must sum to one. It is {class_prior!r}."
            )
        return proportions / proportions.sum()

    def _encode_labels(self, labels: Iterable[Any], name: str) -> list[int]:
        """Look labels up by equality, since one missing value turns a column's 1 into 1.0."""
        codes = {label: code for code, label in enumerate(self.labels.tolist())}
        try:
            return [codes[label] for label in labels]
        except KeyError as error:
            raise ValueError(
                f"{name} has the class {error.args[0]!r}, which no source has: the classes are "
                f"{list(codes)}. Correct it, or add rows of that class to the sources and fit "
                "again. An unknown label is None or NaN."
            ) from None

    def decode(self, y: IntArray) -> NDArray[Any]:
        return self.labels[y]

    @property
    def n_strata(self) -> int:
        return len(self.labels)

    def assign_strata(self, y: IntArray) -> IntArray:
        return y

    def restrict(self, y: IntArray) -> tuple[Self, IntArray, IntArray]:
        present = np.flatnonzero(np.bincount(y))
        return type(self)(self.labels[present]), present.searchsorted(y), present

    def make_targets(self, y: IntArray) -> FloatArray:
        return (y[..., None] == np.arange(len(self.labels))).astype(float)

    def apply_link(self, predictions: FloatArray, prior: FloatArray) -> FloatArray:
        return compute_clipped_log(predictions, prior)

    def apply_inverse_link(self, scores: FloatArray) -> FloatArray:
        return softmax(scores)

    def compute_metrics(self, predictions: FloatArray, y: IntArray) -> dict[str, NDArray[Any]]:
        given = predictions[np.arange(len(y)), y].clip(np.finfo(float).eps)
        return {"accuracy": predictions.argmax(axis=1) == y, "log_loss": -np.log(given)}


@dataclass(frozen=True)
class RegressionTarget(Target):
    """Continuous labels. The one score is the label, standardised."""

    centre: float
    scale: float
    edges: FloatArray
    """The greatest encoded label of each stratum but the last."""
    given_range: tuple[float, float]
    """The least and the greatest label, in its own unit."""
    fences: tuple[float, float] = (-np.inf, np.inf)
    """A label beyond these is a gross error, and is encoded as the nearer end of `given_range`."""

    @classmethod
    def read(cls, y: ArrayLike | None, n_rows: int) -> tuple[Self, FloatArray]:
        values = _convert_to_floats(check_labels(y, n_rows))
        if not np.ptp(values):
            raise ValueError(
                f"y holds one value only, {values[0]:g}, in n_samples={n_rows} rows. Add rows with "
                "other values."
            )
        fences = _compute_fences(values)
        kept = values[(fences[0] <= values) & (values <= fences[1])]
        mean, std, low, high = (float(f(kept)) for f in (np.mean, np.std, np.min, np.max))
        outcome = cls(mean, std, np.empty(0), (low, high), fences)
        return outcome.restrict(outcome.encode_labels(values))[:2]

    def encode_partial_labels(self, y: ArrayLike, n_rows: int) -> FloatArray:
        given = _check_partial_labels(y, n_rows)
        return self.encode_labels(_convert_to_floats(np.where(pd.isna(given), np.nan, given)))

    def encode_class_prior(self, class_prior: Any) -> FloatArray:
        raise ValueError("A regressor has no classes. Omit class_prior, and pass any labels as y.")

    def encode_labels(self, values: FloatArray) -> FloatArray:
        """Return labels as scores, and warn of those beyond the `fences`, which are clipped."""
        is_outlier = (values < self.fences[0]) | (values > self.fences[1])
        if is_outlier.any():
            warnings.warn(
                f"y has {is_outlier.sum()} extreme values, such as {values[is_outlier][0]:g} at "
                f"position {is_outlier.argmax()}. They were clipped to the other labels' range, "
                f"{self.given_range[0]:g} to {self.given_range[1]:g}. Correct or drop them.",
                stacklevel=2,
            )
        return self.encode(np.where(is_outlier, values.clip(*self.given_range), values))

    def encode(self, values: FloatArray) -> FloatArray:
        """Return labels as scores."""
        return (values - self.centre) / self.scale

    def decode(self, y: FloatArray) -> FloatArray:
        return self.centre + self.scale * y

    def decode_for_estimator(self, y: FloatArray) -> FloatArray:
        """Clip rounding errors, since a user's regressor may reject a label below zero."""
        return self.decode(y).clip(*self.given_range)

    @property
    def n_strata(self) -> int:
        return len(self.edges) + 1

    def assign_strata(self, y: FloatArray) -> IntArray:
        return self.edges.searchsorted(y)

    def restrict(self, y: FloatArray) -> tuple[Self, FloatArray, IntArray]:
        """Recompute the strata, so that each has a row. Equal labels share a stratum."""
        n_strata = np.clip(len(y) // STRATUM_ROWS, 2, MAX_STRATA)
        edges = np.quantile(y, np.arange(1, n_strata) / n_strata, method="lower")
        below = y[y < y.max()]
        edges = np.unique(np.minimum(edges, below.max())) if len(below) else below
        return replace(self, edges=edges), y, np.arange(1)

    def make_targets(self, y: FloatArray) -> FloatArray:
        return y[:, None].astype(float)

    def apply_link(self, predictions: FloatArray, prior: FloatArray) -> FloatArray:
        return self.apply_inverse_link(predictions)

    def apply_inverse_link(self, scores: FloatArray) -> FloatArray:
        """Return the scores themselves, within `RANGE_MARGIN` and of the labels' sign."""
        low, high = self.encode(np.array(self.given_range))
        margin = RANGE_MARGIN * (high - low)
        floor = -self.centre / self.scale if self.given_range[0] >= 0 else -np.inf
        return scores.clip(max(low - margin, floor), high + margin)

    def compute_metrics(self, predictions: FloatArray, y: FloatArray) -> dict[str, NDArray[Any]]:
        errors = self.scale * (predictions[:, 0] - y)
        return {"mae": np.abs(errors), "mse": errors**2}


def _compute_fences(values: FloatArray) -> tuple[float, float]:
    """Return the range of the central 98% of the distinct values, widened tenfold on each side.

    That keeps the tail of a log-normal label, and excludes a sentinel value such as 99999.
    """
    distinct = np.unique(values)
    if len(distinct) < 20:
        return -np.inf, np.inf
    count = max(len(distinct) // 100, 2)
    low, high = distinct[count], distinct[-1 - count]
    return float(low - 10 * (high - low)), float(high + 10 * (high - low))


def is_continuous(labels: NDArray[Any]) -> bool:
    """Return whether labels are fractions, or many whole numbers that do not just count classes."""
    if labels.dtype.kind not in "fiu" or not np.isfinite(labels).all():
        return False
    values = np.sort(pd.unique(labels))
    are_codes = values[0] in (0, 1) and np.all(np.diff(values) == 1)
    return bool(np.any(values % 1) or (len(values) > MAX_CLASSES and not are_codes))


def _convert_to_floats(labels: NDArray[Any]) -> FloatArray:
    try:
        if labels.dtype.kind in "cmM":
            raise TypeError(f"its type is {labels.dtype}")
        values = labels.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"A regressor needs real numbers in y, but {error}. Convert y to numbers, or use "
            "AugmentedDAGClassifier if it names classes."
        ) from None
    if n_infinite := np.isinf(values).sum():
        raise ValueError(f"y contains infinity in {n_infinite} rows. Correct or drop them.")
    return values


def check_labels(y: ArrayLike | None, n_rows: int) -> NDArray[Any]:
    """Return one label per row, none of them missing, and in the type of their values."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None.")
    if n_missing := pd.isna(np.asarray(y, dtype=object if isinstance(y, list) else None)).sum():
        raise ValueError(
            f"y is missing (NaN) in {n_missing} rows. Drop them: fit takes labelled rows only, "
            "and unlabelled rows go to predict."
        )
    labels = check_label_count(np.asarray(y), n_rows)
    if labels.dtype != object or (kind := infer_dtype(labels)) == "string":
        return labels
    if kind in {"mixed", "mixed-integer"}:
        types = sorted({type(label).__name__ for label in labels})
        raise ValueError(
            f"Unknown label type: y holds {' and '.join(types)}. Convert it to text or to numbers."
        )
    return labels.astype(float) if kind == "decimal" else np.array(labels.tolist())


def check_label_count(y: NDArray[Any], n_rows: int, hint: str = "") -> NDArray[Any]:
    """Return the labels as a vector, or raise if there is not one for each row."""
    labels = column_or_1d(y, warn=True)
    if len(labels) != n_rows:
        raise ValueError(
            f"y has {len(labels)} labels, but X has {n_rows} rows. Give one per row{hint}."
        )
    return labels


def _check_partial_labels(y: ArrayLike, n_rows: int) -> NDArray[Any]:
    return check_label_count(np.asarray(y, dtype=object), n_rows, ", and None where it is unknown")
