"""The contract that every skda estimator keeps."""

import copy
from abc import ABCMeta, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, gen_batches
from sklearn.utils.metadata_routing import AutoRequestMixin
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted, validate_data

from skda._data import limits
from skda._data.batch import Batch, take_rows
from skda._data.encoding import Encoder, TableEncoder
from skda._data.frames import get_column_names
from skda._data.reading import SourceTable
from skda._data.sources import Sources
from skda._data.targets import Target
from skda._data.validation import (
    DOMAIN_COLUMN,
    NO_DOMAINS,
    DomainColumn,
    check_weights,
    list_domain_columns,
    reject_labels_as_groups,
    split_domains,
)
from skda._numerics.sampling import group_rows
from skda._utils.seeds import draw_seed
from skda._utils.typing import FloatArray, IntArray, Seed, Table
from skda.base._version import VersionedPickleMixin

CHUNK_CELLS = 2**21
"""Rows are scored in chunks of about this many values: their columns, and 50 for each class."""


class BaseDomainEstimator(VersionedPickleMixin, AutoRequestMixin, BaseEstimator, metaclass=ABCMeta):
    """An estimator that is fitted on source domains and adapts to each batch that it is given.

    This class validates, encodes, splits batches by domain and creates adapted copies.
    A subclass supplies `_fit` and `_predict_rows`, and `_infer` and `_describe` if it adapts.
    All four work on encoded arrays, and only `_fit` may change the estimator.
    """

    __metadata_request__fit = {"groups": True}

    _parameter_constraints: dict[str, Any] = {
        "domain_column": DOMAIN_COLUMN,
        "require_groups": ["boolean"],
        "random_state": ["random_state"],
    }
    _outcome_type: ClassVar[type[Target]]
    _takes_labels = False
    """Whether `_infer` uses a batch's labels and class prior. If not, `adapt` refuses them."""
    _keeps_missing = False
    """Whether the hooks get NaN for a missing number, or the sources' mean, which is 0."""
    _keeps_table = False
    """Whether `Sources` and each `Batch` carry the user's table beside the encoded rows."""
    _adapts_to_complete_batches = False
    """Whether `adapt` may assume that its rows are a uniform sample of those to be predicted."""
    _table_columns_: Sequence[Any] = ()
    """The columns of the table that `fit` received, if a domain column was among them."""

    domain_column: DomainColumn
    require_groups: bool
    random_state: Seed

    @abstractmethod
    def _fit(self, sources: Sources, rng: np.random.Generator) -> None:
        """Set the fitted attributes, drawing all randomness from `rng`."""

    def _infer(self, batch: Batch) -> Any:
        """Return what a batch says about its domain."""
        return None

    @abstractmethod
    def _predict_rows(self, X: FloatArray, inferred: Any) -> FloatArray:
        """Return each row's prediction, given the result of `_infer` and that row only."""

    def _describe(self, inferred: Any) -> dict[str, Any]:
        """Return the public attributes of an adapted copy."""
        return {}

    def _get_used_columns(self) -> IntArray | slice:
        """Return the encoded columns that may affect a prediction. A slice is all of them."""
        return slice(None)

    def _get_max_batch_rows(self) -> int:
        """Return the size of the sample that `_infer` gets from a larger batch."""
        return 5000

    def _make_encoder(self) -> Encoder:
        """Return the encoder of the features, not yet fitted."""
        return TableEncoder()

    def fit(
        self,
        X: Table,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Fit on the labelled source domains. If this fails, the estimator stays as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            Raw features: any scale, with missing values, dates, text and categories.
        y : array-like of shape (n_samples,)
            The labels.
        groups : array-like of shape (n_samples,), default=None
            The domain of each row, or several columns that name it together. Not needed with
            `domain_column`. If it is a column of `X`, as in ``groups=X["site"]``, that is the
            domain column, and no feature.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts. A row of weight zero is left out.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._validate_params()
        fresh = copy.copy(self)
        for name in vars(self):
            if name.endswith("_") and not name.startswith("__"):
                delattr(fresh, name)
        sources = fresh._read_sources(X, y, groups, sample_weight)
        fresh._fit(sources, np.random.default_rng(draw_seed(self.random_state)))
        self.__dict__ = fresh.__dict__
        return self

    def adapt(
        self,
        X: Table,
        groups: ArrayLike | None = None,
        *,
        y: ArrayLike | None = None,
        class_prior: Any = None,
    ) -> Self:
        """Return a copy that is fixed to the domain of `X`, and predicts it row by row.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            Rows of one domain.
        groups : array-like of shape (n_samples,) or one name, default=None
            The domain's name, which matters if it is one of the sources.
        y : array-like of shape (n_samples,), default=None
            The labels that are known, with None or NaN for the other rows. They need not be a
            random sample. The baselines take none.
        class_prior : array-like of shape (n_classes,) or dict, default=None
            The domain's class proportions, if they are known: in the order of `classes_`, or by
            class. The baselines take none.

        Returns
        -------
        adapted : object
            A fitted copy. It shares the source model with this estimator, which is unchanged.
        """
        adapted = copy.copy(self)
        adapted._store_adaptation(self._read_domain(X, groups, y, class_prior))
        return adapted

    def _read_domain(
        self, X: Table, groups: ArrayLike | None, y: ArrayLike | None, class_prior: Any
    ) -> Batch:
        """Return every row of one domain, with what else is known of it."""
        reject_labels_as_groups(groups)
        batch, domains = self._read_batches(X, groups)
        if len(domains) > 1:
            raise ValueError(
                f"X must contain rows of one domain; got {len(domains)}. Call adapt or assess "
                "once per domain, or use predict(X, groups=groups)."
            )
        batch = replace(batch, source=domains[0][1], is_complete=self._adapts_to_complete_batches)
        if y is None and class_prior is None:
            return batch
        if not self._takes_labels:
            raise ValueError(
                f"This {type(self).__name__} adapts without labels, and takes neither y nor "
                "class_prior. Add the labelled rows to the sources, and fit again."
            )
        return replace(
            batch,
            y=None if y is None else self._outcome_.encode_partial_labels(y, len(batch.packed)),
            class_prior=None
            if class_prior is None
            else self._outcome_.encode_class_prior(class_prior),
        )

    def _store_adaptation(self, batch: Batch) -> None:
        """Fix this copy to the domain of one batch."""
        self._inferred_ = self._infer(self._sample_batch(batch))
        for name, value in self._describe(self._inferred_).items():
            setattr(self, name, value)

    def _predict_domains(self, X: Table, groups: ArrayLike | None) -> FloatArray:
        """Adapt to each domain in `X`, and return `_predict_rows` for all of its rows."""
        batch, domains = self._read_batches(X, groups)
        if hasattr(self, "_inferred_"):
            self._warn_discarded(batch)
            return self._predict_chunks(batch, self._inferred_)
        batches, result = (replace(batch.take(r), source=source) for r, source in domains), None
        for (rows, _), predictions in zip(domains, self._predict_batches(batches), strict=True):
            if result is None:
                result = np.empty((len(batch.packed), *predictions.shape[1:]), predictions.dtype)
            result[rows] = predictions
        assert result is not None
        return result

    def _warn_discarded(self, batch: Batch) -> None:
        """Warn if an adapted copy ignores some of the batch's values."""

    def _predict_batches(self, batches: Iterable[Batch]) -> Iterator[FloatArray]:
        """Adapt to each batch, and yield the predictions for all of its rows."""
        for batch in batches:
            yield self._predict_chunks(batch, self._infer(self._sample_batch(batch)))

    def _read_sources(
        self, X: Table, y: ArrayLike, groups: ArrayLike | None, sample_weight: ArrayLike | None
    ) -> Sources:
        given = SourceTable.read(X, groups, self.domain_column)
        if given.names is None and self.require_groups:
            raise ValueError(NO_DOMAINS.format(name=type(self).__name__))
        self._domain_column_ = given.column
        self._table_columns_ = list(get_column_names(X)) if given.column else []
        validate_data(self, given.table, skip_check_array=True)
        self._encoder_ = self._make_encoder()
        weight = check_weights(1 if sample_weight is None else sample_weight, len(given.domain))
        sources = given.encode(y, self._outcome_type, self._encoder_, weight)
        self._outcome_ = sources.outcome
        # No batch can carry a missing name, so none is taken for a source that has no name.
        self.domains_ = np.array([None]) if given.names is None else given.names
        self.domains_ = self.domains_[pd.unique(given.domain[weight > 0])]
        positions = np.flatnonzero(weight > 0)
        table = take_rows(given.table, positions) if self._keeps_table else None
        packed = self._fill_missing(sources.packed)
        return replace(
            sources, packed=packed, encoder=self._encoder_, table=table, positions=positions
        )

    def _read_batches(
        self, X: Table, groups: ArrayLike | None
    ) -> tuple[Batch, list[tuple[Any, int | None]]]:
        """Return all the rows and, per domain, its row indices and the source of the same name."""
        check_is_fitted(self)
        is_array = isinstance(X, np.ndarray) and hasattr(self, "_inferred_")
        if is_array and X.shape[1:] == (len(self._table_columns_),):  # as an explainer passes it
            X = pd.DataFrame(X, columns=self._table_columns_).infer_objects()
            X = X.drop(columns=list_domain_columns(self._domain_column_))
        table, domains = split_domains(X, groups, self._domain_column_)
        # On a small, wide table, scikit-learn's check of the names costs more than the prediction.
        names = list(getattr(self, "feature_names_in_", ()))
        if not (isinstance(table, pd.DataFrame) and table.columns.tolist() == names):
            validate_data(self, table, skip_check_array=True, reset=False)
        limits.PROBABILITIES.check(table.shape[0] * self._outcome_.n_strata)
        parts: list[tuple[Any, int | None]] = [(slice(None), None)]
        if domains is not None:
            codes, names = pd.factorize(domains)
            limits.DOMAINS.check(len(names))
            known = {name: source for source, name in enumerate(self.domains_)}
            parts = list(zip(group_rows(codes), map(known.get, names), strict=True))
        kept = table if self._keeps_table else None
        return Batch(self._pack(table), self._encoder_.columns, table=kept), parts

    def _pack(self, table: Table) -> FloatArray:
        return self._fill_missing(self._encoder_.pack(table))

    def _fill_missing(self, packed: FloatArray) -> FloatArray:
        if not self._keeps_missing:
            packed[np.isnan(packed)] = 0
        return packed

    def _sample_batch(self, batch: Batch) -> Batch:
        columns = self._get_used_columns()
        used = columns if isinstance(columns, slice) else np.unique(batch.columns.variable[columns])
        return batch.sample(self._get_max_batch_rows(), used)

    def _predict_chunks(self, batch: Batch, inferred: Any) -> FloatArray:
        """Return `_predict_batch`, computed on chunks of bounded memory."""
        n_rows, size = len(batch.packed), self._get_chunk_size()
        if n_rows <= size:
            return self._predict_batch(batch, inferred)
        threads = Parallel(getattr(self, "n_jobs", 1), prefer="threads", require="sharedmem")
        chunks = map(batch.take, gen_batches(n_rows, size))
        return np.concatenate(threads(delayed(self._predict_batch)(c, inferred) for c in chunks))

    def _predict_batch(self, batch: Batch, inferred: Any) -> FloatArray:
        return self._predict_rows(batch.X, inferred)

    def _get_chunk_size(self) -> int:
        width = len(self._encoder_.columns.feature) + 50 * self._outcome_.n_strata
        return 1 + CHUNK_CELLS // width

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        tags.input_tags.sparse = True
        return tags
