"""The classifiers that detect a class that no source has, and learn it from labels."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import gen_batches

from skda._data import limits
from skda._data.batch import Batch
from skda._data.sources import Sources
from skda._stacking import novelty
from skda._stacking.model import StackedModel
from skda._streaming.new_classes import NewClasses
from skda._streaming.options import OPTIONS
from skda._utils.threads import limit_threads
from skda._utils.typing import BoolArray, FloatArray, Table
from skda.base._classifier import BaseDomainClassifier
from skda.base._stacking import BaseStackingEstimator


class BaseOpenSetClassifier(BaseDomainClassifier, BaseStackingEstimator):
    """A classifier to which `adapt` and `partial_adapt` can add classes.

    `_outcome_` and `_predict_chunks` keep the sources' classes. `classes_` and `_predict_domains`
    include the new ones.
    """

    __metadata_request__score_samples = {"groups": True}

    _new_classes_: NewClasses | None = None
    _prototypes_: novelty.Prototypes | None = None
    _domain_shift_: FloatArray | float = 0.0
    """The result of `novelty.estimate_domain_shift` in a copy from `adapt`."""

    @property
    def classes_(self) -> NDArray[Any]:
        """The sorted class labels."""
        if self._new_classes_ is None:
            return self._outcome_.labels
        return np.sort(self._list_classes())

    def adapt(
        self,
        X: Table,
        groups: ArrayLike | None = None,
        *,
        y: ArrayLike | None = None,
        class_prior: Any = None,
    ) -> Self:
        known, is_new = self._mask_new_labels(y)
        adapted = super().adapt(X, groups, y=known, class_prior=class_prior)
        if adapted._new_classes_ is not None:
            adapted._new_classes_ = None
        if is_new.any():
            batch = self._read_domain(X, groups, None, None)
            adapted._add_new_labels(batch, y, is_new)
            adapted._refit_new_classes(batch.sample(OPTIONS.max_sample_rows))
        return adapted

    adapt.__doc__ = BaseDomainClassifier.adapt.__doc__

    def score_samples(self, X: Table, groups: ArrayLike | None = None) -> FloatArray:
        """Adapt to each domain in `X`, and return how typical each row is of the known classes.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            Unlabelled rows, as in `predict_proba`.
        groups : array-like of shape (n_samples,) or one name, default=None
            The domain of each row.

        Returns
        -------
        scores : ndarray of shape (n_samples,)
            Low for a row that is far from every class in `classes_`, or between classes. They rank
            the rows of one domain, and are neither probabilities nor log densities.
        """
        batch, domains = self._read_batches(X, groups)
        scores = np.empty(len(batch.packed))
        for rows, source in domains:
            adapted, domain = self, replace(batch.take(rows), source=source)
            if not hasattr(self, "_inferred_"):
                adapted = copy.copy(self)
                adapted._store_adaptation(domain)
            chunks = gen_batches(len(domain.packed), self._get_chunk_size())
            get_shift = cache(adapted._get_domain_shift)
            scores[rows] = np.hstack(
                [adapted._score_rows(domain.take(chunk), get_shift) for chunk in chunks]
            )
        return scores

    @limit_threads()
    def _get_domain_shift(self) -> FloatArray:
        """Return an adapted copy's shift. A stream estimates it from its sample, on demand."""
        reservoir = self._stream_ and self._stream_.reservoir
        if reservoir and isinstance(self._model_, StackedModel):
            return novelty.estimate_domain_shift(self._model_, reservoir.batch, self._inferred_)
        return np.atleast_1d(self._domain_shift_)

    @limit_threads()
    def _score_rows(self, batch: Batch, get_shift: Callable[[], FloatArray]) -> FloatArray:
        """Return an adapted copy's `score_samples`, from the model that makes its predictions."""
        proba = self._predict_chunks(batch, self._inferred_)
        tracker = self._stream_.tracker if self._stream_ and self._stream_.is_tracking else None
        if isinstance(self._model_, StackedModel) and not (self._new_classes_ or tracker):
            gain = self._get_validated_gain() or 0.0
            return novelty.score_rows(
                self._model_, batch, self._inferred_, get_shift(), self._prototypes_, proba, gain
            )
        squares = np.ones(len(proba))
        if model := self._new_classes_ or tracker:
            X = batch.X[:, model.columns]
            squares = model.mixture.compute_distances(X).min(axis=0) / X.shape[1]
        proba = self._extend_proba(batch, proba)
        return novelty.combine_novelty_evidence(squares, proba, proba)

    def _fit(self, sources: Sources, rng: np.random.Generator) -> None:
        super()._fit(sources, rng)
        if isinstance(self._model_, StackedModel):
            scaling = self._model_.feature_scaling
            columns = scaling.columns[np.argsort(-scaling.scale, kind="stable")[:128]]
            with limit_threads():
                self._prototypes_ = novelty.Prototypes.fit(sources, columns)

    def _store_adaptation(self, batch: Batch) -> None:
        super()._store_adaptation(batch)
        if isinstance(self._model_, StackedModel):
            self._domain_shift_ = novelty.estimate_domain_shift(
                self._model_, self._sample_batch(batch), self._inferred_
            )

    def _adapt_to_chunk(self, X: Table, groups: ArrayLike | None, y: ArrayLike | None) -> None:
        known, is_new = self._mask_new_labels(y)
        chunk, previous = self._read_domain(X, groups, known, None), vars(self).get("_inferred_")
        no_labels = np.zeros(len(chunk.packed), dtype=bool)
        self._store_chunk(chunk, no_labels if chunk.y is None else is_new | ~np.isnan(chunk.y))
        if is_new.any():
            self._add_new_labels(chunk, y, is_new)
        reservoir = self._get_stream().reservoir
        if reservoir and self._new_classes_ and (is_new.any() or self._inferred_ is not previous):
            self._refit_new_classes(reservoir.batch)

    def _predict_domains(self, X: Table, groups: ArrayLike | None) -> FloatArray:
        if self._new_classes_ is None:
            return super()._predict_domains(X, groups)
        batch, _ = self._read_batches(X, groups)
        return self._extend_proba(batch, self._predict_chunks(batch, self._inferred_))

    def _extend_proba(self, batch: Batch, known_proba: FloatArray) -> FloatArray:
        """Return the probabilities of `classes_`, given those of the sources' classes."""
        if self._new_classes_ is None:
            return known_proba
        proba = self._new_classes_.extend_proba(batch.X, known_proba)
        return proba[:, np.argsort(self._list_classes())]

    def _apply_class_weights(self, proba: FloatArray) -> FloatArray:
        """Apply the weights to the sources' classes. A new class keeps its probability."""
        if proba.shape[1] == len(self._outcome_.labels):
            return super()._apply_class_weights(proba)
        known, proba = self.classes_.searchsorted(self._outcome_.labels), proba.copy()
        total = proba[:, known].sum(axis=1, keepdims=True)
        proba[:, known] = total * super()._apply_class_weights(proba[:, known] / (total + 1e-300))
        return proba

    def _list_classes(self) -> NDArray[Any]:
        """Return the sources' classes, followed by the new ones."""
        assert self._new_classes_ is not None
        return np.concatenate([self._outcome_.labels, self._new_classes_.labels])

    def _mask_new_labels(self, y: ArrayLike | None) -> tuple[ArrayLike | None, BoolArray]:
        """Return `y` without the labels of new classes, and their mask.

        A label of another type than the classes stays, so that `_read_domain` rejects it.
        """
        if y is None or not hasattr(self, "_outcome_"):
            return y, np.zeros(0, dtype=bool)
        labels, classes = np.asarray(y, dtype=object).ravel(), self._outcome_.labels.tolist()
        new = [
            label
            for label in pd.unique(labels[~pd.isna(labels)])
            if label not in classes and _has_label_type(label, classes[0])
        ]
        if len(new) > OPTIONS.max_classes:
            raise ValueError(
                f"y has {len(new)} classes that no source has, such as {new[0]!r}; at most "
                f"{OPTIONS.max_classes} can be added. Check y, or add the rows to the sources."
            )
        is_new = pd.Series(labels, dtype=object).isin(new).to_numpy()
        return (np.where(is_new, np.array(None), labels) if new else y), is_new

    def _add_new_labels(self, batch: Batch, y: ArrayLike | None, is_new: BoolArray) -> None:
        model, classes = self._new_classes_, self._outcome_.labels
        if model is None:
            columns = np.arange(batch.X.shape[1])[self._get_used_columns()][: OPTIONS.max_columns]
            tracker = self._initial_tracker_
            model = NewClasses.create_empty(tracker.columns if tracker else columns, len(classes))
        given = np.asarray(y, dtype=object).ravel()[is_new]
        codes, labels = pd.factorize(np.concatenate([model.labels.astype(object), given]))
        limits.CLASSES.check(len(classes) + len(labels))
        labels = labels.astype({"U": str, "O": object, "f": float}.get(classes.dtype.kind, int))
        self._new_classes_ = model.add_labels(batch.take(is_new).X, codes[-len(given) :], labels)

    @limit_threads()
    def _refit_new_classes(self, sample: Batch) -> None:
        assert self._new_classes_ is not None
        known_proba = self._predict_chunks(sample, self._inferred_)
        self._new_classes_ = self._new_classes_.refit(sample.X, known_proba)
        self.class_prior_ = self._extend_proba(sample, known_proba).mean(axis=0)


def _has_label_type(label: Any, example: Any) -> bool:
    """Return whether `label` is text or a whole number, whichever the class `example` is."""
    if isinstance(example, str):
        return isinstance(label, str) and bool(label.strip())
    is_number = isinstance(label, Real) and isinstance(example, Real)
    return is_number and not isinstance(example, bool) and float(label).is_integer()
