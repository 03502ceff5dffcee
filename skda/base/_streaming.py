"""The estimators that adapt to a stream, by repeating batch inference on a sample of it."""

import copy
import warnings
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from skda._data.batch import Batch
from skda._data.sources import Sources
from skda._data.targets import ClassificationTarget
from skda._drift import ShiftWarning
from skda._streaming.options import OPTIONS
from skda._streaming.rows import hash_rows
from skda._streaming.state import StreamState, choose_growth
from skda._streaming.tracker import DriftTracker, fit_source_tracker
from skda._utils.threads import limit_threads
from skda._utils.typing import BoolArray, FloatArray, Table
from skda.base._estimator import BaseDomainEstimator


class BaseStreamingEstimator(BaseDomainEstimator):
    """A `BaseDomainEstimator` with `partial_adapt`.

    A subclass calls `_fit_tracker` at the end of `_fit`.
    """

    _initial_tracker_: DriftTracker | None = None
    """None in a model from version 0.2, whose stream fits a tracker on its first rows."""
    _stream_: StreamState | None = None
    _adapted_row_count_ = OPTIONS.min_block_rows
    """The number of rows that `adapt` received."""
    _known_class_prior_: FloatArray | None = None
    """The `class_prior` that `adapt` received."""
    _labelled_hashes_ = np.zeros(0, dtype=np.uint64)
    """The hashes of the labelled rows that `adapt` received."""

    @property
    def n_samples_seen_(self) -> int:
        """Only after `partial_adapt`: the number of rows that it has received."""
        return self._get_stream().row_count

    @property
    def last_drift_(self) -> int | None:
        """Only after `partial_adapt`: `n_samples_seen_` when drift was last detected, or None."""
        return self._get_stream().last_drift

    @property
    def is_tracking_(self) -> bool:
        """Only after `partial_adapt`: whether the drift tracker makes the predictions."""
        return self._get_stream().is_tracking

    def partial_adapt(
        self, X: Table, groups: ArrayLike | None = None, *, y: ArrayLike | None = None
    ) -> Self:
        """Return an adapted copy that has also seen the rows `X` of a stream.

        The time per call and the size of the copy do not grow with the stream. Old rows are
        forgotten as fast as the stream is seen to drift. Unlike a copy from `adapt`, this one holds
        a sample of the rows.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The next rows of one domain: none, one or many.
        groups : array-like of shape (n_samples,) or one name, default=None
            The domain's name, which matters if it is one of the sources.
        y : array-like of shape (n_samples,), default=None
            The labels that are known, with None or NaN for the other rows. If a label arrives late,
            pass its row again: that row is not counted twice.

        Returns
        -------
        adapted : object
            A fitted copy, which predicts row by row. This estimator is unchanged.
        """
        check_is_fitted(self)
        adapted = copy.copy(self)
        if not is_empty_table(X):
            with limit_threads():
                adapted._adapt_to_chunk(X, groups, y)
        return adapted

    def _fit_tracker(self, sources: Sources, can_track: bool = False) -> None:
        """Fit a stream's initial tracker. Unless it `can_track`, it only detects drift."""
        with limit_threads():
            self._initial_tracker_ = fit_source_tracker(
                sources, self._get_used_columns(), can_track
            )

    def _encode_rows(self, batch: Batch) -> FloatArray:
        """Return a batch's rows in the encoding of `Sources.X`."""
        return batch.X

    def _predict_strata(self, batch: Batch) -> FloatArray:
        """Return the batch model's probabilities of each class, or stratum of the target."""
        with _ignore_shift_warnings():  # the caller's own predict warns about these rows
            predictions = super()._predict_chunks(batch, self._inferred_)
        if isinstance(self._outcome_, ClassificationTarget):
            return predictions
        return np.eye(self._outcome_.n_strata)[self._outcome_.assign_strata(predictions[:, 0])]

    def _get_validated_gain(self) -> float | None:
        """Return the accuracy that adaptation gained on held-out sources, if that was measured."""
        return None

    def _infer_stream(self, sample: Batch, inherited: Any) -> Any:
        """Return `_infer` for a stream's sample. `inherited` is as in `StreamState`."""
        return self._infer(sample)

    def _adapt_to_chunk(self, X: Table, groups: ArrayLike | None, y: ArrayLike | None) -> None:
        chunk = self._read_domain(X, groups, y, None)
        no_labels = np.zeros(len(chunk.packed), dtype=bool)
        self._store_chunk(chunk, no_labels if chunk.y is None else ~np.isnan(chunk.y))

    def _store_adaptation(self, batch: Batch) -> None:
        super()._store_adaptation(batch)
        self._stream_, self._adapted_row_count_ = None, len(batch.packed)
        self._known_class_prior_ = batch.class_prior
        labelled = np.zeros(0, int) if batch.y is None else np.flatnonzero(~np.isnan(batch.y))
        self._labelled_hashes_ = hash_rows(batch.packed[labelled[-OPTIONS.max_row_hashes :]])

    def _predict_chunks(self, batch: Batch, inferred: Any) -> FloatArray:
        if self._stream_ is None or not self._stream_.is_tracking:
            return super()._predict_chunks(batch, inferred)
        assert self._stream_.tracker is not None
        return self._stream_.tracker.predict_proba(self._encode_rows(batch))

    def _get_stream(self) -> StreamState:
        if self._stream_ is None:
            raise AttributeError("Only a copy from partial_adapt has this attribute.")
        return self._stream_

    def _store_chunk(self, chunk: Batch, has_label: BoolArray) -> None:
        """Update this copy by the next rows. Those that `has_label` marks may be repeats."""
        previous = self._stream_ or self._start_stream()
        stream = self._score_tracker(previous, chunk).add_rows(chunk, has_label)
        if previous.reservoir is not None and previous.reservoir.batch.source != chunk.source:
            stream = stream.restart(self._initial_tracker_, previous.row_count)
        elif stream.has_full_block and self._detect_abrupt_change(stream):
            start = min(previous.row_count, stream.row_count - OPTIONS.min_block_rows // 2)
            stream = stream.restart(self._initial_tracker_, start)
        self._stream_ = stream.add_labels(chunk)
        if stream.has_full_block:
            self._update_tracker()
        self._infer_if_due()

    def _start_stream(self) -> StreamState:
        """Return the initial state. An adapted copy's inference stays until as many rows arrive."""
        capacity = min(self._get_max_batch_rows(), OPTIONS.max_sample_rows)
        state = StreamState(
            self._initial_tracker_,
            capacity,
            choose_growth(self._get_validated_gain(), self._get_max_batch_rows()),
        )
        if not hasattr(self, "_inferred_"):
            return state
        inherited = self._inferred_ if getattr(self._inferred_, "labeled", None) else None
        delay = min(self._adapted_row_count_, capacity)
        return replace(state, next_inference=delay, inherited=inherited)

    def _detect_abrupt_change(self, stream: StreamState) -> bool:
        assert stream.block is not None
        tracker = stream.tracker
        return tracker is not None and tracker.detect_abrupt_change(self._encode_rows(stream.block))

    def _score_tracker(self, stream: StreamState, chunk: Batch) -> StreamState:
        """Return the state after a chunk's labels have tested the tracker, if it is in use."""
        if not stream.is_tracking or chunk.y is None:
            return stream
        labelled = chunk.take(~np.isnan(chunk.y) & ~stream.find_outdated_rows(chunk))
        if not len(labelled.packed):
            return stream
        tracked = self._predict_chunks(labelled, self._inferred_).argmax(axis=1)
        inferred = self._predict_strata(labelled).argmax(axis=1)
        excess = np.sum(tracked != labelled.y) - np.sum(inferred != labelled.y)
        return stream.add_label_errors(int(excess), self._initial_tracker_)

    def _update_tracker(self) -> None:
        self._infer_if_due()
        stream = self._get_stream()
        assert stream.block is not None
        X = self._encode_rows(stream.block)
        proba = None if stream.is_tracking else self._predict_strata(stream.block)
        if stream.tracker is None:
            assert proba is not None
            tracker = DriftTracker.fit(X, proba.argmax(axis=1), proba.shape[1], can_track=False)
            stream = replace(stream, tracker=tracker)
        self._stream_ = stream.update_tracker(X, proba)

    def _infer_if_due(self) -> None:
        stream = self._get_stream()
        if stream.reservoir is None or not stream.is_inference_due():
            return
        sample = replace(
            self._sample_batch(stream.reservoir.batch),
            labelled=stream.labelled,
            class_prior=self._known_class_prior_,
        )
        with _ignore_shift_warnings() if stream.is_tracking else nullcontext():
            self._inferred_ = self._infer_stream(sample, stream.inherited)
        for name, value in self._describe(self._inferred_).items():
            setattr(self, name, value)
        self._stream_ = stream.record_inference()


def _ignore_shift_warnings() -> warnings.catch_warnings[None]:
    return warnings.catch_warnings(action="ignore", category=ShiftWarning)


def is_empty_table(X: Table) -> bool:
    """Return whether `X` is a table without rows."""
    return X.shape[:1] == (0,) if hasattr(X, "shape") else isinstance(X, list) and not X
