"""Splitting and scoring by domain."""

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn import config_context
from sklearn.base import is_classifier, is_regressor
from sklearn.dummy import DummyClassifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import _safe_indexing, check_scalar, indexable
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

from skda._data.frames import convert_to_pandas
from skda._data.validation import (
    DomainColumn,
    check_domains,
    check_weights,
    has_column,
    list_domain_columns,
    require_column,
    split_domains,
)
from skda._numerics.sampling import group_rows
from skda._utils.typing import FloatArray, IntArray, Table
from skda.base._wrappers import find_domain_column

__all__ = ["ForwardDomainSplit", "LeaveOneDomainOut", "domain_scorer"]

DEFAULT_SCORING = {False: "accuracy", True: "neg_root_mean_squared_error"}
"""The key is whether the model regresses. R² would be unstable where a domain's outcomes hardly
vary."""


class LeaveOneDomainOut(BaseCrossValidator):
    """Hold out each domain in turn, in the sorted order of their names.

    Parameters
    ----------
    domain_column : str or list of str, default=None
        The column or columns that name the domains. By default they come from `groups`.

    Examples
    --------
    >>> import pandas as pd
    >>> from skda.model_selection import LeaveOneDomainOut
    >>> df = pd.DataFrame({"age": [61, 45, 52], "site": ["Bern", "Basel", "Bern"]})
    >>> [test.tolist() for _, test in LeaveOneDomainOut("site").split(df)]
    [[1], [0, 2]]
    """

    __metadata_request__split = {"groups": True}

    def __init__(self, domain_column: DomainColumn = None) -> None:
        self.domain_column = domain_column

    def split(
        self, X: Table, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Iterator[tuple[IntArray, IntArray]]:
        """Yield the row indices of the other domains, and those of the held-out one."""
        codes = self._encode_domains(X, groups)
        for code, test in enumerate(group_rows(codes)):
            yield np.flatnonzero(codes != code), test

    def get_n_splits(
        self, X: Table = None, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> int:
        """Return the number of domains."""
        return int(self._encode_domains(X, groups).max()) + 1

    def _encode_domains(self, X: Table, groups: ArrayLike | None) -> IntArray:
        codes, names = pd.factorize(_require_domains(self, X, groups), sort=True)
        if len(names) < 2:
            raise ValueError("There is one domain only. Holding one out takes two or more.")
        return codes


class ForwardDomainSplit(BaseCrossValidator):
    """Hold out each domain in time order, and train on earlier domains only.

    Parameters
    ----------
    domain_column : str or list of str, default=None
        The column or columns that name the domains. By default they come from `groups`.
    order : sequence, default=None
        The domains from the earliest to the latest. It is required unless they are numbers, dates,
        ordered categories, or numbered names such as "week 9" and "2024-Q1".
    min_sources : int, default=1
        The number of earliest domains that are never held out.
    max_sources : int, default=None
        The number of most recent domains to train on. By default, all earlier ones.

    Examples
    --------
    >>> import pandas as pd
    >>> from skda.model_selection import ForwardDomainSplit
    >>> df = pd.DataFrame({"x": [0.3, 0.1, 0.2], "batch": ["week 10", "week 8", "week 9"]})
    >>> [(train.tolist(), test.tolist()) for train, test in ForwardDomainSplit("batch").split(df)]
    [([1], [2]), ([1, 2], [0])]
    """

    __metadata_request__split = {"groups": True}

    def __init__(
        self,
        domain_column: DomainColumn = None,
        *,
        order: Sequence[Any] | None = None,
        min_sources: int = 1,
        max_sources: int | None = None,
    ) -> None:
        self.domain_column = domain_column
        self.order = order
        self.min_sources = min_sources
        self.max_sources = max_sources

    def split(
        self, X: Table, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Iterator[tuple[IntArray, IntArray]]:
        """Yield the row indices of the earlier domains, and those of the held-out one."""
        ranks = self._rank_domains(X, groups)
        for rank, test in list(enumerate(group_rows(ranks)))[self.min_sources :]:
            first = rank - (self.max_sources or rank)
            yield np.flatnonzero((first <= ranks) & (ranks < rank)), test

    def get_n_splits(
        self, X: Table = None, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> int:
        """Return the number of domains that are held out."""
        return int(self._rank_domains(X, groups).max()) + 1 - self.min_sources

    def _rank_domains(self, X: Table, groups: ArrayLike | None) -> IntArray:
        """Return the position in time of each row's domain."""
        check_scalar(self.min_sources, "min_sources", Integral, min_val=1)
        if self.max_sources is not None:
            check_scalar(self.max_sources, "max_sources", Integral, min_val=1)
        codes, names = pd.factorize(_require_domains(self, X, groups))
        if len(names) <= self.min_sources:
            raise ValueError(
                f"A forward split needs more than min_sources={self.min_sources} domains; "
                f"got {len(names)}."
            )
        order = self.order
        if order is None:
            table = convert_to_pandas(X) if isinstance(self.domain_column, str) else None
            column = groups if table is None else table[self.domain_column]
            dtype: Any = getattr(column, "dtype", None)
            is_ordered = getattr(dtype, "ordered", False)
            order = dtype.categories if is_ordered else _sort_by_time(pd.Series(names).tolist())
        positions = {name: position for position, name in enumerate(order)}
        if unlisted := [name for name in pd.Series(names) if name not in positions]:
            raise ValueError(f"The time order lacks the domains {unlisted[:5]}. List every domain.")
        return np.argsort(np.argsort([positions[name] for name in pd.Series(names)]))[codes]


def _sort_by_time(names: list[Any]) -> list[Any]:
    """Sort domains' names, and raise if they do not determine an order.

    Text must differ only in its digits: in one number, or in several after a leading year.
    """
    if not any(isinstance(name, str | tuple) for name in names):
        return sorted(names)
    with suppress(TypeError, ValueError):
        return sorted(names, key=float)
    numbers = {name: [*map(int, re.findall(r"\d+", str(name)))] for name in names}
    if len({re.sub(r"\d+", "0", str(name)) for name in names}) == 1:
        varying = [i for i, v in enumerate(zip(*numbers.values(), strict=True)) if len(set(v)) > 1]
        if len(varying) == 1 or all(row[0] >= 1000 for row in numbers.values()):
            return sorted(names, key=numbers.__getitem__)
    raise ValueError(
        f"The time order of the domains {names[:5]} is ambiguous. List them from the earliest to "
        "the latest, in order=, forward= or --forward."
    )


def domain_scorer(
    scoring: str | Callable[..., float] | None = None, domain_column: DomainColumn = None
) -> Callable[..., float]:
    """Make a scorer that predicts and scores each domain apart, then averages.

    A domain may lack classes. One on which the metric is undefined is left out of the average,
    as is a domain of negatives under "roc_auc" or "recall". If all are, the score is NaN.

    Parameters
    ----------
    scoring : str or callable, default=None
        A scikit-learn scorer or its name. By default "accuracy", or for a regressor
        "neg_root_mean_squared_error".
    domain_column : str or list of str, default=None
        The column or columns that name the domains. By default they come from the estimator's
        own `domain_column`, or from `groups`, which needs metadata routing in cross-validation.
        With neither, the rows are one domain, as in `predict`.

    Returns
    -------
    scorer : callable
        ``scorer(estimator, X, y, groups=None, sample_weight=None)``, in which every domain counts
        equally, and weights count within their domain. `X` is whatever the estimator takes. Under
        metadata routing it gets the weights, unless ``set_score_request(sample_weight=False)``.
    """
    return _DomainScorer(get_scorer(scoring or DEFAULT_SCORING[False]), domain_column, not scoring)


@dataclass(frozen=True)
class _DomainScorer:
    """The mean of a scorer over domains. If it `is_default`, regressors get their own default."""

    scorer: Any
    domain_column: DomainColumn
    is_default: bool = False

    def __call__(
        self,
        estimator: Any,
        X: Table,
        y_true: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        if self.is_default and is_regressor(estimator):
            scorer = replace(self, scorer=get_scorer(DEFAULT_SCORING[True]), is_default=False)
            return scorer(estimator, X, y_true, groups, sample_weight)
        require_column(X, self.domain_column)
        X, y = indexable(X, np.asarray(y_true))
        domains = _read_domains(X, groups, self.domain_column or find_domain_column(estimator))
        codes = np.zeros(len(y), dtype=int) if domains is None else pd.factorize(domains)[0]
        weight = check_weights(1 if sample_weight is None else sample_weight, len(y))
        scores = []
        for rows in group_rows(codes):
            if weight[rows].any() and not self._is_undefined(estimator, y[rows]):
                keywords = {} if sample_weight is None else {"sample_weight": weight[rows]}
                scores.append(self._score(estimator, _safe_indexing(X, rows), y[rows], **keywords))
        return float(pd.Series(scores, dtype=float).mean())

    def _lacks_classes(self, estimator: Any, y: NDArray[Any]) -> bool:
        """Return whether a scorer from `make_scorer` gets only some of a classifier's classes."""
        return (
            hasattr(self.scorer, "set_score_request")
            and is_classifier(estimator)
            and y.ndim == 1
            and not set(estimator.classes_) <= set(y)
        )

    def _score(self, estimator: Any, X: Table, y: NDArray[Any], **keywords: Any) -> float:
        try:
            return self.scorer(estimator, X, y, **keywords)
        except ValueError:
            if not self._lacks_classes(estimator, y):
                raise
        # A metric of probabilities must be told their classes. One of labels must not: it would
        # average over the absent ones. A scorer passes keywords on only under metadata routing.
        with config_context(enable_metadata_routing=True):
            return self.scorer(estimator, X, y, labels=estimator.classes_, **keywords)

    def _is_undefined(self, estimator: Any, y: NDArray[Any]) -> bool:
        """Return whether a domain has one class, and every constant prediction has equal score."""
        if not self._lacks_classes(estimator, y) or len(set(y)) > 1:
            return False
        classes, rows = estimator.classes_, np.zeros((len(y), 1))
        dummies = (_ConstantClassifier(strategy="constant", constant=[c]) for c in classes)
        with warnings.catch_warnings(action="ignore"):
            scores = [self._score(dummy.fit(classes, classes), rows, y) for dummy in dummies]
        return not np.ptp(scores) > 0

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Set whether metadata routing should pass `sample_weight`, as for any scorer."""
        self.scorer.set_score_request(sample_weight=sample_weight)
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        """Request `groups`, and `sample_weight` as the wrapped scorer does."""
        wrapped = get_routing_for_object(self.scorer).score.requests
        request = MetadataRequest(owner="domain_scorer")
        request.score.add_request(param="groups", alias=True)
        request.score.add_request(param="sample_weight", alias=wrapped.get("sample_weight"))
        return request


class _ConstantClassifier(DummyClassifier):
    """A dummy classifier with every response method that a scorer may call."""

    def decision_function(self, X: FloatArray) -> FloatArray:
        scores = 2 * self.predict_proba(X) - 1
        return scores[:, 1] if self.n_classes_ == 2 else scores


def _require_domains(splitter: Any, X: Table, groups: ArrayLike | None) -> NDArray[Any]:
    require_column(X, splitter.domain_column)
    if (domains := _read_domains(X, groups, splitter.domain_column)) is None:
        name = type(splitter).__name__
        raise ValueError(f"{name} got no domains. Name their column, or pass groups.")
    return domains


def _read_domains(X: Table, groups: ArrayLike | None, column: DomainColumn) -> NDArray[Any] | None:
    """Return each row's domain. Unless `X` has the column, it may be any sequence of rows."""
    if any(has_column(X, name) for name in list_domain_columns(column)):
        return split_domains(X, groups, column)[1]
    if groups is None:
        return None
    rows: Any = groups if X is None else X
    return check_domains(groups, rows.shape[0] if hasattr(rows, "shape") else len(rows))
