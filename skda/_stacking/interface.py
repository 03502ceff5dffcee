"""What a stacking estimator requires of its fitted model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from skda._data.batch import Batch
from skda._stacking.validation import LabeledPredictions
from skda._utils.typing import FloatArray, IntArray


class DomainModel(ABC):
    """A fitted model that infers a state from a batch, and then predicts row by row."""

    held_out: Sequence[LabeledPredictions]
    """The predictions for the batches of held-out sources."""

    @property
    def used_columns(self) -> IntArray | slice:
        """The encoded columns that may affect a prediction."""
        return slice(None)

    @property
    def weights(self) -> Mapping[str, Mapping[str, float]]:
        """The experts' weights, by shift type and name."""
        return {}

    @property
    @abstractmethod
    def max_batch_rows(self) -> int:
        """The size of the sample that `infer_state` receives of a larger batch."""

    @abstractmethod
    def infer_state(self, batch: Batch) -> Any:
        """Return the state of an adapted copy, which uses the batch's labels and class prior."""

    @abstractmethod
    def predict(self, batch: Batch, state: Any) -> FloatArray:
        """Return each row's prediction, given the state and that row only."""

    @abstractmethod
    def get_adapted_attributes(self, state: Any) -> dict[str, Any]:
        """Return the public attributes of an adapted copy."""

    def predict_batches(self, batches: Sequence[Batch]) -> list[tuple[Any, FloatArray]]:
        """Return each unlabelled batch's state, and the predictions for its rows."""
        pairs = [(batch, self.infer_state(batch)) for batch in batches]
        return [(state, self.predict(batch, state)) for batch, state in pairs]
