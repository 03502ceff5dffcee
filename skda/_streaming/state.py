"""What a streaming copy holds between chunks, and the decisions that depend on it alone."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from skda._data.batch import Batch
from skda._streaming.options import OPTIONS
from skda._streaming.rows import Reservoir, append_rows, hash_rows, take_last_rows
from skda._streaming.tracker import DriftTracker
from skda._utils.typing import BoolArray, FloatArray


@dataclass(frozen=True)
class StreamState:
    """Bounded samples of a stream's rows, its tracker, and when to repeat batch inference.

    Positions count the stream's rows from zero.
    """

    tracker: DriftTracker | None
    capacity: int
    """The number of rows in a full `reservoir`."""
    growth: float = OPTIONS.default_growth
    """The multiple of its last sample that must arrive before inference is repeated."""
    row_count: int = 0
    reservoir: Reservoir | None = None
    """A sample of the rows since `window_start`, from which the batch model infers its state."""
    window_start: int = 0
    block: Batch | None = None
    """The rows that the tracker has not received yet."""
    block_start: int = 0
    labelled: Batch | None = None
    inherited: Any = None
    """The state that `adapt` inferred with labels, if the stream began from such a copy."""
    row_hashes: NDArray[np.uint64] = field(default_factory=lambda: np.zeros(0, np.uint64))
    """Those of the latest rows, which identify a row that is passed again with its label."""
    last_inference: int = 0
    """The `row_count` of the last inference, or 0 if its result is obsolete."""
    next_inference: int = 0
    """The `row_count` before which there is no inference."""
    last_drift: int | None = None
    """The `row_count` at which drift was last detected."""
    has_gradual_drift: bool = False
    disagreement: float = 0.0
    """The running fraction of rows on which the tracker and the batch model disagree."""
    initial_disagreement: float = 0.0
    """The same in the first block."""
    is_tracking: bool = False
    label_deficit: int = 0
    """The tracker's errors on labelled rows beyond the batch model's, as a cumulative sum test."""

    @property
    def has_full_block(self) -> bool:
        """Whether enough rows wait for an update of the tracker."""
        return self.block is not None and len(self.block.packed) >= OPTIONS.min_block_rows

    def add_rows(self, chunk: Batch, has_label: BoolArray) -> Self:
        """Return the state with a chunk's rows, except labelled ones that it has seen before."""
        hashes = hash_rows(chunk.packed)
        if has_label.any():
            is_new = ~(has_label & np.isin(hashes, self.row_hashes))
            chunk, hashes = chunk.take(is_new), hashes[is_new]
        if not len(hashes):
            return self
        chunk = replace(chunk, y=None, class_prior=None)
        reservoir = Reservoir.from_chunk(chunk, self.row_count, self.capacity)
        rows = np.linspace(0, len(hashes) - 1, min(len(hashes), OPTIONS.max_sample_rows))
        return replace(
            self,
            row_count=self.row_count + len(hashes),
            reservoir=self.reservoir.merge(reservoir, self.capacity)
            if self.reservoir
            else reservoir,
            block=append_rows(self.block, chunk.take(rows.astype(int))),
            row_hashes=np.concatenate([self.row_hashes, hashes])[-OPTIONS.max_row_hashes :].copy(),
        )

    def add_labels(self, chunk: Batch) -> Self:
        """Return the state with a chunk's labelled rows, which replace earlier equal rows."""
        if chunk.y is None or np.isnan(chunk.y).all():
            return self
        earlier, labelled = self.labelled, chunk.take(~np.isnan(chunk.y))
        if earlier is not None:
            earlier = earlier.take(~np.isin(hash_rows(earlier.packed), hash_rows(labelled.packed)))
        labelled = take_last_rows(append_rows(earlier, labelled), OPTIONS.max_labelled_rows)
        return replace(self, labelled=labelled, last_inference=0, next_inference=0)

    def find_outdated_rows(self, chunk: Batch) -> BoolArray:
        """Return the mask of the rows that repeat one from before `window_start`."""
        n_outdated = max(len(self.row_hashes) - (self.row_count - self.window_start), 0)
        return np.isin(hash_rows(chunk.packed), self.row_hashes[:n_outdated])

    def add_label_errors(self, excess: int, initial_tracker: DriftTracker | None) -> Self:
        """Count a tracker's `excess` errors over the batch model's. Too many of them replace it."""
        deficit = max(self.label_deficit + excess, 0)
        if deficit <= OPTIONS.max_label_deficit:
            return replace(self, label_deficit=deficit)
        return replace(self.restart(initial_tracker, self.window_start), labelled=self.labelled)

    def restart(self, tracker: DriftTracker | None, start: int) -> Self:
        """Return the state of a stream that began at the position `start`, without labels."""
        block = self.block and take_last_rows(self.block, self.row_count - start)
        state = type(self)(
            tracker,
            self.capacity,
            self.growth,
            self.row_count,
            self.reservoir,
            block=block,
            block_start=max(self.block_start, start),
            row_hashes=self.row_hashes,
        )
        return state._shorten_window(start)

    def update_tracker(self, X: FloatArray, batch_proba: FloatArray | None) -> Self:
        """Return the state after the tracker has received `block`, whose tracked columns are `X`.

        `batch_proba` is the batch model's class probabilities for it, or None while tracking.
        """
        assert self.tracker is not None
        # Copies of a row, as from a stuck sensor, would make a component collapse onto it.
        rows = np.unique(hash_rows(X), return_index=True)[1]
        X, batch_proba = X[rows], None if batch_proba is None else batch_proba[rows]
        is_starting = self.tracker.row_counts.sum() < OPTIONS.min_block_rows / 2
        is_guided = is_starting or not self.tracker.is_identifiable
        tracker = self.tracker.update(X, batch_proba if is_guided else None)
        state = replace(self, tracker=tracker, block=None, block_start=self.row_count)
        if batch_proba is not None:
            predicted = tracker.predict_proba(X).argmax(axis=1)
            disagreement = float(np.mean(predicted != batch_proba.argmax(axis=1)))
            if is_starting:
                state = replace(state, disagreement=disagreement, initial_disagreement=disagreement)
            weight = len(X) / (len(X) + OPTIONS.min_block_rows)
            state = replace(
                state, disagreement=(1 - weight) * state.disagreement + weight * disagreement
            )
        is_mixed = tracker.has_stable_proportions
        distance = OPTIONS.drift_distance if is_mixed else OPTIONS.run_drift_distance
        if tracker.compute_drift() > distance:
            start = min((self.window_start + self.row_count) // 2, self.block_start)
            state = state._shorten_window(start)
            state = replace(state, tracker=tracker.set_anchors(), has_gradual_drift=True)
            if state.labelled is not None:
                n_rows = max(len(state.labelled.packed) // 2, OPTIONS.min_block_rows)
                state = replace(state, labelled=take_last_rows(state.labelled, n_rows))
        # If the tracker's error rate is e, a disagreement above 2 e puts the batch model's above e.
        threshold = 2 * max(tracker.source_error, state.initial_disagreement, OPTIONS.min_error)
        is_better = is_mixed and state.has_gradual_drift and state.disagreement > threshold
        return replace(
            state, is_tracking=self.is_tracking or (tracker.is_identifiable and is_better)
        )

    def is_inference_due(self) -> bool:
        """Return whether the sample has grown or changed enough since the last inference."""
        if self.reservoir is None or self.row_count < self.next_inference:
            return False
        is_new = self.reservoir.positions >= self.last_inference
        if self.row_count - self.last_inference >= self._get_interval(self.last_inference):
            return True
        sample, columns = self.reservoir.batch, self.tracker.columns if self.tracker else ...
        X = np.nan_to_num(sample.packed[:, sample.columns.variable[columns]])
        return compute_mean_squared_t(X, is_new) > OPTIONS.min_squared_t

    def record_inference(self) -> Self:
        """Return the state after an inference, with the earliest position of the next one."""
        interval = max(int(OPTIONS.early_fraction * self._get_interval(self.row_count)), 1)
        if self.is_tracking:  # inference then serves only the copy's attributes
            interval = OPTIONS.tracking_interval
        return replace(
            self, last_inference=self.row_count, next_inference=self.row_count + interval
        )

    def _get_interval(self, position: int) -> float:
        """Return the most rows between an inference at `position` and the next."""
        # Validation on static sources says nothing of what a stream that has changed can gain.
        is_static = self.last_drift is None
        growth = self.growth if is_static else min(self.growth, OPTIONS.default_growth)
        return min(growth * (position - self.window_start), self.capacity)

    def _shorten_window(self, start: int) -> Self:
        assert self.reservoir is not None
        positions = self.reservoir.positions
        reservoir = self.reservoir.select_rows(positions >= min(start, int(positions.max())))
        return replace(
            self,
            reservoir=reservoir,
            window_start=start,
            last_inference=0,
            next_inference=self.next_inference if self.is_tracking else 0,
            last_drift=self.row_count,
        )


def choose_growth(gain: float | None, batch_rows: int) -> float:
    """Return `StreamState.growth`, given the accuracy that adaptation gained in validation.

    A model that asks for more `batch_rows` than a stream keeps is slow, and changes little per row.
    """
    if gain is None:
        return OPTIONS.default_growth
    gain /= max(batch_rows / OPTIONS.max_sample_rows, 1) ** 2
    return float(
        np.clip(OPTIONS.doubling_gain / max(gain, 1e-9), OPTIONS.min_growth, OPTIONS.max_growth)
    )


def compute_mean_squared_t(X: FloatArray, is_new: BoolArray) -> float:
    """Return the mean over the columns of the squared t statistic between two groups of rows."""
    contrast, centred = is_new - is_new.mean(), X - X.mean(axis=0)
    return float(np.mean((contrast @ centred) ** 2 / (contrast @ contrast * X.var(axis=0) + 1e-12)))
